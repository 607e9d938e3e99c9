//! The one place that picks std or loom.
//!
//! Loom's types are used only when the `loom` feature and `--cfg loom` are both on. Either way the
//! rest of the crate compiles the same logic, with smaller capacities under loom.

#[cfg_attr(all(loom, feature = "loom"), path = "model/mod.rs")]
#[cfg_attr(not(all(loom, feature = "loom")), path = "real/mod.rs")]
mod imp;

pub(crate) use imp::*;
pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

/// A number that orders nothing, and whose every value is safe. Loom does not see it, which spares
/// a model the runs that differ only in how stale it is.
pub(crate) type Hint = std::sync::atomic::AtomicUsize;

use std::sync::{PoisonError, TryLockError};

/// Whether this is a loom build.
pub(crate) const MODEL: bool = cfg!(all(loom, feature = "loom"));

/// A capacity: `real` in a normal build, `model` under loom.
pub(crate) const fn capacity(real: usize, model: usize) -> usize {
    if MODEL { model } else { real }
}

/// A mutex that ignores poisoning: no critical section here leaves its data half changed.
pub(crate) struct Mutex<T>(RawMutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(RawMutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}
