//! Lets threads move objects with no lock, and still lets the pool find every one.
//!
//! A batch that is on its way between a magazine and the depot is in neither, so a search misses it. That is harmless
//! to a take that can make an object. But one that is about to be refused, or to wait, must be sure. So a thread holds
//! a [`Pass`] while it moves objects, and whoever must be sure closes the gate and waits for the passes to come back.
//! No holder of a pass waits for anything but the allocator and crossbeam's queues.

use crate::sync::{Acquire, AtomicUsize, Relaxed, Release, stop_point, update, wait_until};

const CLOSED: usize = 1;
const ONE_PASS: usize = 2;

/// The passes that are out, and perhaps `CLOSED`. They share a word, so each pass comes either before a close,
/// which then waits for it, or after it, and is refused.
pub(super) struct Gate(AtomicUsize);

pub(super) struct Pass<'a>(&'a Gate);

impl Gate {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// `None` if the gate is closed.
    pub(super) fn enter(&self) -> Option<Pass<'_>> {
        let one_more = |word| if word & CLOSED == 0 { Some(word + ONE_PASS) } else { None };
        update!(self.0, Relaxed, one_more)?;
        stop_point();
        Some(Pass(self))
    }

    /// When this returns, no pass is out. The caller keeps others from opening the gate meanwhile.
    pub(super) fn close(&self) {
        self.0.fetch_or(CLOSED, Relaxed);
        // Acquire: pairs with the Release in the drop of `Pass`; receives where its holder has left the objects.
        wait_until(|| self.0.load(Acquire) == CLOSED);
    }

    pub(super) fn open(&self) {
        self.0.fetch_and(!CLOSED, Relaxed);
    }

    /// A guess at whether any pass is out.
    pub(super) fn is_in_use(&self) -> bool {
        self.0.load(Relaxed) >= ONE_PASS
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.0.load(Relaxed) & CLOSED != 0
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Gate::close`; publishes where this has left the objects.
        self.0.0.fetch_sub(ONE_PASS, Release);
    }
}
