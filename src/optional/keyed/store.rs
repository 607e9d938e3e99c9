//! Where a keyed pool's idle objects live: the shards, and the threads' fronts before them. This part has no
//! hooks, and knows nothing of caps or waiters.
//!
//! Locks are taken in this order: the list of fronts, a slot's latch, and one shard.

use super::front::{ALL, Front, Slot, Visit};
use super::item::{Hashed, Item};
use super::latch::Held;
use super::shard::Shard;
use crate::engine::threads::{PerThread, Roster};
use crate::sync::{Mutex, MutexGuard, RandomState, Relaxed, capacity, local};
use crossbeam_utils::CachePadded;
use foldhash::fast::FixedState;
use std::array;
use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU64;

/// Enough that threads seldom meet, and few enough that an eviction can look at each.
const SHARDS: usize = capacity(16, 2);

/// A thread gets a front after this many returns without one, so one that only passes through costs nothing.
const MISSES_FOR_A_FRONT: usize = capacity(128, 2);

/// Of the returns that find other keys in their slots, one in this many makes room. So a hot key soon has a
/// slot, and a quiet one seldom takes it away.
const MISSES_FOR_A_SLOT: usize = capacity(16, 1);

local! { const MISSES: Cell<usize> = Cell::new(0); }

/// Counts a return that missed, and is true for one in so many.
#[inline]
fn count_miss(one_in: usize) -> bool {
    let count = |misses: &Cell<usize>| misses.replace(misses.get().wrapping_add(1)) % one_in;
    MISSES.try_with(count).is_ok_and(|count| count == one_in - 1)
}

pub(super) struct Store<N: Item> {
    fronts: Option<PerThread<Front<N>>>,
    /// Not foldhash's random state, which each copy of the crate would seed differently.
    quick: FixedState,
    strong: RandomState,
    /// Counts the returns to shards. It orders objects by age, and no memory.
    clock: CachePadded<AtomicU64>,
    /// For each shard, a time that none of its objects was older than, when an eviction last looked.
    oldest: [AtomicU64; SHARDS],
    shards: [CachePadded<Mutex<Shard<N>>>; SHARDS],
}

impl<N: Item> Store<N> {
    pub(super) fn new(has_fronts: bool) -> Self {
        let strong = RandomState::default();
        Self {
            fronts: has_fronts.then(PerThread::new),
            quick: FixedState::with_seed(strong.hash_one(())),
            strong,
            clock: AtomicU64::new(0).into(),
            oldest: array::from_fn(|_| AtomicU64::new(0)),
            shards: array::from_fn(|_| Mutex::new(Shard::new()).into()),
        }
    }

    #[inline]
    pub(super) fn has_fronts(&self) -> bool {
        self.fronts.is_some()
    }

    #[inline]
    pub(super) fn strong_hash(&self, name: &(impl Hash + ?Sized)) -> u64 {
        self.strong.hash_one(name)
    }

    #[inline(always)]
    pub(super) fn quick_hash(&self, name: &(impl Hash + ?Sized)) -> u64 {
        self.quick.hash_one(name)
    }

