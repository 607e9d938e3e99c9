//! A shard's idle objects and magazines, in order of age.

use super::lists::{Key, Lists};
use super::magazine::Magazine;
use super::rack::is_sparse;
use crate::sync::{Arc, Relaxed, capacity};
use crossbeam::utils::CachePadded;
use std::sync::atomic::AtomicU64;
use std::{array, iter, mem};

pub(super) const SHARDS: usize = capacity(16, 2);

/// A shelf moves the clock on each time that it has added this part of its length. So ages are exact
/// in a small pool, and a large one seldom writes to the clock.
const TICKS_PER_SHELF: usize = 16;

const OBJECTS: usize = 0;
const MAGAZINES: usize = 1;

/// Where something lies on a shelf. Good until that is removed, or the shelf is rebuilt.
pub(super) type Spot = Key;

/// Makes the ages on different shelves comparable. It orders no memory, and outside a shard's lock
/// every value is safe, so these are std's atomics under loom too.
pub(super) struct Ages {
    clock: CachePadded<AtomicU64>,
    /// The oldest stamp on each shelf, or `u64::MAX`.
    oldest: CachePadded<[AtomicU64; SHARDS]>,
}

impl Ages {
    pub(super) fn new() -> Self {
        let oldest = array::from_fn(|_| AtomicU64::new(u64::MAX));
        Self { clock: CachePadded::new(AtomicU64::new(0)), oldest: CachePadded::new(oldest) }
    }

    /// Later than the stamp of every magazine.
    pub(super) fn now(&self) -> u64 {
        self.clock.load(Relaxed)
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    /// Which of the shards seems to have the oldest object or magazine.
    pub(super) fn oldest_of(&self, shards: impl Iterator<Item = usize>) -> Option<usize> {
        let stamps = shards.map(|shard| (self.oldest[shard].load(Relaxed), shard));
        stamps.min().filter(|&(stamp, _)| stamp != u64::MAX).map(|(_, shard)| shard)
    }
}

pub(super) struct Lot<K, N> {
    /// When the object was shelved, or the magazine was added or last passed over.
    pub(super) stamp: u64,
    /// Its key's.
    pub(super) hash: u64,
    pub(super) content: Content<K, N>,
    pub(super) links: Links,
}

/// An object's neighbours among those of its key.
#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    pub(super) older: Option<Spot>,
    pub(super) newer: Option<Spot>,
}

pub(super) enum Content<K, N> {
    Object(N),
    Magazine(Arc<Magazine<K, N>>),
}

#[repr(C)]
pub(super) struct Shelf<K, N> {
    since_tick: usize,
    lots: Lists<Lot<K, N>, 2>,
    /// Objects with an earlier stamp are stale.
    fresh_from: u64,
    /// The objects from the oldest up to this one are all of one key.
    run: Option<Spot>,
    ages: std::sync::Arc<Ages>,
    shard: usize,
}

impl<K, N> Shelf<K, N> {
    pub(super) fn new(ages: std::sync::Arc<Ages>, shard: usize) -> Self {
        Self { lots: Lists::new(), since_tick: 0, fresh_from: 0, run: None, ages, shard }
    }

    pub(super) fn lot(&self, spot: Spot) -> &Lot<K, N> {
        &self.lots[spot]
    }

    pub(super) fn links(&mut self, object: Spot) -> &mut Links {
        &mut self.lots[object].links
    }

    pub(super) fn magazine(&self, spot: Spot) -> &Arc<Magazine<K, N>> {
        match &self.lots[spot].content {
            Content::Magazine(magazine) => magazine,
            Content::Object(_) => unreachable!("the spot is a magazine's"),
        }
    }

    pub(super) fn object_count(&self) -> usize {
        self.lots.len(OBJECTS)
    }

    fn spots(&self, list: usize) -> impl Iterator<Item = Spot> {
        iter::successors(self.lots.front(list), |&spot| self.lots.next(spot))
    }

