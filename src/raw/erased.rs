//! A box that has forgotten the type of what it holds.

use std::ptr;

/// It is a `Box<dyn Any>` whose user knows the type, and so does not pay to ask for it.
pub(crate) struct Erased(Box<dyn Send>);

// SAFETY: only `get` reaches the value through `&self`, and its caller answers for sharing it.
unsafe impl Sync for Erased {}

impl Erased {
    #[inline]
    pub(crate) fn new<V: Send + 'static>(value: V) -> Self {
        Self(Box::new(value))
    }

    /// # Safety
    ///
    /// It holds a `V`. If other threads can be reading that, `V` is `Sync`.
    #[inline(always)]
    pub(crate) unsafe fn get<V>(&self) -> &V {
        // SAFETY: as the caller promises.
        unsafe { &*ptr::from_ref(&*self.0).cast() }
    }

    /// # Safety
    ///
    /// It holds a `V`.
    #[inline(always)]
    pub(crate) unsafe fn get_mut<V>(&mut self) -> &mut V {
        // SAFETY: as the caller promises.
        unsafe { &mut *ptr::from_mut(&mut *self.0).cast() }
    }

    /// # Safety
    ///
    /// It holds a `V`.
    pub(crate) unsafe fn into_box<V>(self) -> Box<V> {
        // SAFETY: as the caller promises, so `new` allocated it as a `Box<V>`.
        unsafe { Box::from_raw(Box::into_raw(self.0).cast()) }
    }
}
