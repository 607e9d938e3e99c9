//! How an object waits in a magazine or a handle's slot: as a bare address.

/// An owning pointer of one word, which can wait in an atomic.
///
/// # Safety
///
/// `into_raw` never gives null, runs no other code, and leaves the object where it is.
pub(crate) unsafe trait Pointer {
    fn into_raw(self) -> *mut ();

    /// # Safety
    ///
    /// The pointer is from `into_raw`, and only one copy of it is turned back.
    unsafe fn from_raw(pointer: *mut ()) -> Self;
}

// SAFETY: a box is never null.
unsafe impl<V> Pointer for Box<V> {
    #[inline(always)]
    fn into_raw(self) -> *mut () {
        Box::into_raw(self).cast()
    }

    #[inline(always)]
    unsafe fn from_raw(pointer: *mut ()) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Box::from_raw(pointer.cast()) }
    }
}
