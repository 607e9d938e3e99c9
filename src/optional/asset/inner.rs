//! What a cache shares with its threads, and the jobs that run on it.

use super::backlog::Backlog;
use super::crew::Crew;
use super::journal::{HolderKind, Holders, Journal};
use super::reference::{Asset, Leftovers, Loaded, Unload};
use super::shelf::{Bounds, Shelf};
use super::sources::{NO_SOURCE, SourceId, Stage};
use super::work::{Cause, Work};
use crate::common::unwind::Deferred;
use crate::sync::{self, AtomicBool, Condvar, Mutex, MutexGuard};
use crate::upkeep::{self, Clock, Expiry, Upkeep};
use std::hash::Hash;
use std::sync::{Arc, Weak};

type OnUnload<K, T> = Arc<dyn Fn(&K, T) + Send + Sync>;
type Weigh<T> = Box<dyn Fn(&T) -> usize + Send + Sync>;

pub(super) type Locked<'a, K, T, E> = MutexGuard<'a, State<K, T, E>>;

/// One load of a `load_all`. It is given the lock that took it from the queue, and begins under that. Otherwise it
/// could begin after its `load_all` has ended.
pub(super) type Errand<K, T, E> = Box<dyn FnOnce(Locked<'_, K, T, E>) + Send>;

pub(super) struct Settings<K, T> {
    pub(super) on_unload: Option<OnUnload<K, T>>,
    pub(super) expiry: Expiry,
    pub(super) max_idle_weight: Option<(usize, Weigh<T>)>,
    pub(super) loader_threads: usize,
}

pub(super) struct Inner<K, T, E> {
    pub(super) settings: Settings<K, T>,
    /// Requests hold this too, which keeps no closure alive.
    pub(super) state: Arc<Mutex<State<K, T, E>>>,
    /// Wakes a loader thread when a task can begin, and all when the cache closes.
    pub(super) queued: Condvar,
    pub(super) journal: sync::Arc<Journal>,
    /// The `AssetCache` owns them, so that no loader thread can come to drop them.
    leftovers: Weak<Leftovers<T>>,
}

pub(super) struct State<K, T, E> {
    pub(super) shelf: Shelf<K, T>,
    pub(super) work: Work<K>,
    pub(super) backlog: Backlog<K, T, E, Errand<K, T, E>>,
    pub(super) crew: Crew,
    /// The cache has been closed or dropped.
    pub(super) is_closed: bool,
}

impl<K, T, E> Inner<K, T, E> {
    pub(super) fn new(settings: Settings<K, T>, leftovers: Weak<Leftovers<T>>) -> Self {
        upkeep::prepare_for_forks();
        let upkeep = Upkeep::new(settings.expiry, size_of::<(K, T)>());
        let journal = sync::Arc::new(Journal::new(upkeep));
        let state = State {
            shelf: Shelf::new(journal.clone()),
            work: Work::new(),
            backlog: Backlog::new(0),
            crew: Crew::default(),
            is_closed: false,
        };
        Self {
            settings,
            state: Arc::new(Mutex::new(state)),
            queued: Condvar::new(),
            journal,
            leftovers,
        }
    }

    pub(super) fn lock(&self) -> Locked<'_, K, T, E> {
        self.state.lock()
    }

    /// Unloads up to `limit` of the leftovers, and says how many.
    pub(super) fn unload_leftovers(&self, limit: usize, panics: &mut Deferred) -> usize {
        let Some(leftovers) = self.leftovers.upgrade() else { return 0 };
        let mut count = 0;
        while count < limit {
            let Some(leftover) = leftovers.lock().pop_front() else { break };
            panics.run(|| drop(leftover));
            count += 1;
        }
        count
    }
}

impl<K: Hash + Eq + Clone + Send + Sync + 'static, T: 'static, E> Inner<K, T, E> {
    /// An asset that is not on the shelf yet. It runs user code, so no lock may be held. It is out of line
    /// to keep copies of the value out of the frames that a chain of dependencies stacks up.
    #[inline(never)]
    pub(super) fn draft(&self, key: &K, value: T, held: &[Asset<T>]) -> sync::Arc<Loaded<T>> {
        let weight = self.settings.max_idle_weight.as_ref().map_or(0, |(_, weigh)| weigh(&value));
        let unload = self.settings.on_unload.clone().map(|hook| {
            let key = key.clone();
            Box::new(move |value| hook(&key, value)) as Unload<T>
        });
        let hold = |asset: &Asset<T>| match asset.is_from(&self.journal) {
            true => Asset::new(&asset.loaded, HolderKind::Dependent),
            // To another cache's asset, this one is a user like any other.
            false => asset.clone(),
        };
        sync::Arc::new(Loaded {
            value: Some(value),
            unload,
            weight,
            depth: 1 + held.iter().map(|asset| asset.loaded.depth).max().unwrap_or(0),
            outdated: AtomicBool::new(false),
            dependencies: held.iter().map(hold).collect(),
            holders: Holders::new(self.journal.clone()),
            leftovers: self.leftovers.clone(),
        })
    }

