//! An object's life in a keyed pool, from its vacancy to its return.
//!
//! Dropping a vacancy or an object locks its key's shard, so none may drop under a shard's lock.

use super::index::Index;
use super::magazine::Magazine;
use super::record::Hashes;
use crate::pool::{Node, Permit};
use crate::stats::Counts;
use crate::sync::{Arc, Relaxed};

pub(super) type Object<K, T> = Node<Item<K, T>>;
pub(super) type KeyIndex<K, T> = Index<Key<K, T>, Object<K, T>>;
/// The magazine that an object returns to, whichever thread returns it.
pub(super) type Home<K, T> = Option<Arc<Magazine<Key<K, T>, Object<K, T>>>>;

/// What a key's objects share. It holds the index alive, so that guards can outlive the pool.
pub(super) struct Key<K, T> {
    pub(super) hashes: Hashes,
    pub(super) name: K,
    pub(super) index: Arc<KeyIndex<K, T>>,
    pub(super) counts: Counts,
}

/// One unit of a key's size. The key leaves the index with its last.
pub(super) struct KeyPermit<K, T> {
    pub(super) key: Arc<Key<K, T>>,
    generation: u32,
    /// Whether its drop is that of an object.
    is_spent: bool,
}

/// The value drops first, and then frees its key's capacity.
pub(super) struct Item<K, T> {
    pub(super) value: T,
    pub(super) permit: KeyPermit<K, T>,
    pub(super) home: Home<K, T>,
}

/// Capacity for an object, under both size caps.
pub(super) struct Vacancy<K, T> {
    pub(super) key_permit: KeyPermit<K, T>,
    pub(super) permit: Permit<Item<K, T>>,
    pub(super) home: Home<K, T>,
}

/// Why an object did not become idle.
pub(super) enum Refusal {
    Closed,
    Removed,
    AtMaxIdle,
}

impl<K, T> KeyPermit<K, T> {
    /// For what `Shard::grow` gave.
    pub(super) fn new((key, generation): (Arc<Key<K, T>>, u32)) -> Self {
        Self { key, generation, is_spent: false }
    }

    pub(super) fn key(&self) -> &K {
        &self.key.name
    }
}

impl<K, T> Drop for KeyPermit<K, T> {
    fn drop(&mut self) {
        let Key { hashes, index, counts, .. } = &*self.key;
        let mut shard = index.lock(hashes.strong);
        if self.is_spent {
            counts.destroyed.fetch_add(1, Relaxed);
        }
        shard.shrink(hashes.strong, &self.key);
    }
}

impl<K, T> Vacancy<K, T> {
    fn fill(
        self,
        value: T,
        spend: impl FnOnce(Permit<Item<K, T>>, Item<K, T>) -> Object<K, T>,
    ) -> Object<K, T> {
        let Self { mut key_permit, permit, home } = self;
        key_permit.is_spent = true;
        spend(permit, Item { value, permit: key_permit, home })
    }

    /// See `Permit::create`.
    pub(super) fn create(self, value: T) -> Object<K, T> {
        self.key_permit.key.counts.created.fetch_add(1, Relaxed);
        self.fill(value, Permit::create)
    }

    /// See `Permit::prewarm`.
    pub(super) fn prewarm(self, value: T) -> Object<K, T> {
        self.key_permit.key.counts.created.fetch_add(1, Relaxed);
        self.fill(value, Permit::prewarm)
    }

    /// See `Permit::attach`.
    pub(super) fn attach(self, value: T) -> Object<K, T> {
        self.key_permit.key.counts.attached.fetch_add(1, Relaxed);
        self.fill(value, Permit::attach)
    }
}

pub(super) fn detach<K, T>(mut object: Object<K, T>) -> T {
    object.value.permit.is_spent = false;
    object.value.permit.key.counts.detached.fetch_add(1, Relaxed);
    object.detach().value
}

/// Undoes `Vacancy::attach`.
pub(super) fn disown<K, T>(mut object: Object<K, T>) -> T {
    object.value.permit.is_spent = false;
    object.value.permit.key.counts.attached.fetch_sub(1, Relaxed);
    object.disown().value
}

/// Runs the hooks of a return, and makes the object idle.
#[inline(always)]
pub(super) fn give_back<K, T>(object: Object<K, T>) {
    if let Some(Err(object)) = object.check_in().map(push_home) {
        shelve_or_destroy(object);
    }
}

#[inline(always)]
fn push_home<K, T>(object: Object<K, T>) -> Result<(), Object<K, T>> {
    let Some(home) = &object.value.home else { return Err(object) };
    let generation = object.value.permit.generation;
    // SAFETY: the object keeps its home alive. No other thread can reach the object, and so end that,
    // until the latch is released, which is the last use of this reference. A counted one would cost
    // as much as the latch.
    unsafe { &*Arc::as_ptr(home) }.lock().push(object, generation)
}

#[inline(never)]
fn shelve_or_destroy<K, T>(object: Object<K, T>) {
    if let Err((object, _)) = shelve(object, None) {
        object.destroy();
    }
}

/// Makes the object idle in its key's shard. See `Record::shelve`.
pub(super) fn shelve<K, T>(
    object: Object<K, T>,
    stamp: Option<u64>,
) -> Result<(), (Object<K, T>, Refusal)> {
    // The object may be gone before the lock is released.
    let key = Arc::clone(&object.value.permit.key);
    let mut shard = key.index.lock(key.hashes.strong);
    let (record, shelf) = shard.of(key.hashes.strong, &key);
    let refusal = if key.index.is_closed() {
        Refusal::Closed
    } else if record.generation != object.value.permit.generation {
        Refusal::Removed
    } else if !record.has_room(shelf, key.index.limits.max_idle) {
        Refusal::AtMaxIdle
    } else {
        record.shelve(shelf, object, stamp);
        return Ok(());
    };
    Err((object, refusal))
}
