//! What a pool does with handles.

use super::table::{Borrow, Denied, Id, Table};
use super::{Handle, HandleError, Ref, RefMut};
use crate::pool::{Pool, Pooled};
use std::ops::Range;

impl<T> Pooled<'_, T> {
    /// Leaves the object with the pool, still in use, and gives a handle to it. If the pool has
    /// closed, the object is destroyed and the handle is stale.
    ///
    /// # Panics
    ///
    /// If the pool would need more than 2³² − 1 handle slots.
    #[inline]
    #[must_use = "without its handle, the object is reached only by a pass"]
    pub fn into_handle(this: Self) -> Handle<T> {
        // SAFETY: the core is the node's, and the guard has borrowed its pool.
        Handle::new(Self::open(this, |core, node| unsafe { Table::issue(core, node) }))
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
        let borrow = Borrow::shared(&self.core, handle.id).map_err(HandleError::of)?;
        Ok(Ref { borrow, handle })
    }

    /// Exclusive access to the handle's object.
    ///
    /// # Errors
    ///
    /// If the handle is stale or foreign, or any other borrow of its object exists.
    #[inline(always)]
    pub fn get_mut(&self, handle: Handle<T>) -> Result<RefMut<'_, T>, HandleError> {
        let borrow = Borrow::exclusive(&self.core, handle.id).map_err(HandleError::of)?;
        Ok(RefMut { borrow, handle })
    }

    /// Makes the handle stale, and returns its object: now, or when its last borrow ends.
    ///
    /// # Errors
    ///
    /// If the handle is stale or foreign. Of racing releases, one succeeds.
    #[inline]
    pub fn release(&self, handle: Handle<T>) -> Result<(), HandleError> {
        let table = self.core.handles().get().ok_or(Denied::WrongPool);
        if let Some(node) =
            table.and_then(|table| table.release(handle.id)).map_err(HandleError::of)?
        {
            drop(Pooled::new(&self.core, node));
        }
        Ok(())
    }

    /// Whether the handle is one of this pool's, and has not been released.
    pub fn contains(&self, handle: Handle<T>) -> bool {
        self.core.handles().get().is_some_and(|table| table.contains(handle.id))
    }

    /// The reverse of [`Handle::to_u64`]. Any number is safe: one that stands for no live handle gives
    /// a stale one. The number does not say which pool it came from, so one from another pool, or
    /// another run, may well stand for an unrelated object of this one's.
    #[inline]
    pub fn handle_from_u64(&self, id: u64) -> Handle<T> {
        Handle::new(Id { table: self.core.handles().get_or_init(Table::new).id, key: id })
    }

    /// A pass that yields the live handles, borrowed or not.
    pub fn handles(&self) -> impl Iterator<Item = Handle<T>> {
        self.core.handles().get().into_iter().flat_map(Table::ids).map(Handle::new)
    }

    /// A pass that gives `f` exclusive access to each object. Those that are borrowed at their turn get a
    /// second try at the end, and it returns the handles of any that are borrowed even then.
    /// [`live_mut`](Self::live_mut) cannot miss one, and is faster.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let ages = Pool::new(|| 0, |age| *age = 0);
    /// let [shown, hidden] = [(); 2].map(|()| Pooled::into_handle(ages.take()));
    ///
    /// let menu = ages.get(shown)?;
    /// assert_eq!(ages.for_each(|mut age| *age += 1), [shown]);
    /// assert_eq!((*menu, *ages.get(hidden)?), (0, 1));
    /// # Ok::<(), magpool::HandleError>(())
    /// ```
    #[must_use = "these objects were borrowed, so the pass did not reach them"]
    pub fn for_each<'a>(&'a self, mut f: impl FnMut(RefMut<'a, T>)) -> Vec<Handle<T>> {
        let missed = self.borrow_each(self.core.handles().get().map_or(0..0, Table::range), &mut f);
        self.borrow_again(missed, f)
    }

    /// The first try of a pass, over some slots. Gives the handles that it has missed.
    #[inline]
    pub(crate) fn borrow_each<'a>(
        &'a self,
        slots: Range<usize>,
        mut f: impl FnMut(RefMut<'a, T>),
    ) -> Vec<Handle<T>> {
        let mut missed = Vec::new();
        Borrow::each(&self.core, slots).for_each(|(id, borrow)| match borrow {
            Some(borrow) => f(RefMut { borrow, handle: Handle::new(id) }),
            None => missed.push(Handle::new(id)),
        });
        missed
    }

    /// The second try. Gives the handles that are still live and borrowed.
    pub(crate) fn borrow_again<'a>(
        &'a self,
        mut missed: Vec<Handle<T>>,
        mut f: impl FnMut(RefMut<'a, T>),
    ) -> Vec<Handle<T>> {
        missed.retain(|&handle| self.get_mut(handle).map(&mut f) == Err(HandleError::Busy));
        missed
    }

    /// A pass that releases each handle, borrowed or not. Says how many it released.
    pub fn release_all(&self) -> usize {
        self.core.upkeep().passes.run(|panics| {
            let released = self.core.handles().get().into_iter().flat_map(Table::release_all);
            let give_back = |node| drop(Pooled::new(&self.core, node));
            released.map(|node| panics.run(|| node.map(give_back))).count()
        })
    }
}
