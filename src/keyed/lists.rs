//! Doubly linked lists whose values share one slab, and keep their keys as they move between lists.

use crate::steps::step;
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

/// An emptied slab that is larger than this is freed.
const KEPT_CAPACITY: usize = 64;

/// Good until its value is removed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key(NonZeroU32);

impl Key {
    /// Below the lists' capacity. Lists that have only been added to count up from zero.
    pub(super) fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Copy, Default)]
struct Ends {
    front: Option<Key>,
    back: Option<Key>,
    len: u32,
}

struct Cell<V> {
    /// `None` in a vacant cell, whose `next` is the next vacant one.
    value: Option<V>,
    list: usize,
    previous: Option<Key>,
    next: Option<Key>,
}

// In this order, so that the start holds all that a change to the first lists writes.
#[repr(C)]
pub(super) struct Lists<V, const LISTS: usize> {
    vacant: Option<Key>,
    ends: [Ends; LISTS],
    cells: Vec<Cell<V>>,
}

impl<V, const LISTS: usize> Lists<V, LISTS> {
    pub(super) fn new() -> Self {
        Self { cells: Vec::new(), ends: [Ends::default(); LISTS], vacant: None }
    }

    fn cell(&mut self, key: Key) -> &mut Cell<V> {
        step();
        &mut self.cells[key.index()]
    }

    pub(super) fn len(&self, list: usize) -> usize {
        self.ends[list].len as usize
    }

    pub(super) fn capacity(&self) -> usize {
        self.cells.capacity()
    }

    pub(super) fn front(&self, list: usize) -> Option<Key> {
        self.ends[list].front
    }

    pub(super) fn list_of(&self, key: Key) -> usize {
        self.cells[key.index()].list
    }

    /// The key that follows in the same list.
    pub(super) fn next(&self, key: Key) -> Option<Key> {
        step();
        self.cells[key.index()].next
    }

    pub(super) fn push_back(&mut self, list: usize, value: V) -> Key {
        let key = self.vacant.unwrap_or_else(|| {
            let key = u32::try_from(self.cells.len() + 1).ok().and_then(NonZeroU32::new);
            self.cells.push(Cell { value: None, list, previous: None, next: None });
            Key(key.expect("lists hold fewer than 2^32 values"))
        });
        self.vacant = self.cell(key).next;
        self.cell(key).value = Some(value);
        self.link(key, list, None);
        key
    }

    /// Moves a value into `list`: in front of `next`, which is another value there, or to the back.
    pub(super) fn relink(&mut self, key: Key, list: usize, next: Option<Key>) {
        self.unlink(key);
        self.link(key, list, next);
    }

    pub(super) fn remove(&mut self, key: Key) -> V {
        self.unlink(key);
        self.cell(key).next = self.vacant.replace(key);
        let value = self.cell(key).value.take().expect("the key is good");
        if self.cells.len() > KEPT_CAPACITY && self.ends.iter().all(|ends| ends.len == 0) {
            *self = Self::new();
        }
        value
    }

    /// Makes `next` follow `previous`. `None` stands for the list's end.
    fn join(&mut self, list: usize, previous: Option<Key>, next: Option<Key>) {
        match previous {
            Some(previous) => self.cell(previous).next = next,
            None => self.ends[list].front = next,
        }
        match next {
            Some(next) => self.cell(next).previous = previous,
            None => self.ends[list].back = previous,
        }
    }

    fn link(&mut self, key: Key, list: usize, next: Option<Key>) {
        let previous = next.map_or(self.ends[list].back, |next| self.cell(next).previous);
        self.cell(key).list = list;
        self.join(list, previous, Some(key));
        self.join(list, Some(key), next);
        self.ends[list].len += 1;
    }

    fn unlink(&mut self, key: Key) {
        let Cell { list, previous, next, .. } = *self.cell(key);
        self.join(list, previous, next);
        self.ends[list].len -= 1;
    }
}

impl<V, const LISTS: usize> Index<Key> for Lists<V, LISTS> {
    type Output = V;

    fn index(&self, key: Key) -> &V {
        step();
        self.cells[key.index()].value.as_ref().expect("the key is good")
    }
}

impl<V, const LISTS: usize> IndexMut<Key> for Lists<V, LISTS> {
    fn index_mut(&mut self, key: Key) -> &mut V {
        self.cell(key).value.as_mut().expect("the key is good")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::iter;

    #[test]
    fn the_lists_agree_with_vectors() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut lists, mut model) = (Lists::<u32, 2>::new(), [Vec::new(), Vec::new()]);
        for value in 0..3000 {
            let (from, to) = (rng.usize(..2), rng.usize(..2));
            if model[from].is_empty() || rng.u8(..5) < 2 {
                model[from].push((lists.push_back(from, value), value));
            } else {
                let (key, value) = model[from].remove(rng.usize(..model[from].len()));
                if rng.bool() {
                    assert_eq!(lists.remove(key), value);
                } else {
                    let at = rng.usize(..=model[to].len());
                    lists.relink(key, to, model[to].get(at).map(|&(next, _)| next));
                    model[to].insert(at, (key, value));
                }
            }
            for (list, expected) in model.iter().enumerate() {
                let keys = iter::successors(lists.front(list), |&key| lists.next(key));
                assert!(keys.map(|key| (key, lists[key])).eq(expected.iter().copied()));
                assert_eq!(lists.len(list), expected.len());
            }
        }
        assert!(lists.cells.len() > KEPT_CAPACITY);
        model.concat().into_iter().for_each(|(key, _)| _ = lists.remove(key));
        assert_eq!(lists.cells.capacity(), 0);
    }

    #[test]
    fn a_removal_moves_no_other_value() {
        let mut lists = Lists::<u32, 1>::new();
        let keys: Vec<_> = (0..1000).map(|value| lists.push_back(0, value)).collect();
        let places =
            |lists: &Lists<u32, 1>| [0, 499, 501, 999].map(|at| &raw const lists[keys[at]]);
        let before = places(&lists);
        lists.remove(keys[500]);
        assert_eq!(places(&lists), before);
    }
}
