//! A queue that has no bound, and needs no allocator until it passes a chosen length.

use crate::sync::{ArrayQueue, SegQueue};

pub(super) struct Shelf<T> {
    ring: Option<ArrayQueue<T>>,
    /// Its memory comes and goes with its contents.
    overflow: SegQueue<T>,
}

impl<T> Shelf<T> {
    pub(super) fn with_room_for(elements: usize) -> Self {
        let ring = if elements > 0 { Some(ArrayQueue::new(elements)) } else { None };
        Self { ring, overflow: SegQueue::new() }
    }

    /// The element may come out before older ones.
    pub(super) fn push(&self, element: T) {
        let refused = match &self.ring {
            Some(ring) => ring.push(element).err(),
            None => Some(element),
        };
        if let Some(element) = refused {
            self.overflow.push(element);
        }
    }

    /// The element comes out after all that are there, unless threads race.
    pub(super) fn push_in_order(&self, element: T) {
        if self.overflow.is_empty() { self.push(element) } else { self.overflow.push(element) }
    }

    pub(super) fn pop(&self) -> Option<T> {
        self.ring.as_ref().and_then(ArrayQueue::pop).or_else(|| self.overflow.pop())
    }

    pub(super) fn len(&self) -> usize {
        self.ring.as_ref().map_or(0, ArrayQueue::len) + self.overflow.len()
    }
}
