//! Stand-ins for crossbeam's queues, whose atomics loom cannot see.
//!
//! Each orders an element's push before that element's pop, and nothing else. The elements sit
//! behind a std mutex, which is invisible to loom and so lends the model no ordering.

use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::collections::VecDeque;
use std::sync::Mutex;

pub(crate) struct ArrayQueue<T> {
    /// Each element has a loom mutex of its own, to carry the edge from push to pop.
    elements: Mutex<VecDeque<(T, loom::sync::Mutex<()>)>>,
    /// Touched by every operation, so that loom tries them in every order.
    touched: AtomicUsize,
    capacity: usize,
}

impl<T> ArrayQueue<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { elements: Mutex::default(), touched: AtomicUsize::new(0), capacity }
    }

    pub(crate) fn push(&self, value: T) -> Result<(), T> {
        let edge = loom::sync::Mutex::new(());
        drop(edge.lock());
        self.touched.fetch_add(1, Relaxed);
        let mut elements = self.elements.lock().unwrap();
        if elements.len() == self.capacity {
            return Err(value);
        }
        elements.push_back((value, edge));
        Ok(())
    }

    pub(crate) fn pop(&self) -> Option<T> {
        self.touched.fetch_add(1, Relaxed);
        let (value, edge) = self.elements.lock().unwrap().pop_front()?;
        drop(edge.lock());
        Some(value)
    }

    pub(crate) fn len(&self) -> usize {
        self.touched.fetch_add(1, Relaxed);
        self.elements.lock().unwrap().len()
    }
}

pub(crate) struct SegQueue<T>(ArrayQueue<T>);

impl<T> SegQueue<T> {
    pub(crate) fn new() -> Self {
        Self(ArrayQueue::new(usize::MAX))
    }

    pub(crate) fn push(&self, value: T) {
        let pushed = self.0.push(value);
        assert!(pushed.is_ok());
    }

    pub(crate) fn pop(&self) -> Option<T> {
        self.0.pop()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
