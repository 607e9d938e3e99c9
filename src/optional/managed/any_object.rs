//! A connection that has forgotten its type, so that the pool is compiled once for all managers.

use crate::raw::erased::Erased;
use std::any::TypeId;

/// It is a `Box<dyn Any>` that keeps the type's id at hand, which spares each use an indirect call. Each method
/// panics if it is asked for another type.
pub(super) struct AnyObject {
    value: Erased,
    type_id: TypeId,
}

impl AnyObject {
    pub(super) fn new<V: Send + 'static>(value: V) -> Self {
        Self { value: Erased::new(value), type_id: TypeId::of::<V>() }
    }

    #[inline(always)]
    fn assert_is<V: 'static>(&self) {
        assert!(self.type_id == TypeId::of::<V>(), "the object is another manager's");
    }

    /// # Safety
    ///
    /// If other threads can be reading the value, `V` is `Sync`.
    #[inline(always)]
    pub(super) unsafe fn get<V: 'static>(&self) -> &V {
        self.assert_is::<V>();
        // SAFETY: it holds a `V`, and the caller answers for sharing it.
        unsafe { self.value.get() }
    }

    #[inline(always)]
    pub(super) fn get_mut<V: 'static>(&mut self) -> &mut V {
        self.assert_is::<V>();
        // SAFETY: it holds a `V`.
        unsafe { self.value.get_mut() }
    }

    pub(super) fn into_box<V: 'static>(self) -> Box<V> {
        self.assert_is::<V>();
        // SAFETY: it holds a `V`.
        unsafe { self.value.into_box() }
    }
}
