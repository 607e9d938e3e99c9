//! Lock-free building blocks that know nothing of hooks or caps, each behind a safe interface.

#[allow(unsafe_code)]
mod arena;
#[allow(unsafe_code)]
mod magazine;
#[allow(unsafe_code)]
mod once_box;
mod per_thread;
mod queue;
mod segments;
mod thread_id;

pub(crate) use arena::Arena;
pub(crate) use magazine::{BATCH, Batch, Magazine, Mode, SLOTS, Visit, Which};
pub(crate) use once_box::OnceBox;
pub(crate) use per_thread::{Local, PerThread};
pub(crate) use queue::Queue;
pub(crate) use segments::Segments;
pub(crate) use thread_id::peek as thread_hint;

/// Moves its caller's branch out of the straight line of a hot path.
#[cold]
#[inline]
pub(crate) fn unlikely() {}
