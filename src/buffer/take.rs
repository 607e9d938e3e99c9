//! A take that its thread's magazine could not serve.

use super::budget::Budget;
use super::class::{Block, Class};
use super::sizes::Ask;
use super::stock::Grant;
use super::{Buffer, BufferPool};
use crate::error::TakeError;
use crate::sync::Arc;
use crate::unwind::Deferred;
use crate::wait::{Caller, Ticket};
use std::task::{Poll, ready};

/// Dropping it passes on whatever it has been given.
pub(super) struct Take<'a, T> {
    pool: &'a BufferPool<T>,
    class: &'a Arc<Class<T>>,
    ask: Ask,
    ticket: Ticket<'a, Budget<T>>,
}

impl<'a, T: Send + 'static> Take<'a, T> {
    pub(super) fn new(pool: &'a BufferPool<T>, len: usize) -> Result<Self, TakeError> {
        let number = pool.sizes.class_of(len).ok_or(TakeError::TooLarge)?;
        let (ask, place) =
            (Ask { len, capacity: pool.sizes.capacity_of(number) }, &pool.classes[number]);
        let open =
            || Budget::class(&pool.budget, ask.capacity).map(|new| place.get_or_init(|| new));
        let class = place.get().map_or_else(open, Ok)?;
        Ok(Self { pool, class, ask, ticket: Ticket::new(&*pool.budget, ask) })
    }

    pub(super) fn poll(&mut self, caller: Caller<'_>) -> Poll<Result<Buffer<T>, TakeError>> {
        if !self.ticket.has_waited()
            && let Some(block) = Class::take(self.class)
        {
            return Poll::Ready(Ok(Buffer::new(block)));
        }
        let (vec, reserved) = match ready!(self.ticket.poll(caller))? {
            Grant::Buffer(vec) => (vec, None),
            Grant::Room(reserved) => (self.allocate(reserved)?, Some(reserved)),
        };
        // It comes first, so that a waker's panic leaves the count right.
        let (charged, class) = (vec.capacity(), Arc::clone(self.class));
        let buffer = Buffer::new(Box::new(Block { vec, class, charged }));
        let is_purge_due = self.pool.budget.with_stock(|stock| {
            if let Some(reserved) = reserved {
                stock.count_made(reserved, charged);
            }
            stock.claim_purge()
        });
        if is_purge_due {
            Deferred::scope(|panics| self.pool.purge(panics));
        }
        Poll::Ready(Ok(buffer))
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
