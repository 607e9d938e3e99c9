//! The store, the caps and the queue of waiters, joined up.
//!
//! A take that finds its key idle, and a return that no take waits for, need only a front or a shard. All else
//! goes through one lock, which is taken before the store's. Sizes change only under it.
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
use super::shard::{Recency, Record, Shard};
use super::store::Store;
use crate::common::error::NoRoom;
use crate::common::stats::{Counts, Stats};
use crate::common::unwind::Deferred;
use crate::engine::erased::Erased;
use crate::engine::object::{self, Hooks, Node, Objects};
use crate::engine::wait::{self, Queue, Woken};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Mutex, MutexGuard, Relaxed};
use crate::upkeep::{Expiry, Upkeep};
use std::collections::BTreeMap;
use std::time::Duration;

pub(super) type Object = Node<Permit>;

/// `usize::MAX` is no cap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Caps {
    pub(super) size: usize,
    pub(super) size_per_key: usize,
    pub(super) idle_per_key: usize,
}

// In this order, so that the warm paths read nothing near the lock.
#[repr(C)]
pub(super) struct Core {
    pub(super) objects: Objects<Permit>,
    /// Some take needs any idle object. It and `is_closed` are written under this lock, and each reader that
    /// must see them holds a shard's lock or a latch, which the writer takes afterwards.
    is_wanted: AtomicBool,
    is_closed: AtomicBool,
    pub(super) caps: Caps,
    pub(super) store: Store<Object>,
    pub(super) upkeep: Upkeep,
    state: Mutex<State>,
}

pub(super) struct State {
    /// A take's line, and what it asks for, is its key's id.
    pub(super) takers: Queue<usize, Grant>,
    pub(super) size: usize,
    /// The first waiter of each key that has any.
    firsts: BTreeMap<usize, wait::Place>,
    ready: BTreeMap<wait::Place, Arc<Key>>,
}

/// The user's key. A `String` or a socket's address lies in place, which spares each take a load.
pub(super) type Name = Erased<4>;

/// What a key's objects share. It holds the core alive, so that guards can outlive the pool.
pub(super) struct Key {
    core: Arc<Core>,
    /// How often it has been removed. `remove` raises it, and then takes each latch and its shard's lock. So it is
    /// ordered as `is_closed` is.
    pub(super) generation: AtomicUsize,
    pub(super) hashes: Hashes,
    name: Name,
    pub(super) counts: Counts,
}

/// One unit of a key's size, and of the pool's. Dropping it locks, so none may drop under a lock.
pub(super) struct Permit {
    key: Arc<Key>,
    generation: usize,
    /// False until the object that gives way to it has been destroyed.
    counts_overall: bool,
}

/// What a take is given.
pub(super) enum Grant {
    Object(Object),
    /// With the object of another key that must be destroyed first, if any.
    Permit(Permit, Option<Object>),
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

impl Refusal {
    pub(super) fn cause(self) -> NoRoom {
        match self {
            Self::Closed | Self::Removed => NoRoom::Closed,
            Self::IdlePerKey => NoRoom::AtCap("max_idle_per_key"),
            Self::SizePerKey => NoRoom::AtCap("max_size_per_key"),
            Self::Size => NoRoom::AtCap("max_size"),
        }
    }
}

/// Whose idle objects may give way to a new one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Evict {
    Any,
    OtherKeys,
    None,
}

