//! The one place that picks std or loom.
//!
//! Loom's types are used only when the `loom` feature and `--cfg loom` are both on. Either way the
//! rest of the crate compiles the same logic, with smaller capacities under loom.

#[cfg_attr(all(loom, feature = "loom"), path = "model/mod.rs")]
#[cfg_attr(not(all(loom, feature = "loom")), path = "real/mod.rs")]
mod imp;
#[allow(unsafe_code)]
mod once_box;
mod stops;

#[cfg(all(loom, feature = "loom"))]
pub use imp::deny_heavy_fence;
pub(crate) use imp::*;
pub(crate) use once_box::OnceBox;
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub(crate) use stops::stop_point;
#[cfg(all(test, not(loom)))]
pub(crate) use stops::{AT_STOP, AT_WAIT};

/// A number that orders nothing, and whose every value is safe. Loom does not see it, which spares
/// a model the runs that differ only in how stale it is.
pub(crate) type Hint = std::sync::atomic::AtomicUsize;

use crossbeam_utils::Backoff;
use std::sync::{PoisonError, TryLockError};
use std::time::Duration;

/// Whether this is a loom build.
pub(crate) const MODEL: bool = cfg!(all(loom, feature = "loom"));

/// A capacity: `real` in a normal build, `model` under loom.
pub(crate) const fn capacity(real: usize, model: usize) -> usize {
    if MODEL { model } else { real }
}

/// Replaces an atomic's value with what the closure makes of it, and gives the old one. `None` from the closure
/// leaves it alone. The ordering is that of the exchange.
///
/// std has this as a method, but renames it between the oldest Rust that builds this crate and the newest.
macro_rules! update {
    ($atomic:expr, $ordering:expr, $change:expr) => {{
        let mut old = $atomic.load($crate::sync::Relaxed);
        loop {
            let Some(new) = $change(old) else { break None };
            match $atomic.compare_exchange_weak(old, new, $ordering, $crate::sync::Relaxed) {
                Ok(_) => break Some(old),
                Err(found) => old = found,
            }
        }
    }};
}

pub(crate) use update;

/// Moves its caller's branch out of the straight line of a hot path.
#[cold]
#[inline]
pub(crate) fn unlikely() {}

/// Passes the time while another thread finishes a few instructions. It spins, then yields, and then sleeps: a
/// real-time thread's yield gives nothing to a thread of lower priority, which may be the awaited one.
pub(crate) struct Pause(Backoff);

impl Pause {
    /// About the shortest sleep that systems give.
    const NAP: Duration = Duration::from_micros(50);

    pub(crate) fn new() -> Self {
        Self(Backoff::new())
    }

    /// Whether a few microseconds have gone, which is enough for most threads that are running. A model has no time.
    pub(crate) fn has_lasted(&self) -> bool {
        MODEL || self.0.is_completed()
    }

    pub(crate) fn wait(&self) {
        if MODEL {
            thread::yield_now();
        } else if self.0.is_completed() {
            stops::wait_point();
            std::thread::sleep(Self::NAP);
        } else {
            self.0.snooze();
        }
    }
}

pub(crate) fn wait_until(mut is_done: impl FnMut() -> bool) {
    let pause = Pause::new();
    while !is_done() {
        pause.wait();
    }
}

/// A mutex that ignores poisoning: no critical section here leaves its data half changed.
pub(crate) struct Mutex<T>(RawMutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(RawMutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        if cfg!(test) {
            match self.try_lock() {
                Some(guard) => return guard,
                None => stops::wait_point(),
            }
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let guard = match self.0.try_lock() {
            Ok(guard) => guard,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        stop_point();
        Some(guard)
    }
}
