//! Memory for many values of one layout, side by side. Its owner keeps it under a lock.
//!
//! A pass over a game's entities is several times as fast when they lie in order, so values are not
//! boxed one by one. They get *cells* in *chunks*, and a chunk is freed with its last cell. Chunks grow
//! with the number of values, so the first few, like all large ones, have an allocation each.

use super::cell::Shape;
use crate::sync::capacity;
use std::alloc::{self, Layout};
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;

/// As many as a chunk's word has bits for, and as a page of handles has slots.
const MAX_CELLS: usize = capacity(u64::BITS as usize, 2);
/// One value that outlives its neighbours keeps its whole chunk, so that must not be much.
const MAX_CHUNK_BYTES: usize = 16 << 10;
/// A new chunk has a cell for every so many values, which bounds the share of unused cells.
const GROWTH: usize = capacity(8, 2);

// A chunk's word has a bit for each cell.
const _: () = assert!(MAX_CELLS <= u64::BITS as usize);

/// Dropping it leaks the chunks whose cells have not all been freed.
pub(super) struct Chunks {
    cell: Shape,
    cells_in_use: usize,
    /// By where they start.
    chunks: BTreeMap<NonNull<u8>, Chunk>,
    /// Those that have a free cell.
    with_space: BTreeSet<NonNull<u8>>,
}

// SAFETY: it owns the memory that it points to, and never reads it.
unsafe impl Send for Chunks {}

struct Chunk {
    cells: usize,
    /// A bit for each cell.
    used: u64,
}

impl Chunks {
    pub(super) fn new(cell: Shape) -> Self {
        Self { cell, cells_in_use: 0, chunks: BTreeMap::new(), with_space: BTreeSet::new() }
    }

    pub(super) fn cell(&self) -> Shape {
        self.cell
    }

    fn layout(&self, cells: usize) -> Layout {
        Layout::from_size_align(cells * self.cell.size(), self.cell.align()).expect("it is small")
    }

    /// Uninitialized memory for one value.
    pub(super) fn allocate(&mut self) -> NonNull<u8> {
        self.cells_in_use += 1;
        let start = match self.with_space.first() {
            Some(&start) => start,
            None => {
                let fit = (self.cells_in_use / GROWTH).min(MAX_CHUNK_BYTES / self.cell.size());
                // Powers of two make full chunks begin where pages of handles do.
                let cells = 1 << fit.clamp(1, MAX_CELLS).ilog2();
                // SAFETY: a cell is not zero-sized.
                let start = NonNull::new(unsafe { alloc::alloc(self.layout(cells)) })
                    .unwrap_or_else(|| alloc::handle_alloc_error(self.layout(cells)));
                if cells == 1 {
                    return start;
                }
                self.chunks.insert(start, Chunk { cells, used: 0 });
                self.with_space.insert(start);
                start
            }
        };
        let chunk = self.chunks.get_mut(&start).expect("it has space, so it is there");
        let at = chunk.used.trailing_ones() as usize;
        chunk.used |= 1 << at;
        if chunk.used.count_ones() as usize == chunk.cells {
            self.with_space.remove(&start);
        }
        // SAFETY: the chunk had a free cell, so its lowest is within it.
        unsafe { start.add(at * self.cell.size()) }
    }

    /// # Safety
    ///
    /// The cell is from this `allocate`, and is not used again.
    pub(super) unsafe fn free(&mut self, cell: NonNull<u8>) {
        self.cells_in_use -= 1;
        // A cell that is in no chunk has an allocation of its own.
        let (mut start, mut cells) = (cell, 1);
        if let Some((&below, chunk)) = self.chunks.range_mut(..=cell).next_back()
            && let at = (cell.addr().get() - below.addr().get()) / self.cell.size()
            && at < chunk.cells
        {
            chunk.used &= !(1 << at);
            if chunk.used != 0 {
                self.with_space.insert(below);
                return;
            }
            (start, cells) = (below, chunk.cells);
            self.chunks.remove(&start);
            self.with_space.remove(&start);
        }
        // SAFETY: this is a chunk with no cell in use, or else a cell that is in no chunk and so has an
        // allocation of its own.
        unsafe { alloc::dealloc(start.as_ptr(), self.layout(cells)) }
    }
}
