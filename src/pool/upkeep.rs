//! Shrinking and watching a pool.

use super::Pool;
use crate::period::Clock;
use crate::stats::Stats;
use crate::unwind::Deferred;
use std::time::Instant;

/// Upkeep. Each of these reaches the magazines of all threads, whether running, parked or dead.
impl<T, E> Pool<T, E> {
    /// Destroys idle objects until `keep` are left, and says how many it destroyed.
    /// `keep_at_least` does not apply. It also frees the bookkeeping of bursts that are over, and of
    /// threads that have gone.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).prewarm(10).build();
    /// assert_eq!(pool.trim(3), 7);
    /// ```
    pub fn trim(&self, keep: usize) -> usize {
        let surplus = self.engine.idle().saturating_sub(keep);
        Deferred::scope(|panics| self.engine.shed(surplus, panics))
    }

    /// Destroys the idle objects that fail the test, and says how many.
    ///
    /// With other threads quiet, it tests each once. Under `lazy_reset` it sees them before their
    /// reset. A test does not count as a use.
    pub fn retain(&self, keep: impl FnMut(&T) -> bool) -> usize {
        self.engine.retain(keep)
    }

    /// Destroys the idle objects that have outstayed
    /// [`idle_timeout`](crate::PoolBuilder::idle_timeout) or
    /// [`max_lifetime`](crate::PoolBuilder::max_lifetime), and says how many.
    ///
    /// The first sweep opens a period. The first one that finds the period at least `idle_timeout`
    /// old destroys the objects that stayed unused throughout it, down to `keep_at_least`, and opens
    /// the next. A sweep with nothing due only locks briefly and reads the clock, so it is fine to
    /// sweep every frame.
    ///
    /// With a sweep every `p`, a surplus goes within `2 × (idle_timeout + p)`, unless
    /// [`sweep_limit`](crate::PoolBuilder::sweep_limit) holds it back.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock. A `now` that goes backwards counts as
    /// no time passed.
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    ///
    /// let second = Duration::from_secs(1);
    /// let pool = magpool::Pool::builder(String::new, String::clear).idle_timeout(second).build();
    /// drop(pool.take());
    ///
    /// let start = Instant::now();
    /// assert_eq!(pool.sweep_at(start), 0);
    /// assert_eq!(pool.sweep_at(start + second), 1);
    /// ```
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        self.engine.sweep(&self.expiry, clock)
    }

    /// The pool's counts. It reads every magazine, so that takes and returns need count nothing.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }
}
