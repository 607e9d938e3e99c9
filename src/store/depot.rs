//! The global free list.

use super::gate::Gate;
use super::lane::{Access, Lane, OpenLane, Side};
use super::room::Room;
use crate::raw::{BATCH, Batch, Local, Magazine, OnceBox, Pointer, Visit, own_first};
use crate::sync::{AtomicUsize, Relaxed, capacity, thread};
use std::{array, iter};

const LANES: usize = capacity(8, 2);

/// Whether an idle object has been used in this expiry period. All in magazines are `Fresh`.
#[derive(Clone, Copy)]
pub(crate) enum Age {
    Fresh = 0,
    Stale = 1,
}

/// A thread pushes to one lane, and pops from that one first. So it tends to get back objects that
/// are still in its core's cache, and threads that each reuse their own share no cache line.
pub(super) struct Depot<N> {
    lanes: [OnceBox<Lane<N>>; LANES],
    /// The side of each lane that holds the fresh objects.
    fresh: AtomicUsize,
    pub(super) gate: Gate,
    pub(super) room: Room,
}

impl<N: Pointer> Depot<N> {
    pub(super) fn new(room: Room) -> Self {
        Self {
            lanes: array::from_fn(|_| OnceBox::new()),
            fresh: AtomicUsize::new(0),
            gate: Gate::new(),
            room,
        }
    }

    /// The sides that hold the fresh and the stale objects. Reading both at once keeps a look at
    /// each from missing one that `age` swaps meanwhile.
    pub(super) fn sides(&self) -> [Side; 2] {
        let fresh = self.fresh.load(Relaxed) % 2;
        [fresh, 1 - fresh]
    }

    pub(super) fn side(&self, age: Age) -> Side {
        self.sides()[age as usize]
    }

    /// Makes the fresh objects stale, and the stale ones fresh.
    pub(super) fn age(&self) {
        self.fresh.fetch_add(1, Relaxed);
    }

    fn places(&self) -> impl Iterator<Item = &OnceBox<Lane<N>>> + Clone {
        own_first(&self.lanes)
    }

    /// The lanes that have been used, starting with this thread's.
    fn lanes(&self) -> impl Iterator<Item = &Lane<N>> {
        self.places().filter_map(OnceBox::get)
    }

    /// The fresh side of this thread's lane, or of the next while that one is shrinking.
    #[inline]
    fn entrance(&self) -> (&Lane<N>, OpenLane<'_, N, impl Access<N>>) {
        loop {
            let mut lanes = self.places().map(|place| place.get_or_init(Lane::new));
            match lanes.find_map(|lane| Some((lane, lane.open(self.side(Age::Fresh))?))) {
                Some(entrance) => return entrance,
                None => thread::yield_now(),
            }
        }
    }

    pub(super) fn len(&self, side: Side) -> usize {
        self.lanes().map(|lane| lane.len(side)).sum()
    }

    /// Stops objects from moving in bulk, and waits for those that are.
    pub(super) fn freeze(&self) {
        self.gate.shut(self.lanes().map(|lane| &lane.movers));
    }

    /// Adds one object, unless `max_idle` leaves no room.
    pub(super) fn push(&self, object: N) -> Result<(), N> {
        if !self.room.reserve(1) {
            return Err(object);
        }
        self.entrance().1.push(object);
        Ok(())
    }

    /// Removes one object. It breaks up a batch if need be, and if the gate allows.
    #[inline]
    pub(super) fn pop(&self, side: Side) -> Option<N> {
        self.pop_with(side, |lane, break_batch| self.gate.pass(&lane.movers, break_batch))
    }

    /// Like `pop`, for a caller that knows the gate to be shut for good, or has shut it.
    pub(super) fn pop_frozen(&self, side: Side) -> Option<N> {
        self.pop_with(side, |_, break_batch| Some(break_batch()))
    }

