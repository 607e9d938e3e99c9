//! An asymmetric fence: free for a magazine's owner, and a system call for its rare visitors.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg(all(
    feature = "membarrier",
    any(windows, all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    not(miri),
))]
mod os;

#[cfg(not(all(
    feature = "membarrier",
    any(windows, all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    not(miri),
)))]
mod os {
    pub(super) const POSSIBLE: bool = false;

    pub(super) fn register() -> bool {
        false
    }

    pub(super) fn avoid() -> bool {
        true
    }

    pub(super) fn fence_all_threads() -> bool {
        false
    }
}

/// A sandbox has refused a heavy fence. It is only advice, so it orders nothing.
static DENIED: AtomicBool = AtomicBool::new(false);

/// A [`light`](Self::light) and a [`heavy`](Self::heavy) fence order memory as two `SeqCst` fences
/// would. Two light fences order nothing.
pub(crate) struct Barrier;

impl Barrier {
    /// False where the build has no heavy fence, so that what needs one can compile to nothing.
    pub(crate) const POSSIBLE: bool = os::POSSIBLE;

    pub(crate) fn new() -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn light(&self) {
        // SeqCst: pairs with the system call in `heavy`, which makes this a full fence on the thread's core.
        compiler_fence(SeqCst);
    }

    /// One fence for all the partners, each of which must have had a [`HeavyFence`]. False if a sandbox
    /// has refused it, and so nothing is ordered.
    ///
    /// There is no stand-in for that case. `mprotect`, a walk over the CPUs and waiting a while each
    /// fail to fence on some system.
    #[must_use]
    pub(crate) fn heavy<'a>(_partners: impl Iterator<Item = &'a Self>) -> bool {
        #[cfg(test)]
        HEAVY_FENCES.set(HEAVY_FENCES.get() + 1);
        // SeqCst, twice: keeps the caller's accesses on their side of the system call, which pairs with `light`.
        compiler_fence(SeqCst);
        let is_fenced = os::fence_all_threads();
        compiler_fence(SeqCst);
        if !is_fenced {
            DENIED.store(true, Relaxed);
        }
        is_fenced
    }
}

#[cfg(test)]
thread_local! {
    /// How many heavy fences this thread has made.
    pub(crate) static HEAVY_FENCES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Proof that the process has been able to make a heavy fence. A pool keeps the answer that it got
/// when it was built, so that another copy of the crate follows that answer and not its own.
#[derive(Clone, Copy)]
pub(crate) struct HeavyFence(());

impl HeavyFence {
    /// The first call asks the system, which can take milliseconds.
    pub(crate) fn request() -> Option<Self> {
        // Code that checks `POSSIBLE` leaves its fences out, so there must be no proof where that is false.
        let is_registered = Barrier::POSSIBLE && os::register();
        is_registered.then_some(Self(()))
    }

    /// False once any thread has been refused.
    pub(crate) fn still_works(self) -> bool {
        !DENIED.load(Relaxed)
    }

    /// Keeps `request` from calling `membarrier(2)`. False if it has done so already.
    pub(crate) fn avoid() -> bool {
        os::avoid()
    }
}
