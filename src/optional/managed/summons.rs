//! Calls for someone to tend the background, since the pool has no executor of its own.
//!
//! A summons wakes each `run` and `maintain`, and one of the takes that wait in the core's queue. While any take
//! waits, one must have been woken for a summons that is raised, and two rules see to that:
//!
//! - The summons is raised *before* the core's lock is taken to wake a take, and a take looks for one *after* it
//!   has joined the queue under that lock. So one of the two sees the other.
//! - A take that ends passes on a summons that is still raised, in case it was the one that was woken.

use super::alarm::Group;
use crate::engine::core::Core;
use crate::sync::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Wake, Waker};

/// `K` names a job.
pub(super) struct Summons<K> {
    /// The jobs that need a poll, each once however often it was woken. `None` unless the summons is raised.
    woken: Mutex<Option<BTreeSet<K>>>,
    /// The alarms of each `run` and `maintain`.
    pub(super) helpers: Arc<Group>,
    core: Core,
}

impl<K: Copy + Ord + Send + Sync + 'static> Summons<K> {
    pub(super) fn new(core: &Core) -> Arc<Self> {
        Arc::new(Self { woken: Mutex::new(None), helpers: Group::new(), core: core.clone() })
    }

    /// With no job, it is because a time has come. It never panics.
    pub(super) fn raise(&self, job: Option<K>) {
        let mut woken = self.woken.lock();
        // Even an empty set raises the summons.
        let jobs = woken.get_or_insert_default();
        jobs.extend(job);
        drop(woken);
        self.helpers.ring_all();
        self.core.wake_one();
    }

    /// Lowers the summons, and gives the jobs that the caller must poll.
    pub(super) fn answer(&self) -> BTreeSet<K> {
        self.woken.lock().take().unwrap_or_default()
    }

    pub(super) fn is_raised(&self) -> bool {
        self.woken.lock().is_some()
    }

    pub(super) fn pass_on(&self) {
        if self.is_raised() {
            self.core.wake_one();
        }
    }

    /// A waker that raises the summons for this job.
    pub(super) fn waker(self: &Arc<Self>, job: K) -> Waker {
        Arc::new(JobWaker { summons: Arc::clone(self), job }).into()
    }
}

struct JobWaker<K> {
    summons: Arc<Summons<K>>,
    job: K,
}

impl<K: Copy + Ord + Send + Sync + 'static> Wake for JobWaker<K> {
    fn wake(self: Arc<Self>) {
        self.summons.raise(Some(self.job));
    }
}
