//! Finds a thread's pointer in the same few steps, however many threads there are.
//!
//! A name's slot is its number modulo the table's length. When two names collide, a table long
//! enough to part them takes over. Lookups announce nothing, so old tables are kept: together they
//! are smaller than the newest.

use crate::raw::thread_id::Name;
use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Relaxed, Release, capacity, global, load_own};
use std::iter;
use std::ptr::{self, NonNull};

const SHORTEST: usize = capacity(8, 2);
/// Unused slots at each end, which keep other data off a table's cache lines.
const MARGIN: usize = capacity(4, 0);

#[repr(align(16))]
struct Slot {
    /// A name's address, or zero. In the slot that heads a table, the offset of the table's last slot.
    word: AtomicUsize,
    pointer: AtomicPtr<()>,
}

const _: () = assert!(size_of::<Slot>() == Name::STRIDE);

impl Slot {
    fn new() -> Self {
        Self { word: AtomicUsize::new(0), pointer: AtomicPtr::new(ptr::null_mut()) }
    }

    // Relaxed: only the holder of the name's id reads the pointer. It wrote the slot itself, or got
    // it with the id, or got it with the table.
    fn fill(&self, name: Name, pointer: NonNull<()>) {
        self.pointer.store(pointer.as_ptr(), Relaxed);
        self.word.store(name.address, Relaxed);
    }
}

// Leaked, because loom drops its statics before the last thread has exited.
global! { static EMPTY: &'static [Slot; 2] = Box::leak(Box::new([Slot::new(), Slot::new()])); }

pub(super) struct Directory {
    /// The head of the newest table.
    head: AtomicPtr<Slot>,
    /// A copy of the head's word, which may lag. It saves `guess` a load that others depend on.
    last: AtomicUsize,
}

/// The memory of one directory's tables. Whoever has `&mut` to it may change that directory.
#[derive(Default)]
pub(super) struct Tables(Vec<Vec<Slot>>);

impl Tables {
    fn slot(&self, name: Name) -> Option<&Slot> {
        let (head, slots) = self.0.last()?[MARGIN..].split_first()?;
        Some(&slots[(name.offset & load_own(&head.word)) / Name::STRIDE])
    }

    pub(super) fn remove(&mut self, name: Name) {
        self.slot(name).expect("the name has been inserted").word.store(0, Relaxed);
    }
}

impl Directory {
    pub(super) fn new() -> Self {
        Self { head: AtomicPtr::new(EMPTY.as_ptr().cast_mut()), last: AtomicUsize::new(0) }
    }

    /// # Safety
    ///
    /// The `Tables` given to `insert` have not been dropped.
    #[inline]
    pub(super) unsafe fn get(&self, name: Name) -> Option<NonNull<()>> {
        let head = self.head();
        // SAFETY: the caller keeps the table alive, and its head says where it ends.
        unsafe { probe(head, load_own(&(*head).word), name) }
    }

    /// Like `get`, and quicker, but it can miss while a new table is taking over.
    ///
    /// # Safety
    ///
    /// As for `get`.
    #[inline(always)]
    pub(super) unsafe fn guess(&self, name: Name) -> Option<NonNull<()>> {
        // Acquire: pairs with the Release on `last` in `insert`; receives a head that goes with it.
        let last = self.last.load(Acquire);
        // SAFETY: the table is the one that `last` belongs to, or a newer and so longer one.
        unsafe { probe(self.head(), last, name) }
    }

    #[inline(always)]
    fn head(&self) -> *const Slot {
        // Acquire: pairs with the Release on `head` in `insert`; receives the table.
        self.head.load(Acquire)
    }

    /// `others` are the names that are there already. Each has a number of its own.
    pub(super) fn insert(
        &self,
        tables: &mut Tables,
        (name, pointer): (Name, NonNull<()>),
        others: impl Iterator<Item = (Name, NonNull<()>)> + Clone,
    ) {
        if let Some(slot) = tables.slot(name).filter(|slot| slot.word.load(Relaxed) == 0) {
            return slot.fill(name, pointer);
        }
        let parting =
            |(other, _): (Name, _)| 2 << (other.number() ^ name.number()).trailing_zeros();
        let length = others.clone().map(parting).fold(SHORTEST, usize::max);
        assert!(tables.0.last().is_none_or(|old| old.len() < 1 + length + 2 * MARGIN));
        let memory: Vec<_> = iter::repeat_with(Slot::new).take(1 + length + 2 * MARGIN).collect();
        let last = (length - 1) * Name::STRIDE;
        memory[MARGIN].word.store(last, Relaxed);
        let head = memory[MARGIN..].as_ptr().cast_mut();
        tables.0.push(memory);
        for (name, pointer) in others.chain([(name, pointer)]) {
            tables.slot(name).expect("a table has just been added").fill(name, pointer);
        }
        // Release: pairs with the Acquire in `head`; publishes the table.
        self.head.store(head, Release);
        // Release: pairs with the Acquire in `guess`; publishes the head.
        self.last.store(last, Release);
    }
}

/// # Safety
///
/// `head` heads a live table, which has a slot at the offset `last`.
#[inline(always)]
unsafe fn probe(head: *const Slot, last: usize, name: Name) -> Option<NonNull<()>> {
    // SAFETY: the table is live.
    debug_assert!(last <= load_own(unsafe { &(*head).word }));
    // SAFETY: the offset is a multiple of a slot's size, and at most `last`.
    let slot = unsafe { &*head.add(1).byte_add(name.offset & last) };
    // SAFETY: `fill` put a pointer beside the address.
    let pointer = || unsafe { NonNull::new_unchecked(slot.pointer.load(Relaxed)) };
    (slot.word.load(Relaxed) == name.address).then(pointer)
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
                let pointer = NonNull::new(ptr::without_provenance_mut(1 + number)).unwrap();
                (Name { offset: number * Name::STRIDE, address: 2 + number }, pointer)
            };
            let (directory, mut tables) = (Directory::new(), Tables::default());
            for at in 0..count {
                directory.insert(&mut tables, entry(&numbers[at]), numbers[..at].iter().map(entry));
            }
            tables.remove(entry(&numbers[0]).0);
            for (at, (name, pointer)) in numbers.iter().map(entry).enumerate() {
                let from_another_copy = Name { address: 5000, ..name };
                // SAFETY: `tables` is still here.
                let find = |name| unsafe { [directory.get(name), directory.guess(name)] };
                assert_eq!(find(name), [(1..count).contains(&at).then_some(pointer); 2]);
                assert_eq!(find(from_another_copy), [None; 2]);
            }
            assert!(tables.0.last().unwrap().len() <= 1 + longest + 2 * MARGIN);
        }
    }
}
