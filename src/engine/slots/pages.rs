//! Where slots are: in pages that never move, found through a flat directory.
//!
//! Adding a page locks. A directory that is outgrown is copied, and stays for those still reading it.
//! It lacks only pages whose handles they cannot know of.

use super::marks::{GROUP, Marks};
use super::prefetch::prefetch;
use super::slot::Slot;
use crate::engine::object::cell::{Address, Shape};
use crate::sync::{Acquire, AtomicPtr, AtomicU64, Hint, Mutex, Relaxed, Release};
use crate::sync::{capacity, load_exclusive};
use std::ops::Range;
use std::sync::Arc;
use std::{array, iter, ptr};

/// Slots in a page.
pub(crate) const PAGE: usize = capacity(64, 2);

// A page's word has a bit for each slot.
const _: () = assert!(PAGE <= u64::BITS as usize);

// Aligned, so that a busy slot shares its cache line with no other allocation.
#[repr(C, align(64))]
pub(super) struct Page {
    pub(super) slots: [Slot; PAGE],
    /// A bit for each slot that a node has the claim to, or that has had its last generation.
    /// It is used under the lock of the claims.
    claimed: AtomicU64,
}

impl Page {
    const FULL: u64 = u64::MAX >> (u64::BITS as usize - PAGE);

    /// Claims the first free slot that has a generation left, and gives its place.
    ///
    /// # Safety
    ///
    /// The caller has the lock of the claims.
    pub(super) unsafe fn claim(&self) -> Option<usize> {
        loop {
            let claimed = self.claimed.load(Relaxed);
            if claimed == Self::FULL {
                return None;
            }
            let at = claimed.trailing_ones() as usize;
            // A slot with no generation left gets its bit too, so that it is passed over from now on.
            self.claimed.store(claimed | 1 << at, Relaxed);
            if self.slots[at].generation() < u32::MAX {
                return Some(at);
            }
        }
    }

    /// Says whether the page was full.
    ///
    /// # Safety
    ///
    /// As for `claim`. The node that had this claim will not fill the slot again.
    pub(super) unsafe fn unclaim(&self, at: usize) -> bool {
        self.claimed.fetch_and(!(1 << at), Relaxed) == Self::FULL
    }

    /// Revokes the claims to the slots that own no object. Says whether any claim is left.
    ///
    /// # Safety
    ///
    /// Nothing else uses the page meanwhile.
    pub(super) unsafe fn revoke_unfilled(&self) -> bool {
        let mut claimed = 0;
        for (at, slot) in self.slots.iter().enumerate() {
            if slot.owns_object() {
                claimed |= 1 << at;
            } else {
                // SAFETY: it owns nothing, and no one can be filling it.
                unsafe { slot.clear_address() };
            }
        }
        self.claimed.store(claimed, Relaxed);
        claimed != 0
    }
}

struct Entry {
    /// Null, or from `Box::into_raw`. The newest directory owns it.
    page: AtomicPtr<Page>,
    /// Where the first slot's object would be, if the page's objects lay in order. They tend to: a thread
    /// fills one page from one chunk.
    guess: Hint,
}

pub(super) struct Directory {
    entries: Box<[Entry]>,
    /// One for each `GROUP` of entries, shared with the other directories.
    marks: Box<[Arc<Marks>]>,
    cell: Shape,
}

pub(super) struct Pages {
    /// The last of `directories`.
    newest: AtomicPtr<Directory>,
    locked: Mutex<Locked>,
}

struct Locked {
    directories: Vec<Arc<Directory>>,
    /// By group, the highest generation in any page that has been freed. New pages start there, which
    /// keeps the old handles stale.
    floors: Vec<u32>,
}

