//! Runs a pool's sweeps and timers when they are due, and knows no kind of pool.
//!
//! One thread sweeps for the process. A pool *books* a visit when it gains something that can expire, which
//! is always on a slow path. Each visit then says when the next is due. One that finds nothing to wait for
//! books no other, and the thread ends when it has no bookings left.
//!
//! The thread holds a pool's core, and never the pool itself. So it keeps no pool from dropping, and takes
//! `Arc::get_mut` from no one.

mod base;
#[cfg(all(unix, not(target_family = "wasm")))]
#[allow(unsafe_code)]
mod fork;
pub(crate) mod guest;
mod moment;
mod period;
mod scheduler;
mod shared;

pub(crate) use moment::{HAS_CLOCK, Moment, earlier};
pub(crate) use period::{Clock, Period, Progress};
pub(crate) use scheduler::{Scheduler, Task};

use crate::common::error::BuildError;
use crate::common::unwind::{self, Nesting};
use crate::sync::MODEL;
use shared::schedulers;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Whether a [`Timer`] can work at all. It needs a thread, which wasm as a rule lacks, and a model must not depend on
/// the clock.
pub(crate) const HAS_TIMERS: bool = !cfg!(target_family = "wasm") && !MODEL;

/// A new pool is left alone for this long, which gives its owner the time to sweep it first.
const GRACE: Duration = Duration::from_secs(1);

/// The least time between two visits to a pool. Each can disturb every thread that uses it.
const PAUSE: Duration = Duration::from_millis(100);

/// Call it as you build anything that may start a thread.
pub(crate) fn prepare_for_forks() {
    #[cfg(all(unix, not(target_family = "wasm")))]
    if !MODEL {
        fork::watch();
    }
}

/// A job for the timer thread. It may only wake tasks, and says how long it is until its next run, if it needs one.
///
/// Its clones are the same timer. A booking outlasts them all, so its owner must `end` it.
#[derive(Clone)]
pub(crate) struct Timer(Option<Arc<Task>>);

impl Timer {
    pub(crate) fn new(job: impl Fn() -> Option<Duration> + Send + 'static) -> Self {
        if !HAS_TIMERS {
            return Self(None);
        }
        prepare_for_forks();
        Self(Some(Task::new(&schedulers().timers, Instant::now(), job)))
    }

    /// Has the job run after this long at the latest. False if there is no thread to be had.
    pub(crate) fn book(&self, wait: Duration) -> bool {
        let Some(task) = &self.0 else { return false };
        task.try_book(wait).is_ok()
    }

    /// Whether a run is booked. If so, the job will run, and see all that was done under any lock that it takes.
    #[inline]
    pub(crate) fn is_booked(&self) -> bool {
        self.0.as_ref().is_some_and(|task| task.is_booked())
    }

    /// Cancels the timer's booking, and has it take no other.
    pub(crate) fn end(&self) {
        if let Some(task) = &self.0 {
            task.cancel();
        }
    }

    /// Has the timer thread end now, if no timer is booked.
    pub(crate) fn dismiss_thread(&self) {
        if let Some(task) = &self.0 {
            task.scheduler().dismiss();
        }
    }

    /// Like `dismiss_thread`, and waits until it has gone.
    pub(crate) fn join_thread(&self) {
        if let Some(task) = &self.0 {
            task.scheduler().dismiss_and_join();
        }
    }
}

/// The settings that every builder with a timeout has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Expiry {
    idle_timeout: Option<Duration>,
    /// The timeout is the crate's choice, so the user may not know that anything expires.
    is_default: bool,
    pub(crate) sweep_limit: Option<usize>,
    pub(crate) is_manual: bool,
}

impl Expiry {
    pub(crate) fn set_timeout(&mut self, timeout: Duration) {
        self.idle_timeout = Some(timeout);
        self.is_default = false;
    }

    /// Sets the timeout, unless the user has or there is no clock. Says whether it did.
    pub(crate) fn default_to(&mut self, timeout: Duration) -> bool {
        if self.idle_timeout.is_none() && HAS_CLOCK {
            self.idle_timeout = Some(timeout);
            self.is_default = true;
        }
        self.is_default
    }

    /// `None` also for `Duration::MAX`, which never comes.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.idle_timeout.filter(|&timeout| timeout != Duration::MAX)
    }

    pub(crate) fn check<E>(&self) -> Result<(), BuildError<E>> {
        BuildError::check_cap("sweep_limit", self.sweep_limit)
    }
}

/// What every pool keeps for its sweeps.
pub(crate) struct Upkeep {
    pub(crate) period: Period,
    pub(crate) passes: Nesting,
    sweep_limit: usize,
    is_manual: bool,
    has_default_timeout: bool,
    /// Empty in a pool that the thread never visits.
    visits: OnceLock<Arc<Task>>,
}

impl Upkeep {
    /// `object_size` is that of what the pool destroys by value.
    #[inline]
    pub(crate) fn new(expiry: Expiry, object_size: usize) -> Self {
        guest::expect_objects_of(object_size);
        Self {
            period: Period::new(expiry.timeout()),
            passes: Nesting::default(),
            sweep_limit: expiry.sweep_limit.unwrap_or(usize::MAX),
            is_manual: expiry.is_manual || !HAS_TIMERS,
            has_default_timeout: expiry.is_default,
            visits: OnceLock::new(),
        }
    }

    /// For a pool with a timed setting, as it is built. `sweep` has no limit, since no frame waits for it.
    /// `next` then says how long it is until more can be due, unless nothing can.
    ///
    /// The core is kept until `leave`.
    pub(crate) fn start<C: Clone + Send + 'static>(
        &self,
        core: &C,
        sweep: fn(&C, Clock, usize) -> usize,
        next: fn(&C) -> Option<Duration>,
    ) {
        if !self.is_manual {
            let core = core.clone();
            let visit = move || {
                // The panic hook has reported it, and there is no one else to tell.
                unwind::ignore(|| _ = sweep(&core, Clock::System, usize::MAX));
                next(&core).map(|wait| wait.max(PAUSE))
            };
            prepare_for_forks();
            let task = Task::new(&schedulers().upkeep, Instant::now() + GRACE, visit);
            self.visits.get_or_init(|| task);
        }
    }

    /// Books a visit, unless one is booked. Call it with the lock that `next` takes, or after it.
    #[inline]
    pub(crate) fn book(&self) {
        if let Some(task) = self.visits.get() {
            task.book(PAUSE);
        }
    }

    /// Like `book`, for a change that can make the booked visit too late, or the last.
    #[inline]
    pub(crate) fn hurry(&self) {
        if let Some(task) = self.visits.get() {
            task.hurry(PAUSE);
        }
    }

    /// Begins a sweep by the pool's owner, and gives its limit. An owner who has set the timeout does all sweeps from
    /// now on. A default timeout stays with the thread, or one sweep would end expiry for good.
    pub(crate) fn take_over(&self) -> usize {
        if let Some(task) = self.visits.get() {
            let must_stop = !self.has_default_timeout && !task.is_stopped();
            if must_stop {
                task.stop();
            }
        }
        self.sweep_limit
    }

    /// For a pool that closes: ends the visits, and has the thread end if no other pool needs it. It waits for nothing.
    pub(crate) fn close(&self) {
        if let Some(task) = self.visits.get() {
            task.cancel();
            task.scheduler().dismiss();
        }
    }

    /// For a pool that drops: like `close`, but it waits for a visit that is under way, unless a hook of that visit is
    /// the caller, and then for the thread's end.
    pub(crate) fn leave(&self) {
        if let Some(task) = self.visits.get() {
            task.stop_and_join();
        }
    }
}
