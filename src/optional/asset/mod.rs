//! Shared assets that load once, hold their dependencies, and linger before they unload.

// From the bottom. Each imports only from those listed before it.

mod crew;
mod error;
mod journal;
mod timeline;

mod reference;
mod sources;
mod usage;
mod work;

mod shelf;
mod ticket;

mod backlog;

mod inner;

mod load;
mod request;

mod threads;

mod builder;

#[cfg(all(test, not(loom)))]
mod tests;

pub use builder::AssetCacheBuilder;
pub use error::{InsertError, LoadError};
pub use load::Dependencies;
pub use reference::Asset;
pub use request::AssetRequest;

use crate::common::stats::Stats;
use crate::common::unwind::Deferred;
use crate::sync;
use crate::upkeep::{Clock, guest};
use inner::KeyJob;
use load::Loader;
use reference::Leftovers;
use request::Status;
use shelf::Bounds;
use std::borrow::Borrow;
use std::convert::Infallible;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, iter};
use work::Cause;

/// Loads each asset once, and shares it among all who ask: textures, meshes, scripts.
///
/// You give it a *loader*, a function from a key to an asset. A loader can ask for other assets,
/// which are then its [dependencies](Dependencies) and stay loaded for as long as it does. `K` is
/// the key, `T` the asset, and `E` the loader's error.
///
/// Unlike a pool, it lends one object to many holders, each through an [`Asset`]. An asset with no
/// holder stays in the cache, so asking for it again costs no load. It unloads when you
/// [`trim`](Self::trim), or by the [builder's](AssetCacheBuilder) timeout or weight cap.
///
/// Your closures run under no lock. The key's `Hash`, `Eq`, `Clone` and `Drop` do run under one,
/// and must not call the cache.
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
    loader: sync::Arc<Loader<K, T, E>>,
    /// Only the cache owns these. Its assets and threads have weak references.
    _leftovers: Arc<Leftovers<T>>,
}

