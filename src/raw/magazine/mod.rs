//! A thread's stack of idle objects, which any thread can steal from.
//!
//! ```text
//!           0       1       2       3      len
//! slots: [ ptr  | null  | ptr   | ptr   | garbage ...
//!          stale  stolen          top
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
//! A magazine starts shared. Its owner makes it private after a long spell with no visit, so the
//! heavy fence is rare however often threads steal. Neither side ever waits for the other.
//!
//! Dropping a magazine leaks what is in it. A pool's objects keep its magazines alive.

mod batch;
mod depth;
mod owner;
mod visit;

pub(crate) use batch::{BATCH, Batch};
pub(crate) use depth::SLOTS;
pub(crate) use visit::{Visit, Which};

use super::OnceBox;
use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Barrier, Relaxed, capacity, load_own, thread};
use depth::{DeepSlots, empty_slots};
use std::marker::PhantomData;
use std::ptr;

/// How many operations in shared mode make one spell. A spell with no visit ends that mode.
const SPELL: usize = capacity(1024, 2);

// `state` is zero, or these flags plus a count of the visitors present.
const PRIVATE: usize = 0;
/// The owner has stopped using plain loads: a visitor needs no heavy fence.
const SHARED: usize = 1;
/// There has been a visit during this spell.
const VISITED: usize = 2;
const VISITOR: usize = 4;

// Tags in the low bits of a slot's pointer.
/// The object has not been taken since a sweep marked it.
const STALE: usize = 1;
/// A visitor has the object, and means to put it back. To everyone else the slot is empty.
const HELD: usize = 2;

/// The mode in which an operation of the owner's ran.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// No visit had begun, and any later one will see what the operation did.
    Private,
    Shared,
}

// Aligned so that no two threads' magazines share a pair of cache lines.
#[repr(C, align(128))]
pub(crate) struct Magazine<N> {
    /// Written by the owner.
    len: AtomicUsize,
    /// How many of `slots()` the owner may fill. Only the owner uses it.
    limit: AtomicUsize,
    /// The first of `slots()`, once `limit` has been above zero. Only the owner uses it.
    bottom: AtomicPtr<AtomicPtr<N>>,
    /// Changed by visitors. Only the owner brings it back to `PRIVATE`.
    state: AtomicUsize,
    /// Operations left in this spell. Only the owner uses it.
    spell: AtomicUsize,
    /// Set to one by the owner while it needs the magazine's memory to stay alive.
    pinned: AtomicUsize,
    barrier: Barrier,
    shallow: [AtomicPtr<N>; SLOTS],
    /// Replaces `shallow` for good. The owner sets it while `len` is zero.
    deep: OnceBox<DeepSlots<N>>,
    /// Batches that have left and arrived since the owner last noticed a visit. Only it uses them.
    spills: AtomicUsize,
    refills: AtomicUsize,
    /// Gives the bounds of a mutex: objects pass between threads, and are never shared.
    bounds: PhantomData<std::sync::Mutex<Box<N>>>,
}

impl<N> Magazine<N> {
    /// Its limit is zero.
    pub(crate) fn new() -> Self {
        const { assert!(align_of::<N>() > (STALE | HELD), "the tags need two spare bits") };
        Self {
            len: AtomicUsize::new(0),
            limit: AtomicUsize::new(0),
            bottom: AtomicPtr::new(ptr::null_mut()),
            state: AtomicUsize::new(SHARED),
            spell: AtomicUsize::new(SPELL),
            pinned: AtomicUsize::new(0),
            barrier: Barrier::new(),
            shallow: empty_slots(),
            deep: OnceBox::new(),
            spills: AtomicUsize::new(0),
            refills: AtomicUsize::new(0),
            bounds: PhantomData,
        }
    }

    /// One item for each such object, read without a visit. It is exact if the magazine is quiet.
    pub(crate) fn peek(&self, which: Which) -> impl Iterator<Item = ()> {
        let (len, slots) = (self.len.load(Relaxed), self.slots());
        let slots = trim_top(&slots[..len.min(slots.len())]).iter().rev();
        slots.filter(move |slot| which.is_in(slot.load(Relaxed))).map(drop)
    }

    /// Waits for the owner to end a pin. No user code runs during one.
    pub(crate) fn wait_until_unpinned(&self) {
        // Acquire: pairs with the Release in `Pin::end`; the owner is done with this memory.
        while self.pinned.load(Acquire) != 0 {
            thread::yield_now();
        }
    }
}

impl<N> Drop for Magazine<N> {
    fn drop(&mut self) {
        debug_assert!(thread::panicking() || load_own(&self.pinned) == 0, "freed while pinned");
    }
}

/// Drops most of the nulls that steals leave at the top, several times faster than a search would
/// pass them.
fn trim_top<N>(mut slots: &[AtomicPtr<N>]) -> &[AtomicPtr<N>] {
    while let Some((below, top)) = slots.split_last_chunk::<{ capacity(16, 3) }>()
        && top.iter().fold(0, |bits, slot| bits | slot.load(Relaxed).addr()) == 0
    {
        slots = below;
    }
    slots
}

#[inline]
fn holds_object<N>(slot: *mut N) -> bool {
    !slot.is_null() && slot.addr() & HELD == 0
}

#[inline]
fn untagged<N>(slot: *mut N) -> *mut N {
    slot.map_addr(|address| address & !STALE)
}
