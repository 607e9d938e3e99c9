//! The store, the caps and the queue of waiters, joined up.
//!
//! A take that finds its key idle, and any return, need only a front or a shard. All else goes through one
//! lock, which is taken before the store's. Sizes change only under it.
//!
//! # Waiting
//!
//! Each key's waiters are a line in the queue. The first of each is *ready*, unless it has been found at
//! its key's own cap; then it is passed over until that key has news. The ready are served in order of
//! arrival, and if one must wait for `max_size`, so must all.
//!
//! A return learns of waiters from two flags, which it reads under its shard's lock: one in its key's record,
//! and one for the whole pool. Each is set *before* a last look at the shards. So either that look finds the
//! object, or the return finds the flag and comes here. A take that finds either flag comes here too, so it
//! passes no one.

use super::front::Visit;
use super::item::{Hashed, Hashes, Item};
use super::shard::{Record, Shard, Turn};
use super::store::Store;
use crate::common::stats::{Counts, Stats};
use crate::common::unwind::Deferred;
use crate::raw::object::{self, Hooks, Node, Objects};
use crate::raw::wait::{self, Queue, Woken};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Mutex, MutexGuard, Relaxed};
use crate::upkeep::{Expiry, Upkeep};
use std::collections::BTreeMap;
use std::time::Duration;

pub(super) type Object<K, T> = Node<T, Permit<K, T>>;
pub(super) type OnDestroy<K, T> = Box<dyn Fn(&K, T) + Send + Sync>;

/// `usize::MAX` is no cap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caps {
    pub(super) size: usize,
    pub(super) size_per_key: usize,
    pub(super) idle_per_key: usize,
}

// In this order, so that the warm paths read nothing near the lock.
#[repr(C)]
pub(super) struct Core<K, T> {
    /// Some take needs any idle object. It and `is_closed` are written under this lock, and each reader that
    /// must see them holds a shard's lock or a latch, which the writer takes afterwards.
    is_wanted: AtomicBool,
    is_closed: AtomicBool,
    pub(super) caps: Caps,
    pub(super) objects: Objects<T, Permit<K, T>>,
    pub(super) store: Store<Object<K, T>>,
    on_destroy: Option<OnDestroy<K, T>>,
    pub(super) upkeep: Upkeep,
    state: Mutex<State<K, T>>,
}

pub(super) struct State<K, T> {
    /// A take's line, and what it asks for, is its key's id.
    pub(super) takers: Queue<usize, Grant<K, T>>,
    pub(super) size: usize,
    /// The first waiter of each key that has any.
    firsts: BTreeMap<usize, wait::Place>,
    ready: BTreeMap<wait::Place, Arc<Key<K, T>>>,
}

/// What a key's objects share. It holds the core alive, so that guards can outlive the pool.
pub(super) struct Key<K, T> {
    pub(super) core: Arc<Core<K, T>>,
    /// How often it has been removed. Written under its shard's lock, and ordered as `is_closed` is.
    pub(super) generation: AtomicUsize,
    pub(super) hashes: Hashes,
    pub(super) name: K,
    pub(super) counts: Counts,
}

/// One unit of a key's size, and of the pool's. Dropping it locks, so none may drop under a lock.
pub(super) struct Permit<K, T> {
    pub(super) key: Arc<Key<K, T>>,
    generation: usize,
    /// False until the object that gives way to it has been destroyed.
    counts_overall: bool,
}

/// What a take is given.
pub(super) enum Grant<K, T> {
    Object(Object<K, T>),
    /// With the object of another key that must be destroyed first, if any.
    Permit(Permit<K, T>, Option<Object<K, T>>),
}

/// What is in an object's way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    Closed,
    Removed,
    IdlePerKey,
    SizePerKey,
    Size,
}

/// Whose idle objects may give way to a new one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evict {
    Any,
    OtherKeys,
    None,
}