impl<K, T, E> AssetCache<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// The most assets in one chain of dependencies. Loading recurses through the loader, so a
    /// longer chain is a [`LoadError::TooDeep`] rather than a stack overflow.
    pub const MAX_DEPTH: usize = load::MAX_DEPTH;

    /// The asset, if it is loaded. Never loads, and never waits for a load.
    pub fn get<Q>(&self, key: &Q) -> Option<Asset<T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.loader.inner.lock().shelf.get(key)
    }

    /// Gives the asset, and blocks to load it on this thread if need be. If another thread is
    /// loading or unloading it, this waits for that. If the other load fails, this tries again.
    ///
    /// Use [`request`](Self::request) instead in two cases:
    ///
    /// - **In a rayon job, if any loader uses rayon.** A loader that waits for its own jobs runs
    ///   other jobs meanwhile, so your `load` can end up waiting for a loader that is waiting for
    ///   it. The cache gives [`WouldDeadlock`](LoadError::WouldDeadlock) if it can see that, but it
    ///   cannot see into rayon.
    /// - **For a long chain of loaders with large locals.** Here they run inside each other on your
    ///   own stack.
    ///
    /// ```
    /// let lengths = magpool::AssetCache::<String, usize>::new(|name, _| Ok(name.len()));
    /// assert!(lengths.get("font").is_none());
    /// let (first, second) = (lengths.load("font")?, lengths.load("font")?);
    /// assert_eq!((*first, *second, lengths.stats().created), (4, 4, 1));
    /// # Ok::<(), magpool::LoadError<String>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a loader fails, the dependencies form a cycle or too long a chain, the wait could never
    /// end, or the cache is closed.
    ///
    /// # Panics
    ///
    /// If a loader does. As after an error, the dependencies that it had loaded are let go.
    pub fn load<Q>(&self, key: &Q) -> Result<Asset<T>, LoadError<K, E>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        match self.get(key) {
            Some(asset) => Ok(asset),
            None => Loader::load(&self.loader, key.to_owned(), Cause::Call),
        }
    }

    /// Asks for the asset, and returns at once. One of the cache's [own
    /// threads](crate::AssetCacheBuilder::loader_threads) loads it, in order of asking.
    ///
    /// Requests for one key share one load and its result, even a failure. A later request tries
    /// again. If the key was being loaded by [`load`](Self::load) or as a dependency, and that
    /// fails, the requests share one more try.
    ///
    /// A loader must not block on a request, and neither must a rayon job that a loader waits for.
    ///
    /// ```
    /// let lengths = magpool::AssetCache::<String, usize>::new(|name, _| Ok(name.len()));
    /// let request = lengths.request("font");
    /// // Poll `request.result()` in each frame, or await it.
    /// assert_eq!(*futures::executor::block_on(request)?, 4);
    /// # Ok::<(), std::sync::Arc<magpool::LoadError<String>>>(())
    /// ```
    pub fn request<Q>(&self, key: &Q) -> AssetRequest<K, T, E>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        E: Send + Sync + 'static,
    {
        let mut state = self.loader.inner.lock();
        if let Some(asset) = state.shelf.get(key) {
            return AssetRequest(Status::Loaded(asset));
        }
        let (ticket, number) = state.backlog.request(key.to_owned()).join();
        if state.is_closed {
            // Closing again answers the ticket.
            drop(state);
            self.close();
        } else {
            Loader::staff(&self.loader, state, 1);
        }
        AssetRequest(Status::Ticket(ticket, number, self.loader.inner.state.clone()))
    }

    /// Adds an asset that you have loaded yourself, perhaps asynchronously. Never waits.
    ///
    /// The asset keeps its `dependencies` loaded, and is outdated whenever one of them from this
    /// cache is. If the value also stores an [`Asset`], that counts as an ordinary holder, so the
    /// other asset unloads a whole `idle_timeout` after this one.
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
    /// Hands the value back if the key is taken, the chain of dependencies is too long, or the cache is closed.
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
        let mut loaded = self.loader.inner.draft(&key, value, &held);
        let mut state = self.loader.inner.lock();
        if state.is_closed || state.is_taken(&key) {
            let refuse = if state.is_closed { InsertError::Closed } else { InsertError::Occupied };
            // Each refusal leaves an event, so they could pile up in a cache with no upkeep.
            state.shelf.apply_events(usize::MAX);
            let Some(draft) = sync::Arc::get_mut(&mut loaded) else { unreachable!("it is new") };
            let Some(value) = draft.value.take() else { unreachable!("it is new") };
            return Err(refuse(value));
        }
        let source = state.shelf.sources.begin(&key, None);
        for dependency in &held {
            if dependency.is_from(&self.loader.inner.journal) {
                state.shelf.link(source, dependency);
            }
        }
        let (asset, answer_requests) = state.add(&key, &loaded, source);
        state.shelf.totals.attached += 1;
        drop(state);
        answer_requests();
        Ok(asset)
    }

    /// Says that the key's file has changed, so that its asset loads afresh next time. So do all
    /// assets in this cache that depend on it. Says how many loaded assets that is.
    ///
    /// Those that are unused unload now. The holders of the others keep their old version, and can
    /// ask whether it [is outdated](crate::Asset::is_outdated). A load that is running, and has
    /// read the key, gives an outdated asset, but no later call gets that one.
    ///
    /// An asset counts as depending on the key even if its loader asked for the key in vain, and
    /// went on without it.
    ///
    /// ```
    /// use magpool::{Asset, AssetCache};
    ///
    /// let assets = AssetCache::<String, ()>::new(|name, dependencies| match name.as_str() {
    ///     "level" => dependencies.load("atlas").map(drop),
    ///     _ => Ok(()),
    /// });
    /// let level = assets.load("level")?;
    /// assert_eq!(assets.invalidate("atlas"), 2);
    /// assert!(Asset::is_outdated(&level));
    /// assert!(!Asset::is_outdated(&assets.load("level")?));
    /// # Ok::<(), magpool::LoadError<String>>(())
    /// ```
    pub fn invalidate<Q>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let inner = &self.loader.inner;
        // Declared before the lock, so that a panic unloads no asset and ends no job under it.
        let mut jobs = Vec::new();
        let mut outdated = Vec::new();
        let mut state = inner.lock();
        for unused_key in state.shelf.invalidate(key, &mut outdated) {
            // An unused asset unloads now. Its job makes a new load of the key wait for that.
            match unused_key {
                Some(key) => jobs.push(Some(KeyJob::begin(inner, &mut state, key, Cause::Unload))),
                None => jobs.push(None),
            }
        }
        drop(state);

        let count = outdated.len();
        Deferred::scope(|panics| {
            for (job, loaded) in iter::zip(jobs, outdated) {
                panics.run(|| drop(loaded));
                drop(job);
            }
        });
        count
    }

    /// Unloads the assets that have been unused for `idle_timeout`, and then any that are above
    /// `max_idle_weight`. Says how many.
    ///
    /// You need not call this, since the [upkeep thread](crate::guide::glossary#upkeep) does. Once you call it, that thread leaves
    /// the cache to you. An asset's idle time starts at the first sweep that finds it unused. A
    /// dependency is in use for as long as any asset that depends on it is, and unloads after that
    /// one, in the same sweep.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), but by a clock of your own. A `now` that goes backwards counts
    /// as no time passed.
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    ///
    /// let (minute, start) = (Duration::from_secs(60), Instant::now());
    /// let assets = magpool::AssetCache::<u8, ()>::builder(|_, _| Ok(())).idle_timeout(minute).build();
    /// drop(assets.load(&1));
    /// assert_eq!(assets.sweep_at(start), 0);
    /// assert_eq!(assets.sweep_at(start + minute), 1);
    /// ```
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        let limit = self.loader.inner.journal.upkeep.take_over();
        self.loader.inner.sweep(clock, limit)
    }

    pub(crate) fn has_sweep_limit(&self) -> bool {
        self.loader.inner.settings.expiry.sweep_limit.is_some()
    }

    /// Unloads unused assets until `keep` are left, the longest unused first. Says how many.
    pub fn trim(&self, keep: usize) -> usize {
        let bounds = Bounds { expired_before: 0, idle: keep, idle_weight: u128::MAX };
        self.loader.inner.unload(usize::MAX, bounds)
    }

    /// How many assets are in use and unused, and the totals so far.
    ///
    /// An asset is in use while an [`Asset`](crate::Asset) refers to it, or to one that depends on
    /// it. `created` counts loads, `attached` inserts, and `destroyed` unloads. `waiting` is the
    /// number of threads that are blocked in `load`.
    ///
    /// It takes a step, under the cache's lock, for each asset that has come into use or gone out of use
    /// since the last `stats` or sweep. That includes the dependencies of those that you got or dropped.
    pub fn stats(&self) -> Stats {
        let mut state = self.loader.inner.lock();
        let stats = Stats { waiting: state.work.waiting(), ..state.shelf.stats() };
        if stats.idle > 0 {
            self.loader.inner.journal.upkeep.book();
        }
        stats
    }
}

