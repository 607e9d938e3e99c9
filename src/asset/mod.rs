//! Shared assets that load once, hold their dependencies, and linger before they unload.

// From the bottom. Each imports only from those listed before it.

mod error;
mod journal;
mod timeline;

mod reference;
mod usage;
mod work;

mod request;
mod shelf;

mod backlog;

mod inner;

mod load;

mod threads;
mod upkeep;

mod builder;

#[cfg(all(test, not(loom)))]
mod tests;

pub use builder::AssetCacheBuilder;
pub use error::{InsertError, LoadError};
pub use load::Dependencies;
pub use reference::Asset;
pub use request::AssetRequest;

use crate::sync::{Arc, MutexGuard};
use backlog::Epoch;
use inner::State;
use load::Loader;
use shelf::Destination;
use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use work::Cause;

/// Loads each asset once, and shares it. `E` is the loader's error.
///
/// An asset that no [`Asset`] refers to lingers, and comes back without a reload, until it expires or
/// a trim unloads it. It always unloads before its dependencies do.
///
/// The loader and all other closures run under no lock. The key's `Hash`, `Eq`, `Clone` and `Drop` run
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
    loader: Arc<Loader<K, T, E>>,
}

impl<K, T, E> AssetCache<K, T, E> {
    fn lock(&self) -> MutexGuard<'_, State<K, T, E>> {
        self.loader.inner.state.lock()
    }
}

impl<K, T, E> AssetCache<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// The most assets in one chain of dependencies. Loading recurses through the loader, so a
    /// longer chain is a [`LoadError::TooDeep`] rather than a stack overflow.
    pub const MAX_DEPTH: usize = load::MAX_DEPTH;

    /// A cache whose unused assets linger until a [`trim`](Self::trim).
    pub fn new(
        loader: impl Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self::builder(loader).build()
    }

    /// Starts on a cache with expiry, a weight cap or an unload hook.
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
        self.lock().shelf.get(key)
    }

    /// The asset, loaded on this thread if need be. If another thread is loading or unloading it,
    /// this waits for that first. If that load fails, this tries again.
    ///
    /// In a rayon job, use [`request`](Self::request) if any loader uses rayon. A loader that waits
    /// for its own jobs runs others meanwhile, so a `load` can end up beneath the very load that it
    /// waits for. That is [`WouldDeadlock`](LoadError::WouldDeadlock) where the cache can see it, and
    /// a deadlock where the loop of waits passes through rayon.
    ///
    /// # Errors
    ///
    /// If a loader fails, the dependencies form a cycle or too long a chain, or the wait could never end.
    ///
    /// # Panics
    ///
    /// If a loader does. As on an error, what it had loaded is released.
    pub fn load<Q>(&self, key: &Q) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        self.loader.load(key, Cause::Call)
    }

    /// Adds an asset that was loaded elsewhere, say asynchronously. It holds `dependencies` until
    /// it unloads, and is outdated whenever one of them from this cache is. Never waits.
    ///
    /// A reference that the value itself stores counts as a real user's, so that asset unloads a
    /// whole `idle_timeout` after this one.
    ///
    /// ```
    /// let assets = magpool::AssetCache::<String, u32>::new(|_, _| Ok(0));
    /// let atlas = assets.insert("atlas".to_owned(), 1, [])?;
    /// let _level = assets.insert("level".to_owned(), 2, [atlas])?;
    /// assert_eq!(assets.trim(0), 0);
    /// assert_eq!(assets.get("atlas").as_deref(), Some(&1));
    /// # Ok::<(), magpool::InsertError<u32>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Hands the value back if the key is taken, or the chain of dependencies is too long.
    pub fn insert(
        &self,
        key: K,
        value: T,
        dependencies: impl IntoIterator<Item = Asset<T>>,
    ) -> Result<Asset<T>, InsertError<T>> {
        let held: Vec<_> = dependencies.into_iter().collect();
        if held.iter().any(|asset| asset.loaded.depth >= Self::MAX_DEPTH) {
            return Err(InsertError::TooDeep(value));
        }
        let (draft, keys) =
            (self.loader.inner.draft(&key, value, held), [key.clone(), key.clone()]);
        let mut state = self.lock();
        if state.shelf.contains(&key) || state.work.is_busy(&key) {
            drop(state);
            return Err(InsertError::Occupied(draft.value));
        }
        state.shelf.totals.attached += 1;
        let asset = state.shelf.add(*draft, Destination::Shelf(keys));
        let due = (!Asset::is_outdated(&asset)).then(|| state.backlog.take(&key, Epoch::MAX));
        drop(state);
        due.into_iter().for_each(|due| due.answer(|| Ok(asset.clone())));
        Ok(asset)
    }
}

impl<K, T, E> fmt::Debug for AssetCache<K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let loaded = self.lock().shelf.len();
        f.debug_struct("AssetCache").field("loaded", &loaded).finish_non_exhaustive()
    }
}

impl<K, T, E> UnwindSafe for AssetCache<K, T, E> {}
impl<K, T, E> RefUnwindSafe for AssetCache<K, T, E> {}
