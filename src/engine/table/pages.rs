//! Where slots are: in pages, which are in groups, which are on shelves that double in length.
//!
//! Pages and shelves are allocated when first needed, without a lock, and never move.

use super::marks::Marks;
use super::slot::Slot;
use crate::raw::OnceBox;
use crate::sync::{AtomicU64, capacity};
use std::{array, iter};

/// Slots in a page.
pub(super) const PAGE: usize = capacity(64, 2);
/// Pages in a group.
pub(super) const GROUP: usize = capacity(32, 2);
/// Enough for every `u32` index.
const SHELVES: usize = capacity(22, 3);

// Aligned, so that a busy slot shares its cache line with no other allocation.
#[repr(C, align(64))]
pub(super) struct Page<T> {
    pub(super) slots: [Slot<T>; PAGE],
    /// A bit for each slot that a node has the claim to, or that has had its last generation.
    pub(super) claimed: AtomicU64,
}

pub(super) struct Group<T> {
    pub(super) marks: Marks,
    pub(super) pages: [OnceBox<Page<T>>; GROUP],
}

pub(super) struct Pages<T> {
    /// Shelf `n` has `2ⁿ` groups.
    shelves: [OnceBox<Box<[Group<T>]>>; SHELVES],
    /// By group, the highest generation in any page that has been freed. New pages start above it,
    /// which keeps the old handles stale.
    floors: Vec<u32>,
}

/// The shelf of the group with this number, and its place there.
#[inline]
fn locate(group: usize) -> (usize, usize) {
    let shelf = (group + 1).ilog2() as usize;
    (shelf, group + 1 - (1 << shelf))
}

impl<T> Pages<T> {
    pub(super) fn new() -> Self {
        Self { shelves: array::from_fn(|_| OnceBox::new()), floors: Vec::new() }
    }

    /// The group of the page with this number.
    #[inline]
    pub(super) fn group(&self, page: usize) -> Option<&Group<T>> {
        let (shelf, place) = locate(page / GROUP);
        self.shelves.get(shelf)?.get()?.get(place)
    }

    #[inline]
    pub(super) fn group_and_page(&self, page: usize) -> Option<(&Group<T>, &Page<T>)> {
        let group = self.group(page)?;
        Some((group, group.pages[page % GROUP].get()?))
    }

    #[inline]
    pub(super) fn slot(&self, index: u32) -> Option<&Slot<T>> {
        let index = index as usize;
        Some(&self.group_and_page(index / PAGE)?.1.slots[index % PAGE])
    }

    /// Makes the page if it is missing. `None` if its group has no generations left.
    pub(super) fn page_or_new(&self, page: usize) -> Option<&Page<T>> {
        let floor = self.floors.get(page / GROUP).copied().unwrap_or(0);
        let (shelf, place) = locate(page / GROUP);
        let new_group = || Group { marks: Marks::new(), pages: array::from_fn(|_| OnceBox::new()) };
        let new_shelf = || iter::repeat_with(new_group).take(1 << shelf).collect();
        let new_page =
            || Page { slots: array::from_fn(|_| Slot::new(floor)), claimed: AtomicU64::new(0) };
        (floor < u32::MAX).then(|| {
            self.shelves[shelf].get_or_init(new_shelf)[place].pages[page % GROUP]
                .get_or_init(new_page)
        })
    }

    /// Frees the pages that fail the test, and the shelves that this empties. Gives one more than
    /// the highest page number left.
    pub(super) fn retain(&mut self, mut keep: impl FnMut(&Page<T>) -> bool) -> usize {
        let mut end = 0;
        for (level, shelf) in self.shelves.iter_mut().enumerate() {
            let end_before = end;
            let groups = shelf.get_mut().into_iter().flatten();
            for (number, group) in ((1 << level) - 1..).zip(groups) {
                for (at, place) in group.pages.iter_mut().enumerate() {
                    let Some(page) = place.get_mut() else { continue };
                    if keep(page) {
                        end = number * GROUP + at + 1;
                        continue;
                    }
                    self.floors.resize(self.floors.len().max(number + 1), 0);
                    let generations = page.slots.iter().map(Slot::generation);
                    self.floors[number] = generations.fold(self.floors[number], u32::max);
                    group.marks.unmark_if(at, || true);
                    *place = OnceBox::new();
                }
            }
            if end == end_before {
                *shelf = OnceBox::new();
            }
        }
        end
    }
}
