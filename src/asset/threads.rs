//! The loader threads.
//!
//! There is one for each task that is running or queued, up to the cap. That includes the requests that
//! are held up by a busy key, so such a request finds a thread once it can begin.

use super::backlog::{Task, Turn};
use super::error::LoadError;
use super::inner::{Errand, Job, Locked};
use super::load::{Loader, MAX_DEPTH};
use super::work::Cause;
use crate::sync::{self, capacity, thread};
use crate::unwind;
use std::hash::Hash;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

/// The stack for each loader of the longest chain, which leaves room for a read buffer or two. The system backs
/// only what is used, but a 32-bit process has few addresses to spare.
const STACK_PER_LOADER: usize = if usize::BITS > 32 { 256 << 10 } else { 64 << 10 };
const STACK_BYTES: usize = capacity(MAX_DEPTH * STACK_PER_LOADER, 16 << 10);

/// A thread with nothing to do waits this long for more. It spans the gaps while a level streams.
const LINGER: Duration = Duration::from_secs(3);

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
        (0..tasks.min(state.threads - state.working)).for_each(|_| this.inner.queued.notify_one());
        let wanted = this.inner.settings.loader_threads.min(state.working + state.backlog.len());
        let new = wanted.saturating_sub(state.threads);
        state.threads += new;
        drop(state);
        (0..new).for_each(|_| Self::start_thread(this));
    }

    fn start_thread(this: &sync::Arc<Self>) {
        let loader = sync::Arc::clone(this);
        let builder = thread::Builder::new().name("magpool-loader".into()).stack_size(STACK_BYTES);
        let Err(error) = builder.spawn(move || Self::serve(&loader)) else { return };
        let mut state = this.inner.lock();
        state.threads -= 1;
        let tickets = (state.threads == 0).then(|| state.backlog.take_all());
        drop(state);
        let error = Arc::new(LoadError::NoThread(error.kind()));
        tickets.into_iter().flatten().for_each(|ticket| ticket.answer(Err(error.clone())));
    }

    /// Ends once the cache has closed, or this thread has long been one too many.
    fn serve(this: &sync::Arc<Self>) {
        let (mut guard, mut has_lingered) = (this.inner.lock(), false);
        while !guard.is_closed {
            let state = &mut *guard;
            if let Some((turn, task)) = state.backlog.next(|key| state.work.is_busy(key)) {
                state.working += 1;
                // What is left to panic is the key's `Clone`, or the unload of an asset that is outdated.
                unwind::ignore(|| match task {
                    Task::Request(key) => Self::answer(this, key, turn, guard),
                    Task::Errand(errand) => errand(guard),
                });
                (guard, has_lingered) = (this.inner.lock(), false);
                guard.working -= 1;
            } else if has_lingered && state.threads > state.working + state.backlog.len() {
                break;
            } else {
                let waited = this.inner.queued.wait_timeout(guard, LINGER);
                let (relocked, wait) = waited.unwrap_or_else(PoisonError::into_inner);
                (guard, has_lingered) = (relocked, wait.timed_out());
            }
        }
        guard.threads -= 1;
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
