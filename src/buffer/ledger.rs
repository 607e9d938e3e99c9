//! How many bytes a pool has and may have. Its owner keeps it under a lock.

use crate::stats::Stats;

pub(super) struct Ledger {
    pub(super) max_bytes: Option<usize>,
    /// Wide, because it includes requests that the allocator has yet to refuse.
    bytes: u128,
    /// Its `size` includes the buffers that are yet to be made.
    pub(super) counts: Stats,
}

impl Ledger {
    pub(super) fn new(max_bytes: Option<usize>) -> Self {
        Self { max_bytes, bytes: 0, counts: Stats::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.try_into().unwrap_or(usize::MAX)
    }

    /// How many bytes must go before so many more fit.
    pub(super) fn shortfall(&self, more: usize) -> u128 {
        self.max_bytes.map_or(0, |max| (self.bytes + more as u128).saturating_sub(max as u128))
    }

    /// Counts a buffer that has changed its size.
    pub(super) fn recount(&mut self, from: usize, to: usize) {
        self.bytes = self.bytes + to as u128 - from as u128;
    }

    pub(super) fn add(&mut self, bytes: usize) {
        self.recount(0, bytes);
        self.counts.size += 1;
    }

    pub(super) fn remove(&mut self, bytes: usize) {
        self.recount(bytes, 0);
        self.counts.size -= 1;
    }

    pub(super) fn destroy(&mut self, bytes: usize) {
        self.remove(bytes);
        self.counts.destroyed += 1;
    }
}
