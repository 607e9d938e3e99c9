//! Memory for many values of one layout, side by side. Its owner keeps it under a lock.
//!
//! A pass over a game's entities is several times as fast when they lie in order, so values are not
//! boxed one by one. They get *cells* in *chunks*, and a chunk is freed with its last cell. Chunks grow
//! with the number of values, so the first few, like all large ones, have a chunk each.
//!
//! ```text
//! | lead | cell | cell | cell | cell | footer |
//! ```
//!
//! The *lead* makes the first cell begin a cache line. To ask the allocator for that costs glibc several times as much
//! as the allocation. The footer says which cells are used, and links the chunks that have a free one.

use super::cell::{LINE, Shape};
use crate::sync::capacity;
use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// As many as a footer's word has bits for, and as a page of handles has slots.
const MAX_CELLS: usize = capacity(u64::BITS as usize, 2);
/// One value that outlives its neighbours keeps its whole chunk, so that must not be much.
const MAX_CHUNK_BYTES: usize = 16 << 10;
/// A new chunk has a cell for every so many values, which bounds the share of unused cells.
const GROWTH: usize = capacity(8, 2);

// A footer's word has a bit for each cell, and a cell's size keeps the footer aligned.
const _: () = assert!(MAX_CELLS <= u64::BITS as usize && LINE.is_multiple_of(align_of::<Footer>()));

/// Dropping it leaks the chunks whose cells have not all been freed.
pub(super) struct Chunks {
    cell: Shape,
    cells_in_use: usize,
    /// The first of the chunks that have a free cell.
    with_space: Link,
}

// SAFETY: it owns the chunks, and never reads their cells.
unsafe impl Send for Chunks {}

type Link = Option<NonNull<Footer>>;

struct Footer {
    /// A bit for each cell that is free. The last cell has the lowest.
    free: u64,
    /// Its neighbours in `with_space`, while it is there.
    previous: Link,
    next: Link,
    cells: u8,
    lead: u8,
}

impl Footer {
    fn all_free(cells: u8) -> u64 {
        u64::MAX >> (u64::BITS - u32::from(cells))
    }
}

/// How many cells lie between a cell and its chunk's footer.
#[derive(Clone, Copy)]
pub(super) struct Place(u8);

impl Chunks {
    pub(super) fn new(cell: Shape) -> Self {
        Self { cell, cells_in_use: 0, with_space: None }
    }

    pub(super) fn cell(&self) -> Shape {
        self.cell
    }

    /// Uninitialized memory for one value.
    #[inline]
    pub(super) fn allocate(&mut self) -> (NonNull<u8>, Place) {
        self.cells_in_use += 1;
        let footer = match self.with_space {
            Some(footer) => footer,
            None => self.add_chunk(),
        };
        // SAFETY: a chunk in `with_space` has a footer, and a free cell at that distance from it.
        unsafe {
            let free = &mut (*footer.as_ptr()).free;
            // The highest bit, so that cells are used in order of address.
            let place = free.ilog2();
            *free ^= 1 << place;
            if *free == 0 {
                self.unlink(footer);
            }
            (footer.cast::<u8>().sub((place as usize + 1) * self.cell.size()), Place(place as u8))
        }
    }

    /// # Safety
    ///
    /// The cell and its place are from this `allocate`, and the cell is not used again.
    #[inline]
    pub(super) unsafe fn free(&mut self, cell: NonNull<u8>, Place(place): Place) {
        self.cells_in_use -= 1;
        // SAFETY: the footer is that far from the cell, and the chunk is in `with_space` unless it was full.
        unsafe {
            let footer = cell.add((usize::from(place) + 1) * self.cell.size()).cast::<Footer>();
            let Footer { free, cells, .. } = &mut *footer.as_ptr();
            let was_full = *free == 0;
            *free |= 1 << place;
            let is_empty = *free == Footer::all_free(*cells);
            if was_full {
                self.link(footer);
            }
            if is_empty {
                self.remove_chunk(footer);
            }
        }
    }

    fn layout(&self, cells: u8) -> Layout {
        let size = usize::from(cells) * self.cell.size() + size_of::<Footer>();
        let layout = if self.cell.align() == LINE {
            Layout::from_size_align(size + LINE - align_of::<Footer>(), align_of::<Footer>())
        } else {
            Layout::from_size_align(size, self.cell.align())
        };
        layout.expect("a type is far below the size limit")
    }

    fn add_chunk(&mut self) -> NonNull<Footer> {
        let fit = (self.cells_in_use / GROWTH).min(MAX_CHUNK_BYTES / self.cell.size());
        // Powers of two make full chunks begin where pages of handles do.
        let cells = 1 << fit.clamp(1, MAX_CELLS).ilog2();
        let layout = self.layout(cells);
        // SAFETY: the layout is not zero-sized.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        let lead = start.addr().get().wrapping_neg() % LINE;
        let free = Footer::all_free(cells);
        // SAFETY: the layout has room for the longest lead that its alignment allows, the cells and the footer.
        unsafe {
            let footer = start.add(lead + usize::from(cells) * self.cell.size()).cast();
            footer.write(Footer { free, previous: None, next: None, cells, lead: lead as u8 });
            self.link(footer);
            footer
        }
    }

    /// # Safety
    ///
    /// The chunk is in `with_space`, and none of its cells is in use.
    unsafe fn remove_chunk(&mut self, footer: NonNull<Footer>) {
        // SAFETY: as the caller promises, and `add_chunk` allocated it there and with that layout.
        unsafe {
            self.unlink(footer);
            let Footer { cells, lead, .. } = footer.read();
            let length = usize::from(lead) + usize::from(cells) * self.cell.size();
            alloc::dealloc(footer.cast::<u8>().sub(length).as_ptr(), self.layout(cells));
        }
    }

    /// # Safety
    ///
    /// The chunk is one of these, and is not in `with_space`.
    unsafe fn link(&mut self, mut footer: NonNull<Footer>) {
        let next = self.with_space.replace(footer);
        // SAFETY: each is a different footer, and `&mut self` gives access to them all.
        unsafe {
            footer.as_mut().previous = None;
            footer.as_mut().next = next;
            if let Some(mut next) = next {
                next.as_mut().previous = Some(footer);
            }
        }
    }

    /// # Safety
    ///
    /// The chunk is in `with_space`.
    unsafe fn unlink(&mut self, footer: NonNull<Footer>) {
        // SAFETY: as in `link`.
        unsafe {
            let Footer { previous, next, .. } = footer.read();
            match previous {
                Some(mut previous) => previous.as_mut().next = next,
                None => self.with_space = next,
            }
            if let Some(mut next) = next {
                next.as_mut().previous = previous;
            }
        }
    }
}
