//! A pool of any kind, as the registry holds it.

use super::WrongType;
use crate::common::stats::Stats;
#[cfg(feature = "assets")]
use crate::optional::asset::AssetCache;
#[cfg(feature = "buffers")]
use crate::optional::buffer::BufferPool;
#[cfg(feature = "keyed")]
use crate::optional::keyed::KeyedPool;
#[cfg(feature = "managed")]
use crate::optional::managed::{ManagedPool, Manager};
use crate::pool::Pool;
use crate::upkeep::Clock;
use std::any::{Any, type_name};
use std::sync::Arc;

/// What a [`Registry`](crate::Registry) can hold by name: a [`Pool`], a `BufferPool`, a
/// `KeyedPool`, a `ManagedPool` or an `AssetCache`. No other type can implement it.
///
/// ```
/// use magpool::{Pool, Registrable, Registry};
///
/// fn has<P: Registrable>(pools: &Registry, name: &str) -> bool {
///     pools.get::<P>(name).is_some()
/// }
/// assert!(!has::<Pool<String>>(&Registry::new(), "labels"));
/// ```
#[allow(private_bounds, reason = "the private supertrait seals it")]
pub trait Registrable: Upkeep {}

/// The order of a pass. Caches come last, since destroying an object can leave its assets unused.
#[derive(PartialEq, PartialOrd)]
pub(crate) enum Rank {
    Pool,
    /// It has a `sweep_limit`.
    LimitedCache,
    Cache,
}

pub(crate) trait Upkeep: Send + Sync + 'static {
    fn sweep_by(&self, clock: Clock) -> usize;
    fn trim(&self, keep: usize) -> usize;
    fn stats(&self) -> Stats;
    fn rank(&self) -> Rank;
}

macro_rules! registrable {
    (<$($parameter:ident),+> $pool:ty, $rank:expr, where $($bounds:tt)+) => {
        impl<$($parameter: 'static),+> Registrable for $pool where $($bounds)+ {}

        impl<$($parameter: 'static),+> Upkeep for $pool where $($bounds)+ {
            fn sweep_by(&self, clock: Clock) -> usize {
                self.sweep_by(clock)
            }

            fn trim(&self, keep: usize) -> usize {
                self.trim(keep)
            }

            fn stats(&self) -> Stats {
                self.stats()
            }

            fn rank(&self) -> Rank {
                $rank(self)
            }
        }
    };
}

registrable!(<T, E> Pool<T, E>, |_| Rank::Pool, where T: Send);
#[cfg(feature = "buffers")]
registrable!(<T> BufferPool<T>, |_| Rank::Pool, where T: Send);
#[cfg(feature = "keyed")]
registrable!(<K, T> KeyedPool<K, T>, |_| Rank::Pool, where K: std::hash::Hash + Eq + Send + Sync, T: Send);
#[cfg(feature = "managed")]
registrable!(<M> ManagedPool<M>, |_| Rank::Pool, where M: Manager);
#[cfg(feature = "assets")]
registrable!(
    <K, T, E> AssetCache<K, T, E>, |cache: &Self| if cache.has_sweep_limit() { Rank::LimitedCache } else { Rank::Cache },
    where K: std::hash::Hash + Eq + Clone + Send + Sync, T: Send + Sync
);

pub(super) struct Member {
    pub(super) name: String,
    type_name: &'static str,
    any: Arc<dyn Any + Send + Sync>,
    upkeep: Arc<dyn Upkeep>,
}

impl Member {
    pub(super) fn new<P: Registrable>(name: &str, pool: &Arc<P>) -> Self {
        Self {
            name: name.to_owned(),
            type_name: type_name::<P>(),
            any: pool.clone(),
            upkeep: pool.clone(),
        }
    }

    pub(super) fn upkeep(&self) -> &dyn Upkeep {
        &*self.upkeep
    }

    #[inline]
    pub(super) fn downcast_ref<P: Registrable>(&self) -> Option<&P> {
        self.any.downcast_ref()
    }

    pub(super) fn downcast<P: Registrable>(&self) -> Result<Arc<P>, WrongType> {
        let error = |_| WrongType {
            name: self.name.clone(),
            found: self.type_name,
            wanted: type_name::<P>(),
        };
        Arc::clone(&self.any).downcast().map_err(error)
    }
}
