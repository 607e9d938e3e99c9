//! Requests, and the threads that load them.

use super::AssetCache;
use super::backlog::Epoch;
use super::error::LoadError;
use super::inner::{Job, State};
use super::load::Loader;
use super::request::{AssetRequest, Ticket};
use super::work::Cause;
use crate::sync::{self, MutexGuard, thread};
use crate::unwind;
use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Arc, PoisonError};

impl<K, T, E> AssetCache<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
    E: Send + Sync + 'static,
{
    /// Asks for the asset, and never waits for a load. If it is not loaded or loading, one of the
    /// cache's [own threads](crate::AssetCacheBuilder::loader_threads) loads it, in order of asking.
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
    {
        let (inner, mut state) = (&self.loader.inner, self.lock());
        if let Some(asset) = state.shelf.get(key) {
            return AssetRequest::loaded(asset);
        }
        let backlog = &mut state.backlog;
        let keys_before = backlog.len();
        let request = backlog.request(&key.to_owned(), || Arc::new(Ticket::new()));
        if backlog.len() > keys_before {
            inner.queued.notify_one();
        }
        let needs_thread =
            backlog.threads < inner.settings.loader_threads && backlog.is_short_of_threads();
        backlog.threads += usize::from(needs_thread);
        drop(state);
        if needs_thread {
            self.start_thread();
        }
        request
    }

    fn start_thread(&self) {
        let loader = sync::Arc::clone(&self.loader);
        let builder = thread::Builder::new().name("magpool-loader".to_owned());
        let Err(error) = builder.spawn(move || loader.serve()) else { return };
        let mut state = self.lock();
        state.backlog.threads -= 1;
        if state.backlog.threads == 0 {
            let due = state.backlog.take_all();
            drop(state);
            due.answer(|| Err(Arc::new(LoadError::NoThread(error.kind()))));
        }
    }
}

impl<K, T, E> Loader<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// Ends once the cache has been dropped.
    fn serve(&self) {
        let mut guard = self.inner.state.lock();
        while !guard.is_closed {
            let state = &mut *guard;
            let Some(key) = state.backlog.next(|key| state.work.is_busy(key)) else {
                guard = self.inner.queued.wait(guard).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            state.backlog.working += 1;
            // What is left to panic is the key's `Clone`, or the unload of an asset that is outdated.
            unwind::ignore(|| self.work_on(key, guard));
            guard = self.inner.state.lock();
            guard.backlog.working -= 1;
        }
    }

    fn work_on(&self, key: K, mut state: MutexGuard<'_, State<K, T, E>>) {
        let mut job = None;
        unwind::ignore(|| {
            job = Some(Job::begin(&self.inner, &mut state, key.clone(), Cause::Call))
        });
        if let Some(job) = job {
            drop(state);
            return self.answer(job);
        }
        let due = state.backlog.take(&key, Epoch::MAX);
        drop(state);
        due.answer(|| Err(Arc::new(LoadError::Panicked { key })));
    }

    fn answer(&self, job: Job<'_, K, T, E>) {
        let mut result = None;
        unwind::ignore(|| result = Some(self.run(&job.key)));
        match result.unwrap_or_else(|| Err(LoadError::Panicked { key: job.key.clone() })) {
            Ok(draft) => {
                let (asset, due) = job.finish(*draft);
                due.answer(move || Ok(asset));
            }
            Err(error) => job.fail().answer(|| Err(Arc::new(error))),
        }
    }
}
