//! The overall cap, and the eviction that makes room under it.

use super::bucket::{Bucket, Claim, Item};
use crate::engine::{Engine, Node};
use crate::sync::{Acquire, Arc, AtomicBool, AtomicUsize, Mutex, Relaxed, Release, SeqCst, fence};
use crossbeam::utils::CachePadded;
use std::hash::Hash;

type Victim<K, T> = Node<Item<K, T>>;

pub(super) struct Capacity<K> {
    max_size: usize,
    /// The number of [`Unit`]s.
    size: CachePadded<AtomicUsize>,
    /// Set, under the `candidates` lock, while an eviction makes sure that nothing is idle.
    searching: AtomicBool,
    /// Keys that had idle objects at the last look. One look serves many evictions.
    candidates: CachePadded<Mutex<Vec<K>>>,
}

/// One unit of the overall size, for an object of the claimed key.
pub(super) struct Unit<K: Hash + Eq, T>(pub(super) Claim<K, T>);

impl<K> Capacity<K> {
    pub(super) fn new(max_size: Option<usize>) -> Self {
        Self {
            max_size: max_size.unwrap_or(usize::MAX),
            size: CachePadded::new(AtomicUsize::new(0)),
            searching: AtomicBool::new(false),
            candidates: CachePadded::new(Mutex::new(Vec::new())),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    /// Comes before each take. Otherwise a thread could return one key's object and take another's,
    /// and a search that passed the two at the wrong moments would find both in use.
    #[inline]
    pub(super) fn yield_to_search(&self) {
        if self.searching.load(Relaxed) {
            drop(self.candidates.lock());
        }
    }

    fn grow(&self) -> bool {
        let grow = |size| (size < self.max_size).then(|| size + 1);
        // Acquire: pairs with the Release in `Unit::drop`; the old object is gone.
        self.size.fetch_update(Acquire, Relaxed, grow).is_ok()
    }
}

impl<K: Hash + Eq + Clone, T> Claim<K, T> {
    /// Reserves a unit, unless the pool is at `max_size`.
    pub(super) fn reserve(self) -> Result<Unit<K, T>, Self> {
        if self.shared.capacity.grow() { Ok(Unit(self)) } else { Err(self) }
    }

    /// Destroys an idle object of a key that `evictable` accepts. False if there is none, and the
    /// pool is still at `max_size`. The caller must hold no permit, or it would tie up two.
    pub(super) fn make_room(&self, evictable: impl Fn(&Arc<Bucket<K, T>>) -> bool) -> bool {
        self.find_victim(evictable).map(Node::destroy).map_or_else(|has_room| has_room, |()| true)
    }

    /// The error says whether there is room after all.
    fn find_victim(
        &self,
        evictable: impl Fn(&Arc<Bucket<K, T>>) -> bool,
    ) -> Result<Victim<K, T>, bool> {
        let capacity = &self.shared.capacity;
        let buckets = || self.shared.buckets().filter(&evictable);
        let next_candidate = |candidates: &mut Vec<K>| loop {
            let bucket = self.shared.keys.with(candidates.last()?, Arc::clone).filter(&evictable);
            if let Some(victim) = bucket.and_then(|bucket| bucket.engine().take_unchecked()) {
                return Some(victim);
            }
            candidates.pop();
        };

        let mut candidates = capacity.candidates.lock();
        let victim = next_candidate(&mut candidates).or_else(|| {
            let stocked = buckets().filter(|bucket| bucket.engine().idle() > 0);
            candidates.extend(stocked.map(|bucket| bucket.key.clone()));
            next_candidate(&mut candidates)
        });
        if let Some(victim) = victim {
            return Ok(victim);
        }

        capacity.searching.store(true, Relaxed);
        // SeqCst: pairs with the fence in `Engine::fenced_signal`, which follows a return. Either
        // the search finds the returned object, or that thread's next take yields to the search.
        fence(SeqCst);
        let victim = buckets().find_map(|bucket| Engine::search_unchecked(bucket.engine()));
        let result = victim.ok_or(capacity.size() < capacity.max_size);
        capacity.searching.store(false, Relaxed);
        result
    }
}

impl<K: Hash + Eq, T> Drop for Unit<K, T> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Capacity::grow`; publishes the object's destruction.
        self.0.shared.capacity.size.fetch_sub(1, Release);
    }
}