impl<K, T, E> AssetCache<K, T, E> {
    /// Closes the cache, as dropping it does.
    ///
    /// Unused assets unload now, and the others when their last holder lets go. Open requests, and
    /// all later loads and requests, get [`Closed`](LoadError::Closed). It neither stops nor waits
    /// for a loader that is running.
    ///
    /// ```
    /// use magpool::{AssetCache, LoadError};
    ///
    /// let assets = AssetCache::<u8, u8>::new(|&key, _| Ok(key));
    /// let held = assets.load(&1)?;
    /// assets.close();
    /// assert_eq!((*held, assets.load(&1).unwrap_err()), (1, LoadError::Closed));
    /// # Ok::<(), LoadError<u8>>(())
    /// ```
    pub fn close(&self) {
        self.loader.inner.journal.upkeep.close();
        let mut state = self.loader.inner.lock();
        state.is_closed = true;
        state.work.wake_all();
        let abandoned = state.backlog.take_all();
        let assets = state.shelf.clear();
        drop(state);
        self.loader.inner.queued.notify_all();
        abandoned.fail(|| Arc::new(LoadError::Closed));
        Deferred::scope(|panics| {
            for asset in assets {
                panics.run(|| drop(asset));
            }
            if !guest::current().is_background() {
                self.loader.inner.unload_leftovers(usize::MAX, panics);
            }
        });
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.loader.inner.lock().is_closed
    }
}

impl<K, T, E> Drop for AssetCache<K, T, E> {
    fn drop(&mut self) {
        self.loader.inner.journal.upkeep.leave();
        Deferred::scope(|panics| {
            panics.run(|| self.close());
            self.loader.join_threads();
            self.loader.inner.unload_leftovers(usize::MAX, panics);
        });
    }
}

impl<K, T, E> fmt::Debug for AssetCache<K, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let loaded = self.loader.inner.lock().shelf.len();
        f.debug_struct("AssetCache").field("loaded", &loaded).finish_non_exhaustive()
    }
}

impl<K, T, E> UnwindSafe for AssetCache<K, T, E> {}
impl<K, T, E> RefUnwindSafe for AssetCache<K, T, E> {}
