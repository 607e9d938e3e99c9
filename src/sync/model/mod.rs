//! The primitives of a loom build. Each mirrors the item of the same name in `real`.

mod queue;
mod rw_lock;

pub(crate) use loom::sync::atomic::{
    AtomicBool, AtomicIsize, AtomicPtr, AtomicU64, AtomicUsize, fence,
};
pub(crate) use loom::sync::{Arc, Condvar, Mutex as RawMutex, MutexGuard};
pub(crate) use loom::thread;
pub(crate) use queue::ArrayQueue;
pub(crate) use rw_lock::RwLock;

use std::sync::atomic::Ordering::AcqRel;
use std::time::Instant;

/// Unseeded, because loom needs each run to take the same steps.
pub(crate) type RandomState = std::hash::BuildHasherDefault<std::hash::DefaultHasher>;

macro_rules! global {
    (static $name:ident: $ty:ty = $init:expr;) => {
        loom::lazy_static!(static ref $name: $ty = $init;);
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

#[allow(unsafe_code)]
pub(crate) fn load_own_pointer<T>(atomic: &AtomicPtr<T>) -> *mut T {
    // SAFETY: as in `load_own`.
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
            self.0.fetch_add(0, AcqRel);
        }
    }

    pub(crate) fn heavy<'a>(partners: impl Iterator<Item = &'a Self>) {
        partners.for_each(|partner| _ = partner.0.fetch_add(0, AcqRel));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct HeavyFence(());

impl HeavyFence {
    pub(crate) fn request() -> Option<Self> {
        Barrier::POSSIBLE.then_some(Self(()))
    }

    /// A model makes no system call.
    pub(crate) fn avoid() -> bool {
        true
    }
}

#[derive(Clone)]
pub(crate) struct Sleeper(std::sync::Arc<(RawMutex<bool>, Condvar)>);

impl Sleeper {
    pub(crate) fn new() -> Self {
        Self(std::sync::Arc::new((RawMutex::new(false), Condvar::new())))
    }

    /// Loom has no clock: a wait with a deadline lets the other threads run, and then times out.
    pub(crate) fn sleep(&self, deadline: Option<Instant>) -> bool {
        if deadline.is_some() {
            thread::yield_now();
            return false;
        }
        let mut woken = self.0.0.lock().unwrap();
        while !*woken {
            woken = self.0.1.wait(woken).unwrap();
        }
        *woken = false;
        true
    }

    pub(crate) fn wake(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_one();
    }
}
