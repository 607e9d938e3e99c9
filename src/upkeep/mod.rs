//! Runs a pool's sweeps and timers when they are due, and knows no kind of pool.
//!
//! One thread sweeps for the process. A pool *books* a visit when it gains something that can expire, which
//! is always on a slow path. Each visit then says when the next is due. One that finds nothing to wait for
//! books no other, and the thread ends when it has no bookings left.
//!
//! The thread holds a pool's core, and never the pool itself. So it keeps no pool from dropping, and takes
//! `Arc::get_mut` from no one.

#[cfg(unix)]
#[allow(unsafe_code)]
mod fork;
mod moment;
mod period;
mod scheduler;

pub(crate) use moment::{HAS_CLOCK, Moment, earlier};
pub(crate) use period::{Clock, Period, Progress};
pub(crate) use scheduler::{Scheduler, Task};

use crate::error::BuildError;
use crate::sync::MODEL;
use crate::unwind::{self, Nesting};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

/// What the scheduler is built on. Its loom model puts loom's types here.
mod base {
    pub(super) use crate::unwind::ignore;
    pub(super) use std::sync::atomic::AtomicU8;
    pub(super) use std::sync::{Mutex, MutexGuard};
    pub(super) use std::thread;
}

/// Whether a [`Timer`] can work at all. It needs a thread, which wasm as a rule lacks, and a model must not depend on
/// the clock.
pub(crate) const HAS_TIMERS: bool = !cfg!(target_family = "wasm") && !MODEL;

/// A new pool is left alone for this long, which gives its owner the time to sweep it first.
const GRACE: Duration = Duration::from_secs(1);

/// The least time between two visits to a pool. Each can disturb every thread that uses it.
const PAUSE: Duration = Duration::from_millis(100);

/// How long the thread outlasts its last booking, so that a pool which keeps emptying does not keep
/// starting threads.
const LINGER: Duration = Duration::from_secs(1);

/// One for sweeps, and one for timers, which must not wait behind a user's destructor.
static SCHEDULERS: LazyLock<[Arc<Scheduler>; 2]> = LazyLock::new(|| {
    #[cfg(unix)]
    fork::watch(|| &SCHEDULERS);
    ["magpool-upkeep", "magpool-timer"].map(|name| Scheduler::new(name, LINGER))
});

/// A job for the timer thread. It may only wake tasks, and says how long it is until its next run, if it needs one.
pub(crate) struct Timer(Option<Arc<Task>>);

impl Timer {
    pub(crate) fn new(job: impl Fn() -> Option<Duration> + Send + 'static) -> Self {
        Self(HAS_TIMERS.then(|| Task::new(&SCHEDULERS[1], Instant::now(), job)))
    }

    /// Has the job run after this long at the latest. False if there is no thread to be had.
    pub(crate) fn book(&self, wait: Duration) -> bool {
        self.0.as_ref().is_some_and(|task| task.try_book(wait).is_ok())
    }

    /// If so, the job will run, and see all that was done under any lock that it takes.
    #[inline]
    pub(crate) fn is_booked(&self) -> bool {
        self.0.as_ref().is_some_and(|task| task.is_booked())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.iter().for_each(Task::cancel);
    }
}

/// The settings that every builder with a timeout has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Expiry {
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) sweep_limit: Option<usize>,
    pub(crate) is_manual: bool,
}

impl Expiry {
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
    /// Empty in a pool that the thread never visits.
    visits: OnceLock<Arc<Task>>,
}

impl Upkeep {
    pub(crate) fn new(expiry: Expiry) -> Self {
        Self {
            period: Period::new(expiry.timeout()),
            passes: Nesting::default(),
            sweep_limit: expiry.sweep_limit.unwrap_or(usize::MAX),
            is_manual: expiry.is_manual || !HAS_TIMERS,
            visits: OnceLock::new(),
        }
    }

    /// For a pool with a timed setting, as it is built. `sweep` has no limit, since no frame waits for it.
    /// `next` then says how long it is until more can be due, unless nothing can.
    ///
    /// The core is kept until `stop`.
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
            self.visits.get_or_init(|| Task::new(&SCHEDULERS[0], Instant::now() + GRACE, visit));
        }
    }

    /// Books a visit, unless one is booked. Call it with the lock that `next` takes, or after it.
    #[inline]
    pub(crate) fn book(&self) {
        self.visits.get().inspect(|task| task.book(PAUSE));
    }

    /// Like `book`, for a change that can make the booked visit too late, or the last.
    #[inline]
    pub(crate) fn hurry(&self) {
        self.visits.get().inspect(|task| task.hurry(PAUSE));
    }

    /// Begins a sweep by the pool's owner, who does all sweeps from now on. Gives that sweep's limit.
    pub(crate) fn take_over(&self) -> usize {
        self.visits.get().filter(|task| !task.is_stopped()).inspect(|task| task.stop());
        self.sweep_limit
    }

    pub(crate) fn is_taken_over(&self) -> bool {
        self.visits.get().is_some_and(|task| task.is_stopped())
    }

    /// Keeps the thread away for good. It waits for a visit that is under way, unless a hook of that
    /// visit is the caller.
    pub(crate) fn stop(&self) {
        self.visits.get().inspect(|task| task.stop());
    }
}
