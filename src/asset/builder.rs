//! An asset cache's settings.

use super::shelf::Shelf;
use super::work::Work;
use super::{AssetCache, Loader, State};
use crate::sync::{Condvar, Mutex};
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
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
pub struct AssetCacheBuilder<K, T, E = Infallible>(AssetCache<K, T, E>);

impl<K, T, E> AssetCacheBuilder<K, T, E> {
    pub(super) fn new(loader: Loader<K, T, E>) -> Self {
        let state = Mutex::new(State { shelf: Shelf::new(), work: Work::new() });
        Self(AssetCache {
            loader,
            on_unload: None,
            idle_timeout: None,
            state,
            job_done: Condvar::new(),
        })
    }

    /// Lets a [sweep](AssetCache::sweep) unload the assets that have been unused for this long.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.0.idle_timeout = Some(timeout);
        self
    }

    /// Receives each asset as it unloads, while its dependencies are still loaded. An asset that
    /// outlives the cache unloads when its last reference drops.
    pub fn on_unload(mut self, hook: impl Fn(&K, T) + Send + Sync + 'static) -> Self {
        self.0.on_unload = Some(Arc::new(hook));
        self
    }

    /// Builds the cache.
    pub fn build(self) -> AssetCache<K, T, E> {
        self.0
    }
}

impl<K, T, E> fmt::Debug for AssetCacheBuilder<K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AssetCacheBuilder")
            .field("idle_timeout", &self.0.idle_timeout)
            .finish_non_exhaustive()
    }
}
