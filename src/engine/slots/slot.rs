//! A slot, whose state is one word, so that every race on it has one winner:
//!
//! ```text
//! | generation: 32 | LIVE | WRITER | readers: 30 |
//! ```
//!
//! The slot owns its object while it is live or borrowed. Whoever clears the last of those takes
//! the object out.

use super::id::Denied;
use crate::engine::object::cell::Address;
use crate::sync::{AcqRel, Acquire, AtomicPtr, AtomicU64, Relaxed, Release};
use std::ptr;

const LIVE: u64 = 1 << 31;
const WRITER: u64 = 1 << 30;
const BORROWS: u64 = LIVE - 1;

// The readers' bits, `WRITER` and `LIVE` lie side by side, below the generation.
const _: () = assert!(WRITER.is_power_of_two() && LIVE == 2 * WRITER && LIVE < 1 << 32);

/// A kind of borrow.
///
/// # Safety
///
/// Its two constants admit no borrow beside a writer, and no writer beside any borrow.
pub(crate) unsafe trait Access {
    /// What it adds to the state.
    const UNIT: u64;
    /// It is admitted while the state's borrows are below this.
    const BELOW: u64;
}

pub(crate) enum Shared {}

// SAFETY: the readers never come to `WRITER`, and are not admitted beside one.
unsafe impl Access for Shared {
    const UNIT: u64 = 1;
    const BELOW: u64 = WRITER - 1;
}

pub(crate) enum Exclusive {}

// SAFETY: it is admitted only alone.
unsafe impl Access for Exclusive {
    const UNIT: u64 = WRITER;
    const BELOW: u64 = 1;
}

pub(crate) struct Slot {
    state: AtomicU64,
    /// The address of the last node to fill the slot, or null. It is written only while the slot
    /// owns nothing.
    node: AtomicPtr<u8>,
}

#[inline]
fn unborrowed(generation: u32) -> u64 {
    u64::from(generation) << 32 | LIVE
}

impl Slot {
    /// An empty slot, whose handles will have generations above this one.
    pub(super) fn new(generation: u32) -> Self {
        Self {
            state: AtomicU64::new(u64::from(generation) << 32),
            node: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// That of the slot's latest handle.
    #[inline]
    pub(super) fn generation(&self) -> u32 {
        (self.state.load(Relaxed) >> 32) as u32
    }

    /// That of the slot's handle, if it is live.
    #[inline]
    pub(super) fn live_generation(&self) -> Option<u32> {
        // Acquire: pairs with the Release in `fill`; a later pass will find the page marked. It also pairs with
        // that in `update` and `evict`; whoever finds a handle stale receives the releaser's writes.
        let state = self.state.load(Acquire);
        (state & LIVE != 0).then_some((state >> 32) as u32)
    }

    #[inline]
    pub(super) fn owns_object(&self) -> bool {
        self.state.load(Relaxed) & (LIVE | BORROWS) != 0
    }

    #[inline]
    pub(super) fn address(&self) -> Option<Address> {
        Address::new(self.node.load(Relaxed))
    }

    /// Forgets which node last filled the slot.
    ///
    /// # Safety
    ///
    /// The slot owns nothing.
    pub(super) unsafe fn clear_address(&self) {
        self.node.store(ptr::null_mut(), Relaxed);
    }

    /// # Safety
    ///
    /// The node has the slot's claim, and the generation is the next one.
    #[inline]
    pub(super) unsafe fn fill(&self, node: Address, generation: u32) {
        self.node.store(node.as_ptr(), Relaxed);
        // Release: pairs with the Acquire in `update` and `live_generation`; publishes the object, and
        // its page's mark.
        self.state.store(unborrowed(generation), Release);
    }

    /// Changes the state of a live handle's slot as `change` says, and gives the old state.
    ///
    /// # Safety
    ///
    /// `change` only clears `LIVE`, or adds a borrow that those already there allow.
    #[inline(always)]
    unsafe fn update(
        &self,
        generation: u32,
        change: impl Fn(u64) -> Option<u64>,
    ) -> Result<u64, Denied> {
        // Guessing the usual state is faster than loading it first.
        let mut state = unborrowed(generation);
        loop {
            let new = change(state).ok_or(Denied::Busy)?;
            // Acquire: pairs with the Release in `fill` and `end_borrow`; receives the object.
            // Release, and the Acquire of a failure: pair with each other, and with `live_generation` and `evict`;
            // whoever finds a handle stale receives the releaser's writes.
            match self.state.compare_exchange(state, new, AcqRel, Acquire) {
                Ok(_) => return Ok(state),
                Err(actual) if actual & !BORROWS == unborrowed(generation) => state = actual,
                Err(_) => return Err(Denied::Stale),
            }
        }
    }

    /// Makes the handle stale. Gives its object to the caller, unless that is borrowed.
    #[inline]
    pub(crate) fn release(&self, generation: u32) -> Result<Option<Address>, Denied> {
        // SAFETY: it clears `LIVE`.
        let before = unsafe { self.update(generation, |state| Some(state & !LIVE)) }?;
        Ok(if before & BORROWS == 0 { self.address() } else { None })
    }

    /// Counts a borrow, and gives the address of the object, which the slot keeps until the borrow ends.
    #[inline]
    pub(crate) fn begin_borrow<A: Access>(&self, generation: u32) -> Result<Address, Denied> {
        let admit = |state| if state & BORROWS < A::BELOW { Some(state + A::UNIT) } else { None };
        // SAFETY: `Access` promises that the others allow this borrow.
        unsafe { self.update(generation, admit) }?;
        // SAFETY: the slot was live, so `fill` has stored an address.
        Ok(unsafe { self.address().unwrap_unchecked() })
    }

    /// Says whether the handle is stale and this was the last borrow. If so, the object is now the caller's.
    ///
    /// # Safety
    ///
    /// The caller has such a borrow, and gives it up.
    #[inline]
    pub(crate) unsafe fn end_borrow<A: Access>(&self) -> bool {
        // Release: pairs with the Acquire in `update` and here; publishes this borrow's accesses.
        // Acquire: pairs with the other readers' Release here, if this one is the last.
        let before = self.state.fetch_sub(A::UNIT, AcqRel);
        before & (LIVE | BORROWS) == A::UNIT
    }

    /// Makes the handle stale, and ends the borrow. The object is now the caller's. Says whether the handle was
    /// still live.
    ///
    /// # Safety
    ///
    /// The caller has an `Exclusive` borrow, and gives it up.
    #[inline]
    pub(crate) unsafe fn evict(&self) -> bool {
        // Release: pairs with the Acquire in `update` and `live_generation`; publishes this thread's writes.
        // Acquire: pairs with the Release in `update`; receives the writes of a thread that released it first.
        let before = self.state.fetch_and(!(LIVE | WRITER), AcqRel);
        before & LIVE != 0
    }

    #[cfg(all(test, not(loom)))]
    pub(crate) fn state(&self) -> &AtomicU64 {
        &self.state
    }
}
