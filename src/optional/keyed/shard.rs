//! Some of the keys, and their idle objects in the order of their last use. Its owner keeps it under a lock.
//!
//! A take gets its key's newest object, and an eviction the oldest of all. So whatever a load does not need
//! drifts to the old end.

use super::item::{Hashed, Item};
use crate::engine::line::Line;
use crate::sync::Arc;
use hashbrown::HashTable;

/// An object's *turn* in the order of use: when it returned, by the pool's clock, and then a number that breaks ties.
pub(super) type Recency = (u64, u64);

pub(super) struct Record<K> {
    pub(super) key: Arc<K>,
    /// Its objects, and the places that are reserved for more.
    pub(super) size: usize,
    /// The slow takes that are under way. They keep the record even if it has no object.
    pub(super) takes: usize,
    /// Takes wait for this key.
    pub(super) is_wanted: bool,
    idle: Line<Recency, ()>,
}

impl<K> Record<K> {
    pub(super) fn idle(&self) -> usize {
        self.idle.len()
    }
}

// In this order, so that what each take and return writes is close to the lock.
#[repr(C)]
pub(super) struct Shard<N: Item> {
    returns: u64,
    idle: Line<Recency, N>,
    records: HashTable<Record<N::Key>>,
    /// What returned before this time has gone unused in this expiry period.
    stale_before: u64,
    /// Only this key has objects before this turn. It spares each `put` of that key the walk past them.
    leader: (usize, Recency),
}

impl<N: Item> Shard<N> {
    pub(super) fn new() -> Self {
        Self {
            returns: 0,
            idle: Line::default(),
            records: HashTable::new(),
            stale_before: 0,
            leader: (0, (0, 0)),
        }
    }

    pub(super) fn idle(&self) -> usize {
        self.idle.len()
    }

    pub(super) fn keys(&self) -> impl ExactSizeIterator<Item = &N::Key> {
        self.records.iter().map(|record| &*record.key)
    }

    #[inline]
    pub(super) fn find(
        &mut self,
        hash: u64,
        is: impl Fn(&N::Key) -> bool,
    ) -> Option<&mut Record<N::Key>> {
        self.records.find_mut(hash, |record| is(&record.key))
    }

    /// For a key that has a size, or a take under way.
    #[inline]
    pub(super) fn of(&mut self, key: &N::Key) -> &mut Record<N::Key> {
        self.find(key.hashes().strong, |other| other.id() == key.id()).expect("it has a record")
    }

    /// The key has no record.
    pub(super) fn add(&mut self, key: Arc<N::Key>) -> &mut Record<N::Key> {
        let hash = key.hashes().strong;
        let record = Record { key, size: 0, takes: 0, is_wanted: false, idle: Line::default() };
        self.records.insert_unique(hash, record, |record| record.key.hashes().strong).into_mut()
    }

    /// Lowers one of the key's counts, and removes it with its last.
    pub(super) fn release(
        &mut self,
        key: &N::Key,
        count: impl FnOnce(&mut Record<N::Key>) -> &mut usize,
    ) {
        let entry = self.records.find_entry(key.hashes().strong, |it| it.key.id() == key.id());
        let mut entry = entry.ok().expect("it has a record");
        *count(entry.get_mut()) -= 1;
        if entry.get().size == 0 && entry.get().takes == 0 {
            entry.remove();
            // Paid for by the removals since the table was full.
            if self.records.capacity() > 4 + 8 * self.records.len() {
                self.records.shrink_to(2 * self.records.len(), |it| it.key.hashes().strong);
            }
        }
    }

    /// The newest object of the key, if `allow` says so. That is also told whether it is stale. The error is
    /// the key's record, if there is one.
    #[inline]
    pub(super) fn take(
        &mut self,
        hash: u64,
        is: impl Fn(&N::Key) -> bool,
        allow: impl FnOnce(&Record<N::Key>, &N, bool) -> bool,
    ) -> Result<N, Option<&mut Record<N::Key>>> {
        let record = self.records.find_mut(hash, |record| is(&record.key)).ok_or(None)?;
        let Some((turn, ())) = record.idle.last() else { return Err(Some(record)) };
        let object = self.idle.remove(turn).expect("both lines have the same turns");
        if !allow(record, &object, turn.0 < self.stale_before) {
            self.idle.insert(turn, object);
            return Err(Some(record));
        }
        record.idle.remove(turn);
        Ok(object)
    }

    /// Like `take`, for a key in hand.
    pub(super) fn take_of(
        &mut self,
        key: &N::Key,
        allow: impl FnOnce(&Record<N::Key>, &N) -> bool,
    ) -> Option<N> {
        let allow = |record: &_, object: &_, _| allow(record, object);
        self.take(key.hashes().strong, |other| other.id() == key.id(), allow).ok()
    }

    /// The turn of an object that returned at that time, and in this period.
    #[inline]
    pub(super) fn new_turn(&mut self, time: u64) -> Recency {
        self.returns += 1;
        (time.max(self.stale_before), self.returns)
    }

    /// Makes the object idle, and says whether takes wait for its key. Gives it back if the key has `most` idle.
    #[inline]
    pub(super) fn insert(&mut self, turn: Recency, object: N, most: usize) -> Result<bool, N> {
        self.leader.1 = self.leader.1.min(turn);
        let record = self.of(object.key());
        if record.idle() >= most {
            return Err(object);
        }
        record.idle.insert(turn, ());
        let is_wanted = record.is_wanted;
        self.idle.insert(turn, object);
        Ok(is_wanted)
    }

    #[inline]
    pub(super) fn remove(&mut self, turn: Recency) -> Option<N> {
        let object = self.idle.remove(turn)?;
        self.of(object.key()).idle.remove(turn);
        Some(object)
    }

    /// The first turn from this one on.
    pub(super) fn next(&self, from: Recency) -> Option<Recency> {
        self.idle.iter_from(from).next().map(|(turn, _)| turn)
    }

    pub(super) fn newest(&self) -> Option<Recency> {
        self.idle.last().map(|(turn, _)| turn)
    }

    /// The oldest of any key but the spared one. It remembers how far it has had to walk.
    pub(super) fn oldest(&mut self, spared: Option<usize>) -> Option<Recency> {
        let Some(spared) = spared else { return self.idle.first().map(|(turn, _)| turn) };
        let from = if self.leader.0 == spared { self.leader.1 } else { (0, 0) };
        let other = self.idle.iter_from(from).find(|(_, object)| object.key().id() != spared);
        let other = other.map(|(turn, _)| turn);
        // Only the key of the oldest object can lead, so another key's `put` leaves it be.
        if other != self.idle.first().map(|(turn, _)| turn) {
            self.leader = (spared, other.or(self.newest()).unwrap_or(from));
        }
        other
    }

    /// The oldest of the key's objects that passes the test.
    pub(super) fn oldest_of(&self, key: &N::Key, test: impl Fn(&N) -> bool) -> Option<Recency> {
        let record = self.records.find(key.hashes().strong, |it| it.key.id() == key.id())?;
        let mut turns = record.idle.iter_from((0, 0)).map(|(turn, ())| turn);
        turns.find(|&turn| self.idle.get(turn).is_some_and(&test))
    }

    pub(super) fn oldest_stale(&mut self) -> Option<Recency> {
        self.oldest(None).filter(|turn| turn.0 < self.stale_before)
    }

    /// Makes all idle objects stale.
    pub(super) fn age(&mut self) {
        self.stale_before = self.stale_before.max(self.newest().map_or(0, |turn| turn.0 + 1));
    }
}
