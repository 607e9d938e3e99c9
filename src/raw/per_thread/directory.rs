//! Finds a thread's pointer in the same few steps, however many threads there are.
//!
//! A name's slot is its number modulo the table's length. When two names collide, a table long
//! enough to part them takes over. Lookups announce nothing, so old tables are kept: together they
//! are smaller than the newest.

use crate::raw::thread_id::Name;
use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Relaxed, Release, capacity, global, load_own};
use std::{iter, ptr};

const SHORTEST: usize = capacity(8, 1);
/// Unused slots at each end, which keep other data off a table's cache lines.
const MARGIN: usize = capacity(4, 0);

struct Slot {
    /// A name's address, or zero. In the slot that heads a table, the table's length less one.
    word: AtomicUsize,
    pointer: AtomicPtr<()>,
}

impl Slot {
    fn new() -> Self {
        Self { word: AtomicUsize::new(0), pointer: AtomicPtr::new(ptr::null_mut()) }
    }

    // Relaxed: only the holder of the name's id reads the pointer. It wrote the slot itself, or got
    // it with the id, or got it with the table.
    fn fill(&self, name: Name, pointer: *mut ()) {
        self.pointer.store(pointer, Relaxed);
        self.word.store(name.address, Relaxed);
    }
}

// Leaked, because loom drops its statics before the last thread has exited.
global! { static EMPTY: &'static [Slot; 2] = Box::leak(Box::new([Slot::new(), Slot::new()])); }

/// The head of the newest table.
pub(super) struct Directory(AtomicPtr<Slot>);

/// The memory of one directory's tables. Whoever has `&mut` to it may change that directory.
#[derive(Default)]
pub(super) struct Tables(Vec<Vec<Slot>>);

impl Tables {
    fn slot(&self, name: Name) -> Option<&Slot> {
        let (head, slots) = self.0.last()?[MARGIN..].split_first()?;
        Some(&slots[name.number & load_own(&head.word)])
    }

    pub(super) fn remove(&mut self, name: Name) {
        self.slot(name).expect("the name has been inserted").word.store(0, Relaxed);
    }
}

impl Directory {
    pub(super) fn new() -> Self {
        Self(AtomicPtr::new(EMPTY.as_ptr().cast_mut()))
    }

    /// # Safety
    ///
    /// The `Tables` given to `insert` have not been dropped.
    #[inline(always)]
    pub(super) unsafe fn get(&self, name: Name) -> Option<*mut ()> {
        // Acquire: pairs with the Release in `insert`; receives the table.
        let head = self.0.load(Acquire);
        // SAFETY: a table is a head, and then one slot more than the head says.
        let slot = unsafe { &*head.add(1 + (name.number & load_own(&(*head).word))) };
        (slot.word.load(Relaxed) == name.address).then(|| slot.pointer.load(Relaxed))
    }

    /// `others` are the names that are there already. Each has a number of its own.
    pub(super) fn insert(
        &self,
        tables: &mut Tables,
        (name, pointer): (Name, *mut ()),
        others: impl Iterator<Item = (Name, *mut ())> + Clone,
    ) {
        if let Some(slot) = tables.slot(name).filter(|slot| slot.word.load(Relaxed) == 0) {
            return slot.fill(name, pointer);
        }
        let parting = |(other, _): (Name, _)| 2 << (other.number ^ name.number).trailing_zeros();
        let length = others.clone().map(parting).fold(SHORTEST, usize::max);
        let memory: Vec<_> = iter::repeat_with(Slot::new).take(1 + length + 2 * MARGIN).collect();
        memory[MARGIN].word.store(length - 1, Relaxed);
        let head = memory[MARGIN..].as_ptr().cast_mut();
        tables.0.push(memory);
        for (name, pointer) in others.chain([(name, pointer)]) {
            tables.slot(name).expect("a table has just been added").fill(name, pointer);
        }
        // Release: pairs with the Acquire in `get`; publishes the table.
        self.0.store(head, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_and_tables_stay_short() {
        for (seed, count, longest) in [(1, 1, 8), (2, 4, 256), (3, 2000, 2048)] {
            let mut numbers: Vec<usize> = (0..2000).collect();
            fastrand::Rng::with_seed(seed).shuffle(&mut numbers);
            let entry = |&number: &usize| {
                (Name { number, address: 2 + number }, ptr::without_provenance_mut(number))
            };
            let (directory, mut tables) = (Directory::new(), Tables::default());
            for at in 0..count {
                directory.insert(&mut tables, entry(&numbers[at]), numbers[..at].iter().map(entry));
            }
            tables.remove(entry(&numbers[0]).0);
            for (at, (name, pointer)) in numbers.iter().map(entry).enumerate() {
                let from_another_copy = Name { address: 5000, ..name };
                // SAFETY: `tables` is still here.
                let found = [name, from_another_copy].map(|name| unsafe { directory.get(name) });
                assert_eq!(found, [(1..count).contains(&at).then_some(pointer), None]);
            }
            assert!(tables.0.last().unwrap().len() <= 1 + longest + 2 * MARGIN);
        }
    }
}
