//! What only a magazine's owner may do. All of it is wait-free.

use super::{
    BATCH, Batch, COUNTDOWN, GARBAGE, Magazine, Mode, PRIVATE, SHARED, SLOTS, VISITED, VISITOR,
};
use crate::raw::{Local, Pointer, unlikely};
use crate::sync::{Acquire, AtomicPtr, Barrier, HeavyFence, MODEL, Relaxed, Release, SeqCst};
use crate::sync::{fence, load_own};
use std::ptr;

impl<N: Pointer> Local<'_, Magazine<N>> {
    /// The slots in use, including those that visitors have emptied.
    #[inline]
    pub(crate) fn height(self) -> usize {
        load_own(&self.len)
    }

    /// Moves the top of the stack, and learns whether a visitor may have missed the move.
    #[inline(always)]
    fn set_len(self, len: usize) -> Mode {
        // Release: pairs with the Acquire in `Visit::steal`; publishes the slots below `len`, so
        // that a visitor never mistakes their old garbage for an object.
        self.len.store(len, Release);
        // Pairs with the heavy fence in `Magazine::admit`.
        self.barrier.light();
        if Barrier::POSSIBLE {
            if self.state.load(Relaxed) == PRIVATE {
                return Mode::Private;
            }
            unlikely();
        }
        Mode::Shared
    }

    /// Empties a slot that `set_len` has just left above the top. Null if it held nothing.
    #[inline(always)]
    fn claim(slot: &AtomicPtr<()>, mode: Mode) -> *mut () {
        // Relaxed: the owner stored the pointer itself.
        match mode {
            Mode::Private => {
                let pointer = slot.load(Relaxed);
                if MODEL {
                    slot.store(GARBAGE, Relaxed);
                }
                pointer
            }
            Mode::Shared => slot.swap(ptr::null_mut(), Relaxed),
        }
    }

    /// Pops the top slot. `None` if there is none, or if a visitor has emptied it.
    #[inline(always)]
    pub(crate) fn pop(self) -> Option<N> {
        if let Some(top) = self.height().checked_sub(1) {
            // SAFETY: `len` is never above `SLOTS`.
            let slot = unsafe { self.slots.get_unchecked(top) };
            let pointer = Self::claim(slot, self.set_len(top));
            if !pointer.is_null() {
                // SAFETY: the slot owned the object. In shared mode the swap took it from the slot.
                // In private mode no visitor is present, and a later one sees a `len` without it.
                return Some(unsafe { N::from_raw(pointer) });
            }
        }
        unlikely();
        None
    }

    /// Lowers the top past the slots that visitors have emptied.
    pub(crate) fn skip_stolen(self) {
        let slots = &self.slots[..self.height()];
        let stolen = slots.iter().rev().take_while(|slot| slot.load(Relaxed).is_null()).count();
        if stolen > 0 {
            self.set_len(slots.len() - stolen);
        }
    }

    /// Pushes the object, unless the magazine is at its limit.
    #[inline(always)]
    pub(crate) fn push(self, object: N) -> Result<Mode, N> {
        let len = self.height();
        if len >= self.limit() {
            unlikely();
            return Err(object);
        }
        // SAFETY: `limit` is never above `SLOTS`.
        let slot = unsafe { self.slots.get_unchecked(len) };
        // Release: pairs with the Acquire on the slot in `Visit::steal`; publishes the holder's
        // writes to a visitor whose `len` dates from before this slot was last emptied.
        slot.store(object.into_raw(), Release);
        Ok(self.set_len(len + 1))
    }

    /// Whether a visitor has revoked the limit that the last push went by.
    #[inline]
    pub(crate) fn is_over_limit(self) -> bool {
        self.height() > self.limit()
    }

    /// Raises the limit by up to `slots`, and says by how much.
    pub(crate) fn raise_limit(self, slots: usize) -> usize {
        let gain = |limit| slots.min(SLOTS - limit);
        // Release: pairs with the fence in `Visit::revoke_limit`; publishes the objects that the
        // new slots stand for.
        self.limit.fetch_update(Release, Relaxed, |limit| Some(limit + gain(limit))).map_or(0, gain)
    }

    /// Moves the top `BATCH` slots, which there must be, into an empty batch.
    #[inline]
    pub(crate) fn pop_batch(self, batch: &mut Batch<N>) {
        let base = self.height() - BATCH;
        let (slots, to) = (&self.slots[base..][..BATCH], &mut batch.pointers);
        // A full fence does for a shared magazine what the light one does for a private one, and
        // costs far less than a swap for each slot.
        let unvisited = || {
            // SeqCst: pairs with the fence in `Magazine::admit`.
            fence(SeqCst);
            // Acquire: pairs with the Release in `Visit::drop`; plain loads will see its steals.
            self.state.load(Acquire) < VISITOR
        };
        // Each pointer becomes the batch's for the reasons given in `pop`.
        if self.set_len(base) == Mode::Private || unvisited() {
            pair_up(slots, to, |slot, to| *to = Self::claim(slot, Mode::Private));
        } else {
            pair_up(slots, to, |slot, to| *to = Self::claim(slot, Mode::Shared));
        }
        batch.close_gaps();
    }

    /// Empties the batch into the magazine, which must have the slots. It does not heed the limit.
    #[inline]
    pub(crate) fn push_batch(self, batch: &mut Batch<N>) {
        let (len, count) = (self.height(), std::mem::take(&mut batch.len));
        // Release: pairs with the Acquire on the slot in `Visit::steal`, as in `push`.
        let fill = |slot: &AtomicPtr<()>, pointer: &mut _| slot.store(*pointer, Release);
        pair_up(&self.slots[len..][..count], &mut batch.pointers[..count], fill);
        self.set_len(len + count);
    }

    /// Counts objects that have arrived. If it says true, call `end_countdown`.
    #[inline(always)]
    pub(crate) fn count_down(self, objects: usize) -> bool {
        Barrier::POSSIBLE && {
            let left = load_own(&self.countdown).saturating_sub(objects);
            self.countdown.store(left, Relaxed);
            left == 0
        }
    }

    /// If the countdown is over, starts another. If it saw no visit, the magazine turns private,
    /// provided that `allowed` then gives proof of the heavy fence.
    pub(crate) fn end_countdown(self, allowed: impl FnOnce() -> Option<HeavyFence>) {
        if load_own(&self.countdown) != 0 {
            return;
        }
        self.countdown.store(COUNTDOWN, Relaxed);
        if self.state.load(Relaxed) & VISITED != 0 {
            self.state.fetch_and(!VISITED, Relaxed);
        } else if allowed().is_some() {
            // Acquire: pairs with the Release in `Visit::drop`; plain loads will see its steals.
            let _ = self.state.compare_exchange(SHARED, PRIVATE, Acquire, Relaxed);
        }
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
