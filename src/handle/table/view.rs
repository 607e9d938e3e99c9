//! Access to live objects that no slot counts, for a caller that has the pool to itself.

use super::pass::Step;
use super::slot::Slot;
use super::{Id, Table};
use crate::pool::Core;
use crate::threads::Who;
use crate::unwind::Deferred;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr;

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
    /// Whose magazine gets what it releases. It is exclusive only in a view of all the slots.
    who: Who,
    objects: PhantomData<&'a mut T>,
}

impl<'a, T> View<'a, T> {
    /// # Safety
    ///
    /// The caller has the pool by `&mut` for `'a`.
    #[inline]
    pub(in crate::handle) unsafe fn new(core: &'a Core<T>) -> Self {
        let table = core.handles().get_or_init(Table::new);
        // SAFETY: as the caller promises. Parts, which run side by side, do not inherit it.
        let who = unsafe { Who::exclusive() };
        Self { core, table, range: table.range(), who, objects: PhantomData }
    }

    /// All of it as one part, which can be divided among threads.
    fn as_part(&mut self) -> View<'_, T> {
        View { range: self.range.clone(), who: Who::THREAD, ..*self }
    }

    pub(in crate::handle) fn len(&self) -> usize {
        self.table.pass(self.range.clone()).count()
    }

    #[inline]
    fn find(&self, id: Id) -> Option<&'a Slot<T>> {
        let slot = self.table.slot(id).ok()?;
        (self.range.contains(&(id.index() as usize))
            && slot.live_generation() == Some(id.generation()))
        .then_some(slot)
    }

    #[inline]
    pub(in crate::handle) fn get(&self, id: Id) -> Option<&T> {
        // SAFETY: the object is live and in this view, which is borrowed for as long.
        self.find(id).map(|slot| unsafe { &*slot.value() })
    }

    #[inline]
    pub(in crate::handle) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        // SAFETY: as in `get`, and exclusively.
        self.find(id).map(|slot| unsafe { &mut *slot.value() })
    }

    #[inline]
    pub(in crate::handle) fn get_disjoint_mut<const N: usize>(
        &mut self,
        ids: [Id; N],
    ) -> Option<[&mut T; N]> {
        let mut values = [ptr::null_mut(); N];
        for (at, id) in ids.into_iter().enumerate() {
            let is_new = |value: &*mut T| !values[..at].contains(value);
            values[at] = Some(self.find(id)?.value()).filter(is_new)?;
        }
        // SAFETY: as in `get_mut`, and no two are the same.
        Some(values.map(|value| unsafe { &mut *value }))
    }

    #[inline(always)]
    pub(in crate::handle) fn release(&mut self, id: Id) -> bool {
        let Some(slot) = self.find(id) else { return false };
        // SAFETY: the slot is live and in this view, which has lent nothing.
        self.core.return_as(self.who, unsafe { slot.release_exclusive() });
        true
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
                panics.run(|| self.core.return_as(self.who, node));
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
    pub(in crate::handle) fn parts(&mut self, parts: usize) -> impl Iterator<Item = View<'_, T>> {
        // Counting objects costs half as much as a pass, and on one thread. So many go by the page.
        let pages = self.table.pass(self.range.clone()).cuts(Step::Page).count();
        let (step, mut steps) = if pages / PAGES_PER_PART >= parts {
            (Step::Page, pages)
        } else {
            (Step::Slot, self.len())
        };
        let mut rest = self.as_part();
        (1..=parts.min(steps)).rev().map(move |parts_left| {
            let share = steps / parts_left;
            steps -= share;
            rest.split_off_front(rest.table.pass(rest.range.clone()).cuts(step).nth(share))
        })
    }

    /// Like `retain`. If the workers released, the order of the idle objects would depend on their timing,
    /// and so would every later handle. So they only note what is refused, and this thread releases that.
    #[cfg(feature = "rayon")]
    pub(in crate::handle) fn par_retain(&mut self, keep: impl Fn(Id, &mut T) -> bool + Sync)
    where
        T: Send,
    {
        use rayon::iter::{ParallelIterator, split};
        let directory = self.table.directory();
        let parts = split(self.as_part(), |mut part| {
            let middle = part.table.middle(part.range.clone());
            (part.split_off_front(middle), middle.map(|_| part))
        });
        let judge = |mut part: View<'_, T>| {
            for (id, object) in part.iter_mut() {
                if !keep(id, object) {
                    directory.refuse(id.index());
                }
            }
        };
        let judged = crate::unwind::catch(|| parts.for_each(judge));
        let mut panics = Deferred::default();
        directory.take_refused(|slot| {
            // SAFETY: a part of this view found the slot live, and rayon has joined all of them.
            let node = unsafe { slot.release_exclusive() };
            panics.run(|| self.core.return_as(self.who, node));
        });
        judged.unwrap_or_else(|payload| std::panic::resume_unwind(payload));
        panics.resume();
    }
}
