//! An asset cache's constructors and settings.

use super::AssetCache;
use super::error::LoadError;
use super::inner::{Inner, Settings};
use super::load::{Dependencies, Load, Loader};
use crate::common::error::BuildError;
use crate::sync::{Arc, Mutex, capacity};
use crate::upkeep::Expiry;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::fmt;
use std::hash::Hash;
use std::sync::Weak;
use std::time::Duration;

impl<K, T, E> AssetCache<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// A cache that keeps unused assets until you [`trim`](Self::trim) it.
    pub fn new(
        loader: impl Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>>
        + Send
        + Sync
        + 'static,
    ) -> Self
    where
        E: 'static,
    {
        Self::builder(loader).build()
    }

    /// Like [`new`](Self::new), but gives an [`AssetCacheBuilder`] on which to set expiry, a weight
    /// cap or an unload hook.
    pub fn builder(
        loader: impl Fn(&K, &mut Dependencies<'_, K, T, E>) -> Result<T, LoadError<K, E>>
        + Send
        + Sync
        + 'static,
    ) -> AssetCacheBuilder<K, T, E> {
        AssetCacheBuilder::new(Box::new(loader))
    }
}

/// Sets when an [`AssetCache`] unloads unused assets, and how many threads load them. Get one from
/// [`AssetCache::builder`].
///
/// By default, no asset unloads until you trim the cache.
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
    fn new(load: Load<K, T, E>) -> Self {
        let settings = Settings {
            on_unload: None,
            expiry: Expiry::default(),
            max_idle_weight: None,
            loader_threads: capacity(4, 1),
        };
        Self { load, settings }
    }

    /// Unloads the assets that have been unused for this long. The process's upkeep thread does so, unless
    /// you [sweep](AssetCache::sweep) the cache yourself or set [`manual_sweep`](Self::manual_sweep).
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.expiry.set_timeout(timeout);
        self
    }

    /// Keeps the upkeep thread away, so that assets expire only in your own [sweeps](AssetCache::sweep).
    /// Use it if they must unload on a certain thread.
    ///
    /// The loader threads then unload nothing either. An outdated asset that one of them is the last to
    /// let go of waits for your next `sweep` or [`trim`](AssetCache::trim). Once you have dropped the cache
    /// there is no next one, so a load that is still running then unloads its asset on its own thread.
    pub fn manual_sweep(mut self) -> Self {
        self.settings.expiry.is_manual = true;
        self
    }

    /// Caps the assets that one [sweep](AssetCache::sweep) unloads, as in
    /// [a `Pool`](crate::PoolBuilder::sweep_limit). After many assets have changed at once, it takes a few
    /// sweeps to learn of them all, and until then they can unload out of order.
    pub fn sweep_limit(mut self, assets: usize) -> Self {
        self.settings.expiry.sweep_limit = Some(assets);
        self
    }

    /// Receives each asset as it unloads, while its dependencies are still loaded.
    ///
    /// An asset that is outdated, or whose cache has closed, unloads when its last holder lets go.
    /// That can be after a newer asset has loaded under the same key, so free what the asset names
    /// and not what the key does.
    pub fn on_unload(mut self, hook: impl Fn(&K, T) + Send + Sync + 'static) -> Self {
        self.settings.on_unload = Some(std::sync::Arc::new(hook));
        self
    }

    /// Keeps the unused assets within a budget, such as one in bytes. While they weigh more than
    /// `max`, the longest unused unloads.
    ///
    /// `weigh` sees each asset once, when it has loaded. The upkeep thread unloads about a
    /// tenth of a second after the budget is passed, unless you [sweep](AssetCache::sweep)
    /// yourself.
    ///
    /// ```
    /// let sounds = magpool::AssetCache::<usize, Vec<u8>>::builder(|&len, _| Ok(vec![0; len]))
    ///     .max_idle_weight(1000, Vec::len)
    ///     .build();
    /// for len in [600, 300, 500] {
    ///     drop(sounds.load(&len));
    /// }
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

    /// Caps the threads that serve [requests](AssetCache::request) and help with a
    /// [`load_all`](crate::Dependencies::load_all). The default is 4, or 1 under loom.
    ///
    /// They start when there is work, and each ends after three seconds with none, or once the
    /// cache has closed.
    pub fn loader_threads(mut self, threads: usize) -> Self {
        self.settings.loader_threads = threads;
        self
    }
}

impl<K, T, E> AssetCacheBuilder<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
    E: 'static,
{
    /// Builds the cache.
    ///
    /// # Errors
    ///
    /// If `loader_threads` or `sweep_limit` is zero.
    pub fn try_build(self) -> Result<AssetCache<K, T, E>, BuildError> {
        BuildError::check_cap("loader_threads", Some(self.settings.loader_threads))?;
        self.settings.expiry.check()?;
        let leftovers = std::sync::Arc::new(Mutex::new(VecDeque::new()));
        let is_manual = self.settings.expiry.is_manual;
        // Only a cache with `manual_sweep` has leftovers. In any other, the link leads nowhere.
        let link = if is_manual { std::sync::Arc::downgrade(&leftovers) } else { Weak::new() };
        let inner = Inner::new(self.settings, link);
        let loader =
            Arc::new(Loader { load: self.load, inner, start_thread: Loader::start_thread });
        let settings = &loader.inner.settings;
        if settings.expiry.timeout().is_some() || settings.max_idle_weight.is_some() {
            // Weight needs no time of its own: only an event in the journal can raise it.
            loader.inner.journal.upkeep.start(
                &loader,
                |loader, clock, limit| loader.inner.sweep(clock, limit),
                |loader| {
                    loader.inner.lock().shelf.time_left(loader.inner.settings.expiry.timeout()?)
                },
            );
        }
        Ok(AssetCache { loader, _leftovers: leftovers })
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
            .field("expiry", &self.settings.expiry)
            .field("max_idle_weight", &self.settings.max_idle_weight.as_ref().map(|cap| cap.0))
            .field("loader_threads", &self.settings.loader_threads)
            .finish_non_exhaustive()
    }
}
