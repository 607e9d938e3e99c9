//! What an engine does with its table.

use super::slot::Slot;
use super::{Borrow, Denied, Exclusive, Id, Shared, Table};
use crate::engine::{Engine, Node};
use std::num::NonZeroU64;
use std::ops::Range;
use std::ptr;

impl<T> Engine<T> {
    #[inline]
    pub(super) fn table(&self) -> &Table<T> {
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
        self.table().fill(node)
    }

    /// Precedes the end of an object. It is the only use of the table that needs no borrow of the pool.
    pub(in crate::engine) fn give_up_slot(&self, node: &Node<T>) {
        if let Some(table) = node.claim.and_then(|_| self.table.get()) {
            table.give_up(node);
        }
    }

    /// Frees the pages that hold no object.
    ///
    /// # Safety
    ///
    /// Meanwhile nothing else uses the engine's handles, and no earlier borrow is used afterwards.
    pub(crate) unsafe fn shrink_table(&self) {
        if let Some(table) = self.table.get() {
            // SAFETY: as the caller promises.
            unsafe { table.shrink() }
        }
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.slot(id).is_ok_and(|slot| slot.live_generation() == Some(id.generation()))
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
        let borrow = |slot, id: Id| unsafe { Borrow::begin(self, slot, id.generation()) }.ok();
        self.pass(range).filter_map(move |(id, slot)| Some((id, borrow(slot, id)?)))
    }

    /// Makes the handle stale. Gives its object, unless that is borrowed.
    #[inline]
    pub(crate) fn release(&self, id: Id) -> Result<Option<Node<T>>, Denied> {
        self.slot(id)?.release(id.generation())
    }

    /// Releases every live handle, gives the unborrowed objects to `f`, and counts the handles.
    pub(crate) fn release_all(&self, mut f: impl FnMut(Node<T>)) -> usize {
        let pass = self.pass(self.slot_range());
        let released = pass.filter_map(|(id, slot)| slot.release(id.generation()).ok());
        released.map(|node| node.map(&mut f)).count()
    }

    #[inline(always)]
    pub(crate) fn borrow(&self, id: Id) -> Result<Borrow<'_, T, Shared>, Denied>
    where
        T: Sync,
    {
        // SAFETY: the slot is this engine's, and `T` is `Sync`.
        unsafe { Borrow::begin(self, self.slot(id)?, id.generation()) }
    }

    #[inline(always)]
    pub(crate) fn borrow_mut(&self, id: Id) -> Result<Borrow<'_, T, Exclusive>, Denied> {
        // SAFETY: the slot is this engine's, and the borrow is not `Shared`.
        unsafe { Borrow::begin(self, self.slot(id)?, id.generation()) }
    }
}
