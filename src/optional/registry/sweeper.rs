//! A thread that sweeps a registry.

use super::Registry;
use crate::common::unwind;
use crate::sync::MODEL;
use crate::upkeep::guest::{Kind, Process};
use crate::upkeep::{self, Clock, HAS_CLOCK, Scheduler, Task};
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A thread that sweeps a registry, from [`Registry::spawn_sweeper`]. Dropping this waits for a sweep
/// that is under way, and then ends the thread and joins it. A plugin should drop it before the
/// registry, since a sweep that is under way keeps the registry's pools.
///
/// ```
/// let pools = magpool::Registry::new();
/// let sweeper = pools.spawn_sweeper(std::time::Duration::from_secs(3600))?;
/// drop(sweeper); // does not wait for the hour to pass
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "dropping the sweeper stops it"]
pub struct Sweeper {
    task: Arc<Task>,
    process: Process,
}

impl Registry {
    /// Starts a thread that [sweeps](Self::sweep) the registry after each `interval`, until you
    /// drop the [`Sweeper`] or the registry.
    ///
    /// Objects expire without it. Use it to choose the interval, or to keep slow destructors off
    /// the one upkeep thread that all other pools share. Its sweeps count as yours, so they
    /// also reach a pool with `manual_sweep`. It survives a hook's panic. Unlike the upkeep thread, it
    /// is not paused for a `fork`.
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
        if !HAS_CLOCK || MODEL {
            return Err(ErrorKind::Unsupported.into());
        }
        let members = Arc::downgrade(&self.members);
        let sweep = move || {
            let members = members.upgrade()?;
            // The panic hook has already reported it.
            unwind::ignore(move || _ = members.sweep(Clock::System));
            Some(interval)
        };
        upkeep::prepare_for_forks();
        let scheduler = Scheduler::new(Kind::Sweeper, Duration::ZERO);
        let task = Task::new(&scheduler, Instant::now(), sweep);
        task.try_book(interval)?;
        Ok(Sweeper { task, process: Process::current() })
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        // A forked child lacks the thread, and may have inherited its locks.
        if self.process == Process::current() {
            self.task.stop_and_join();
        }
    }
}

impl fmt::Debug for Sweeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sweeper").finish_non_exhaustive()
    }
}
