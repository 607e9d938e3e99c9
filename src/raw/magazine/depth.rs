//! How many slots a magazine has, and how many of them its owner may fill.
//!
//! A thread that holds more than `SLOTS` objects at a time spills batches only to fetch them back.
//! While no one visits, it may keep them instead. A visit means that others want them, so it puts
//! the limit back.
//!
//! The owner moves to the deep slots only while the magazine is empty, so no object moves with it.
//! A visitor reads `len` and then finds the slots. If its `len` dates from before the move, the owner
//! has since emptied slots only by a swap, so neither array holds garbage below that `len`.

use super::Magazine;
use crate::raw::Local;
use crate::sync::{AtomicPtr, Relaxed, capacity, load_own, load_own_pointer};
use std::{array, ptr};

/// The usual limit.
pub(crate) const SLOTS: usize = capacity(192, 2);
const DEEP_SLOTS: usize = capacity(2048, 4);

/// The spills, and the refills, that earn the deep limit. They take several times as long as it
/// takes a thief to unload a deep magazine, so a wrong guess costs little.
const PATIENCE: usize = capacity(256, 1);

// Aligned as a magazine is.
#[repr(align(128))]
pub(super) struct DeepSlots<N>([AtomicPtr<N>; DEEP_SLOTS]);

pub(super) fn empty_slots<N, const COUNT: usize>() -> [AtomicPtr<N>; COUNT] {
    array::from_fn(|_| AtomicPtr::new(ptr::null_mut()))
}

impl<N> Magazine<N> {
    /// Below `len`, each is null or a tagged pointer from `Box::into_raw`, which the slot owns
    /// unless it is `HELD`.
    #[inline]
    pub(super) fn slots(&self) -> &[AtomicPtr<N>] {
        self.deep.get().map_or(&self.shallow, |deep| &deep.0)
    }

    /// Whether more slots are in use than the usual limit allows.
    pub(crate) fn is_deep(&self) -> bool {
        self.len.load(Relaxed) > SLOTS
    }
}

impl<'a, N> Local<'a, Magazine<N>> {
    /// `slots()[index]`, in one load.
    ///
    /// # Safety
    ///
    /// `index` is below `len` or `limit`.
    #[inline(always)]
    pub(super) unsafe fn slot(self, index: usize) -> &'a AtomicPtr<N> {
        // SAFETY: `len` grows only within `limit`, so `set_limit` has run. It points `bottom` at
        // `slots()`, which never shrink, and keeps `limit` within them. A `Local`'s value never moves.
        unsafe { &*load_own_pointer(&self.bottom).add(index) }
    }

    #[inline]
    pub(crate) fn limit(self) -> usize {
        load_own(&self.limit)
    }

    pub(crate) fn set_limit(self, limit: usize) {
        let slots = self.slots();
        self.bottom.store(slots.as_ptr().cast_mut(), Relaxed);
        self.limit.store(limit.min(slots.len()), Relaxed);
    }

    pub(super) fn count_spill(self) {
        self.spills.store((load_own(&self.spills) + 1).min(PATIENCE), Relaxed);
    }

    /// Counts a refill that is about to happen, and raises the limit once that has been earned.
    #[inline]
    pub(crate) fn adapt(self) {
        let spills = load_own(&self.spills);
        if spills == 0 || self.limit() != SLOTS || self.len() != 0 {
            return;
        }
        let refills = (load_own(&self.refills) + 1).min(PATIENCE);
        self.refills.store(refills, Relaxed);
        // Made at the first sign of need, so that a pool that seems warm does not allocate later.
        self.deep.get_or_init(|| DeepSlots(empty_slots()));
        self.set_limit(if spills.min(refills) == PATIENCE { DEEP_SLOTS } else { SLOTS });
    }

    /// Takes back the deep limit, which may leave `len` above the limit.
    pub(super) fn notice_visit(self) {
        self.spills.store(0, Relaxed);
        self.refills.store(0, Relaxed);
        self.limit.store(self.limit().min(SLOTS), Relaxed);
    }
}
