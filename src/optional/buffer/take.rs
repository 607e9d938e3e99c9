//! What asks the allocator for memory: a take that finds no idle buffer, and growth.

use super::core::{Block, Core, Grant};
use super::sizes::Ask;
use super::upkeep;
use crate::common::error::TakeError;
use crate::common::unwind::{self, Deferred};
use crate::engine::wait::{Caller, Ticket};
use std::task::{Poll, ready};

/// A take that its thread's magazine could not serve. Dropping it passes on whatever it has been given.
pub(super) struct Take<'a> {
    core: &'a Core,
    ask: Ask,
    ticket: Ticket<'a, Core>,
}

impl<'a> Take<'a> {
    pub(super) fn new(core: &'a Core, len: usize) -> Result<Self, TakeError> {
        let ask = core.sizes().ask(len).ok_or(TakeError::TooLarge)?;
        Ok(Self { core, ask, ticket: Ticket::new(core, ask) })
    }

    pub(super) fn poll(&mut self, caller: Caller<'_>) -> Poll<Result<Box<Block>, TakeError>> {
        Poll::Ready(match ready!(self.ticket.poll(caller))? {
            Grant::Buffer(block) => Ok(block),
            Grant::Room(_) => make(self.core, self.ask),
        })
    }
}

/// Makes a buffer in room that has been reserved.
fn make(core: &Core, ask: Ask) -> Result<Box<Block>, TakeError> {
    let (mut block, reserved) = (Block::new(core), core.sizes().bytes(ask.capacity));
    if let Err(error) = allocate(&mut block, ask) {
        core.change(|state| state.ledger.remove(reserved));
        return Err(error);
    }
    block.charged = block.vec().capacity();
    // Another take's waker must not cost this one its buffer.
    unwind::ignore(|| {
        let is_clogged = core.change(|state| {
            state.ledger.recount(reserved, core.sizes().bytes(block.charged));
            state.ledger.counts.created += 1;
            state.take_clogged()
        });
        if is_clogged {
            let mut no_limit = usize::MAX;
            Deferred::scope(|panics| upkeep::end_period(core, &mut no_limit, panics));
        }
    });
    Ok(block)
}

/// Gives the buffer the capacity asked for. Neither rounding up nor idle buffers must make that fail.
fn allocate(block: &mut Block, ask: Ask) -> Result<(), TakeError> {
    if block.try_grow_to(ask.capacity) {
        return Ok(());
    }
    unwind::ignore(|| _ = upkeep::trim(block.core(), 0));
    for capacity in [ask.capacity, ask.len] {
        if block.try_grow_to(capacity) {
            return Ok(());
        }
    }
    Err(TakeError::OutOfMemory)
}

/// Gives a buffer in use room for `len` elements, which it lacks, within `max_bytes`.
///
/// It passes any waiters. Its holder has to finish before they can be served, and cannot wait.
pub(super) fn grow(block: &mut Block, len: usize) -> Result<(), TakeError> {
    let core = block.core().clone();
    let ask = core.sizes().ask(len).ok_or(TakeError::TooLarge)?;
    core.change(|state| {
        let more = core.sizes().bytes(ask.capacity.saturating_sub(block.charged));
        let fits = core.make_room(state, more);
        if !fits {
            return Err(TakeError::Exhausted);
        }
        state.ledger.recount(0, more);
        block.charged = block.charged.max(ask.capacity);
        Ok(())
    })?;
    let grown = allocate(block, ask);
    recount(block);
    grown
}

/// Counts a buffer in use with the capacity that it has, even if that is above `max_bytes`.
pub(super) fn recount(block: &mut Block) {
    let (from, to) = (block.charged, block.vec().capacity());
    if from != to {
        block.charged = to;
        let (core, sizes) = (block.core(), block.core().sizes());
        core.change(|state| state.ledger.recount(sizes.bytes(from), sizes.bytes(to)));
    }
}
