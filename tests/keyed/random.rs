//! Seeded random operations: one at a time against counters, and then all at once.

use crate::common::*;
use fastrand::Rng;
use magpool::{KeyedPool, KeyedPooled, TakeError};
use std::sync::{Arc, Mutex};
use std::time::Instant;

const KEYS: usize = 5;

/// An object is its own id.
type Ids = KeyedPool<usize, usize>;

/// What the model knows of an idle object.
#[derive(Clone, Copy)]
struct Idle {
    key: usize,
    id: usize,
    is_stale: bool,
}

struct Model {
    pool: Ids,
    /// `max_size`, `max_size_per_key` and `max_idle_per_key`.
    caps: [usize; 3],
    destroyed: Arc<Mutex<Vec<usize>>>,
    idle: Vec<Idle>,
    /// With whether its key has been removed since.
    held: Vec<(KeyedPooled<usize, usize>, bool)>,
    next_id: usize,
    now: Instant,
}

impl Model {
    fn new(rng: &mut Rng) -> Self {
        let has_caps = rng.u8(..4) > 0;
        let caps = [1..12, 1..6, 0..4]
            .map(|cap| if has_caps && rng.bool() { rng.usize(cap) } else { usize::MAX });
        let destroyed = Arc::<Mutex<Vec<_>>>::default();
        let theirs = destroyed.clone();
        let builder = Ids::builder(|_| ()).on_destroy(move |_, id| theirs.lock().unwrap().push(id));
        let builder = builder.max_size(caps[0]).max_size_per_key(caps[1]).max_idle_per_key(caps[2]);
        let (pool, now) = (builder.idle_timeout(SECOND).manual_sweep().build(), Instant::now());
        Self { pool, caps, destroyed, idle: Vec::new(), held: Vec::new(), next_id: 0, now }
    }

    fn idle_of(&self, key: usize) -> usize {
        self.idle.iter().filter(|idle| idle.key == key).count()
    }

    fn size_of(&self, key: usize) -> usize {
        self.idle_of(key)
            + self.held.iter().filter(|held| *KeyedPooled::key(&held.0) == key).count()
    }

    fn is_full(&self) -> bool {
        self.idle.len() + self.held.len() == self.caps[0]
    }

    /// So many idle objects have gone, and each was one that could.
    fn lost(&mut self, count: usize, could: impl Fn(&Idle) -> bool) {
        let ids = std::mem::take(&mut *self.destroyed.lock().unwrap());
        let gone: Vec<_> = self.idle.extract_if(.., |idle| ids.contains(&idle.id)).collect();
        assert!(gone.iter().all(could) && gone.len() == count && ids.len() == count);
    }

    fn take(&mut self, key: usize) {
        self.next_id += 1;
        let taken = self.pool.take_with(&key, || self.next_id);
        if self.idle_of(key) > 0 {
            let at = self.idle.iter().position(|idle| idle.id == **taken.as_ref().unwrap());
            let object = self.idle.remove(at.unwrap());
            let is_fresh = |idle: &Idle| idle.key == key && !idle.is_stale;
            assert!(object.key == key && !(object.is_stale && self.idle.iter().any(is_fresh)));
        } else if self.size_of(key) == self.caps[1] || self.held.len() == self.caps[0] {
            return assert_eq!(taken.unwrap_err(), TakeError::Exhausted);
        } else {
            self.lost(self.is_full().into(), |_| true);
        }
        self.held.push((taken.unwrap(), false));
    }

    fn give_back(&mut self, at: usize) {
        let (guard, is_removed) = self.held.swap_remove(at);
        let (key, id) = (*KeyedPooled::key(&guard), *guard);
        let is_refused = is_removed || self.idle_of(key) == self.caps[2];
        self.idle.push(Idle { key, id, is_stale: false });
        drop(guard);
        self.lost(is_refused.into(), |idle| idle.id == id);
    }

    fn put(&mut self, key: usize) {
        self.next_id += 1;
        let fits = self.idle_of(key) < self.caps[2]
            && self.size_of(key) < self.caps[1]
            && (!self.is_full() || self.idle.len() > self.idle_of(key));
        assert_eq!(self.pool.put(key, self.next_id).is_ok(), fits);
        self.lost((fits && self.is_full()).into(), |idle| idle.key != key);
        self.idle.extend(fits.then_some(Idle { key, id: self.next_id, is_stale: false }));
    }

