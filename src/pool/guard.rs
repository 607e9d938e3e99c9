//! The guards that lend a pool's objects. Each is one of the engine's loans, with its type.

use crate::common::forward::forward;
use crate::engine::core::loan::{Loan, OwnedLoan};
use crate::typed::{Shared, Typed};
use std::ops::{Deref, DerefMut};

/// The guard that a take gives you. It derefs to the object, and returns that to its
/// [`Pool`](crate::Pool) when it drops, on whichever thread.
///
/// It borrows the pool. For a guard that does not, see [`OwnedPooled`]. Its own functions are
/// called as `Pooled::detach(guard)`, so that they hide none of the object's methods.
///
/// ```
/// use magpool::{Pool, Pooled};
///
/// let pool = Pool::<String>::default();
/// let mut text = pool.take();
/// text.push_str("mine to keep");
/// let text: String = Pooled::detach(text);
/// assert_eq!(pool.stats().size, 0);
/// ```
#[must_use = "dropping the guard returns the object at once"]
pub struct Pooled<'a, T: 'a>(pub(crate) Typed<T, Loan<'a>>);

/// A guard that does not borrow its [`Pool`](crate::Pool), so it can move into a thread, a task or
/// a struct.
///
/// Get one from [`Pool::take_owned`](crate::Pool::take_owned) or [`Pooled::into_owned`]. It is one
/// word, and as a rule touches no reference count. If the pool has gone when the guard drops, the
/// object is destroyed.
///
/// ```
/// let pool = magpool::Pool::<Vec<u8>>::default();
/// let mut buffer = pool.take_owned();
/// buffer.extend_from_slice(b"reply");
///
/// let bytes = bytes::Bytes::from_owner(buffer);
/// std::thread::spawn(move || assert_eq!(&bytes[..], b"reply")).join().unwrap();
/// assert_eq!(pool.stats().idle, 1);
/// ```
#[must_use = "dropping the guard returns the object at once"]
pub struct OwnedPooled<T>(Typed<T, OwnedLoan>);

/// A guard with clones, for an object that several jobs read. The last one to drop returns the object.
///
/// Get one from [`Pooled::into_shared`] or [`OwnedPooled::into_shared`]. It is like an `Arc<OwnedPooled<T>>`, but
/// allocates nothing. It does not borrow its [`Pool`](crate::Pool): if that has gone, the last clone destroys the
/// object. Like an `Arc`, it aborts the process if its count overflows, which takes two billion clones.
///
/// ```
/// use magpool::{Pool, Pooled};
///
/// let pool = Pool::<Vec<u32>>::default();
/// let mut visible = pool.take();
/// visible.extend([1, 2, 3]);
///
/// let visible = Pooled::into_shared(visible);
/// let for_shadows = visible.clone();
/// std::thread::spawn(move || assert_eq!(for_shadows.len(), 3)).join().unwrap();
/// assert_eq!(pool.stats().idle, 0);
/// drop(visible);
/// assert_eq!(pool.stats().idle, 1);
/// ```
#[must_use = "dropping the last clone returns the object at once"]
pub struct SharedPooled<T>(Shared<T>);

impl<T> Clone for SharedPooled<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for SharedPooled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

forward!(ref [T] SharedPooled<T>);

impl<T> Pooled<'_, T> {
    /// Turns this into a guard that does not borrow the pool. It costs nothing.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let pool = Pool::<String>::default();
    /// let mut text = Pooled::into_owned(pool.try_take()?);
    /// drop(pool);
    /// text.push_str("still usable");
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    #[inline]
    pub fn into_owned(this: Self) -> OwnedPooled<T> {
        OwnedPooled(this.0.into_node().into_owned_loan())
    }
}

impl<T> From<Pooled<'_, T>> for OwnedPooled<T> {
    fn from(guard: Pooled<'_, T>) -> Self {
        Pooled::into_owned(guard)
    }
}

macro_rules! guard {
    ($guard:ty) => {
        impl<T> $guard {
            /// Turns this into a guard that can be cloned, and that only reads the object.
            #[inline]
            pub fn into_shared(this: Self) -> SharedPooled<T> {
                SharedPooled(Shared::new(this.0.into_node()))
            }

            /// Removes the object from the pool for good, and gives it to you. That frees its place
            /// under the cap. No hook runs.
            pub fn detach(this: Self) -> T {
                this.0.into_node().detach()
            }

            /// Destroys the object in place of returning it, as when you know that it is broken.
            /// That frees its place under the cap. Of the hooks, only `on_destroy` runs.
            pub fn discard(this: Self) {
                this.0.into_node().into_untyped().destroy();
            }
        }

        impl<T> Deref for $guard {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.0
            }
        }

        impl<T> DerefMut for $guard {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                &mut self.0
            }
        }

        forward!(mut [T] $guard);
    };
}

guard!(Pooled<'_, T>);
guard!(OwnedPooled<T>);
