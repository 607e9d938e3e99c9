//! Shared assets that load once, hold their dependencies, and linger before they unload.

// From the bottom. Each imports only from those listed before it.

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

use crate::stats::Stats;
use crate::sync;
use crate::unwind::Deferred;
use crate::upkeep::Clock;
use inner::Job;
use load::Loader;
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
    loader: sync::Arc<Loader<K, T, E>>,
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
        self.loader.inner.lock().shelf.get(key)
    }

    /// The asset, loaded on this thread if need be. If another thread is loading or unloading it,
    /// this waits for that first. If that load fails, this tries again.
    ///
    /// In a rayon job, use [`request`](Self::request) if any loader uses rayon. A loader that waits
    /// for its own jobs runs others meanwhile, so a `load` can end up beneath the very load that it
    /// waits for. That is [`WouldDeadlock`](LoadError::WouldDeadlock) where the cache can see it, and
    /// a deadlock where the loop of waits passes through rayon.
    ///
    /// Loaders nest on this thread's stack, one for each asset of a chain. The threads of `request` have
    /// 256 KiB for each, or 64 KiB on a 32-bit target.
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
        self.get(key).map_or_else(|| Loader::load(&self.loader, key.to_owned(), Cause::Call), Ok)
    }

    /// Asks for the asset, and never waits for a load. If it is not loaded or loading, one of the
    /// cache's [own threads](crate::AssetCacheBuilder::loader_threads) loads it, in order of asking. The request
    /// can be [cancelled](AssetRequest::cancel) or [prioritized](AssetRequest::prioritize).
    ///
    /// Requests for one key share one load and its result, a failure too. A later request tries again.
    /// A failure of [`load`](Self::load), or of a load as another asset's dependency, belongs to its
    /// caller; the requests that were waiting for it then share one more try.
    ///
    /// A loader, or a rayon job that a loader may need, must not block on a request.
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
            state.shelf.settle(usize::MAX);
            let value = sync::Arc::get_mut(&mut loaded).and_then(|loaded| loaded.value.take());
            return Err(refuse(value.unwrap_or_else(|| unreachable!("it is new"))));
        }
        let source = state.shelf.sources.begin(&key, None);
        let own = held.iter().filter(|asset| asset.is_from(&self.loader.inner.journal));
        own.for_each(|dependency| state.shelf.link(source, dependency));
        let (asset, answer_requests) = state.add(&key, &loaded, source);
        state.shelf.totals.attached += 1;
        drop(state);
        answer_requests();
        Ok(asset)
    }

    /// Makes the key's asset, and all in this cache that depend on it, load afresh next time. Says
    /// how many loaded assets that is.
    ///
    /// That includes the assets whose loaders asked for the key in vain, and went on without it.
    ///
    /// Those that are unused unload now, and a load of their key waits for that. The holders of the others keep them, can ask whether they are
    /// [outdated](crate::Asset::is_outdated), and unload them with the last reference. A load that is
    /// running gives an outdated asset, if it is of the key or has loaded it. A later request never
    /// gets that one.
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
        // Declared before the lock, so that no asset unloads and no job ends under it.
        let (inner, mut jobs, mut outdated) = (&self.loader.inner, Vec::new(), Vec::new());
        let mut state = inner.lock();
        for key in state.shelf.invalidate(key, &mut outdated) {
            jobs.push(key.map(|key| Job::begin(inner, &mut state, key, Cause::Unload)));
        }
        drop(state);
        Deferred::scope(|panics| {
            iter::zip(jobs, outdated).map(|(_job, loaded)| panics.run(|| drop(loaded))).count()
        })
    }

    /// Unloads the assets that have been unused for `idle_timeout`, and then any that are above
    /// `max_idle_weight`. Says how many. Once you call it, the upkeep thread leaves the cache to you.
    ///
    /// An asset's idle time starts at the first sweep that finds it unused. A dependency counts as
    /// used for as long as a dependent is used, so one sweep unloads a whole chain, dependents
    /// first. A sweep looks only at the assets whose use has changed, and at those that it unloads.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock. A `now` that goes backwards counts as
    /// no time passed.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        self.loader.inner.sweep(clock, self.loader.inner.journal.upkeep.take_over())
    }

    pub(crate) fn has_sweep_limit(&self) -> bool {
        self.loader.inner.settings.expiry.sweep_limit.is_some()
    }

    /// Unloads unused assets until `keep` are left, the longest unused first. Says how many.
    pub fn trim(&self, keep: usize) -> usize {
        let bounds = Bounds { expired_before: 0, idle: keep, idle_weight: u128::MAX };
        self.loader.inner.unload(usize::MAX, bounds)
    }

    /// The cache's counts. An asset is in use while an [`Asset`](crate::Asset) refers to it or to a
    /// dependent, and an outdated one until it unloads. `created` counts loads, `attached` inserts,
    /// `destroyed` unloads, and `waiting` the threads that wait in `load`.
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
    /// Unused assets unload now, and the others when their last reference drops. Open requests, and all later loads
    /// and requests, get [`Closed`](LoadError::Closed). A loader that is running is not interrupted or waited for.
    pub fn close(&self) {
        let mut state = self.loader.inner.lock();
        state.is_closed = true;
        state.work.wake_all();
        let (tickets, assets) = (state.backlog.take_all(), state.shelf.clear());
        drop(state);
        self.loader.inner.queued.notify_all();
        tickets.for_each(|ticket| ticket.answer(Err(Arc::new(LoadError::Closed))));
        Deferred::scope(|panics| assets.for_each(|asset| _ = panics.run(|| drop(asset))));
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.loader.inner.lock().is_closed
    }
}

impl<K, T, E> Drop for AssetCache<K, T, E> {
    fn drop(&mut self) {
        self.loader.inner.journal.upkeep.stop();
        self.close();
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
