//! A thread's stack of idle objects, which any thread can steal from.
//!
//! ```text
//!           0       1       2       3      len
//! slots: [ ptr  | null  | ptr   | ptr   | garbage ...
//!                 stolen          top
//! ```
//!
//! Only the owner fills slots and moves `len`. Any other access is a [`Visit`], which may empty
//! slots below `len`. A magazine is in one of two modes:
//!
//! - **Shared.** Owner and visitors empty a slot by an atomic read-modify-write, and one wins.
//! - **Private.** The owner uses plain loads and stores. It stores `len`, passes the light fence,
//!   and then checks that `state` is still private. A visitor changes `state`, passes the heavy
//!   fence, and then reads `len`. So either the owner sees the visitor and acts as in shared mode,
//!   or the visitor sees the new `len` and keeps off the slots that the owner is emptying.
//!
//! A magazine starts shared. Where there is a heavy fence, its owner makes it private after a
//! countdown with no visit, so that fence is rare however often threads steal. Neither side ever
//! waits for the other.
//!
//! Dropping a magazine leaks what is in it. A pool's objects keep its magazines alive.

mod batch;
mod owner;
mod visit;

pub(crate) use batch::{BATCH, Batch};
pub(crate) use visit::Visit;

use crate::sync::{
    AtomicBool, AtomicPtr, AtomicUsize, Barrier, Relaxed, capacity, check_exclusive,
};
use std::marker::PhantomData;
use std::{array, ptr};

pub(crate) const SLOTS: usize = capacity(192, 2);

/// How many objects must arrive in shared mode, with no visit, to end that mode.
const COUNTDOWN: usize = capacity(1024, 2);

// `state` is zero, or these flags plus a count of the visitors present.
const PRIVATE: usize = 0;
/// The owner has stopped using plain loads: a visitor needs no heavy fence.
const SHARED: usize = 1;
/// There has been a visit during this countdown.
const VISITED: usize = 2;
const VISITOR: usize = 4;

/// A model marks the pointers that private pops leave behind, to check that no steal meets one.
const GARBAGE: *mut () = ptr::dangling_mut();

/// The mode in which an operation of the owner's ran.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// No visit had begun, and any later one will see what the operation did.
    Private,
    Shared,
}

#[repr(C)]
pub(crate) struct Magazine<N> {
    /// Written by the owner. Never above `SLOTS`.
    len: AtomicUsize,
    /// How many slots the owner may fill. It raises this, never above `SLOTS`; a visitor may make it
    /// zero.
    limit: AtomicUsize,
    /// Changed by visitors. Only the owner brings it back to `PRIVATE`.
    state: AtomicUsize,
    /// Only the owner uses it.
    countdown: AtomicUsize,
    /// Belongs to `engine::pin`. It is here for its place on the owner's cache line.
    pub(crate) pinned: AtomicBool,
    barrier: Barrier,
    /// Below `len`, each is null or owns a pointer from `Pointer::into_raw`.
    slots: [AtomicPtr<()>; SLOTS],
    /// Gives the bounds of a mutex: objects pass between threads, and are never shared.
    bounds: PhantomData<std::sync::Mutex<N>>,
}

impl<N> Magazine<N> {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            len: AtomicUsize::new(0),
            limit: AtomicUsize::new(limit.min(SLOTS)),
            state: AtomicUsize::new(SHARED),
            countdown: AtomicUsize::new(COUNTDOWN),
            pinned: AtomicBool::new(false),
            barrier: Barrier::new(),
            slots: array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            bounds: PhantomData,
        }
    }

    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// One item for each object, read without a visit. It is exact if the magazine is quiet.
    fn peek(&self) -> impl Iterator<Item = ()> {
        let slots = trim_top(&self.slots[..self.len.load(Relaxed)]).iter().rev();
        slots.filter(|slot| !slot.load(Relaxed).is_null()).map(drop)
    }

    /// Exact if the magazine is quiet.
    pub(crate) fn count(&self) -> usize {
        self.peek().count()
    }

    /// Exact if the magazine is quiet.
    pub(crate) fn is_empty(&self) -> bool {
        self.peek().next().is_none()
    }
}

impl<N> Drop for Magazine<N> {
    fn drop(&mut self) {
        check_exclusive(&mut self.limit);
        check_exclusive(&mut self.state);
    }
}

/// Drops most of the nulls that steals leave at the top, several times faster than a search would
/// pass them.
fn trim_top(mut slots: &[AtomicPtr<()>]) -> &[AtomicPtr<()>] {
    while let Some((below, top)) = slots.split_last_chunk::<16>()
        && top.iter().fold(0, |bits, slot| bits | slot.load(Relaxed).addr()) == 0
    {
        slots = below;
    }
    slots
}
