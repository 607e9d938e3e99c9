//! One thread's idle objects of one key.
//!
//! Each has a latch of its own, so a thread that is paused in a take holds up only that magazine.
//!
//! Here and up to the index, `K` is whatever stands for a key, told from others by its address, and
//! `N` is an object.

use super::latch::{Held, Latch};
use super::rack::{Rack, is_sparse};
use crate::sync::{Arc, Hint, Relaxed};
use std::mem;
use std::ops::{Deref, DerefMut};

pub(super) type KeyRack<K, N> = Rack<Magazine<K, N>>;

type Owners<K, N> = (Arc<K>, Arc<KeyRack<K, N>>);

/// How hard to try for a magazine whose holder has been paused.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Search {
    /// Pass it over.
    Quick,
    /// Wait, if it has an object.
    Patient,
    /// Wait.
    Exact,
}

// Aligned so that no two threads' magazines share a cache line.
#[repr(align(64))]
pub(super) struct Magazine<K, N> {
    /// As the last holder left it.
    len: Hint,
    stack: Latch<Stack<K, N>>,
}

pub(super) struct Stack<K, N> {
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
    /// `None` once it has been withdrawn. Objects in use may still refer to it.
    owners: Option<Owners<K, N>>,
}

/// A magazine's latch, held. Its release is the last access to the magazine.
pub(super) struct Open<'a, K, N>(Held<'a, Stack<K, N>>, &'a Hint);

impl<K, N> Magazine<K, N> {
    /// It has one place.
    pub(super) fn new(key: &Arc<K>, generation: u32, rack: &Arc<KeyRack<K, N>>) -> Self {
        let (objects, owners) = (Vec::with_capacity(1), Some((Arc::clone(key), Arc::clone(rack))));
        let stack = Stack { generation, used: true, objects, places: 1, untouched: 0, owners };
        Self { len: Hint::new(0), stack: Latch::new(stack) }
    }

    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn lock(&self) -> Open<'_, K, N> {
        Open(self.stack.lock(), &self.len)
    }

    pub(super) fn lock_by(&self, search: Search) -> Option<Open<'_, K, N>> {
        if search == Search::Exact || (search == Search::Patient && self.len() > 0) {
            return Some(self.lock());
        }
        Some(Open(self.stack.lock_soon()?, &self.len))
    }
}

impl<K, N> Stack<K, N> {
    pub(super) fn len(&self) -> usize {
        self.objects.len()
    }

    /// `None` once it has been withdrawn.
    #[inline(always)]
    pub(super) fn key(&self) -> Option<&K> {
        self.owners.as_ref().map(|(key, _)| &**key)
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.owners.as_ref().is_some_and(|(_, rack)| rack.is_abandoned())
    }

    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<N> {
        self.used = true;
        self.pop()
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
        mem::take(&mut self.objects)
    }

    /// Unloads it for good. Also gives the rack that has it.
    pub(super) fn withdraw(&mut self) -> (Vec<N>, Arc<KeyRack<K, N>>) {
        (self.unload(), self.owners.take().expect("a magazine is withdrawn once").1)
    }
}

impl<K, N> Deref for Open<'_, K, N> {
    type Target = Stack<K, N>;

    #[inline(always)]
    fn deref(&self) -> &Stack<K, N> {
        &self.0
    }
}

impl<K, N> DerefMut for Open<'_, K, N> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Stack<K, N> {
        &mut self.0
    }
}

impl<K, N> Drop for Open<'_, K, N> {
    #[inline(always)]
    fn drop(&mut self) {
        self.1.store(self.0.len(), Relaxed);
    }
}
