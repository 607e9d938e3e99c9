//! A pool's buffers, and the count of their bytes. Everything here runs under the budget's lock.

use super::budget::Budget;
use super::class::Class;
use super::idle_room::{IdleRoom, count_idle_bytes};
use super::shelf::Shelf;
use super::sizes::bytes;
use crate::cache::Demand;
use crate::stats::{Counts, Stats};
use crate::sync::{Arc, Relaxed};

/// What a take is given. Either is counted already.
pub(super) enum Grant<T> {
    Buffer(Vec<T>),
    /// Room for a new buffer of this capacity.
    Room(usize),
}

pub(super) struct Stock<T> {
    max_bytes: Option<usize>,
    /// Wide, because it includes requests that the allocator has yet to refuse.
    bytes: u128,
    buffers: usize,
    counts: Counts,
    idle_room: Option<IdleRoom>,
    /// The largest first.
    pub(super) classes: Vec<Arc<Class<T>>>,
    /// The class that gives way next. Each has its turn, so one that is out of use is soon empty.
    pub(super) hand: usize,
    pub(super) shelf: Shelf<T>,
    pub(super) odd_loans: usize,
}

impl<T> Stock<T> {
    pub(super) fn new(max_bytes: Option<usize>, max_idle_bytes: Option<usize>) -> Self {
        let idle_room = max_idle_bytes.map(IdleRoom::new);
        Self {
            max_bytes,
            bytes: 0,
            buffers: 0,
            counts: Counts::new(),
            shelf: Shelf::new(idle_room.as_ref().map(|room| Arc::clone(&room.quota))),
            idle_room,
            classes: Vec::new(),
            hand: 0,
            odd_loans: 0,
        }
    }

    pub(super) fn total_bytes(&self) -> usize {
        self.bytes.try_into().unwrap_or(usize::MAX)
    }

    /// A busy pool can have one buffer counted in two places, which the limits here make up for.
    pub(super) fn idle_bytes(&self) -> usize {
        let most = self.idle_room.as_ref().map_or(usize::MAX, |room| room.quota.max());
        count_idle_bytes(&self.classes, &self.shelf).min(most).min(self.total_bytes())
    }

    pub(super) fn stats(&self, idle_in_classes: usize, waits: Stats) -> Stats {
        self.counts.stats(self.buffers, idle_in_classes + self.shelf.len(), waits)
    }

    /// Whether `max_bytes` lets a buffer of one capacity give way to one of another.
    pub(super) fn allows(&self, from: usize, to: usize) -> bool {
        self.max_bytes.is_none_or(|max| self.bytes_after(from, to) <= max as u128)
    }

    fn bytes_after(&self, from: usize, to: usize) -> u128 {
        self.bytes + bytes::<T>(to) as u128 - bytes::<T>(from) as u128
    }

    pub(super) fn recount(&mut self, from: usize, to: usize) {
        self.bytes = self.bytes_after(from, to);
    }

    /// Counts a buffer that is yet to be made, if it fits.
    pub(super) fn reserve(&mut self, capacity: usize) -> Option<Grant<T>> {
        self.allows(0, capacity).then(|| {
            self.recount(0, capacity);
            self.buffers += 1;
            Grant::Room(capacity)
        })
    }

    pub(super) fn unreserve(&mut self, capacity: usize) {
        self.recount(capacity, 0);
        self.buffers -= 1;
    }

    pub(super) fn count_made(&mut self, reserved: usize, capacity: usize) {
        self.recount(reserved, capacity);
        self.counts.created.fetch_add(1, Relaxed);
        self.idle_room.iter_mut().for_each(|room| room.note_made(bytes::<T>(capacity)));
    }

    pub(super) fn claim_purge(&mut self) -> bool {
        self.idle_room.as_mut().is_some_and(IdleRoom::claim_purge)
    }

    pub(super) fn count_detached(&mut self, capacity: usize) {
        self.unreserve(capacity);
        self.counts.detached.fetch_add(1, Relaxed);
    }

    pub(super) fn count_destroyed(&mut self, capacity: usize) {
        self.unreserve(capacity);
        self.counts.destroyed.fetch_add(1, Relaxed);
    }

    /// The buffer is empty, so this runs no user code.
    pub(super) fn destroy(&mut self, vec: Vec<T>) {
        self.count_destroyed(vec.capacity());
    }

    /// For a return while no take waits. Whether the shelf may have a buffer of this capacity.
    pub(super) fn reserve_idle_room(&mut self, capacity: usize) -> bool {
        self.resume(capacity);
        let (classes, shelf) = (&self.classes, &self.shelf);
        let reserve = |room: &mut IdleRoom| room.reserve(bytes::<T>(capacity), classes, shelf);
        self.idle_room.as_mut().is_none_or(reserve)
    }

    /// Resumes the cache of the class with this capacity, if there is one.
    pub(super) fn resume(&mut self, capacity: usize) {
        let class = self.classes.iter().find(|class| class.capacity == capacity);
        class.inspect(|class| class.cache.resume());
    }

    pub(super) fn open_class(&mut self, capacity: usize, budget: &Arc<Budget<T>>) -> &Arc<Class<T>>
    where
        T: Send + 'static,
    {
        let at = self.classes.partition_point(|class| class.capacity > capacity);
        if self.classes.get(at).is_none_or(|class| class.capacity != capacity) {
            let quota = self.idle_room.as_ref().map(|room| &room.quota);
            let demand = if self.max_bytes.is_some() { Demand::Exact } else { Demand::None };
            self.classes.insert(at, Arc::new(Class::new((capacity, demand), quota, budget)));
        }
        &self.classes[at]
    }
}
