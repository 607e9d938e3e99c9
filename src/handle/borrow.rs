//! Borrows of a handle's object.

use super::Handle;
use super::table::{Borrow, Exclusive, Shared};
use crate::forward::forward;
use crate::pool::Pooled;
use std::ops::{Deref, DerefMut};

/// Shared access to a handle's object.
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
pub struct Ref<'a, T> {
    pub(super) borrow: Borrow<'a, T, Shared>,
    pub(super) handle: Handle<T>,
}

/// Exclusive access to a handle's object.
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
pub struct RefMut<'a, T> {
    pub(super) borrow: Borrow<'a, T, Exclusive>,
    pub(super) handle: Handle<T>,
}

impl<'a, T> RefMut<'a, T> {
    /// Releases the handle, and returns the object. False if another call has released the handle during
    /// this borrow. Of all the calls that race to release one handle, exactly one says that it did.
    #[inline]
    pub fn release(this: Self) -> bool {
        let (_returned, was_live) = this.borrow.evict();
        was_live
    }

    /// Releases the handle, unless another call already has, and keeps the object in use. To learn which
    /// it was, first pass the [`handle`](Self::handle) to [`Pool::release`](crate::Pool::release).
    #[inline]
    pub fn into_pooled(this: Self) -> Pooled<'a, T> {
        this.borrow.evict().0
    }
}

impl<T> DerefMut for RefMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.borrow.get_mut()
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
                self.borrow.get()
            }
        }
    };
}

borrow!(Ref);
borrow!(RefMut);
forward!([T] Ref<'_, T>);
forward!(mut [T] RefMut<'_, T>);