impl<K, T> Core<K, T> {
    pub(super) fn new(
        hooks: Hooks<T>,
        on_destroy: Option<OnDestroy<K, T>>,
        caps: Caps,
        overtaking: Option<Duration>,
        expiry: Expiry,
    ) -> Self {
        let (takers, firsts, ready) = (Queue::new(overtaking), BTreeMap::new(), BTreeMap::new());
        Self {
            is_wanted: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            store: Store::new(caps.size & caps.size_per_key & caps.idle_per_key == usize::MAX),
            caps,
            objects: Objects::new(hooks, None),
            on_destroy,
            upkeep: Upkeep::new(expiry, size_of::<(K, T)>()),
            state: Mutex::new(State { takers, size: 0, firsts, ready }),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State<K, T>> {
        self.state.lock()
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// Whether a waiter has a prior claim to every idle object.
    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    /// Whether a new take of the key would pass no one.
    pub(super) fn is_next(state: &State<K, T>, key: &Key<K, T>) -> bool {
        state.ready.is_empty() && !state.firsts.contains_key(&key.id())
    }

    /// One of the key's idle objects, or else a permit.
    pub(super) fn supply(
        &self,
        state: &mut State<K, T>,
        key: &Arc<Key<K, T>>,
    ) -> Result<Grant<K, T>, Refusal> {
        let attempt = |state: &mut State<K, T>| {
            let mut shard = key.shard();
            // An object that `remove` has yet to reach is left to it, unless its place is needed.
            let is_full = |record: &Record<_>| record.size >= self.caps.size_per_key;
            match shard.take_of(key, |record, it| !it.permit().is_removed() || is_full(record)) {
                Some(object) => Ok(Grant::Object(object)),
                None => self.reserve(state, shard, key, Evict::Any),
            }
        };
        // Most takes can evict without sending every other thread here. With the flag set, a thread that
        // returns an object behind the look cannot take another ahead of it, so the refusal is exact.
        attempt(state).or_else(|refusal| match refusal {
            Refusal::Size if !self.is_wanted.swap(true, Relaxed) => attempt(state),
            _ => Err(refusal),
        })
    }

    /// A permit under both caps. `shard` is the key's.
    pub(super) fn reserve(
        &self,
        state: &mut State<K, T>,
        mut shard: MutexGuard<'_, Shard<Object<K, T>>>,
        key: &Arc<Key<K, T>>,
        evict: Evict,
    ) -> Result<Grant<K, T>, Refusal> {
        if shard.of(key).size >= self.caps.size_per_key {
            return Err(Refusal::SizePerKey);
        }
        let mut victim = None;
        if state.size < self.caps.size {
            state.size += 1;
            shard.of(key).size += 1;
            self.upkeep.book();
        } else {
            drop(shard);
            let spared = (evict == Evict::OtherKeys).then(|| key.id());
            let found = (evict != Evict::None).then(|| self.store.evict_quickly(spared)).flatten();
            match found.ok_or(Refusal::Size)? {
                // It has returned since the look at its shard.
                own if own.key().id() == key.id() => return Ok(Grant::Object(own)),
                other => victim = Some(other),
            }
            key.shard().of(key).size += 1;
        }
        let (generation, counts_overall) = (key.generation.load(Relaxed), victim.is_none());
        Ok(Grant::Permit(Permit { key: Arc::clone(key), generation, counts_overall }, victim))
    }

    /// Follows a change to the key's line, and makes its first waiter ready.
    fn relist(state: &mut State<K, T>, key: &Arc<Key<K, T>>) {
        let first = state.takers.oldest_in(key.id());
        let before = match first {
            Some(first) => state.firsts.insert(key.id(), first),
            None => state.firsts.remove(&key.id()),
        };
        before.inspect(|before| _ = state.ready.remove(before));
        state.ready.extend(first.map(|first| (first, Arc::clone(key))));
        if first.is_some() != before.is_some() {
            key.shard().of(key).is_wanted = first.is_some();
        }
    }

    /// Follows any news of the key: serves whoever can now be served, unlocks, and wakes them.
    pub(super) fn unlock(&self, mut state: MutexGuard<'_, State<K, T>>, key: &Arc<Key<K, T>>) {
        let mut woken = Woken::default();
        Self::relist(&mut state, key);
        while let Some((place, key)) =
            state.ready.first_key_value().map(|(at, it)| (*at, it.clone()))
        {
            match self.supply(&mut state, &key) {
                Ok(grant) => {
                    state.takers.serve(place, grant, &mut woken);
                    Self::relist(&mut state, &key);
                }
                Err(Refusal::SizePerKey) => _ = state.ready.pop_first(),
                Err(_) => break,
            }
        }
        if state.ready.is_empty() && self.is_wanted() {
            self.is_wanted.store(false, Relaxed);
        }
        drop(state);
        Deferred::scope(|panics| woken.wake(panics));
    }

    /// Dismisses the waiters, and destroys the idle objects. All come out before any is destroyed, so a hook
    /// that closes the pool again finds nothing to do.
    pub(super) fn close(&self) {
        self.upkeep.close();
        let (mut state, mut woken) = (self.lock(), Woken::default());
        self.is_closed.store(true, Relaxed);
        let mut grants = state.takers.dismiss_all(&mut woken);
        (state.firsts, state.ready) = Default::default();
        drop(state);
        self.store.gather(Visit { only: None, is_exact: true });
        for mut shard in self.store.shards().map(Mutex::lock) {
            let idle =
                std::iter::from_fn(|| shard.oldest(None).and_then(|turn| shard.remove(turn)));
            grants.extend(idle.map(Grant::Object));
        }
        Deferred::scope(|panics| {
            woken.wake(panics);
            grants.into_iter().for_each(|grant| _ = panics.run(|| drop(grant)));
        });
    }

    pub(super) fn stats(&self) -> Stats {
        let state = self.lock();
        let (size, waits) = (state.size, state.takers.stats());
        drop(state);
        if size > 0 {
            self.upkeep.book();
        }
        self.objects.counts.stats(size, self.store.len(), waits)
    }
}

impl<K, T> Key<K, T> {
    #[inline]
    pub(super) fn shard(&self) -> MutexGuard<'_, Shard<Object<K, T>>> {
        self.core.store.lock(self.hashes.strong)
    }
}

/// Makes the object idle in its shard, as one that has just returned, or else in its old turn. No hook runs.
pub(super) fn shelve<K, T>(
    object: Object<K, T>,
    turn: Option<Turn>,
) -> Result<(), (Object<K, T>, Refusal)> {
    // Once the object is in the shard, another thread can destroy it and drop the pool, even before `unlock` has
    // returned. This reference keeps the shard's mutex alive until then.
    let key = Arc::clone(&object.permit().key);
    let (core, time) = (&key.core, key.core.store.tick());
    let mut shard = key.shard();
    if let Some(refusal) = object.permit().refusal() {
        return Err((object, refusal));
    }
    let turn = turn.unwrap_or_else(|| shard.new_turn(time));
    let inserted = shard.insert(turn, object, core.caps.idle_per_key);
    let is_wanted = inserted.map_err(|object| (object, Refusal::IdlePerKey))? || core.is_wanted();
    drop(shard);
    if is_wanted {
        core.unlock(core.lock(), &key);
    }
    Ok(())
}

pub(super) fn shelve_or_destroy<K, T>(object: Object<K, T>) {
    shelve(object, None).unwrap_or_else(|(object, _)| object.destroy());
}

impl<K, T> Permit<K, T> {
    #[inline(always)]
    pub(super) fn is_removed(&self) -> bool {
        self.generation != self.key.generation.load(Relaxed)
    }

    /// Why its object must not become idle again, if so.
    #[inline(always)]
    pub(super) fn refusal(&self) -> Option<Refusal> {
        let removed = self.is_removed().then_some(Refusal::Removed);
        if self.key.core.is_closed() { Some(Refusal::Closed) } else { removed }
    }

    /// Makes it ready for a new object, and destroys the one that gives way to it.
    pub(super) fn prepare(mut self, victim: Option<Object<K, T>>) -> Self {
        if let Some(victim) = victim {
            let mut freed = victim.destroy_for_permit(None);
            (freed.counts_overall, self.counts_overall) = (false, true);
        }
        self.generation = self.key.generation.load(Relaxed);
        self
    }

    /// Swaps it for one of its key's idle objects, if there is one. No other take sees the caller hold both.
    pub(super) fn trade(self) -> Result<Object<K, T>, Self> {
        let key = Arc::clone(&self.key);
        let state = key.core.lock();
        let mut shard = key.shard();
        let Some(object) = shard.take_of(&key, |_, it| !it.permit().is_removed()) else {
            return Err(self);
        };
        drop(shard);
        // SAFETY: `self` is never dropped, so the reference moves out of it.
        drop(unsafe { std::ptr::read(&std::mem::ManuallyDrop::new(self).key) });
        // A waker's panic must not cost this take its object.
        crate::common::unwind::ignore(|| Self::release(state, &key, true));
        Ok(object)
    }

    fn release(mut state: MutexGuard<'_, State<K, T>>, key: &Arc<Key<K, T>>, counts_overall: bool) {
        state.size -= usize::from(counts_overall);
        if state.size == 0 {
            key.core.upkeep.hurry();
        }
        key.shard().release(key, |record| &mut record.size);
        key.core.unlock(state, key);
    }
}

impl<K, T> Drop for Permit<K, T> {
    fn drop(&mut self) {
        Self::release(self.key.core.lock(), &self.key, self.counts_overall);
    }
}

// SAFETY: a permit never changes its key, nor a key its core.
unsafe impl<K, T> object::Permit<T> for Permit<K, T> {
    #[inline(always)]
    fn objects(&self) -> &Objects<T, Self> {
        &self.key.core.objects
    }

    fn own_counts(&self) -> Option<&Counts> {
        Some(&self.key.counts)
    }

    fn on_destroy<'a>(&'a self) -> Option<impl FnOnce(T)>
    where
        T: 'a,
    {
        self.key.core.on_destroy.as_ref().map(|hook| |value| hook(&self.key.name, value))
    }
}

impl<K, T> Hashed for Key<K, T> {
    #[inline(always)]
    fn hashes(&self) -> Hashes {
        self.hashes
    }
}

impl<K, T> Item for Object<K, T> {
    type Key = Key<K, T>;

    #[inline(always)]
    fn key(&self) -> &Key<K, T> {
        &self.permit().key
    }
}
