//! Access to live objects that no slot counts, for a caller that has the pool to itself.

use super::pass::Step;
use super::slot::Slot;
use super::{Id, Table};
use crate::pool::{Core, Pooled};
use crate::unwind::Deferred;
use std::marker::PhantomData;
use std::ops::Range;

/// Enough that one page more or less matters little.
const PAGES_PER_PART: usize = 16;

/// The sole access to the live objects in a range of slots.
///
/// Owned guards may return meanwhile, but their objects are in no slot. Nothing fills a slot, so one
/// that a pass finds live stays so until this view releases it.
pub(in crate::handle) struct View<'a, T> {
    core: &'a Core<T>,
    table: &'a Table<T>,
    range: Range<usize>,
    objects: PhantomData<&'a mut T>,
}

impl<'a, T> View<'a, T> {
    /// # Safety
    ///
    /// Throughout `'a` nothing else uses the pool's handles, or any borrow made through them.
    #[inline]
    pub(in crate::handle) unsafe fn new(core: &'a Core<T>) -> Self {
        let table = core.handles().get_or_init(Table::new);
        Self { core, table, range: table.range(), objects: PhantomData }
    }

    pub(in crate::handle) fn reborrow(&mut self) -> View<'_, T> {
        View { range: self.range.clone(), ..*self }
    }

    pub(in crate::handle) fn len(&self) -> usize {
        self.table.pass(self.range.clone()).count()
    }

    #[inline]
    fn find(&self, id: Id) -> Option<*mut T> {
        let slot = self.table.slot(id).ok()?;
        (self.range.contains(&(id.index() as usize))
            && slot.live_generation() == Some(id.generation()))
        .then(|| slot.value())
    }

    #[inline]
    pub(in crate::handle) fn get(&self, id: Id) -> Option<&T> {
        // SAFETY: the object is live and in this view, which is borrowed for as long.
        self.find(id).map(|value| unsafe { &*value })
    }

    #[inline]
    pub(in crate::handle) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        // SAFETY: as in `get`, and exclusively.
        self.find(id).map(|value| unsafe { &mut *value })
    }

    #[inline]
    fn slots(&self) -> impl Iterator<Item = (Id, &'a Slot<T>)> + use<'a, T> {
        self.table.pass(self.range.clone())
    }

    #[inline]
    pub(in crate::handle) fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        // The closure holds this, so that the iterator is `Send` only if `&T` is.
        let shares = PhantomData::<&T>;
        self.slots().map(move |(id, slot)| {
            let _shares = shares;
            // SAFETY: as in `get`.
            (id, unsafe { &*slot.value() })
        })
    }

    #[inline]
    pub(in crate::handle) fn iter_mut(&mut self) -> impl Iterator<Item = (Id, &mut T)> {
        // SAFETY: as in `get_mut`, and a pass meets each slot once.
        self.slots().map(|(id, slot)| (id, unsafe { &mut *slot.value() }))
    }

    // One copy of the loop, into which the compiler then inlines `keep`.
    #[inline(never)]
    pub(in crate::handle) fn retain(&mut self, mut keep: impl FnMut(Id, &mut T) -> bool) {
        let mut panics = Deferred::default();
        for (id, slot) in self.slots() {
            // SAFETY: as in `iter_mut`.
            if !keep(id, unsafe { &mut *slot.value() }) {
                // SAFETY: the slot is live and in this view, and `keep` is done with its object.
                let node = unsafe { slot.release_exclusive() };
                panics.run(|| drop(Pooled::new(self.core, node)));
            }
        }
        panics.resume();
    }

    /// Gives up the slots below `index`, or all if there is none.
    fn split_off_front(&mut self, index: Option<usize>) -> Self {
        let middle = index.unwrap_or(self.range.end).clamp(self.range.start, self.range.end);
        let front = Self { range: self.range.start..middle, ..*self };
        self.range.start = middle;
        front
    }

    /// At most so many parts, none of them empty.
    pub(in crate::handle) fn into_parts(mut self, parts: usize) -> impl Iterator<Item = Self> {
        // Counting objects costs half as much as a pass, and on one thread. So many go by the page.
        let pages = self.table.pass(self.range.clone()).cuts(Step::Page).count();
        let (step, mut steps) = if pages / PAGES_PER_PART >= parts {
            (Step::Page, pages)
        } else {
            (Step::Slot, self.len())
        };
        (1..=parts.min(steps)).rev().map(move |parts_left| {
            let share = steps / parts_left;
            steps -= share;
            self.split_off_front(self.table.pass(self.range.clone()).cuts(step).nth(share))
        })
    }

    /// Two parts of about the same length, or one if it is short.
    #[cfg(feature = "rayon")]
    pub(in crate::handle) fn halve(mut self) -> (Self, Option<Self>) {
        let middle = self.table.middle(self.range.clone());
        (self.split_off_front(middle), middle.map(|_| self))
    }
}
