//! What a managed pool's clones, objects and jobs all share.

use super::alarm::Group;
use super::backlog::Backlog;
use super::holders::{Entry, Holders};
use super::job::Job;
use super::manager::{History, Manager};
use crate::error::TakeError;
use crate::pool::{self, Core};
use crate::sync::{AtomicU64, Relaxed};
use crate::unwind::Deferred;
use crate::upkeep::{Expiry, Timer};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub(super) type Node<M> = pool::Node<Slot<M>>;
pub(super) type Permit<M> = pool::Permit<Slot<M>>;
pub(super) type Error<M> = TakeError<<M as Manager>::Error>;
pub(super) type OnError<M> = Box<dyn Fn(&Error<M>) + Send + Sync>;

/// A limit is kept to within one of this many parts. That spares most checks a read of the clock, and bounds how
/// often the timer thread goes through the waiters.
const TICKS: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) min_idle: usize,
    pub(super) wait_timeout: Duration,
    pub(super) create_timeout: Duration,
    pub(super) check_timeout: Duration,
    pub(super) expiry: Expiry,
}

/// Idle objects and parked jobs refer to this, and it to them. `close` ends those cycles.
pub(super) struct Shared<M: Manager> {
    pub(super) manager: M,
    pub(super) core: Core<Slot<M>>,
    /// Counts the calls of `retire_all`. It publishes nothing: those who wait are told through locks.
    generation: AtomicU64,
    pub(super) holders: Option<Holders>,
    pub(super) settings: Settings,
    pub(super) on_create_error: Option<OnError<M>>,
    pub(super) backlog: Backlog<M>,
    /// The alarms of jobs and takes, which ring at a close or `retire_all`.
    pub(super) alarms: Arc<Group>,
    /// Wakes the takes that have been in the queue for `wait_timeout`, so that they need no timer each.
    pub(super) queue_timer: Timer,
    /// How long a check can be pending before anyone reads the clock. `None` if no limit covers it.
    pub(super) tick: Option<Duration>,
}

impl<M: Manager> Shared<M> {
    pub(super) fn new(
        manager: M,
        core: Core<Slot<M>>,
        settings: Settings,
        on_create_error: Option<OnError<M>>,
        holders: Option<Holders>,
    ) -> Self {
        let (queue, limit) = (core.clone(), settings.wait_timeout);
        let shortest = limit.min(settings.check_timeout);
        let wake_overdue = move || Some(queue.wake_overdue(limit)?.max(limit / TICKS));
        Self {
            manager,
            core,
            generation: AtomicU64::new(0),
            holders,
            settings,
            on_create_error,
            backlog: Backlog::new(),
            alarms: Group::new(),
            tick: (shortest != Duration::MAX).then_some(shortest / TICKS),
            queue_timer: Timer::new(wake_overdue),
        }
    }

    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// Whether the pool has any use for an object or a job of that generation.
    #[inline]
    pub(super) fn wants(&self, generation: u64) -> bool {
        generation == self.generation() && !self.core.is_closed()
    }

    pub(super) fn retire_all(&self) {
        self.generation.fetch_add(1, Relaxed);
        self.end_jobs_after(|| _ = pool::retain(&self.core, |slot| self.wants(slot.generation)));
    }

    /// For a pool that closes. A future that is no longer polled would otherwise keep the timer thread.
    pub(super) fn end_timers(&self) {
        self.queue_timer.end();
        for alarms in [&self.alarms, &self.backlog.gate, &self.backlog.runners] {
            alarms.end_timers();
        }
    }

    pub(super) fn close(&self) {
        self.end_timers();
        self.queue_timer.dismiss_thread();
        self.end_jobs_after(|| self.core.close());
    }

    fn end_jobs_after(&self, first: impl FnOnce()) {
        Deferred::scope(|panics| {
            panics.run(first);
            self.backlog.start_over(panics);
            panics.run(|| self.alarms.ring());
        });
    }
}

/// An object, as the core holds it.
pub(super) struct Slot<M: Manager> {
    pub(super) object: M::Object,
    /// A reference for each object, so that neither a check nor a return has to count one.
    pub(super) shared: Arc<Shared<M>>,
    pub(super) generation: u64,
    pub(super) history: History,
    pub(super) holder: Option<Entry>,
    /// The job that made it, and runs its checks. The mutex is never locked: it only keeps guards `Sync`.
    pub(super) job: Mutex<Option<Box<Job<M>>>>,
}

impl<M: Manager> Slot<M> {
    /// Empty while the job has the object.
    #[inline]
    pub(super) fn job(&mut self) -> &mut Option<Box<Job<M>>> {
        self.job.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// The hook of a return. False destroys the object.
    #[inline]
    pub(super) fn on_return(&mut self) -> bool {
        self.holder = None;
        self.shared.manager.on_return(&mut self.object)
            && self.generation == self.shared.generation()
    }

    pub(super) fn on_remove(&mut self) {
        self.shared.manager.on_remove(&mut self.object);
    }
}
