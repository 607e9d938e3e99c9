//! One lane of the depot: its queues, and the count that expiry goes by.

use super::gate::Gate;
use crate::raw::{BATCH, Batch, Local, Magazine, Queue, Which};
use crate::sync::{AtomicU64, Relaxed, SeqCst, fence};

#[repr(align(64))]
pub(super) struct Lane<N> {
    pub(super) gate: Gate,
    batches: Queue<Box<Batch<N>>>,
    /// Emptied batches. Reusing boxes is faster than copying arrays through the queue.
    empties: Queue<Box<Batch<N>>>,
    singles: Queue<Box<N>>,
    /// A packed [`Count`]. An object is counted before it is pushed and until after it is popped.
    count: AtomicU64,
    /// Whether objects can carry stale marks.
    expires: bool,
}

/// The queues are first-in first-out, so under any load every object gets used. What expires is
/// therefore a number: `stale` is the lane's low-water mark for the period.
#[derive(Clone, Copy)]
struct Count {
    stale: usize,
    fresh: usize,
}

impl Count {
    fn unpack(bits: u64) -> Self {
        Self { stale: (bits >> 32) as usize, fresh: bits as u32 as usize }
    }

    fn pack(self) -> u64 {
        ((self.stale as u64) << 32) + self.fresh as u64
    }

    /// The part of this count that `objects` leaving the lane stand for.
    fn share(self, objects: usize, which: Which) -> Self {
        let stale = match which {
            Which::Any | Which::Fresh => objects.saturating_sub(self.fresh),
            Which::Stale => objects.min(self.stale),
        };
        Self { stale, fresh: objects - stale }
    }
}

impl<N> Lane<N> {
    pub(super) fn new(expires: bool) -> Self {
        Self {
            gate: Gate::new(),
            batches: Queue::new(),
            empties: Queue::new(),
            singles: Queue::new(),
            count: AtomicU64::new(0),
            expires,
        }
    }

    fn count(&self) -> Count {
        Count::unpack(self.count.load(Relaxed))
    }

    fn uncount(&self, objects: usize, which: Which) {
        let less =
            |bits: u64| Some(bits.wrapping_sub(Count::unpack(bits).share(objects, which).pack()));
        let _ = self.count.fetch_update(Relaxed, Relaxed, less);
    }

    pub(super) fn len(&self) -> usize {
        let count = self.count();
        count.stale + count.fresh
    }

    pub(super) fn mark(&self) {
        let _ = self.count.fetch_update(Relaxed, Relaxed, |bits| {
            let Count { stale, fresh } = Count::unpack(bits);
            Some(Count { stale: stale + fresh, fresh: 0 }.pack())
        });
    }

    pub(super) fn push(&self, object: Box<N>) {
        self.count.fetch_add(1, Relaxed);
        self.singles.push(object);
    }

    /// Pops a single, for which `break_batch` may make more.
    #[inline]
    pub(super) fn pop(&self, which: Which, break_batch: impl Fn(&Self) -> bool) -> Option<Box<N>> {
        let wanted = match which {
            Which::Any => true,
            Which::Stale => self.count().stale > 0,
            Which::Fresh => self.count().fresh > 0,
        };
        if !wanted {
            return None;
        }
        loop {
            if let Some(object) = self.singles.pop() {
                self.uncount(1, which);
                return Some(object);
            }
            if !break_batch(self) {
                return None;
            }
        }
    }

    /// Whether there is a batch to refill from. Stale objects leave only one at a time, as they are
    /// needed, so that a move is never mistaken for a use.
    pub(super) fn has_batch(&self) -> bool {
        !self.batches.is_empty()
            && (!self.expires || self.count().stale == 0 || self.count().fresh >= BATCH)
    }

    /// Moves a batch out of the magazine, and says how many objects were in it.
    #[inline]
    pub(super) fn spill(&self, magazine: Local<'_, Magazine<N>>) -> usize {
        let mut batch = self.empty_batch();
        magazine.pop_batch(&mut batch);
        let mut stale = 0;
        if self.expires {
            // The marks that stay behind go too. The magazine is emptied before the lane is, so
            // they would be cleared while these unmarked objects sat unused.
            stale = batch.unmark();
            stale += magazine.unmark(batch.len() - stale);
        }
        self.push_batch(batch, stale)
    }

    /// Adds all the objects, in batches. They count as fresh.
    pub(super) fn extend(&self, mut objects: impl Iterator<Item = Box<N>>) {
        loop {
            let mut batch = self.empty_batch();
            batch.fill(&mut objects);
            if self.push_batch(batch, 0) < BATCH {
                return;
            }
            // SeqCst: pairs with the fence in `Store::level`; publishes this batch to whoever finds
            // the next one's slots empty.
            fence(SeqCst);
        }
    }

    #[inline]
    fn empty_batch(&self) -> Box<Batch<N>> {
        self.empties.pop().unwrap_or_else(|| Box::new(Batch::new()))
    }

    /// Gives the batch's length.
    #[inline]
    fn push_batch(&self, batch: Box<Batch<N>>, stale: usize) -> usize {
        let len = batch.len();
        self.count.fetch_add(Count { stale, fresh: len - stale }.pack(), Relaxed);
        if len > 0 { &self.batches } else { &self.empties }.push(batch);
        len
    }

    /// Moves a batch into the magazine, but for one object. Gives that, and the batch's length.
    #[inline]
    pub(super) fn refill(&self, magazine: Local<'_, Magazine<N>>) -> Option<(Box<N>, usize)> {
        let mut batch = self.batches.pop()?;
        let len = batch.len();
        self.uncount(len, Which::Any);
        let object = batch.pop();
        magazine.push_batch(&mut batch);
        self.empties.push(batch);
        Some((object?, len))
    }

    /// Turns one batch into singles. False if there is none.
    pub(super) fn break_batch(&self) -> bool {
        let Some(mut batch) = self.batches.pop() else { return false };
        while let Some(object) = batch.pop() {
            self.singles.push(object);
        }
        self.empties.push(batch);
        true
    }

    /// Like `break_batch`, unless the gate is shut.
    pub(super) fn try_break_batch(&self) -> bool {
        !self.batches.is_empty() && self.gate.pass(|| self.break_batch()) == Some(true)
    }

    /// Tests each object with `keep`, and then calls `done`, with the object if it failed.
    pub(super) fn inspect(
        &self,
        mut keep: impl FnMut(&N) -> bool,
        mut done: impl FnMut(Option<Box<N>>),
    ) {
        // Bounded, since other threads may keep adding batches.
        (0..self.len()).take_while(|_| self.try_break_batch()).for_each(drop);
        self.singles.rotate(|object, put_back| {
            if keep(&object) {
                put_back(object);
                done(None);
            } else {
                self.uncount(1, Which::Stale);
                done(Some(object));
            }
        });
    }
}
