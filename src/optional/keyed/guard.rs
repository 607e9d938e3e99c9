//! What a keyed pool lends.

use super::core::{self, Object, Permit};
use super::item::Item;
use crate::common::forward::forward;
use crate::raw::object::{Origin, Permit as _};
use crate::sync::Arc;
use std::fmt;
use std::hash::Hash;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// The guard that a [`KeyedPool`](crate::KeyedPool) gives you. It derefs to the object, and returns
/// that to its key when it drops. It does not borrow the pool, and destroys the object if the pool
/// has gone.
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
pub struct KeyedPooled<K: Hash + Eq, T>(ManuallyDrop<Object<K, T>>);

impl<K: Hash + Eq, T> KeyedPooled<K, T> {
    #[inline]
    pub(super) fn new(object: Object<K, T>) -> Self {
        Self(ManuallyDrop::new(object))
    }

    fn into_object(this: Self) -> Object<K, T> {
        // SAFETY: the guard is never dropped, so the field is not used again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(this).0) }
    }

    /// The key that the object belongs to.
    pub fn key(this: &Self) -> &K {
        &this.0.key().name
    }

    /// Removes the object from the pool for good, and gives it to you. That frees its place under
    /// the caps. No hook runs.
    pub fn detach(this: Self) -> T {
        Self::into_object(this).detach()
    }

    /// Destroys the object in place of returning it. That frees its place under the caps. Of the
    /// hooks, only `on_destroy` runs.
    pub fn discard(this: Self) {
        Self::into_object(this).destroy();
    }
}

impl<K: Hash + Eq, T> Drop for KeyedPooled<K, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let Some(object) = unsafe { ManuallyDrop::take(&mut self.0) }.check_in() else { return };
        // SAFETY: the object keeps its core alive. No other thread can reach the object, and so end that, until the
        // latch that `push` gives is released. By then no call has this reference. A counted one would be a write
        // that all threads share.
        let core = unsafe { &*Arc::as_ptr(&object.key().core) };
        match core.store.push(object, |object| object.permit().refusal().is_none()) {
            Ok(latch) => drop(latch),
            Err(object) => core::shelve_or_destroy(object),
        }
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

/// What [`KeyedPool::try_entry`](crate::KeyedPool::try_entry) and its waiting forms give: one of
/// the key's idle objects, or a place for one that you make yourself.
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

/// Holds a place under a keyed pool's caps while you make an object for it. Dropping it gives the
/// place up.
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
pub struct KeyedVacantEntry<K: Hash + Eq, T>(pub(super) Permit<K, T>);

impl<K: Hash + Eq, T> KeyedVacantEntry<K, T> {
    /// The key that the object will belong to.
    pub fn key(&self) -> &K {
        &self.0.key.name
    }

    /// Adds the object as one in use, and runs `on_take`.
    pub fn insert(self, value: T) -> KeyedPooled<K, T> {
        KeyedPooled::new(Object::new(self.0, value, Origin::Created).run_on_take())
    }

    pub(super) fn insert_with<E>(
        self,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<KeyedPooled<K, T>, E> {
        Ok(KeyedPooled::new(self::make(self.0, Origin::Created, make)?.run_on_take()))
    }
}

/// Out of line, because its stack frame holds a whole `T`.
#[inline(never)]
pub(super) fn make<K, T, E>(
    permit: Permit<K, T>,
    origin: Origin,
    make: impl FnOnce() -> Result<T, E>,
) -> Result<Object<K, T>, E> {
    let value = make().inspect_err(|_| permit.count(|counts| &counts.create_failures))?;
    Ok(Object::new(permit, value, origin))
}

impl<K: Hash + Eq + fmt::Debug, T> fmt::Debug for KeyedVacantEntry<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedVacantEntry").field(self.key()).finish()
    }
}
