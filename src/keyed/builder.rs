//! A keyed pool's settings.

use super::KeyedPool;
use super::index::{Index, KeyLimits};
use super::item::Item;
use crate::error::BuildError;
use crate::object::HooksBuilder;
use crate::pool::{Core, Limits};
use crate::sync::Arc;
use crate::unwind::Nesting;
use crate::upkeep::Period;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

/// The settings of a [`KeyedPool`]. The hooks are those of [`PoolBuilder`](crate::PoolBuilder).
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
    hooks: HooksBuilder<Item<K, T>>,
    overall: Limits,
    per_key: Limits,
    idle_timeout: Option<Duration>,
}

impl<K, T> KeyedPoolBuilder<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    pub(super) fn new(reset: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        Self {
            hooks: HooksBuilder::new(move |item: &mut Item<K, T>| reset(&mut item.value)),
            overall: Limits::default(),
            per_key: Limits::default(),
            idle_timeout: None,
        }
    }

    /// Limits the objects of all keys together. At the cap, idle objects make room, about in
    /// the order of their last use.
    pub fn max_size(mut self, objects: usize) -> Self {
        self.overall.max_size = Some(objects);
        self
    }

    /// Gives each key a [`max_size`](crate::PoolBuilder::max_size).
    pub fn max_size_per_key(mut self, objects: usize) -> Self {
        self.per_key.max_size = Some(objects);
        self
    }

    /// Gives each key a [`max_idle`](crate::PoolBuilder::max_idle).
    pub fn max_idle_per_key(mut self, objects: usize) -> Self {
        self.per_key.max_idle = Some(objects);
        self
    }

    /// Resets an object at its next take, rather than at its return.
    pub fn lazy_reset(mut self) -> Self {
        self.hooks.lazy = true;
        self
    }

    /// Tests each object at its return, before the reset. False destroys it.
    pub fn keep_if(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.keep_if(move |item| test(&item.value));
        self
    }

    /// Tests each object before its reuse. False destroys it, and the take goes on.
    pub fn validate(mut self, test: impl Fn(&mut T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.validate(move |item| test(&mut item.value));
        self
    }

    /// Runs last in each take, on new and reused objects alike.
    pub fn on_take(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.on_take = Some(Box::new(move |item| hook(&mut item.value)));
        self
    }

    /// Runs first in each return and each `put`.
    pub fn on_return(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.on_return(move |item| hook(&mut item.value));
        self
    }

    /// Receives each object that the pool destroys, with its key.
    pub fn on_destroy(mut self, hook: impl Fn(&K, T) + Send + Sync + 'static) -> Self {
        self.hooks.on_destroy = Some(Box::new(move |item| hook(item.permit.key(), item.value)));
        self
    }

    /// Lets a [sweep](KeyedPool::sweep) destroy the objects that have not been needed for this long.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = Some(timeout);
        self
    }

    /// Builds the pool.
    ///
    /// # Errors
    ///
    /// If `max_size` or `max_size_per_key` is zero.
    pub fn try_build(self) -> Result<KeyedPool<K, T>, BuildError> {
        BuildError::check_cap("max_size", self.overall.max_size)?;
        BuildError::check_cap("max_size_per_key", self.per_key.max_size)?;
        let limits = KeyLimits {
            max_size: self.per_key.max_size.unwrap_or(usize::MAX),
            max_idle: self.per_key.max_idle.unwrap_or(usize::MAX),
        };
        Ok(KeyedPool {
            core: Core::new(self.hooks.build(), self.overall, false),
            index: Arc::new(Index::new(limits)),
            period: Period::new(self.idle_timeout),
            passes: Nesting::default(),
        })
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
            .field("max_size", &self.overall.max_size)
            .field("max_size_per_key", &self.per_key.max_size)
            .field("max_idle_per_key", &self.per_key.max_idle)
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
    }
}
