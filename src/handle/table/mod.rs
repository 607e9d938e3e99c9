//! The objects that handles stand for.
//!
//! ```text
//! handle ──▶ directory ──▶ page of slots ──▶ node
//! ```
//!
//! Slots are apart from nodes, so that a stale handle is safe to test after its object's memory has gone.

mod borrow;
mod claims;
mod marks;
mod pages;
mod pass;
mod prefetch;
mod slot;
#[cfg(all(test, not(loom)))]
mod tests;
mod unique;

pub(super) use borrow::Borrow;
pub(super) use slot::{Denied, Exclusive, Shared};

use crate::pool::{Core, Node};
use crate::sync::Mutex;
use claims::{Claim, Claims};
use crossbeam::utils::CachePadded;
use pages::{Directory, PAGE, Pages};
use pass::Pass;
use slot::Slot;
use std::num::NonZeroU64;
use std::ops::Range;

/// What a handle holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Id {
    pub(crate) table: NonZeroU64,
    /// The index, above the generation. As two words, an id is passed in registers.
    pub(crate) key: u64,
}

impl Id {
    #[inline]
    fn new(table: NonZeroU64, index: u32, generation: u32) -> Self {
        Self { table, key: u64::from(index) << 32 | u64::from(generation) }
    }

    #[inline]
    pub(crate) fn index(self) -> u32 {
        (self.key >> 32) as u32
    }

    #[inline]
    pub(crate) fn generation(self) -> u32 {
        self.key as u32
    }
}

pub(crate) struct Table<T> {
    /// Tells this pool's handles from others'.
    pub(super) id: NonZeroU64,
    pages: Pages<T>,
    /// Padded, to keep it off the cache lines that every lookup reads.
    claims: CachePadded<Mutex<Claims>>,
}

impl<T> Table<T> {
    pub(super) fn new() -> Self {
        let claims = CachePadded::new(Mutex::new(Claims::default()));
        Self { id: unique::unique_across_forks(), pages: Pages::new(), claims }
    }

    #[inline(always)]
    fn directory(&self) -> &Directory<T> {
        self.pages.directory()
    }

    /// Covers every slot so far.
    #[inline]
    pub(crate) fn range(&self) -> Range<usize> {
        0..self.directory().len() * PAGE
    }

    #[inline(always)]
    fn slot(&self, id: Id) -> Result<&Slot<T>, Denied> {
        if id.table != self.id {
            return Err(Denied::WrongPool);
        }
        self.directory().slot_and_prefetch(id.index()).ok_or(Denied::Stale)
    }

    pub(super) fn contains(&self, id: Id) -> bool {
        self.slot(id).is_ok_and(|slot| slot.live_generation() == Some(id.generation()))
    }

    /// Puts an object into its pool's table, and gives its new handle. In a closed pool the object is
    /// destroyed instead, and the handle is stale.
    ///
    /// # Safety
    ///
    /// `core` is the node's. The caller has borrowed its pool, so there is no `shrink` meanwhile.
    #[inline]
    pub(super) unsafe fn issue(core: &Core<T>, node: Node<T>) -> Id {
        let table = core.handles().get_or_init(Self::new);
        let address = node.address();
        let filled = table.try_fill(node, |slot| slot.address() == address);
        let id = filled.unwrap_or_else(|node| table.fill_new_slot(node));
        // Either this sees the close, or the close's pass sees the handle: filling ends with a fence, and
        // a close suspends the cache, which makes one, before its pass.
        if core.is_closed() {
            drop(table.release(id));
        }
        id
    }

    /// Fills the slot, if `holds` says that the node's claim does, and it has a generation left.
    #[inline(always)]
    fn try_fill(&self, node: Node<T>, holds: impl FnOnce(&Slot<T>) -> bool) -> Result<Id, Node<T>> {
        let directory = self.directory();
        let place = node.slot.map(|claim| claim.get() - 1).and_then(|index| {
            let slot = directory.slot(index).filter(|slot| holds(slot))?;
            Some((index, slot.generation().checked_add(1)?, slot))
        });
        let Some((index, generation, slot)) = place else { return Err(node) };
        let page = index as usize / PAGE;
        // SAFETY: the node has the claim.
        directory.marks(page).mark_around(page, || unsafe { slot.fill(node, generation) });
        Ok(Id::new(self.id, index, generation))
    }

    #[cold]
    #[inline(never)]
    fn fill_new_slot(&self, mut node: Node<T>) -> Id {
        let claim = *node.slot.insert(self.claims.lock().claim(&self.pages));
        self.directory().note_address(claim.get() - 1, node.address().addr());
        self.try_fill(node, |_| true).unwrap_or_else(|_| unreachable!("a new claim is usable"))
    }

    /// Precedes the end of an object. It is the only use of the table that needs no borrow of the pool.
    ///
    /// # Safety
    ///
    /// The node at that address is in no slot, and never will be again.
    pub(crate) unsafe fn give_up(&self, claim: Claim, node: *mut ()) {
        self.claims.lock().give_up(&self.pages, claim, node);
    }

    /// Makes the handle stale. Gives its object, unless that is borrowed.
    #[inline]
    pub(super) fn release(&self, id: Id) -> Result<Option<Node<T>>, Denied> {
        self.slot(id)?.release(id.generation())
    }

    /// Like `release`, for each live handle in turn.
    pub(crate) fn release_all(&self) -> impl Iterator<Item = Option<Node<T>>> {
        self.pass(self.range()).filter_map(|(id, slot)| slot.release(id.generation()).ok())
    }

    /// Each handle that is live at its turn.
    pub(super) fn ids(&self) -> impl Iterator<Item = Id> {
        self.pass(self.range()).map(|(id, _)| id)
    }

    #[inline]
    fn pass(&self, range: Range<usize>) -> Pass<'_, T> {
        Pass::new(self, range)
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
    /// Meanwhile nothing uses the table but `give_up`, and no earlier borrow is used afterwards.
    pub(super) unsafe fn shrink(&self) {
        let mut claims = self.claims.lock();
        *claims = Claims::default();
        // SAFETY: the caller keeps out all but `give_up`, and the lock keeps out that.
        unsafe { self.pages.retain(|page| page.revoke_unfilled()) }
    }
}
