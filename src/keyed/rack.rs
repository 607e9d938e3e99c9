//! One thread's table of magazines, one for each key that is hot on that thread.
//!
//! No other thread needs the table but to remove an entry, and none waits to do that.

use super::latch::Latch;
use crate::sync::{Arc, Relaxed, capacity};
use hashbrown::HashTable;
use std::ptr;
use std::sync::atomic::AtomicBool;

/// The most magazines in a rack. It bounds what a pass over them costs, and what keys that were
/// chosen to collide under the quick hash can.
const MAGAZINES: usize = capacity(1024, 1);

// Aligned so that no two threads' racks share a pair of cache lines.
#[repr(align(128))]
pub(super) struct Rack<M> {
    /// Each with its key's quick hash.
    table: Latch<HashTable<(u64, Arc<M>)>>,
    // These two only decide when to tidy, so they are std's atomics under loom too.
    has_leftovers: AtomicBool,
    is_abandoned: AtomicBool,
}

/// Whether a collection has kept the room of a burst that is over.
pub(super) fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity > 8 + 8 * len
}

impl<M> Rack<M> {
    pub(super) fn new() -> Self {
        let [has_leftovers, is_abandoned] = [false; 2].map(AtomicBool::new);
        Self { table: Latch::new(HashTable::new()), has_leftovers, is_abandoned }
    }

    /// The first thing that `f` gives for a magazine with that hash.
    #[inline(always)]
    pub(super) fn find<R>(&self, hash: u64, f: impl Fn(&Arc<M>) -> Option<R>) -> Option<R> {
        let table = self.table.lock();
        table.iter_hash(hash).filter(|entry| entry.0 == hash).find_map(|entry| f(&entry.1))
    }

    /// Adds a magazine, unless the rack is full.
    pub(super) fn add(
        &self,
        hash: u64,
        make: impl FnOnce() -> M,
        is_withdrawn: impl Fn(&M) -> bool,
    ) -> Option<Arc<M>> {
        let mut table = self.table.lock();
        if self.has_leftovers.swap(false, Relaxed) {
            table.retain(|entry| !is_withdrawn(&entry.1));
        }
        let magazine = (table.len() < MAGAZINES).then(|| Arc::new(make()))?;
        table.insert_unique(hash, (hash, Arc::clone(&magazine)), |entry| entry.0);
        Some(magazine)
    }

    /// For a magazine that has been withdrawn. If the owner is paused in the table, its next `add`
    /// does this.
    pub(super) fn remove(&self, hash: u64, magazine: &M) {
        let Some(mut table) = self.table.lock_soon() else {
            return self.has_leftovers.store(true, Relaxed);
        };
        if let Ok(entry) = table.find_entry(hash, |entry| ptr::eq(&*entry.1, magazine)) {
            entry.remove();
        }
        if is_sparse(table.len(), table.capacity()) {
            let room = 2 * table.len();
            table.shrink_to(room, |entry| entry.0);
        }
    }

    /// Its thread has gone.
    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}
