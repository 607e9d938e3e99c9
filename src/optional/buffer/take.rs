//! What asks the allocator for memory: a take that finds no idle buffer, and growth.

use super::core::{Block, Core, Grant};
use super::sizes::{Ask, bytes};
use super::upkeep;
use crate::common::error::TakeError;
use crate::common::unwind::{self, Deferred};
use crate::raw::wait::{Caller, Ticket};
use std::task::{Poll, ready};

/// A take that its thread's magazine could not serve. Dropping it passes on whatever it has been given.
pub(super) struct Take<'a, T> {
    core: &'a Core<T>,
    ask: Ask,
    ticket: Ticket<'a, Core<T>>,
}

impl<'a, T> Take<'a, T> {
    pub(super) fn new(core: &'a Core<T>, len: usize) -> Result<Self, TakeError> {
        let ask = core.sizes().ask(len).ok_or(TakeError::TooLarge)?;
        Ok(Self { core, ask, ticket: Ticket::new(core, ask) })
    }

    pub(super) fn poll(&mut self, caller: Caller<'_>) -> Poll<Result<Box<Block<T>>, TakeError>> {
        Poll::Ready(match ready!(self.ticket.poll(caller))? {
            Grant::Buffer(block) => Ok(block),
            Grant::Room(_) => make(self.core, self.ask),
        })
    }
}

/// Makes a buffer in room that has been reserved.
fn make<T>(core: &Core<T>, ask: Ask) -> Result<Box<Block<T>>, TakeError> {
    let (mut vec, reserved) = (Vec::new(), bytes::<T>(ask.capacity));
    if let Err(error) = allocate(core, &mut vec, ask) {
        core.change(|state| state.ledger.remove(reserved));
        return Err(error);
    }
    let charged = vec.capacity();
    // Another take's waker must not cost this one its buffer.
    unwind::ignore(|| {
        let is_clogged = core.change(|state| {
            state.ledger.recount(reserved, bytes::<T>(charged));
            state.ledger.counts.created += 1;
            state.is_clogged()
        });
        if is_clogged {
            Deferred::scope(|panics| upkeep::end_period(core, &mut { usize::MAX }, panics));
        }
    });
    Ok(Box::new(Block { vec, charged, core: core.clone() }))
}

/// Gives the vector the capacity asked for. Neither rounding up nor idle buffers must make that fail.
fn allocate<T>(core: &Core<T>, vec: &mut Vec<T>, ask: Ask) -> Result<(), TakeError> {
    let mut reach = |capacity: usize| vec.try_reserve_exact(capacity - vec.len()).is_ok();
    let is_done = reach(ask.capacity) || {
        unwind::ignore(|| _ = upkeep::trim(core, 0));
        reach(ask.capacity) || reach(ask.len)
    };
    if is_done { Ok(()) } else { Err(TakeError::OutOfMemory) }
}

/// Gives a buffer in use room for `len` elements, which it lacks, within `max_bytes`.
///
/// It passes any waiters. Its holder has to finish before they can be served, and cannot wait.
pub(super) fn grow<T>(block: &mut Block<T>, len: usize) -> Result<(), TakeError> {
    let Block { vec, charged, core } = block;
    let ask = core.sizes().ask(len).ok_or(TakeError::TooLarge)?;
    core.change(|state| {
        let more = bytes::<T>(ask.capacity.saturating_sub(*charged));
        core.make_room(state, more).then(|| {
            state.ledger.recount(0, more);
            *charged = ask.capacity.max(*charged);
        })
    })
    .ok_or(TakeError::Exhausted)?;
    let grown = allocate(core, vec, ask);
    recount(block);
    grown
}

/// Counts a buffer in use with the capacity that it has, even if that is above `max_bytes`.
pub(super) fn recount<T>(Block { vec, charged, core }: &mut Block<T>) {
    if *charged != vec.capacity() {
        let from = std::mem::replace(charged, vec.capacity());
        core.change(|state| state.ledger.recount(bytes::<T>(from), bytes::<T>(*charged)));
    }
}
