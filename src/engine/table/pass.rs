//! Walking over the live slots in a range of indexes.

use super::pages::{Directory, PAGE};
use super::slot::Slot;
use super::{Id, Table};
use crate::raw::prefetch;
use std::iter;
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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Slot,
    Page,
}

/// Slots that lie side by side.
struct Run<'a, T> {
    slots: &'a [Slot<T>],
    /// The index of the first.
    start: usize,
}

impl<T> Run<'_, T> {
    fn live(&self) -> usize {
        self.slots.iter().filter_map(Slot::live_generation).count()
    }
}

impl<T> Directory<T> {
    /// The number of the first marked page in the range.
    #[inline]
    fn first_marked(&self, Range { start: mut page, end }: Range<usize>) -> Option<usize> {
        while page < end {
            match self.marks(page).unmarked_from(page) {
                0 => return Some(page),
                skip => page += skip,
            }
        }
        None
    }

    /// What the range has of its first page with an object. It unmarks the empty ones before that.
    #[inline(never)]
    fn first_run(&self, range: Range<usize>) -> Option<Run<'_, T>> {
        let mut pages = pages_of(&range);
        loop {
            let number = self.first_marked(pages.clone())?;
            pages.start = number + 1;
            // A mark orders nothing. If the page is not in sight, its handles are newer than the pass.
            let Some(page) = self.page(number) else { continue };
            let is_empty = || !page.slots.iter().any(Slot::owns_object);
            if is_empty() {
                self.marks(number).unmark_if(number, is_empty);
                continue;
            }
            let first = number * PAGE;
            let (start, end) = (range.start.max(first), range.end.min(first + PAGE));
            return Some(Run { slots: &page.slots[start - first..end - first], start });
        }
    }
}

fn pages_of(slots: &Range<usize>) -> Range<usize> {
    if slots.is_empty() { 0..0 } else { slots.start / PAGE..slots.end.div_ceil(PAGE) }
}

impl<T> Table<T> {
    #[inline]
    pub(super) fn pass(&self, range: Range<usize>) -> Pass<'_, T> {
        Pass { run: Run { slots: &[], start: 0 }, table: self, rest: range }
    }

    /// Where the range can be cut: at each live slot, or only at the first of each page.
    pub(super) fn cuts(&self, range: Range<usize>, step: Step) -> impl Iterator<Item = usize> {
        let mut pass = self.pass(range);
        iter::from_fn(move || {
            let (id, _) = pass.next()?;
            if step == Step::Page {
                pass.run.slots = &[];
            }
            Some(id.index() as usize)
        })
    }

    /// An index with about half of the range's live slots on each side. `None` if it has few.
    #[cfg(feature = "rayon")]
    pub(super) fn middle(&self, range: Range<usize>) -> Option<usize> {
        let (pages, all) = (self.directory(), pages_of(&range));
        let after = |page: &usize| pages.first_marked(page + 1..all.end);
        let marked = || iter::successors(pages.first_marked(all.clone()), after);
        match marked().count() / 2 {
            0 => {
                let half = self.pass(range.clone()).count() / 2;
                self.cuts(range, Step::Slot).nth(half).filter(|_| half > 0)
            }
            half => marked().nth(half).map(|page| page * PAGE),
        }
    }
}

impl<T> Pass<'_, T> {
    /// Moves on to the next page.
    #[inline]
    fn turn(&mut self) -> Option<()> {
        let rest = self.rest.clone();
        self.rest.start = rest.end;
        self.run.slots = &[];
        self.run = self.table.directory().first_run(rest)?;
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

    fn count(mut self) -> usize {
        self.run.live() + iter::from_fn(|| self.turn().map(|()| self.run.live())).sum::<usize>()
    }
}
