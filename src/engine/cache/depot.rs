//! The idle objects that are in no magazine, in crossbeam's queues. Nothing here waits for a lock.
//!
//! Magazines trade whole batches with the depot, through an `ArrayQueue`. That has a fixed size, so
//! what it cannot hold waits in a `SegQueue`, whose memory comes and goes with its contents. Objects
//! that come one at a time, such as prewarmed ones, wait in a queue of *singles*.
//!
//! For expiry there are two generations of all that. Objects arrive in the *fresh* one. At the end of
//! a period the two change places, so what is in the *stale* one has not been used since.

use super::magazine::Batch;
use crate::common::steps::step;
use crate::engine::pointer::Pointer;
use crate::sync::{ArrayQueue, AtomicUsize, Mutex, OnceBox, Relaxed, SegQueue, capacity};

/// With batches of 96, a load that swings by 6,000 objects allocates nothing, for 1 KiB of queue.
const QUEUE_BATCHES: usize = capacity(64, 1);

/// Whether an idle object has been used in this expiry period. All in magazines are `Fresh`.
#[derive(Clone, Copy)]
pub(crate) enum Age {
    Fresh = 0,
    Stale = 1,
}

pub(super) struct Depot<N> {
    /// Each is made on first use, so a pool that never needs one stays small.
    generations: [OnceBox<Generation<N>>; 2],
    /// Its lowest bit says which is the fresh one.
    periods: AtomicUsize,
}

pub(super) struct Generation<N> {
    batches: ArrayQueue<Box<Batch<N>>>,
    overflow: SegQueue<Box<Batch<N>>>,
    singles: SegQueue<N>,
    /// The objects in batches. Each is counted before it is pushed, and until after it is popped.
    batched: AtomicUsize,
    /// Emptied batches, to be used again. Whoever finds the lock taken goes to the allocator instead.
    #[allow(clippy::vec_box, reason = "the boxes are what is reused")]
    spares: Mutex<Vec<Box<Batch<N>>>>,
}

impl<N: Pointer> Depot<N> {
    pub(super) fn new() -> Self {
        Self { generations: [OnceBox::new(), OnceBox::new()], periods: AtomicUsize::new(0) }
    }

    fn place(&self, age: Age) -> &OnceBox<Generation<N>> {
        &self.generations[(self.periods.load(Relaxed) ^ age as usize) % 2]
    }

    pub(super) fn generation(&self, age: Age) -> Option<&Generation<N>> {
        self.place(age).get()
    }

    pub(super) fn fresh(&self) -> &Generation<N> {
        self.place(Age::Fresh).get_or_init(|| Generation {
            batches: ArrayQueue::new(QUEUE_BATCHES),
            overflow: SegQueue::new(),
            singles: SegQueue::new(),
            batched: AtomicUsize::new(0),
            spares: Mutex::new(Vec::new()),
        })
    }

    /// Makes the fresh objects stale, and the stale ones fresh.
    pub(super) fn swap_generations(&self) {
        self.periods.fetch_add(1, Relaxed);
    }

    pub(super) fn len(&self) -> usize {
        self.generations.iter().filter_map(OnceBox::get).map(Generation::len).sum()
    }

    /// Removes one object, and breaks up a batch for it if need be.
    pub(super) fn pop(&self, age: Age) -> Option<N> {
        let generation = self.generation(age)?;
        loop {
            if let Some(single) = generation.pop() {
                return Some(single);
            }
            let has_broken_one = generation.break_batch();
            if !has_broken_one {
                return None;
            }
        }
    }

    pub(super) fn free_spares(&self) {
        for generation in self.generations.iter().filter_map(OnceBox::get) {
            if let Some(mut spares) = generation.spares.try_lock() {
                *spares = Vec::new();
            }
        }
    }
}

impl<N: Pointer> Generation<N> {
    pub(super) fn len(&self) -> usize {
        self.batched.load(Relaxed) + self.singles()
    }

    pub(super) fn singles(&self) -> usize {
        self.singles.len()
    }

    pub(super) fn has_batch(&self) -> bool {
        self.batched.load(Relaxed) > 0
    }

    pub(super) fn push(&self, single: N) {
        self.singles.push(single);
    }

    /// The single that has waited longest.
    pub(super) fn pop(&self) -> Option<N> {
        self.singles.pop()
    }

    /// Adds the batch that `fill` makes of an empty one.
    pub(super) fn push_batch(&self, fill: impl FnOnce(&mut Batch<N>)) {
        let spare = self.spares.try_lock().and_then(|mut spares| spares.pop());
        let mut batch = spare.unwrap_or_else(|| Box::new(Batch::new()));
        fill(&mut batch);
        let len = batch.len();
        if len > 0 {
            self.batched.fetch_add(len, Relaxed);
            if let Err(batch) = self.batches.push(batch) {
                self.overflow.push(batch);
            }
        }
    }

    /// Removes a batch, if there is one, for `empty` to empty. A batch has at least one object.
    pub(super) fn pop_batch<R>(&self, empty: impl FnOnce(&mut Batch<N>) -> R) -> Option<R> {
        let mut batch = self.batches.pop().or_else(|| self.overflow.pop())?;
        self.batched.fetch_sub(batch.len(), Relaxed);
        let result = empty(&mut batch);
        if let Some(mut spares) = self.spares.try_lock() {
            spares.push(batch);
        }
        Some(result)
    }

    /// Turns one batch into singles. False if there is none.
    pub(super) fn break_batch(&self) -> bool {
        // A pop that fails costs a fence.
        if !self.has_batch() {
            return false;
        }
        let empty = |batch: &mut Batch<N>| {
            while let Some(single) = batch.pop() {
                step();
                self.push(single);
            }
        };
        self.pop_batch(empty).is_some()
    }
}
