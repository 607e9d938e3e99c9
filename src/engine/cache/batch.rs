//! Objects on their way between a magazine and the depot. Dropping a batch leaks what is in it.

use crate::engine::pointer::Pointer;
use crate::sync::capacity;
use std::marker::PhantomData;
use std::{mem, ptr};

/// Half a magazine. After a batch has come or gone, it takes as many takes or returns to need the
/// depot again, so a load that hovers at the edge does not go back and forth.
pub(super) const BATCH: usize = capacity(96, 2);

pub(super) struct Batch<N> {
    len: usize,
    /// The first `len` are owned pointers from `Pointer::into_raw`.
    pointers: [*mut (); BATCH],
    objects: PhantomData<N>,
}

// SAFETY: a batch owns its objects as a `Vec<N>` would.
unsafe impl<N: Send> Send for Batch<N> {}

impl<N: Pointer> Batch<N> {
    pub(super) fn new() -> Self {
        Self { len: 0, pointers: [ptr::null_mut(); BATCH], objects: PhantomData }
    }

    /// It has the first of the objects, as many as fit.
    pub(super) fn of(objects: impl Iterator<Item = N>) -> Self {
        let mut batch = Self::new();
        for object in objects.take(BATCH) {
            batch.pointers[batch.len] = object.into_raw();
            batch.len += 1;
        }
        batch
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn pop(&mut self) -> Option<N> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the batch owned this pointer, and gave it up by lowering `len`.
        Some(unsafe { N::from_raw(self.pointers[self.len]) })
    }

    /// Empties it. The caller gets the pointers, and with them the objects.
    #[inline(always)]
    pub(super) fn give_up_all(&mut self) -> &mut [*mut ()] {
        &mut self.pointers[..mem::take(&mut self.len)]
    }

    /// Where to write the pointers for `take_over`. The batch must be empty.
    #[inline(always)]
    pub(super) fn room_for(&mut self, count: usize) -> &mut [*mut ()] {
        assert_eq!(self.len, 0);
        &mut self.pointers[..count]
    }

    /// Takes over so many freshly written pointers, among which nulls stand for stolen objects.
    ///
    /// # Safety
    ///
    /// Each of those that is not null is an object that no one else owns.
    #[inline(always)]
    pub(super) unsafe fn take_over(&mut self, count: usize) {
        self.len = count;
        // A fold has no early exit, and so vectorizes.
        if self.pointers[..count].iter().fold(false, |gap, pointer| gap | pointer.is_null()) {
            self.len = 0;
            for at in 0..count {
                self.pointers[self.len] = self.pointers[at];
                self.len += usize::from(!self.pointers[at].is_null());
            }
        }
    }
}
