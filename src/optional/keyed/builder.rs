//! Making a [`KeyedPool`]: its constructors, and its settings.

use super::KeyedPool;
use super::core::Caps;
use super::typed::{KeyedHooks, TypedCore};
use crate::common::error::BuildError;
use crate::upkeep::Expiry;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

impl<K, T> KeyedPool<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    /// A pool with no caps and no expiry, which keeps every idle object until you trim it. `reset`
    /// cleans each object as it returns.
    pub fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self::builder(reset).build()
    }

    /// Like [`new`](Self::new), but gives a [`KeyedPoolBuilder`] on which to set caps, hooks and
    /// expiry.
    pub fn builder(reset: impl Fn(&mut T) + Send + Sync + 'static) -> KeyedPoolBuilder<K, T> {
        KeyedPoolBuilder::new(reset)
    }
}

/// Sets the caps, hooks and expiry of a [`KeyedPool`]. Get one from [`KeyedPool::builder`].
///
/// None is set by default. The hooks are those of a [`PoolBuilder`](crate::PoolBuilder), which has
/// examples. With any cap, each take and return briefly locks one of 16 shards, so a pool with none
/// is faster.
///
/// ```
/// use magpool::KeyedPool;
/// use std::time::Duration;
///
/// let effects = KeyedPool::<String, Vec<f32>>::builder(Vec::clear)
///     .max_size(1000)
///     .max_size_per_key(1)
///     .idle_timeout(Duration::from_secs(5))
///     .on_destroy(|name, _particles| println!("{name} is gone"))
///     .build();
///
/// let _smoke = effects.take_with("smoke", Vec::new);
/// assert!(effects.take_with("smoke", Vec::new).is_err());
/// ```
#[must_use]
pub struct KeyedPoolBuilder<K, T> {
    hooks: KeyedHooks<K, T>,
    caps: Caps,
    overtaking: Option<Duration>,
    expiry: Expiry,
}

impl<K, T> KeyedPoolBuilder<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self {
            hooks: KeyedHooks::new(reset),
            caps: Caps { size: usize::MAX, size_per_key: usize::MAX, idle_per_key: usize::MAX },
            overtaking: None,
            expiry: Expiry::default(),
        }
    }

    /// Caps the objects of all keys together. At the cap, idle objects are destroyed to make room,
    /// roughly the longest unused first.
    ///
    /// ```
    /// let prefabs = magpool::KeyedPool::<u32, ()>::builder(|_| ()).max_size(2).build();
    /// for key in 0..10 {
    ///     drop(prefabs.take_with(&key, || ())?);
    /// }
    /// assert_eq!((prefabs.key_count(), prefabs.stats().destroyed), (2, 8));
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    pub fn max_size(mut self, objects: usize) -> Self {
        self.caps.size = objects;
        self
    }

    /// Caps how many objects each key has, as [`max_size`](crate::PoolBuilder::max_size) does in a
    /// `Pool`.
    pub fn max_size_per_key(mut self, objects: usize) -> Self {
        self.caps.size_per_key = objects;
        self
    }

    /// Caps how many idle objects each key keeps, as [`max_idle`](crate::PoolBuilder::max_idle)
    /// does in a `Pool`.
    pub fn max_idle_per_key(mut self, objects: usize) -> Self {
        self.caps.idle_per_key = objects;
        self
    }

    /// Sets how long new takes may pass those that are waiting, as [in a
    /// `Pool`](crate::PoolBuilder::overtaking), and with the same default. A take passes only the
    /// waiters for its own key.
    pub fn overtaking(mut self, patience: Duration) -> Self {
        self.overtaking = Some(patience);
        self
    }

    /// Resets an object at its next take, rather than at its return.
    pub fn lazy_reset(mut self) -> Self {
        self.hooks.of_values().lazy_reset();
        self
    }

    /// Tests each object at its return, before the reset. False destroys it.
    pub fn keep_if(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.of_values().keep_if(test);
        self
    }

    /// Tests each object before its reuse. False destroys it, and the take goes on.
    pub fn validate(mut self, test: impl Fn(&mut T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.of_values().validate(test);
        self
    }

    /// Runs last in each take, on new and reused objects alike.
    pub fn on_take(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.of_values().on_take(hook);
        self
    }

    /// Runs first in each return and each `put`.
    pub fn on_return(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.of_values().on_return(hook);
        self
    }

    /// Receives each object that the pool destroys, with its key.
    pub fn on_destroy(mut self, hook: impl Fn(&K, T) + Send + Sync + 'static) -> Self {
        self.hooks.on_destroy(hook);
        self
    }

    /// Destroys the objects that have not been needed for this long, as in
    /// [a `Pool`](crate::PoolBuilder::idle_timeout).
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.expiry.set_timeout(timeout);
        self
    }

    /// Keeps the upkeep thread away, so that objects expire only in your own [sweeps](KeyedPool::sweep).
    /// Use it if they must be destroyed on a certain thread.
    pub fn manual_sweep(mut self) -> Self {
        self.expiry.is_manual = true;
        self
    }

    /// Caps the objects that one [sweep](KeyedPool::sweep) destroys, as in
    /// [a `Pool`](crate::PoolBuilder::sweep_limit).
    pub fn sweep_limit(mut self, objects: usize) -> Self {
        self.expiry.sweep_limit = Some(objects);
        self
    }

    /// Builds the pool.
    ///
    /// # Errors
    ///
    /// If `max_size`, `max_size_per_key` or `sweep_limit` is zero.
    pub fn try_build(self) -> Result<KeyedPool<K, T>, BuildError> {
        Ok(KeyedPool { core: TypedCore::new(self.hooks, self.caps, self.overtaking, self.expiry)? })
    }

    /// Builds the pool.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) gives an error.
    #[track_caller]
    pub fn build(self) -> KeyedPool<K, T> {
        BuildError::or_panic(self.try_build())
    }
}

impl<K, T> fmt::Debug for KeyedPoolBuilder<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedPoolBuilder")
            .field("caps", &self.caps)
            .field("overtaking", &self.overtaking)
            .field("expiry", &self.expiry)
            .finish_non_exhaustive()
    }
}
