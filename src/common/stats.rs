//! A snapshot of a pool's counts.

use crate::sync::{AtomicU64, Relaxed};
use std::time::Duration;

/// How many objects a pool has now, and totals for your metrics. Every kind of pool gives one from
/// `stats()`.
///
/// The counts are exact unless another thread is in the middle of a call to the pool. `size` is
/// `idle + in_use`. It is also `created + attached - destroyed - detached`, plus any objects that
/// are being made.
///
/// ```
/// let pool = magpool::Pool::<String>::default();
/// let held = pool.take();
/// drop(pool.take());
/// let stats = pool.stats();
/// assert_eq!((stats.size, stats.idle, stats.in_use, stats.created), (2, 1, 1, 2));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Stats {
    /// Objects that exist or are being made: what `max_size` caps.
    pub size: usize,
    /// Objects that are ready for reuse.
    pub idle: usize,
    /// Objects held by guards, handles and vacant entries.
    pub in_use: usize,
    /// Takes that are waiting now.
    pub waiting: usize,
    /// Objects ever made by a factory, or inserted into a vacant entry.
    pub created: u64,
    /// Objects ever destroyed by the pool.
    pub destroyed: u64,
    /// Objects ever added by `attach` or `put`.
    pub attached: u64,
    /// Objects ever removed by `detach`.
    pub detached: u64,
    /// The takes that have ever had to wait, those in `waiting` included. An asset cache has none.
    pub waits: u64,
    /// How long the waits that have ended lasted, in all.
    pub wait_time: Duration,
    /// The waits that timed out or were cancelled, and a managed pool's takes that timed out in a check.
    pub timeouts: u64,
    /// The times that an object could not be made: errors of a factory, loader or manager, and connects
    /// that reached `create_timeout`. A buffer pool has none.
    pub create_failures: u64,
    /// The idle objects that failed `validate` or a manager's `check`, or reached `check_timeout`.
    pub check_failures: u64,
    /// The objects that `idle_timeout` or `max_lifetime` has ended. They are in `destroyed` too.
    pub expired: u64,
}

impl Stats {
    /// Divides `size` between `idle` and `in_use`.
    pub(crate) fn with_idle(self, idle: usize) -> Self {
        // A busy pool can have one object counted in two places.
        let idle = idle.min(self.size);
        Self { idle, in_use: self.size - idle, ..self }
    }
}

/// The running totals behind [`Stats`]. Only slow paths write them.
pub(crate) struct Counts {
    pub(crate) created: AtomicU64,
    pub(crate) destroyed: AtomicU64,
    pub(crate) attached: AtomicU64,
    pub(crate) detached: AtomicU64,
    pub(crate) create_failures: AtomicU64,
    pub(crate) check_failures: AtomicU64,
    pub(crate) expired: AtomicU64,
}

impl Counts {
    pub(crate) fn new() -> Self {
        Self {
            created: AtomicU64::new(0),
            destroyed: AtomicU64::new(0),
            attached: AtomicU64::new(0),
            detached: AtomicU64::new(0),
            create_failures: AtomicU64::new(0),
            check_failures: AtomicU64::new(0),
            expired: AtomicU64::new(0),
        }
    }

    /// How many objects have been made, and are still the pool's.
    pub(crate) fn alive(&self) -> u64 {
        let gone = self.destroyed.load(Relaxed) + self.detached.load(Relaxed);
        self.created.load(Relaxed).saturating_sub(gone)
    }

    /// The figures about waiting come from `waits`.
    pub(crate) fn stats(&self, size: usize, idle: usize, waits: Stats) -> Stats {
        Stats {
            size,
            created: self.created.load(Relaxed),
            destroyed: self.destroyed.load(Relaxed),
            attached: self.attached.load(Relaxed),
            detached: self.detached.load(Relaxed),
            create_failures: self.create_failures.load(Relaxed),
            check_failures: self.check_failures.load(Relaxed),
            expired: self.expired.load(Relaxed),
            ..waits
        }
        .with_idle(idle)
    }
}
