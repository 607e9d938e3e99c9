//! A queue that has no bound, and needs no allocator until it passes a chosen length.

use crate::sync::{ArrayQueue, SegQueue};

/// First in, first out, unless threads race.
pub(super) struct Shelf<T> {
    /// Has the oldest elements.
    ring: Option<ArrayQueue<T>>,
    /// Its memory comes and goes with its contents.
    overflow: SegQueue<T>,
}

impl<T> Shelf<T> {
    pub(super) fn with_room_for(elements: usize) -> Self {
        let ring = if elements > 0 { Some(ArrayQueue::new(elements)) } else { None };
        Self { ring, overflow: SegQueue::new() }
    }

    pub(super) fn push(&self, mut element: T) {
        // An element that went to the ring would pass those in the overflow.
        if let Some(ring) = &self.ring
            && self.overflow.is_empty()
        {
            let Err(refused) = ring.push(element) else { return };
            element = refused;
        }
        self.overflow.push(element);
    }

    pub(super) fn pop(&self) -> Option<T> {
        self.ring.as_ref().and_then(ArrayQueue::pop).or_else(|| self.overflow.pop())
    }

    pub(super) fn len(&self) -> usize {
        self.ring.as_ref().map_or(0, ArrayQueue::len) + self.overflow.len()
    }
}
