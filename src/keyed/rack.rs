//! One thread's magazines, one for each key that is hot on that thread.
//!
//! Here and up to the index, `K` is whatever stands for a key, told from others by its address, and
//! `N` is an object.

use crate::raw::{Held, Latch};
use crate::sync::{Arc, capacity};
use hashbrown::HashTable;
use std::ptr;

/// The most magazines in a rack. It bounds what a pass over them costs, and what keys that were
/// chosen to collide under the quick hash can.
const MAGAZINES: usize = capacity(1024, 1);

// Aligned so that no two threads' racks share a pair of cache lines.
#[repr(align(128))]
pub(super) struct Rack<K, N>(Latch<Magazines<K, N>>);

pub(super) struct Magazines<K, N>(HashTable<Magazine<K, N>>);

pub(super) struct Magazine<K, N> {
    key: Arc<K>,
    quick_hash: u64,
    /// It accepts only objects of this generation of its key.
    generation: u32,
    /// Set by each take and return, and cleared by whoever asks.
    pub(super) used: bool,
    /// The newest is last.
    objects: Vec<N>,
    /// How many objects it may hold.
    pub(super) places: usize,
    /// How many objects have lain here untouched since an eviction last passed it over.
    pub(super) untouched: usize,
}

impl<K, N> Rack<K, N> {
    pub(super) fn new() -> Self {
        Self(Latch::new(Magazines(HashTable::new())))
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Held<'_, Magazines<K, N>> {
        self.0.lock()
    }

    /// `None` if the rack's holder seems to have been paused.
    pub(super) fn lock_soon(&self) -> Option<Held<'_, Magazines<K, N>>> {
        self.0.lock_soon()
    }
}

impl<K, N> Magazines<K, N> {
    #[inline(always)]
    pub(super) fn take(&mut self, quick_hash: u64, is_key: impl Fn(&K) -> bool) -> Option<N> {
        let magazine = self.0.find_mut(quick_hash, |magazine| is_key(&magazine.key))?;
        magazine.used = true;
        magazine.pop()
    }

    #[inline(always)]
    pub(super) fn of(&mut self, quick_hash: u64, key: *const K) -> Option<&mut Magazine<K, N>> {
        self.0.find_mut(quick_hash, |magazine| ptr::eq(&*magazine.key, key))
    }

    /// Adds a magazine with one place, unless the rack is full.
    pub(super) fn add(&mut self, quick_hash: u64, key: &Arc<K>, generation: u32) -> bool {
        let fits = self.0.len() < MAGAZINES;
        if fits {
            let (key, objects) = (Arc::clone(key), Vec::with_capacity(1));
            let (used, places, untouched) = (true, 1, 0);
            let new = Magazine { key, quick_hash, generation, used, objects, places, untouched };
            self.0.insert_unique(quick_hash, new, |magazine| magazine.quick_hash);
        }
        fits
    }

    /// The magazine must be empty.
    pub(super) fn remove(&mut self, quick_hash: u64, key: &K) {
        let entry = self.0.find_entry(quick_hash, |magazine| ptr::eq(&*magazine.key, key));
        entry.ok().expect("the rack has the magazine").remove();
        if is_sparse(self.0.len(), self.0.capacity()) {
            self.0.shrink_to(2 * self.0.len(), |magazine| magazine.quick_hash);
        }
    }
}

/// Whether a collection has kept the room of a burst that is over.
pub(super) fn is_sparse(len: usize, capacity: usize) -> bool {
    capacity > 8 + 8 * len
}

impl<K, N> Magazine<K, N> {
    pub(super) fn len(&self) -> usize {
        self.objects.len()
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<N> {
        let object = self.objects.pop()?;
        self.untouched = self.untouched.min(self.objects.len());
        Some(object)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, object: N, generation: u32) -> Result<(), N> {
        if self.objects.len() >= self.places || generation != self.generation {
            return Err(object);
        }
        self.used = true;
        self.objects.push(object);
        Ok(())
    }

    /// Removes an object together with its place.
    pub(super) fn steal(&mut self) -> Option<N> {
        let object = self.pop()?;
        self.places -= 1;
        if is_sparse(self.objects.len(), self.objects.capacity()) {
            self.objects.shrink_to(2 * self.objects.len());
        }
        Some(object)
    }

    /// Removes all objects, the oldest first, and all places.
    pub(super) fn unload(&mut self) -> Vec<N> {
        (self.places, self.untouched) = (0, 0);
        std::mem::take(&mut self.objects)
    }
}
