//! A take that its thread's magazine could not serve.

use super::block::Block;
use super::sizes::Ask;
use super::stock::Grant;
use super::{Buffer, BufferPool};
use crate::engine::{Engine, Lease, Stay, Wake};
use crate::error::TakeError;
use crate::sync::Arc;
use crate::unwind::Deferred;
use std::task::{Poll, ready};

/// Dropping it passes on whatever it has been given.
pub(super) struct Take<'a, T> {
    pool: &'a BufferPool<T>,
    engine: &'a Arc<Engine<Block<T>>>,
    ask: Ask,
    /// Set while it is in the queue.
    stay: Option<Stay>,
}

impl<'a, T: 'static> Take<'a, T> {
    pub(super) fn new(pool: &'a BufferPool<T>, len: usize) -> Result<Self, TakeError> {
        let class = pool.sizes.class_of(len).ok_or(TakeError::TooLarge)?;
        let ask = Ask { len, capacity: pool.sizes.capacity_of(class) };
        let open =
            || pool.budget.engine(ask.capacity).map(|new| pool.engines[class].get_or_init(|| new));
        let engine = pool.engines[class].get().map_or_else(open, Ok)?;
        Ok(Self { pool, engine, ask, stay: None })
    }

    /// When it is pending, the take is in the queue if `wake` gave a way to wake it.
    pub(super) fn poll(
        &mut self,
        wake: impl FnOnce() -> Option<Wake>,
    ) -> Poll<Result<Buffer<T>, TakeError>> {
        let budget = &self.pool.budget;
        let grant = if self.stay.is_some() {
            budget.collect(&mut self.stay, wake())
        } else if let Some(node) = self.engine.take_unchecked() {
            return Poll::Ready(Ok(Buffer::new(Lease::new(node))));
        } else {
            // Only a take that has to wait pays for a waker and the clock.
            let joined = budget.join(self.ask, &mut self.stay, None);
            match joined.is_pending().then(wake).flatten() {
                None => joined,
                wake => budget.join(self.ask, &mut self.stay, wake),
            }
        };
        let (vec, reserved) = match ready!(grant)? {
            Grant::Buffer(vec) => (vec, None),
            Grant::Room(reserved) => (self.allocate(reserved)?, Some(reserved)),
        };
        // It comes first, so that a waker's panic leaves the count right.
        let block = Block::new(vec, self.ask.capacity, budget);
        let is_purge_due = budget.with_stock(|stock| {
            if let Some(reserved) = reserved {
                stock.count_made(reserved, block.vec.capacity());
            }
            stock.claim_purge()
        });
        if is_purge_due {
            Deferred::scope(|panics| self.pool.purge(panics));
        }
        let permit = Engine::reserve(self.engine).ok_or(TakeError::Closed)?;
        Poll::Ready(Ok(Buffer::new(Lease::new(permit.adopt(block)))))
    }

    fn allocate(&self, reserved: usize) -> Result<Vec<T>, TakeError> {
        let mut vec = Vec::new();
        // Rounding up must not be what makes a take fail.
        if vec.try_reserve_exact(reserved).or_else(|_| vec.try_reserve_exact(self.ask.len)).is_err()
        {
            self.pool.budget.with_stock(|stock| stock.unreserve(reserved));
            return Err(TakeError::OutOfMemory);
        }
        Ok(vec)
    }
}

impl<T> Drop for Take<'_, T> {
    fn drop(&mut self) {
        if let Some(stay) = self.stay {
            self.pool.budget.leave(stay);
        }
    }
}
