//! The warm take and return, which are all that a caller inlines. A *loan* is a guard without its type.

use super::{Core, Destination, Node, Permit};
use crate::engine::cache::{Cache, Shortcut};
use crate::engine::object::cell::Address;
use crate::engine::object::{Rejected, Share};
use std::mem::ManuallyDrop;
use std::ptr;

/// An object in use, which returns when this drops. It borrows the pool.
pub(crate) struct Loan<'a> {
    // No more than these two words: a third makes a `Vec` of guards twice as slow.
    node: ManuallyDrop<Node>,
    /// Into the cache of the node's core, which is borrowed for `'a`.
    shortcut: Shortcut<'a, Node>,
}

impl<'a> Loan<'a> {
    /// The warm take. `None` if it needs more than this thread's magazine, or the object fails its checks.
    #[inline(always)]
    pub(crate) fn take_warm(core: &'a Core) -> Option<Self> {
        let shortcut = core.cache().shortcut();
        let (node, has_checks) = shortcut.pop()?;
        let node = if has_checks { node.check_out_or_destroy()? } else { node };
        Some(Self { node: ManuallyDrop::new(node), shortcut })
    }

    /// Panics if the node is another core's.
    #[inline]
    pub(crate) fn new(core: &'a Core, node: Node) -> Self {
        core.assert_owns(node.permit());
        Self { node: ManuallyDrop::new(node), shortcut: core.cache().shortcut() }
    }

    #[inline(always)]
    pub(crate) fn node(&self) -> &Node {
        &self.node
    }

    #[inline(always)]
    pub(crate) fn into_node(self) -> Node {
        // SAFETY: the loan is never dropped, so the field is not used again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).node) }
    }

    /// Ends the loan, and gives `f` its object and a reference to its core that needs no counting.
    #[inline(always)]
    pub(super) fn open<R>(self, f: impl FnOnce(&Core, Node) -> R) -> R {
        let node = self.into_node();
        // SAFETY: the loan has borrowed the core for `'a`, which lasts through this call.
        let core = unsafe { uncounted_core(&node) };
        f(&core, node)
    }
}

impl Drop for Loan<'_> {
    // The warm return. It is only just small enough for the compiler to inline: measure any change.
    #[inline(always)]
    fn drop(&mut self) {
        // Nothing here unwinds. `ManuallyDrop` keeps out the code for that.
        let rejected = ManuallyDrop::new(self.node.run_return_hooks());
        // SAFETY: the field is not used again.
        let mut node = unsafe { ManuallyDrop::take(&mut self.node) };
        if rejected.is_none() {
            let Err(refused) = self.shortcut.push(node) else { return };
            node = refused;
        }
        // SAFETY: the loan has borrowed the core.
        unsafe { finish_return(node, ManuallyDrop::into_inner(rejected)) }
    }
}

/// # Safety
///
/// The caller has borrowed the node's core, which keeps that alive until this returns.
#[cold]
#[inline(never)]
unsafe fn finish_return(node: Node, rejected: Option<Rejected>) {
    if let Some(rejected) = rejected {
        return node.reject(rejected);
    }
    // SAFETY: as the caller promises.
    let core = unsafe { uncounted_core(&node) };
    // The loan may have come from another thread, and so have the wrong shortcut.
    if let Err(node) = core.cache().shortcut().push(node) {
        core.store_or_destroy(node, Destination::Magazine);
    }
}

/// A copy of the node's reference to its core. A counted one would be a write that all threads share.
///
/// # Safety
///
/// Something besides the node keeps the core alive for as long as the copy is used.
#[inline(always)]
unsafe fn uncounted_core(node: &Node) -> ManuallyDrop<Core> {
    // SAFETY: the copy is never dropped.
    ManuallyDrop::new(unsafe { ptr::read(node.permit().core()) })
}

/// Like a [`Loan`], but it does not borrow the pool. So its object may be all that keeps the core alive.
pub(crate) struct OwnedLoan(ManuallyDrop<Node>);

impl OwnedLoan {
    #[inline(always)]
    pub(crate) fn new(node: Node) -> Self {
        Self(ManuallyDrop::new(node))
    }

    #[inline(always)]
    pub(crate) fn node(&self) -> &Node {
        &self.0
    }

    #[inline(always)]
    pub(crate) fn into_node(self) -> Node {
        // SAFETY: the loan is never dropped, so the field is not used again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl Drop for OwnedLoan {
    #[inline(always)]
    fn drop(&mut self) {
        let rejected = ManuallyDrop::new(self.0.run_return_hooks());
        // SAFETY: the field is not used again.
        let mut node = unsafe { ManuallyDrop::take(&mut self.0) };
        if rejected.is_none() {
            let cache = ptr::from_ref(node.permit().core().cache());
            // SAFETY: the node's permit keeps its core alive, and so the cache.
            let Err(refused) = (unsafe { Cache::push_last(cache, node) }) else { return };
            node = refused;
        }
        finish_owned_return(node, ManuallyDrop::into_inner(rejected));
    }
}

#[cold]
#[inline(never)]
fn finish_owned_return(node: Node, rejected: Option<Rejected>) {
    if let Some(rejected) = rejected {
        return node.reject(rejected);
    }
    // Once the node is idle, another thread can destroy it and drop the pool.
    let core = node.permit().core().clone();
    core.store_or_destroy(node, Destination::Magazine);
}

/// Like an [`OwnedLoan`], with clones. The last one to drop returns the object.
#[derive(Clone)]
pub(crate) struct SharedLoan(ManuallyDrop<Share<Permit>>);

impl SharedLoan {
    #[inline(always)]
    pub(crate) fn new(node: Node) -> Self {
        Self(ManuallyDrop::new(Share::new(node)))
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> Address {
        self.0.address()
    }
}

impl Drop for SharedLoan {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let share = unsafe { ManuallyDrop::take(&mut self.0) };
        if let Some(node) = share.leave() {
            drop(OwnedLoan::new(node));
        }
    }
}
