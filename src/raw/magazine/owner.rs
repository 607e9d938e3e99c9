//! What only a magazine's owner may do. All of it is wait-free.

use super::{
    BATCH, Batch, Magazine, Mode, PRIVATE, SHARED, SPELL, VISITED, holds_object, untagged,
};
use crate::raw::{Local, unlikely};
use crate::sync::{Acquire, AtomicPtr, AtomicUsize, Barrier, Relaxed, Release, load_own};
use std::ptr;

impl<'a, N> Local<'a, Magazine<N>> {
    /// The slots in use, including those that visitors have emptied.
    #[inline]
    pub(crate) fn len(self) -> usize {
        load_own(&self.len)
    }

    /// Moves the top of the stack, and learns whether a visitor may have missed the move.
    #[inline(always)]
    fn set_len(self, len: usize) -> Mode {
        // Release: pairs with the Acquire in `Magazine::visit`; publishes `deep` and the slots
        // below `len`, so that a visitor never mistakes their old garbage for an object.
        self.len.store(len, Release);
        // Pairs with the heavy fence in `Magazine::visit`.
        self.barrier.light();
        if self.state.load(Relaxed) == PRIVATE { Mode::Private } else { Mode::Shared }
    }

    /// Empties a slot that `set_len` has just left above the top. Null if it held nothing.
    #[inline(always)]
    fn claim(slot: &AtomicPtr<N>, mode: Mode) -> *mut N {
        if mode == Mode::Private {
            return slot.load(Relaxed);
        }
        // Acquire: pairs with the Release in `Visit::inspect`; the visitor has finished.
        let pointer = slot.swap(ptr::null_mut(), Acquire);
        if holds_object(pointer) { pointer } else { ptr::null_mut() }
    }

    /// Pops the top slot. `None` if there is none, or if a visitor has emptied it.
    #[inline(always)]
    pub(crate) fn pop(self) -> Option<(Box<N>, Mode)> {
        let top = self.len().checked_sub(1)?;
        // SAFETY: the index is below `len`.
        let slot = unsafe { self.slot(top) };
        let mode = self.set_len(top);
        let pointer = ptr::NonNull::new(Self::claim(slot, mode))?.as_ptr();
        // SAFETY: the slot owned the object. In shared mode the swap took it from the slot. In
        // private mode no visitor is present, and any later one sees a `len` that excludes it.
        Some((unsafe { Box::from_raw(untagged(pointer)) }, mode))
    }

    /// Like `pop`, in few enough instructions to inline anywhere, but only in private mode.
    ///
    /// In shared mode it hides the top slot for a moment, so the caller must go on to `pop`.
    #[inline(always)]
    pub(crate) fn pop_if_private(self) -> Option<Box<N>> {
        if let Some(top) = self.len().checked_sub(1) {
            // SAFETY: the index is below `len`.
            let slot = unsafe { self.slot(top) };
            if self.set_len(top) == Mode::Shared {
                unlikely();
                self.set_len(top + 1);
                return None;
            }
            let pointer = untagged(slot.load(Relaxed));
            if !pointer.is_null() {
                // SAFETY: as in `pop`.
                return Some(unsafe { Box::from_raw(pointer) });
            }
        }
        unlikely();
        None
    }

    /// Pushes the object, unless the magazine is at its limit.
    #[inline(always)]
    pub(crate) fn push(self, object: Box<N>) -> Result<Mode, Box<N>> {
        let len = self.len();
        if len >= self.limit() {
            unlikely();
            return Err(object);
        }
        // SAFETY: the index is below `limit`.
        let slot = unsafe { self.slot(len) };
        // Release: pairs with the Acquire in `Visit::claim`; publishes the holder's writes to a
        // visitor whose `len` dates from before this slot was last emptied.
        slot.store(Box::into_raw(object), Release);
        Ok(self.set_len(len + 1))
    }

