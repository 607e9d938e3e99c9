//! One lane of the depot: its queues, and the counts that let a thread pass over an empty one.

use super::gate::Movers;
use crate::raw::{BATCH, Batch, Local, Magazine, Pointer, Queue};
use crate::sync::{AtomicUsize, Relaxed, RwLock};
use std::iter;
use std::ops::Deref;

/// A lane shrinks when its queues have room for this many times the pool's objects.
const OVERSIZE: usize = 4;

/// Everything in a lane is on one of two sides, `0` and `1`, which the depot gives their meaning.
pub(super) type Side = usize;

#[repr(align(128))]
pub(super) struct Lane<N> {
    pub(super) movers: Movers,
    // Each is counted before it is pushed, and until after it is popped.
    objects: [AtomicUsize; 2],
    batches: [AtomicUsize; 2],
    /// No one waits for this lock. Only `shrink` writes, and meanwhile others use other lanes.
    queues: RwLock<Queues<N>>,
}

struct Queues<N> {
    singles: [Queue<N>; 2],
    batches: [Queue<Box<Batch<N>>>; 2],
    /// Emptied batches. Reusing boxes is faster than copying arrays through the queue.
    empties: Queue<Box<Batch<N>>>,
}

/// A lane whose queues will not be freed while this lives.
pub(super) struct OpenLane<'a, N, Q> {
    lane: &'a Lane<N>,
    queues: Q,
    side: Side,
}

impl<N> Lane<N> {
    pub(super) fn new() -> Self {
        let queues = Queues {
            singles: [Queue::new(), Queue::new()],
            batches: [Queue::new(), Queue::new()],
            empties: Queue::new(),
        };
        Self {
            movers: Movers::new(),
            objects: [0, 0].map(AtomicUsize::new),
            batches: [0, 0].map(AtomicUsize::new),
            queues: RwLock::new(queues),
        }
    }

    pub(super) fn len(&self, side: Side) -> usize {
        self.objects[side].load(Relaxed)
    }

    pub(super) fn has_batch(&self, side: Side) -> bool {
        self.batches[side].load(Relaxed) > 0
    }

    /// `None` while the lane is shrinking.
    #[inline]
    pub(super) fn open(&self, side: Side) -> Option<OpenLane<'_, N, impl Access<N>>> {
        Some(OpenLane { lane: self, queues: self.queues.try_read().ok()?, side })
    }

    pub(super) fn is_oversized_for(&self, objects: usize) -> bool {
        self.queues.try_read().is_ok_and(|queues| {
            let batches = queues.batches.iter().map(|queue| queue.capacity() * BATCH);
            let mut room = queues.singles.iter().map(Queue::capacity).chain(batches);
            room.any(|room| room.div_ceil(OVERSIZE) > objects)
        })
    }

    /// Frees the memory that the objects do not need, unless someone is using the lane.
    pub(super) fn shrink(&self) {
        if let Ok(mut queues) = self.queues.try_write() {
            queues.singles.iter_mut().for_each(Queue::shrink);
            queues.batches.iter_mut().for_each(Queue::shrink);
            queues.empties = Queue::new();
        }
    }
}

#[allow(private_bounds, reason = "it hides the guard's type, which differs under loom")]
pub(super) trait Access<N>: Deref<Target = Queues<N>> {}

impl<N, G: Deref<Target = Queues<N>>> Access<N> for G {}

impl<N: Pointer, Q: Access<N>> OpenLane<'_, N, Q> {
    pub(super) fn push(&self, object: N) {
        self.lane.objects[self.side].fetch_add(1, Relaxed);
        self.queues.singles[self.side].push(object);
    }

    /// Pops an object that is in no batch.
    #[inline]
    pub(super) fn pop(&self) -> Option<N> {
        let object = self.queues.singles[self.side].pop()?;
        self.lane.objects[self.side].fetch_sub(1, Relaxed);
        Some(object)
    }

    #[inline]
    fn pop_batch(&self) -> Option<Box<Batch<N>>> {
        let batch = self.queues.batches[self.side].pop()?;
        self.lane.batches[self.side].fetch_sub(1, Relaxed);
        Some(batch)
    }

    /// Moves a batch out of the magazine, and says how many objects were in it.
    #[inline]
    pub(super) fn spill(&self, magazine: Local<'_, Magazine<N>>) -> usize {
        let mut batch = self.queues.empties.pop().unwrap_or_else(|| Box::new(Batch::new()));
        magazine.pop_batch(&mut batch);
        let len = batch.len();
        if len == 0 {
            self.queues.empties.push(batch);
        } else {
            self.lane.objects[self.side].fetch_add(len, Relaxed);
            self.lane.batches[self.side].fetch_add(1, Relaxed);
            self.queues.batches[self.side].push(batch);
        }
        len
    }

    /// Moves a batch into the magazine, but for one object. Gives that, and the batch's length.
    #[inline]
    pub(super) fn refill(&self, magazine: Local<'_, Magazine<N>>) -> Option<(N, usize)> {
        let mut batch = self.pop_batch()?;
        let len = batch.len();
        self.lane.objects[self.side].fetch_sub(len, Relaxed);
        let object = batch.pop();
        magazine.push_batch(&mut batch);
        self.queues.empties.push(batch);
        Some((object?, len))
    }

    /// Turns one batch into singles. False if there is none.
    pub(super) fn break_batch(&self) -> bool {
        let Some(mut batch) = self.pop_batch() else { return false };
        iter::from_fn(|| batch.pop())
            .for_each(|object| self.queues.singles[self.side].push(object));
        self.queues.empties.push(batch);
        true
    }

    /// Tests each single once, with other threads quiet. After each test `done` gets the object, if
    /// it failed.
    pub(super) fn retain(&self, mut keep: impl FnMut(&N) -> bool, mut done: impl FnMut(Option<N>)) {
        self.queues.singles[self.side].rotate(|object, put_back| {
            if keep(&object) {
                put_back(object);
                done(None);
            } else {
                self.lane.objects[self.side].fetch_sub(1, Relaxed);
                done(Some(object));
            }
        });
    }
}
