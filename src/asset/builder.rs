//! An asset cache's settings.

use super::AssetCache;
use super::inner::{Inner, Settings};
use super::load::{Load, Loader};
use crate::error::BuildError;
use crate::sync::{Arc, capacity};
use crate::unwind::Nesting;
use std::convert::Infallible;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

/// The settings of an [`AssetCache`].
///
/// ```
/// use magpool::AssetCache;
/// use std::time::Duration;
///
/// let scripts = AssetCache::<String, String, _>::builder(|path, dependencies| {
///     std::fs::read_to_string(path).map_err(|error| dependencies.fail(error))
/// })
/// .idle_timeout(Duration::from_secs(30))
/// .on_unload(|path, _text| println!("unloaded {path}"))
/// .build();
///
/// assert!(scripts.load("no/such/script").is_err());
/// ```
#[must_use]
pub struct AssetCacheBuilder<K, T, E = Infallible> {
    load: Load<K, T, E>,
    settings: Settings<K, T>,
}

impl<K, T, E> AssetCacheBuilder<K, T, E> {
    pub(super) fn new(load: Load<K, T, E>) -> Self {
        let settings = Settings {
            on_unload: None,
            idle_timeout: None,
            max_idle_weight: None,
            loader_threads: capacity(4, 1),
        };
        Self { load, settings }
    }

    /// Lets a [sweep](AssetCache::sweep) unload the assets that have been unused for this long.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = Some(timeout);
        self
    }

    /// Receives each asset as it unloads, while its dependencies are still loaded. An asset that is
    /// outdated, or that outlives the cache, unloads when its last reference drops.
    pub fn on_unload(mut self, hook: impl Fn(&K, T) + Send + Sync + 'static) -> Self {
        self.settings.on_unload = Some(std::sync::Arc::new(hook));
        self
    }

    /// Lets a [sweep](AssetCache::sweep) unload unused assets, the longest unused first, until those
    /// that are left weigh no more than `max`. `weigh` sees each asset once, when it has loaded.
    ///
    /// ```
    /// let sounds = magpool::AssetCache::<usize, Vec<u8>>::builder(|&len, _| Ok(vec![0; len]))
    ///     .max_idle_weight(1000, Vec::len)
    ///     .build();
    /// [600, 300, 500].iter().for_each(|len| drop(sounds.load(len)));
    /// assert_eq!(sounds.sweep(), 1);
    /// assert!(sounds.get(&600).is_none());
    /// ```
    pub fn max_idle_weight(
        mut self,
        max: usize,
        weigh: impl Fn(&T) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.settings.max_idle_weight = Some((max, Box::new(weigh)));
        self
    }

    /// The most threads that load [requests](AssetCache::request); 4 by default, and 1 under loom.
    /// They are started on demand. Once the cache is dropped, each ends as soon as it is out of the loader.
    pub fn loader_threads(mut self, threads: usize) -> Self {
        self.settings.loader_threads = threads;
        self
    }

    /// Builds the cache.
    ///
    /// # Errors
    ///
    /// If `loader_threads` is zero.
    pub fn try_build(self) -> Result<AssetCache<K, T, E>, BuildError> {
        BuildError::check_cap("loader_threads", Some(self.settings.loader_threads))?;
        let loader = Loader { load: self.load, inner: Inner::new(self.settings) };
        Ok(AssetCache { loader: Arc::new(loader), passes: Nesting::default() })
    }

    /// Builds the cache.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) gives an error.
    #[track_caller]
    pub fn build(self) -> AssetCache<K, T, E> {
        BuildError::or_panic(self.try_build())
    }
}

impl<K, T, E> fmt::Debug for AssetCacheBuilder<K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AssetCacheBuilder")
            .field("idle_timeout", &self.settings.idle_timeout)
            .field("max_idle_weight", &self.settings.max_idle_weight.as_ref().map(|cap| cap.0))
            .field("loader_threads", &self.settings.loader_threads)
            .finish_non_exhaustive()
    }
}

impl<K, T, E> UnwindSafe for AssetCacheBuilder<K, T, E> {}
impl<K, T, E> RefUnwindSafe for AssetCacheBuilder<K, T, E> {}
