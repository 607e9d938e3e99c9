//! Values in the order of their turns, for a queue that nearly always works at its ends.
//!
//! A `BTreeMap` would do the same, but a hand-over then takes twice as long: it writes to several of the
//! tree's nodes under the lock, and each was last on another core.

use crate::steps::step;
use std::collections::VecDeque;

/// A short line keeps this much room, so that values which come and go allocate nothing.
const KEPT: usize = 16;

pub(crate) struct Line<O, V> {
    /// Sorted by turn. A value that leaves from the middle leaves a gap, but neither end is one.
    entries: VecDeque<(O, Option<V>)>,
    len: usize,
}

impl<O, V> Default for Line<O, V> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), len: 0 }
    }
}

impl<O: Copy + Ord, V> Line<O, V> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn first(&self) -> Option<(O, &V)> {
        self.entries.front().and_then(|(turn, value)| Some((*turn, value.as_ref()?)))
    }

    pub(crate) fn last(&self) -> Option<(O, &V)> {
        self.entries.back().and_then(|(turn, value)| Some((*turn, value.as_ref()?)))
    }

    /// From this turn on.
    pub(crate) fn iter_from(&self, turn: O) -> impl Iterator<Item = (O, &V)> {
        let entries = self.entries.range(self.search(turn).unwrap_or_else(|at| at)..);
        entries.filter_map(|(turn, value)| (step(), Some((*turn, value.as_ref()?))).1)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.entries.iter_mut().filter_map(|(_, value)| value.as_mut())
    }

    /// Where the turn is, or else where it belongs.
    fn search(&self, turn: O) -> Result<usize, usize> {
        match self.entries.front() {
            Some((first, _)) if *first == turn => Ok(0),
            _ => self.entries.binary_search_by_key(&turn, |(turn, _)| *turn),
        }
    }

    pub(crate) fn get(&self, turn: O) -> Option<&V> {
        self.entries[self.search(turn).ok()?].1.as_ref()
    }

    pub(crate) fn get_mut(&mut self, turn: O) -> Option<&mut V> {
        let at = self.search(turn).ok()?;
        self.entries[at].1.as_mut()
    }

    /// The turn is not in the line. It takes a step for each entry between it and the nearer end.
    #[inline]
    pub(crate) fn insert(&mut self, turn: O, value: V) {
        self.len += 1;
        if self.entries.back().is_none_or(|(last, _)| *last < turn) {
            step();
            return self.entries.push_back((turn, Some(value)));
        }
        match self.search(turn) {
            Ok(gap) => self.entries[gap].1 = Some(value),
            Err(at) => {
                (0..=at.min(self.entries.len() - at)).for_each(|_| step());
                self.entries.insert(at, (turn, Some(value)));
            }
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, turn: O) -> Option<V> {
        let value = if self.entries.front()?.0 == turn {
            self.entries.pop_front()?.1?
        } else if self.entries.back()?.0 == turn {
            self.entries.pop_back()?.1?
        } else {
            self.search(turn).ok().and_then(|at| self.entries[at].1.take())?
        };
        self.len -= 1;
        if self.entries.len() > self.len || self.is_too_roomy() {
            self.tidy();
        }
        Some(value)
    }

    fn is_too_roomy(&self) -> bool {
        self.entries.capacity() > KEPT + 4 * self.entries.len()
    }

    fn tidy(&mut self) {
        while self.entries.front().is_some_and(|(_, value)| value.is_none()) {
            self.entries.pop_front();
        }
        while self.entries.back().is_some_and(|(_, value)| value.is_none()) {
            self.entries.pop_back();
        }
        // Each of these is paid for by the removals since the last.
        if self.entries.len() > KEPT + 2 * self.len {
            self.entries.retain(|(_, value)| (step(), value.is_some()).1);
        }
        if self.is_too_roomy() {
            self.entries.shrink_to(KEPT.max(2 * self.entries.len()));
        }
    }

    /// Empties the line.
    pub(crate) fn take_all(&mut self) -> impl DoubleEndedIterator<Item = (O, V)> + use<O, V> {
        std::mem::take(self).entries.into_iter().filter_map(|(turn, value)| Some((turn, value?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn a_line_agrees_with_a_map_and_its_memory_follows_its_length() {
        let (mut line, mut model) = (Line::default(), BTreeMap::new());
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..40_000 {
            let (turn, is_growing) = (rng.i64(-500..500), round / 10_000 % 2 == 0);
            if is_growing && rng.u8(..4) > 0 && !model.contains_key(&turn) {
                line.insert(turn, round);
                model.insert(turn, round);
            } else if !is_growing || rng.bool() {
                assert_eq!(line.remove(turn), model.remove(&turn));
            }
            assert_eq!(line.get_mut(turn), model.get_mut(&turn));
            assert_eq!(line.first(), model.first_key_value().map(|(turn, value)| (*turn, value)));
            assert_eq!(line.last().map(|(turn, _)| turn), model.keys().next_back().copied());
            assert!(
                line.len() == model.len() && line.entries.capacity() <= 5 * KEPT + 8 * line.len()
            );
        }
    }
}
