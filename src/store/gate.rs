//! Lets a search for the last idle object rule out batches on the move.

use crate::sync::{AtomicUsize, Relaxed, Release, thread};

const SHUT: usize = 1;
const MOVER: usize = 2;

/// Whether it is shut, plus a count of the threads that are moving a batch. Movers never wait:
/// when refused, they move one object instead.
pub(super) struct Gate(AtomicUsize);

impl Gate {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Runs `f`, which must not panic, unless the gate is shut.
    #[inline]
    pub(super) fn pass<R>(&self, f: impl FnOnce() -> R) -> Option<R> {
        let enter = |state| (state & SHUT == 0).then_some(state + MOVER);
        self.0.fetch_update(Relaxed, Relaxed, enter).ok()?;
        let result = f();
        // Release: pairs with the fence in `Engine::raise`, after `shut`; publishes where the
        // batch went.
        self.0.fetch_sub(MOVER, Release);
        Some(result)
    }

    /// Waits for the movers to finish. A fence after this receives what they did.
    pub(super) fn shut(&self) {
        self.0.fetch_or(SHUT, Relaxed);
        while self.0.load(Relaxed) != SHUT {
            thread::yield_now();
        }
    }

    pub(super) fn open(&self) {
        self.0.fetch_and(!SHUT, Relaxed);
    }
}
