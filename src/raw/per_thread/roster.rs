//! The list of all threads' values, which is read without a lock.
//!
//! An entry that is taken off the list keeps its link, so a scan that stands on it can go on. It
//! is freed once a prune finds no scan in progress.

use super::directory::{Directory, Tables};
use crate::raw::thread_id::Id;
use crate::sync::{AcqRel, Acquire, AtomicPtr, AtomicUsize, Hint, Mutex, Relaxed, Release};
use crate::sync::{load_exclusive, load_own_pointer};
use std::iter;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

// Aligned so that no two threads' values share a pair of cache lines.
#[repr(C, align(128))]
pub(super) struct Entry<V> {
    pub(super) value: V,
    id: Id,
    next: AtomicPtr<Self>,
}

// Aligned because each scan writes to it.
#[repr(align(64))]
pub(super) struct Roster<V> {
    /// Each link is null or from a leaked `Box`, and is written under the `changes` lock.
    first: AtomicPtr<Entry<V>>,
    scans: AtomicUsize,
    /// The count of thread exits at the last prune that left nothing to do.
    pruned_at: Hint,
    changes: Mutex<Changes<V>>,
    /// Gives the bounds of `OnceLock`: any thread may make a value, share it or drop it.
    bounds: PhantomData<std::sync::OnceLock<Box<V>>>,
}

struct Changes<V> {
    tables: Tables,
    /// Off the list, and perhaps still in a scan's sight.
    removed: Vec<Removed<V>>,
}

/// Owns an entry. Unlike a `Box`, it allows references from elsewhere until it drops.
struct Removed<V>(*mut Entry<V>);

// SAFETY: it stands for a `Box<Entry<V>>`.
unsafe impl<V: Send> Send for Removed<V> {}

impl<V> Drop for Removed<V> {
    fn drop(&mut self) {
        // SAFETY: the pointer is from a leaked `Box`, and is dropped only once no scan can see it.
        let mut entry = unsafe { Box::from_raw(self.0) };
        // This has loom check that claim.
        load_exclusive(&mut entry.next);
    }
}

impl<V> Roster<V> {
    pub(super) fn new(exits: usize) -> Self {
        Self {
            first: AtomicPtr::new(ptr::null_mut()),
            scans: AtomicUsize::new(0),
            pruned_at: Hint::new(exits),
            changes: Mutex::new(Changes { tables: Tables::default(), removed: Vec::new() }),
            bounds: PhantomData,
        }
    }

    /// # Safety
    ///
    /// While it uses the entries, the caller holds the `changes` lock or is counted in `scans`.
    unsafe fn entries(&self) -> impl Iterator<Item = (&Entry<V>, NonNull<Entry<V>>)> + Clone {
        let follow = |link: &AtomicPtr<Entry<V>>| {
            // Acquire: pairs with the Release in `link`; receives the entry.
            let pointer = NonNull::new(link.load(Acquire))?;
            // SAFETY: entries are freed only under the lock, and while there is no scan.
            Some((unsafe { pointer.as_ref() }, pointer))
        };
        iter::successors(follow(&self.first), move |(entry, _)| follow(&entry.next))
    }

    fn link(link: &AtomicPtr<Entry<V>>, entry: *mut Entry<V>) {
        // Release: pairs with the Acquire in `entries`; publishes the entry.
        link.store(entry, Release);
    }

    /// Adds a value for an id that this thread holds and that has none, unless the lock is taken.
    pub(super) fn try_add(&self, directory: &Directory, id: Id, make: impl FnOnce() -> V) {
        let Some(mut changes) = self.changes.try_lock() else { return };
        let next = AtomicPtr::new(load_own_pointer(&self.first));
        let entry = NonNull::from(Box::leak(Box::new(Entry { value: make(), id, next })));
        // SAFETY: this holds the lock.
        let others = unsafe { self.entries() }.map(|(other, at)| (other.id.name(), at.cast()));
        directory.insert(&mut changes.tables, (id.name(), entry.cast()), others);
        Self::link(&self.first, entry.as_ptr());
    }

    #[inline]
    pub(super) fn exits_since_pruned(&self, exits: usize) -> usize {
        exits.wrapping_sub(self.pruned_at.load(Relaxed))
    }

    /// Removes each entry whose id is free and that `vacate` agrees to, unless the lock is taken.
    /// It holds the id meanwhile.
    #[cold]
    pub(super) fn try_prune(&self, exits: usize, mut vacate: impl FnMut(&V) -> bool) {
        let Some(mut changes) = self.changes.try_lock() else { return };
        let (mut link, mut done) = (&self.first, true);
        // SAFETY: this holds the lock, and frees nothing until the loop is over.
        for (entry, pointer) in unsafe { self.entries() } {
            let hold = entry.id.try_hold();
            if hold.is_some() && vacate(&entry.value) {
                changes.tables.remove(entry.id.name());
                Self::link(link, load_own_pointer(&entry.next));
                changes.removed.push(Removed(pointer.as_ptr()));
            } else {
                done &= hold.is_none();
                link = &entry.next;
            }
        }
        // Acquire: pairs with the Release in `Scan::drop`; earlier scans are done with the entries.
        // Release: pairs with the Acquire in `Scan::new`; later scans see the new links.
        if changes.removed.is_empty() || self.scans.fetch_add(0, AcqRel) == 0 {
            changes.removed = Vec::new();
            if done {
                self.pruned_at.store(exits, Relaxed);
            }
        }
    }
}

impl<V> Drop for Roster<V> {
    fn drop(&mut self) {
        let mut next = load_exclusive(&mut self.first);
        while !next.is_null() {
            // SAFETY: the list owns its entries, and no borrow outlives `self`.
            next = load_exclusive(&mut unsafe { Box::from_raw(next) }.next);
        }
    }
}

/// Keeps alive every value that it reaches. It holds up nothing but their freeing.
pub(crate) struct Scan<'a, V>(Option<&'a Roster<V>>);

impl<'a, V> Scan<'a, V> {
    pub(super) fn new(roster: Option<&'a Roster<V>>) -> Self {
        // Acquire: pairs with the Release in `Roster::try_prune`; receives the new links.
        Self(roster.inspect(|roster| _ = roster.scans.fetch_add(1, Acquire)))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &V> {
        // SAFETY: `scans` counts `self`, which the items borrow.
        let entries = self.0.into_iter().flat_map(|roster| unsafe { roster.entries() });
        entries.map(|(entry, _)| &entry.value)
    }
}

impl<V> Drop for Scan<'_, V> {
    fn drop(&mut self) {
        if let Some(roster) = self.0 {
            // Release: pairs with the Acquire in `Roster::try_prune`; this is done with the entries.
            roster.scans.fetch_sub(1, Release);
        }
    }
}