    /// Moves the top `BATCH` slots, which there must be, into an empty batch.
    #[inline]
    pub(crate) fn pop_batch(self, batch: &mut Batch<N>) {
        let base = self.len() - BATCH;
        let (slots, to) = (&self.slots()[base..][..BATCH], &mut batch.pointers);
        // Each pointer becomes the batch's for the reasons given in `pop`.
        let mode = self.set_len(base);
        // There is a loop for each mode so that the private one is a plain copy.
        match mode {
            Mode::Private => pair_up(slots, to, |slot, to| *to = Self::claim(slot, Mode::Private)),
            Mode::Shared => pair_up(slots, to, |slot, to| *to = Self::claim(slot, Mode::Shared)),
        }
        batch.close_gaps();
        self.count_spill();
    }

    /// Empties the batch into the magazine, which must have room for it within its limit.
    #[inline]
    pub(crate) fn push_batch(self, batch: &mut Batch<N>) {
        let (len, count) = (self.len(), std::mem::take(&mut batch.len));
        // Release: pairs with the Acquire in `Visit::claim`, as in `push`.
        let fill = |slot: &AtomicPtr<N>, pointer: &mut _| slot.store(*pointer, Release);
        pair_up(&self.slots()[..self.limit()][len..][..count], &mut batch.pointers[..count], fill);
        self.set_len(len + count);
    }

    /// Clears up to `limit` stale marks, and says how many.
    pub(crate) fn unmark(self, limit: usize) -> usize {
        let clear = |p: *mut N| (holds_object(p) && p != untagged(p)).then(|| untagged(p));
        let slots = self.slots()[..self.len()].iter();
        slots.filter(|slot| slot.fetch_update(Relaxed, Relaxed, clear).is_ok()).take(limit).count()
    }

    /// Counts an operation in shared mode. At the end of a spell with no visit, the magazine turns
    /// private if `allowed` agrees.
    #[inline]
    pub(crate) fn tick(self, allowed: impl FnOnce() -> bool) {
        match load_own(&self.spell) {
            1 => self.end_spell(allowed),
            left => self.spell.store(left - 1, Relaxed),
        }
    }

    #[cold]
    fn end_spell(self, allowed: impl FnOnce() -> bool) {
        self.spell.store(SPELL, Relaxed);
        if self.state.load(Relaxed) & VISITED != 0 {
            self.state.fetch_and(!VISITED, Relaxed);
            self.notice_visit();
        } else if Barrier::available() && allowed() {
            // Acquire: pairs with the Release in `Visit::drop`; plain loads will see the emptied
            // slots.
            let _ = self.state.compare_exchange(SHARED, PRIVATE, Acquire, Relaxed);
        }
    }

    /// Begins a pin. Whoever gets an object that is pushed during it can see the pin.
    #[inline]
    pub(crate) fn pin(self) -> Pin<'a> {
        self.pinned.store(1, Relaxed);
        Pin(&self.get().pinned)
    }
}

/// Zips two slices of one length, unrolled: the compiler does not unroll loops over atomics.
#[inline(always)]
fn pair_up<A, B>(left: &[A], right: &mut [B], f: impl Fn(&A, &mut B)) {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<8>(), right.as_chunks_mut::<8>());
    for (left, right) in left.iter().zip(right) {
        left.iter().zip(right).for_each(|(a, b)| f(a, b));
    }
    left_rest.iter().zip(right_rest).for_each(|(a, b)| f(a, b));
}

/// Holds up [`Magazine::wait_until_unpinned`].
#[must_use]
pub(crate) struct Pin<'a>(&'a AtomicUsize);

impl Pin<'_> {
    /// The magazine may be freed as soon as this has stored, so it takes no reference to it.
    #[inline]
    pub(crate) fn end(self) {
        // Release: pairs with the Acquire in `Magazine::wait_until_unpinned`.
        self.0.store(0, Release);
    }
}
