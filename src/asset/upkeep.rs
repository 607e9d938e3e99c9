//! Unloading assets, and watching the cache.
//!
//! Each finishes its work even if an unload panics, and then resumes the first panic.

use super::AssetCache;
use super::error::LoadError;
use super::inner::{Inner, Job};
use super::load::Loader;
use super::reference::Loaded;
use super::shelf::Outlook;
use super::work::Cause;
use crate::stats::Stats;
use crate::sync;
use crate::unwind::Deferred;
use crate::upkeep::Clock;
use std::borrow::Borrow;
use std::hash::Hash;
use std::iter;
use std::sync::Arc;
use std::time::Instant;

pub(super) fn start<K, T, E>(loader: &sync::Arc<Loader<K, T, E>>)
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
    E: 'static,
{
    // Weight needs no time of its own: only an event in the journal can raise it.
    loader.inner.upkeep().start(
        loader,
        |loader, clock, limit| sweep(&loader.inner, clock, limit),
        |loader| {
            let timeout = loader.inner.settings.expiry.timeout()?;
            loader.inner.state.lock().shelf.time_left(timeout)
        },
    );
}

fn sweep<K: Hash + Eq + Clone, T, E>(inner: &Inner<K, T, E>, clock: Clock, limit: usize) -> usize {
    let timeout = inner.settings.expiry.timeout();
    let expired_before = inner.state.lock().shelf.begin_sweep(limit, clock, timeout);
    let max_weight = inner.settings.max_idle_weight.as_ref().map(|&(max, _)| max as u128);
    unload(inner, limit, |next, totals| {
        totals.expired += u64::from(next.used < expired_before);
        next.used < expired_before || max_weight.is_some_and(|max| next.idle_weight > max)
    })
}

/// Unloads assets while the next is `due`, but no more than `limit`, or than there were. A load of a key
/// waits until its unload has finished.
fn unload<K: Hash + Eq + Clone, T, E>(
    inner: &Inner<K, T, E>,
    limit: usize,
    due: impl Fn(Outlook, &mut Stats) -> bool,
) -> usize {
    // Under a limit, each step takes in only as many events as the last has made: one.
    let (mut left, events) = (None, if limit == usize::MAX { limit } else { 1 });
    let next = || {
        // Declared before the lock, so that no panic unloads the asset under it.
        let (key, loaded);
        let mut state = inner.state.lock();
        left = Some(left.unwrap_or(state.shelf.len().min(limit)).checked_sub(1)?);
        (key, loaded) = state.shelf.evict(events, &due)?;
        Some((Job::begin(inner, &mut state, key, Cause::Call), loaded))
    };
    inner.upkeep().passes.run(|panics| {
        iter::from_fn(next).map(|(_job, loaded)| panics.run(|| Loaded::unload(loaded))).count()
    })
}

impl<K, T, E> AssetCache<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// Makes the key's asset, and all in this cache that depend on it, load afresh next time. Says
    /// how many loaded assets that is.
    ///
    /// Those that are unused unload now. The holders of the others keep them, can ask whether they are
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
        // Declared before the lock, so that no asset unloads under it.
        let mut outdated = Vec::new();
        let mut state = self.lock();
        state.backlog.epoch += 1;
        state.work.invalidate(key);
        state.shelf.invalidate(key, &mut outdated);
        drop(state);
        Deferred::scope(|panics| {
            outdated.into_iter().map(|loaded| panics.run(|| drop(loaded))).count()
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
        sweep(&self.loader.inner, clock, self.loader.inner.upkeep().take_over())
    }

    pub(crate) fn has_sweep_limit(&self) -> bool {
        self.loader.inner.settings.expiry.sweep_limit.is_some()
    }

    /// Unloads unused assets until `keep` are left, the longest unused first. Says how many.
    pub fn trim(&self, keep: usize) -> usize {
        unload(&self.loader.inner, usize::MAX, |next, _| next.idle > keep)
    }

    /// The cache's counts. An asset is in use while an [`Asset`](crate::Asset) refers to it or to a
    /// dependent, and an outdated one until it unloads. `created` counts loads, `attached` inserts,
    /// `destroyed` unloads, and `waiting` the threads that wait in `load`.
    pub fn stats(&self) -> Stats {
        let mut state = self.lock();
        let stats = Stats { waiting: state.work.waiting(), ..state.shelf.stats() };
        if stats.idle > 0 {
            self.loader.inner.upkeep().book();
        }
        stats
    }
}

/// Ends the open requests with [`Closed`](LoadError::Closed), and unloads the unused assets. It does
/// not wait for a loader that is running.
impl<K, T, E> Drop for AssetCache<K, T, E> {
    fn drop(&mut self) {
        self.loader.inner.upkeep().stop();
        let mut state = self.lock();
        state.is_closed = true;
        let (due, assets) = (state.backlog.take_all(), state.shelf.clear());
        drop(state);
        self.loader.inner.queued.notify_all();
        due.answer(|| Err(Arc::new(LoadError::Closed)));
        Deferred::scope(|panics| assets.for_each(|asset| _ = panics.run(|| drop(asset))));
    }
}
