//! The idle buffers of one capacity, and a buffer as they are kept.

use super::budget::Budget;
use super::sizes::bytes;
use crate::cache::{Age, Cache, Demand, Destination, Effort, Quota, Room};
use crate::sync::Arc;
use crate::threads::ExitJob;
use crate::unwind;
use std::iter;
use std::num::NonZeroUsize;

pub(super) struct Class<T> {
    /// Holds only blocks of this class, which a `Buffer` relies on. `give_back` and a `Buffer`'s drop are
    /// the only ways in, and each goes by the block's own class.
    pub(super) cache: Cache<Box<Block<T>>>,
    pub(super) capacity: usize,
    pub(super) budget: Arc<Budget<T>>,
    /// A pointer, because only a take knows that `T` is `Send` and `'static`.
    exit_job: fn(&Arc<Self>) -> ExitJob,
}

// Aligned, so that two threads' buffers never share a cache line.
#[repr(align(64))]
pub(super) struct Block<T> {
    pub(super) vec: Vec<T>,
    pub(super) class: Arc<Class<T>>,
    /// The capacity that the budget counts it with, until told otherwise.
    pub(super) charged: usize,
}

impl<T> Block<T> {
    /// Whether it belongs in the cache of its class.
    #[inline(always)]
    pub(super) fn is_standard_in(&self, class: &Class<T>) -> bool {
        self.vec.capacity() == self.charged && self.charged == class.capacity
    }

    /// The slow part of an empty buffer's return.
    #[cold]
    #[inline(never)]
    pub(super) fn give_back(self: Box<Self>) {
        let class = Arc::clone(&self.class);
        let was_out_of_reach = class.cache.answer_visitor();
        let refused = if self.is_standard_in(&class) && !class.cache.is_suspended() {
            class.cache.put(self, Destination::Magazine, Effort::Usual).err()
        } else {
            Some(self)
        };
        let is_kept = refused.map(|block| class.budget.receive(block.vec, block.charged)).is_none();
        if is_kept || was_out_of_reach {
            Class::settle_if_suspended(&class);
        }
    }
}

impl<T: Send + 'static> Class<T> {
    pub(super) fn new(
        (capacity, demand): (usize, Demand),
        idle_room: Option<&Arc<Quota>>,
        budget: &Arc<Budget<T>>,
    ) -> Self {
        let room = match (idle_room, NonZeroUsize::new(bytes::<T>(capacity))) {
            (Some(quota), Some(weight)) => Room::Shared(Arc::clone(quota), weight),
            _ => Room::Unlimited,
        };
        let exit_job = |class: &Arc<Self>| -> ExitJob {
            let class = Arc::clone(class);
            Box::new(move || Self::settle_if_suspended(&class))
        };
        Self {
            cache: Cache::new(room, demand, false),
            capacity,
            budget: Arc::clone(budget),
            exit_job,
        }
    }
}

impl<T> Class<T> {
    pub(super) fn idle_bytes(&self) -> usize {
        bytes::<T>(self.capacity).saturating_mul(self.cache.len())
    }

    /// An idle buffer, unless a waiter has a prior claim.
    pub(super) fn take(this: &Arc<Self>) -> Option<Box<Block<T>>> {
        if this.cache.answer_visitor() {
            Self::settle_if_suspended(this);
        }
        let block = (!this.cache.is_suspended()).then(|| this.cache.take())??;
        // A waker's panic would lose the buffer.
        unwind::ignore(|| Self::settle_if_suspended(this));
        Some(block)
    }

    /// Gives the idle buffers, and has each later return go to the budget, whose lock the caller holds.
    pub(super) fn suspend(this: &Arc<Self>) -> impl Iterator<Item = Vec<T>> {
        this.cache.suspend(|| (this.exit_job)(this));
        iter::from_fn(|| Some(this.cache.remove(&[Age::Fresh, Age::Stale])?.vec))
    }

    /// Follows any call to the cache that may have moved buffers into it, or within it, and that was not
    /// under the budget's lock.
    pub(super) fn settle_if_suspended(this: &Arc<Self>) {
        if this.cache.was_suspended_meanwhile() {
            this.budget.settle(this);
        }
    }

    /// Frees up to `most` of the depot's buffers of these ages, and says how many.
    pub(super) fn destroy(&self, ages: &[Age], most: usize) -> usize {
        let blocks = iter::from_fn(|| self.cache.remove(ages)).take(most);
        blocks.map(|block| self.budget.destroy(block.vec, block.charged)).count()
    }
}
