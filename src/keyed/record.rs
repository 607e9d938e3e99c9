//! What a shard knows of one key: its size, and where its idle objects are.

use super::rack::{Magazine, Rack, is_sparse};
use super::shelf::{Content, Lot, Shelf, Spot};
use crate::sync::{Arc, capacity};
use std::collections::VecDeque;
use std::mem;

/// So many takes through the shard, in close succession, earn a key one magazine.
const HOT: u32 = capacity(32, 2) as u32;
/// Two takes of a key are close if its shard has served no more than this many in between.
const CLOSE: u32 = 128;

#[derive(Clone, Copy)]
pub(super) struct Hashes {
    /// Picks the shard and the record. Keys cannot be chosen to collide under it.
    pub(super) strong: u64,
    /// Picks the magazine.
    pub(super) quick: u64,
}

/// How hard a take looks in the key's magazines.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Search {
    /// It passes over a rack whose holder has been paused.
    Quick,
    Patient,
    /// It withdraws each empty magazine, so that no return gets behind it. If it finds nothing, the
    /// key has nothing idle for as long as the shard stays locked.
    Exact,
}

/// Whether an object that is being lent has a place to come back to in the taker's rack.
pub(super) enum Home {
    Granted,
    None,
    RackIsFull,
}

pub(super) struct Record<K> {
    pub(super) key: Arc<K>,
    pub(super) hashes: Hashes,
    /// Its objects and vacant entries.
    pub(super) size: usize,
    /// Changes with each `remove`. An object that stays in use through 2³² of them is kept.
    pub(super) generation: u32,
    heat: u32,
    last_take: u32,
    /// Its magazines' places. With the shelved objects, they never pass `max_idle_per_key`.
    places: usize,
    /// In the shelf's order.
    shelved: VecDeque<Spot>,
    magazines: Vec<Spot>,
}

impl<K> Record<K> {
    pub(super) fn new(key: Arc<K>, hashes: Hashes) -> Self {
        let (shelved, magazines) = (VecDeque::new(), Vec::new());
        let (size, generation, heat, last_take, places) = (0, 0, 0, 0, 0);
        Self { key, hashes, size, generation, heat, last_take, places, shelved, magazines }
    }

    /// Whether the spot is its oldest shelved object, or one of its magazines.
    pub(super) fn has(&self, spot: Spot) -> bool {
        self.shelved.front() == Some(&spot) || self.magazines.contains(&spot)
    }

    /// The oldest object of another key or, if there is none, the oldest such magazine.
    pub(super) fn oldest_of_others<N>(&self, shelf: &Shelf<K, N>) -> Option<Spot> {
        if shelf.object_count() == self.shelved.len() {
            return shelf.magazines().find(|&spot| !self.has(spot));
        }
        let mut own = self.shelved.iter();
        shelf.objects().find(|spot| own.next() != Some(spot))
    }

    /// Runs `f` on one of its magazines. With `Quick`, that can fail.
    pub(super) fn visit<N, R>(
        &mut self,
        shelf: &Shelf<K, N>,
        (spot, search): (Spot, Search),
        f: impl FnOnce(&mut Magazine<K, N>) -> R,
    ) -> Option<R> {
        let rack = shelf.rack(spot);
        let mut held = if search == Search::Quick { rack.lock_soon()? } else { rack.lock() };
        let magazine = held.of(self.hashes.quick, &*self.key).expect("the rack has the magazine");
        self.places -= magazine.places;
        let result = f(magazine);
        self.places += magazine.places;
        Some(result)
    }

    pub(super) fn idle<N>(&mut self, shelf: &Shelf<K, N>) -> usize {
        let in_magazines = (0..self.magazines.len()).filter_map(|at| {
            self.visit(shelf, (self.magazines[at], Search::Patient), |magazine| magazine.len())
        });
        in_magazines.sum::<usize>() + self.shelved.len()
    }

    /// A stale object comes last, so that no more of them are used than the load needs.
    pub(super) fn take<N>(&mut self, shelf: &mut Shelf<K, N>, search: Search) -> Option<N> {
        if self.shelved.back().is_none_or(|&newest| shelf.is_stale(newest))
            && let Some(object) = self.steal(shelf, search)
        {
            return Some(object);
        }
        self.shelved.pop_back().map(|spot| shelf.remove_object(spot))
    }

