//! Which thread is loading or unloading which key, and who waits for whom.

use super::error::LoadError;
use super::journal::{ByKey, shrink};
use super::sources::SourceId;
use crate::common::steps::step;
use crate::sync::Condvar;
use crate::upkeep::guest::{self, ThreadId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// Why a thread works on a key, or waits for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// This run of the loader has asked for it.
    Dependency(SourceId),
    /// Anything else, which may have come to run beneath a load that knows nothing of it.
    Call,
    /// It is unloading the key. A thread can have many of these at once, so they are on no stack.
    Unload,
}

impl Cause {
    pub(super) fn asker(self) -> Option<SourceId> {
        if let Self::Dependency(asker) = self { Some(asker) } else { None }
    }
}

pub(super) struct Work<K> {
    jobs: ByKey<K, Progress>,
    /// Each thread's loads, outermost first.
    stacks: HashMap<ThreadId, Vec<(K, Cause)>>,
    waits: HashMap<ThreadId, (K, Cause)>,
    /// Each copy of the crate numbers threads for itself, so all ask the copy that made the cache.
    this_thread: fn() -> ThreadId,
}

struct Progress {
    thread: ThreadId,
    cause: Cause,
    source: SourceId,
    /// Made for its first waiter.
    ended: Option<Arc<Condvar>>,
}

impl<K> Work<K> {
    pub(super) fn new() -> Self {
        let (jobs, stacks, waits) = Default::default();
        Self { jobs, stacks, waits, this_thread: || guest::current().id }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waits.len()
    }

    pub(super) fn is_loading(&self, thread: ThreadId) -> bool {
        self.stacks.contains_key(&thread)
    }

    /// How many jobs this thread is inside.
    pub(super) fn depth(&self) -> usize {
        self.stacks.get(&(self.this_thread)()).map_or(0, Vec::len)
    }

    /// Has each waiter look again, although its job has not ended.
    pub(super) fn wake_all(&self) {
        self.jobs.values().flat_map(|job| &job.ended).for_each(|ended| ended.notify_all());
    }

    pub(super) fn stop_waiting(&mut self) {
        step();
        self.waits.remove(&(self.this_thread)());
    }
}

impl<K: Hash + Eq + Clone> Work<K> {
    pub(super) fn is_busy(&self, key: &K) -> bool {
        self.jobs.contains_key(key)
    }

    /// That of the key's job.
    pub(super) fn source(&self, key: &K) -> Option<SourceId> {
        self.jobs.get(key).map(|job| job.source)
    }

    pub(super) fn begin(&mut self, key: &K, cause: Cause, source: SourceId) {
        let (thread, copy) = ((self.this_thread)(), key.clone());
        if cause != Cause::Unload {
            let load = (key.clone(), cause);
            self.stacks.entry(thread).or_default().push(load);
        }
        self.jobs.insert(copy, Progress { thread, cause, source, ended: None });
    }

    /// Ends an unload or this thread's innermost load, and wakes those that wait for it.
    pub(super) fn end(&mut self, key: &K) {
        let Some(job) = self.jobs.remove(key) else { return };
        shrink(&mut self.jobs);
        let stack = self.stacks.get_mut(&job.thread).filter(|_| job.cause != Cause::Unload);
        if stack.is_some_and(|stack| stack.pop().is_some() && stack.is_empty()) {
            self.stacks.remove(&job.thread);
        }
        job.ended.inspect(|ended| ended.notify_all());
    }

    /// Records that this thread waits for the busy key's job, and gives what to wait on. Since every
    /// wait is checked, no loop of waits can exist but the one that this would close.
    pub(super) fn start_waiting<E>(
        &mut self,
        key: &K,
        cause: Cause,
    ) -> Result<Arc<Condvar>, LoadError<K, E>> {
        let (me, wait) = ((self.this_thread)(), (key.clone(), cause));
        let (mut chain, mut next, mut has_unload) = (Vec::new(), Some(&wait), false);
        while let Some(link @ (awaited, _)) = next
            && let Some(job) = self.jobs.get(awaited)
        {
            let stack = self.stacks.get(&job.thread).into_iter().flatten();
            // The loop reaches this job by the wait, and not by what began it.
            chain.push(link);
            chain.extend(stack.skip_while(|(outer, _)| outer != awaited).skip(1));
            has_unload |= job.cause == Cause::Unload;
            if job.thread != me {
                next = self.waits.get(&job.thread);
            } else if has_unload || chain.iter().any(|(_, cause)| cause.asker().is_none()) {
                return Err(LoadError::WouldDeadlock { key: key.clone() });
            } else {
                return Err(LoadError::Cycle(chain.iter().map(|(key, _)| key.clone()).collect()));
            }
        }
        let job = self.jobs.get_mut(key).expect("the key is busy");
        let ended = Arc::clone(job.ended.get_or_insert_with(|| Arc::new(Condvar::new())));
        self.waits.insert(me, wait);
        Ok(ended)
    }
}