    /// The oldest first.
    pub(super) fn objects(&self) -> impl Iterator<Item = Spot> {
        self.spots(OBJECTS)
    }

    /// The oldest first.
    pub(super) fn magazines(&self) -> impl Iterator<Item = Spot> {
        self.spots(MAGAZINES)
    }

    pub(super) fn oldest(&self) -> Option<Spot> {
        let fronts = [OBJECTS, MAGAZINES].into_iter().filter_map(|list| self.lots.front(list));
        fronts.min_by_key(|&spot| self.lots[spot].stamp)
    }

    /// The oldest object whose key is not that of the oldest of all.
    pub(super) fn past_first_key(&mut self) -> Option<Spot> {
        let mut last = self.run.or(self.lots.front(OBJECTS))?;
        while let Some(newer) = self.lots[last].links.newer
            && self.lots.next(last) == Some(newer)
        {
            last = newer;
        }
        self.run = Some(last);
        self.lots.next(last)
    }

    fn publish_oldest(&self) {
        let stamp = self.oldest().map_or(u64::MAX, |spot| self.lots[spot].stamp);
        let published = &self.ages.oldest[self.shard];
        if published.load(Relaxed) != stamp {
            published.store(stamp, Relaxed);
        }
    }

    pub(super) fn is_stale(&self, object: Spot) -> bool {
        self.lots[object].stamp < self.fresh_from
    }

    /// Makes stale all the objects that are here now.
    pub(super) fn age(&mut self) {
        self.fresh_from = self.ages.tick() + 1;
    }

    /// The stamp for an object that is shelved now.
    pub(super) fn stamp(&mut self) -> u64 {
        self.since_tick += 1;
        if self.since_tick <= self.object_count() / TICKS_PER_SHELF {
            return self.ages.now();
        }
        self.since_tick = 0;
        self.ages.tick()
    }

    pub(super) fn push(&mut self, lot: Lot<K, N>) -> Spot {
        let list = if let Content::Object(_) = lot.content { OBJECTS } else { MAGAZINES };
        let spot = self.lots.push_back(list, lot);
        if self.lots.len(list) == 1 {
            self.publish_oldest();
        }
        spot
    }

    pub(super) fn push_magazine(&mut self, hash: u64, magazine: Arc<Magazine<K, N>>) -> Spot {
        let (content, links) = (Content::Magazine(magazine), Links::default());
        self.push(Lot { stamp: self.ages.tick(), hash, content, links })
    }

    /// Makes the magazine the youngest.
    pub(super) fn renew(&mut self, magazine: Spot) {
        self.lots[magazine].stamp = self.ages.tick();
        self.lots.relink(magazine, MAGAZINES, None);
        self.publish_oldest();
    }

    pub(super) fn remove(&mut self, spot: Spot) -> Content<K, N> {
        let was_first = self.lots.front(self.lots.list_of(spot)) == Some(spot);
        let lot = self.lots.remove(spot);
        if self.run == Some(spot) {
            self.run = lot.links.older;
        }
        if was_first {
            self.publish_oldest();
        }
        lot.content
    }

    pub(super) fn is_sparse(&self) -> bool {
        is_sparse(self.lots.len(OBJECTS) + self.lots.len(MAGAZINES), self.lots.capacity())
    }

    /// Puts everything in order of age, in no more memory than it needs. Gives the new spot for each
    /// old one, which the lots' own links need too.
    pub(super) fn rebuild(&mut self) -> impl Fn(Spot) -> Spot + use<K, N> {
        let mut spots: Vec<_> = self.objects().chain(self.magazines()).collect();
        spots.sort_by_key(|&spot| self.lots[spot].stamp);
        let mut old = mem::replace(&mut self.lots, Lists::new());
        self.run = None;
        let mut moves = vec![None; old.capacity()];
        for spot in spots {
            moves[spot.index()] = Some(self.push(old.remove(spot)));
        }
        move |spot: Spot| moves[spot.index()].expect("the shelf had it")
    }
}
