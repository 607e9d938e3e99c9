//! What a shard knows of one key: its size, and where its idle objects are.

use super::chain::Chain;
use super::magazine::{KeyRack, Magazine, Search, Stack};
use super::shelf::{Shelf, Spot};
use crate::sync::{Arc, capacity};
use std::{iter, mem, ptr};

/// So many takes through the shard, in close succession, earn a key one magazine.
const HOT: u16 = capacity(32, 2) as u16;
/// Two takes of a key are close if its shard has served no more than this many in between.
const CLOSE: u16 = 128;

#[derive(Clone, Copy)]
pub(super) struct Hashes {
    /// Picks the shard and the record. Keys cannot be chosen to collide under it.
    pub(super) strong: u64,
    /// Picks the magazine.
    pub(super) quick: u64,
}

/// Whether an object that is being lent has a place to come back to in the taker's rack.
pub(super) enum Home<K, N> {
    Granted(Arc<Magazine<K, N>>),
    None,
    RackIsFull,
}

// It fills one cache line.
#[repr(align(64))]
pub(super) struct Record<K> {
    pub(super) key: Arc<K>,
    pub(super) hashes: Hashes,
    /// Its objects and vacant entries.
    pub(super) size: usize,
    /// Changes with each `remove`. An object that stays in use through 2³² of them is kept.
    pub(super) generation: u32,
    heat: u16,
    last_take: u16,
    shelved: Chain,
    hot: Option<Box<Hot>>,
}

/// What only a key with magazines needs.
#[derive(Default)]
struct Hot {
    magazines: Vec<Spot>,
    /// Those of all its magazines. With the shelved objects, they never pass `max_idle_per_key`.
    places: usize,
}

impl<K> Record<K> {
    pub(super) fn new(key: Arc<K>, hashes: Hashes) -> Self {
        let shelved = Chain::default();
        Self { key, hashes, size: 0, generation: 0, heat: 0, last_take: 0, shelved, hot: None }
    }

    pub(super) fn magazines(&self) -> &[Spot] {
        self.hot.as_ref().map_or(&[], |hot| &hot.magazines)
    }

    fn hot(&mut self) -> &mut Hot {
        self.hot.get_or_insert_default()
    }

    fn has_spare_room(&self, max_idle: usize) -> bool {
        self.shelved.len() + self.hot.as_ref().map_or(0, |hot| hot.places) < max_idle
    }

    /// Whether the spot is its oldest shelved object, or one of its magazines.
    pub(super) fn has(&self, spot: Spot) -> bool {
        self.shelved.oldest() == Some(spot) || self.magazines().contains(&spot)
    }

    /// The oldest object of another key or, if there is none, the oldest such magazine.
    pub(super) fn oldest_of_others<N>(&self, shelf: &mut Shelf<K, N>) -> Option<Spot> {
        if shelf.object_count() == self.shelved.len() {
            return shelf.magazines().find(|&spot| !self.has(spot));
        }
        let oldest = shelf.objects().next();
        if oldest == self.shelved.oldest() { shelf.past_first_key() } else { oldest }
    }

    /// Runs `f` on one of its magazines, unless the search passes that over.
    pub(super) fn visit<N, R>(
        &mut self,
        shelf: &Shelf<K, N>,
        (spot, search): (Spot, Search),
        f: impl FnOnce(&mut Stack<K, N>) -> R,
    ) -> Option<R> {
        let mut stack = shelf.magazine(spot).lock_by(search)?;
        self.hot().places -= stack.places;
        let result = f(&mut stack);
        self.hot().places += stack.places;
        Some(result)
    }

    pub(super) fn idle<N>(&self, shelf: &Shelf<K, N>) -> usize {
        let in_magazines = self.magazines().iter().map(|&spot| shelf.magazine(spot).len());
        in_magazines.sum::<usize>() + self.shelved.len()
    }

    /// A stale object comes last, so that no more of them are used than the load needs.
    ///
    /// An exact search withdraws each empty magazine, so that no return gets behind it. If it finds
    /// nothing, the key has nothing idle for as long as the shard stays locked.
    pub(super) fn take<N>(&mut self, shelf: &mut Shelf<K, N>, search: Search) -> Option<N> {
        if self.hot.is_some()
            && self.shelved.newest().is_none_or(|newest| shelf.is_stale(newest))
            && let Some(object) = self.steal(shelf, search)
        {
            return Some(object);
        }
        Some(self.shelved.remove(shelf, self.shelved.newest()?))
    }

