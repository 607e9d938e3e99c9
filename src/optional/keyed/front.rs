//! A thread's small table of the objects that it returned last. Only a pool with no caps has them.
//!
//! A key's hash picks a pair of slots. A slot holds objects of one key, under a latch that is nearly always
//! free: other threads take it only to empty the slot or count it. The owner never waits for it, and goes to the shard
//! instead.
//!
//! A slot is emptied *into the shards* while its latch is held. So an idle object is always in a slot or a
//! shard, and whoever has latched every slot that it could be in then finds it in its shard.

use super::item::{Hashed, Item};
use super::latch::{Held, Latch};
use crate::common::steps::step;
use crate::sync::{Relaxed, capacity};
use std::sync::atomic::AtomicU32;
use std::{array, mem};

/// With pairs, four in five of 100 keys have a slot to themselves. It takes 11 KiB.
const SLOTS: usize = capacity(256, 2);

/// A slot is emptied in one go, so this bounds the time that its latch is held.
const DEPTH: usize = capacity(64, 2);

const NO_KEY: u32 = 0;

pub(super) struct Front<N> {
    /// Part of the hash of each slot's key. Written under the latch, and read without it as a guess.
    tags: [AtomicU32; SLOTS],
    slots: [Latch<Slot<N>>; SLOTS],
}

pub(super) struct Slot<N> {
    objects: Vec<N>,
    /// The time of the last return.
    used: u64,
}

/// Which slots to empty.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    /// Only those of the key with this quick hash.
    pub(super) only: Option<u64>,
    /// Whether to wait for an owner that has been paused in a slot. If not, the visit can miss an object
    /// that is returning.
    pub(super) is_exact: bool,
}

pub(super) const ALL: Visit = Visit { only: None, is_exact: false };

#[inline(always)]
fn tag_and_slot(hash: u64) -> (u32, usize) {
    ((hash >> 32) as u32 | 1, hash as usize % SLOTS)
}

impl<N: Item> Front<N> {
    pub(super) fn new() -> Self {
        let slot = |_| Latch::new(Slot { objects: Vec::new(), used: 0 });
        Self { tags: array::from_fn(|_| AtomicU32::new(NO_KEY)), slots: array::from_fn(slot) }
    }

    /// The one of the pair that has this tag.
    #[inline(always)]
    fn find(&self, tag: u32, slot: usize) -> Option<usize> {
        let slot = slot ^ usize::from(self.tags[slot].load(Relaxed) != tag);
        (self.tags[slot].load(Relaxed) == tag).then_some(slot)
    }

    #[inline(always)]
    pub(super) fn pop(&self, hash: u64, is_key: impl Fn(&N::Key) -> bool) -> Option<N> {
        let (tag, slot) = tag_and_slot(hash);
        let mut slot = self.slots[self.find(tag, slot)?].try_lock()?;
        slot.objects.pop_if(|object| is_key(object.key()))
    }

    /// The key's slot, or else a free one, or else another key's if it `may_displace` that.
    #[inline(always)]
    pub(super) fn slot_for(
        &self,
        object: &N,
        may_displace: impl FnOnce() -> bool,
    ) -> Option<usize> {
        let (tag, first) = tag_and_slot(object.key().hashes().quick);
        if let Some(slot) = self.find(tag, first).or_else(|| self.find(NO_KEY, first)) {
            return Some(slot);
        }
        if may_displace() { Some(first) } else { None }
    }

    /// Keeps the object in that slot, if it `is_welcome` under the latch. Another key's that are in its way go to `shelve`,
    /// with the time of their return.
    ///
    /// It gives the latch, still held. The object may be all that keeps the front alive, so no call that has
    /// borrowed the front may be running when the latch is released.
    #[inline(always)]
    pub(super) fn push(
        &self,
        at: usize,
        object: N,
        time: u64,
        is_welcome: impl FnOnce(&N) -> bool,
        shelve: impl Fn(N, u64),
    ) -> Result<Held<'_, Slot<N>>, N> {
        let (tag, _) = tag_and_slot(object.key().hashes().quick);
        let Some(mut slot) = self.slots[at].try_lock() else { return Err(object) };
        if slot.objects.last().is_some_and(|other| other.key().id() != object.key().id()) {
            let used = slot.used;
            for other in slot.objects.drain(..) {
                shelve(other, used);
            }
        }
        if slot.objects.len() == DEPTH || !is_welcome(&object) {
            return Err(object);
        }
        self.tags[at].store(tag, Relaxed);
        slot.used = time;
        slot.objects.push(object);
        Ok(slot)
    }

    /// Gives the slots' objects to `shelve`, and says how many.
    pub(super) fn empty(&self, Visit { only, is_exact }: Visit, shelve: impl Fn(N, u64)) -> usize {
        let only = only.map(tag_and_slot);
        let all = only.map_or(0..SLOTS, |(_, slot)| slot & !1..(slot | 1) + 1);
        let is_meant = |at: usize| match self.tags[at].load(Relaxed) {
            NO_KEY => false,
            tag => only.is_none_or(|(only, _)| tag == only),
        };
        step();
        let mut moved = 0;
        for at in all {
            let slot = if is_exact {
                Some(self.slots[at].lock())
            } else if is_meant(at) {
                self.slots[at].lock_soon()
            } else {
                None
            };
            // Only under the latch is the tag more than a guess.
            if let Some(mut slot) = slot
                && is_meant(at)
            {
                self.tags[at].store(NO_KEY, Relaxed);
                for object in mem::take(&mut slot.objects) {
                    shelve(object, slot.used);
                    moved += 1;
                }
            }
        }
        moved
    }

    /// Exact if the front is quiet.
    pub(super) fn len(&self) -> usize {
        step();
        let used = (0..SLOTS).filter(|&at| self.tags[at].load(Relaxed) != NO_KEY);
        used.filter_map(|at| Some(self.slots[at].lock_soon()?.objects.len())).sum()
    }
}
