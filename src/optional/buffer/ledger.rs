//! How many bytes a pool has and may have. Its owner keeps it under a lock.
//!
//! Besides the user's cap there is the *bound*, which follows the load. Each size keeps buffers of its own, and so does
//! each busy thread, so without it a pool could keep many times what is ever in use.

use crate::common::stats::Stats;
use crate::sync::Hint;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::available_parallelism;

/// The bound is at least this, which lets a few threads each keep all the common sizes warm.
const LEAST_BOUND: usize = 64 << 20;

/// Enough for one buffer of each size up to 1 MiB.
const BOUND_PER_CORE: usize = 8 << 20;

/// The bound is at least so many times the peak in use. A steady load of mixed sizes needs about twice its peak.
const BOUND_PER_PEAK: usize = 3;

/// The system is asked once, since it reads files to answer.
fn least_bound() -> usize {
    static CORES: Hint = Hint::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(available_parallelism().map_or(1, usize::from), Relaxed);
    }
    LEAST_BOUND.max(BOUND_PER_CORE.saturating_mul(CORES.load(Relaxed)))
}

pub(super) struct Ledger {
    pub(super) max_bytes: Option<usize>,
    /// Wide, because it includes requests that the allocator has yet to refuse.
    bytes: u128,
    least_bound: usize,
    /// The most that has been seen in use. It falls with `bytes`, so that a burst does not raise the bound for good.
    peak: usize,
    /// Its `size` includes the buffers that are yet to be made.
    pub(super) counts: Stats,
}

impl Ledger {
    pub(super) fn new(max_bytes: Option<usize>) -> Self {
        Self { max_bytes, bytes: 0, least_bound: least_bound(), peak: 0, counts: Stats::default() }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.try_into().unwrap_or(usize::MAX)
    }

    /// How many bytes must go before so many more fit.
    pub(super) fn shortfall(&self, more: usize) -> u128 {
        self.max_bytes.map_or(0, |max| (self.bytes + more as u128).saturating_sub(max as u128))
    }

    pub(super) fn would_pass_bound(&self, more: usize) -> bool {
        let bound = self.least_bound.max(self.peak.saturating_mul(BOUND_PER_PEAK));
        self.bytes().saturating_add(more) > bound
    }

    pub(super) fn note_in_use(&mut self, bytes: usize) {
        self.peak = self.peak.max(bytes);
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
        self.peak = self.peak.min(self.bytes());
        self.counts.size -= 1;
    }

    pub(super) fn destroy(&mut self, bytes: usize) {
        self.remove(bytes);
        self.counts.destroyed += 1;
    }
}
