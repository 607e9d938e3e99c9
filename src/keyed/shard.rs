//! A part of the keys, under one lock.

use super::magazine::{KeyRack, Magazine, Search, Stack};
use super::rack::is_sparse;
use super::record::{Hashes, Home, Record};
use super::shelf::{Content, Shelf, Spot};
use crate::sync::Arc;
use hashbrown::HashTable;
use std::{mem, ptr};

// In this order, so that what each take and return writes is close to the lock.
#[repr(C)]
pub(super) struct Shard<K, N> {
    /// It wraps.
    takes: u16,
    shelf: Shelf<K, N>,
    records: HashTable<Record<K>>,
}

/// A key's record, and the shelf that its methods need.
pub(super) type Parts<'a, K, N> = (&'a mut Record<K>, &'a mut Shelf<K, N>);

/// What one step of an eviction came to.
pub(super) enum Step<N> {
    Victim(N),
    /// Something else is the oldest now.
    Again,
    /// Only an exact search can get further in this shard.
    Stuck,
}

impl<K, N> Shard<K, N> {
    pub(super) fn new(shelf: Shelf<K, N>) -> Self {
        Self { takes: 0, shelf, records: HashTable::new() }
    }

    pub(super) fn key_count(&self) -> usize {
        self.records.len()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.records.iter().map(|record| &*record.key)
    }

