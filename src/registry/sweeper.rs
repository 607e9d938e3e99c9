//! A thread that sweeps a registry.

use super::Registry;
use crate::period::Clock;
use crate::unwind;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Keeps a registry's background sweeps going. Dropping it stops the thread, and waits only for a
/// sweep that is under way.
///
/// ```
/// let pools = magpool::Registry::new();
/// let sweeper = pools.spawn_sweeper(std::time::Duration::from_secs(3600))?;
/// drop(sweeper); // returns at once
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping the sweeper stops it"]
pub struct Sweeper {
    /// The thread stops when the sender drops. `None` only during the drop.
    running: Option<(Sender<Infallible>, JoinHandle<()>)>,
}

impl Registry {
    /// Starts a thread that [sweeps](Self::sweep) after each `interval`, until the guard or the
    /// registry is dropped. Destroy hooks run on that thread, and it outlives their panics.
    ///
    /// It is a real thread, so it has no place in a loom model.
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
        let members = Arc::downgrade(&self.members);
        let (stop, stopped) = mpsc::channel();
        let thread =
            thread::Builder::new().name("magpool-sweeper".to_owned()).spawn(move || {
                while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    let Some(members) = members.upgrade() else { break };
                    // The panic hook has already reported it.
                    unwind::ignore(move || _ = members.sweep(Clock::System));
                }
            })?;
        Ok(Sweeper { running: Some((stop, thread)) })
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.running.take() else { return };
        drop(stop);
        // A hook may drop the guard on the sweeper's own thread.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}