    #[inline]
    pub(super) fn lock(&self, strong_hash: u64) -> MutexGuard<'_, Shard<N>> {
        // A table goes by the hash's lowest and highest bits, so this does not.
        self.shards[(strong_hash >> 32) as usize % SHARDS].lock()
    }

    pub(super) fn shards(&self) -> impl Iterator<Item = &Mutex<Shard<N>>> {
        self.shards.iter().map(|shard| &**shard)
    }

    /// The time for a return to a shard.
    #[inline]
    pub(super) fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed) + 1
    }

    #[inline(always)]
    fn front(&self) -> Option<&Front<N>> {
        let fronts = self.fronts.as_ref()?;
        Some(fronts.entry().local().or_else(|| fronts.local())?.get())
    }

    /// The warm take.
    #[inline(always)]
    pub(super) fn pop(
        &self,
        name: &(impl Hash + ?Sized),
        is_key: impl Fn(&N::Key) -> bool,
    ) -> Option<N> {
        self.front()?.pop(self.quick_hash(name), is_key)
    }

    /// The warm return. It only reads the clock, so that it writes nothing shared. See `Front::push`.
    #[inline(always)]
    pub(super) fn push(
        &self,
        object: N,
        is_welcome: impl FnOnce(&N) -> bool,
    ) -> Result<Held<'_, Slot<N>>, N> {
        let Some(front) = self.front().or_else(|| self.add_front_if_due()) else {
            return Err(object);
        };
        let Some(slot) = front.slot_for(&object, || count_miss(MISSES_FOR_A_SLOT)) else {
            return Err(object);
        };
        let shelve = |other, time| self.shelve(other, time);
        front.push(slot, object, self.clock.load(Relaxed), is_welcome, shelve)
    }

    #[inline(always)]
    fn add_front_if_due(&self) -> Option<&Front<N>> {
        let fronts = self.fronts.as_ref()?;
        if count_miss(MISSES_FOR_A_FRONT) { self.add_front(fronts) } else { None }
    }

    #[cold]
    #[inline(never)]
    fn add_front<'a>(&self, fronts: &'a PerThread<Front<N>>) -> Option<&'a Front<N>> {
        Some(fronts.local_or(Front::new, |gone| _ = self.empty(&gone, ALL))?.get())
    }

    /// For an object from a front.
    #[inline(never)]
    fn shelve(&self, object: N, time: u64) {
        self.tick();
        let mut shard = self.lock(object.key().hashes().strong);
        let turn = shard.new_turn(time);
        let inserted = shard.insert(turn, object, usize::MAX);
        assert!(inserted.is_ok());
    }

    fn empty(&self, front: &Front<N>, visit: Visit) -> usize {
        front.empty(visit, |object, time| self.shelve(object, time))
    }

    /// Empties and frees the fronts of threads that have gone, and gives the rest.
    fn roster(&self) -> Option<Roster<'_, Front<N>>> {
        let mut roster = self.fronts.as_ref()?.lock();
        roster.remove_exited(|gone| _ = self.empty(&gone, ALL));
        Some(roster)
    }

    /// Moves the fronts' objects to the shards.
    pub(super) fn gather(&self, visit: Visit) {
        let Some(roster) = self.roster() else { return };
        for front in roster.iter() {
            self.empty(&front, visit);
        }
    }

    /// Moves one front's objects of the key to their shard.
    pub(super) fn steal(&self, key: &N::Key) {
        let visit = Visit { only: Some(key.hashes().quick), is_exact: false };
        let Some(roster) = self.roster() else { return };
        for front in roster.iter() {
            let moved = self.empty(&front, visit);
            if moved > 0 {
                return;
            }
        }
    }

    /// Removes the object in the shards that was used least recently, of any key but the spared one.
    pub(super) fn evict(&self, spared: Option<usize>) -> Option<N> {
        loop {
            let oldest = self.shards().filter_map(|it| Some((it.lock().oldest(spared)?, it)));
            let mut shard = oldest.min_by_key(|(turn, _)| *turn)?.1.lock();
            if let Some(turn) = shard.oldest(spared) {
                return shard.remove(turn);
            }
        }
    }

    /// Like `evict`, for a pool with no fronts. There a shard's oldest object only ever gets younger, so it
    /// need only lock the shard that may have the oldest of all.
    pub(super) fn evict_quickly(&self, spared: Option<usize>) -> Option<N> {
        if spared.is_some() {
            return self.evict(spared);
        }
        let later = self.clock.load(Relaxed) + 1;
        // Bounded, because busy threads can keep outdating the bounds.
        for _ in 0..2 * SHARDS {
            let bounds = self.oldest.iter().zip(self.shards());
            let (bound, shard) = bounds.min_by_key(|(bound, _)| bound.load(Relaxed))?;
            let mut shard = shard.lock();
            let Some(turn) = shard.oldest(None) else {
                // If it stays empty, it is the least again only once all the others are.
                let was_seen_empty = bound.swap(later, Relaxed) == later;
                if was_seen_empty { break } else { continue }
            };
            let was_bound_up_to_date = bound.swap(turn.0, Relaxed) >= turn.0;
            if was_bound_up_to_date {
                let victim = shard.remove(turn);
                if let Some((time, _)) = shard.oldest(None) {
                    bound.store(time, Relaxed);
                }
                return victim;
            }
        }
        self.evict(None)
    }

    /// How many objects are idle. It is exact when the pool is quiet.
    pub(super) fn len(&self) -> usize {
        let in_fronts = self.roster().map_or(0, |all| all.iter().map(|front| front.len()).sum());
        in_fronts + self.shards().map(|shard| shard.lock().idle()).sum::<usize>()
    }
}
