//! Shrinking, watching and closing a buffer pool.

use super::BufferPool;
use super::class::Class;
use super::shelf::Shelf;
use crate::cache::Age;
use crate::stats::Stats;
use crate::sync::Arc;
use crate::unwind::Deferred;
use crate::upkeep::Clock;
use std::time::Instant;

/// Upkeep. Each of these reaches the magazines of all threads, whether running, parked or dead.
/// Figures are exact when the pool is quiet.
impl<T> BufferPool<T> {
    /// Those of the classes that have been used. The largest comes first.
    fn classes(&self) -> impl Iterator<Item = &Arc<Class<T>>> {
        self.classes.iter().rev().filter_map(|class| class.get())
    }

    /// The capacity of the idle buffers, in bytes: what `max_idle_bytes` caps.
    pub fn idle_bytes(&self) -> usize {
        self.budget.with_stock(|stock| stock.idle_bytes())
    }

    /// The capacity of all buffers, in bytes: what `max_bytes` caps. One that is in use counts with
    /// the capacity that it was lent with.
    pub fn total_bytes(&self) -> usize {
        self.budget.with_stock(|stock| stock.total_bytes())
    }

    /// The pool's counts, in buffers.
    pub fn stats(&self) -> Stats {
        self.budget.stats(self.classes().map(|class| class.cache.len()).sum())
    }

    /// Frees idle buffers until `keep` buffers are left, and says how many it freed. Those that have
    /// grown or shrunk go first, and then the largest.
    pub fn trim(&self, keep: usize) -> usize {
        let surplus = self.stats().idle.saturating_sub(keep);
        let from_shelf = self.destroy_shelved(surplus, Shelf::take_oldest);
        let mut left = surplus - from_shelf;
        for class in self.classes() {
            if left > 0 {
                class.cache.gather();
                Class::settle_if_suspended(class);
                left -= class.destroy(&[Age::Stale, Age::Fresh], left);
            }
            class.cache.shrink();
        }
        surplus - left
    }

    /// Frees the idle buffers that have outstayed
    /// [`idle_timeout`](crate::BufferPoolBuilder::idle_timeout), and says how many. It works in
    /// periods, as [`Pool::sweep`](crate::Pool::sweep) does.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        self.period.sweep_all(clock, |panics| self.purge(panics))
    }

    /// Destroys the buffers that have gone unused since the last purge, and says how many.
    pub(super) fn purge(&self, panics: &mut Deferred) -> usize {
        let mut destroyed = self.destroy_shelved(usize::MAX, Shelf::take_stale);
        self.budget.with_stock(|stock| stock.shelf.age());
        for class in self.classes() {
            destroyed += panics.run(|| class.destroy(&[Age::Stale], usize::MAX)).unwrap_or(0);
            class.cache.begin_period();
            class.cache.shrink();
            panics.run(|| Class::settle_if_suspended(class));
        }
        destroyed
    }

    /// Locks for one buffer at a time.
    fn destroy_shelved(&self, limit: usize, take: fn(&mut Shelf<T>) -> Option<Vec<T>>) -> usize {
        let one =
            || self.budget.with_stock(|stock| take(&mut stock.shelf).map(|vec| stock.destroy(vec)));
        std::iter::from_fn(one).take(limit).count()
    }

    /// Closes the pool, as dropping it does. Idle buffers are freed now, and the others as they
    /// return. Waiters and later takes get [`Closed`](crate::TakeError::Closed).
    pub fn close(&self) {
        self.budget.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.budget.is_closed()
    }
}
