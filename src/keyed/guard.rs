//! What a keyed pool lends.

use super::bucket::Item;
use super::capacity::Unit;
use crate::OwnedPooled;
use crate::engine::{Node, Permit};
use crate::forward::forward;
use crate::sync::Relaxed;
use std::fmt;
use std::hash::Hash;
use std::ops::{Deref, DerefMut};

/// An object of a [`KeyedPool`](crate::KeyedPool) in use. Dropping the guard returns it to its key,
/// or destroys it if the pool is gone.
///
/// ```
/// use magpool::{KeyedPool, KeyedPooled};
///
/// let monsters = KeyedPool::<String, u32>::new(|health| *health = 100);
/// let orc = monsters.take_with("orc", || 100)?;
/// assert_eq!((KeyedPooled::key(&orc).as_str(), *orc), ("orc", 100));
/// # Ok::<(), magpool::TakeError>(())
/// ```
#[must_use = "dropping the guard returns the object at once"]
pub struct KeyedPooled<K: Hash + Eq, T>(OwnedPooled<Item<K, T>>);

impl<K: Hash + Eq, T> KeyedPooled<K, T> {
    #[inline]
    pub(super) fn new(node: Node<Item<K, T>>) -> Self {
        Self(OwnedPooled::new(node))
    }

    /// The key that the object belongs to.
    pub fn key(this: &Self) -> &K {
        &this.0.unit.0.bucket.key
    }

    /// Removes the object from the pool, which frees its capacity. No hook runs.
    pub fn detach(this: Self) -> T {
        this.0.unit.0.shared.counts.detached.fetch_add(1, Relaxed);
        OwnedPooled::detach(this.0).value
    }

    /// Destroys the object, which frees its capacity. Of the hooks, only `on_destroy` runs.
    pub fn discard(this: Self) {
        OwnedPooled::discard(this.0);
    }
}

impl<K: Hash + Eq, T> Deref for KeyedPooled<K, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<K: Hash + Eq, T> DerefMut for KeyedPooled<K, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}

forward!(mut [K, T] KeyedPooled<K, T> where K: Hash + Eq);

/// One of a key's idle objects, or capacity for a new one.
///
/// ```
/// use magpool::{KeyedEntry, KeyedPool};
///
/// let models = KeyedPool::<String, Vec<u8>>::new(|_| ());
/// let model = match models.try_entry("dragon")? {
///     KeyedEntry::Idle(model) => model,
///     KeyedEntry::Vacant(vacant) => std::thread::spawn(|| vacant.insert(vec![1, 2])).join().unwrap(),
/// };
/// assert_eq!(*model, [1, 2]);
/// # Ok::<(), magpool::TakeError>(())
/// ```
#[derive(Debug)]
#[must_use]
pub enum KeyedEntry<K: Hash + Eq, T> {
    /// An object that was idle, with its hooks run.
    Idle(KeyedPooled<K, T>),
    /// The key had nothing idle, and there is room for one more.
    Vacant(KeyedVacantEntry<K, T>),
}

/// Holds a place under both size caps while the caller makes an object. Dropping it frees that.
///
/// ```
/// let pool = magpool::KeyedPool::<u32, String>::new(String::clear);
/// let magpool::KeyedEntry::Vacant(vacant) = pool.try_entry(&7)? else { unreachable!() };
/// assert_eq!((*vacant.key(), pool.key_count()), (7, 1));
/// drop(vacant);
/// assert_eq!(pool.key_count(), 0);
/// # Ok::<(), magpool::TakeError>(())
/// ```
#[must_use]
pub struct KeyedVacantEntry<K: Hash + Eq, T> {
    pub(super) permit: Permit<Item<K, T>>,
    pub(super) unit: Unit<K, T>,
}

impl<K: Hash + Eq, T> KeyedVacantEntry<K, T> {
    /// The key that the object will belong to.
    pub fn key(&self) -> &K {
        &self.unit.0.bucket.key
    }

    /// Adds the object as one in use, and runs `on_take`.
    pub fn insert(self, value: T) -> KeyedPooled<K, T> {
        self.unit.0.shared.counts.created.fetch_add(1, Relaxed);
        KeyedPooled::new(self.permit.create(Item { value, unit: self.unit }))
    }

    /// Out of line, because its stack frame holds a whole `T`.
    #[inline(never)]
    pub(super) fn insert_with<E>(
        self,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<KeyedPooled<K, T>, E> {
        Ok(self.insert(make()?))
    }
}

impl<K: Hash + Eq + fmt::Debug, T> fmt::Debug for KeyedVacantEntry<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedVacantEntry").field(self.key()).finish()
    }
}
