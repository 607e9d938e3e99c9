//! Objects by key, under one overall cap.
//!
//! All keys share one core, for its hooks, its `max_size` and its objects' memory. The index stands
//! in for the core's cache.

// From the bottom. Each imports only from those listed before it.

#[allow(unsafe_code)]
mod latch;
mod lists;

mod rack;

mod magazine;

mod shelf;

mod chain;

mod record;

mod shard;

mod index;

#[allow(unsafe_code)]
mod item;

mod builder;
#[allow(unsafe_code)]
mod guard;

mod stocking;
mod take;
mod upkeep;

#[cfg(all(test, not(loom)))]
mod tests;

pub use builder::KeyedPoolBuilder;
pub use guard::{KeyedEntry, KeyedPooled, KeyedVacantEntry};

use crate::error::TakeError;
use crate::pool::Core;
use crate::sync::Arc;
use crate::unwind::Nesting;
use crate::upkeep::Period;
use item::{Item, KeyIndex};
use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// Pools objects by key, such as a prefab's name. The caller makes the objects.
///
/// A key exists for as long as it has an object, idle or in use, or a vacant entry. Looking one up
/// allocates nothing, and the keys that a thread uses most get magazines of their own. No take waits
/// for an object. Hooks and panics work as in a [`Pool`](crate::Pool); the key's own `Hash`, `Eq`,
/// `Clone` and `Drop` must not call the pool.
///
/// ```
/// use magpool::KeyedPool;
///
/// let ui = KeyedPool::<String, Vec<&str>>::builder(Vec::clear).max_size(100).build();
/// let mut menu = ui.take_with("menu", || Vec::with_capacity(16))?;
/// menu.push("Quit");
/// drop(menu);
///
/// assert!(ui.take_idle("menu").is_some_and(|menu| menu.is_empty()));
/// assert!(ui.take_idle("tooltip").is_none());
/// # Ok::<(), magpool::TakeError>(())
/// ```
pub struct KeyedPool<K: Hash + Eq, T> {
    core: Core<Item<K, T>>,
    index: Arc<KeyIndex<K, T>>,
    period: Period,
    passes: Nesting,
}

impl<K, T> KeyedPool<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    /// A pool with no caps. `reset` runs on each object as it returns.
    pub fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self::builder(reset).build()
    }

    /// Starts on a pool with caps, hooks or expiry.
    pub fn builder(reset: impl Fn(&mut T) + Send + Sync + 'static) -> KeyedPoolBuilder<K, T> {
        KeyedPoolBuilder::new(reset)
    }

    /// Takes one of the key's idle objects.
    #[inline]
    pub fn take_idle<Q>(&self, key: &Q) -> Option<KeyedPooled<K, T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.take_warm(key).or_else(|| self.take_cold(key)).map(KeyedPooled::new)
    }

    /// Takes one of the key's idle objects, or else adds the one that `make` gives.
    ///
    /// # Errors
    ///
    /// As for [`try_entry`](Self::try_entry). `make` has not run.
    #[inline]
    pub fn take_with<Q>(
        &self,
        key: &Q,
        make: impl FnOnce() -> T,
    ) -> Result<KeyedPooled<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.try_take_with(key, || Ok(make()))
    }

    /// Like [`take_with`](Self::take_with), where making the object can fail.
    ///
    /// # Errors
    ///
    /// As for [`try_entry`](Self::try_entry), or [`Create`](TakeError::Create) with `make`'s error.
    #[inline]
    pub fn try_take_with<Q, E>(
        &self,
        key: &Q,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<KeyedPooled<K, T>, TakeError<E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(object) = self.take_warm(key) {
            return Ok(KeyedPooled::new(object));
        }
        match self.enter(key).map_err(TakeError::widen)? {
            KeyedEntry::Idle(guard) => Ok(guard),
            KeyedEntry::Vacant(vacant) => vacant.insert_with(make).map_err(TakeError::Create),
        }
    }

    /// Takes one of the key's idle objects, or reserves capacity for one that the caller makes,
    /// perhaps over several frames. At `max_size` it destroys an idle object, of whichever key,
    /// that is among the longest unused.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) if every object that `max_size_per_key` or `max_size`
    /// allows is in use, or [`Closed`](TakeError::Closed).
    #[inline]
    pub fn try_entry<Q>(&self, key: &Q) -> Result<KeyedEntry<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        match self.take_warm(key) {
            Some(object) => Ok(KeyedEntry::Idle(KeyedPooled::new(object))),
            None => self.enter(key),
        }
    }
}

impl<K: Hash + Eq, T> Drop for KeyedPool<K, T> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<K: Hash + Eq, T> fmt::Debug for KeyedPool<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedPool")
            .field("keys", &self.key_count())
            .field("stats", &self.stats())
            .finish()
    }
}

impl<K: Hash + Eq, T> UnwindSafe for KeyedPool<K, T> {}
impl<K: Hash + Eq, T> RefUnwindSafe for KeyedPool<K, T> {}
