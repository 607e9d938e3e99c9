//! The three ways to wait: not at all, by sleeping, and as a task.

use crate::common::error::TakeError;
use crate::sync::{Condvar, MODEL, Mutex, thread};
use std::cell::OnceCell;
use std::sync::{Arc, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// On whose behalf a take is polled.
#[derive(Clone, Copy)]
pub(crate) enum Caller<'a> {
    /// It gives up rather than wait.
    Try,
    Thread(&'a Blocking),
    Task(&'a Waker),
}

impl Caller<'_> {
    pub(super) fn can_wait(self) -> bool {
        !matches!(self, Self::Try)
    }

    pub(super) fn may_sleep(self) -> bool {
        matches!(self, Self::Thread(blocking) if !blocking.timeout.is_zero())
    }

    /// The way to wake it, if it can wait.
    pub(crate) fn to_wake(self) -> Option<Wake> {
        match self {
            Self::Try => None,
            Self::Thread(blocking) => Some(Wake::Thread(Arc::clone(blocking.alarm()))),
            Self::Task(waker) => Some(Wake::Task(waker.clone())),
        }
    }

    /// Has a timeout count from now, unless it has begun. Otherwise it begins at the first sleep, so
    /// that most takes never read the clock.
    pub(crate) fn start_clock(self) {
        if let Self::Thread(blocking) = self {
            blocking.deadline_or_start();
        }
    }

    /// Whether a timeout has begun and run out.
    pub(crate) fn is_late(self) -> bool {
        let Self::Thread(blocking) = self else { return false };
        blocking.deadline.get().copied().flatten().is_some_and(|at| Instant::now() >= at)
    }
}

/// The way to wake a waiter.
pub(crate) enum Wake {
    Thread(Arc<Alarm>),
    Task(Waker),
}

impl Wake {
    pub(crate) fn wake(self) {
        match self {
            Self::Thread(alarm) => {
                *alarm.has_rung.lock() = true;
                alarm.bell.notify_one();
            }
            Self::Task(waker) => waker.wake(),
        }
    }
}

/// A flag to sleep on. The thread's park token would not do, because user code can use that up.
pub(crate) struct Alarm {
    has_rung: Mutex<bool>,
    bell: Condvar,
}

/// A thread that is prepared to sleep.
pub(crate) struct Blocking {
    timeout: Duration,
    deadline: OnceCell<Option<Instant>>,
    alarm: OnceCell<Arc<Alarm>>,
}

impl Blocking {
    fn alarm(&self) -> &Arc<Alarm> {
        let new = || Arc::new(Alarm { has_rung: Mutex::new(false), bell: Condvar::new() });
        self.alarm.get_or_init(new)
    }

    /// The first call starts the clock.
    fn deadline_or_start(&self) -> Option<Instant> {
        let start = || match self.timeout {
            Duration::MAX => None,
            timeout => Instant::now().checked_add(timeout),
        };
        *self.deadline.get_or_init(start)
    }

    /// Sleeps until woken, and then says true, or until the deadline.
    fn sleep(&self) -> bool {
        let Alarm { has_rung, bell } = &**self.alarm();
        let deadline = self.deadline_or_start();
        if MODEL && deadline.is_some() {
            // Loom has no clock. Let the other threads run, and then time out.
            thread::yield_now();
            return false;
        }
        let mut has_rung = has_rung.lock();
        loop {
            let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                return false;
            }
            if *has_rung {
                *has_rung = false;
                return true;
            }
            has_rung = match left {
                Some(left) => {
                    bell.wait_timeout(has_rung, left).unwrap_or_else(PoisonError::into_inner).0
                }
                None => bell.wait(has_rung).unwrap_or_else(PoisonError::into_inner),
            };
        }
    }
}

/// Polls a take, and sleeps between polls, until it is ready or the timeout has passed.
#[inline]
pub(crate) fn block_on<R>(
    timeout: Duration,
    mut poll: impl FnMut(Caller<'_>) -> Poll<Result<R, TakeError>>,
) -> Result<R, TakeError> {
    let blocking = Blocking { timeout, deadline: OnceCell::new(), alarm: OnceCell::new() };
    let mut is_in_time = true;
    loop {
        match poll(Caller::Thread(&blocking)) {
            Poll::Ready(result) => return result,
            Poll::Pending if !is_in_time => return Err(TakeError::TimedOut),
            Poll::Pending => {}
        }
        // After a sleep that times out there is one more poll, since a grant may have come at the last moment.
        is_in_time = blocking.sleep();
    }
}

/// Polls a take once.
#[inline]
pub(crate) fn try_now<R>(
    poll: impl FnOnce(Caller<'_>) -> Poll<Result<R, TakeError>>,
) -> Result<R, TakeError> {
    match poll(Caller::Try) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(TakeError::Exhausted),
    }
}
