//! Random operations under random settings, against a model that is only a few counters.

use crate::common::*;
use fastrand::Rng;
use magpool::{Entry, Handle, OwnedPooled, Pool, Pooled, TakeError};
use std::time::Instant;

#[derive(Debug)]
struct Model {
    max_size: usize,
    max_idle: usize,
    keep_at_least: usize,
    sweep_limit: usize,
    idle: usize,
    in_use: usize,
    /// The idle objects that have not been used in this period. Takes come to them last, and trims
    /// and sweeps first.
    stale: usize,
}

impl Model {
    fn destroy_least_used(&mut self, objects: usize) {
        (self.idle, self.stale) = (self.idle - objects, self.stale.saturating_sub(objects));
    }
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
        let mut builder = census
            .builder()
            .prewarm(idle)
            .keep_at_least(keep_at_least)
            .idle_timeout(SECOND)
            .manual_sweep();
        let sweep_limit = [usize::MAX, rng.usize(1..50)][rng.usize(..2)];
        builder = builder.sweep_limit(sweep_limit);
        if max_size != usize::MAX {
            builder = builder.max_size(max_size);
        }
        // With nothing waiting and nothing old, these must change nothing.
        if rng.bool() {
            builder = builder.overtaking(SECOND).max_lifetime(1_000_000 * SECOND);
        }
        if rng.bool() {
            builder = builder.lazy_reset();
        }
        let (pool, now) = (builder.max_idle(max_idle).build(), Instant::now());
        pool.sweep_at(now);
        let model =
            Model { max_size, max_idle, keep_at_least, sweep_limit, idle, in_use: 0, stale: idle };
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
        model.stale = model.stale.min(model.idle);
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
        let has_room = model.idle < model.max_idle && model.idle + model.in_use <= model.max_size;
        model.in_use -= 1;
        model.idle += usize::from(returns && has_room);
        assert_eq!(self.census.alive() == alive, returns && has_room);
    }

    fn upkeep(&mut self) {
        let (pool, model) = (&self.pool, &mut self.model);
        let amount = self.rng.usize(1..300);
        match self.rng.u8(..5) {
            0 => {
                assert_eq!(pool.trim(amount), model.idle.saturating_sub(amount));
                model.destroy_least_used(model.idle.saturating_sub(amount));
            }
            1 => {
                // The stale objects come first.
                let mut verdicts = Vec::new();
                let destroyed =
                    pool.retain(|object| (verdicts.push(object.id % 9 != 0), object.id % 9 != 0).1);
                let kept = |verdicts: &[bool]| verdicts.iter().filter(|&&keep| keep).count();
                assert_eq!((verdicts.len(), destroyed), (model.idle, model.idle - kept(&verdicts)));
                (model.idle, model.stale) = (kept(&verdicts), kept(&verdicts[..model.stale]));
            }
            2 => {
                let room = model.max_size.saturating_sub(model.idle + model.in_use);
                let made = amount.min(model.max_idle).saturating_sub(model.idle).min(room);
                assert_eq!(pool.prewarm(amount), Ok(made));
                model.idle += made;
            }
            3 if pool.set_max_size(amount).is_ok() => {
                model.max_size = amount;
                let surplus = (model.idle + model.in_use).saturating_sub(amount);
                model.destroy_least_used(surplus.min(model.idle));
            }
            _ => {
                self.now += SECOND;
                let due = model.stale.min(model.idle.saturating_sub(model.keep_at_least));
                assert_eq!(pool.sweep_at(self.now), due.min(model.sweep_limit));
                model.destroy_least_used(due.min(model.sweep_limit));
                if due <= model.sweep_limit {
                    // What `keep_at_least` has spared counts as used.
                    model.stale = model.idle - model.stale;
                }
            }
        }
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

// Promise: `stats` is exact when the pool is quiet.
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
