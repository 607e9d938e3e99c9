//! An unbounded bag made of `ArrayQueue`s.

use super::OnceBox;
use crate::sync::{ArrayQueue, capacity};
use std::iter;

/// Starts with no memory, and adds a queue twice as large whenever all are full. It frees none
/// until it drops, so a load that it has held before allocates nothing.
pub(crate) struct Queue<V>(OnceBox<Level<V>>);

struct Level<V> {
    queue: ArrayQueue<V>,
    larger: Queue<V>,
}

impl<V> Queue<V> {
    pub(crate) fn new() -> Self {
        Self(OnceBox::new())
    }

    fn levels(&self) -> impl Iterator<Item = &ArrayQueue<V>> {
        iter::successors(self.0.get(), |level| level.larger.0.get()).map(|level| &level.queue)
    }

    // `is_full` and `is_empty` come first below because a failed push or pop costs a fence.

    #[inline]
    pub(crate) fn push(&self, mut value: V) {
        let (mut next, mut slots) = (self, capacity(4, 2));
        loop {
            let new = || Level { queue: ArrayQueue::new(slots), larger: Self::new() };
            let level = next.0.get_or_init(new);
            if !level.queue.is_full() {
                match level.queue.push(value) {
                    Ok(()) => return,
                    Err(refused) => value = refused,
                }
            }
            (next, slots) = (&level.larger, level.queue.capacity() * 2);
        }
    }

    #[inline]
    pub(crate) fn pop(&self) -> Option<V> {
        self.levels().filter(|queue| !queue.is_empty()).find_map(ArrayQueue::pop)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.levels().all(ArrayQueue::is_empty)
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
}
