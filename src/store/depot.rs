//! The global free list.

use super::lane::Lane;
use super::room::Room;
use crate::raw::{BATCH, Local, Magazine, Visit, Which, thread_hint};
use crate::sync::capacity;
use crossbeam::utils::CachePadded;

const LANES: usize = capacity(8, 2);

/// A thread pushes to one lane, and pops from that one first. So it tends to get back objects that
/// are still in its core's cache, and threads that each reuse their own share no cache line.
pub(super) struct Depot<N> {
    lanes: [Lane<N>; LANES],
    pub(super) room: CachePadded<Room>,
}

impl<N> Depot<N> {
    pub(super) fn new(max_idle: Option<usize>, expires: bool) -> Self {
        let lanes = std::array::from_fn(|_| Lane::new(expires));
        Self { lanes, room: CachePadded::new(Room::new(max_idle)) }
    }

    fn own_lane(&self) -> &Lane<N> {
        &self.lanes[thread_hint() % LANES]
    }

    /// All lanes, starting with this thread's.
    pub(super) fn lanes(&self) -> impl Iterator<Item = &Lane<N>> {
        let (before, from_own) = self.lanes.split_at(thread_hint() % LANES);
        from_own.iter().chain(before)
    }

    /// Adds one object, unless `max_idle` leaves no room.
    pub(super) fn push(&self, object: Box<N>) -> Result<(), Box<N>> {
        if !self.room.reserve(1) {
            return Err(object);
        }
        self.own_lane().push(object);
        Ok(())
    }

    /// Removes one object. It breaks up a batch if need be, and if the gate allows.
    pub(super) fn pop(&self, which: Which) -> Option<Box<N>> {
        let object = self.lanes().find_map(|lane| lane.pop(which, Lane::try_break_batch))?;
        self.room.free(1);
        Some(object)
    }

    /// Like `pop`, for the caller that has shut the gates.
    pub(super) fn pop_frozen(&self) -> Option<Box<N>> {
        let object = self.lanes().find_map(|lane| lane.pop(Which::Any, Lane::break_batch))?;
        self.room.free(1);
        Some(object)
    }

    /// Moves a batch out of this thread's full magazine. False if the gate or `max_idle` forbids.
    pub(super) fn spill(&self, magazine: Local<'_, Magazine<N>>) -> bool {
        let lane = self.own_lane();
        let spill =
            || self.room.reserve(BATCH).then(|| self.room.free(BATCH - lane.spill(magazine)));
        lane.gate.pass(spill).flatten().is_some()
    }

    /// Moves in all of a visited magazine, if the gate allows. It keeps neither `max_idle` nor
    /// stale marks.
    pub(super) fn unload(&self, visit: &Visit<'_, N>) {
        let lane = self.own_lane();
        lane.gate.pass(|| lane.extend(visit.steal(Which::Any)));
    }

    pub(super) fn has_batch(&self) -> bool {
        self.lanes().any(Lane::has_batch)
    }

    /// Moves a batch into this thread's magazine, which has room, less the object that it gives.
    pub(super) fn refill(&self, magazine: Local<'_, Magazine<N>>) -> Option<Box<N>> {
        let mut stocked = self.lanes().filter(|lane| lane.has_batch());
        stocked.find_map(|lane| {
            lane.gate.pass(|| {
                let (object, moved) = lane.refill(magazine)?;
                self.room.free(moved);
                Some(object)
            })?
        })
    }
}
