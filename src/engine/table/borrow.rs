//! A borrow that a slot's state counts.

use super::slot::{Access, Denied, Exclusive, Slot};
use crate::engine::{Engine, Node};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

/// Access to a slot's object. The last borrow through a stale handle returns the object as it drops.
pub(crate) struct Borrow<'a, T, A: Access> {
    engine: &'a Engine<T>,
    slot: &'a Slot<T>,
    value: *mut T,
    access: PhantomData<A>,
}

// SAFETY: the thread that ends a borrow may get the object, which needs `T: Send`. A `Shared`
// borrow exists only where `T: Sync`.
unsafe impl<T: Send, A: Access> Send for Borrow<'_, T, A> {}
// SAFETY: `&Borrow` gives `&T` and nothing else.
unsafe impl<T: Send + Sync, A: Access> Sync for Borrow<'_, T, A> {}

impl<'a, T, A: Access> Borrow<'a, T, A> {
    /// # Safety
    ///
    /// The slot is the engine's. For a `Shared` borrow, `T` is `Sync`.
    #[inline]
    pub(super) unsafe fn begin(
        engine: &'a Engine<T>,
        slot: &'a Slot<T>,
        generation: u32,
    ) -> Result<Self, Denied> {
        slot.begin_borrow::<A>(generation)?;
        Ok(Self { engine, slot, value: Node::value_at(slot.address()), access: PhantomData })
    }

    #[inline]
    pub(crate) fn get(&self) -> &T {
        // SAFETY: while the state counts this borrow, the slot keeps the object and lends it to no
        // other writer.
        unsafe { &*self.value }
    }
}

impl<'a, T> Borrow<'a, T, Exclusive> {
    #[inline]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        // SAFETY: as in `get`, and there is no other borrow.
        unsafe { &mut *self.value }
    }

    /// Makes the handle stale, and gives the object with its engine.
    #[inline]
    pub(crate) fn evict(self) -> (&'a Engine<T>, Node<T>) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the borrow is never dropped, so it ends only here.
        (this.engine, unsafe { this.slot.evict() })
    }
}

impl<T, A: Access> Drop for Borrow<'_, T, A> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `begin` counted this borrow.
        if let Some(node) = unsafe { self.slot.end_borrow::<A>() } {
            return_late(self.engine, node);
        }
    }
}

#[cold]
#[inline(never)]
fn return_late<T>(engine: &Engine<T>, node: Node<T>) {
    engine.return_borrowed(node);
}
