//! What a pool knows of tokio: the runtime that it last saw, and whether it has a `run` to spawn.
//!
//! Without the feature `tokio` it sees no runtime, and so spawns and enters none.

use crate::upkeep::HAS_TIMERS;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
#[cfg(feature = "tokio")]
use {crate::sync::Mutex, tokio::runtime::Handle};

pub(super) struct Runtime {
    #[cfg(feature = "tokio")]
    last_seen: Mutex<Option<Handle>>,
    spawns_run: bool,
    /// How many futures of `run` exist. It orders nothing.
    runs: AtomicUsize,
}

impl Runtime {
    pub(super) fn new(spawns_run: bool) -> Self {
        Self {
            #[cfg(feature = "tokio")]
            last_seen: Mutex::new(None),
            spawns_run: spawns_run && HAS_TIMERS,
            runs: AtomicUsize::new(0),
        }
    }

    /// Whether the pool has yet to spawn its `run`, or that has died with its runtime.
    #[inline]
    pub(super) fn lacks_run(&self) -> bool {
        cfg!(feature = "tokio") && self.spawns_run && self.runs.load(Relaxed) == 0
    }

    pub(super) fn run_begins(&self) {
        self.runs.fetch_add(1, Relaxed);
    }

    pub(super) fn run_ends(&self) {
        self.runs.fetch_sub(1, Relaxed);
    }
}

#[cfg(feature = "tokio")]
impl Runtime {
    /// If the caller is in a runtime, remembers that, and spawns `run` there if the pool lacks one.
    pub(super) fn notice<F>(&self, run: impl FnOnce() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let Ok(runtime) = Handle::try_current() else { return };
        let mut last_seen = self.last_seen.lock();
        let earlier = last_seen.replace(runtime.clone());
        // Under the lock, so that of two callers only one finds it lacking.
        let run = if self.lacks_run() { Some(run()) } else { None };
        drop(last_seen);
        drop(earlier);
        if let Some(run) = run {
            runtime.spawn(run);
        }
    }

    /// Does the work in the context of the caller's runtime, or else of the last one seen, since some drivers' `Drop`
    /// needs one. That works even if no one drives the runtime, or it has shut down.
    pub(super) fn within<R>(&self, work: impl FnOnce() -> R) -> R {
        let is_outside = Handle::try_current().is_err_and(|error| error.is_missing_context());
        let runtime = if is_outside { self.last_seen.lock().clone() } else { None };
        let _context = runtime.as_ref().map(Handle::enter);
        work()
    }
}

#[cfg(not(feature = "tokio"))]
impl Runtime {
    pub(super) fn notice<F>(&self, _run: impl FnOnce() -> F) {}

    pub(super) fn within<R>(&self, work: impl FnOnce() -> R) -> R {
        work()
    }
}
