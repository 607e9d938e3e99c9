//! The guard that lends a managed pool's objects.

use super::manager::Manager;
use super::shared::Slot;
use crate::forward::forward;
use crate::pool::OwnedPooled;
use std::ops::{Deref, DerefMut};

/// An object of a [`ManagedPool`](crate::ManagedPool), in use. Dropping the guard returns it, or
/// destroys it if it [is broken](Manager::is_broken) or retired, or the pool has closed or gone.
///
/// Its functions are called as `Managed::detach(guard)`, so that they hide none of the object's methods.
#[must_use = "dropping the guard returns the object at once"]
pub struct Managed<M: Manager>(pub(super) OwnedPooled<Slot<M>>);

impl<M: Manager> Managed<M> {
    /// Removes the object from the pool, which frees its place under `max_size`.
    pub fn detach(this: Self) -> M::Object {
        let mut slot = OwnedPooled::detach(this.0);
        slot.on_remove();
        slot.object
    }

    /// Destroys the object, which frees its place under `max_size`.
    pub fn discard(this: Self) {
        OwnedPooled::discard(this.0);
    }
}

impl<M: Manager> Deref for Managed<M> {
    type Target = M::Object;

    #[inline]
    fn deref(&self) -> &M::Object {
        &self.0.object
    }
}

impl<M: Manager> DerefMut for Managed<M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut M::Object {
        &mut self.0.object
    }
}

forward!(mut [T: 'static, M: Manager<Object = T>] Managed<M>);
