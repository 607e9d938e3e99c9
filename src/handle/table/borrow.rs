//! A borrow that a slot's state counts.

use super::Id;
use super::slot::{Access, Denied, Exclusive, Shared, Slot};
use crate::pool::{Core, Node, Pooled};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

/// Access to a slot's object. The last borrow through a stale handle returns the object as it drops.
pub(in crate::handle) struct Borrow<'a, T, A: Access> {
    core: &'a Core<T>,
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
    /// The slot is the pool's. For a `Shared` borrow, `T` is `Sync`.
    #[inline]
    unsafe fn begin(core: &'a Core<T>, slot: &'a Slot<T>, generation: u32) -> Result<Self, Denied> {
        slot.begin_borrow::<A>(generation)?;
        Ok(Self { core, slot, value: slot.value(), access: PhantomData })
    }

    #[inline]
    pub(in crate::handle) fn get(&self) -> &T {
        // SAFETY: while the state counts this borrow, the slot keeps the object and lends it to no
        // other writer.
        unsafe { &*self.value }
    }
}

#[inline(always)]
fn find<T>(core: &Core<T>, id: Id) -> Result<&Slot<T>, Denied> {
    core.handles().get().ok_or(Denied::WrongPool)?.slot(id)
}

impl<'a, T: Sync> Borrow<'a, T, Shared> {
    #[inline(always)]
    pub(in crate::handle) fn shared(core: &'a Core<T>, id: Id) -> Result<Self, Denied> {
        // SAFETY: the slot is this pool's, and `T` is `Sync`.
        unsafe { Self::begin(core, find(core, id)?, id.generation()) }
    }
}

impl<'a, T> Borrow<'a, T, Exclusive> {
    #[inline(always)]
    pub(in crate::handle) fn exclusive(core: &'a Core<T>, id: Id) -> Result<Self, Denied> {
        // SAFETY: the slot is this pool's, and the borrow is not `Shared`.
        unsafe { Self::begin(core, find(core, id)?, id.generation()) }
    }

    /// Borrows each object in the range that is live at its turn. `None` for one that is borrowed, or has
    /// just been released.
    #[inline]
    pub(in crate::handle) fn each(
        core: &'a Core<T>,
        range: Range<usize>,
    ) -> impl Iterator<Item = (Id, Option<Self>)> {
        // SAFETY: as in `exclusive`.
        let borrow = |slot, id: Id| unsafe { Self::begin(core, slot, id.generation()) }.ok();
        let pass = core.handles().get().map(|table| table.pass(range)).into_iter().flatten();
        pass.map(move |(id, slot)| (id, borrow(slot, id)))
    }

    #[inline]
    pub(in crate::handle) fn get_mut(&mut self) -> &mut T {
        // SAFETY: as in `get`, and there is no other borrow.
        unsafe { &mut *self.value }
    }

    /// Makes the handle stale, and keeps the object in use. Says whether the handle was still live.
    #[inline]
    pub(in crate::handle) fn evict(self) -> (Pooled<'a, T>, bool) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the borrow is never dropped, so it ends only here.
        let (node, was_live) = unsafe { this.slot.evict() };
        (Pooled::new(this.core, node), was_live)
    }
}

impl<T, A: Access> Drop for Borrow<'_, T, A> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `begin` counted this borrow.
        if let Some(node) = unsafe { self.slot.end_borrow::<A>() } {
            return_late(self.core, node);
        }
    }
}

#[cold]
#[inline(never)]
fn return_late<T>(core: &Core<T>, node: Node<T>) {
    drop(Pooled::new(core, node));
}
