//! Memory for many values of one layout, side by side.
//!
//! ```text
//! chunk: [ cell | cell | cell | header ]
//! offset:   3      2      1
//! ```
//!
//! A chunk is freed with its last cell. Chunks grow with the number of values, and the first few
//! values, like all large ones, get an allocation each. A thread takes cells from the chunks of its
//! own lane, so that cores do not prefetch each other's. Nothing here waits.

mod chunk;
mod lane;

use super::{OnceBox, own_first};
use crate::sync::capacity;
use lane::Lane;
use std::alloc::{self, Layout};
use std::array;
use std::ptr::NonNull;

const LANES: usize = capacity(8, 1);
const MAX_CELLS: usize = capacity(usize::BITS as usize, 2);
const MAX_CHUNK_BYTES: usize = 16 << 10;
/// A new chunk has a cell for every so many values that exist.
const GROWTH: usize = capacity(8, 2);

/// Dropping it leaks the chunks whose cells have not all been freed.
pub(crate) struct Chunks {
    cell: Layout,
    lanes: OnceBox<[Lane; LANES]>,
}

/// Uninitialized memory for one value.
#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub(crate) start: NonNull<u8>,
    pub(crate) offset: Offset,
}

/// How many cells ahead the chunk's header lies. Zero if the cell is an allocation of its own.
#[derive(Clone, Copy)]
pub(crate) struct Offset(u8);

impl Chunks {
    /// Each cell begins a cache line, so that two threads' values never share one.
    pub(crate) const LINE: usize = 64;

    /// For values of type `V`, which is not zero-sized.
    pub(crate) fn of<V>() -> Self {
        const { assert!(size_of::<V>() > 0) };
        let cell =
            Layout::new::<V>().align_to(Self::LINE).expect("a type is far below the size limit");
        Self { cell: cell.pad_to_align(), lanes: OnceBox::new() }
    }

    /// `values` is about how many there are.
    pub(crate) fn allocate(&self, values: usize) -> Cell {
        let cells = (values / GROWTH).min(MAX_CELLS).min(MAX_CHUNK_BYTES / self.cell.size());
        // Powers of two make full chunks begin where pages of handle slots do.
        let cells = 1 << cells.max(1).ilog2();
        let from_chunk = (cells > 1).then(|| {
            let lanes = self.lanes.get_or_init(|| array::from_fn(|_| Lane::new()));
            // SAFETY: the layout never changes, and `cells` is within its bounds.
            let allocate = |lane: &Lane| unsafe { lane.try_allocate(self.cell, cells) };
            own_first(lanes).find_map(allocate)
        });
        from_chunk
            .flatten()
            .unwrap_or_else(|| Cell { start: allocate(self.cell), offset: Offset(0) })
    }

    /// # Safety
    ///
    /// The cell is from this `allocate`, and is not used again.
    pub(crate) unsafe fn free(&self, cell: Cell) {
        // SAFETY: the offset says where the cell came from, and `self` keeps its lane alive.
        unsafe {
            match cell.offset {
                Offset(0) => alloc::dealloc(cell.start.as_ptr(), self.cell),
                _ => Lane::free(cell, self.cell),
            }
        }
    }
}

fn allocate(layout: Layout) -> NonNull<u8> {
    // SAFETY: every layout here holds a cell, which is not zero-sized.
    NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
}
