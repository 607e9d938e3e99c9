//! One key's objects on a shelf, linked through their lots in the shelf's order.

use super::shelf::{Content, Links, Lot, Shelf, Spot};
use std::iter;

#[derive(Default)]
pub(super) struct Chain {
    oldest: Option<Spot>,
    newest: Option<Spot>,
    len: u32,
}

impl Chain {
    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn oldest(&self) -> Option<Spot> {
        self.oldest
    }

    pub(super) fn newest(&self) -> Option<Spot> {
        self.newest
    }

    fn link<K, N>(&mut self, shelf: &mut Shelf<K, N>, spot: Spot) {
        *shelf.links(spot) = Links { older: self.newest, newer: None };
        match self.newest.replace(spot) {
            Some(older) => shelf.links(older).newer = Some(spot),
            None => self.oldest = Some(spot),
        }
        self.len += 1;
    }

    pub(super) fn push<K, N>(&mut self, shelf: &mut Shelf<K, N>, stamp: u64, hash: u64, object: N) {
        let (content, links) = (Content::Object(object), Links::default());
        let spot = shelf.push(Lot { stamp, hash, content, links });
        self.link(shelf, spot);
    }

    pub(super) fn remove<K, N>(&mut self, shelf: &mut Shelf<K, N>, spot: Spot) -> N {
        let Links { older, newer } = *shelf.links(spot);
        *older.map_or(&mut self.oldest, |older| &mut shelf.links(older).newer) = newer;
        *newer.map_or(&mut self.newest, |newer| &mut shelf.links(newer).older) = older;
        self.len -= 1;
        match shelf.remove(spot) {
            Content::Object(object) => object,
            Content::Magazine(_) => unreachable!("a chain has only objects"),
        }
    }

    /// Follows a rebuild of the shelf, which numbers the spots in order of age.
    pub(super) fn renumber<K, N>(&mut self, shelf: &mut Shelf<K, N>, moved: impl Fn(Spot) -> Spot) {
        let newer = |&spot: &Spot| shelf.lot(spot).links.newer.map(&moved);
        let mut spots: Vec<_> = iter::successors(self.oldest.map(&moved), newer).collect();
        spots.sort_unstable_by_key(|spot| spot.index());
        *self = Self::default();
        spots.into_iter().for_each(|spot| self.link(shelf, spot));
    }
}
