//! Lends each of its cells at most once between rewinds, to any thread.

use super::segments::Segments;
use crate::engine::threads::{Local, PerThread};
use crate::sync::{AtomicPtr, AtomicUsize, Mutex, Relaxed, capacity, load_own, update};
use std::cell::UnsafeCell;
use std::ops::Range;
use std::{iter, ptr};

/// The most cells that a thread claims at once.
const MAX_RUN: usize = capacity(64, 2);
/// A thread claims one cell for each this many that it has claimed since the rewind. So the cells
/// that it claims and never uses stay a small share of those that it does use.
const RAMP: usize = capacity(4, 1);

pub(super) struct Arena<V> {
    cells: Segments<UnsafeCell<V>>,
    /// The first cell that no thread has claimed.
    frontier: AtomicUsize,
    /// The cells that have been lent in vain, to a take that failed.
    failed: AtomicUsize,
    runs: PerThread<Run>,
    /// What was left of the runs of threads that have gone.
    abandoned: Mutex<Vec<Range<usize>>>,
    /// Room for `lent_mut` to work in, so that it need not allocate in each frame.
    gaps: Vec<Range<usize>>,
}

/// A thread's claim: the `left` cells that end at `end`. Only that thread and `rewind` change it.
///
/// It does not name the type of the cells, so that `PerThread<Run>` is compiled once for all pools.
///
/// Its atomics are relaxed. While it is in use, other threads only count its cells, and `&mut self` orders the rest.
struct Run {
    /// Points just past an `UnsafeCell<V>` of the arena, unless `left` is zero.
    end: AtomicPtr<()>,
    left: AtomicUsize,
    /// The index that `end` stands for.
    end_index: AtomicUsize,
    /// How many cells the thread has claimed since the rewind.
    claimed: AtomicUsize,
}

impl Run {
    fn new() -> Self {
        Self {
            end: AtomicPtr::new(ptr::null_mut()),
            left: AtomicUsize::new(0),
            end_index: AtomicUsize::new(0),
            claimed: AtomicUsize::new(0),
        }
    }

    /// The indexes of the cells that are left. Another thread can trust only their number, unless the run is at rest.
    fn rest(&self) -> Range<usize> {
        let left = self.left.load(Relaxed);
        let start = self.end_index.load(Relaxed).saturating_sub(left);
        start..start + left
    }
}

// SAFETY: through `&self` a cell goes to one borrower, and any thread may have made it.
unsafe impl<V: Send> Sync for Arena<V> {}

impl<V: Default> Arena<V> {
    pub(super) fn new() -> Self {
        Self {
            cells: Segments::new(),
            frontier: AtomicUsize::new(0),
            failed: AtomicUsize::new(0),
            runs: PerThread::new(),
            abandoned: Mutex::new(Vec::new()),
            gaps: Vec::new(),
        }
    }

    /// A cell that has not been lent since the last rewind.
    #[inline]
    #[allow(clippy::mut_from_ref, reason = "each call gives a different cell")]
    pub(super) fn next(&self) -> &mut V {
        let from_run = match self.runs.entry().local() {
            // SAFETY: the run is from `self.runs`.
            Some(run) => unsafe { self.advance(run) },
            None => None,
        };
        let cell = match from_run {
            Some(cell) => cell,
            None => self.claim_run(),
        };
        // SAFETY: the frontier gave this cell to this thread alone, which has now passed it. It is
        // lent again only after `rewind`, whose `&mut self` ends this borrow.
        unsafe { &mut *cell.get() }
    }

    /// Takes the next cell out of this thread's run, if any is left.
    ///
    /// # Safety
    ///
    /// The run is from `self.runs`. That of another arena could point to cells of another type.
    #[inline]
    unsafe fn advance(&self, run: Local<'_, Run>) -> Option<&UnsafeCell<V>> {
        let left = load_own(&run.left);
        if left == 0 {
            return None;
        }
        run.left.store(left - 1, Relaxed);
        let end = run.end.load(Relaxed).cast::<UnsafeCell<V>>();
        // SAFETY: the run is this arena's, so `claim_run` has set `end` just past at least `left` cells of one
        // chunk. Only `replace` frees a chunk, through `&mut self`, and after it has emptied every run.
        Some(unsafe { &*end.sub(left) })
    }

