//! What a pool does with handles.

use super::borrow::{Ref, RefMut};
use super::id::{Handle, HandleError};
use crate::engine::core::handles;
use crate::engine::slots::{Id, Table};
use crate::pool::{Pool, Pooled};
use std::ops::Range;

impl<T> Pooled<'_, T> {
    /// Trades the guard for a [`Handle`]. The object stays in use, and the pool keeps it until the
    /// handle is [released](Pool::release).
    ///
    /// If the pool has closed, the object is destroyed and the handle is stale.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let names = Pool::<String>::default();
    /// let mut name = names.take();
    /// name.push_str("orc");
    /// let handle = Pooled::into_handle(name);
    /// assert_eq!(*names.get(handle)?, "orc");
    /// # Ok::<(), magpool::HandleError>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the pool would need more than 2³² − 1 handle slots.
    #[inline]
    #[must_use = "without its handle, the object is reached only by a pass"]
    pub fn into_handle(this: Self) -> Handle<T> {
        Handle::new(handles::issue(this.0.into_untyped()))
    }
}

/// # Handles
///
/// All but `shrink_to_fit` need only `&self`, so any threads can call them at once. None of them waits: a
/// borrow that clashes with another gives [`Busy`](HandleError::Busy).
///
/// A *pass* is a loop over all live handles, in no set order. It meets each handle that is live throughout exactly
/// once. It may or may not meet one that is made meanwhile, and does not meet one that is released before its turn.
/// It skips the slots that a burst has left empty, 2,048 at a time.
impl<T, E> Pool<T, E> {
    /// Borrows the handle's object for reading. Any number of such borrows can exist at once.
    /// [`Ref`] has an example.
    ///
    /// # Errors
    ///
    /// If the handle is stale or from another pool, or a [`RefMut`] to its object exists.
    #[inline(always)]
    pub fn get(&self, handle: Handle<T>) -> Result<Ref<'_, T>, HandleError>
    where
        T: Sync,
    {
        let borrow = self.core().borrow_shared(handle.id).map_err(HandleError::of)?;
        Ok(Ref { borrow, handle })
    }

    /// Borrows the handle's object for writing. [`Handle`] has an example.
    ///
    /// # Errors
    ///
    /// If the handle is stale or from another pool, or any other borrow of its object exists.
    #[inline(always)]
    pub fn get_mut(&self, handle: Handle<T>) -> Result<RefMut<'_, T>, HandleError> {
        let borrow = self.core().borrow_exclusive(handle.id).map_err(HandleError::of)?;
        Ok(RefMut { borrow, handle })
    }

    /// Ends the handle, and returns its object to the pool. If the object is borrowed, it returns
    /// when the last borrow ends.
    ///
    /// ```
    /// use magpool::{HandleError, Pool, Pooled};
    ///
    /// let pool = Pool::<String>::default();
    /// let handle = Pooled::into_handle(pool.take());
    /// pool.release(handle)?;
    /// assert_eq!((pool.stats().idle, pool.release(handle)), (1, Err(HandleError::Stale)));
    /// # Ok::<(), HandleError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the handle is stale or from another pool. Of racing releases, one succeeds.
    #[inline]
    pub fn release(&self, handle: Handle<T>) -> Result<(), HandleError> {
        handles::release(self.core(), handle.id).map_err(HandleError::of)
    }

    /// Whether the handle is one of this pool's, and has not been released.
    pub fn contains(&self, handle: Handle<T>) -> bool {
        self.core().table().is_some_and(|table| table.contains(handle.id))
    }

    /// Turns a number from [`Handle::to_u64`] back into a handle.
    ///
    /// Any number is safe: one that stands for no live handle gives a stale one. But the number
    /// does not say which pool it came from. One from another pool, or another run, may stand for
    /// an unrelated object of this pool.
    #[inline]
    pub fn handle_from_u64(&self, id: u64) -> Handle<T> {
        Handle::new(Id { table: self.core().table_or_new().id(), key: id })
    }

    /// A pass that yields each live handle, whether its object is borrowed or not.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let pool = Pool::<String>::default();
    /// let [kept, gone] = [(); 2].map(|()| Pooled::into_handle(pool.take()));
    /// pool.release(gone)?;
    /// assert_eq!(pool.handles().collect::<Vec<_>>(), [kept]);
    /// # Ok::<(), magpool::HandleError>(())
    /// ```
    pub fn handles(&self) -> impl Iterator<Item = Handle<T>> {
        self.core().live_handles().map(Handle::new)
    }

    /// A pass that lends each object to `f` for writing. It gives back the handles that it could
    /// not reach.
    ///
    /// An object that is borrowed when its turn comes gets a second try at the end, and is missed
    /// if it is borrowed even then.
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
        let missed = self.borrow_each(self.core().table().map_or(0..0, Table::range), &mut f);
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
        self.core().borrow_each(slots, |id, borrow| match borrow {
            Some(borrow) => f(RefMut { borrow, handle: Handle::new(id) }),
            None => missed.push(Handle::new(id)),
        });
        missed
    }

    /// The second try. Gives the handles that are still live and borrowed.
    pub(crate) fn borrow_again<'a>(
        &'a self,
        missed: Vec<Handle<T>>,
        mut f: impl FnMut(RefMut<'a, T>),
    ) -> Vec<Handle<T>> {
        let mut still_busy = Vec::new();
        for handle in missed {
            match self.get_mut(handle) {
                Ok(borrow) => f(borrow),
                Err(HandleError::Busy) => still_busy.push(handle),
                Err(_) => {}
            }
        }
        still_busy
    }

    /// A pass that releases each handle, whether its object is borrowed or not. Says how many it
    /// released.
    pub fn release_all(&self) -> usize {
        handles::release_all(self.core())
    }

    /// Frees the memory that the pool has kept for handles that are now released. Those handles
    /// stay stale, and live ones stay valid. It destroys no object: [`trim`](Self::trim) does that.
    ///
    /// Call it after a level or a burst, and not in every frame, since it looks at every handle's
    /// slot. Slots are freed in pages of 64, so each live handle can keep 1 KiB.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let mut pool = Pool::<String>::default();
    /// let burst: Vec<_> = (0..10_000).map(|_| Pooled::into_handle(pool.take())).collect();
    /// pool.release_all();
    /// pool.trim(100);
    /// pool.shrink_to_fit();
    ///
    /// let new = Pooled::into_handle(pool.take());
    /// assert!(pool.contains(new) && !pool.contains(burst[0]));
    /// ```
    #[allow(unsafe_code)]
    pub fn shrink_to_fit(&mut self) {
        if let Some(table) = self.core().table() {
            // SAFETY: every use of a handle, and every `Ref` and `RefMut`, borrows the pool. The core's other
            // holders, which are objects and the upkeep thread, use the table only for `give_up`.
            unsafe { table.shrink() };
        }
    }
}
