//! The loader threads.
//!
//! There is one for each task that is running or queued, up to the cap. That includes the requests that
//! are held up by a busy key, so such a request finds a thread once it can begin.

use super::backlog::{Task, Turn};
use super::error::LoadError;
use super::inner::{Errand, Job, Locked};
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
    /// Puts errands ahead of all requests but the prioritized, since a load that has begun waits for them. Gives their turns.
    pub(super) fn offer(this: &sync::Arc<Self>, errands: Vec<Errand<K, T, E>>) -> Vec<Turn> {
        let mut state = this.inner.lock();
        let turns = errands.into_iter().rev().map(|it| state.backlog.push_front(Task::Errand(it)));
        let turns: Vec<_> = turns.collect();
        Self::staff(this, state, turns.len());
        turns.into_iter().rev().collect()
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
                    let tickets = state.backlog.take_all();
                    drop(state);
                    let error = Arc::new(LoadError::NoThread(error.kind()));
                    for ticket in tickets {
                        ticket.answer(Err(error.clone()));
                    }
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
        let (mut guard, mut has_lingered) = (this.inner.lock(), false);
        let predecessors = guard.crew.take_ended();
        if !predecessors.is_empty() {
            drop(guard);
            guest::join(predecessors, &Patience::new());
            guard = this.inner.lock();
        }
        while !guard.is_closed && !guard.crew.needs_more_stack(id) {
            let state = &mut *guard;
            if let Some((turn, task)) = state.backlog.next(|key| state.work.is_busy(key)) {
                state.crew.begin_task(id);
                // What is left to panic is the key's `Clone`, or the unload of an asset that is outdated.
                unwind::ignore(|| match task {
                    Task::Request(key) => Self::answer(this, key, turn, guard),
                    Task::Errand(errand) => errand(guard),
                });
                (guard, has_lingered) = (this.inner.lock(), false);
                guard.crew.end_task(id);
            } else if has_lingered && state.crew.len() > state.crew.working() + state.backlog.len()
            {
                break;
            } else {
                let waited = this.inner.queued.wait_timeout(guard, LINGER);
                let (relocked, wait) = waited.unwrap_or_else(PoisonError::into_inner);
                (guard, has_lingered) = (relocked, wait.timed_out());
            }
        }
        guard.crew.retire(id);
        Self::staff(this, guard, 0);
    }

    /// Loads the key for its running ticket.
    fn answer(this: &sync::Arc<Self>, key: K, turn: Turn, mut state: Locked<'_, K, T, E>) {
        let mut job = None;
        let result = unwind::attempt(|| {
            let job = job.insert(Job::begin(&this.inner, &mut state, key.clone(), Cause::Call));
            drop(state);
            Self::run(this, job).map(|loaded| job.finish(loaded))
        });
        let mut state = this.inner.lock();
        let running = state.backlog.take_running(turn);
        // Later requests share a failure, unless they may have come after the invalidation that mends it.
        let is_current = job.as_ref().is_some_and(|job| state.shelf.sources.is_current(job.source));
        let is_shared = is_current && !matches!(result, Some(Ok(_)));
        let waiting = is_shared.then(|| state.backlog.take_waiting(&key)).flatten();
        drop((state, job));
        match result.unwrap_or(Err(LoadError::Panicked { key })) {
            Ok((asset, answer_waiting)) => {
                running.inspect(move |ticket| ticket.answer(Ok(asset)));
                answer_waiting();
            }
            Err(error) => {
                let error = Arc::new(error);
                running.into_iter().chain(waiting).for_each(|it| it.answer(Err(error.clone())));
            }
        }
    }
}
