//! A chunk's header, and the list of a lane's chunks that have a free cell.
//!
//! Only the holder of the lane uses these. They are atomics so that loom checks that.

use super::{Cell, Lane, Offset, allocate};
use crate::sync::{AtomicPtr, AtomicUsize, Relaxed, load_own, load_own_pointer};
use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};

struct Header {
    /// Bit `n` stands for the cell at offset `n + 1`.
    free: AtomicUsize,
    previous: AtomicPtr<Header>,
    next: AtomicPtr<Header>,
    cells: usize,
    lane: NonNull<Lane>,
}

/// The chunks that have both a free cell and one in use.
pub(super) struct Roomy {
    first: AtomicPtr<Header>,
}

fn chunk_layout(cell: Layout, cells: usize) -> Layout {
    Layout::from_size_align(cell.size() * cells + size_of::<Header>(), cell.align())
        .expect("a chunk is small")
}

fn all_free(cells: usize) -> usize {
    usize::MAX >> (usize::BITS as usize - cells)
}

impl Cell {
    /// # Safety
    ///
    /// The cell is in a chunk, and has this layout.
    unsafe fn header(self, layout: Layout) -> NonNull<Header> {
        // SAFETY: the header is in the same allocation.
        unsafe { self.start.add(usize::from(self.offset.0) * layout.size()).cast() }
    }

    /// # Safety
    ///
    /// The cell is in a chunk, has this layout, and has not been freed.
    pub(super) unsafe fn lane(self, layout: Layout) -> NonNull<Lane> {
        // SAFETY: the cell keeps the chunk alive, and this field never changes.
        unsafe { self.header(layout).as_ref().lane }
    }
}

impl Roomy {
    pub(super) fn new() -> Self {
        Self { first: AtomicPtr::new(ptr::null_mut()) }
    }

    /// The lowest free cell of the first chunk, or of a new one with so many `cells`.
    ///
    /// # Safety
    ///
    /// The caller holds `lane`, whose list this is, and keeps to the terms of `try_allocate`.
    pub(super) unsafe fn allocate(&self, lane: &Lane, layout: Layout, cells: usize) -> Cell {
        // SAFETY: a listed header is alive, and follows the cells that its bits stand for.
        unsafe {
            let header = NonNull::new(load_own_pointer(&self.first)).unwrap_or_else(|| {
                let start = allocate(chunk_layout(layout, cells));
                let header = start.add(cells * layout.size()).cast();
                let [previous, next] = [ptr::null_mut(); 2].map(AtomicPtr::new);
                let free = AtomicUsize::new(all_free(cells));
                header.write(Header { free, previous, next, cells, lane: lane.into() });
                self.link(header);
                header
            });
            let free = load_own(&header.as_ref().free);
            let bit = free.ilog2();
            header.as_ref().free.store(free ^ 1 << bit, Relaxed);
            if free == 1 << bit {
                self.unlink(header);
            }
            let start = header.cast::<u8>().sub((bit as usize + 1) * layout.size());
            Cell { start, offset: Offset(bit as u8 + 1) }
        }
    }

    /// # Safety
    ///
    /// The caller holds the lane. The cell is from this `allocate`, and is not used again.
    pub(super) unsafe fn free(&self, cell: Cell, layout: Layout) {
        // SAFETY: the cell has kept its chunk alive. That is listed unless it was full, and it has
        // two cells or more, so it cannot go from full to empty.
        unsafe {
            let header = cell.header(layout);
            let (before, cells) = (load_own(&header.as_ref().free), header.as_ref().cells);
            let free = before | 1 << (cell.offset.0 - 1);
            header.as_ref().free.store(free, Relaxed);
            if before == 0 {
                self.link(header);
            } else if free == all_free(cells) {
                self.unlink(header);
                let start = header.cast::<u8>().sub(cells * layout.size());
                alloc::dealloc(start.as_ptr(), chunk_layout(layout, cells));
            }
        }
    }

    /// # Safety
    ///
    /// The caller holds the lane. The header is alive, and not listed.
    unsafe fn link(&self, header: NonNull<Header>) {
        let next = load_own_pointer(&self.first);
        // SAFETY: listed headers are alive too.
        unsafe {
            header.as_ref().previous.store(ptr::null_mut(), Relaxed);
            header.as_ref().next.store(next, Relaxed);
            if let Some(next) = next.as_ref() {
                next.previous.store(header.as_ptr(), Relaxed);
            }
        }
        self.first.store(header.as_ptr(), Relaxed);
    }

    /// # Safety
    ///
    /// The caller holds the lane. The header is listed.
    unsafe fn unlink(&self, header: NonNull<Header>) {
        // SAFETY: listed headers are alive.
        unsafe {
            let header = header.as_ref();
            let [previous, next] = [&header.previous, &header.next].map(load_own_pointer);
            previous.as_ref().map_or(&self.first, |previous| &previous.next).store(next, Relaxed);
            if let Some(next) = next.as_ref() {
                next.previous.store(previous, Relaxed);
            }
        }
    }
}