    pub(super) fn find(&mut self, hash: u64, is: impl Fn(&K) -> bool) -> Option<Parts<'_, K, N>> {
        Some((self.records.find_mut(hash, |record| is(&record.key))?, &mut self.shelf))
    }

    /// For a key that has an object or a vacant entry.
    pub(super) fn of(&mut self, hash: u64, key: &K) -> Parts<'_, K, N> {
        self.find(hash, |other| ptr::eq(other, key)).expect("a key with a size has a record")
    }

    /// For a magazine, or an object that is the oldest of its key.
    fn owner_of(&mut self, spot: Spot) -> Parts<'_, K, N> {
        let record = self.records.find_mut(self.shelf.lot(spot).hash, |record| record.has(spot));
        (record.expect("all that is on the shelf has a record"), &mut self.shelf)
    }

    /// Counts one more for the key, which `make` gives if it is new. Gives it, and its generation.
    pub(super) fn grow(
        &mut self,
        hashes: Hashes,
        is: impl Fn(&K) -> bool,
        make: impl FnOnce() -> K,
    ) -> (Arc<K>, u32) {
        let entry = self.records.entry(hashes.strong, |r| is(&r.key), |r| r.hashes.strong);
        let record = entry.or_insert_with(|| Record::new(Arc::new(make()), hashes)).into_mut();
        record.size += 1;
        (Arc::clone(&record.key), record.generation)
    }

    /// Counts one fewer for the key, and removes it with its last.
    pub(super) fn shrink(&mut self, hash: u64, key: &K) {
        let entry = self.records.find_entry(hash, |record| ptr::eq(&*record.key, key));
        let mut entry = entry.ok().expect("a key with a size has a record");
        entry.get_mut().size -= 1;
        if entry.get().size == 0 {
            entry.remove().0.withdraw_all(&mut self.shelf);
            if is_sparse(self.records.len(), self.records.capacity()) {
                self.records.shrink_to(2 * self.records.len(), |record| record.hashes.strong);
            }
        }
    }

    /// Counts a take of the key, and gives the magazine that its object is to return to. `rack` gives
    /// this thread's rack, and is told whether one is worth making.
    pub(super) fn lend<'a>(
        &mut self,
        (hash, key): (u64, &K),
        max_idle: usize,
        rack: impl FnOnce(bool) -> Option<&'a Arc<KeyRack<K, N>>>,
    ) -> Option<Arc<Magazine<K, N>>>
    where
        K: 'a,
        N: 'a,
    {
        self.takes = self.takes.wrapping_add(1);
        let number = self.takes;
        let (record, shelf) = self.of(hash, key);
        let is_hot = record.heat_up(number);
        let rack = (is_hot || !record.magazines().is_empty()).then(|| rack(is_hot))??;
        match record.grant(shelf, rack, max_idle) {
            Home::Granted(magazine) => return Some(magazine),
            Home::None => {}
            // So a full rack follows the load, a magazine at a time.
            Home::RackIsFull => {
                let oldest = self.shelf.magazines().next()?;
                self.review(oldest);
            }
        }
        None
    }

    /// Withdraws the magazine if it has gone unused since it was last looked at, and else renews it.
    fn review(&mut self, spot: Spot) {
        let (record, shelf) = self.owner_of(spot);
        match record.visit(shelf, (spot, Search::Quick), |magazine| mem::take(&mut magazine.used)) {
            Some(false) => _ = record.withdraw(shelf, spot),
            _ => shelf.renew(spot),
        }
    }

    /// Looks at the oldest object or magazine. A magazine whose objects have all been used is passed
    /// over, once in an eviction that began at `start`.
    pub(super) fn evict(&mut self, start: u64, spared: Option<&K>) -> Step<N> {
        let Some(spot) = self.shelf.oldest() else { return Step::Stuck };
        let (record, shelf) = self.owner_of(spot);
        if spared.is_some_and(|spared| ptr::eq(spared, &*record.key)) {
            return Step::Stuck;
        }
        if let Content::Object(_) = shelf.lot(spot).content {
            return record.take_oldest(shelf).map_or(Step::Stuck, Step::Victim);
        }
        let has_chance = shelf.lot(spot).stamp < start;
        let judge = |magazine: &mut Stack<K, N>| {
            if has_chance && magazine.untouched == 0 && mem::take(&mut magazine.used) {
                magazine.untouched = magazine.len();
                return None;
            }
            // A steal takes the newest, and so stands for an untouched one.
            magazine.untouched = magazine.untouched.saturating_sub(1);
            Some(magazine.steal())
        };
        match record.visit(shelf, (spot, Search::Quick), judge) {
            Some(Some(Some(victim))) => return Step::Victim(victim),
            Some(Some(None)) => _ = record.withdraw(shelf, spot),
            None if !has_chance => return Step::Stuck,
            Some(None) | None => shelf.renew(spot),
        }
        Step::Again
    }

    /// Any idle object but the spared key's. After `None` there is none, and no magazine that one
    /// could return to, for as long as the shard stays locked.
    pub(super) fn evict_exactly(&mut self, spared: Option<(u64, &K)>) -> Option<N> {
        loop {
            let is_spared =
                |(hash, key): (u64, &K)| self.records.find(hash, |r| ptr::eq(&*r.key, key));
            let spot = match spared.and_then(is_spared) {
                Some(record) => record.oldest_of_others(&mut self.shelf),
                None => self.shelf.oldest(),
            }?;
            let (record, shelf) = self.owner_of(spot);
            match shelf.lot(spot).content {
                Content::Object(_) => return record.take_oldest(shelf),
                Content::Magazine(_) => _ = record.withdraw(shelf, spot),
            }
        }
    }

    pub(super) fn shelved(&self) -> usize {
        self.shelf.object_count()
    }

    /// Calls `f` for each magazine.
    fn each_magazine(&mut self, mut f: impl FnMut(&mut Self, Spot)) {
        let spots: Vec<_> = self.shelf.magazines().collect();
        spots.into_iter().for_each(|spot| f(self, spot));
    }

    pub(super) fn idle(&self) -> usize {
        let in_magazines = self.shelf.magazines().map(|spot| self.shelf.magazine(spot).len());
        in_magazines.sum::<usize>() + self.shelved()
    }

    /// Moves the magazines' objects to the shelf, and withdraws the magazines that have gone unused.
    /// The rest accept nothing until their next take through the shard.
    pub(super) fn gather(&mut self, search: Search) {
        self.each_magazine(|shard, spot| {
            let (record, shelf) = shard.owner_of(spot);
            record.unload(shelf, (spot, search));
            shard.review(spot);
        });
    }

    /// Makes all idle objects stale, but for those in a magazine whose holder has been paused.
    pub(super) fn age(&mut self) {
        self.gather(Search::Quick);
        self.shelf.age();
    }

    /// The oldest shelved object, and its stamp.
    pub(super) fn take_oldest(&mut self) -> Option<(N, u64)> {
        let spot = self.shelf.objects().next()?;
        let stamp = self.shelf.lot(spot).stamp;
        let (record, shelf) = self.owner_of(spot);
        Some((record.take_oldest(shelf)?, stamp))
    }

    pub(super) fn take_stale(&mut self) -> Option<N> {
        self.shelf.objects().next().filter(|&spot| self.shelf.is_stale(spot))?;
        Some(self.take_oldest()?.0)
    }

    /// Frees the magazines of threads that have gone, and the room of a burst that is over.
    pub(super) fn shrink_bookkeeping(&mut self) {
        self.each_magazine(|shard, spot| {
            let look = shard.shelf.magazine(spot).lock_by(Search::Quick);
            if look.is_some_and(|magazine| magazine.is_abandoned()) {
                let (record, shelf) = shard.owner_of(spot);
                record.withdraw(shelf, spot);
            }
        });
        if self.shelf.is_sparse() {
            self.rebuild();
        }
    }

    /// Restores the order of age, which objects that were shelved with old stamps can upset.
    pub(super) fn rebuild(&mut self) {
        let moved = self.shelf.rebuild();
        self.records.iter_mut().for_each(|record| record.renumber(&mut self.shelf, &moved));
    }
}
