//! Values in the order of their turns, for a queue that nearly always works at its ends.
//!
//! A `BTreeMap` would do the same, but a hand-over then takes twice as long: it writes to several of the
//! tree's nodes under the lock, and each was last on another core. So a line becomes a tree only if it is long
//! and gets a value far from both ends, as when the waiters of many keys are served in any order. It stays one until it
//! is empty.

use crate::common::steps::step;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

/// A short line keeps this much room, so that values which come and go allocate nothing.
const KEPT: usize = 16;

/// To move more entries than this costs more than to insert into a tree whose nodes are not in the cache.
const MOST_MOVED: usize = 1024;

pub(crate) struct Line<O, V> {
    /// Sorted by turn. A value that leaves from the middle leaves a gap, but neither end is one.
    entries: VecDeque<(O, Option<V>)>,
    /// While there is one, it has all the values.
    #[allow(clippy::box_collection, reason = "each key has a line, and few lines have a tree")]
    tree: Option<Box<BTreeMap<O, V>>>,
    len: usize,
}

impl<O, V> Default for Line<O, V> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), tree: None, len: 0 }
    }
}

impl<O: Copy + Ord, V> Line<O, V> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn first(&self) -> Option<(O, &V)> {
        if let Some(tree) = &self.tree {
            return tree.first_key_value().map(|(turn, value)| (*turn, value));
        }
        self.entries.front().and_then(|(turn, value)| Some((*turn, value.as_ref()?)))
    }

    pub(crate) fn last(&self) -> Option<(O, &V)> {
        if let Some(tree) = &self.tree {
            return tree.last_key_value().map(|(turn, value)| (*turn, value));
        }
        self.entries.back().and_then(|(turn, value)| Some((*turn, value.as_ref()?)))
    }

    /// The values from this turn on, in order.
    pub(crate) fn iter_from(&self, turn: O) -> impl Iterator<Item = (O, &V)> {
        let entries = self.entries.range(self.search(turn).unwrap_or_else(|at| at)..);
        let entries = entries.map(|(turn, value)| (turn, value.as_ref()));
        let in_tree = self.tree.iter().flat_map(move |tree| tree.range(turn..));
        entries.chain(in_tree.map(|(turn, value)| (turn, Some(value)))).filter_map(
            |(turn, value)| {
                step();
                Some((*turn, value?))
            },
        )
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let in_tree = self.tree.iter_mut().flat_map(|tree| tree.values_mut());
        self.entries.iter_mut().filter_map(|(_, value)| value.as_mut()).chain(in_tree)
    }

    /// Where the turn is, or else where it belongs.
    fn search(&self, turn: O) -> Result<usize, usize> {
        match self.entries.front() {
            Some((first, _)) if *first == turn => Ok(0),
            _ => self.entries.binary_search_by_key(&turn, |(turn, _)| *turn),
        }
    }

    pub(crate) fn get(&self, turn: O) -> Option<&V> {
        if let Some(tree) = &self.tree {
            return tree.get(&turn);
        }
        self.entries[self.search(turn).ok()?].1.as_ref()
    }

    pub(crate) fn get_mut(&mut self, turn: O) -> Option<&mut V> {
        let at = self.search(turn);
        match &mut self.tree {
            Some(tree) => tree.get_mut(&turn),
            None => self.entries[at.ok()?].1.as_mut(),
        }
    }

    /// Adds a value. The line must have none with that turn.
    #[inline]
    pub(crate) fn insert(&mut self, turn: O, value: V) {
        step();
        self.len += 1;
        if self.tree.is_some() {
            self.insert_into_tree(turn, value);
            return;
        }
        if self.entries.back().is_none_or(|(last, _)| *last < turn) {
            self.entries.push_back((turn, Some(value)));
            return;
        }
        match self.search(turn) {
            Ok(gap) => self.entries[gap].1 = Some(value),
            Err(at) => {
                let moved = at.min(self.entries.len() - at);
                if moved > MOST_MOVED {
                    self.insert_into_tree(turn, value);
                    return;
                }
                for _ in 0..moved {
                    step();
                }
                self.entries.insert(at, (turn, Some(value)));
            }
        }
    }

    #[cold]
    fn insert_into_tree(&mut self, turn: O, value: V) {
        let entries = mem::take(&mut self.entries).into_iter();
        let values = entries.filter_map(|(turn, value)| Some((turn, value?)));
        let tree = self.tree.get_or_insert_with(|| Box::new(values.collect()));
        tree.insert(turn, value);
    }

    #[inline]
    pub(crate) fn remove(&mut self, turn: O) -> Option<V> {
        if self.tree.is_some() {
            return self.remove_from_tree(turn);
        }
        let value = if self.entries.front()?.0 == turn {
            self.entries.pop_front()?.1?
        } else if self.entries.back()?.0 == turn {
            self.entries.pop_back()?.1?
        } else {
            let at = self.search(turn).ok()?;
            self.entries[at].1.take()?
        };
        self.len -= 1;
        if self.entries.len() > self.len || self.is_too_roomy() {
            self.tidy();
        }
        Some(value)
    }

    #[cold]
    fn remove_from_tree(&mut self, turn: O) -> Option<V> {
        let value = self.tree.as_mut()?.remove(&turn)?;
        self.len -= 1;
        if self.len == 0 {
            self.tree = None;
        }
        Some(value)
    }

    fn is_too_roomy(&self) -> bool {
        self.entries.capacity() > KEPT + 4 * self.entries.len()
    }

    /// Removes the gaps at both ends, and frees memory once gaps or spare room outweigh the values.
    fn tidy(&mut self) {
        while self.entries.front().is_some_and(|(_, value)| value.is_none()) {
            self.entries.pop_front();
        }
        while self.entries.back().is_some_and(|(_, value)| value.is_none()) {
            self.entries.pop_back();
        }
        // Each of these is paid for by the removals since the last.
        if self.entries.len() > KEPT + 2 * self.len {
            self.entries.retain(|(_, value)| {
                step();
                value.is_some()
            });
        }
        if self.is_too_roomy() {
            self.entries.shrink_to(KEPT.max(2 * self.entries.len()));
        }
    }

    /// Empties the line.
    pub(crate) fn take_all(&mut self) -> impl DoubleEndedIterator<Item = (O, V)> + use<O, V> {
        let Self { entries, tree, .. } = mem::take(self);
        let in_tree = tree.into_iter().flat_map(|tree| *tree);
        entries.into_iter().filter_map(|(turn, value)| Some((turn, value?))).chain(in_tree)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_agrees_with_a_map_and_its_memory_follows_its_length() {
        for (reach, becomes_a_tree) in [(100, false), (4000, true)] {
            let (mut line, mut model) = (Line::default(), BTreeMap::new());
            let (mut rng, mut was_a_tree) = (fastrand::Rng::with_seed(1), false);
            for round in 0..50_000 {
                let (turn, is_growing) = (rng.i64(-reach..reach), round / 10_000 % 2 == 0);
                if is_growing && rng.u8(..4) > 0 && !model.contains_key(&turn) {
                    line.insert(turn, round);
                    model.insert(turn, round);
                } else if !is_growing || rng.bool() {
                    assert_eq!(line.remove(turn), model.remove(&turn));
                }
                let copy = |(turn, value): (&i64, &i32)| (*turn, *value);
                let own = |(turn, value): (i64, &i32)| (turn, *value);
                assert_eq!(line.get(turn), model.get(&turn));
                assert_eq!(line.get_mut(turn), model.get_mut(&turn));
                assert_eq!(line.first().map(own), model.first_key_value().map(copy));
                assert_eq!(line.last().map(own), model.last_key_value().map(copy));
                assert_eq!(
                    line.iter_from(turn).next().map(own),
                    model.range(turn..).next().map(copy)
                );
                assert_eq!(line.len(), model.len());
                assert!(line.entries.capacity() <= 5 * KEPT + 8 * line.len());
                assert!(line.len() > 0 || line.tree.is_none());
                was_a_tree |= line.tree.is_some();
            }
            assert_eq!(was_a_tree, becomes_a_tree);
            assert!(line.values_mut().eq(model.values_mut()));
            assert!(line.take_all().eq(model));
        }
    }
}
