//! The objects that handles stand for.

mod borrow;
mod claims;
mod handles;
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

use super::Node;
use crate::raw::unique_across_forks;
use crate::sync::{RwLock, thread};
use claims::Claims;
use pages::{Directory, PAGE, Pages};
use slot::Slot;
use std::cell::UnsafeCell;
use std::num::NonZeroU64;
use std::ops::Range;

/// What a handle holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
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

/// Only `shrink` needs the cells exclusively. Its caller has the pool to itself, which keeps
/// out all but `give_up`, and `shrinking` keeps out that.
pub(super) struct Table<T> {
    /// Tells this pool's handles from others'.
    id: NonZeroU64,
    pages: UnsafeCell<Pages<T>>,
    claims: Apart<UnsafeCell<Claims>>,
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
            id: unique_across_forks(),
            pages: UnsafeCell::new(Pages::new()),
            claims: Apart(UnsafeCell::new(Claims::new())),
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
        unsafe { &*self.claims.0.get() }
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
        self.directory().slot_and_prefetch(id.index()).ok_or(Denied::Stale)
    }

    /// Puts the node into its slot, or a new one.
    #[inline]
    fn fill(&self, node: Node<T>) -> Id {
        let address = node.address();
        let filled = self.try_fill(node, |slot| slot.address() == address);
        filled.unwrap_or_else(|node| self.fill_new_slot(node))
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
        let page = index as usize / PAGE;
        let marks = directory.marks(page);
        // SAFETY: the node has the claim.
        unsafe { slot.fill(node, generation, || marks.mark(page)) };
        Ok(Id::new(self.id, index, generation))
    }

    #[cold]
    #[inline(never)]
    fn fill_new_slot(&self, mut node: Node<T>) -> Id {
        let claim = *node.claim.insert(self.claims().claim(self.pages()));
        self.directory().note_address(claim.index(), node.address().addr());
        self.try_fill(node, |_| true).unwrap_or_else(|_| unreachable!("a new claim is usable"))
    }

    fn give_up(&self, node: &Node<T>) {
        // If a shrink has the lock, that revokes the claim.
        if let Ok(_no_shrink) = self.shrinking.0.try_read() {
            self.claims().give_up(self.pages(), node);
        }
    }

    /// # Safety
    ///
    /// Meanwhile nothing uses the table but `give_up`, and no earlier borrow is used afterwards.
    unsafe fn shrink(&self) {
        loop {
            if let Ok(_shrinking) = self.shrinking.0.try_write() {
                // SAFETY: the caller and the lock keep out every reader.
                return unsafe { (*self.claims.0.get()).shrink(&mut *self.pages.get()) };
            }
            thread::yield_now();
        }
    }
}
