//! The idle objects that are in no magazine, in crossbeam's queues. Nothing here waits for a lock.
//!
//! Magazines trade whole batches with the depot, through an `ArrayQueue`. Objects that come one at a time, such as
//! prewarmed ones, wait in a queue of *singles*. Each queue is a [`Shelf`], and so has no bound.
//!
//! A prewarmed pool's depot has a *reserve*: boxes for batches of all those objects, and room for them all as singles.
//! Batches can be part full, so the boxes can still run out. A spill then leaves singles, and allocates nothing.
//!
//! For expiry there are two generations of all that. Objects arrive in the *fresh* one. At the end of
//! a period the two change places, so what is in the *stale* one has not been used since.

use super::batch::{BATCH, Batch};
use super::shelf::Shelf;
use crate::common::steps::step;
use crate::engine::pointer::Pointer;
use crate::sync::{ArrayQueue, AtomicUsize, OnceBox, Relaxed, capacity, stop_point};
use std::iter;

/// With batches of 96, a load that swings by 6,000 objects allocates nothing, for 2 KiB of queues.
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
    /// How many objects the reserve is for.
    reserve: usize,
}

pub(super) struct Generation<N> {
    batches: Shelf<Box<Batch<N>>>,
    singles: Shelf<N>,
    /// The objects in batches. Each is counted before it is pushed, and until after it is popped.
    batched: AtomicUsize,
    /// Emptied batches, to be used again.
    spares: ArrayQueue<Box<Batch<N>>>,
}

impl<N: Pointer> Depot<N> {
    /// It allocates the reserve with its first object.
    pub(super) fn new(reserve: usize) -> Self {
        let generations = [OnceBox::new(), OnceBox::new()];
        Self { generations, periods: AtomicUsize::new(0), reserve }
    }

    pub(super) fn reserve(&self) -> usize {
        self.reserve
    }

    fn place(&self, age: Age) -> &OnceBox<Generation<N>> {
        &self.generations[(self.periods.load(Relaxed) ^ age as usize) % 2]
    }

    pub(super) fn generation(&self, age: Age) -> Option<&Generation<N>> {
        self.place(age).get()
    }

    pub(super) fn fresh(&self) -> &Generation<N> {
        self.place(Age::Fresh).get_or_init(|| Generation::new(self.reserve))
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

    /// Moves every object to the list, and says how many.
    pub(super) fn remove_all(&self, list: &mut Vec<N>) -> usize {
        let before = list.len();
        for generation in self.generations.iter().filter_map(OnceBox::get) {
            list.reserve(generation.len());
            list.extend(iter::from_fn(|| generation.pop()));
            let mut empty = |batch: &mut Batch<N>| list.extend(iter::from_fn(|| batch.pop()));
            while generation.pop_batch(&mut empty).is_some() {}
        }
        list.len() - before
    }

    /// Frees the spare batches, but for the reserve's.
    pub(super) fn free_spares(&self) {
        for generation in self.generations.iter().filter_map(OnceBox::get) {
            for _ in self.reserve / BATCH..generation.spares.len() {
                drop(generation.spares.pop());
            }
        }
    }
}

impl<N: Pointer> Generation<N> {
    fn new(reserve: usize) -> Self {
        let boxes = reserve / BATCH;
        let generation = Self {
            batches: Shelf::with_room_for(boxes.max(QUEUE_BATCHES)),
            singles: Shelf::with_room_for(reserve),
            batched: AtomicUsize::new(0),
            // A trim leaves the reserve's boxes here, while as many more may still hold batches.
            spares: ArrayQueue::new((2 * boxes).max(QUEUE_BATCHES)),
        };
        for _ in 0..boxes {
            generation.recycle(Box::new(Batch::new()));
        }
        generation
    }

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

    /// Like `push`, for a pass over the singles, which must not meet this one again.
    pub(super) fn push_in_order(&self, single: N) {
        self.singles.push_in_order(single);
    }

    /// A single.
    pub(super) fn pop(&self) -> Option<N> {
        self.singles.pop()
    }

    /// Adds the objects that `fill` puts into an empty batch, and says how many.
    pub(super) fn push_batch(&self, may_allocate: bool, fill: impl FnOnce(&mut Batch<N>)) -> usize {
        let mut batch = match self.spares.pop() {
            Some(spare) => spare,
            None if may_allocate => Box::new(Batch::new()),
            None => {
                let mut batch = Batch::new();
                fill(&mut batch);
                return self.push_as_singles(&mut batch);
            }
        };
        fill(&mut batch);
        let len = batch.len();
        if len == 0 {
            self.recycle(batch);
        } else {
            self.batched.fetch_add(len, Relaxed);
            stop_point();
            self.batches.push(batch);
        }
        len
    }

    /// Empties the batch, and says how many objects it had.
    fn push_as_singles(&self, batch: &mut Batch<N>) -> usize {
        let len = batch.len();
        while let Some(single) = batch.pop() {
            step();
            self.push(single);
        }
        len
    }

    /// Removes a batch, if there is one, for `empty` to empty. A batch has at least one object.
    pub(super) fn pop_batch<R>(&self, empty: impl FnOnce(&mut Batch<N>) -> R) -> Option<R> {
        let mut batch = self.batches.pop()?;
        stop_point();
        self.batched.fetch_sub(batch.len(), Relaxed);
        let result = empty(&mut batch);
        self.recycle(batch);
        Some(result)
    }

    /// Keeps an empty batch for later, or frees it if there are enough.
    fn recycle(&self, batch: Box<Batch<N>>) {
        drop(self.spares.push(batch));
    }

    /// Turns one batch into singles. False if there is none.
    pub(super) fn break_batch(&self) -> bool {
        // A pop that fails costs a fence.
        if !self.has_batch() {
            return false;
        }
        self.pop_batch(|batch| self.push_as_singles(batch)).is_some()
    }
}
