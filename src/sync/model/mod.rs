//! The primitives of a loom build. Each mirrors the item of the same name in `real`.

mod queue;

pub(crate) use loom::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence,
};
pub(crate) use loom::sync::{Arc, Condvar, Mutex as RawMutex, MutexGuard};
pub(crate) use loom::thread;
pub(crate) use queue::{ArrayQueue, SegQueue};

use std::cell::Cell;
use std::sync::atomic::Ordering::AcqRel;

/// Unseeded, because loom needs each run to take the same steps.
pub(crate) type RandomState = std::hash::BuildHasherDefault<std::hash::DefaultHasher>;

macro_rules! global {
    ($visibility:vis fn $name:ident() -> $ty:ty = $init:expr;) => {
        $visibility fn $name() -> &'static $ty {
            // Leaked, because loom drops its statics before the last thread has exited.
            loom::lazy_static!(static ref VALUE: &'static $ty = Box::leak(Box::new($init)););
            *VALUE
        }
    };
}

macro_rules! local {
    ($kind:tt $name:ident: $ty:ty = $init:expr;) => {
        loom::thread_local!(static $name: $ty = $init);
    };
}

pub(crate) use {global, local};

#[allow(unsafe_code)]
pub(crate) fn load_own(atomic: &AtomicUsize) -> usize {
    // SAFETY: loom's atomics hold no raw memory; a racing store fails the model.
    unsafe { atomic.unsync_load() }
}

pub(crate) fn load_exclusive<T>(atomic: &mut AtomicPtr<T>) -> *mut T {
    atomic.with_mut(|pointer| *pointer)
}

pub(crate) fn check_exclusive(atomic: &mut AtomicUsize) {
    // A failed model has taken loom's objects with it.
    if !std::thread::panicking() {
        atomic.with_mut(|_| ());
    }
}

/// Whichever fence comes second sees what preceded the first. That holds for one magazine only,
/// so this gives less than the real fence does. Loom's `SeqCst` fence would order all threads.
pub(crate) struct Barrier(AtomicUsize);

impl Barrier {
    pub(crate) const POSSIBLE: bool = cfg!(feature = "membarrier");

    pub(crate) fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub(crate) fn light(&self) {
        if Self::POSSIBLE {
            // AcqRel: pairs with the AcqRel in `heavy`; publishes what came before this fence, and receives what
            // came before that one.
            self.0.fetch_add(0, AcqRel);
        }
    }

    pub(crate) fn heavy<'a>(partners: impl Iterator<Item = &'a Self>) -> bool {
        if DENIED.get() {
            return false;
        }
        for partner in partners {
            // AcqRel: pairs with the AcqRel in `light`, in both directions.
            partner.0.fetch_add(0, AcqRel);
        }
        true
    }
}

// All of a model's threads run on one real thread, and so share this.
std::thread_local!(static DENIED: Cell<bool> = const { Cell::new(false) });

/// Has the heavy fence fail, as in a sandbox, or work again. It is for magpool's own models.
#[doc(hidden)]
pub fn deny_heavy_fence(is_denied: bool) {
    DENIED.set(is_denied);
}

#[derive(Clone, Copy)]
pub(crate) struct HeavyFence(());

impl HeavyFence {
    pub(crate) fn request() -> Option<Self> {
        Barrier::POSSIBLE.then_some(Self(()))
    }

    pub(crate) fn still_works(self) -> bool {
        !DENIED.get()
    }

    /// A model makes no system call.
    pub(crate) fn avoid() -> bool {
        true
    }
}

/// Loom runs the destructor of every thread-local.
pub(crate) fn call_at_exit(_: Option<fn()>) {}
