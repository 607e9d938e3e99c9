//! The guard that lends a managed pool's objects.

use super::calls::Connection;
use super::check::{Node, Slot};
use super::manager::Manager;
use crate::common::forward::forward;
use crate::engine::core::loan::OwnedLoan;
use crate::typed::Typed;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// The guard that a [`ManagedPool`](crate::ManagedPool) gives you. It derefs to the connection, and
/// returns that to the pool when it drops.
///
/// It does not borrow the pool, so it can move into a task. The connection is destroyed instead if
/// it [is broken](Manager::is_broken) or retired, if its holder is panicking, or if the pool has
/// closed. The guard's own functions are called as `Managed::detach(guard)`, so that they hide none
/// of the connection's methods.
///
/// ```
#[doc = include_str!("example.md")]
/// let pool = ManagedPool::builder(Sessions).build();
/// let (good, bad) = (pool.take().await?, pool.take().await?);
/// drop(good);
/// Managed::discard(bad);
/// assert_eq!((pool.stats().idle, pool.stats().destroyed), (1, 1));
/// # Ok(()) }
/// ```
#[must_use = "dropping the guard returns the object at once"]
pub struct Managed<M: Manager> {
    slot: Typed<Slot, OwnedLoan>,
    /// It is `Sync` only if the object is.
    bounds: PhantomData<Box<M::Object>>,
}

impl<M: Manager> Managed<M> {
    /// # Safety
    ///
    /// The node is of a `ManagedPool<M>`.
    #[inline(always)]
    pub(super) unsafe fn new(node: Node) -> Self {
        Self { slot: node.into_owned_loan(), bounds: PhantomData }
    }

    /// Removes the object from the pool for good, and gives it to you. That frees its place under
    /// `max_size`.
    pub fn detach(this: Self) -> M::Object {
        let mut slot = this.slot.into_node().detach();
        // SAFETY: the slot is of a `ManagedPool<M>`.
        unsafe {
            slot.object_mut::<Connection<M>>().on_remove();
            slot.into_object::<Connection<M>>().object
        }
    }

    /// Destroys the object in place of returning it, as when you know that it is broken. That frees
    /// its place under `max_size`.
    pub fn discard(this: Self) {
        this.slot.into_node().into_untyped().destroy();
    }
}

impl<M: Manager> Deref for Managed<M> {
    type Target = M::Object;

    #[inline]
    fn deref(&self) -> &M::Object {
        // SAFETY: the slot is of a `ManagedPool<M>`, and the guard is `Sync` only if the object is.
        &unsafe { self.slot.object::<Connection<M>>() }.object
    }
}

impl<M: Manager> DerefMut for Managed<M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut M::Object {
        // SAFETY: the slot is of a `ManagedPool<M>`.
        &mut unsafe { self.slot.object_mut::<Connection<M>>() }.object
    }
}

forward!(mut [T: 'static, M: Manager<Object = T>] Managed<M>);
