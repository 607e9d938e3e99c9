//! A keyed pool's settings.

use super::KeyedPool;
use super::bucket::{Item, Shared};
use super::capacity::Capacity;
use crate::engine::{Action, Limits, Test};
use crate::period::Period;
use crate::stats::Counts;
use crate::sync::{Arc, HeavyFence, Map, Relaxed};
use crate::{BuildError, NoFactory, Pool};
use crossbeam::utils::CachePadded;
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

type Sink<K, T> = Box<dyn Fn(&K, T) + Send + Sync>;

/// What each key's pool is built from.
pub(super) struct Settings<K, T> {
    reset: Action<T>,
    lazy: bool,
    keep_if: Option<Test<T>>,
    validate: Option<Test<T>>,
    on_take: Option<Action<T>>,
    on_return: Option<Action<T>>,
    on_destroy: Option<Sink<K, T>>,
    per_key: Limits,
    idle_timeout: Option<Duration>,
}

impl<K, T> Settings<K, T>
where
    K: Hash + Eq + Send + Sync + 'static,
    T: Send + 'static,
{
    /// The hooks reach the settings through their object, so that keys need not hold them.
    pub(super) fn pool_for_key(&self) -> Pool<Item<K, T>, NoFactory> {
        let mut pool = Pool::manual_builder(|item: &mut Item<K, T>| {
            (item.unit.0.shared.settings.reset)(&mut item.value);
        });
        macro_rules! pass_on {
            ($($hook:ident: $default:expr),+) => {$(
                pool.hooks.$hook = self.$hook.as_ref().map(|_| {
                    Box::new(|item: &mut Item<K, T>| {
                        let hook = item.unit.0.shared.settings.$hook.as_ref();
                        hook.map_or($default, |hook| hook(&mut item.value))
                    }) as _
                });
            )+};
        }
        pass_on!(keep_if: true, validate: true, on_take: (), on_return: ());
        (pool.hooks.lazy, pool.limits) = (self.lazy, self.per_key);
        let destroy = |item: Item<K, T>| {
            let claim = &item.unit.0;
            claim.shared.counts.destroyed.fetch_add(1, Relaxed);
            if let Some(on_destroy) = &claim.shared.settings.on_destroy {
                on_destroy(&claim.bucket.key, item.value);
            }
        };
        pool.on_destroy(destroy).build()
    }
}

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
    settings: Settings<K, T>,
    max_size: Option<usize>,
}

impl<K, T> KeyedPoolBuilder<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    pub(super) fn new(reset: Action<T>) -> Self {
        let settings = Settings {
            reset,
            lazy: false,
            keep_if: None,
            validate: None,
            on_take: None,
            on_return: None,
            on_destroy: None,
            per_key: Limits::default(),
            idle_timeout: None,
        };
        Self { settings, max_size: None }
    }

    /// Limits the objects of all keys together. At the cap, another key's idle object makes room.
    pub fn max_size(mut self, objects: usize) -> Self {
        self.max_size = Some(objects);
        self
    }

    /// Gives each key a [`max_size`](crate::PoolBuilder::max_size).
    pub fn max_size_per_key(mut self, objects: usize) -> Self {
        self.settings.per_key.max_size = Some(objects);
        self
    }

    /// Gives each key a [`max_idle`](crate::PoolBuilder::max_idle).
    pub fn max_idle_per_key(mut self, objects: usize) -> Self {
        self.settings.per_key.max_idle = Some(objects);
        self
    }

    /// Resets an object at its next take, rather than at its return.
    pub fn lazy_reset(mut self) -> Self {
        self.settings.lazy = true;
        self
    }

    /// Tests each object at its return, before the reset. False destroys it.
    pub fn keep_if(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.settings.keep_if = Some(Box::new(move |value| test(value)));
        self
    }

    /// Tests each object before its reuse. False destroys it, and the take goes on.
    pub fn validate(mut self, test: impl Fn(&mut T) -> bool + Send + Sync + 'static) -> Self {
        self.settings.validate = Some(Box::new(test));
        self
    }

    /// Runs last in each take, on new and reused objects alike.
    pub fn on_take(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.settings.on_take = Some(Box::new(hook));
        self
    }

    /// Runs first in each return and each `put`.
    pub fn on_return(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.settings.on_return = Some(Box::new(hook));
        self
    }

    /// Receives each object that the pool destroys, with its key.
    pub fn on_destroy(mut self, hook: impl Fn(&K, T) + Send + Sync + 'static) -> Self {
        self.settings.on_destroy = Some(Box::new(hook));
        self
    }

    /// Lets a [sweep](KeyedPool::sweep) destroy the objects that have not been needed for this long.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = Some(timeout);
        self
    }

    /// Builds the pool.
    ///
    /// # Errors
    ///
    /// If `max_size` or `max_size_per_key` is zero.
    pub fn try_build(self) -> Result<KeyedPool<K, T>, BuildError> {
        BuildError::check_cap("max_size", self.max_size)?;
        BuildError::check_cap("max_size_per_key", self.settings.per_key.max_size)?;
        let period = Period::new(self.settings.idle_timeout);
        let shared = Shared {
            keys: Map::new(),
            settings: self.settings,
            capacity: Capacity::new(self.max_size),
            counts: CachePadded::new(Counts::new()),
        };
        // Asked now, so that no take waits for the answer.
        HeavyFence::request();
        Ok(KeyedPool { shared: Arc::new(shared), period })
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
            .field("max_size", &self.max_size)
            .field("max_size_per_key", &self.settings.per_key.max_size)
            .field("max_idle_per_key", &self.settings.per_key.max_idle)
            .field("idle_timeout", &self.settings.idle_timeout)
            .finish_non_exhaustive()
    }
}
