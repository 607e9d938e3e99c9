//! A thread that sweeps a registry.

use super::Registry;
use crate::unwind;
use crate::upkeep::{Clock, HAS_CLOCK, Scheduler, Task};
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A thread that sweeps a registry, from [`Registry::spawn_sweeper`]. Dropping this stops the
/// thread, and waits only for a sweep that is under way.
///
/// ```
/// let pools = magpool::Registry::new();
/// let sweeper = pools.spawn_sweeper(std::time::Duration::from_secs(3600))?;
/// drop(sweeper); // returns at once
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "dropping the sweeper stops it"]
pub struct Sweeper(Arc<Task>);

impl Registry {
    /// Starts a thread that [sweeps](Self::sweep) the registry after each `interval`, until you
    /// drop the [`Sweeper`] or the registry.
    ///
    /// Objects expire without it. Use it to choose the interval, or to keep slow destructors off
    /// the one upkeep thread that all other pools share. It survives a hook's panic. Unlike
    /// that shared thread, it is not paused for a `fork`.
    ///
    /// # Errors
    ///
    /// If `interval` is zero, or the thread cannot be started.
    pub fn spawn_sweeper(&self, interval: Duration) -> io::Result<Sweeper> {
        if interval.is_zero() {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "a sweeper's interval must be above zero",
            ));
        }
        if !HAS_CLOCK {
            return Err(ErrorKind::Unsupported.into());
        }
        let members = Arc::downgrade(&self.members);
        let sweep = move || {
            let members = members.upgrade()?;
            // The panic hook has already reported it.
            unwind::ignore(move || _ = members.sweep(Clock::System));
            Some(interval)
        };
        let scheduler = Scheduler::new("magpool-sweeper", Duration::ZERO);
        let task = Task::new(&scheduler, Instant::now(), sweep);
        task.try_book(interval)?;
        Ok(Sweeper(task))
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl fmt::Debug for Sweeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweeper").finish_non_exhaustive()
    }
}
