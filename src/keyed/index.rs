//! All keys and their idle objects: the shards, and the threads' racks in front of them.
//!
//! Locks are taken in this order: shards by rising number, then one rack, and then one magazine.

use super::magazine::KeyRack;
use super::rack::Rack;
use super::record::Hashes;
use super::shard::{Shard, Step};
use super::shelf::{Ages, SHARDS, Shelf};
use crate::sync::{Arc, AtomicBool, Mutex, MutexGuard, RandomState, Relaxed};
use crate::threads::PerThread;
use crossbeam::utils::CachePadded;
use foldhash::fast::FixedState;
use std::array;
use std::hash::{BuildHasher, Hash};

/// The caps of each key.
pub(super) struct KeyLimits {
    pub(super) max_size: usize,
    pub(super) max_idle: usize,
}

pub(super) struct Index<K, N> {
    /// A rack outlives its entry here for as long as it has a magazine.
    racks: PerThread<Arc<KeyRack<K, N>>>,
    /// Not foldhash's random state, which each copy of the crate would seed differently.
    quick: FixedState,
    strong: RandomState,
    pub(super) limits: KeyLimits,
    /// Relaxed: a close sets it and then locks each shard, and what must heed it holds a shard's lock.
    closed: AtomicBool,
    ages: std::sync::Arc<Ages>,
    shards: [CachePadded<Mutex<Shard<K, N>>>; SHARDS],
}

impl<K, N> Index<K, N> {
    pub(super) fn new(limits: KeyLimits) -> Self {
        let (strong, ages) = (RandomState::default(), std::sync::Arc::new(Ages::new()));
        let shard = |number| Mutex::new(Shard::new(Shelf::new(ages.clone(), number))).into();
        Self {
            racks: PerThread::new(),
            quick: FixedState::with_seed(strong.hash_one(())),
            strong,
            limits,
            closed: AtomicBool::new(false),
            shards: array::from_fn(shard),
            ages,
        }
    }

    pub(super) fn hashes(&self, key: &(impl Hash + ?Sized)) -> Hashes {
        Hashes { strong: self.strong.hash_one(key), quick: self.quick.hash_one(key) }
    }

    /// An object from this thread's magazine for the key.
    #[inline(always)]
    pub(super) fn take_local(
        &self,
        key: &(impl Hash + ?Sized),
        is_key: impl Fn(&K) -> bool,
    ) -> Option<N> {
        let hash = self.quick.hash_one(key);
        self.racks.entry().local().or_else(|| self.racks.local())?.get().find(hash, |magazine| {
            let mut stack = magazine.lock();
            if stack.key().is_some_and(&is_key) { stack.take() } else { None }
        })
    }

    /// This thread's rack, which is made if it is `wanted`.
    pub(super) fn rack(&self, wanted: bool) -> Option<&Arc<KeyRack<K, N>>> {
        let make = || self.racks.lock().local_or(|| Arc::new(Rack::new()), |gone| gone.abandon());
        Some(self.racks.local().or_else(|| wanted.then(make)?)?.get())
    }

    /// A table goes by the hash's lowest and highest bits, so this does not.
    fn number(hash: u64) -> usize {
        (hash >> 32) as usize % SHARDS
    }

    pub(super) fn lock(&self, hash: u64) -> MutexGuard<'_, Shard<K, N>> {
        self.shards[Self::number(hash)].lock()
    }

    pub(super) fn shards(&self) -> impl Iterator<Item = &Mutex<Shard<K, N>>> {
        self.shards.iter().map(|shard| &**shard)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub(super) fn mark_closed(&self) {
        self.closed.store(true, Relaxed);
    }

    pub(super) fn idle(&self) -> usize {
        self.shards().map(|shard| shard.lock().idle()).sum()
    }

    /// Removes the idle object that was used least recently, of any key but the spared one. If there
    /// is none, the error is what `last_resort` gives, which runs while no object can become idle.
    pub(super) fn evict<R>(
        &self,
        spared: Option<(u64, &K)>,
        last_resort: impl FnOnce() -> R,
    ) -> Result<N, R> {
        let (start, mut stuck) = (self.ages.now(), [false; SHARDS]);
        while let Some(shard) = self.ages.oldest_of((0..SHARDS).filter(|&shard| !stuck[shard])) {
            match self.shards[shard].lock().evict(start, spared.map(|(_, key)| key)) {
                Step::Victim(victim) => return Ok(victim),
                Step::Again => {}
                Step::Stuck => stuck[shard] = true,
            }
        }
        let mut locked = [const { None }; SHARDS];
        for (shard, locked) in self.shards().zip(&mut locked) {
            if let Some(victim) = locked.insert(shard.lock()).evict_exactly(spared) {
                return Ok(victim);
            }
        }
        Err(last_resort())
    }

    /// Frees the bookkeeping of bursts that are over, and of threads that have gone.
    pub(super) fn shrink_bookkeeping(&self) {
        self.racks.lock().remove_exited(|gone| gone.abandon());
        self.shards().for_each(|shard| shard.lock().shrink_bookkeeping());
    }
}
