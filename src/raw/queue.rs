//! An unbounded bag made of `ArrayQueue`s.

use super::OnceBox;
use crate::sync::{ArrayQueue, AtomicBool, Relaxed, capacity, thread};
use std::{iter, mem};

/// Starts with no memory, and adds a queue twice as large whenever all are full. It frees none
/// until `shrink`, so a load that it has held before allocates nothing.
pub(crate) struct Queue<V>(OnceBox<Level<V>>);

struct Level<V> {
    queue: ArrayQueue<V>,
    larger: OnceBox<Self>,
    /// Set by the one thread that allocates `larger`.
    outgrown: AtomicBool,
}

impl<V> Level<V> {
    fn new(slots: usize) -> Self {
        let outgrown = AtomicBool::new(false);
        Self { queue: ArrayQueue::new(slots), larger: OnceBox::new(), outgrown }
    }

    /// `None` while another thread is allocating it.
    fn larger(&self) -> Option<&Self> {
        let grow = || self.larger.get_or_init(|| Self::new(self.queue.capacity() * 2));
        self.larger.get().or_else(|| (!self.outgrown.swap(true, Relaxed)).then(grow))
    }
}

impl<V> Queue<V> {
    pub(crate) fn new() -> Self {
        Self(OnceBox::new())
    }

    fn levels(&self) -> impl Iterator<Item = &ArrayQueue<V>> {
        iter::successors(self.0.get(), |level| level.larger.get()).map(|level| &level.queue)
    }

    // `is_full` and `is_empty` come first below because a failed push or pop costs a fence.

    #[inline]
    pub(crate) fn push(&self, mut value: V) {
        let mut level = self.0.get_or_init(|| Level::new(capacity(4, 2)));
        loop {
            if !level.queue.is_full() {
                match level.queue.push(value) {
                    Ok(()) => return,
                    Err(refused) => value = refused,
                }
            }
            match level.larger() {
                Some(larger) => level = larger,
                None => thread::yield_now(),
            }
        }
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<V> {
        self.levels().filter(|queue| !queue.is_empty()).find_map(ArrayQueue::pop)
    }

    /// Pops each value in turn and gives it to `f`, along with a function that puts it back.
    /// With other threads quiet, `f` sees each value once.
    pub(crate) fn rotate(&self, mut f: impl FnMut(V, &dyn Fn(V))) {
        for queue in self.levels() {
            let put_back = |value| queue.push(value).unwrap_or_else(|value| self.push(value));
            for value in iter::from_fn(|| queue.pop()).take(queue.len()) {
                f(value, &put_back);
            }
        }
    }

    /// How many values it can hold without allocating.
    pub(crate) fn capacity(&self) -> usize {
        self.levels().map(ArrayQueue::capacity).sum()
    }

    /// Frees all memory that its values do not need.
    pub(crate) fn shrink(&mut self) {
        let old = mem::replace(self, Self::new());
        iter::from_fn(|| old.pop()).for_each(|value| self.push(value));
    }
}
