//! The idle buffers that are in no class: mostly those that have grown or shrunk.

use super::sizes::bytes;
use crate::cache::Quota;
use crate::sync::Arc;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

pub(super) struct Shelf<T> {
    /// By their numbers, which follow the order of arrival.
    buffers: BTreeMap<u64, Vec<T>>,
    by_capacity: BTreeSet<(usize, Reverse<u64>)>,
    next_number: u64,
    /// Those with a lower number have gone unused in this expiry period.
    first_fresh: u64,
    bytes: usize,
    idle_room: Option<Arc<Quota>>,
}

impl<T> Shelf<T> {
    pub(super) fn new(idle_room: Option<Arc<Quota>>) -> Self {
        let (buffers, by_capacity) = Default::default();
        Self { buffers, by_capacity, next_number: 0, first_fresh: 0, bytes: 0, idle_room }
    }

    pub(super) fn len(&self) -> usize {
        self.buffers.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The caller has reserved the buffer's idle room, which taking it frees.
    pub(super) fn add(&mut self, vec: Vec<T>) {
        self.bytes += bytes::<T>(vec.capacity());
        self.by_capacity.insert((vec.capacity(), Reverse(self.next_number)));
        self.buffers.insert(self.next_number, vec);
        self.next_number += 1;
    }

    fn take(&mut self, number: u64) -> Option<Vec<T>> {
        let vec = self.buffers.remove(&number)?;
        let bytes = bytes::<T>(vec.capacity());
        self.by_capacity.remove(&(vec.capacity(), Reverse(number)));
        self.bytes -= bytes;
        self.idle_room.iter().for_each(|quota| quota.free(bytes));
        Some(vec)
    }

    /// The smallest that will do, and of those the newest.
    pub(super) fn take_within(&mut self, capacities: RangeInclusive<usize>) -> Option<Vec<T>> {
        let mut large_enough = self.by_capacity.range((*capacities.start(), Reverse(u64::MAX))..);
        let found = large_enough.next().filter(|(capacity, _)| capacities.contains(capacity));
        self.take(found?.1.0)
    }

    pub(super) fn take_oldest(&mut self) -> Option<Vec<T>> {
        self.take(*self.buffers.keys().next()?)
    }

    pub(super) fn take_stale(&mut self) -> Option<Vec<T>> {
        self.take(*self.buffers.range(..self.first_fresh).next()?.0)
    }

    pub(super) fn age(&mut self) {
        self.first_fresh = self.next_number;
    }
}
