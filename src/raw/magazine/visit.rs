//! What any thread may do to a magazine.

use super::{GARBAGE, Magazine, SHARED, VISITED, VISITOR, trim_top};
use crate::raw::{Local, Pointer};
use crate::sync::{Acquire, Barrier, MODEL, Relaxed, Release, SeqCst, fence};
use std::{ptr, slice};

/// Keeps a magazine in shared mode. It is no lock: the owner and other visitors carry on.
pub(crate) struct Visit<'a, N> {
    magazine: &'a Magazine<N>,
    /// The magazine's state when the visit began.
    found: usize,
}

impl<N> Magazine<N> {
    /// Afterwards the magazine stays shared at least until its owner has seen a whole countdown.
    /// `own` is the calling thread's magazine, which needs no heavy fence.
    pub(crate) fn visit(&self, own: Option<Local<'_, Self>>) -> Visit<'_, N> {
        let visit = self.announce();
        Self::admit(slice::from_ref(&visit), own);
        visit
    }

    /// Like `visit` for each, with one heavy fence at most.
    pub(crate) fn visit_all<'a>(
        magazines: impl Iterator<Item = &'a Self>,
        own: Option<Local<'_, Self>>,
    ) -> Vec<Visit<'a, N>> {
        let visits: Vec<_> = magazines.map(Self::announce).collect();
        Self::admit(&visits, own);
        visits
    }

    /// The visit must not be used until `admit`.
    fn announce(&self) -> Visit<'_, N> {
        Visit { magazine: self, found: self.state.fetch_add(VISITOR, Relaxed) }
    }

    fn admit(visits: &[Visit<'_, N>], own: Option<Local<'_, Self>>) {
        let is_own = |magazine| own.is_some_and(|own| ptr::eq(own.get(), magazine));
        let private = visits.iter().filter(|v| v.found & SHARED == 0 && !is_own(v.magazine));
        // Pairs with the light fence in `Local::set_len`.
        Barrier::heavy(private.map(|visit| &visit.magazine.barrier));
        // SeqCst: pairs with the fence in `Local::pop_batch`, and with this one in other visitors.
        // Through the `SHARED` flag, those that come later inherit the heavy fence.
        fence(SeqCst);
        for visit in visits.iter().filter(|v| v.found & (SHARED | VISITED) != SHARED | VISITED) {
            visit.magazine.state.fetch_or(SHARED | VISITED, Relaxed);
        }
    }
}

impl<N: Pointer> Visit<'_, N> {
    /// Removes objects one at a time, from the top.
    pub(crate) fn steal(&self) -> impl Iterator<Item = N> {
        // Acquire: pairs with the Release in `Local::set_len`; receives the slots below `len`.
        let len = self.magazine.len.load(Acquire);
        trim_top(&self.magazine.slots[..len]).iter().rev().filter_map(|slot| {
            let empty = |pointer: *mut ()| {
                assert!(!MODEL || pointer != GARBAGE);
                (!pointer.is_null()).then(ptr::null_mut)
            };
            // Acquire: pairs with the Release stores to slots in `Local::push` and
            // `Local::push_batch`; receives the object.
            let pointer = slot.fetch_update(Acquire, Relaxed, empty).ok()?;
            // SAFETY: the slot is below a `len` that was read during this visit, so it holds no
            // garbage, and the owner empties it only by a swap. The exchange took the object.
            Some(unsafe { N::from_raw(pointer) })
        })
    }

    /// Makes the limit zero, and gives what it was. A steal then finds the object of a racing push,
    /// or else the owner finds the limit gone once it has fenced.
    pub(crate) fn revoke_limit(&self) -> usize {
        let limit = self.magazine.limit.swap(0, Relaxed);
        // SeqCst: pairs with the fence that comes before each `Local::is_over_limit`, and with the
        // Release in `Local::raise_limit`; receives a refill's objects.
        fence(SeqCst);
        limit
    }
}

impl<N> Drop for Visit<'_, N> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Local::end_countdown` and `Local::pop_batch`;
        // publishes the emptied slots.
        self.magazine.state.fetch_sub(VISITOR, Release);
    }
}