    /// It withdraws the empty magazines that have gone unused since the steal before, so a key keeps
    /// none for the threads that have finished with it.
    fn steal<N>(&mut self, shelf: &mut Shelf<K, N>, search: Search) -> Option<N> {
        let mut at = 0;
        while let Some(&spot) = self.magazines.get(at) {
            let steal = |magazine: &mut Magazine<K, N>| {
                let is_wanted = mem::take(&mut magazine.used) && search != Search::Exact;
                magazine.steal().ok_or(is_wanted)
            };
            match self.visit(shelf, (spot, search), steal) {
                Some(Ok(object)) => return Some(object),
                Some(Err(true)) | None => at += 1,
                Some(Err(false)) => {
                    // A return may have come since the look.
                    if self.withdraw(shelf, spot) > 0 {
                        return self.take(shelf, search);
                    }
                }
            }
        }
        None
    }

    pub(super) fn take_oldest<N>(&mut self, shelf: &mut Shelf<K, N>) -> Option<N> {
        let spot = self.shelved.pop_front()?;
        if is_sparse(self.shelved.len(), self.shelved.capacity()) {
            self.shelved.shrink_to(2 * self.shelved.len());
        }
        Some(shelf.remove_object(spot))
    }

    /// There must be room for it. It is stamped now, unless it has a stamp to keep.
    pub(super) fn shelve<N>(&mut self, shelf: &mut Shelf<K, N>, object: N, stamp: Option<u64>) {
        let (stamp, hash) = (stamp.unwrap_or_else(|| shelf.stamp()), self.hashes.strong);
        self.shelved.push_back(shelf.push(Lot { stamp, hash, content: Content::Object(object) }));
    }

    /// Whether one more object may be idle. If need be, it takes back the unfilled places.
    pub(super) fn has_room<N>(&mut self, shelf: &Shelf<K, N>, max_idle: usize) -> bool {
        let revoke = |magazine: &mut Magazine<K, N>| magazine.places = magazine.len();
        let mut magazines = 0..self.magazines.len();
        while self.shelved.len() + self.places >= max_idle {
            let Some(at) = magazines.next() else { return false };
            self.visit(shelf, (self.magazines[at], Search::Patient), revoke);
        }
        true
    }

    /// Counts a take, which is the shard's `number`th. Says whether the key has earned a magazine.
    pub(super) fn heat_up(&mut self, number: u32) -> bool {
        let gap = number.wrapping_sub(mem::replace(&mut self.last_take, number));
        self.heat = if gap <= CLOSE { HOT.min(self.heat + 1) } else { self.heat / 2 };
        self.heat == HOT
    }

    pub(super) fn has_magazines(&self) -> bool {
        !self.magazines.is_empty()
    }

    /// Gives the key's magazine in the rack one more place, or adds one if it has been earned.
    pub(super) fn grant<N>(
        &mut self,
        shelf: &mut Shelf<K, N>,
        rack: &Arc<Rack<K, N>>,
        max_idle: usize,
    ) -> Home {
        let has_room = self.shelved.len() + self.places < max_idle;
        let mut held = rack.lock();
        match held.of(self.hashes.quick, &*self.key) {
            // It may have an unfilled place already.
            Some(_) if !has_room => return Home::Granted,
            Some(magazine) => magazine.places += 1,
            None if !has_room || self.heat < HOT => return Home::None,
            None => {
                self.heat = 0;
                if !held.add(self.hashes.quick, &self.key, self.generation) {
                    return Home::RackIsFull;
                }
                self.magazines.push(shelf.push_magazine(self.hashes.strong, Arc::clone(rack)));
            }
        }
        self.places += 1;
        Home::Granted
    }

    /// Moves the magazine's objects to the shelf, and says how many. It is left with no place.
    pub(super) fn unload<N>(&mut self, shelf: &mut Shelf<K, N>, spot: Spot) -> usize {
        let objects = self.visit(shelf, (spot, Search::Patient), Magazine::unload);
        objects.into_iter().flatten().map(|object| self.shelve(shelf, object, None)).count()
    }

    /// Unloads the magazine and removes it. Says how many objects it had.
    pub(super) fn withdraw<N>(&mut self, shelf: &mut Shelf<K, N>, spot: Spot) -> usize {
        let objects = self.unload(shelf, spot);
        shelf.rack(spot).lock().remove(self.hashes.quick, &self.key);
        shelf.remove(spot);
        self.magazines.retain(|&other| other != spot);
        if self.magazines.is_empty() {
            self.magazines = Vec::new();
        }
        objects
    }

    pub(super) fn withdraw_all<N>(&mut self, shelf: &mut Shelf<K, N>) {
        while let Some(&spot) = self.magazines.last() {
            self.withdraw(shelf, spot);
        }
    }

    /// Follows a rebuild of the shelf, which numbers the spots in order of age.
    pub(super) fn renumber(&mut self, moves: &[Option<Spot>]) {
        for spot in self.shelved.iter_mut().chain(&mut self.magazines) {
            *spot = moves[spot.index()].expect("the shelf had it");
        }
        self.shelved.make_contiguous().sort_unstable_by_key(|spot| spot.index());
    }
}
