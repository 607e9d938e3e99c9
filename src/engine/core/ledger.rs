//! How many objects a pool has and may have. Its owner keeps it under a lock.

use crate::common::error::ResizeError;

pub(super) struct Ledger {
    /// The permits that are out: one for each object that exists, or is being made or destroyed. It is zero while
    /// the tally is open.
    size: usize,
    max_size: Option<usize>,
    /// The objects that are being destroyed because the pool had too many. They are still in `size`, and
    /// without this count each return meanwhile would be destroyed for the same surplus.
    condemned: usize,
    /// A closed pool may have no object at all.
    is_closed: bool,
}

impl Ledger {
    pub(super) fn new(max_size: Option<usize>) -> Self {
        Self { size: 0, max_size, condemned: 0, is_closed: false }
    }

    fn limit(&self) -> usize {
        if self.is_closed { 0 } else { self.max_size.unwrap_or(usize::MAX) }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn max_size(&self) -> Option<usize> {
        self.max_size
    }

    pub(super) fn set_max_size(&mut self, objects: usize) -> Result<(), ResizeError> {
        let max_size = self.max_size.as_mut().ok_or(ResizeError::Uncapped)?;
        if objects == 0 {
            return Err(ResizeError::Zero);
        }
        *max_size = objects;
        Ok(())
    }

    /// For the permits that an open tally has counted.
    pub(super) fn take_over(&mut self, size: usize) {
        self.size = size;
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
    }

    pub(super) fn is_drained(&self) -> bool {
        self.is_closed && self.size == 0
    }

    pub(super) fn is_below_cap(&self) -> bool {
        self.size < self.limit()
    }

    /// Counts one more permit, if the limit allows.
    pub(super) fn reserve(&mut self) -> bool {
        let is_below_cap = self.is_below_cap();
        if is_below_cap {
            self.size += 1;
        }
        is_below_cap
    }

    pub(super) fn release(&mut self) {
        self.size -= 1;
    }

    /// If so, no new object may be begun, even with a permit.
    pub(super) fn is_over_limit(&self) -> bool {
        self.size > self.limit()
    }

    /// Whether the next object to come free must be destroyed.
    pub(super) fn has_surplus(&self) -> bool {
        self.is_closed || self.size - self.condemned > self.limit()
    }

    pub(super) fn condemn(&mut self, objects: usize) {
        self.condemned += objects;
    }

    pub(super) fn release_condemned(&mut self) {
        self.condemned -= 1;
        self.release();
    }
}
