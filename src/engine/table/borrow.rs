//! A borrow that a slot's state counts.

use super::slot::{Access, Denied, Exclusive, Slot};
use crate::engine::Node;
use std::marker::PhantomData;
use std::{mem, ptr};

/// Access to a slot's object. If it is dropped without `end`, the slot goes on counting it.
pub(crate) struct Borrow<'a, T, A> {
    slot: &'a Slot<T>,
    /// Null once the borrow has ended.
    value: *mut T,
    access: PhantomData<A>,
}

// SAFETY: the thread that ends a borrow may get the object, which needs `T: Send`. A `Shared`
// borrow exists only where `T: Sync`.
unsafe impl<T: Send, A> Send for Borrow<'_, T, A> {}
// SAFETY: `&Borrow` gives `&T` and nothing else.
unsafe impl<T: Sync, A> Sync for Borrow<'_, T, A> {}

impl<'a, T, A: Access> Borrow<'a, T, A> {
    /// # Safety
    ///
    /// For a `Shared` borrow, `T` is `Sync`.
    #[inline]
    pub(super) unsafe fn begin(slot: &'a Slot<T>, generation: u32) -> Result<Self, Denied> {
        slot.begin_borrow::<A>(generation)?;
        Ok(Self { slot, value: Node::value_at(slot.address()), access: PhantomData })
    }

    #[inline]
    pub(crate) fn get(&self) -> &T {
        // SAFETY: while the state counts this borrow, the slot keeps the object and lends it to no
        // other writer.
        unsafe { self.value.as_ref() }.expect("the borrow has ended")
    }

    /// False if it had ended already.
    #[inline]
    fn mark_ended(&mut self) -> bool {
        !mem::replace(&mut self.value, ptr::null_mut()).is_null()
    }

    /// Gives the object if its handle is stale and this was the last borrow.
    #[inline]
    pub(crate) fn end(&mut self) -> Option<Node<T>> {
        // SAFETY: the borrow had not ended, and now has.
        self.mark_ended().then(|| unsafe { self.slot.end_borrow::<A>() })?
    }
}

impl<T> Borrow<'_, T, Exclusive> {
    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        // SAFETY: as in `get`, and there is no other borrow.
        unsafe { self.value.as_mut() }.expect("the borrow has ended")
    }

    /// Makes the handle stale, ends the borrow, and gives the object.
    #[inline]
    pub(crate) fn evict(&mut self) -> Node<T> {
        assert!(self.mark_ended());
        // SAFETY: as in `end`.
        unsafe { self.slot.evict() }
    }
}
