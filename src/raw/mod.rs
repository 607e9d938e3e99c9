//! Building blocks that know nothing of hooks or caps, each behind a safe interface.

#[allow(unsafe_code)]
mod arena;
#[allow(unsafe_code)]
mod chunks;
#[allow(unsafe_code)]
mod latch;
mod lists;
#[allow(unsafe_code)]
mod magazine;
#[allow(unsafe_code)]
mod once_box;
#[allow(unsafe_code)]
mod per_thread;
#[allow(unsafe_code)]
mod pointer;
#[allow(unsafe_code)]
mod prefetch;
mod queue;
mod segments;
mod steps;
mod thread_id;
mod unique;

pub(crate) use arena::Arena;
pub(crate) use chunks::{Cell, Chunks, Offset};
pub(crate) use latch::{Held, Latch};
pub(crate) use lists::{Key, Lists};
pub(crate) use magazine::{BATCH, Batch, Magazine, Mode, SLOTS, Visit};
pub(crate) use once_box::OnceBox;
pub(crate) use per_thread::{Local, PerThread, Scan};
pub(crate) use pointer::{Pointer, Unique};
pub(crate) use prefetch::prefetch;
pub(crate) use queue::Queue;
pub(crate) use segments::Segments;
pub(crate) use steps::step;
#[cfg(all(test, not(loom)))]
pub(crate) use steps::steps_of;
pub(crate) use thread_id::own_first;
pub(crate) use unique::unique_across_forks;

/// Moves its caller's branch out of the straight line of a hot path.
#[cold]
#[inline]
pub(crate) fn unlikely() {}
