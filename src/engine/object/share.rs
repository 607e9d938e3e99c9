//! A node with several holders, who count themselves in its header.
//!
//! The header has no word to spare, so the count takes the place of the node's claim. Each holder carries a copy of
//! that, and the last one puts it back.

use super::cell::Address;
use super::node::{Claim, ClaimOrCount, Header, Node, Permit};
use crate::sync::{Acquire, AtomicU32, Relaxed, Release};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

/// Half of what the count can hold. Threads that race past it all abort long before it could wrap.
const MAX_HOLDERS: u32 = u32::MAX / 2;

/// One holder's part in a node. Dropping it leaks the node, so end it with `leave`.
pub(crate) struct Share<P: Permit> {
    header: NonNull<Header<P>>,
    claim: Option<Claim>,
}

// SAFETY: the last holder gets the node, which is `Send`.
unsafe impl<P: Permit> Send for Share<P> {}
// SAFETY: `&Share` reaches only the count.
unsafe impl<P: Permit> Sync for Share<P> {}

impl<P: Permit> Share<P> {
    #[inline(always)]
    pub(crate) fn new(node: Node<P>) -> Self {
        let claim = node.claim();
        let header = node.into_address().cast::<Header<P>>();
        let count = ManuallyDrop::new(AtomicU32::new(1));
        // SAFETY: this owns the node, and no `Node` exists until `leave` has put the claim back.
        unsafe { (*header.as_ptr()).claim_or_count = ClaimOrCount { count } };
        Self { header, claim }
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> Address {
        self.header.cast()
    }

    #[inline(always)]
    fn count(&self) -> &AtomicU32 {
        // SAFETY: while there is a holder, the node is there and has a count.
        unsafe { &(*self.header.as_ptr()).claim_or_count.count }
    }

    /// The last holder gets the node.
    #[inline(always)]
    pub(crate) fn leave(self) -> Option<Node<P>> {
        // Release: pairs with the Acquire below; publishes that this holder has finished with the value.
        let holders = self.count().fetch_sub(1, Release);
        if holders > 1 {
            return None;
        }
        // Acquire: pairs with the Release above, in every other holder. ThreadSanitizer would not see a fence.
        self.count().load(Acquire);
        // SAFETY: no other holder is left, so this owns the node that `new` gave up.
        unsafe {
            (*self.header.as_ptr()).claim_or_count = ClaimOrCount { claim: self.claim };
            Some(Node::from_address(self.address()))
        }
    }
}

impl<P: Permit> Clone for Share<P> {
    #[inline(always)]
    fn clone(&self) -> Self {
        // Relaxed: this holder keeps the node, and whatever passes the new one to a thread orders the two.
        let holders = self.count().fetch_add(1, Relaxed);
        if holders >= MAX_HOLDERS {
            std::process::abort();
        }
        Self { header: self.header, claim: self.claim }
    }
}
