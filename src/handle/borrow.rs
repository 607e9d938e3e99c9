//! Borrows of a handle's object.

use super::id::Handle;
use crate::common::forward::forward;
use crate::engine::core::handles::Borrow;
use crate::engine::slots::{Exclusive, Shared};
use crate::pool::Pooled;
use crate::typed::Typed;
use std::ops::{Deref, DerefMut};

/// A borrow of a handle's object for reading, from [`Pool::get`](crate::Pool::get). While it lasts,
/// no one can write to the object.
///
/// ```
/// use magpool::{Pool, Pooled};
///
/// let pool = Pool::<String>::default();
/// let handle = Pooled::into_handle(pool.take());
/// let (first, second) = (pool.get(handle)?, pool.get(handle)?);
/// assert_eq!(*first, *second);
/// assert!(pool.get_mut(handle).is_err());
/// # Ok::<(), magpool::HandleError>(())
/// ```
#[must_use]
pub struct Ref<'a, T: 'a> {
    pub(super) borrow: Typed<T, Borrow<'a, Shared>>,
    pub(super) handle: Handle<T>,
}

/// A borrow of a handle's object for writing, from [`Pool::get_mut`](crate::Pool::get_mut) or a
/// pass. While it lasts, no one else can borrow the object.
///
/// ```
/// use magpool::{Pool, Pooled, RefMut};
///
/// let lives = Pool::new(|| 1, |n| *n = 1);
/// let handle = Pooled::into_handle(lives.take());
/// let missed = lives.for_each(|mut left| {
///     *left -= 1;
///     if *left == 0 {
///         assert!(RefMut::release(left));
///     }
/// });
/// assert!(missed.is_empty() && !lives.contains(handle));
/// ```
#[must_use]
pub struct RefMut<'a, T: 'a> {
    pub(super) borrow: Typed<T, Borrow<'a, Exclusive>>,
    pub(super) handle: Handle<T>,
}

impl<'a, T> RefMut<'a, T> {
    /// Releases the handle, and returns its object to the pool. It gives false if another call
    /// released the handle during this borrow. [`RefMut`] has an example.
    #[inline]
    pub fn release(this: Self) -> bool {
        let (loan, was_live) = this.borrow.evict();
        drop(loan);
        was_live
    }

    /// Trades the handle for a guard: the handle goes stale, and the object stays in use.
    ///
    /// It works even if another call has released the handle during this borrow. If you need to
    /// know that, first pass the [`handle`](Self::handle) to
    /// [`Pool::release`](crate::Pool::release), which tells you.
    ///
    /// ```
    /// use magpool::{Pool, Pooled, RefMut};
    ///
    /// let pool = Pool::<String>::default();
    /// let handle = Pooled::into_handle(pool.take());
    /// let guard = RefMut::into_pooled(pool.get_mut(handle)?);
    /// assert_eq!((pool.contains(handle), pool.stats().in_use), (false, 1));
    /// # Ok::<(), magpool::HandleError>(())
    /// ```
    #[inline]
    pub fn into_pooled(this: Self) -> Pooled<'a, T> {
        let (loan, _was_live) = this.borrow.evict();
        Pooled(loan)
    }
}

impl<T> DerefMut for RefMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.borrow
    }
}

macro_rules! borrow {
    ($name:ident) => {
        impl<T> $name<'_, T> {
            /// The handle that this borrows through.
            #[inline]
            pub fn handle(this: &Self) -> Handle<T> {
                this.handle
            }
        }

        impl<T> Deref for $name<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.borrow
            }
        }
    };
}

borrow!(Ref);
borrow!(RefMut);
forward!(ref [T] Ref<'_, T>);
forward!(mut [T] RefMut<'_, T>);
