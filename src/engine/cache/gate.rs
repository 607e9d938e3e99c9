//! Lets threads move objects with no lock, and still lets the pool find every one.
//!
//! A batch that is on its way between a magazine and the depot is in neither, so a search misses it. That is harmless
//! to a take that can make an object. But one that is about to be refused, or to wait, must be sure. So a thread holds
//! a [`Pass`] while it moves objects, and whoever must be sure closes the gate and waits for the passes to come back.
//! No holder of a pass waits for anything but the allocator and crossbeam's queues.

use crate::sync::{Acquire, AtomicBool, AtomicUsize, MODEL, Relaxed, Release};
use crate::sync::{stop_point, wait_until};

const CLOSED: usize = 1;
const ONE_PASS: usize = 2;

pub(super) struct Gate {
    /// The passes that are out, and perhaps `CLOSED`. They share a word, so each pass comes either before a close,
    /// which then waits for it, or after it, and is refused.
    word: AtomicUsize,
    /// A copy of that bit, for those who only look. Loom would try each look at `word` with each of its old counts.
    is_closed: AtomicBool,
}

pub(super) struct Pass<'a>(&'a Gate);

impl Gate {
    pub(super) fn new() -> Self {
        Self { word: AtomicUsize::new(0), is_closed: AtomicBool::new(false) }
    }

    /// `None` if the gate is closed. Callers ask `is_closed` first, so few get that far and delay the close.
    pub(super) fn enter(&self) -> Option<Pass<'_>> {
        let word = self.word.fetch_add(ONE_PASS, Relaxed);
        let pass = Pass(self);
        stop_point();
        if word & CLOSED == 0 { Some(pass) } else { None }
    }

    /// When this returns, no pass is out. The caller keeps others from opening the gate meanwhile.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Relaxed);
        // Acquire: pairs with the Release in the drop of `Pass`; receives where its holder has left the objects.
        wait_until(|| self.word.fetch_or(CLOSED, Acquire) < ONE_PASS);
    }

    pub(super) fn open(&self) {
        self.word.fetch_and(!CLOSED, Relaxed);
        self.is_closed.store(false, Relaxed);
    }

    /// A guess at whether any pass is out. It is only worth a wait, for which a model has no time.
    pub(super) fn is_in_use(&self) -> bool {
        !MODEL && self.word.load(Relaxed) >= ONE_PASS
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Gate::close`; publishes where this has left the objects.
        self.0.word.fetch_sub(ONE_PASS, Release);
    }
}
