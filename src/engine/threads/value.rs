//! A thread's value in its memory. A table has one word for it, even if it ends in a slice.

use std::ptr::NonNull;

/// What can be found from its address alone.
pub(crate) trait Value {
    /// # Safety
    ///
    /// There is such a value at that address, which the pointer may read for `'a`.
    unsafe fn at<'a>(address: NonNull<()>) -> &'a Self;
}

impl<V> Value for V {
    #[inline(always)]
    unsafe fn at<'a>(address: NonNull<()>) -> &'a Self {
        // SAFETY: as the caller promises.
        unsafe { address.cast().as_ref() }
    }
}

/// Keeps other data off a value's cache lines.
#[repr(C, align(64))]
pub(crate) struct OwnLines<V: ?Sized>(pub(crate) V);

/// Like a `Box`, but other pointers to the value stay valid when this moves.
pub(super) struct Owned<V: ?Sized>(NonNull<OwnLines<V>>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<V: Send + ?Sized> Send for Owned<V> {}

impl<V: ?Sized> Owned<V> {
    pub(super) fn new(value: Box<OwnLines<V>>) -> Self {
        Self(NonNull::from(Box::leak(value)))
    }

    pub(super) fn address(&self) -> *mut () {
        self.0.as_ptr().cast()
    }

    pub(super) fn get(&self) -> &V {
        // SAFETY: the value lives until `self` drops.
        unsafe { &self.0.as_ref().0 }
    }
}

impl<V: ?Sized> Drop for Owned<V> {
    fn drop(&mut self) {
        // SAFETY: the pointer is from a leaked `Box`. The value's thread has exited, or the container
        // is dropping, so no `Local` is left.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
