//! The objects that handles stand for.

mod borrow;
mod claims;
mod marks;
mod pages;
mod pass;
mod slot;
#[cfg(all(test, not(loom)))]
mod tests;
mod view;

pub(crate) use borrow::Borrow;
pub(super) use claims::Claim;
pub(crate) use slot::{Denied, Exclusive, Shared};
pub(crate) use view::View;

use super::{Engine, Node};
use crate::raw::unique_number;
use crate::sync::{RwLock, thread};
use claims::Claims;
use pages::{Directory, PAGE, Pages};
use slot::Slot;
use std::cell::UnsafeCell;
use std::num::NonZeroU64;
use std::ops::Range;
use std::ptr;

/// What a handle holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub(crate) table: NonZeroU64,
    pub(crate) index: u32,
    pub(crate) generation: u32,
}

/// Only `Engine::shrink_table` changes what is in the cells. It has the pool to itself, which keeps
/// out all but `give_up_slot`, and `shrinking` keeps out that.
pub(super) struct Table<T> {
    /// Tells this pool's handles from others'.
    id: NonZeroU64,
    pages: UnsafeCell<Pages<T>>,
    claims: UnsafeCell<Claims>,
    shrinking: Apart<RwLock<()>>,
}

/// Keeps a value that threads write off the cache lines that every lookup reads.
#[repr(align(64))]
struct Apart<V>(V);

// SAFETY: the cells are changed only while no other thread reads them.
unsafe impl<T> Sync for Table<T> where (Pages<T>, Claims): Send + Sync {}

impl<T> Table<T> {
    fn new() -> Self {
        Self {
            id: unique_number(),
            pages: UnsafeCell::new(Pages::new()),
            claims: UnsafeCell::new(Claims::new()),
            shrinking: Apart(RwLock::new(())),
        }
    }

    #[inline]
    fn pages(&self) -> &Pages<T> {
        // SAFETY: the caller has borrowed the pool or holds `shrinking`, so there is no shrink.
        unsafe { &*self.pages.get() }
    }

    #[inline]
    fn claims(&self) -> &Claims {
        // SAFETY: as in `pages`.
        unsafe { &*self.claims.get() }
    }

    #[inline(always)]
    fn directory(&self) -> &Directory<T> {
        self.pages().directory()
    }

    /// Covers every slot so far.
    #[inline]
    fn range(&self) -> Range<usize> {
        0..self.directory().len() * PAGE
    }

    #[inline(always)]
    fn slot(&self, id: Id) -> Result<&Slot<T>, Denied> {
        if id.table != self.id {
            return Err(Denied::WrongPool);
        }
        self.directory().slot_and_prefetch(id.index).ok_or(Denied::Stale)
    }

    /// Fills the slot, if `holds` says that the node's claim does, and it has a generation left.
    #[inline(always)]
    fn try_fill(&self, node: Node<T>, holds: impl FnOnce(&Slot<T>) -> bool) -> Result<Id, Node<T>> {
        let directory = self.directory();
        let place = node.claim.map(Claim::index).and_then(|index| {
            let slot = directory.slot(index).filter(|slot| holds(slot))?;
            Some((index, slot.generation().checked_add(1)?, slot))
        });
        let Some((index, generation, slot)) = place else { return Err(node) };
        // SAFETY: the node has the claim.
        unsafe { slot.fill(node, generation) };
        let page = index as usize / PAGE;
        directory.marks(page).mark(page);
        Ok(Id { table: self.id, index, generation })
    }

    #[cold]
    #[inline(never)]
    fn fill_new_slot(&self, mut node: Node<T>) -> Id {
        let claim = *node.claim.insert(self.claims().claim(self.pages()));
        self.directory().note_address(claim.index(), node.address().addr());
        self.try_fill(node, |_| true).unwrap_or_else(|_| unreachable!("a new claim is usable"))
    }
}

impl<T> Engine<T> {
    #[inline]
    fn table(&self) -> &Table<T> {
        self.table.get_or_init(Table::new)
    }

    /// What this engine's handles have as their `table`.
    #[inline]
    pub(crate) fn table_id(&self) -> NonZeroU64 {
        self.table().id
    }

