//! Objects on their way between a magazine and the depot.

use crate::raw::Pointer;
use crate::sync::capacity;
use std::marker::PhantomData;
use std::ptr;

pub(crate) const BATCH: usize = capacity(96, 2);

/// Dropping a batch leaks what is in it.
pub(crate) struct Batch<N> {
    pub(super) len: usize,
    /// The first `len` are owned pointers from `Pointer::into_raw`.
    pub(super) pointers: [*mut (); BATCH],
    objects: PhantomData<N>,
}

// SAFETY: a batch owns its objects as a `Vec<N>` would.
unsafe impl<N: Send> Send for Batch<N> {}

impl<N: Pointer> Batch<N> {
    pub(crate) fn new() -> Self {
        Self { len: 0, pointers: [ptr::null_mut(); BATCH], objects: PhantomData }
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

    /// There must be a place for it.
    pub(crate) fn push(&mut self, object: N) {
        self.pointers[self.len] = object.into_raw();
        self.len += 1;
    }

    pub(crate) fn pop(&mut self) -> Option<N> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the batch owned this pointer, and gave it up by lowering `len`.
        Some(unsafe { N::from_raw(self.pointers[self.len]) })
    }
}
