//! The primitives of a normal build.

#[allow(unsafe_code)]
mod barrier;
#[allow(unsafe_code)]
mod exit;

#[cfg(test)]
pub(crate) use barrier::HEAVY_FENCES;
pub(crate) use barrier::{Barrier, HeavyFence};
pub(crate) use crossbeam::queue::{ArrayQueue, SegQueue};
pub(crate) use exit::call_at_exit;
pub(crate) use std::hash::RandomState;
pub(crate) use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence,
};
pub(crate) use std::sync::{Arc, Condvar, Mutex as RawMutex, MutexGuard};
pub(crate) use std::thread;

use std::sync::atomic::Ordering::Relaxed;

/// Declares a function that gives a static, which is built on first use. Racing threads may each build one. To wait
/// for the first would hang the child of a `fork` that caught it halfway.
macro_rules! global {
    ($visibility:vis fn $name:ident() -> $ty:ty = $init:expr;) => {
        $visibility fn $name() -> &'static $ty {
            static VALUE: $crate::sync::OnceBox<$ty> = $crate::sync::OnceBox::empty();
            VALUE.get_or_init(|| $init)
        }
    };
}

/// Declares a thread-local. With `const` it is a plain load to read.
macro_rules! local {
    (const $name:ident: $ty:ty = $init:expr;) => {
        std::thread_local!(static $name: $ty = const { $init });
    };
    (static $name:ident: $ty:ty = $init:expr;) => {
        std::thread_local!(static $name: $ty = $init);
    };
}

pub(crate) use {global, local};

/// Reads an atomic that no other thread can be writing. Loom checks that claim.
#[inline]
pub(crate) fn load_own(atomic: &AtomicUsize) -> usize {
    atomic.load(Relaxed)
}

/// Reads an atomic that no other thread can be using. Loom checks that claim.
pub(crate) fn load_exclusive<T>(atomic: &mut AtomicPtr<T>) -> *mut T {
    *atomic.get_mut()
}

/// Has loom check that no other thread can be using the atomic.
pub(crate) fn check_exclusive(_: &mut AtomicUsize) {}
