//! What a keyed pool lends.

use super::core::{Object, Permit};
use super::item::Item;
use super::loan::Loan;
use crate::common::forward::forward;
use crate::engine::object::{Origin, Permit as _};
use crate::typed::Typed;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, RwLock};

/// Threads share keys, and pass objects to each other. So this is `Send` and `Sync` if `K` is both and `T` is
/// `Send`. It is invariant in both.
pub(super) type Bounds<K, T> = PhantomData<Arc<(RwLock<K>, Mutex<T>)>>;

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
pub struct KeyedPooled<K: Hash + Eq, T>(Typed<T, Loan>, Bounds<K, T>);

impl<K: Hash + Eq, T> KeyedPooled<K, T> {
    /// # Safety
    ///
    /// The object is of a `KeyedPool<K, T>`.
    #[inline(always)]
    pub(super) unsafe fn new(object: Object) -> Self {
        // SAFETY: as the caller promises.
        Self(unsafe { Typed::new(Loan::new(object)) }, PhantomData)
    }

    /// The key that the object belongs to.
    pub fn key(this: &Self) -> &K {
        // SAFETY: the pool's keys are `K`s, which it requires to be `Sync`.
        unsafe { this.0.untyped().object().key().name() }
    }

    /// Removes the object from the pool for good, and gives it to you. That frees its place under
    /// the caps. No hook runs.
    pub fn detach(this: Self) -> T {
        let object = this.0.into_untyped().into_object();
        // SAFETY: it is the same object.
        unsafe { Typed::<T, _>::new(object) }.detach()
    }

    /// Destroys the object in place of returning it. That frees its place under the caps. Of the
    /// hooks, only `on_destroy` runs.
    pub fn discard(this: Self) {
        this.0.into_untyped().into_object().destroy();
    }
}

impl<K: Hash + Eq, T> Deref for KeyedPooled<K, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<K: Hash + Eq, T> DerefMut for KeyedPooled<K, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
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
pub struct KeyedVacantEntry<K: Hash + Eq, T>(Permit, Bounds<K, T>);

impl<K: Hash + Eq, T> KeyedVacantEntry<K, T> {
    /// # Safety
    ///
    /// The permit is of a `KeyedPool<K, T>`.
    #[inline]
    pub(super) unsafe fn new(permit: Permit) -> Self {
        Self(permit, PhantomData)
    }

    /// The key that the object will belong to.
    pub fn key(&self) -> &K {
        // SAFETY: the pool's keys are `K`s, which it requires to be `Sync`.
        unsafe { self.0.key().name() }
    }

    /// Adds the object as one in use, and runs `on_take`.
    pub fn insert(self, value: T) -> KeyedPooled<K, T> {
        let object = self.fill(value, Origin::Created).run_on_take();
        // SAFETY: it has this entry's permit.
        unsafe { KeyedPooled::new(object) }
    }

    /// Like `insert`, with what `make` gives. Out of line, because its stack frame holds a whole `T`.
    #[inline(never)]
    pub(super) fn insert_with<E>(
        self,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<KeyedPooled<K, T>, E> {
        match make() {
            Ok(value) => Ok(self.insert(value)),
            Err(error) => {
                self.0.count(|counts| &counts.create_failures);
                Err(error)
            }
        }
    }

    /// Runs no hook.
    #[inline(always)]
    pub(super) fn fill(self, value: T, origin: Origin) -> Object {
        // SAFETY: the permit is of a pool of `T`.
        unsafe { Typed::create(self.0, value, origin) }.into_untyped()
    }

    /// Like `fill`, for a prewarm. Out of line, as `insert_with` is.
    #[inline(never)]
    pub(super) fn fill_with(self, make: impl FnOnce() -> T) -> Object {
        self.fill(make(), Origin::Prewarmed)
    }
}

impl<K: Hash + Eq + fmt::Debug, T> fmt::Debug for KeyedVacantEntry<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedVacantEntry").field(self.key()).finish()
    }
}
