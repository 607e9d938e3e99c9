//! A lock for data that one thread uses nearly always, a few instructions at a time.
//!
//! It costs one read-modify-write where a mutex costs two. And its release is one store, after which
//! the holder touches nothing: the next holder may free the latch.

use crate::sync::{Acquire, AtomicBool, Relaxed, Release, capacity, wait_until};
use std::cell::UnsafeCell;
use std::hint;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr;

/// Enough to outlast a holder that is running.
const SPINS: usize = capacity(128, 0);

#[repr(C)]
pub(super) struct Latch<V> {
    held: AtomicBool,
    value: UnsafeCell<V>,
}

// SAFETY: as for a mutex, one thread at a time has the value.
unsafe impl<V: Send> Sync for Latch<V> {}

/// Neither `Send` nor `Sync`. It has a pointer, because a reference would promise each function that it is passed to,
/// `drop` included, that the latch outlives the call.
pub(super) struct Held<'a, V>(*const Latch<V>, PhantomData<&'a mut V>);

impl<V> Latch<V> {
    pub(super) fn new(value: V) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline(always)]
    pub(super) fn try_lock(&self) -> Option<Held<'_, V>> {
        // Acquire: pairs with the Release in `Held::drop`; receives the value.
        let won = self.held.compare_exchange(false, true, Acquire, Relaxed).is_ok();
        if won { Some(Held(ptr::from_ref(self), PhantomData)) } else { None }
    }

    /// `None` if the holder seems to have been paused.
    pub(super) fn lock_soon(&self) -> Option<Held<'_, V>> {
        if let Some(held) = self.try_lock() {
            return Some(held);
        }
        #[allow(clippy::reversed_empty_ranges, reason = "a model does not spin")]
        for _ in 0..SPINS {
            hint::spin_loop();
            if !self.held.load(Relaxed)
                && let Some(held) = self.try_lock()
            {
                return Some(held);
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Held<'_, V> {
        self.try_lock().unwrap_or_else(|| self.wait())
    }

    #[cold]
    #[inline(never)]
    fn wait(&self) -> Held<'_, V> {
        let mut held = None;
        wait_until(|| {
            held = self.lock_soon();
            held.is_some()
        });
        held.expect("the wait has ended")
    }
}

impl<V> Deref for Held<'_, V> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        // SAFETY: this holds the latch.
        unsafe { &*(*self.0).value.get() }
    }
}

impl<V> DerefMut for Held<'_, V> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut V {
        // SAFETY: this holds the latch.
        unsafe { &mut *(*self.0).value.get() }
    }
}

impl<V> Drop for Held<'_, V> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the latch lives while it is held. Like an `Arc`'s count, the flag is all that is borrowed as it ends.
        let held = unsafe { &(*self.0).held };
        // Release: pairs with the Acquire in `Latch::try_lock`; publishes the value.
        held.store(false, Release);
    }
}
