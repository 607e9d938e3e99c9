//! What a pool does with handles.

use super::{Handle, HandleError, Ref, RefMut};
use crate::engine::Id;
use crate::pool::{Pool, Pooled};
use crate::unwind::Deferred;
use std::ops::Range;

impl<T> Pooled<'_, T> {
    /// Leaves the object with the pool, still in use, and gives a handle to it.
    ///
    /// # Panics
    ///
    /// If the pool would need more than 2³² − 1 handle slots.
    #[inline]
    #[must_use = "without its handle, the object is reached only by a pass"]
    pub fn into_handle(this: Self) -> Handle<T> {
        Handle::new(Self::engine(&this).issue(Self::into_node(this)))
    }
}

/// Handles. None of these waits.
///
/// A *pass* ([`handles`](Self::handles), [`for_each`](Self::for_each), `par_for_each` or
/// [`release_all`](Self::release_all)) takes no snapshot. It meets, once and in no set order, each
/// handle that is live throughout. It may or may not meet one that is made meanwhile, and does not
/// meet one that is released before its turn. It reads the pages of 64 slots that have a live
/// handle, or had one since the pass before, and one word for every 32 others.
impl<T, E> Pool<T, E> {
    /// Shared access to the handle's object.
    ///
    /// # Errors
    ///
    /// If the handle is stale or foreign, or a [`RefMut`] to its object exists.
    #[inline(always)]
    pub fn get(&self, handle: Handle<T>) -> Result<Ref<'_, T>, HandleError>
    where
        T: Sync,
    {
        let borrow = self.engine().borrow(handle.id).map_err(HandleError::of)?;
        Ok(Ref { borrow, handle })
    }

    /// Exclusive access to the handle's object.
    ///
    /// # Errors
    ///
    /// If the handle is stale or foreign, or any other borrow of its object exists.
    #[inline(always)]
    pub fn get_mut(&self, handle: Handle<T>) -> Result<RefMut<'_, T>, HandleError> {
        let borrow = self.engine().borrow_mut(handle.id).map_err(HandleError::of)?;
        Ok(RefMut { borrow, handle })
    }

    /// Makes the handle stale, and returns its object: now, or when its last borrow ends.
    ///
    /// # Errors
    ///
    /// If the handle is stale or foreign. Of racing releases, one succeeds.
    #[inline]
    pub fn release(&self, handle: Handle<T>) -> Result<(), HandleError> {
        if let Some(node) = self.engine().release(handle.id).map_err(HandleError::of)? {
            self.engine().return_borrowed(node);
        }
        Ok(())
    }

    /// Whether the handle is one of this pool's, and has not been released.
    pub fn contains(&self, handle: Handle<T>) -> bool {
        self.engine().contains(handle.id)
    }

    /// The reverse of [`Handle::to_u64`]. Any number is safe: one that stands for no live handle gives
    /// a stale one. The number does not say which pool it came from, so one from another pool, or
    /// another run, may well stand for an unrelated object of this one's.
    #[inline]
    pub fn handle_from_u64(&self, id: u64) -> Handle<T> {
        Handle::new(Id { table: self.engine().table_id(), key: id })
    }

    /// A pass that yields the live handles, borrowed or not.
    pub fn handles(&self) -> impl Iterator<Item = Handle<T>> {
        self.engine().ids().map(Handle::new)
    }

    /// **Silently skips any object that is borrowed when its turn comes**, and gives `f` exclusive
    /// access to the object of each other handle. [`live_mut`](Self::live_mut) cannot miss one, and is
    /// faster.
    pub fn for_each<'a>(&'a self, f: impl FnMut(RefMut<'a, T>)) {
        self.borrow_each(self.engine().slot_range()).for_each(f);
    }

    #[inline]
    pub(crate) fn borrow_each(&self, slots: Range<usize>) -> impl Iterator<Item = RefMut<'_, T>> {
        let wrap = |(id, borrow)| RefMut { borrow, handle: Handle::new(id) };
        self.engine().borrow_each(slots).map(wrap)
    }

    /// A pass that releases each handle, borrowed or not. Says how many it released.
    pub fn release_all(&self) -> usize {
        let engine = self.engine();
        Deferred::scope(|panics| {
            engine.release_all(|node| {
                panics.run(|| engine.return_borrowed(node));
            })
        })
    }
}
