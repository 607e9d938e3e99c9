//! Numbers that tell apart things from different pools.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A number that this copy of the crate has not given before. Each copy counts up from a random start,
/// and the process's id is added, so another copy, process or `fork` is all but sure to give different
/// ones. Memory safety must not rest on that.
pub(super) fn unique_across_forks() -> NonZeroU64 {
    // Only the values matter, so this is std's atomic under loom too.
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if NEXT.load(Relaxed) == 0 {
        // Of racing threads, the first decides. None waits, which a `fork` could make endless.
        _ = NEXT.compare_exchange(0, RandomState::new().hash_one(()) >> 1, Relaxed, Relaxed);
    }
    let process = if cfg!(unix) { std::process::id() } else { 0 };
    let number = NonZeroU64::MIN.saturating_add(NEXT.fetch_add(1, Relaxed));
    number.saturating_add(u64::from(process) << 30)
}