    /// Destroys the idle objects that are `doomed`, through `how`.
    fn clear(&mut self, doomed: impl Fn(&Idle) -> bool, how: impl FnOnce(&Ids) -> usize) {
        let count = self.idle.iter().filter(|idle| doomed(idle)).count();
        assert_eq!(how(&self.pool), count);
        self.lost(count, doomed);
    }

    fn step(&mut self, rng: &mut Rng) {
        let key = rng.usize(..KEYS);
        match rng.u8(..24) {
            0..7 => self.take(key),
            7..14 if !self.held.is_empty() => self.give_back(rng.usize(..self.held.len())),
            14..18 => {
                for _ in 0..100 {
                    let before = self.held.len();
                    self.take(key);
                    (before..self.held.len()).for_each(|at| self.give_back(at));
                }
            }
            18 | 19 => self.put(key),
            20 => {
                self.clear(|idle| idle.key == key, |pool| pool.remove(&key));
                self.held.iter_mut().for_each(|held| held.1 |= *KeyedPooled::key(&held.0) == key);
            }
            21 => self.clear(|idle| idle.id % 3 == 0, |pool| pool.retain(|_, id| id % 3 != 0)),
            22 => {
                self.now += SECOND;
                let now = self.now;
                self.clear(|idle| idle.is_stale, |pool| pool.sweep_at(now));
                self.idle.iter_mut().for_each(|idle| idle.is_stale = true);
            }
            _ => {
                let surplus = self.idle.len().saturating_sub(key);
                assert_eq!(self.pool.trim(key), surplus);
                self.lost(surplus, |_| true);
            }
        }
        for key in 0..KEYS {
            let expected =
                Some((self.size_of(key), self.idle_of(key))).filter(|(size, _)| *size > 0);
            assert_eq!(self.pool.stats_of(&key).map(|stats| (stats.size, stats.idle)), expected);
        }
        let stats = self.pool.stats();
        assert_eq!((stats.idle, stats.in_use), (self.idle.len(), self.held.len()));
        assert_eq!(stats.created + stats.attached - stats.destroyed, stats.size as u64);
    }
}

#[test]
fn the_pool_agrees_with_a_model_on_changing_threads() {
    /// Each thread stays alive while the next ones run, and so keeps a front of its own.
    fn run(model: &mut Model, rng: &mut Rng, threads: usize) {
        (0..30).for_each(|_| model.step(rng));
        for _ in 0..threads {
            on_dead_thread(|| run(model, rng, threads - 1));
            (0..10).for_each(|_| model.step(rng));
        }
    }
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        run(&mut Model::new(&mut rng), &mut rng, 3);
    }
}

// Promise: `max_size` is exact.
#[test]
fn threads_that_hold_one_each_are_never_refused_whatever_else_runs() {
    const THREADS: usize = 6;
    let (all, by_key) = (Census::default(), <[Census; KEYS]>::default());
    let builder = KeyedPool::<usize, (Object, Object)>::builder(|(object, _)| object.clean());
    let builder = builder.max_size(THREADS).max_size_per_key(THREADS).max_idle_per_key(3);
    let pool = builder.idle_timeout(std::time::Duration::ZERO).build();
    on_threads(THREADS, |seed| {
        let mut rng = Rng::with_seed(seed as u64);
        for _ in 0..40_000 {
            let key = if rng.u8(..16) == 0 { rng.usize(..KEYS) } else { 0 };
            let make = || (by_key[key].object(), all.object());
            match rng.u16(..600) {
                0 => _ = pool.trim(2),
                1 => _ = pool.sweep(),
                2 => _ = pool.remove(&key),
                3 => _ = pool.retain(|_, (object, _)| object.id % 2 == 0),
                4 => _ = pool.prewarm(&key, 2, make),
                5 => KeyedPooled::discard(pool.take_with(&key, make).unwrap()),
                6 => assert!(pool.stats().size <= THREADS),
                _ => pool.take_with(&key, make).unwrap().0.work(),
            }
        }
    });
    assert!(all.peak() <= THREADS && (0..KEYS).all(|key| by_key[key].alive() <= 3));
    assert_eq!(all.alive(), pool.trim(0));
    assert_eq!((all.alive(), pool.key_count()), (0, 0));
}
