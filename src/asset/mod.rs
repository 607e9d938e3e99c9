//! Shared assets that load once, hold their dependencies, and linger before they unload.

mod builder;
mod error;
mod load;
mod reference;
mod shelf;
mod work;

pub use builder::AssetCacheBuilder;
pub use error::{InsertError, LoadError};
pub use load::Dependencies;
pub use reference::Asset;

use crate::Stats;
use crate::period::Clock;
use crate::sync::{Condvar, Mutex};
use crate::unwind::Deferred;
use shelf::{Shelf, Unused};
use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use work::{Job, Work};

type Loader<K, T, E> =
    Box<dyn Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>> + Send + Sync>;
type OnUnload<K, T> = Arc<dyn Fn(&K, T) + Send + Sync>;

/// Loads each asset once, and shares it. `E` is the loader's error.
///
/// An asset that no [`Asset`] refers to lingers, and comes back without a reload, until a sweep or
/// a trim unloads it. It always unloads before its dependencies do.
///
/// The loader and `on_unload` run under no lock. The key's `Hash`, `Eq`, `Clone` and `Drop` run
/// under the cache's, and must not call the cache.
///
/// ```
/// use magpool::AssetCache;
///
/// let assets = AssetCache::<String, usize>::new(|name, dependencies| match name.as_str() {
///     "level" => Ok(*dependencies.load("atlas")? + 1),
///     _ => Ok(41),
/// });
/// let level = assets.load("level")?;
/// assert_eq!(*level, 42);
/// assert_eq!(assets.trim(0), 0);
///
/// drop(level);
/// assert_eq!(assets.trim(0), 2);
/// # Ok::<(), magpool::LoadError<String>>(())
/// ```
pub struct AssetCache<K, T, E = Infallible> {
    loader: Loader<K, T, E>,
    on_unload: Option<OnUnload<K, T>>,
    idle_timeout: Option<Duration>,
    state: Mutex<State<K, T>>,
    /// Notified when a job ends.
    job_done: Condvar,
}

struct State<K, T> {
    shelf: Shelf<K, T>,
    work: Work<K>,
}

impl<K, T, E> AssetCache<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// The most assets in one chain of dependencies. Loading recurses through the loader, so a
    /// longer chain is a [`LoadError::TooDeep`] rather than a stack overflow.
    pub const MAX_DEPTH: usize = 256;

    /// A cache whose unused assets linger until a [`trim`](Self::trim).
    pub fn new(
        loader: impl Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self::builder(loader).build()
    }

    /// Starts on a cache with expiry or an unload hook.
    pub fn builder(
        loader: impl Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>>
        + Send
        + Sync
        + 'static,
    ) -> AssetCacheBuilder<K, T, E> {
        AssetCacheBuilder::new(Box::new(loader))
    }

    /// The asset, if it is loaded. Never loads, and never waits for a load.
    pub fn get<Q>(&self, key: &Q) -> Option<Asset<T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.state.lock().shelf.get(key)
    }

    /// Unloads the assets that have been unused for `idle_timeout`, and says how many.
    ///
    /// An asset's idle time starts at the first sweep that finds it unused. A dependency counts as
    /// used for as long as a dependent is used, so one sweep unloads a whole chain, dependents
    /// first. A sweep looks at every asset.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock. A `now` that goes backwards counts as
    /// no time passed.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        let Some(timeout) = self.idle_timeout else { return 0 };
        let expired = self.state.lock().shelf.expired(clock, timeout);
        self.unload(&expired, expired.len())
    }

    /// Unloads unused assets until `keep` are left, the longest unused first. Says how many.
    pub fn trim(&self, keep: usize) -> usize {
        let unused = self.state.lock().shelf.unused();
        self.unload(&unused, unused.len().saturating_sub(keep))
    }

    /// Unloads up to `limit` of the assets, passing over any that has been used since the list was
    /// made. A load of a key waits until its unload has finished.
    fn unload(&self, assets: &[Unused], limit: usize) -> usize {
        let removed = assets.iter().filter_map(|&unused| {
            let mut state = self.state.lock();
            let (key, asset) = state.shelf.remove(unused)?;
            Some((Job::begin(self, &mut state, key), asset))
        });
        Deferred::scope(|panics| {
            removed.take(limit).map(|(_job, asset)| panics.run(|| drop(asset))).count()
        })
    }

    /// The cache's counts. An asset is in use while an [`Asset`] refers to it or to a dependent.
    /// `created` counts loads, `attached` inserts, and `destroyed` unloads.
    pub fn stats(&self) -> Stats {
        let mut state = self.state.lock();
        Stats { waiting: state.work.waiting(), ..state.shelf.stats() }
    }
}

impl<K, T, E> fmt::Debug for AssetCache<K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let loaded = self.state.lock().shelf.len();
        f.debug_struct("AssetCache").field("loaded", &loaded).finish_non_exhaustive()
    }
}

impl<K, T, E> UnwindSafe for AssetCache<K, T, E> {}
impl<K, T, E> RefUnwindSafe for AssetCache<K, T, E> {}
