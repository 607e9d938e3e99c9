//! Lets a search for the last idle object rule out objects that move in bulk.

use crate::sync::{Acquire, AtomicBool, AtomicUsize, Relaxed, Release, SeqCst, fence, thread};

/// Movers never wait: when the gate is shut, they move one object instead, or none.
pub(super) struct Gate {
    shut: AtomicBool,
}

/// A count of the threads that are past the gate. Each lane has its own, to spread the writes.
pub(super) struct Movers(AtomicUsize);

impl Movers {
    pub(super) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }
}

impl Gate {
    pub(super) fn new() -> Self {
        Self { shut: AtomicBool::new(false) }
    }

    /// If this says true, whoever shuts the gate next sees all that this thread has done so far.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        // SeqCst: pairs with the fence in `shut`.
        fence(SeqCst);
        !self.shut.load(Relaxed)
    }

    /// Runs `f`, which must not panic or run user code, unless the gate is shut.
    #[inline]
    pub(super) fn pass<R>(&self, movers: &Movers, f: impl FnOnce() -> R) -> Option<R> {
        movers.0.fetch_add(1, Relaxed);
        let result = self.is_open().then(f);
        // Release: pairs with the Acquire in `shut`; publishes where the objects went.
        movers.0.fetch_sub(1, Release);
        result
    }

    /// Waits for the movers to finish.
    pub(super) fn shut<'a>(&self, all: impl Iterator<Item = &'a Movers>) {
        self.shut.store(true, Relaxed);
        // SeqCst: pairs with the fences in `is_open` and `Engine::fenced_signal`, and with the
        // Acquire on `permits` in `Size::try_grow`.
        fence(SeqCst);
        for movers in all {
            // Acquire: pairs with the Release in `pass`; receives where the objects went.
            while movers.0.load(Acquire) != 0 {
                thread::yield_now();
            }
        }
    }

    pub(super) fn open(&self) {
        self.shut.store(false, Relaxed);
    }
}
