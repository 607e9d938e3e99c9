//! Walking over the live slots in a range of indexes.

use super::id::Id;
use super::pages::{Directory, PAGE, Pages};
use super::prefetch::prefetch;
use super::slot::Slot;
use std::num::NonZeroU64;
use std::ops::Range;

/// A pass prefetches the node this many slots ahead.
const AHEAD: usize = 8;

/// Yields each slot that is live at its turn, with its handle.
pub(crate) struct Pass<'a> {
    /// What is left of the present page.
    run: Run<'a>,
    pages: &'a Pages,
    table: NonZeroU64,
    /// How far before its node's address an object begins.
    header_offset: usize,
    /// The indexes beyond that page.
    rest: Range<usize>,
}

/// Slots that lie side by side.
struct Run<'a> {
    slots: &'a [Slot],
    /// The index of the first.
    start: usize,
}

impl<'a> Run<'a> {
    /// What the range has of its first page with an object. It unmarks the empty ones before that.
    #[inline(never)]
    fn first(directory: &'a Directory, range: Range<usize>) -> Option<Self> {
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

impl<'a> Pass<'a> {
    #[inline]
    pub(super) fn new(pages: &'a Pages, table: NonZeroU64, range: Range<usize>) -> Self {
        let header_offset = pages.directory().cell().header_offset();
        Self { run: Run { slots: &[], start: 0 }, pages, table, header_offset, rest: range }
    }

    /// For a pass that has not begun. See `Table::middle`.
    #[cfg(feature = "rayon")]
    pub(super) fn middle(mut self) -> Option<usize> {
        let (pages, all) = (self.pages.directory(), pages_of(&self.rest));
        let after = |page: &usize| pages.first_marked(page + 1..all.end);
        let marked = || std::iter::successors(pages.first_marked(all.clone()), after);
        match marked().count() / 2 {
            0 => {
                let half = Self::new(self.pages, self.table, self.rest.clone()).count() / 2;
                self.nth(half).filter(|_| half > 0).map(|(id, _)| id.index() as usize)
            }
            half => marked().nth(half).map(|page| page * PAGE),
        }
    }

    #[inline]
    fn next_page(&mut self) -> Option<()> {
        let rest = self.rest.clone();
        self.rest.start = rest.end;
        self.run.slots = &[];
        self.run = Run::first(self.pages.directory(), rest)?;
        self.rest.start = self.run.start + self.run.slots.len();
        Some(())
    }
}

impl<'a> Iterator for Pass<'a> {
    type Item = (Id, &'a Slot);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            while let [slot, slots @ ..] = self.run.slots {
                // Once objects have been destroyed and replaced, nodes are no longer in slot order.
                if let Some(ahead) = slots.get(AHEAD) {
                    let node = ahead.address().map_or(0, |node| node.addr().get());
                    prefetch(node.wrapping_sub(self.header_offset));
                }
                let index = self.run.start as u32;
                self.run = Run { slots, start: self.run.start + 1 };
                if let Some(generation) = slot.live_generation() {
                    return Some((Id::new(self.table, index, generation), slot));
                }
            }
            self.next_page()?;
        }
    }
}
