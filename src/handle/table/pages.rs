//! Where slots are: in pages that never move, found through a flat directory.
//!
//! Adding a page locks. A directory that is outgrown is copied, and stays for those still reading it.
//! It lacks only pages whose handles they cannot know of.

use super::marks::{GROUP, Marks};
use super::prefetch::prefetch;
use super::slot::Slot;
use crate::pool::Node;
use crate::sync::{Acquire, AtomicPtr, AtomicU64, Hint, Mutex, Relaxed, Release};
use crate::sync::{capacity, load_exclusive};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::{array, iter, ptr};

/// Slots in a page.
pub(super) const PAGE: usize = capacity(64, 2);

// Aligned, so that a busy slot shares its cache line with no other allocation.
#[repr(C, align(64))]
pub(super) struct Page<T> {
    pub(super) slots: [Slot<T>; PAGE],
    /// A bit for each slot that a node has the claim to, or that has had its last generation.
    /// It is used under the lock of the claims.
    claimed: AtomicU64,
}

impl<T> Page<T> {
    const FULL: u64 = u64::MAX >> (u64::BITS as usize - PAGE);

    /// Claims the first free slot that has a generation left, and gives its place.
    pub(super) fn claim(&self) -> Option<usize> {
        let first_free = || {
            let claimed = Some(self.claimed.load(Relaxed)).filter(|&bits| bits != Self::FULL)?;
            self.claimed.store(claimed | (claimed + 1), Relaxed);
            Some(claimed.trailing_ones() as usize)
        };
        iter::from_fn(first_free).find(|&at| self.slots[at].generation() < u32::MAX)
    }

    /// Says whether the page was full.
    pub(super) fn unclaim(&self, at: usize) -> bool {
        self.claimed.fetch_and(!(1 << at), Relaxed) == Self::FULL
    }

    /// Revokes the claims to the slots that own no object. Says whether any claim is left.
    pub(super) fn revoke_unfilled(&self) -> bool {
        self.slots.iter().filter(|slot| !slot.owns_object()).for_each(Slot::clear_address);
        let owners =
            self.slots.iter().rfold(0, |bits, slot| bits * 2 + u64::from(slot.owns_object()));
        self.claimed.store(owners, Relaxed);
        owners != 0
    }
}

struct Entry<T> {
    /// Null, or from `Box::into_raw`. The newest directory owns it.
    page: AtomicPtr<Page<T>>,
    /// Where the first slot's node would be, if the page's nodes lay in order. They tend to: a thread
    /// fills one page from one chunk.
    guess: Hint,
}

pub(super) struct Directory<T> {
    entries: Box<[Entry<T>]>,
    /// One for each `GROUP` of entries, shared with the other directories.
    marks: Box<[Arc<Marks>]>,
}

pub(super) struct Pages<T> {
    /// The last of `directories`.
    newest: AtomicPtr<Directory<T>>,
    locked: Mutex<Locked<T>>,
    pages: PhantomData<Page<T>>,
}

struct Locked<T> {
    directories: Vec<Arc<Directory<T>>>,
    /// By group, the highest generation in any page that has been freed. New pages start there, which
    /// keeps the old handles stale.
    floors: Vec<u32>,
}