    #[inline(always)]
    fn slot(&self, id: Id) -> Result<&Slot<T>, Denied> {
        self.table.get().ok_or(Denied::WrongPool)?.slot(id)
    }

    /// Puts an object of this engine's into its slot.
    #[inline]
    pub(crate) fn issue(&self, node: Node<T>) -> Id {
        assert!(ptr::eq(self, &*node.permit.engine), "the object is another pool's");
        let (table, address) = (self.table(), node.address());
        let filled = table.try_fill(node, |slot| slot.address() == address);
        filled.unwrap_or_else(|node| table.fill_new_slot(node))
    }

    /// Precedes the end of an object. It is the only use of the table that needs no borrow of the pool.
    pub(super) fn give_up_slot(&self, node: &Node<T>) {
        // If a shrink has the lock, that revokes the claim.
        if let Some(table) = node.claim.and_then(|_| self.table.get())
            && let Ok(_no_shrink) = table.shrinking.0.try_read()
        {
            table.claims().give_up(table.pages(), node);
        }
    }

    /// Frees the pages that hold no object.
    ///
    /// # Safety
    ///
    /// Meanwhile nothing else uses the engine's handles, and no earlier borrow is used afterwards.
    pub(crate) unsafe fn shrink_table(&self) {
        let Some(table) = self.table.get() else { return };
        loop {
            if let Ok(_shrinking) = table.shrinking.0.try_write() {
                // SAFETY: the caller and the lock keep out every reader.
                return unsafe { (*table.claims.get()).shrink(&mut *table.pages.get()) };
            }
            thread::yield_now();
        }
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.slot(id).is_ok_and(|slot| slot.is_live_as(id.generation))
    }

    /// The indexes that a pass must cover.
    pub(crate) fn slot_range(&self) -> Range<usize> {
        self.table.get().map_or(0..0, Table::range)
    }

    /// An index with about half of the range's handles on each side. `None` if it has few.
    #[cfg(feature = "rayon")]
    pub(crate) fn middle_slot(&self, range: Range<usize>) -> Option<usize> {
        self.table.get()?.middle(range)
    }

    #[inline]
    fn pass(&self, range: Range<usize>) -> impl Iterator<Item = (Id, &Slot<T>)> {
        self.table.get().map(|table| table.pass(range)).into_iter().flatten()
    }

    /// Each handle that is live at its turn.
    pub(crate) fn ids(&self) -> impl Iterator<Item = Id> {
        self.pass(self.slot_range()).map(|(id, _)| id)
    }

    /// Borrows each object in the range that is live and unborrowed at its turn.
    #[inline]
    pub(crate) fn borrow_each(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = (Id, Borrow<'_, T, Exclusive>)> {
        // SAFETY: the slot is this engine's, and the borrow is not `Shared`.
        let borrow = |slot, id: Id| unsafe { Borrow::begin(self, slot, id.generation) }.ok();
        self.pass(range).filter_map(move |(id, slot)| Some((id, borrow(slot, id)?)))
    }

    /// Makes the handle stale. Gives its object, unless that is borrowed.
    #[inline]
    pub(crate) fn release(&self, id: Id) -> Result<Option<Node<T>>, Denied> {
        self.slot(id)?.release(id.generation)
    }

    /// Releases every live handle, gives the unborrowed objects to `f`, and counts the handles.
    pub(crate) fn release_all(&self, mut f: impl FnMut(Node<T>)) -> usize {
        let pass = self.pass(self.slot_range());
        let released = pass.filter_map(|(id, slot)| slot.release(id.generation).ok());
        released.map(|node| node.map(&mut f)).count()
    }

    #[inline(always)]
    pub(crate) fn borrow(&self, id: Id) -> Result<Borrow<'_, T, Shared>, Denied>
    where
        T: Sync,
    {
        // SAFETY: the slot is this engine's, and `T` is `Sync`.
        unsafe { Borrow::begin(self, self.slot(id)?, id.generation) }
    }

    #[inline(always)]
    pub(crate) fn borrow_mut(&self, id: Id) -> Result<Borrow<'_, T, Exclusive>, Denied> {
        // SAFETY: the slot is this engine's, and the borrow is not `Shared`.
        unsafe { Borrow::begin(self, self.slot(id)?, id.generation) }
    }
}
