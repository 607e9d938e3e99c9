//! A box that is filled at most once, without a lock.

use super::{Acquire, AtomicPtr, Release, load_exclusive};
use std::marker::PhantomData;
use std::ptr;

pub(crate) struct OnceBox<V> {
    /// Null, or from `Box::into_raw`. Once set it never changes.
    pointer: AtomicPtr<V>,
    /// Gives the bounds of `OnceLock`: any thread may make the value, share it or drop it.
    bounds: PhantomData<std::sync::OnceLock<Box<V>>>,
}

impl<V> OnceBox<V> {
    pub(crate) fn new() -> Self {
        Self { pointer: AtomicPtr::new(ptr::null_mut()), bounds: PhantomData }
    }

    /// Like `new`, for a static. Loom's atomics cannot be in one.
    #[cfg(not(all(loom, feature = "loom")))]
    pub(crate) const fn empty() -> Self {
        Self { pointer: AtomicPtr::new(ptr::null_mut()), bounds: PhantomData }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&V> {
        // Acquire: pairs with the Release in `init`; receives the value.
        let pointer = self.pointer.load(Acquire);
        // SAFETY: a non-null pointer is an initialized box that lives as long as `self`.
        unsafe { pointer.as_ref() }
    }

    pub(crate) fn get_mut(&mut self) -> Option<&mut V> {
        // SAFETY: as in `get`, and `&mut self` rules out any other reference.
        unsafe { load_exclusive(&mut self.pointer).as_mut() }
    }

    /// Racing callers may each run `make`; one value is kept.
    #[inline]
    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> V) -> &V {
        match self.get() {
            Some(value) => value,
            None => self.init(make),
        }
    }

    #[cold]
    #[inline(never)]
    fn init(&self, make: impl FnOnce() -> V) -> &V {
        let new = Box::into_raw(Box::new(make()));
        // Release: pairs with the Acquire in `get`, and with the one below; publishes the value.
        // Acquire: pairs with the winner's Release here; receives its value.
        let kept = match self.pointer.compare_exchange(ptr::null_mut(), new, Release, Acquire) {
            Ok(_) => new,
            Err(winner) => {
                // SAFETY: `new` came from `Box::into_raw` and was never shared.
                drop(unsafe { Box::from_raw(new) });
                winner
            }
        };
        // SAFETY: as in `get`.
        unsafe { &*kept }
    }
}

impl<V> Drop for OnceBox<V> {
    fn drop(&mut self) {
        let pointer = load_exclusive(&mut self.pointer);
        if !pointer.is_null() {
            // SAFETY: the pointer came from `Box::into_raw`, and no borrow outlives `self`.
            drop(unsafe { Box::from_raw(pointer) });
        }
    }
}
