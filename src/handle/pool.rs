//! What a pool does with handles.

use super::{Handle, HandleError, Ref, RefMut};
use crate::unwind::Deferred;
use crate::{Pool, Pooled};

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
/// meet one that is released before its turn. Its time follows the most objects that have had
/// handles at once.
impl<T, E> Pool<T, E> {
    /// Shared access to the handle's object.
    ///
    /// # Errors
    ///
    /// If the handle is stale or foreign, or a [`RefMut`] to its object exists.
    #[inline]
    pub fn get(&self, handle: Handle<T>) -> Result<Ref<'_, T>, HandleError>
    where
        T: Sync,
    {
        let borrow = self.engine().borrow(handle.id).map_err(HandleError::of)?;
        Ok(Ref { borrow, engine: self.engine(), handle })
    }

    /// Exclusive access to the handle's object.
    ///
    /// # Errors
    ///
    /// If the handle is stale or foreign, or any other borrow of its object exists.
    #[inline]
    pub fn get_mut(&self, handle: Handle<T>) -> Result<RefMut<'_, T>, HandleError> {
        let borrow = self.engine().borrow_mut(handle.id).map_err(HandleError::of)?;
        Ok(RefMut { borrow, engine: self.engine(), handle })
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

    /// A pass that yields the live handles, borrowed or not.
    pub fn handles(&self) -> impl Iterator<Item = Handle<T>> {
        let engine = self.engine();
        (0..engine.slot_count()).filter_map(|index| engine.id_at(index)).map(Handle::new)
    }

    /// A pass that gives `f` exclusive access to each handle's object. It skips an object that is
    /// borrowed when its turn comes.
    pub fn for_each<'a>(&'a self, f: impl FnMut(RefMut<'a, T>)) {
        (0..self.engine().slot_count()).filter_map(|index| self.borrow_at(index)).for_each(f);
    }

    #[inline]
    pub(crate) fn borrow_at(&self, index: usize) -> Option<RefMut<'_, T>> {
        self.get_mut(Handle::new(self.engine().id_at(index)?)).ok()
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
