//! A buffer as an engine holds it.

use super::budget::Budget;
use crate::engine::Node;
use crate::sync::Arc;

// The fields drop in this order, so that the memory is free before the budget says so.
pub(super) struct Block<T> {
    pub(super) vec: Vec<T>,
    charge: Charge<T>,
    /// It was lent with the capacity of its class.
    was_standard: bool,
}

/// A capacity that the budget counts. Dropping this counts the buffer as destroyed.
struct Charge<T> {
    budget: Option<Arc<Budget<T>>>,
    capacity: usize,
}

impl<T> Drop for Charge<T> {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.count_destroyed(self.capacity);
        }
    }
}

/// A buffer that has left its engine. The budget counts it as `charged` until told otherwise.
pub(super) struct Loose<T> {
    pub(super) vec: Vec<T>,
    pub(super) charged: usize,
    pub(super) budget: Arc<Budget<T>>,
}

impl<T> Block<T> {
    /// For a buffer that the budget counts already.
    pub(super) fn new(vec: Vec<T>, class_capacity: usize, budget: &Arc<Budget<T>>) -> Self {
        let capacity = vec.capacity();
        let charge = Charge { budget: Some(Arc::clone(budget)), capacity };
        Self { vec, charge, was_standard: capacity == class_capacity }
    }

    /// Whether it belongs in its class's magazines.
    #[inline(always)]
    pub(super) fn is_standard(&self) -> bool {
        self.was_standard && self.vec.capacity() == self.charge.capacity
    }

    pub(super) fn loosen(node: Node<Self>) -> Loose<T> {
        let Self { vec, mut charge, .. } = node.detach();
        let budget = charge.budget.take().expect("only this takes it");
        Loose { vec, charged: charge.capacity, budget }
    }

    /// Returns an empty buffer that its class cannot keep.
    #[cold]
    #[inline(never)]
    pub(super) fn overflow(node: Node<Self>) {
        let Loose { vec, charged, budget } = Self::loosen(node);
        budget.receive(vec, charged);
    }
}
