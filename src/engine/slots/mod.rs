//! The handle table: the objects that handles stand for.
//!
//! ```text
//! handle ──▶ directory ──▶ page of slots ──▶ node
//! ```
//!
//! Slots are apart from nodes, so that a stale handle is safe to test after its object's memory has gone.
//!
//! The table never follows a node's address. It is given one when a handle is made, and gives it back exactly once:
//! to whoever ends the last of that handle and its borrows.

mod claims;
mod id;
mod marks;
mod pages;
mod pass;
mod prefetch;
mod slot;
mod unique;

pub(crate) use id::{Denied, Id};
pub(crate) use slot::{Access, Exclusive, Shared, Slot};
#[cfg(all(test, not(loom)))]
pub(crate) use {marks::GROUP, pages::PAGE};

use crate::engine::object::Claim;
use crate::engine::object::cell::{Address, Shape};
use crate::sync::Mutex;
use claims::Claims;
use crossbeam_utils::CachePadded;
use marks::Marks;
use pages::{Directory, Pages};
use pass::Pass;
use std::num::NonZeroU64;
use std::ops::Range;

pub(crate) struct Table {
    /// Tells this pool's handles from others'.
    id: NonZeroU64,
    pages: Pages,
    /// Padded, to keep it off the cache lines that every lookup reads.
    claims: CachePadded<Mutex<Claims>>,
}

/// A slot that one node has the claim to, and the handle that it will have there.
pub(crate) struct Vacancy<'a> {
    id: Id,
    slot: &'a Slot,
    marks: &'a Marks,
}

impl Vacancy<'_> {
    /// Makes the handle live. It ends with a fence.
    ///
    /// # Safety
    ///
    /// The vacancy is that node's. The node is of the table's own pool, and the caller gives it up.
    #[inline(always)]
    pub(crate) unsafe fn fill(self, node: Address) -> Id {
        let page = self.id.index() as usize / pages::PAGE;
        // SAFETY: the node has the claim, and the generation is the next one.
        self.marks.mark_around(page, || unsafe { self.slot.fill(node, self.id.generation()) });
        self.id
    }
}

impl Table {
    /// The shape of the pool's cells only guides prefetches.
    pub(crate) fn new(cell: Shape) -> Self {
        let claims = CachePadded::new(Mutex::new(Claims::default()));
        Self { id: unique::unique_across_forks(), pages: Pages::new(cell), claims }
    }

    #[inline]
    pub(crate) fn id(&self) -> NonZeroU64 {
        self.id
    }

    #[inline(always)]
    fn directory(&self) -> &Directory {
        self.pages.directory()
    }

    /// Covers every slot so far.
    #[inline]
    pub(crate) fn range(&self) -> Range<usize> {
        0..self.directory().len() * pages::PAGE
    }

    #[inline(always)]
    pub(crate) fn slot(&self, id: Id) -> Result<&Slot, Denied> {
        if id.table != self.id {
            return Err(Denied::WrongPool);
        }
        self.directory().slot_and_prefetch(id.index()).ok_or(Denied::Stale)
    }

    #[inline]
    pub(crate) fn contains(&self, id: Id) -> bool {
        self.slot(id).is_ok_and(|slot| slot.live_generation() == Some(id.generation()))
    }

    /// The slot that the node has had before, unless a shrink has revoked its claim or no generation is left.
    #[inline(always)]
    pub(crate) fn old_vacancy(&self, claim: Claim, node: Address) -> Option<Vacancy<'_>> {
        self.vacancy(claim, |slot| slot.address() == Some(node))
    }

    /// Claims a slot for the node, which must remember the claim.
    #[cold]
    pub(crate) fn new_vacancy(&self, node: Address) -> (Claim, Vacancy<'_>) {
        let claim = self.claims.lock().claim(&self.pages);
        self.directory().note_address(claim.get() - 1, node);
        (claim, self.vacancy(claim, |_| true).expect("a new claim is usable"))
    }

    #[inline(always)]
    fn vacancy(&self, claim: Claim, holds: impl FnOnce(&Slot) -> bool) -> Option<Vacancy<'_>> {
        let (directory, index) = (self.directory(), claim.get() - 1);
        let slot = directory.slot(index).filter(|slot| holds(slot))?;
        let id = Id::new(self.id, index, slot.generation().checked_add(1)?);
        Some(Vacancy { id, slot, marks: directory.marks(index as usize / pages::PAGE) })
    }

    /// Precedes the end of an object. It is the only use of the table that needs no borrow of the pool.
    ///
    /// # Safety
    ///
    /// The node at that address is in no slot, and never will be again.
    pub(crate) unsafe fn give_up(&self, claim: Claim, node: Address) {
        // SAFETY: as the caller promises.
        unsafe { self.claims.lock().give_up(&self.pages, claim, node) };
    }

    /// Each slot in the range that is live at its turn, with its handle.
    #[inline]
    pub(crate) fn pass(&self, range: Range<usize>) -> Pass<'_> {
        Pass::new(&self.pages, self.id, range)
    }

    /// An index with about half of the range's live slots on each side. `None` if it has few.
    #[cfg(feature = "rayon")]
    pub(crate) fn middle(&self, range: Range<usize>) -> Option<usize> {
        self.pass(range).middle()
    }

    /// Revokes the claim of every node that is not in its slot, and frees the pages that are then
    /// unclaimed.
    ///
    /// # Safety
    ///
    /// Meanwhile nothing uses the table but `give_up`, and no earlier borrow or vacancy is used afterwards.
    pub(crate) unsafe fn shrink(&self) {
        let mut claims = self.claims.lock();
        *claims = Claims::default();
        // SAFETY: the caller keeps out all but `give_up`, and the lock keeps out that.
        unsafe { self.pages.retain(|page| page.revoke_unfilled()) }
    }

    /// The pages that a pass would read.
    #[cfg(all(test, not(loom)))]
    pub(crate) fn marked_pages(&self) -> usize {
        let directory = self.directory();
        (0..directory.len()).filter(|&page| directory.marks(page).unmarked_from(page) == 0).count()
    }
}
