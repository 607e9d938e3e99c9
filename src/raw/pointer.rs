//! Owning pointers, for memory that no `Box` could free.

use std::marker::PhantomData;
use std::ptr::NonNull;

/// An owning pointer of one word, which can wait in an atomic.
pub(crate) trait Pointer {
    /// Never null.
    fn into_raw(self) -> *mut ();

    /// # Safety
    ///
    /// The pointer is from `into_raw`, and only one copy of it is turned back.
    unsafe fn from_raw(pointer: *mut ()) -> Self;
}

/// The only pointer to a `V`. It has the auto traits of a `Box<V>`, and frees nothing.
pub(crate) struct Unique<V>(NonNull<()>, PhantomData<Box<V>>);

// SAFETY: it owns its value, as a `Box<V>` does.
unsafe impl<V: Send> Send for Unique<V> {}
// SAFETY: as above.
unsafe impl<V: Sync> Sync for Unique<V> {}

impl<V> Unique<V> {
    #[inline(always)]
    pub(crate) fn new(pointer: NonNull<V>) -> Self {
        Self(pointer.cast(), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> NonNull<V> {
        self.0.cast()
    }
}
