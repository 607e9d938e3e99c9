//! What a cache shares with its loader threads, and the jobs that run on it.

use super::backlog::{Backlog, Due, Epoch};
use super::journal::Journal;
use super::reference::{Asset, Draft, Unload};
use super::shelf::{Destination, Shelf};
use super::work::{Cause, Work};
use crate::sync::{self, Condvar, Mutex};
use crate::upkeep::{Expiry, Upkeep};
use std::hash::Hash;
use std::sync::Arc;

type OnUnload<K, T> = Arc<dyn Fn(&K, T) + Send + Sync>;
type Weigh<T> = Box<dyn Fn(&T) -> usize + Send + Sync>;

pub(super) struct Settings<K, T> {
    pub(super) on_unload: Option<OnUnload<K, T>>,
    pub(super) expiry: Expiry,
    pub(super) max_idle_weight: Option<(usize, Weigh<T>)>,
    pub(super) loader_threads: usize,
}

pub(super) struct Inner<K, T, E> {
    pub(super) settings: Settings<K, T>,
    pub(super) state: Mutex<State<K, T, E>>,
    /// Wakes a loader thread when a key is queued, and all when the cache is dropped.
    pub(super) queued: Condvar,
    journal: sync::Arc<Journal>,
}

pub(super) struct State<K, T, E> {
    pub(super) shelf: Shelf<K, T>,
    pub(super) work: Work<K>,
    pub(super) backlog: Backlog<K, T, E>,
    /// The cache has been dropped, and only loader threads are left.
    pub(super) is_closed: bool,
}

impl<K, T, E> Inner<K, T, E> {
    pub(super) fn new(settings: Settings<K, T>) -> Self {
        let journal = sync::Arc::new(Journal::new(Upkeep::new(settings.expiry)));
        let (shelf, work, backlog) = (Shelf::new(journal.clone()), Work::new(), Backlog::new());
        let state = Mutex::new(State { shelf, work, backlog, is_closed: false });
        Self { settings, state, queued: Condvar::new(), journal }
    }

    pub(super) fn upkeep(&self) -> &Upkeep {
        &self.journal.upkeep
    }
}

impl<K: Clone + Send + Sync + 'static, T: 'static, E> Inner<K, T, E> {
    /// It runs user code, so no lock may be held. The box keeps the value out of the frames that a
    /// chain of dependencies stacks up.
    #[inline(never)]
    pub(super) fn draft(&self, key: &K, value: T, dependencies: Vec<Asset<T>>) -> Box<Draft<T>> {
        let weight = self.settings.max_idle_weight.as_ref().map_or(0, |(_, weigh)| weigh(&value));
        let unload = self.settings.on_unload.clone().map(|hook| {
            let key = key.clone();
            Box::new(move |value| hook(&key, value)) as Unload<T>
        });
        Box::new(Draft { value, weight, unload, dependencies })
    }
}

/// This thread's load or unload of a key. Until it ends, other loads of the key wait.
pub(super) struct Job<'a, K: Hash + Eq + Clone, T, E> {
    inner: &'a Inner<K, T, E>,
    pub(super) key: K,
    began: Epoch,
    has_ended: bool,
}

impl<'a, K: Hash + Eq + Clone, T, E> Job<'a, K, T, E> {
    /// The key must not be busy.
    pub(super) fn begin(
        inner: &'a Inner<K, T, E>,
        state: &mut State<K, T, E>,
        key: K,
        cause: Cause,
    ) -> Self {
        state.work.begin(&key, cause);
        Self { inner, key, began: state.backlog.epoch, has_ended: false }
    }

    fn end(&mut self, state: &mut State<K, T, E>) {
        self.has_ended = true;
        state.work.end(&self.key);
        if state.backlog.requeue(&self.key) {
            self.inner.queued.notify_one();
        }
    }

    /// Adds the asset. Gives it, and the requests that it answers.
    pub(super) fn finish(mut self, draft: Draft<T>) -> (Asset<T>, Due<K, T, E>) {
        let keys = [self.key.clone(), self.key.clone()];
        // Declared before the lock, so that no panic unloads the asset under it.
        let asset;
        let state = &mut *self.inner.state.lock();
        let is_outdated = state.is_closed || state.work.is_invalidated(&self.key);
        let to = if is_outdated { Destination::Outdated } else { Destination::Shelf(keys) };
        state.shelf.totals.created += 1;
        asset = state.shelf.add(draft, to);
        let until = if Asset::is_outdated(&asset) { self.began } else { Epoch::MAX };
        let due = state.backlog.take(&self.key, until);
        self.end(state);
        (asset, due)
    }

    /// Gives the requests that share the failure. One made since an invalidation tries again, since
    /// that may have been of a file that was missing.
    pub(super) fn fail(mut self) -> Due<K, T, E> {
        let state = &mut *self.inner.state.lock();
        let due = state.backlog.take(&self.key, self.began);
        self.end(state);
        due
    }
}

impl<K: Hash + Eq + Clone, T, E> Drop for Job<'_, K, T, E> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.end(&mut self.inner.state.lock());
        }
    }
}
