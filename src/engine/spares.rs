//! Memory for nodes, allocated several at a time.
//!
//! Allocated one by one, nodes would alternate with whatever their objects allocate, and could
//! each land on a page of their own. A large working set then misses the TLB at every return.

use crate::raw::Queue;
use std::mem::MaybeUninit;

/// The most memory that is allocated ahead of need.
const GROUP_BYTES: usize = 4096;

pub(super) struct Spares<N>(Queue<Box<MaybeUninit<N>>>);

impl<N> Spares<N> {
    pub(super) fn new() -> Self {
        Self(Queue::new())
    }

    /// Memory for one node. A pool of `size` objects keeps an eighth as many spares at most.
    pub(super) fn next(&self, size: usize) -> Box<MaybeUninit<N>> {
        self.0.pop().unwrap_or_else(|| {
            for _ in 0..(size / 8).min(GROUP_BYTES / size_of::<N>()) {
                self.0.push(Box::new_uninit());
            }
            Box::new_uninit()
        })
    }
}
