//! A stand-in for std's `RwLock`. Loom's allows no nested reads, and orders readers among themselves.
//!
//! This one orders each writer against all earlier and later holders, and nothing else.

use loom::sync::atomic::AtomicUsize;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool as UnseenBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::{Mutex, RwLockReadGuard, RwLockWriteGuard};

pub(crate) struct RwLock<T> {
    /// Invisible to loom, like every std type here.
    inner: std::sync::RwLock<T>,
    /// Touched by every operation, so that loom tries writers in every order with the rest.
    turn: AtomicUsize,
    written: UnseenBool,
    /// A loom mutex for each finished read, to carry the edge to the next writer.
    reads: Mutex<Vec<loom::sync::Mutex<()>>>,
}

pub(crate) struct Guard<'a, T, G> {
    lock: &'a RwLock<T>,
    inner: G,
    leave: fn(&RwLock<T>),
}

impl<T> RwLock<T> {
    pub(crate) fn new(value: T) -> Self {
        let (turn, written) = (AtomicUsize::new(0), UnseenBool::new(false));
        Self { inner: value.into(), turn, written, reads: Mutex::default() }
    }

    /// Loads commute, so readers do not multiply the runs until there has been a writer.
    fn read_turn(&self) {
        if !self.written.load(Relaxed) {
            self.turn.load(Relaxed);
        }
        if self.written.load(Relaxed) {
            self.turn.fetch_add(0, Acquire);
        }
    }

    pub(crate) fn try_read(&self) -> Result<Guard<'_, T, RwLockReadGuard<'_, T>>, ()> {
        self.read_turn();
        let leave = |lock: &Self| {
            lock.read_turn();
            let edge = loom::sync::Mutex::new(());
            drop(edge.lock());
            lock.reads.lock().unwrap().push(edge);
        };
        Ok(Guard { lock: self, inner: self.inner.try_read().map_err(drop)?, leave })
    }

    pub(crate) fn try_write(&self) -> Result<Guard<'_, T, RwLockWriteGuard<'_, T>>, ()> {
        self.written.store(true, Relaxed);
        self.turn.fetch_add(0, Acquire);
        let inner = self.inner.try_write().map_err(drop)?;
        let reads = std::mem::take(&mut *self.reads.lock().unwrap());
        reads.iter().for_each(|edge| drop(edge.lock()));
        Ok(Guard { lock: self, inner, leave: |lock| _ = lock.turn.fetch_add(0, AcqRel) })
    }
}

impl<T, G: Deref<Target = T>> Deref for Guard<'_, T, G> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T, G: DerefMut<Target = T>> DerefMut for Guard<'_, T, G> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

impl<T, G> Drop for Guard<'_, T, G> {
    fn drop(&mut self) {
        // A failed model has taken loom's objects with it.
        if !std::thread::panicking() {
            (self.leave)(self.lock);
        }
    }
}
