//! Turns at a list of chunks, with no waiting.
//!
//! One thread at a time *holds* a lane. Another that wants a cell goes elsewhere. One that has a
//! cell to free leaves it with the holder, who cannot let go until it has freed all such.

use super::chunk::Roomy;
use super::{Cell, Chunks, Offset};
use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Relaxed, Release, load_own};
use std::alloc::Layout;
use std::ptr::{self, NonNull};

const OPEN: *mut Left = ptr::null_mut();
/// Also ends the stack.
const HELD: *mut Left = ptr::dangling_mut();

pub(super) struct Lane {
    /// `OPEN`, `HELD`, or the top of a stack of cells that were left with the holder.
    state: AtomicPtr<Left>,
    roomy: Roomy,
}

/// What is written into a cell that is left with the holder.
struct Left {
    below: AtomicUsize,
    offset: Offset,
}

const _: () = assert!(size_of::<Left>() <= Chunks::LINE);

impl Lane {
    pub(super) fn new() -> Self {
        Self { state: AtomicPtr::new(OPEN), roomy: Roomy::new() }
    }

    /// If the lane is held already, gives its state.
    fn hold(&self) -> Result<(), *mut Left> {
        // Acquire: pairs with the Release in `let_go`; receives the chunks and their free cells.
        self.state.compare_exchange(OPEN, HELD, Acquire, Relaxed).map(drop)
    }

    /// # Safety
    ///
    /// The caller holds the lane, whose cells have this layout.
    unsafe fn let_go(&self, layout: Layout) {
        // Release: pairs with the Acquire in `hold`.
        while self.state.compare_exchange(HELD, OPEN, Release, Relaxed).is_err() {
            // Acquire: pairs with the Release in `free`; receives the cells.
            let mut top = self.state.swap(HELD, Acquire);
            while top != HELD {
                // SAFETY: `free` wrote this into a cell of the lane's, and gave the cell up.
                unsafe {
                    let start = NonNull::new_unchecked(top).cast();
                    let Left { below, offset } = top.read();
                    // The exchange in `free` compares addresses. The cell that it found there may be
                    // a newer one than `below` was read for.
                    top = ptr::with_exposed_provenance_mut(load_own(&below));
                    self.roomy.free(Cell { start, offset }, layout);
                }
            }
        }
    }

    /// `None` if another thread holds the lane. A new chunk gets so many `cells`.
    ///
    /// # Safety
    ///
    /// The layout is always the same, and `cells` is from 2 to `usize::BITS`.
    pub(super) unsafe fn try_allocate(&self, layout: Layout, cells: usize) -> Option<Cell> {
        self.hold().ok()?;
        // SAFETY: this thread holds the lane.
        unsafe {
            let cell = self.roomy.allocate(self, layout, cells);
            self.let_go(layout);
            Some(cell)
        }
    }

    /// # Safety
    ///
    /// The cell is from `try_allocate` with this layout, on a lane that has not moved and outlives
    /// this call. It is not used again.
    pub(super) unsafe fn free(cell: Cell, layout: Layout) {
        // SAFETY: as the caller promises.
        let lane = unsafe { cell.lane(layout).as_ref() };
        while let Err(top) = lane.hold() {
            let left = cell.start.cast::<Left>();
            left.as_ptr().expose_provenance();
            // SAFETY: the cell is this thread's, and large and aligned enough.
            unsafe {
                left.write(Left { below: AtomicUsize::new(top.addr()), offset: cell.offset })
            };
            // Release: pairs with the Acquire in `let_go`; publishes the cell.
            if lane.state.compare_exchange(top, left.as_ptr(), Release, Relaxed).is_ok() {
                return;
            }
        }
        // SAFETY: this thread holds the cell's lane.
        unsafe {
            lane.roomy.free(cell, layout);
            lane.let_go(layout);
        }
    }
}
