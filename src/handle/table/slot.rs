//! A slot, whose state is one word, so that every race on it has one winner:
//!
//! ```text
//! | generation: 32 | LIVE | WRITER | readers: 30 |
//! ```
//!
//! The slot owns its object while it is live or borrowed. Whoever clears the last of those takes
//! the object out.

use crate::pool::Node;
use crate::raw::cache::Pointer;
use crate::sync::{AcqRel, Acquire, AtomicPtr, AtomicU64, Relaxed, Release};
use std::marker::PhantomData;
use std::ptr;

const LIVE: u64 = 1 << 31;
const WRITER: u64 = 1 << 30;
const BORROWS: u64 = LIVE - 1;

pub(in crate::handle) enum Denied {
    Stale,
    Busy,
    WrongPool,
}

/// A kind of borrow.
pub(in crate::handle) trait Access {
    /// What it adds to the state.
    const UNIT: u64;
    /// It is admitted while the state's borrows are below this.
    const BELOW: u64;
}

pub(in crate::handle) enum Shared {}

impl Access for Shared {
    const UNIT: u64 = 1;
    const BELOW: u64 = WRITER - 1;
}

pub(in crate::handle) enum Exclusive {}

impl Access for Exclusive {
    const UNIT: u64 = WRITER;
    const BELOW: u64 = 1;
}

pub(super) struct Slot<T> {
    state: AtomicU64,
    /// The address of the last node to fill the slot, or null. It is written only while the slot
    /// owns nothing.
    node: AtomicPtr<()>,
    /// Gives the bounds of a mutex. Whatever gives out `&T` must demand `T: Sync` as well.
    bounds: PhantomData<std::sync::Mutex<T>>,
}

#[inline]
fn unborrowed(generation: u32) -> u64 {
    u64::from(generation) << 32 | LIVE
}

impl<T> Slot<T> {
    /// An empty slot, whose handles will have generations above this one.
    pub(super) fn new(generation: u32) -> Self {
        Self {
            state: AtomicU64::new(u64::from(generation) << 32),
            node: AtomicPtr::new(ptr::null_mut()),
            bounds: PhantomData,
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
    pub(super) fn address(&self) -> *mut () {
        self.node.load(Relaxed)
    }

    /// The object, which is a node's first field. It is valid while the slot owns it.
    #[inline(always)]
    pub(super) fn value(&self) -> *mut T {
        self.address().cast()
    }

    /// Forgets which node last filled the slot, which owns nothing.
    pub(super) fn clear_address(&self) {
        self.node.store(ptr::null_mut(), Relaxed);
    }

    /// # Safety
    ///
    /// The node has the slot's claim, and the generation is the next one.
    #[inline]
    pub(super) unsafe fn fill(&self, node: Node<T>, generation: u32) {
        self.node.store(node.into_raw(), Relaxed);
        // Release: pairs with the Acquire in `update` and `live_generation`; publishes the object, and
        // its page's mark.
        self.state.store(unborrowed(generation), Release);
    }

    /// Changes the state of a live handle's slot as `change` says, and gives the old state.
    #[inline(always)]
    fn update(&self, generation: u32, change: impl Fn(u64) -> Option<u64>) -> Result<u64, Denied> {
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

    /// # Safety
    ///
    /// The caller has just left the slot neither live nor borrowed, and has received the object.
    #[inline]
    unsafe fn take(&self) -> Node<T> {
        // SAFETY: the slot owned the node, and only one thread makes that transition.
        unsafe { Node::from_raw(self.address()) }
    }

    /// Makes the handle stale. Gives its object, unless that is borrowed.
    #[inline]
    pub(super) fn release(&self, generation: u32) -> Result<Option<Node<T>>, Denied> {
        let before = self.update(generation, |state| Some(state & !LIVE))?;
        // SAFETY: this call cleared `LIVE`, and there was no borrow.
        Ok((before & BORROWS == 0).then(|| unsafe { self.take() }))
    }

    #[inline]
    pub(super) fn begin_borrow<A: Access>(&self, generation: u32) -> Result<(), Denied> {
        self.update(generation, |state| (state & BORROWS < A::BELOW).then(|| state + A::UNIT))
            .map(drop)
    }

    /// Gives the object if its handle is stale and this was the last borrow.
    ///
    /// # Safety
    ///
    /// The caller has such a borrow, and gives it up.
    #[inline]
    pub(super) unsafe fn end_borrow<A: Access>(&self) -> Option<Node<T>> {
        // Release: pairs with the Acquire in `update` and here; publishes this borrow's accesses.
        // Acquire: pairs with the other readers' Release here, if this one is the last.
        let before = self.state.fetch_sub(A::UNIT, AcqRel);
        // SAFETY: the slot was not live, and this was its only borrow.
        (before & (LIVE | BORROWS) == A::UNIT).then(|| unsafe { self.take() })
    }

    /// Makes the handle stale, and ends the borrow. Gives the object, and whether the handle was still live.
    ///
    /// # Safety
    ///
    /// The caller has an `Exclusive` borrow, and gives it up.
    #[inline]
    pub(super) unsafe fn evict(&self) -> (Node<T>, bool) {
        // Release: pairs with the Acquire in `update` and `live_generation`; publishes this thread's writes.
        // Acquire: pairs with the Release in `update`; receives the writes of a thread that released it first.
        let before = self.state.fetch_and(!(LIVE | WRITER), AcqRel);
        // SAFETY: this was the only borrow, and the slot is no longer live.
        (unsafe { self.take() }, before & LIVE != 0)
    }

    #[cfg(all(test, not(loom)))]
    pub(super) fn state(&self) -> &AtomicU64 {
        &self.state
    }
}