    #[inline]
    fn pop_with(
        &self,
        side: Side,
        pass: impl Fn(&Lane<N>, &dyn Fn() -> bool) -> Option<bool>,
    ) -> Option<N> {
        let object = self.lanes().filter(|lane| lane.len(side) > 0).find_map(|lane| {
            let open = lane.open(side)?;
            loop {
                if let Some(object) = open.pop() {
                    return Some(object);
                }
                if !lane.has_batch(side) || pass(lane, &|| open.break_batch()) != Some(true) {
                    return None;
                }
            }
        })?;
        self.room.free(1);
        Some(object)
    }

    /// Moves a batch out of this thread's full magazine, unless the gate or `max_idle` forbids.
    pub(super) fn spill(&self, magazine: Local<'_, Magazine<N>>) {
        let (lane, open) = self.entrance();
        self.gate.pass(&lane.movers, || {
            if self.room.reserve(BATCH) {
                self.room.free(BATCH - open.spill(magazine));
            }
        });
    }

    pub(super) fn has_batch(&self, side: Side) -> bool {
        self.lanes().any(|lane| lane.has_batch(side))
    }

    /// Moves a batch into this thread's empty magazine, less the object that it gives. The batch's
    /// room goes with it.
    pub(super) fn refill(&self, side: Side, magazine: Local<'_, Magazine<N>>) -> Option<N> {
        self.lanes().filter(|lane| lane.has_batch(side)).find_map(|lane| {
            let open = lane.open(side)?;
            let (object, moved) = self.gate.pass(&lane.movers, || open.refill(magazine))??;
            self.grant(magazine, moved);
            Some(object)
        })
    }

    /// Gives a magazine the room that is reserved for objects that have moved into it.
    fn grant(&self, magazine: Local<'_, Magazine<N>>, objects: usize) {
        if self.room.is_limited() {
            self.room.free(objects - magazine.raise_limit(objects));
        }
    }

    /// Moves up to `most` objects, which fit in a batch, into this thread's empty magazine, unless the
    /// gate or `max_idle` forbids. Says how many.
    pub(super) fn transfer(
        &self,
        objects: impl Iterator<Item = N>,
        most: usize,
        magazine: Local<'_, Magazine<N>>,
    ) -> usize {
        let transfer = || {
            let mut batch = Batch::new();
            objects.take(most).for_each(|object| batch.push(object));
            let moved = batch.len();
            magazine.push_batch(&mut batch);
            self.grant(magazine, moved);
            self.room.free(most - moved);
            moved
        };
        let moved =
            self.gate.pass(&self.entrance().0.movers, || self.room.reserve(most).then(transfer));
        moved.flatten().unwrap_or(0)
    }

    /// Moves in a magazine's objects, and takes back all its room. False if the gate forbids.
    pub(super) fn unload(&self, visit: &Visit<'_, N>) -> bool {
        let (lane, open) = self.entrance();
        let move_up_to = |most| visit.steal().take(most).map(|object| open.push(object)).count();
        let unload = || {
            if !self.room.is_limited() {
                move_up_to(usize::MAX);
                return;
            }
            let room = visit.revoke_limit();
            self.room.free(room - move_up_to(room));
        };
        self.gate.pass(&lane.movers, unload).is_some()
    }

    /// Tests each object with `keep`, which must not panic. After each test `done` gets the object,
    /// if it failed.
    pub(super) fn retain(&self, mut keep: impl FnMut(&N) -> bool, mut done: impl FnMut(Option<N>)) {
        let sides = self.sides().into_iter().rev();
        for (lane, side) in sides.flat_map(|side| self.lanes().zip(iter::repeat(side))) {
            let Some(open) = lane.open(side) else { continue };
            let break_batch = || self.gate.pass(&lane.movers, || open.break_batch()) == Some(true);
            // Bounded, since other threads may keep adding batches.
            (0..lane.len(side))
                .take_while(|_| lane.has_batch(side) && break_batch())
                .for_each(drop);
            open.retain(&mut keep, |rejected| {
                self.room.free(usize::from(rejected.is_some()));
                done(rejected);
            });
        }
    }

    /// Frees what a pool of so many objects is far from needing.
    pub(super) fn shrink(&self, objects: usize) {
        for lane in self.lanes().filter(|lane| lane.is_oversized_for(objects)) {
            self.gate.pass(&lane.movers, || lane.shrink());
        }
    }
}
