//! Numbers that tell apart things from different pools.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number below `u64::MAX` that this copy of the crate has not given before. Each copy counts up
/// from a random start, so another copy or process is all but sure to give different ones. Memory
/// safety must not rest on that.
pub(crate) fn unique_number() -> NonZeroU64 {
    // Only the values matter, so this is std's atomic under loom too.
    static NEXT: LazyLock<AtomicU64> =
        LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(()) >> 1));
    NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Relaxed))
}

/// Like `unique_number`, and also unlike those of a process that a `fork` gave the same count.
pub(crate) fn unique_across_forks() -> NonZeroU64 {
    let process = if cfg!(unix) { std::process::id() } else { 0 };
    unique_number().saturating_add(u64::from(process) << 30)
}
