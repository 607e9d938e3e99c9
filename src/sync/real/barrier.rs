//! An asymmetric fence: free for a magazine's owner, and a system call for its rare visitors.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

#[cfg(all(
    feature = "membarrier",
    target_os = "linux",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(miri),
))]
#[path = "membarrier.rs"]
mod os;

#[cfg(not(all(
    feature = "membarrier",
    target_os = "linux",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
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

    pub(super) fn fence_all_threads() {
        unreachable!("no magazine turns private where there is no heavy fence");
    }
}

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
        compiler_fence(SeqCst);
    }

    /// One fence for all the partners, if there are any. Each must have had a [`HeavyFence`].
    pub(crate) fn heavy<'a>(mut partners: impl Iterator<Item = &'a Self>) {
        if partners.next().is_some() {
            #[cfg(test)]
            HEAVY_FENCES.set(HEAVY_FENCES.get() + 1);
            compiler_fence(SeqCst);
            os::fence_all_threads();
            compiler_fence(SeqCst);
        }
    }
}

#[cfg(test)]
thread_local! {
    /// How many heavy fences this thread has made.
    pub(crate) static HEAVY_FENCES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Proof that the process can make a heavy fence. A pool keeps the answer that it got when it was
/// built, so that another copy of the crate follows that answer and not its own.
#[derive(Clone, Copy)]
pub(crate) struct HeavyFence(());

impl HeavyFence {
    /// The first call asks the kernel, which can take milliseconds.
    pub(crate) fn request() -> Option<Self> {
        os::register().then_some(Self(()))
    }

    /// Makes every `request` fail without asking the kernel. False if one already has asked.
    pub(crate) fn avoid() -> bool {
        os::avoid()
    }
}
