//! Random operations under random settings, against a model that is only a few counters.

use crate::common::*;
use fastrand::Rng;
use magpool::{Entry, Handle, OwnedPooled, Pool, Pooled, TakeError};
use std::time::Instant;

#[derive(Debug, Default)]
struct Model {
    max_size: usize,
    max_idle: usize,
    keep_at_least: usize,
    idle: usize,
    in_use: usize,
    /// Idle objects that have been destroyed since the period opened, and the fewest that were
    /// idle at once in it, counting those.
    shed: usize,
    low_water: usize,
}

struct Run {
    pool: Pool<Object>,
    census: Census,
    model: Model,
    rng: Rng,
    guards: Vec<OwnedPooled<Object>>,
    handles: Vec<Handle<Object>>,
    now: Instant,
}

impl Run {
    fn new(seed: u64) -> Self {
        let (mut rng, census) = (Rng::with_seed(seed), Census::default());
        let mut cap =
            |least| [usize::MAX, rng.usize(least..10), rng.usize(least..600)][rng.usize(..3)];
        let (max_size, max_idle) = (cap(1), cap(0));
        let [idle, keep_at_least] = [(); 2].map(|()| rng.usize(..=max_size.min(max_idle).min(20)));
        let mut builder =
            census.builder().prewarm(idle).keep_at_least(keep_at_least).idle_timeout(SECOND);
        if max_size != usize::MAX {
            builder = builder.max_size(max_size);
        }
        if rng.bool() {
            builder = builder.lazy_reset();
        }
        let (pool, now) = (builder.max_idle(max_idle).build(), Instant::now());
        pool.sweep_at(now);
        let model =
            Model { max_size, max_idle, keep_at_least, idle, low_water: idle, ..Model::default() };
        Self { pool, census, model, rng, guards: Vec::new(), handles: Vec::new(), now }
    }

    fn take(&mut self) {
        let (pool, model) = (&self.pool, &mut self.model);
        let has_room = model.idle + model.in_use < model.max_size;
        let created = self.census.created();
        let (taken, expected, reuses) = match self.rng.u8(..8) {
            0 => (pool.take_idle(), model.idle > 0, true),
            1 => (pool.attach(self.census.object()).ok(), has_room, false),
            2 => {
                let taken = match pool.try_entry() {
                    Ok(Entry::Idle(object)) => Some(object),
                    Ok(Entry::Vacant(vacant)) => Some(vacant.insert(self.census.object())),
                    Err(error) => (assert_eq!(error, TakeError::Exhausted), None).1,
                };
                (taken, model.idle > 0 || has_room, model.idle > 0)
            }
            _ => (pool.try_take().ok(), model.idle > 0 || has_room, model.idle > 0),
        };
        assert_eq!(taken.is_some(), expected);
        let Some(mut object) = taken else { return };
        assert_eq!(object.id < created, reuses);
        object.work();
        model.idle -= usize::from(reuses);
        model.in_use += 1;
        model.low_water = model.low_water.min(model.idle + model.shed);
        if self.rng.u8(..4) == 0 {
            self.handles.push(Pooled::into_handle(object));
        } else {
            self.guards.push(object.into());
        }
    }

    fn give_back(&mut self) {
        let (model, alive) = (&mut self.model, self.census.alive());
        let guard = (!self.guards.is_empty())
            .then(|| self.guards.swap_remove(self.rng.usize(..self.guards.len())));
        let returns = match (guard, self.rng.u8(..16)) {
            (Some(guard), 0) => (drop(OwnedPooled::detach(guard)), false).1,
            (Some(guard), 1) => (OwnedPooled::discard(guard), false).1,
            (Some(guard), _) => (drop(guard), true).1,
            (None, _) => match self.handles.pop() {
                Some(handle) => (self.pool.release(handle).unwrap(), true).1,
                None => return,
            },
        };
        model.in_use -= 1;
        if self.census.alive() == alive {
            model.idle += 1;
            assert!(returns && model.idle <= model.max_idle);
        } else if returns {
            assert!(
                model.idle * 2 >= model.max_idle && model.max_idle < model.max_size,
                "refused with room"
            );
        }
    }

    fn upkeep(&mut self) {
        let (pool, model) = (&self.pool, &mut self.model);
        let destroyed = match self.rng.u8(..3) {
            0 => {
                let keep = self.rng.usize(..300);
                assert_eq!(pool.trim(keep), model.idle.saturating_sub(keep));
                model.idle.saturating_sub(keep)
            }
            1 => {
                let (mut tested, mut failed) = (0, 0);
                let destroyed = pool.retain(|object| {
                    (tested, failed) = (tested + 1, failed + usize::from(object.id % 9 == 0));
                    object.id % 9 != 0
                });
                assert_eq!((tested, failed), (model.idle, destroyed));
                destroyed
            }
            _ => {
                self.now += SECOND;
                let expired = pool.sweep_at(self.now);
                assert!(
                    expired <= model.low_water.min(model.idle.saturating_sub(model.keep_at_least)),
                    "too early"
                );
                model.idle -= expired;
                (model.shed, model.low_water) = (0, model.idle);
                0
            }
        };
        model.idle -= destroyed;
        model.shed += destroyed;
    }

    fn step(&mut self) {
        let count = [1, 3, 200][self.rng.usize(..3)];
        match self.rng.u8(..16) {
            0..6 => (0..count).for_each(|_| self.take()),
            6..13 => (0..count).for_each(|_| self.give_back()),
            13 => (0..WARM / 2).for_each(|_| (self.take(), self.give_back()).0),
            _ => self.upkeep(),
        }
        let (stats, model) = (self.pool.stats(), &self.model);
        assert_eq!(
            (stats.idle, stats.in_use, stats.size),
            (model.idle, model.in_use, self.census.alive())
        );
        assert_eq!(
            stats.created + stats.attached,
            stats.size as u64 + stats.destroyed + stats.detached
        );
        assert_eq!(self.pool.handles().count(), self.handles.len());
    }
}

#[test]
fn the_pool_agrees_with_the_model() {
    for seed in 0..150 {
        println!("seed {seed}");
        let mut run = Run::new(seed);
        for _ in 0..80 {
            if run.rng.u8(..4) == 0 { on_dead_thread(|| run.step()) } else { run.step() }
        }
        let census = run.census.clone();
        drop(run);
        assert_eq!(census.alive(), 0);
    }
}