impl<T> Directory<T> {
    /// A copy with room for so many pages. The caller has the lock.
    fn resized(&self, pages: usize) -> Self {
        let entry = |(page, guess)| Entry { page: AtomicPtr::new(page), guess: Hint::new(guess) };
        let old = self.entries.iter().map(|old| (old.page.load(Relaxed), old.guess.load(Relaxed)));
        let marks = self.marks.iter().cloned().chain(iter::repeat_with(|| Arc::new(Marks::new())));
        Self {
            entries: old.chain(iter::repeat((ptr::null_mut(), 0))).take(pages).map(entry).collect(),
            marks: marks.take(pages.div_ceil(GROUP)).collect(),
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Those of the page's group.
    #[inline]
    pub(super) fn marks(&self, page: usize) -> &Marks {
        &self.marks[page / GROUP]
    }

    /// The number of the first marked page in the range.
    #[inline]
    pub(super) fn first_marked(
        &self,
        Range { start: mut page, end }: Range<usize>,
    ) -> Option<usize> {
        while page < end {
            match self.marks(page).unmarked_from(page) {
                0 => return Some(page),
                skip => page += skip,
            }
        }
        None
    }

    #[inline(always)]
    pub(super) fn page(&self, page: usize) -> Option<&Page<T>> {
        // Acquire: pairs with the Release on the entry in `add_page`; receives the page.
        let page = self.entries.get(page)?.page.load(Acquire);
        // SAFETY: a page lives until `Pages::retain`, whose caller has no reference to it.
        unsafe { page.as_ref() }
    }

    #[inline(always)]
    pub(super) fn slot(&self, index: u32) -> Option<&Slot<T>> {
        Some(&self.page(index as usize / PAGE)?.slots[index as usize % PAGE])
    }

    /// Like `slot`, and starts to fetch what is likely to be its node, so that the two cache misses
    /// overlap.
    #[inline(always)]
    pub(super) fn slot_and_prefetch(&self, index: u32) -> Option<&Slot<T>> {
        let guess = self.entries.get(index as usize / PAGE)?.guess.load(Relaxed);
        prefetch(guess.wrapping_add((index as usize % PAGE).wrapping_mul(Node::<T>::SPACING)));
        self.slot(index)
    }

    /// Starts to fetch a page's slots, and what are likely to be its first few nodes.
    pub(super) fn prefetch_page(&self, page: usize, nodes: usize) {
        let Some(Entry { page, guess }) = self.entries.get(page) else { return };
        let (page, guess) = (page.load(Relaxed).addr(), guess.load(Relaxed));
        (0..size_of::<Page<T>>()).step_by(align_of::<Page<T>>()).for_each(|at| prefetch(page + at));
        (0..nodes).for_each(|at| prefetch(guess.wrapping_add(at.wrapping_mul(Node::<T>::SPACING))));
    }

    /// Notes the address of a slot's new node. The middle slot's is right for the most others.
    pub(super) fn note_address(&self, index: u32, address: usize) {
        let (guess, at) = (&self.entries[index as usize / PAGE].guess, index as usize % PAGE);
        if at == PAGE / 2 || guess.load(Relaxed) == 0 {
            guess.store(address.wrapping_sub(at.wrapping_mul(Node::<T>::SPACING)), Relaxed);
        }
    }
}

impl<T> Pages<T> {
    pub(super) fn new() -> Self {
        let empty = Arc::new(Directory { entries: Box::new([]), marks: Box::new([]) });
        Self {
            newest: AtomicPtr::new(Arc::as_ptr(&empty).cast_mut()),
            locked: Mutex::new(Locked { directories: vec![empty], floors: Vec::new() }),
            pages: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn directory(&self) -> &Directory<T> {
        // Acquire: pairs with the Release in `publish`; receives the directory.
        // SAFETY: `directories` keeps it until `retain`, whose caller has no reference to it.
        unsafe { &*self.newest.load(Acquire) }
    }

    fn publish(&self, directory: Directory<T>) -> Arc<Directory<T>> {
        let directory = Arc::new(directory);
        // Release: pairs with the Acquire in `directory`; publishes it, and its pages.
        self.newest.store(Arc::as_ptr(&directory).cast_mut(), Release);
        directory
    }

    /// Makes the page if it is missing. `None` if its group has no generations left.
    pub(super) fn page_or_new(&self, page: usize) -> Option<&Page<T>> {
        self.directory().page(page).or_else(|| self.add_page(page))
    }

    fn add_page(&self, page: usize) -> Option<&Page<T>> {
        let Locked { directories, floors } = &mut *self.locked.lock();
        let floor =
            Some(floors.get(page / GROUP).copied().unwrap_or(0)).filter(|&at| at < u32::MAX)?;
        if page >= self.directory().len() {
            directories
                .push(self.publish(self.directory().resized((page + 1).next_power_of_two())));
        }
        let directory = self.directory();
        if directory.page(page).is_none() {
            let slots = array::from_fn(|_| Slot::new(floor));
            let new = Box::into_raw(Box::new(Page { slots, claimed: AtomicU64::new(0) }));
            // Release: pairs with the Acquire in `Directory::page`; publishes the page.
            directory.entries[page].page.store(new, Release);
        }
        directory.page(page)
    }

    /// Frees the pages that fail the test, and as much of the directories as that allows.
    ///
    /// # Safety
    ///
    /// Nothing else uses the pages meanwhile, and no reference to a page or a directory is used afterwards.
    pub(super) unsafe fn retain(&self, mut keep: impl FnMut(&Page<T>) -> bool) {
        let Locked { directories, floors } = &mut *self.locked.lock();
        let (directory, mut end) = (self.directory(), 0);
        for (number, entry) in directory.entries.iter().enumerate() {
            let Some(page) = directory.page(number) else { continue };
            if keep(page) {
                end = number + 1;
                continue;
            }
            let group = number / GROUP;
            floors.resize(floors.len().max(group + 1), 0);
            floors[group] = page.slots.iter().map(Slot::generation).fold(floors[group], u32::max);
            directory.marks(number).unmark_if(number, || true);
            entry.guess.store(0, Relaxed);
            // SAFETY: the entry owned the page, and the caller rules out any reference to it.
            drop(unsafe { Box::from_raw(entry.page.swap(ptr::null_mut(), Relaxed)) });
        }
        *directories = vec![self.publish(directory.resized(end))];
    }
}

impl<T> Drop for Pages<T> {
    fn drop(&mut self) {
        // SAFETY: as in `directory`.
        let entries = &unsafe { &*load_exclusive(&mut self.newest) }.entries;
        for page in
            entries.iter().map(|entry| entry.page.load(Relaxed)).filter(|page| !page.is_null())
        {
            // SAFETY: as in `retain`.
            drop(unsafe { Box::from_raw(page) });
        }
    }
}
