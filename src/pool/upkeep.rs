//! Shrinking, closing and watching a pool.

use super::Pool;
use crate::Stats;
use crate::engine::Engine;
use crate::period::Clock;
use crate::unwind::Deferred;
use std::time::Instant;

/// Upkeep. Each of these reaches the magazines of all threads, whether running, parked or dead.
impl<T, E> Pool<T, E> {
    /// Destroys idle objects until `keep` are left, and says how many it destroyed.
    /// `keep_at_least` does not apply.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).prewarm(10).build();
    /// assert_eq!(pool.trim(3), 7);
    /// ```
    pub fn trim(&self, keep: usize) -> usize {
        let surplus = self.engine.idle_to_shed().saturating_sub(keep);
        Deferred::scope(|panics| self.engine.shed(surplus, panics))
    }

    /// Destroys the idle objects that fail the test, and says how many.
    ///
    /// With other threads quiet, it tests each once. Under `lazy_reset` it sees them before their
    /// reset. A test does not count as a use.
    pub fn retain(&self, keep: impl FnMut(&T) -> bool) -> usize {
        Engine::retain(&self.engine, keep)
    }

    /// Destroys the objects that have outstayed [`idle_timeout`](crate::PoolBuilder::idle_timeout),
    /// and says how many. Nothing expires except in a sweep.
    ///
    /// The first sweep opens a period. The first one that finds the period at least `idle_timeout`
    /// old destroys as many objects as stayed unused throughout it, down to `keep_at_least`, and
    /// opens the next. Any other sweep only reads the clock, so it is fine to sweep every frame.
    ///
    /// With a sweep every `p`, a surplus goes within `2 × (idle_timeout + p)`.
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
        self.period.sweep(clock, |panics| self.engine.turn_period(self.keep_at_least, panics))
    }

    /// Closes the pool, as dropping it does.
    ///
    /// Idle and handle-held objects are destroyed now, and the others as they return. Waiters and
    /// later takes get [`Closed`](crate::TakeError::Closed). In a pool with no `max_size`, a
    /// [`Pooled`](crate::Pooled) that is dropped during this call may leave its object until the
    /// pool is trimmed or dropped.
    pub fn close(&self) {
        self.engine.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.engine.is_closed()
    }

    /// The pool's counts. It reads every magazine, so that takes and returns need count nothing.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }
}
