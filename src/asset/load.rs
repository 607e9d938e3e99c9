//! Getting assets into the cache.

use super::reference::{Hold, Loaded, Unload};
use super::work::Job;
use super::{Asset, AssetCache, InsertError, LoadError};
use crate::sync::Arc;
use std::borrow::Borrow;
use std::convert::Infallible;
use std::fmt;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::PoisonError;

impl<K, T, E> AssetCache<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// The asset, loaded on this thread if need be. If another thread is loading or unloading it,
    /// this waits for that first.
    ///
    /// Cycles are traced through the threads that run loaders. A loader that blocks on some other
    /// thread's `load`, as a rayon job would, hides its cycle and deadlocks.
    ///
    /// # Errors
    ///
    /// If a loader fails, or the dependencies form a cycle or too long a chain.
    ///
    /// # Panics
    ///
    /// If a loader does. As on an error, what it had loaded is released.
    pub fn load<Q>(&self, key: &Q) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(asset) = self.get(key) {
            return Ok(asset);
        }
        let job = match self.find_or_begin(key.to_owned())? {
            Start::Loaded(asset) => return Ok(asset),
            Start::Begun(job) => job,
        };
        let mut dependencies =
            Dependencies { cache: self, key: &job.key, held: Vec::new(), thread: PhantomData };
        let value = (self.loader)(&job.key, &mut dependencies)?;
        Ok(self.finish(&job.key, value, dependencies.held))
    }

    // These two are out of line to keep small the frames that the recursion stacks up.

    #[inline(never)]
    fn find_or_begin(&self, key: K) -> Result<Start<'_, K, T, E>, LoadError<K, E>> {
        let mut state = self.state.lock();
        loop {
            if let Some(asset) = state.shelf.get::<K>(&key) {
                return Ok(Start::Loaded(asset));
            }
            if !state.work.is_busy(&key) {
                break;
            }
            state.work.start_waiting(&key).map_err(LoadError::Cycle)?;
            state = self.job_done.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.work.stop_waiting();
        }
        if state.work.depth() >= Self::MAX_DEPTH {
            return Err(LoadError::TooDeep { key, limit: Self::MAX_DEPTH });
        }
        Ok(Start::Begun(Job::begin(self, &mut state, key)))
    }

    #[inline(never)]
    fn finish(&self, key: &K, value: T, dependencies: Vec<Arc<Loaded<T>>>) -> Asset<T> {
        let loaded = Loaded::new(value, self.unload_hook(key), dependencies);
        let shelf = &mut self.state.lock().shelf;
        shelf.totals.created += 1;
        shelf.insert(key.clone(), loaded)
    }

    fn unload_hook(&self, key: &K) -> Option<Unload<T>> {
        let (hook, key) = (self.on_unload.clone()?, key.clone());
        Some(Box::new(move |value| hook(&key, value)))
    }

    /// Adds an asset that was loaded elsewhere, say asynchronously. It holds `dependencies` until
    /// it unloads. Never waits.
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
        let held: Vec<_> =
            dependencies.into_iter().map(|asset| Arc::clone(Asset::loaded(&asset))).collect();
        if held.iter().any(|loaded| loaded.depth >= Self::MAX_DEPTH) {
            return Err(InsertError::TooDeep(value));
        }
        let unload = self.unload_hook(&key);
        let mut state = self.state.lock();
        if state.shelf.contains(&key) || state.work.is_busy(&key) {
            return Err(InsertError::Occupied(value));
        }
        state.shelf.totals.attached += 1;
        Ok(state.shelf.insert(key, Loaded::new(value, unload, held)))
    }
}

enum Start<'a, K: Hash + Eq, T, E> {
    Loaded(Asset<T>),
    Begun(Job<'a, K, T, E>),
}

/// What a loader uses to load the assets that its own depends on.
///
/// ```
/// use magpool::{Asset, AssetCache};
///
/// struct Material {
///     base: Option<Asset<Material>>,
/// }
///
/// let materials = AssetCache::<String, Material, &str>::new(|name, dependencies| {
///     match name.as_str() {
///         "metal" => Ok(Material { base: None }),
///         "gold" => Ok(Material { base: Some(dependencies.load("metal")?) }),
///         _ => Err(dependencies.fail("no such material")),
///     }
/// });
/// assert!(materials.load("gold").is_ok_and(|gold| gold.base.is_some()));
/// assert!(materials.load("wood").is_err());
/// ```
pub struct Dependencies<'a, K, T, E = Infallible> {
    cache: &'a AssetCache<K, T, E>,
    key: &'a K,
    held: Vec<Arc<Loaded<T>>>,
    /// Not `Send`, because cycles are traced by thread.
    thread: PhantomData<*const ()>,
}

impl<K, T, E> Dependencies<'_, K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// Loads a dependency, and holds it until the asset being loaded unloads. The new asset may
    /// store the reference, and need not. While a dependent is loaded, this reference and its clones
    /// keep the dependency loaded but do not restart its idle time.
    ///
    /// # Errors
    ///
    /// As for [`AssetCache::load`].
    pub fn load<Q>(&mut self, key: &Q) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let loaded = Arc::clone(Asset::loaded(&self.cache.load(key)?));
        let limit = AssetCache::<K, T, E>::MAX_DEPTH;
        if loaded.depth >= limit {
            return Err(LoadError::TooDeep { key: key.to_owned(), limit });
        }
        self.held.push(Arc::clone(&loaded));
        Ok(Asset(Hold::Dependent(loaded)))
    }

    /// Makes the error for a failure of the asset being loaded.
    pub fn fail(&self, source: E) -> LoadError<K, E> {
        LoadError::Failed { key: self.key.clone(), source }
    }
}

impl<K: fmt::Debug, T, E> fmt::Debug for Dependencies<'_, K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dependencies")
            .field("of", self.key)
            .field("held", &self.held.len())
            .finish()
    }
}
