//! What any thread may do to a magazine.

use super::{HELD, Magazine, SHARED, STALE, VISITED, VISITOR, holds_object, trim_top, untagged};
use crate::sync::{Acquire, AtomicPtr, Relaxed, Release};
use std::ptr;

/// Keeps a magazine in shared mode, and reaches the slots that were in use when it began. It is no
/// lock: the owner and other visitors carry on.
pub(crate) struct Visit<'a, N> {
    magazine: &'a Magazine<N>,
    slots: &'a [AtomicPtr<N>],
}

/// The objects that a removal is after.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Which {
    Any,
    Stale,
    Fresh,
}

impl Which {
    pub(super) fn is_in<N>(self, slot: *mut N) -> bool {
        let stale = slot.addr() & STALE != 0;
        holds_object(slot) && (self == Self::Any || stale == (self == Self::Stale))
    }
}

impl<N> Magazine<N> {
    /// Afterwards the magazine stays shared at least until its owner has seen a whole spell end.
    pub(crate) fn visit(&self) -> Visit<'_, N> {
        // Acquire: pairs with the Release below; inherits an earlier visitor's heavy fence.
        let state = self.state.fetch_add(VISITOR, Acquire);
        if state & SHARED == 0 {
            // Pairs with the light fence in `Local::set_len`.
            self.barrier.heavy();
        }
        if state & (SHARED | VISITED) != SHARED | VISITED {
            // Release: pairs with the Acquire above; publishes that the heavy fence is done.
            self.state.fetch_or(SHARED | VISITED, Release);
        }
        // Acquire: pairs with the Release in `Local::set_len`; receives `deep` and the slots below
        // `len`.
        let len = self.len.load(Acquire);
        Visit { magazine: self, slots: trim_top(&self.slots()[..len]) }
    }
}

impl<N> Visit<'_, N> {
    /// Takes the slot's object, leaving `leave(pointer)`. Also gives the pointer as it was tagged.
    fn claim(
        slot: &AtomicPtr<N>,
        which: Which,
        leave: impl Fn(*mut N) -> *mut N,
    ) -> Option<(Box<N>, *mut N)> {
        // Acquire: pairs with the Release stores to slots in `Local::push`, `Local::push_batch`
        // and `Visit::inspect`; receives the object.
        let found =
            slot.fetch_update(Acquire, Relaxed, |p| which.is_in(p).then(|| leave(p))).ok()?;
        // SAFETY: the slot is below a `len` that was read during this visit, so it holds no
        // garbage, and the owner empties it only by a swap. The exchange took the slot's ownership.
        Some((unsafe { Box::from_raw(untagged(found)) }, found))
    }

    /// Removes objects one at a time from the top, which leaves the coldest to expire.
    pub(crate) fn steal(&self, which: Which) -> impl Iterator<Item = Box<N>> {
        let claim = move |slot| Some(Self::claim(slot, which, |_| ptr::null_mut())?.0);
        self.slots.iter().rev().filter_map(claim)
    }

    /// Marks every object as stale. A take clears the mark.
    pub(crate) fn mark(&self) {
        for slot in self.slots {
            let marked = |p: *mut N| holds_object(p).then(|| p.map_addr(|a| a | STALE));
            let _ = slot.fetch_update(Relaxed, Relaxed, marked);
        }
    }

    /// Lends each object in turn to `keep`, which must not panic, and puts it back if that says
    /// true. `done` gets the verdict, and the object unless it is back in its slot.
    pub(crate) fn inspect(
        &self,
        mut keep: impl FnMut(&N) -> bool,
        mut done: impl FnMut(bool, Option<Box<N>>),
    ) {
        let held = |pointer: *mut N| pointer.map_addr(|address| address | HELD);
        for slot in self.slots {
            let Some((object, found)) = Self::claim(slot, Which::Any, held) else { continue };
            let kept = keep(&object);
            let pointer = Box::into_raw(object);
            let tagged = pointer.map_addr(|address| address | (found.addr() & STALE));
            let restored = if kept { tagged } else { ptr::null_mut() };
            // This fails if the owner has popped the slot. No one else can store `held(found)`.
            // Release: pairs with the Acquire in `Local::claim` and `Visit::claim`; `keep` is done.
            let in_place = slot.compare_exchange(held(found), restored, Release, Relaxed).is_ok();
            // SAFETY: the pointer came from `Box::into_raw` above, and the slot did not get it.
            done(kept, (!(kept && in_place)).then(|| unsafe { Box::from_raw(pointer) }));
        }
    }
}

impl<N> Drop for Visit<'_, N> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Local::end_spell`; publishes the emptied slots.
        self.magazine.state.fetch_sub(VISITOR, Release);
    }
}
