//! The loader threads.
//!
//! There is one for each task that is running or queued, up to the cap. That includes the requests that
//! are held up by a busy key, so such a request finds a thread once it can begin.

use super::backlog::{LoaderTask, QueuePlace};
use super::error::LoadError;
use super::inner::{Errand, KeyJob, Locked};
use super::load::{Loader, MAX_DEPTH};
use super::work::Cause;
use crate::common::unwind;
use crate::sync::{self, MODEL, capacity};
use crate::upkeep::guest::{self, Guest, Kind, Patience, ThreadId};
use std::hash::Hash;
use std::io;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

/// The stack for each loader of the longest chain, which leaves room for a read buffer or two. The system backs
/// only what is used, but a 32-bit process has few addresses to spare.
const STACK_PER_LOADER: usize = if usize::BITS > 32 { 256 << 10 } else { 64 << 10 };
const STACK_BYTES: usize = capacity(MAX_DEPTH * STACK_PER_LOADER, 16 << 10);

/// A thread with nothing to do waits this long for more. It spans the gaps while a level streams.
const LINGER: Duration = Duration::from_secs(3);

/// How long a cache's drop waits for a thread that is answering requests. A callback may be waiting for the dropper.
const CALLBACK_PATIENCE: Duration = Duration::from_secs(1);

impl<K, T, E> Loader<K, T, E> {
    /// For a closed cache: waits until its threads have gone, but for those that are in the middle of a load.
    pub(super) fn join_threads(&self) {
        if !self.inner.lock().crew.may_be_awaited() {
            return;
        }
        let patience = Patience::new();
        // A model has no clock with which to give up on a callback.
        if !MODEL {
            patience.wait_at_most(CALLBACK_PATIENCE, || {
                let state = self.inner.lock();
                state.crew.all_working(|thread| state.work.is_loading(thread))
            });
        }
        let free = self.inner.lock().crew.take_free();
        guest::join(free, &patience);
    }
}

impl<K, T, E: 'static> Loader<K, T, E>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    /// Puts errands ahead of all requests but the prioritized, since a load that has begun waits for them. Gives
    /// their places in the queue.
    pub(super) fn offer(this: &sync::Arc<Self>, errands: Vec<Errand<K, T, E>>) -> Vec<QueuePlace> {
        let mut state = this.inner.lock();
        // Each goes in front of the one before, so the last is pushed first.
        let mut places = Vec::with_capacity(errands.len());
        for errand in errands.into_iter().rev() {
            let place = state.backlog.push_front(LoaderTask::Errand(errand));
            places.push(place);
        }
        Self::staff(this, state, places.len());
        places.reverse();
        places
    }

    /// Wakes or starts threads for so many new tasks.
    pub(super) fn staff(this: &sync::Arc<Self>, mut state: Locked<'_, K, T, E>, tasks: usize) {
        state.crew.forget_those_left_behind();
        for _ in 0..tasks.min(state.crew.len() - state.crew.working()) {
            this.inner.queued.notify_one();
        }
        let busy = state.crew.working() + state.backlog.len();
        // A closed cache starts none, since its drop may have joined its threads already.
        let wanted = if state.is_closed { 0 } else { busy.min(this.inner.settings.loader_threads) };
        while state.crew.len() < wanted {
            match (this.start_thread)(this) {
                Ok(thread) => state.crew.add(thread),
                // The threads that there are will get to every task.
                Err(_) if state.crew.len() > 0 => return,
                Err(error) => {
                    let abandoned = state.backlog.take_all();
                    drop(state);
                    let error = Arc::new(LoadError::NoThread(error.kind()));
                    abandoned.fail(|| Arc::clone(&error));
                    return;
                }
            }
        }
    }

    pub(super) fn start_thread(this: &sync::Arc<Self>) -> io::Result<Guest> {
        let loader = sync::Arc::clone(this);
        Guest::start(Kind::Loader(STACK_BYTES), move |id| Self::serve(&loader, id))
    }

    /// Ends once the cache has closed, or this thread has long been one too many, or its stack has become too small.
    fn serve(this: &sync::Arc<Self>, id: ThreadId) {
        let mut guard = this.inner.lock();
        let mut has_lingered = false;
        let predecessors = guard.crew.take_ended();
        if !predecessors.is_empty() {
            drop(guard);
            guest::join(predecessors, &Patience::new());
            guard = this.inner.lock();
        }
        while !guard.is_closed && !guard.crew.needs_more_stack(id) {
            let state = &mut *guard;
            if let Some((place, task)) = state.backlog.next(|key| state.work.is_busy(key)) {
                state.crew.begin_task(id);
                // What is left to panic is the key's `Clone`, or the unload of an asset that is outdated.
                unwind::ignore(|| match task {
                    LoaderTask::Request(key) => Self::answer(this, key, place, guard),
                    LoaderTask::Errand(errand) => errand(guard),
                });
                has_lingered = false;
                guard = this.inner.lock();
                guard.crew.end_task(id);
                continue;
            }
            let has_spare_thread = state.crew.len() > state.crew.working() + state.backlog.len();
            if has_lingered && has_spare_thread {
                break;
            }
            let waited = this.inner.queued.wait_timeout(guard, LINGER);
            let (relocked, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            guard = relocked;
            has_lingered = wait.timed_out();
        }
        guard.crew.retire(id);
        // If this thread leaves because its stack is too small, the tasks that are left need another.
        Self::staff(this, guard, 0);
    }

    /// Loads the key for its running ticket.
    fn answer(this: &sync::Arc<Self>, key: K, place: QueuePlace, mut state: Locked<'_, K, T, E>) {
        // The job outlives the attempt, so that the key stays busy until a failure has its tickets.
        let mut job = None;
        let result = unwind::attempt(|| {
            let job = job.insert(KeyJob::begin(&this.inner, &mut state, key.clone(), Cause::Call));
            drop(state);
            let loaded = Self::run(this, job)?;
            Ok(job.finish(loaded))
        });
        let mut state = this.inner.lock();
        let running = state.backlog.take_running(place);
        // Later requests share a failure, unless they may have come after the invalidation that mends it.
        let is_current = job.as_ref().is_some_and(|job| state.shelf.sources.is_current(job.source));
        let is_shared = is_current && !matches!(result, Some(Ok(_)));
        let waiting = if is_shared { state.backlog.take_waiting(&key) } else { None };
        // A job that has failed takes the lock as it drops.
        drop(state);
        drop(job);
        match result.unwrap_or(Err(LoadError::Panicked { key })) {
            Ok((asset, answer_waiting)) => {
                match running {
                    Some(ticket) => ticket.answer(Ok(asset)),
                    // The backlog was emptied meanwhile, which has answered the ticket.
                    None => drop(asset),
                }
                answer_waiting();
            }
            Err(error) => {
                let error = Arc::new(error);
                for ticket in running.into_iter().chain(waiting) {
                    ticket.answer(Err(error.clone()));
                }
            }
        }
    }
}
