//! Which loader threads a cache has, and what each is doing. It is kept under the cache's lock.

use crate::upkeep::guest::{Guest, ThreadId};
use std::collections::{BTreeMap, BTreeSet};
use std::mem;

#[derive(Default)]
pub(super) struct Crew {
    threads: BTreeMap<ThreadId, Guest>,
    /// Those of them that are in a loader or a callback.
    working: BTreeSet<ThreadId>,
    /// Threads that have left, and may still be exiting. The next thread joins them, or else the cache's drop.
    ended: Vec<Guest>,
}

impl Crew {
    pub(super) fn len(&self) -> usize {
        self.threads.len()
    }

    pub(super) fn working(&self) -> usize {
        self.working.len()
    }

    pub(super) fn add(&mut self, thread: Guest) {
        self.threads.insert(thread.id(), thread);
    }

    pub(super) fn begin_task(&mut self, id: ThreadId) {
        self.working.insert(id);
    }

    pub(super) fn end_task(&mut self, id: ThreadId) {
        self.working.remove(&id);
    }

    pub(super) fn needs_more_stack(&self, id: ThreadId) -> bool {
        self.threads.get(&id).is_some_and(Guest::needs_more_stack)
    }

    /// A thread calls this with its own id as it leaves, so that a later thread or the cache's drop can join it.
    pub(super) fn retire(&mut self, id: ThreadId) {
        if let Some(mut thread) = self.threads.remove(&id) {
            thread.retire();
            self.ended.push(thread);
        }
    }

    pub(super) fn take_ended(&mut self) -> Vec<Guest> {
        mem::take(&mut self.ended)
    }

    /// In a forked child, forgets the parent's threads, so that requests get new ones.
    pub(super) fn forget_those_left_behind(&mut self) {
        // All are from one process, so any one of them tells.
        let any_thread = self.threads.values().chain(&self.ended).next();
        if any_thread.is_some_and(Guest::is_left_behind) {
            *self = Self::default();
        }
    }

    /// Whether there is any thread, and the caller may wait for them all.
    pub(super) fn may_be_awaited(&self) -> bool {
        let has_any = self.threads.len() + self.ended.len() > 0;
        has_any && self.threads.values().chain(&self.ended).all(Guest::may_be_awaited)
    }

    pub(super) fn all_working(&self, mut test: impl FnMut(ThreadId) -> bool) -> bool {
        self.working.iter().all(|&id| test(id))
    }

    /// For a closed cache: gives the threads that have nothing left to do but end.
    pub(super) fn take_free(&mut self) -> Vec<Guest> {
        let mut free = self.take_ended();
        for (id, thread) in mem::take(&mut self.threads) {
            if self.working.contains(&id) {
                self.threads.insert(id, thread);
            } else {
                free.push(thread);
            }
        }
        free
    }
}
