//! Objects on their way between a magazine and the depot.

use super::{STALE, untagged};
use crate::sync::capacity;
use std::ptr;

pub(crate) const BATCH: usize = capacity(96, 2);

/// Dropping a batch leaks what is in it.
pub(crate) struct Batch<N> {
    pub(super) len: usize,
    /// The first `len` are owned pointers from `Box::into_raw`, perhaps tagged `STALE`.
    pub(super) pointers: [*mut N; BATCH],
}

// SAFETY: a batch owns its objects as a `Vec<Box<N>>` would.
unsafe impl<N: Send> Send for Batch<N> {}

impl<N> Batch<N> {
    pub(crate) fn new() -> Self {
        Self { len: 0, pointers: [ptr::null_mut(); BATCH] }
    }

    /// Takes over a freshly written array, in which nulls stand for stolen objects.
    #[inline]
    pub(super) fn close_gaps(&mut self) {
        self.len = BATCH;
        // A fold has no early exit, and so vectorizes.
        if self.pointers.iter().fold(false, |gap, pointer| gap | pointer.is_null()) {
            self.len = 0;
            for at in 0..BATCH {
                self.pointers[self.len] = self.pointers[at];
                self.len += usize::from(!self.pointers[at].is_null());
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds objects until the batch is full or there are no more.
    pub(crate) fn fill(&mut self, objects: impl Iterator<Item = Box<N>>) {
        for object in objects.take(BATCH - self.len) {
            self.pointers[self.len] = Box::into_raw(object);
            self.len += 1;
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Box<N>> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the batch owned this pointer, and gave it up by lowering `len`.
        Some(unsafe { Box::from_raw(untagged(self.pointers[self.len])) })
    }

    /// Clears the stale marks, and says how many there were.
    pub(crate) fn unmark(&mut self) -> usize {
        let mut marked = 0;
        for pointer in &mut self.pointers[..self.len] {
            marked += pointer.addr() & STALE;
            *pointer = untagged(*pointer);
        }
        marked
    }
}