    pub(super) fn sweep(&self, clock: Clock, limit: usize) -> usize {
        let mut state = self.lock();
        state.shelf.apply_events(limit);
        let mut expired_before = 0;
        if let Some(timeout) = self.settings.expiry.timeout() {
            // The tick is read before the clock, so that no idle time starts before the use has ended.
            let tick = self.journal.now();
            expired_before = state.shelf.timeline.advance(tick, clock.now(), timeout);
        }
        drop(state);
        let idle_weight =
            self.settings.max_idle_weight.as_ref().map_or(u128::MAX, |cap| cap.0 as u128);
        self.unload(limit, Bounds { expired_before, idle: usize::MAX, idle_weight })
    }

    /// Unloads assets while the bounds call for it, but no more than `limit`, or than there were. It goes on
    /// if an unload panics, and then resumes the first panic.
    pub(super) fn unload(&self, limit: usize, bounds: Bounds) -> usize {
        // Under a limit, each step takes in only as many events as the last has made: one.
        let events_per_step = if limit == usize::MAX { usize::MAX } else { 1 };
        self.journal.upkeep.passes.run(|panics| {
            // These come first, since their dependencies may then be unused.
            let leftovers = self.unload_leftovers(limit, panics);
            let mut shelved_at_first = None;
            let mut evictions = 0;
            loop {
                // Declared before the lock, so that no panic unloads the asset under it.
                let (key, loaded);
                let mut state = self.lock();
                let shelved = *shelved_at_first.get_or_insert(state.shelf.len());
                if evictions == shelved.min(limit - leftovers) {
                    break;
                }
                state.shelf.apply_events(events_per_step);
                let Some(evicted) = state.shelf.evict(bounds) else { break };
                (key, loaded) = evicted;
                let job = KeyJob::begin(self, &mut state, key, Cause::Unload);
                drop(state);

                panics.run(|| Loaded::unload(loaded));
                drop(job);
                evictions += 1;
            }
            leftovers + evictions
        })
    }
}

impl<K: Hash + Eq + Clone, T, E> State<K, T, E> {
    /// Whether the key is loaded, or is being loaded or unloaded.
    pub(super) fn is_taken(&self, key: &K) -> bool {
        self.shelf.contains(key) || self.work.is_busy(key)
    }

    /// Adds an asset. Gives the first reference, and what to run under no lock to answer its key's requests.
    pub(super) fn add(
        &mut self,
        key: &K,
        loaded: &sync::Arc<Loaded<T>>,
        source: SourceId,
    ) -> (Asset<T>, impl FnOnce() + use<K, T, E>) {
        // A closed cache shelves nothing.
        let shelf_key = if self.is_closed { None } else { Some(key) };
        let asset = self.shelf.add(loaded, shelf_key, source);
        // An outdated asset answers no waiting ticket, which gets a load of its own.
        let mut due = None;
        if !Asset::is_outdated(&asset)
            && let Some(ticket) = self.backlog.take_waiting(key)
        {
            due = Some((ticket, asset.clone()));
        }
        let answer_requests = move || {
            if let Some((ticket, asset)) = due {
                ticket.answer(Ok(asset));
            }
        };
        (asset, answer_requests)
    }
}

/// This thread's load or unload of a key. Until it ends, other loads of the key wait. A load that is dropped
/// before it has finished has failed.
pub(super) struct KeyJob<'a, K: Hash + Eq + Clone, T, E> {
    inner: &'a Inner<K, T, E>,
    pub(super) key: K,
    pub(super) source: SourceId,
    /// `None` once it has ended.
    cause: Option<Cause>,
}

impl<'a, K: Hash + Eq + Clone, T, E> KeyJob<'a, K, T, E> {
    /// The key must not be taken.
    pub(super) fn begin(
        inner: &'a Inner<K, T, E>,
        state: &mut State<K, T, E>,
        key: K,
        cause: Cause,
    ) -> Self {
        let source = match cause {
            Cause::Unload => NO_SOURCE,
            _ => state.shelf.sources.begin(&key, cause.asker()),
        };
        state.work.begin(&key, cause, source);
        Self { inner, key, source, cause: Some(cause) }
    }

    /// Frees the key, and wakes whoever waits for it. The caller must move the source on to its next stage.
    fn end(&mut self, state: &mut State<K, T, E>) {
        let asker = self.cause.take().and_then(Cause::asker);
        if let Some(asker) = asker {
            state.shelf.sources.link(asker, self.source);
        }
        state.work.end(&self.key);
        let is_requested = state.backlog.requeue(&self.key);
        if is_requested {
            self.inner.queued.notify_one();
        }
    }

    /// Like `State::add`, and ends the job in the same step.
    pub(super) fn finish(
        &mut self,
        loaded: sync::Arc<Loaded<T>>,
    ) -> (Asset<T>, impl FnOnce() + use<K, T, E>) {
        let state = &mut *self.inner.lock();
        let added = state.add(&self.key, &loaded, self.source);
        state.shelf.totals.created += 1;
        self.end(state);
        added
    }
}

impl<K: Hash + Eq + Clone, T, E> Drop for KeyJob<'_, K, T, E> {
    fn drop(&mut self) {
        let Some(cause) = self.cause else { return };
        let state = &mut *self.inner.lock();
        state.shelf.sources.note_failure(self.source);
        self.end(state);
        state.shelf.sources.advance(self.source, Stage::Failed);
        state.shelf.totals.create_failures += u64::from(cause != Cause::Unload);
    }
}