impl Directory {
    /// A copy with room for so many pages. The caller has the lock.
    fn resized(&self, pages: usize) -> Self {
        let entry = |(page, guess)| Entry { page: AtomicPtr::new(page), guess: Hint::new(guess) };
        let old = self.entries.iter().map(|old| (old.page.load(Relaxed), old.guess.load(Relaxed)));
        let marks = self.marks.iter().cloned().chain(iter::repeat_with(|| Arc::new(Marks::new())));
        Self {
            entries: old.chain(iter::repeat((ptr::null_mut(), 0))).take(pages).map(entry).collect(),
            marks: marks.take(pages.div_ceil(GROUP)).collect(),
            cell: self.cell,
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
    pub(super) fn page(&self, page: usize) -> Option<&Page> {
        // Acquire: pairs with the Release on the entry in `add_page`; receives the page.
        let page = self.entries.get(page)?.page.load(Acquire);
        // SAFETY: a page lives until `Pages::retain`, whose caller has no reference to it.
        unsafe { page.as_ref() }
    }

    #[inline(always)]
    pub(super) fn slot(&self, index: u32) -> Option<&Slot> {
        Some(&self.page(index as usize / PAGE)?.slots[index as usize % PAGE])
    }

    /// Like `slot`, and starts to fetch what is likely to be its object, so that the two cache misses
    /// overlap.
    #[inline(always)]
    pub(super) fn slot_and_prefetch(&self, index: u32) -> Option<&Slot> {
        let guess = self.entries.get(index as usize / PAGE)?.guess.load(Relaxed);
        prefetch(guess.wrapping_add(self.span_of(index as usize % PAGE)));
        self.slot(index)
    }

    /// Starts to fetch a page's slots, and what are likely to be its first few objects.
    pub(super) fn prefetch_page(&self, page: usize, objects: usize) {
        let Some(Entry { page, guess }) = self.entries.get(page) else { return };
        let (page, guess) = (page.load(Relaxed).addr(), guess.load(Relaxed));
        for line in (0..size_of::<Page>()).step_by(align_of::<Page>()) {
            prefetch(page + line);
        }
        for at in 0..objects {
            prefetch(guess.wrapping_add(self.span_of(at)));
        }
    }

    /// Notes the address of a slot's new node. The middle slot's is right for the most others.
    pub(super) fn note_address(&self, index: u32, node: Address) {
        let (guess, at) = (&self.entries[index as usize / PAGE].guess, index as usize % PAGE);
        if at == PAGE / 2 || guess.load(Relaxed) == 0 {
            let value = node.addr().get() - self.cell.header_offset();
            guess.store(value.wrapping_sub(self.span_of(at)), Relaxed);
        }
    }

    /// The bytes of so many cells.
    #[inline(always)]
    fn span_of(&self, cells: usize) -> usize {
        cells.wrapping_mul(self.cell.size())
    }

    #[inline(always)]
    pub(super) fn cell(&self) -> Shape {
        self.cell
    }
}

impl Pages {
    pub(super) fn new(cell: Shape) -> Self {
        let empty = Arc::new(Directory { entries: Box::new([]), marks: Box::new([]), cell });
        Self {
            newest: AtomicPtr::new(Arc::as_ptr(&empty).cast_mut()),
            locked: Mutex::new(Locked { directories: vec![empty], floors: Vec::new() }),
        }
    }

    #[inline(always)]
    pub(super) fn directory(&self) -> &Directory {
        // Acquire: pairs with the Release in `publish`; receives the directory.
        // SAFETY: `directories` keeps it until `retain`, whose caller has no reference to it.
        unsafe { &*self.newest.load(Acquire) }
    }

    /// Makes the directory the newest. `directories` is the list under the lock.
    fn publish(&self, directories: &mut Vec<Arc<Directory>>, directory: Directory) {
        let directory = Arc::new(directory);
        // Release: pairs with the Acquire in `directory`; publishes it, and its pages.
        self.newest.store(Arc::as_ptr(&directory).cast_mut(), Release);
        directories.push(directory);
    }

    /// Makes the page if it is missing. `None` if its group has no generations left.
    pub(super) fn page_or_new(&self, page: usize) -> Option<&Page> {
        self.directory().page(page).or_else(|| self.add_page(page))
    }

    fn add_page(&self, page: usize) -> Option<&Page> {
        let Locked { directories, floors } = &mut *self.locked.lock();
        let floor = floors.get(page / GROUP).copied().unwrap_or(0);
        if floor == u32::MAX {
            return None;
        }
        if page >= self.directory().len() {
            self.publish(directories, self.directory().resized((page + 1).next_power_of_two()));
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
    pub(super) unsafe fn retain(&self, mut keep: impl FnMut(&Page) -> bool) {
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
        let shorter = directory.resized(end);
        *directories = Vec::new();
        self.publish(directories, shorter);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: as in `directory`.
        let entries = &unsafe { &*load_exclusive(&mut self.newest) }.entries;
        for entry in entries {
            let page = entry.page.load(Relaxed);
            if !page.is_null() {
                // SAFETY: as in `retain`.
                drop(unsafe { Box::from_raw(page) });
            }
        }
    }
}
