//! Random games, against a map and against a twin.
//!
//! The map says which entities are live. The twin gets only the calls that decide ids, on one thread and with no
//! panics. So it shows that nothing else changes an id, the order of a pass, or a save.

use crate::common::{boom, booms};
use fastrand::Rng;
use magpool::{EntityId, EntityPool};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// How many `Unit`s exist.
static ALIVE: AtomicUsize = AtomicUsize::new(0);
/// Makes the factory panic, and the reset of one object in seven.
static IS_BROKEN: AtomicBool = AtomicBool::new(false);

#[derive(Serialize, Deserialize)]
#[serde(from = "u64")]
struct Unit(u64);

impl From<u64> for Unit {
    fn from(value: u64) -> Self {
        ALIVE.fetch_add(1, SeqCst);
        Self(value)
    }
}

impl Clone for Unit {
    fn clone(&self) -> Self {
        self.0.into()
    }
}

impl Drop for Unit {
    fn drop(&mut self) {
        ALIVE.fetch_sub(1, SeqCst);
    }
}

fn create() -> Unit {
    if IS_BROKEN.load(SeqCst) { boom() } else { 0.into() }
}

fn reset(unit: &mut Unit) {
    unit.0 = if IS_BROKEN.load(SeqCst) && unit.0.is_multiple_of(7) { boom() } else { 0 };
}

/// What the pool should be like.
#[derive(Clone)]
struct Model {
    live: BTreeMap<u64, u64>,
    issued: BTreeSet<u64>,
    twin: EntityPool<u64>,
}

impl Model {
    fn release(&mut self, id: u64) {
        assert!(self.live.remove(&id).is_some() && self.twin.release(EntityId::from_u64(id)));
    }

    fn release_each(&mut self, is_doomed: impl Fn(u64, u64) -> bool) {
        for (id, value) in self.live.clone() {
            if is_doomed(id, value) {
                self.release(id);
            }
        }
    }
}

struct Game {
    rng: Rng,
    cap: usize,
    pool: EntityPool<Unit>,
    model: Model,
    snapshot: (EntityPool<Unit>, Model),
}

impl Game {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let cap = [5, 150, usize::MAX][rng.usize(..3)];
        let mut pool = EntityPool::new(create, reset).max_size(cap);
        let mut twin = EntityPool::new(|| 0, |value| *value = 0);
        // In half of the games, each slot runs out of versions after a few spawns.
        let floors = if seed.is_multiple_of(2) { vec![u32::MAX - 7] } else { vec![] };
        let start = serde_json::json!({ "format": 1, "live": [], "free": [], "retired": [], "floors": floors });
        pool.load(&start).unwrap();
        twin.load(&start).unwrap();
        let model = Model { live: BTreeMap::new(), issued: BTreeSet::new(), twin };
        Self { rng, cap, snapshot: (pool.clone(), model.clone()), pool, model }
    }

    fn spawn(&mut self) {
        let (before, value) = (self.pool.stats(), self.rng.u64(1..));
        let mut spawned = None;
        let panicked = booms(|| {
            if let Ok((id, unit)) = self.pool.spawn() {
                assert_eq!(std::mem::replace(&mut unit.0, value), 0);
                spawned = Some(id.to_u64());
            }
        });
        assert_eq!(spawned.is_some() || panicked, before.in_use < self.cap);
        assert!(before.idle == 0 || (!panicked && self.pool.stats().created == before.created));
        let Some(id) = spawned else { return };
        let (twin_id, twin_value) = self.model.twin.spawn().unwrap();
        *twin_value = value;
        assert!(twin_id.to_u64() == id && self.model.issued.insert(id));
        self.model.live.insert(id, value);
    }

    fn step(&mut self) {
        let (count, one_in) = (self.rng.usize(..200), self.rng.u64(1..6));
        let is_doomed = |value: u64| value.is_multiple_of(one_in);
        let Self { pool, model, snapshot, rng, .. } = self;
        IS_BROKEN.store(rng.u8(..4) == 0, SeqCst);
        match rng.u8(..16) {
            0 => {
                let mut ids: Vec<_> = model.live.keys().copied().collect();
                rng.shuffle(&mut ids);
                for id in ids.into_iter().take(count) {
                    booms(|| assert!(pool.release(EntityId::from_u64(id))));
                    model.release(id);
                }
            }
            1 => {
                booms(|| pool.retain(|_, unit| !is_doomed(unit.0)));
                model.release_each(|_, value| is_doomed(value));
            }
            2 => {
                booms(|| pool.par_retain(|_, unit| !is_doomed(unit.0)));
                model.release_each(|_, value| is_doomed(value));
            }
            3 => {
                booms(|| pool.retain(|id, _| id.index() >= count && boom()));
                model.release_each(|id, _| EntityId::<Unit>::from_u64(id).index() < count);
            }
            4 => {
                let idle = pool.stats().idle;
                assert_eq!(pool.trim(count / 4), idle.saturating_sub(count / 4));
            }
            5 => {
                let wanted = count.min(self.cap - pool.len());
                assert!(booms(|| pool.prewarm(count)) || pool.stats().idle >= wanted);
            }
            6 => {
                let size = pool.stats().size;
                pool.shrink_to_fit();
                model.twin.shrink_to_fit();
                assert_eq!(pool.stats().size, size);
            }
            7 => {
                booms(|| snapshot.0.clone_from(pool));
                snapshot.1 = model.clone();
            }
            8 => {
                booms(|| pool.clone_from(&snapshot.0));
                *model = snapshot.1.clone();
            }
            9 => *pool = pool.clone(),
            10 => {
                let save = postcard::to_allocvec(&snapshot.0).unwrap();
                booms(|| pool.load(&mut postcard::Deserializer::from_bytes(&save)).unwrap());
                *model = snapshot.1.clone();
            }
            11 => {
                let save = serde_json::to_string(pool).unwrap();
                *pool = EntityPool::new(create, reset).max_size(self.cap);
                pool.load(&mut serde_json::Deserializer::from_str(&save)).unwrap();
            }
            _ => (0..count).for_each(|_| self.spawn()),
        }
    }

    fn check(&self) {
        let Self { pool, model, .. } = self;
        assert!(pool.iter().map(|(id, unit)| (id.to_u64(), unit.0)).eq(model.live.clone()));
        for &id in &model.issued {
            assert_eq!(pool.get(EntityId::from_u64(id)).map(|unit| &unit.0), model.live.get(&id));
        }
        assert_eq!(postcard::to_allocvec(pool), postcard::to_allocvec(&model.twin));

        let (stats, saved) = (pool.stats(), self.snapshot.0.stats());
        assert_eq!((stats.in_use, stats.size + saved.size), (model.live.len(), ALIVE.load(SeqCst)));
        assert!(stats.size.max(saved.size) <= self.cap);
    }
}

// Promise: Ids replay.
#[test]
fn random_games_agree_with_a_map_and_with_a_twin() {
    let mut retired = 0;
    for seed in 0..40 {
        println!("seed {seed}");
        let mut game = Game::new(seed);
        for _ in 0..150 {
            game.step();
            game.check();
        }
        retired += serde_json::to_value(&game.pool).unwrap()["retired"].as_array().unwrap().len();
        drop(game);
        assert_eq!(ALIVE.load(SeqCst), 0);
    }
    assert!(retired > 100, "only {retired} slots ran out of versions");
}
