//! Which thread is loading or unloading which key, and who waits for whom.

use super::{AssetCache, State};
use crate::sync::thread::{self, ThreadId};
use std::collections::HashMap;
use std::hash::Hash;

pub(super) struct Work<K> {
    workers: HashMap<K, ThreadId>,
    /// Each thread's jobs, outermost first.
    stacks: HashMap<ThreadId, Vec<K>>,
    waits: HashMap<ThreadId, K>,
    /// Each copy of std numbers threads for itself, so all ask the copy that made the cache.
    this_thread: fn() -> ThreadId,
}

impl<K> Work<K> {
    pub(super) fn new() -> Self {
        Self {
            workers: HashMap::new(),
            stacks: HashMap::new(),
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
        self.waits.remove(&(self.this_thread)());
    }
}

impl<K: Hash + Eq + Clone> Work<K> {
    pub(super) fn is_busy(&self, key: &K) -> bool {
        self.workers.contains_key(key)
    }

    /// Records that this thread waits for the key's job. If that would close a cycle, its keys are
    /// the error. Since every wait is checked, no other cycle can exist.
    pub(super) fn start_waiting(&mut self, key: &K) -> Result<(), Vec<K>> {
        let me = (self.this_thread)();
        let (mut chain, mut next) = (Vec::new(), Some(key));
        while let Some((key, worker)) = next.and_then(|key| self.workers.get_key_value(key)) {
            chain.extend(self.stacks[worker].iter().skip_while(|&outer| outer != key));
            if *worker == me {
                return Err(chain.into_iter().cloned().collect());
            }
            next = self.waits.get(worker);
        }
        self.waits.insert(me, key.clone());
        Ok(())
    }
}

/// This thread's load or unload of a key. Until it drops, other loads of the key wait.
pub(super) struct Job<'a, K: Hash + Eq, T, E> {
    cache: &'a AssetCache<K, T, E>,
    pub(super) key: K,
}

impl<'a, K: Hash + Eq + Clone, T, E> Job<'a, K, T, E> {
    pub(super) fn begin(cache: &'a AssetCache<K, T, E>, state: &mut State<K, T>, key: K) -> Self {
        let (me, copies) = ((state.work.this_thread)(), (key.clone(), key.clone()));
        state.work.workers.insert(copies.0, me);
        state.work.stacks.entry(me).or_default().push(copies.1);
        Self { cache, key }
    }
}

impl<K: Hash + Eq, T, E> Drop for Job<'_, K, T, E> {
    fn drop(&mut self) {
        let State { shelf, work } = &mut *self.cache.state.lock();
        shelf.job_ended(&self.key);
        if let Some(me) = work.workers.remove(&self.key) {
            let stack = work.stacks.entry(me).or_default();
            stack.pop();
            if stack.is_empty() {
                work.stacks.remove(&me);
            }
        }
        if !work.waits.is_empty() {
            self.cache.job_done.notify_all();
        }
    }
}
