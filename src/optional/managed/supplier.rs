//! What every connect and check needs: the settings, and a way to learn that it must end.

use super::alarm::Group;
use crate::common::error::TakeError;
use crate::engine::erased::Erased;
use crate::sync::{AtomicU64, Relaxed};
use crate::upkeep::Expiry;
use std::sync::Arc;
use std::time::Duration;

/// An error of the manager's.
pub(super) type AnyError = Erased;
pub(super) type Error = TakeError<AnyError>;
/// Shows an error to the user's hook, and gives it back.
pub(super) trait OnError: Send + Sync {
    /// # Safety
    ///
    /// The error is of the manager that the hook was made for.
    #[allow(unsafe_code)]
    unsafe fn show(&self, error: Error) -> Error;
}

/// A connect or a check that has lasted this long is *slow*, and may have hung. A healthy server answers many times
/// sooner, even from another continent, and most clients wait longer.
pub(super) const SLOW: Duration = Duration::from_secs(1);

/// A limit is kept to within one of this many parts. That spares most checks a read of the clock, and bounds how
/// often the timer thread goes through the waiters.
pub(super) const TICKS: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) min_idle: usize,
    pub(super) wait_timeout: Duration,
    pub(super) create_timeout: Duration,
    pub(super) check_timeout: Duration,
    pub(super) expiry: Expiry,
}

pub(super) struct Supplier {
    pub(super) settings: Settings,
    pub(super) on_create_error: Option<Box<dyn OnError>>,
    /// The alarms of connects, checks and takes, which ring at a close or `retire_all`.
    pub(super) alarms: Arc<Group>,
    /// Counts the calls of `retire_all`. It publishes nothing: those who wait are told through locks.
    generation: AtomicU64,
}

impl Supplier {
    pub(super) fn new(settings: Settings, on_create_error: Option<Box<dyn OnError>>) -> Arc<Self> {
        let (alarms, generation) = (Group::new(), AtomicU64::new(0));
        Arc::new(Self { settings, on_create_error, alarms, generation })
    }

    /// An object is retired unless its connect began in the present generation.
    #[inline]
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub(super) fn begin_generation(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    /// How long a check can be pending before anyone reads the clock.
    pub(super) fn tick(&self) -> Duration {
        let shortest_limit = self.settings.wait_timeout.min(self.settings.check_timeout);
        // Nothing depends on the very moment at which a check is found to be slow, and each tick costs a wake-up.
        (shortest_limit / TICKS).min(SLOW / 10)
    }
}