    /// It withdraws the empty magazines that have gone unused since the steal before, so a key keeps
    /// none for the threads that have finished with it.
    fn steal<N>(&mut self, shelf: &mut Shelf<K, N>, search: Search) -> Option<N> {
        let mut at = 0;
        while let Some(&spot) = self.magazines().get(at) {
            let steal = |magazine: &mut Stack<K, N>| {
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
        Some(self.shelved.remove(shelf, self.shelved.oldest()?))
    }

    /// There must be room for it. It is stamped now, unless it has a stamp to keep.
    pub(super) fn shelve<N>(&mut self, shelf: &mut Shelf<K, N>, object: N, stamp: Option<u64>) {
        let stamp = stamp.unwrap_or_else(|| shelf.stamp());
        self.shelved.push(shelf, stamp, self.hashes.strong, object);
    }

    /// Whether one more object may be idle. If need be, it takes back the unfilled places.
    pub(super) fn has_room<N>(&mut self, shelf: &Shelf<K, N>, max_idle: usize) -> bool {
        let revoke = |magazine: &mut Stack<K, N>| magazine.places = magazine.len();
        // With no more objects than the cap, a refusal is wrong even while other threads are busy.
        let last_resort = (self.size <= max_idle).then_some(Search::Exact);
        let count = self.magazines().len();
        let mut looks = (iter::once(Search::Quick).chain(last_resort))
            .flat_map(|search| (0..count).map(move |at| (at, search)));
        while !self.has_spare_room(max_idle) {
            let Some((at, search)) = looks.next() else { return false };
            self.visit(shelf, (self.magazines()[at], search), revoke);
        }
        true
    }

    /// Counts a take, which is the shard's `number`th. Says whether the key has earned a magazine.
    pub(super) fn heat_up(&mut self, number: u16) -> bool {
        let gap = number.wrapping_sub(mem::replace(&mut self.last_take, number));
        self.heat = if gap <= CLOSE { HOT.min(self.heat + 1) } else { self.heat / 2 };
        self.heat == HOT
    }

    /// Gives the key's magazine in the rack one more place, or adds one if it has been earned.
    pub(super) fn grant<N>(
        &mut self,
        shelf: &mut Shelf<K, N>,
        rack: &Arc<KeyRack<K, N>>,
        max_idle: usize,
    ) -> Home<K, N> {
        let has_room = self.has_spare_room(max_idle);
        let widen = |magazine: &Arc<Magazine<K, N>>| {
            let mut stack = magazine.lock();
            stack.key().filter(|&key| ptr::eq(key, &*self.key))?;
            // With no room, it may have an unfilled place already.
            stack.places += usize::from(has_room);
            Some(Arc::clone(magazine))
        };
        let magazine = match rack.find(self.hashes.quick, widen) {
            Some(magazine) => magazine,
            None if !has_room || self.heat < HOT => return Home::None,
            None => {
                self.heat = 0;
                let make = || Magazine::new(&self.key, self.generation, rack);
                let is_withdrawn = |other: &Magazine<K, N>| other.lock().key().is_none();
                let Some(new) = rack.add(self.hashes.quick, make, is_withdrawn) else {
                    return Home::RackIsFull;
                };
                let spot = shelf.push_magazine(self.hashes.strong, Arc::clone(&new));
                self.hot().magazines.push(spot);
                new
            }
        };
        self.hot().places += usize::from(has_room);
        Home::Granted(magazine)
    }

    /// Moves the magazine's objects to the shelf. It is left with no place.
    pub(super) fn unload<N>(&mut self, shelf: &mut Shelf<K, N>, look: (Spot, Search)) {
        let objects = self.visit(shelf, look, Stack::unload);
        objects.into_iter().flatten().for_each(|object| self.shelve(shelf, object, None));
    }

    /// Unloads the magazine and removes it. Says how many objects it had.
    pub(super) fn withdraw<N>(&mut self, shelf: &mut Shelf<K, N>, spot: Spot) -> usize {
        let (objects, rack) =
            self.visit(shelf, (spot, Search::Exact), Stack::withdraw).expect("the search waits");
        rack.remove(self.hashes.quick, shelf.magazine(spot));
        shelf.remove(spot);
        self.hot().magazines.retain(|&other| other != spot);
        self.hot.take_if(|hot| hot.magazines.is_empty());
        objects.into_iter().map(|object| self.shelve(shelf, object, None)).count()
    }

    pub(super) fn withdraw_all<N>(&mut self, shelf: &mut Shelf<K, N>) {
        while let Some(&spot) = self.magazines().last() {
            self.withdraw(shelf, spot);
        }
    }

    /// Follows a rebuild of the shelf.
    pub(super) fn renumber<N>(&mut self, shelf: &mut Shelf<K, N>, moved: impl Fn(Spot) -> Spot) {
        self.hot
            .iter_mut()
            .flat_map(|hot| &mut hot.magazines)
            .for_each(|spot| *spot = moved(*spot));
        self.shelved.renumber(shelf, moved);
    }
}
