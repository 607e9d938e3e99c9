//! Which thread is loading or unloading which key, and who waits for whom.

use crate::steps::step;
use crate::sync::Condvar;
use crate::sync::thread::{self, ThreadId};
use foldhash::fast::FixedState;
use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// Why a thread loads a key, or waits for it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// The asset that it is loading depends on that one.
    Dependency,
    /// Anything else, which may have come to run beneath a load that knows nothing of it.
    Call,
}

/// Why a wait could never end.
pub(super) enum Deadlock<K> {
    /// Each of these keys depends on the next.
    Cycle(Vec<K>),
    /// The loop of waits has a link that is no dependency.
    Nested,
}

pub(super) struct Work<K> {
    jobs: HashMap<K, Progress>,
    /// Each thread's jobs, outermost first.
    stacks: HashMap<ThreadId, Vec<(K, Cause)>, FixedState>,
    waits: HashMap<ThreadId, (K, Cause)>,
    /// Each copy of std numbers threads for itself, so all ask the copy that made the cache.
    this_thread: fn() -> ThreadId,
}

struct Progress {
    thread: ThreadId,
    is_invalidated: bool,
    /// Made for its first waiter.
    ended: Option<Arc<Condvar>>,
}

impl<K> Work<K> {
    pub(super) fn new() -> Self {
        Self {
            jobs: HashMap::new(),
            stacks: HashMap::default(),
            waits: HashMap::new(),
            this_thread: || thread::current().id(),
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waits.len()
    }

    /// How many jobs this thread is inside.
    pub(super) fn depth(&self) -> usize {
        self.stacks.get(&(self.this_thread)()).map_or(0, Vec::len)
    }

    pub(super) fn stop_waiting(&mut self) {
        step();
        self.waits.remove(&(self.this_thread)());
    }
}

impl<K: Hash + Eq> Work<K> {
    pub(super) fn is_busy(&self, key: &K) -> bool {
        self.jobs.contains_key(key)
    }

    pub(super) fn invalidate<Q>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        if let Some(job) = self.jobs.get_mut(key) {
            job.is_invalidated = true;
        }
    }

    pub(super) fn is_invalidated(&self, key: &K) -> bool {
        self.jobs[key].is_invalidated
    }

    /// Ends this thread's innermost job, and wakes those that wait for it.
    pub(super) fn end(&mut self, key: &K) {
        let Some(job) = self.jobs.remove(key) else { return };
        let stack = self.stacks.entry(job.thread).or_default();
        stack.pop();
        if stack.is_empty() {
            self.stacks.remove(&job.thread);
        }
        job.ended.inspect(|ended| ended.notify_all());
    }
}

impl<K: Hash + Eq + Clone> Work<K> {
    pub(super) fn begin(&mut self, key: &K, cause: Cause) {
        let (thread, copies) = ((self.this_thread)(), (key.clone(), key.clone()));
        self.jobs.insert(copies.0, Progress { thread, is_invalidated: false, ended: None });
        self.stacks.entry(thread).or_default().push((copies.1, cause));
    }

    /// Records that this thread waits for the busy key's job, and gives what to wait on. Since every
    /// wait is checked, no loop of waits can exist but the one that this would close.
    pub(super) fn start_waiting(
        &mut self,
        key: &K,
        cause: Cause,
    ) -> Result<Arc<Condvar>, Deadlock<K>> {
        let (me, wait) = ((self.this_thread)(), (key.clone(), cause));
        let (mut chain, mut next) = (Vec::new(), Some(&wait));
        while let Some(link @ (key, _)) = next
            && let Some(job) = self.jobs.get(key)
        {
            let mut stack = self.stacks[&job.thread].iter().skip_while(|(outer, _)| outer != key);
            // The loop reaches this job by the wait, and not by what began it.
            stack.next();
            chain.push(link);
            chain.extend(stack);
            if job.thread == me {
                return Err(match chain.iter().all(|(_, cause)| *cause == Cause::Dependency) {
                    true => {
                        Deadlock::Cycle(chain.into_iter().map(|(key, _)| key.clone()).collect())
                    }
                    false => Deadlock::Nested,
                });
            }
            next = self.waits.get(&job.thread);
        }
        let job = self.jobs.get_mut(key).expect("the key is busy");
        let ended = Arc::clone(job.ended.get_or_insert_with(|| Arc::new(Condvar::new())));
        self.waits.insert(me, wait);
        Ok(ended)
    }
}