    /// Gives a cell from this thread's run, or else from a new one.
    #[cold]
    fn claim_run(&self) -> &UnsafeCell<V> {
        // A thread has no run late in its exit. It then claims one cell at a time.
        let run = self.runs.local_or(Run::new, |gone| self.abandon(gone.rest()));
        // The lookup in `next` can miss a run that is there, as it always does in a plugin.
        if let Some(run) = run {
            // SAFETY: the run is from `self.runs`.
            if let Some(cell) = unsafe { self.advance(run) } {
                return cell;
            }
        }
        let claimed = run.map_or(0, |run| load_own(&run.claimed));
        let wanted = (claimed / RAMP).clamp(1, MAX_RUN);
        // The claim and the slice must have the same length, or two threads could get the same cell.
        let length = |start| wanted.min(Segments::<UnsafeCell<V>>::run_length(start));
        let end_of_claim = |start: usize| start.checked_add(length(start));
        // Relaxed: a cell's last use came before `rewind`, which `&mut self` orders before this.
        let start = update!(self.frontier, Relaxed, end_of_claim).expect("memory runs out first");
        let cells = &self.cells.run(start, UnsafeCell::default)[..length(start)];
        // `advance` trusts `left`, so that comes from a checked slice, and not from the constants above.
        let (first, rest) = cells.split_first().expect("a claim has at least one cell");
        if let Some(run) = run {
            run.end.store(rest.as_ptr_range().end.cast_mut().cast(), Relaxed);
            run.left.store(rest.len(), Relaxed);
            run.end_index.store(start + cells.len(), Relaxed);
            run.claimed.store(claimed + cells.len(), Relaxed);
        }
        first
    }

    fn abandon(&self, cells: Range<usize>) {
        if !cells.is_empty() {
            self.abandoned.lock().push(cells);
        }
    }

    /// Notes a take that has failed, whose cell no one will use before the rewind.
    pub(super) fn count_failure(&self) {
        self.failed.fetch_add(1, Relaxed);
    }

    /// How many cells have been lent since the last rewind, and not in vain. It is exact while no thread is taking one.
    pub(super) fn lent(&self) -> usize {
        let runs = self.runs.lock();
        let in_runs: usize = runs.iter().map(|run| run.rest().len()).sum();
        let abandoned: usize = self.abandoned.lock().iter().map(Range::len).sum();
        self.frontier.load(Relaxed).saturating_sub(in_runs + abandoned + self.failed.load(Relaxed))
    }

    /// The cells that have been lent since the last rewind, in the order of their claims.
    pub(super) fn lent_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let gaps = &mut self.gaps;
        gaps.clone_from(self.abandoned.get_mut());
        // For all runs, since how many have cells left changes from frame to frame.
        gaps.reserve(self.runs.len() + 1);
        gaps.extend(self.runs.lock().iter().map(|run| run.rest()).filter(|rest| !rest.is_empty()));
        gaps.sort_unstable_by_key(|gap| gap.start);
        let frontier = self.frontier.load(Relaxed);
        gaps.push(frontier..frontier);
        let starts = iter::once(0).chain(gaps.iter().map(|gap| gap.end));
        let lent = starts.zip(gaps.iter()).flat_map(|(start, gap)| start..gap.start);
        let cells = &self.cells;
        lent.map(move |index| {
            // A `&mut` to a whole chunk would invalidate the runs' pointers into it.
            let cell = &cells.run(index, UnsafeCell::default)[0];
            // SAFETY: `&mut self` has ended every loan, and no index comes twice, since the gaps are in order.
            unsafe { &mut *cell.get() }
        })
    }

    /// Makes every cell available again, in a time that depends only on the number of live threads.
    pub(super) fn rewind(&mut self) {
        self.frontier.store(0, Relaxed);
        self.failed.store(0, Relaxed);
        self.abandoned.get_mut().clear();
        let mut runs = self.runs.lock();
        runs.remove_exited(|_| ());
        for run in runs.iter() {
            run.left.store(0, Relaxed);
            run.claimed.store(0, Relaxed);
        }
    }

    /// Rewinds and removes every cell, then makes `values` the first ones to be lent.
    pub(super) fn replace(&mut self, values: impl IntoIterator<Item = V>) {
        // No run may be left to point into the cells that are freed here.
        self.rewind();
        self.cells = Segments::new();
        for value in values {
            *self.next() = value;
        }
        self.rewind();
    }

    /// Rewinds, and gives every cell.
    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut V> {
        // No run may be left to point into the cells that are borrowed here.
        self.rewind();
        self.cells.iter_mut().map(UnsafeCell::get_mut)
    }
}
