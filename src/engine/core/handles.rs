//! Moving an object into its pool's handle table and out again, and borrowing it while it is there.

use super::loan::Loan;
use super::{Core, Node};
use crate::engine::object::cell::Address;
use crate::engine::slots::{Access, Denied, Exclusive, Id, Slot, Table, Vacancy};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

/// Puts the object into its pool's table, and gives its new handle. In a closed pool the object is
/// destroyed instead, and the handle is stale.
#[inline]
pub(crate) fn issue(loan: Loan<'_>) -> Id {
    loan.open(|core, mut node| {
        let table = core.table_or_new();
        let vacancy = match node.claim().and_then(|claim| table.old_vacancy(claim, node.address()))
        {
            Some(vacancy) => vacancy,
            None => claim_new_slot(table, &mut node),
        };
        // SAFETY: the vacancy is this node's, in its own pool's table.
        let id = unsafe { vacancy.fill(node.into_address()) };
        // Either this sees the close, or the close's pass sees the handle: filling ends with a fence, and
        // a close makes one before its pass.
        if core.is_closed() {
            destroy_after_close(core, id);
        }
        id
    })
}

#[cold]
#[inline(never)]
fn claim_new_slot<'a>(table: &'a Table, node: &mut Node) -> Vacancy<'a> {
    assert!(node.permit().core().table().is_some_and(|own| std::ptr::eq(own, table)));
    let (claim, vacancy) = table.new_vacancy(node.address());
    // SAFETY: the table is that of the node's pool, and has just given out the claim.
    unsafe { node.set_claim(claim) };
    vacancy
}

#[cold]
#[inline(never)]
fn destroy_after_close(core: &Core, id: Id) {
    if let Ok(Some(node)) = core.release_handle(id) {
        node.destroy();
    }
}

/// Makes the handle stale. Its object returns now, or else when its last borrow ends.
#[inline]
pub(crate) fn release(core: &Core, id: Id) -> Result<(), Denied> {
    if let Some(node) = core.release_handle(id)? {
        drop(Loan::new(core, node));
    }
    Ok(())
}

/// Releases each handle that is live at its turn, and says how many.
pub(crate) fn release_all(core: &Core) -> usize {
    core.upkeep().passes.run(|panics| {
        let mut released = 0;
        for id in core.live_handles() {
            // A panic comes from the object's return, and so after its release.
            let outcome = panics.run(|| release(core, id));
            let was_stale = matches!(outcome, Some(Err(_)));
            if !was_stale {
                released += 1;
            }
        }
        released
    })
}

/// Access to a slot's object, which the slot's state counts. The last borrow through a stale handle returns
/// the object as it drops.
pub(crate) struct Borrow<'a, A: Access> {
    core: &'a Core,
    slot: &'a Slot,
    node: Address,
    access: PhantomData<A>,
}

// SAFETY: the thread that ends a borrow may get the node, which is `Send`.
unsafe impl<A: Access> Send for Borrow<'_, A> {}
// SAFETY: `&Borrow` gives only an address.
unsafe impl<A: Access> Sync for Borrow<'_, A> {}

impl<'a, A: Access> Borrow<'a, A> {
    #[inline(always)]
    pub(crate) fn new(core: &'a Core, id: Id) -> Result<Self, Denied> {
        let slot = core.table().ok_or(Denied::WrongPool)?.slot(id)?;
        // SAFETY: the slot is this pool's.
        unsafe { Self::begin(core, slot, id.generation()) }
    }

    /// # Safety
    ///
    /// The slot is the pool's.
    #[inline(always)]
    unsafe fn begin(core: &'a Core, slot: &'a Slot, generation: u32) -> Result<Self, Denied> {
        let node = slot.begin_borrow::<A>(generation)?;
        Ok(Self { core, slot, node, access: PhantomData })
    }

    /// That of the object's node, which is one of the core's.
    #[inline(always)]
    pub(crate) fn address(&self) -> Address {
        self.node
    }
}

impl<'a> Borrow<'a, Exclusive> {
    /// Gives `f` a borrow of each object in the range that is live at its turn. It gets `None` for one that is
    /// borrowed, or has just been released.
    #[inline(always)]
    pub(crate) fn each(core: &'a Core, range: Range<usize>, mut f: impl FnMut(Id, Option<Self>)) {
        let Some(table) = core.table() else { return };
        for (id, slot) in table.pass(range) {
            // SAFETY: the slot is this pool's.
            let borrow = unsafe { Self::begin(core, slot, id.generation()) };
            f(id, borrow.ok());
        }
    }

    /// Makes the handle stale, and keeps the object in use. Says whether the handle was still live.
    #[inline]
    pub(crate) fn evict(self) -> (Loan<'a>, bool) {
        let this = ManuallyDrop::new(self);
        // SAFETY: the borrow is never dropped, so it ends only here.
        let was_live = unsafe { this.slot.evict() };
        // SAFETY: the slot has given the node up.
        (unsafe { loan_of(this.core, this.node) }, was_live)
    }
}

impl<A: Access> Drop for Borrow<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `begin` counted this borrow.
        let was_last = unsafe { self.slot.end_borrow::<A>() };
        if was_last {
            // SAFETY: the slot has given the node up.
            unsafe { return_late(self.core, self.node) };
        }
    }
}

/// # Safety
///
/// The core's table has given the caller that node.
#[inline(always)]
unsafe fn loan_of(core: &Core, node: Address) -> Loan<'_> {
    // SAFETY: as the caller promises.
    Loan::new(core, unsafe { Node::from_address(node) })
}

/// # Safety
///
/// As for `loan_of`.
#[cold]
#[inline(never)]
unsafe fn return_late(core: &Core, node: Address) {
    // SAFETY: as the caller promises.
    drop(unsafe { loan_of(core, node) });
}