impl Core {
    pub(super) fn new(
        hooks: Hooks<Permit>,
        name_size: usize,
        caps: Caps,
        overtaking: Option<Duration>,
        expiry: Expiry,
    ) -> Self {
        let (takers, firsts, ready) = (Queue::new(overtaking), BTreeMap::new(), BTreeMap::new());
        let has_no_cap = caps.size & caps.size_per_key & caps.idle_per_key == usize::MAX;
        let upkeep = Upkeep::new(expiry, name_size + hooks.value().size());
        Self {
            is_wanted: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            store: Store::new(has_no_cap),
            caps,
            objects: Objects::new(hooks, None),
            upkeep,
            state: Mutex::new(State { takers, size: 0, firsts, ready }),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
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
    pub(super) fn is_next(state: &State, key: &Key) -> bool {
        state.ready.is_empty() && !state.firsts.contains_key(&key.id())
    }

    /// One of the key's idle objects, or else a permit.
    pub(super) fn supply(&self, state: &mut State, key: &Arc<Key>) -> Result<Grant, Refusal> {
        let attempt = |state: &mut State| {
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
        match attempt(state) {
            Err(Refusal::Size) if !self.is_wanted() => {
                self.is_wanted.store(true, Relaxed);
                attempt(state)
            }
            outcome => outcome,
        }
    }

    /// A permit under both caps. `shard` is the key's.
    pub(super) fn reserve(
        &self,
        state: &mut State,
        mut shard: MutexGuard<'_, Shard<Object>>,
        key: &Arc<Key>,
        evict: Evict,
    ) -> Result<Grant, Refusal> {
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
            let found = match evict {
                Evict::Any => self.store.evict_quickly(None),
                Evict::OtherKeys => self.store.evict_quickly(Some(key.id())),
                Evict::None => None,
            };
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
    fn relist(state: &mut State, key: &Arc<Key>) {
        let first = state.takers.oldest_in(key.id());
        let before = match first {
            Some(first) => state.firsts.insert(key.id(), first),
            None => state.firsts.remove(&key.id()),
        };
        if let Some(before) = before {
            state.ready.remove(&before);
        }
        if let Some(first) = first {
            state.ready.insert(first, Arc::clone(key));
        }
        if first.is_some() != before.is_some() {
            key.shard().of(key).is_wanted = first.is_some();
        }
    }

    /// Follows any news of the key: serves whoever can now be served, unlocks, and wakes them.
    pub(super) fn unlock(&self, mut state: MutexGuard<'_, State>, key: &Arc<Key>) {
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
        state.firsts.clear();
        state.ready.clear();
        drop(state);
        self.store.gather(Visit { only: None, is_exact: true });
        for shard in self.store.shards() {
            let mut shard = shard.lock();
            while let Some(turn) = shard.oldest(None) {
                grants.extend(shard.remove(turn).map(Grant::Object));
            }
        }
        Deferred::scope(|panics| {
            woken.wake(panics);
            for grant in grants {
                panics.run(|| drop(grant));
            }
        });
    }

    /// For a pool that drops: like `close`, and it first waits for the upkeep thread to be done with the pool.
    pub(super) fn leave_and_close(&self) {
        self.upkeep.leave();
        self.close();
    }

    pub(super) fn key_count(&self) -> usize {
        self.store.shards().map(|shard| shard.lock().keys().len()).sum()
    }

    pub(super) fn stats(&self) -> Stats {
        let state = self.lock();
        let (size, waits) = (state.size, state.takers.stats());
        drop(state);
        if size > 0 {
            // As in a `Pool`, this asks again for an upkeep thread that could not be had.
            self.upkeep.book();
        }
        self.objects.counts.stats(size, self.store.len(), waits)
    }
}

impl Key {
    /// # Safety
    ///
    /// The name has the type of that pool's keys.
    pub(super) unsafe fn new(core: &Arc<Core>, name: Name, hashes: Hashes) -> Self {
        let generation = AtomicUsize::new(0);
        Self { core: Arc::clone(core), generation, hashes, name, counts: Counts::new() }
    }

    #[inline(always)]
    pub(super) fn core(&self) -> &Arc<Core> {
        &self.core
    }

    /// # Safety
    ///
    /// `K` is the type of its pool's keys, which is `Sync`.
    #[inline(always)]
    pub(super) unsafe fn name<K>(&self) -> &K {
        // SAFETY: as the caller promises.
        unsafe { self.name.get() }
    }

    #[inline]
    pub(super) fn shard(&self) -> MutexGuard<'_, Shard<Object>> {
        self.core.store.lock(self.hashes.strong)
    }

    /// `None` if the key has left the pool meanwhile.
    pub(super) fn stats(&self) -> Option<Stats> {
        self.core.store.gather(Visit { only: Some(self.hashes.quick), is_exact: false });
        let waits =
            Stats { waiting: self.core.lock().takers.len_of(self.id()), ..Stats::default() };
        let mut shard = self.shard();
        let record = shard.find(self.hashes.strong, |other| other.id() == self.id())?;
        Some(self.counts.stats(record.size, record.idle(), waits))
    }
}

/// Makes the object idle in its shard, as one that has just returned, or else in its old turn. No hook runs.
pub(super) fn shelve(object: Object, turn: Option<Recency>) -> Result<(), (Object, Refusal)> {
    // Once the object is in the shard, another thread can destroy it and drop the pool, even before `unlock` has
    // returned. This reference keeps the shard's mutex alive until then.
    let key = Arc::clone(&object.permit().key);
    let core = &key.core;
    let time = core.store.tick();
    let mut shard = key.shard();
    if let Some(refusal) = object.permit().refusal() {
        return Err((object, refusal));
    }
    let turn = turn.unwrap_or_else(|| shard.new_turn(time));
    let is_key_wanted = match shard.insert(turn, object, core.caps.idle_per_key) {
        Ok(is_key_wanted) => is_key_wanted,
        Err(object) => return Err((object, Refusal::IdlePerKey)),
    };
    let is_wanted = is_key_wanted || core.is_wanted();
    drop(shard);
    if is_wanted {
        // The unlock serves the waiters.
        let state = core.lock();
        core.unlock(state, &key);
    }
    Ok(())
}

pub(super) fn shelve_or_destroy(object: Object) {
    if let Err((object, _)) = shelve(object, None) {
        object.destroy();
    }
}

impl Permit {
    #[inline(always)]
    pub(super) fn key(&self) -> &Key {
        &self.key
    }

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
    pub(super) fn prepare(mut self, victim: Option<Object>) -> Self {
        if let Some(victim) = victim {
            let mut freed = victim.destroy_for_permit(None);
            // The victim's place under `max_size` passes to this permit.
            freed.counts_overall = false;
            self.counts_overall = true;
            // Its place under its own key's cap comes free, which may serve a waiter.
            drop(freed);
        }
        self.generation = self.key.generation.load(Relaxed);
        self
    }

    /// Swaps it for one of its key's idle objects, if there is one. No other take sees the caller hold both.
    pub(super) fn trade(self) -> Result<Object, Self> {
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

    fn release(mut state: MutexGuard<'_, State>, key: &Arc<Key>, counts_overall: bool) {
        if counts_overall {
            state.size -= 1;
        }
        if state.size == 0 {
            key.core.upkeep.hurry();
        }
        key.shard().release(key, |record| &mut record.size);
        key.core.unlock(state, key);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        Self::release(self.key.core.lock(), &self.key, self.counts_overall);
    }
}

// SAFETY: a permit never changes its key, nor a key its core.
unsafe impl object::Permit for Permit {
    #[inline(always)]
    fn objects(&self) -> &Objects<Self> {
        &self.key.core.objects
    }

    fn own_counts(&self) -> Option<&Counts> {
        Some(&self.key.counts)
    }
}

impl Hashed for Key {
    #[inline(always)]
    fn hashes(&self) -> Hashes {
        self.hashes
    }
}

impl Item for Object {
    type Key = Key;

    #[inline(always)]
    fn key(&self) -> &Key {
        &self.permit().key
    }
}
