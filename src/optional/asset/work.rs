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
    /// The run of the loader that has this id has asked for the key.
    Dependency(SourceId),
    /// A `load` or a request. A `load` may be running beneath a loader that knows nothing of it, as a rayon job can.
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
    jobs: ByKey<K, JobRecord>,
    /// Each thread's loads, outermost first.
    stacks: HashMap<ThreadId, Vec<(K, Cause)>>,
    waits: HashMap<ThreadId, (K, Cause)>,
    /// Each copy of the crate numbers threads for itself, so all ask the copy that made the cache.
    this_thread: fn() -> ThreadId,
}

/// What other threads can learn about a key's load or unload.
struct JobRecord {
    thread: ThreadId,
    cause: Cause,
    source: SourceId,
    /// Wakes the threads that wait for the job. The first of them makes it.
    ended: Option<Arc<Condvar>>,
}

impl<K> Work<K> {
    pub(super) fn new() -> Self {
        Self {
            jobs: ByKey::default(),
            stacks: HashMap::new(),
            waits: HashMap::new(),
            this_thread: || guest::current().id,
        }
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
        for job in self.jobs.values() {
            if let Some(ended) = &job.ended {
                ended.notify_all();
            }
        }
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

    /// The source of the key's job, if it has one.
    pub(super) fn source(&self, key: &K) -> Option<SourceId> {
        self.jobs.get(key).map(|job| job.source)
    }

    pub(super) fn begin(&mut self, key: &K, cause: Cause, source: SourceId) {
        let thread = (self.this_thread)();
        // The key's `Clone` can panic, so it runs before anything changes.
        let copy = key.clone();
        if cause != Cause::Unload {
            let load = (key.clone(), cause);
            self.stacks.entry(thread).or_default().push(load);
        }
        self.jobs.insert(copy, JobRecord { thread, cause, source, ended: None });
    }

    /// Ends an unload or this thread's innermost load, and wakes those that wait for it.
    pub(super) fn end(&mut self, key: &K) {
        let Some(job) = self.jobs.remove(key) else { return };
        shrink(&mut self.jobs);
        if job.cause != Cause::Unload
            && let Some(stack) = self.stacks.get_mut(&job.thread)
        {
            stack.pop();
            if stack.is_empty() {
                self.stacks.remove(&job.thread);
            }
        }
        if let Some(ended) = job.ended {
            ended.notify_all();
        }
    }

    /// Records that this thread waits for the busy key's job, and gives what to wait on. Since every
    /// wait is checked, no loop of waits can exist but the one that this would close.
    pub(super) fn start_waiting<E>(
        &mut self,
        key: &K,
        cause: Cause,
    ) -> Result<Arc<Condvar>, LoadError<K, E>> {
        let me = (self.this_thread)();
        let wait = (key.clone(), cause);
        // Follows the waits from thread to thread. If they lead back here, `chain` has each key on the way.
        let mut chain = Vec::new();
        let mut next = Some(&wait);
        let mut has_unload = false;
        while let Some(link @ (awaited, _)) = next
            && let Some(job) = self.jobs.get(awaited)
        {
            let stack = self.stacks.get(&job.thread).into_iter().flatten();
            // The job enters the chain with the cause of the wait, and not with the cause that began it. The loads
            // that its thread has begun inside it follow.
            chain.push(link);
            chain.extend(stack.skip_while(|(outer, _)| outer != awaited).skip(1));
            has_unload |= job.cause == Cause::Unload;
            if job.thread != me {
                next = self.waits.get(&job.thread);
                continue;
            }
            let has_only_dependencies =
                !has_unload && chain.iter().all(|(_, cause)| cause.asker().is_some());
            if has_only_dependencies {
                return Err(LoadError::Cycle(chain.iter().map(|(key, _)| key.clone()).collect()));
            }
            return Err(LoadError::WouldDeadlock { key: key.clone() });
        }
        let job = self.jobs.get_mut(key).expect("the key is busy");
        let ended = Arc::clone(job.ended.get_or_insert_with(|| Arc::new(Condvar::new())));
        self.waits.insert(me, wait);
        Ok(ended)
    }
}
