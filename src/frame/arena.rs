//! Lends each of its cells at most once between rewinds, to any thread.

use super::segments::Segments;
use crate::raw::threads::{Local, PerThread};
use crate::sync::{AtomicPtr, AtomicUsize, Relaxed, capacity, load_own, update};
use std::cell::UnsafeCell;
use std::ptr;

/// The most cells that a thread claims at once.
const MAX_RUN: usize = capacity(64, 2);
/// A thread claims one cell for each this many that it has claimed since the rewind. So the cells
/// that it claims and never uses stay a small share of those that it does use.
const RAMP: usize = capacity(4, 1);

pub(super) struct Arena<V> {
    cells: Segments<UnsafeCell<V>>,
    /// The first cell that no thread has claimed.
    frontier: AtomicUsize,
    /// The cells before the frontier that are in no run, and are not lent.
    skipped: AtomicUsize,
    runs: PerThread<Run<V>>,
}

/// A thread's claim: the `left` cells that end at `end`. Only that thread and `rewind` change it.
struct Run<V> {
    end: AtomicPtr<UnsafeCell<V>>,
    left: AtomicUsize,
    claimed: AtomicUsize,
}

// SAFETY: through `&self` a cell goes to one borrower, and any thread may have made it.
unsafe impl<V: Send> Sync for Arena<V> {}

impl<V: Default> Arena<V> {
    pub(super) fn new() -> Self {
        let [frontier, skipped] = [0, 0].map(AtomicUsize::new);
        Self { cells: Segments::new(), frontier, skipped, runs: PerThread::new() }
    }

    /// A cell that has not been lent since the last rewind.
    #[inline]
    #[allow(clippy::mut_from_ref, reason = "each call gives a different cell")]
    pub(super) fn next(&self) -> &mut V {
        let cell =
            self.runs.entry().local().and_then(Self::advance).unwrap_or_else(|| self.claim_run());
        // SAFETY: the frontier gave this cell to this thread alone, which has now passed it. It is
        // lent again only after `rewind`, whose `&mut self` ends this borrow.
        unsafe { &mut *cell.get() }
    }

    #[inline]
    fn advance(run: Local<'_, Run<V>>) -> Option<&UnsafeCell<V>> {
        let left = load_own(&run.left);
        run.left.store(left.checked_sub(1)?, Relaxed);
        // SAFETY: `end` closes a run of at least `left` cells, within one chunk of the arena that
        // `run` borrows.
        Some(unsafe { &*run.end.load(Relaxed).sub(left) })
    }

    /// Gives a cell from this thread's run, or else from a new one.
    #[cold]
    fn claim_run(&self) -> &UnsafeCell<V> {
        let new = || Run {
            end: AtomicPtr::new(ptr::null_mut()),
            left: AtomicUsize::new(0),
            claimed: AtomicUsize::new(0),
        };
        let run = self.runs.local_or(new, |gone| self.count_unused(gone.get().left.load(Relaxed)));
        if let Some(cell) = run.and_then(Self::advance) {
            return cell;
        }
        let claimed = run.map_or(0, |run| load_own(&run.claimed));
        let length =
            |start| (claimed / RAMP).clamp(1, MAX_RUN).min(Segments::<V>::run_length(start));
        // Relaxed: a cell's last use came before `rewind`, which `&mut self` orders before this.
        let advance = |start: usize| start.checked_add(length(start));
        let start = update!(self.frontier, Relaxed, advance).expect("memory runs out first");
        let cells = &self.cells.run(start, UnsafeCell::default)[..length(start)];
        if let Some(run) = run {
            run.end.store(cells.as_ptr_range().end.cast_mut(), Relaxed);
            run.left.store(cells.len() - 1, Relaxed);
            run.claimed.store(claimed + cells.len(), Relaxed);
        }
        &cells[0]
    }

    /// Notes claimed cells that no one will use before the rewind: those of a thread that has gone, or of a
    /// take that has failed.
    pub(super) fn count_unused(&self, cells: usize) {
        self.skipped.fetch_add(cells, Relaxed);
    }

    /// How many cells have been lent since the last rewind. It is exact while no thread is taking one.
    pub(super) fn lent(&self) -> usize {
        let runs = self.runs.lock();
        let unused: usize = runs.iter().map(|run| run.get().left.load(Relaxed)).sum();
        self.frontier.load(Relaxed).saturating_sub(unused + self.skipped.load(Relaxed))
    }

    /// Makes every cell available again, in a time that depends only on the number of live threads.
    pub(super) fn rewind(&mut self) {
        self.frontier.store(0, Relaxed);
        self.skipped.store(0, Relaxed);
        let mut runs = self.runs.lock();
        runs.remove_exited(|_| ());
        for run in runs.iter() {
            run.left.store(0, Relaxed);
            run.claimed.store(0, Relaxed);
        }
    }

    /// Rewinds and removes every cell, then makes `values` the first ones to be lent.
    pub(super) fn replace(&mut self, values: impl IntoIterator<Item = V>) {
        self.rewind();
        self.cells = Segments::new();
        for value in values {
            *self.next() = value;
        }
        self.rewind();
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.cells.iter_mut().map(UnsafeCell::get_mut)
    }
}
