//! Walking over the live slots in a range of indexes.

use super::pages::{Directory, PAGE};
use super::prefetch::prefetch;
use super::slot::Slot;
use super::{Id, Table};
use std::ops::Range;

/// A pass prefetches the node this many slots ahead.
const AHEAD: usize = 8;

/// Yields each slot that is live at its turn, with its handle.
pub(super) struct Pass<'a, T> {
    /// What is left of the present page.
    run: Run<'a, T>,
    table: &'a Table<T>,
    /// The indexes beyond that page.
    rest: Range<usize>,
}

/// Slots that lie side by side.
struct Run<'a, T> {
    slots: &'a [Slot<T>],
    /// The index of the first.
    start: usize,
}

impl<'a, T> Run<'a, T> {
    /// What the range has of its first page with an object. It unmarks the empty ones before that.
    #[inline(never)]
    fn first(directory: &'a Directory<T>, range: Range<usize>) -> Option<Self> {
        let mut pages = pages_of(&range);
        loop {
            let number = directory.first_marked(pages.clone())?;
            pages.start = number + 1;
            // A mark orders nothing. If the page is not in sight, its handles are newer than the pass.
            let Some(page) = directory.page(number) else { continue };
            let is_empty = || !page.slots.iter().any(Slot::owns_object);
            if is_empty() {
                directory.marks(number).unmark_if(number, is_empty);
                continue;
            }
            directory.prefetch_page(number + 1, AHEAD);
            let first = number * PAGE;
            let (start, end) = (range.start.max(first), range.end.min(first + PAGE));
            return Some(Run { slots: &page.slots[start - first..end - first], start });
        }
    }
}

fn pages_of(slots: &Range<usize>) -> Range<usize> {
    if slots.is_empty() { 0..0 } else { slots.start / PAGE..slots.end.div_ceil(PAGE) }
}

impl<'a, T> Pass<'a, T> {
    #[inline]
    pub(super) fn new(table: &'a Table<T>, range: Range<usize>) -> Self {
        Self { run: Run { slots: &[], start: 0 }, table, rest: range }
    }

    /// For a pass that has not begun. See `Table::middle`.
    #[cfg(feature = "rayon")]
    pub(super) fn middle(mut self) -> Option<usize> {
        let (pages, all) = (self.table.directory(), pages_of(&self.rest));
        let after = |page: &usize| pages.first_marked(page + 1..all.end);
        let marked = || std::iter::successors(pages.first_marked(all.clone()), after);
        match marked().count() / 2 {
            0 => {
                let half = Self::new(self.table, self.rest.clone()).count() / 2;
                self.nth(half).filter(|_| half > 0).map(|(id, _)| id.index() as usize)
            }
            half => marked().nth(half).map(|page| page * PAGE),
        }
    }

    /// Moves on to the next page.
    #[inline]
    fn turn(&mut self) -> Option<()> {
        let rest = self.rest.clone();
        self.rest.start = rest.end;
        self.run.slots = &[];
        self.run = Run::first(self.table.directory(), rest)?;
        self.rest.start = self.run.start + self.run.slots.len();
        Some(())
    }
}

impl<'a, T> Iterator for Pass<'a, T> {
    type Item = (Id, &'a Slot<T>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            while let [slot, slots @ ..] = self.run.slots {
                // Once objects have been destroyed and replaced, nodes are no longer in slot order.
                slots.get(AHEAD).inspect(|ahead| prefetch(ahead.address().addr()));
                let index = self.run.start as u32;
                self.run = Run { slots, start: self.run.start + 1 };
                if let Some(generation) = slot.live_generation() {
                    return Some((Id::new(self.table.id, index, generation), slot));
                }
            }
            self.turn()?;
        }
    }
}
