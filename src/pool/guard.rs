//! The guards that lend a pool's objects.
//!
//! Both hold a `Node<T>`, and so are `Send` for `T: Send` and `Sync` only for `T: Sync`. They
//! are invariant in `T` because a node reaches hooks that take `&mut T`.

use crate::engine::{Engine, Node};
use crate::forward::forward;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// An object in use. Dropping the guard returns it, on whichever thread that happens.
///
/// Its functions are called as `Pooled::detach(guard)`, so that they hide none of `T`'s methods.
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
pub struct Pooled<'a, T> {
    node: ManuallyDrop<Node<T>>,
    engine: &'a Engine<T>,
}

/// An object in use, with no tie to the pool's lifetime. If the pool is gone when the guard drops,
/// the object is destroyed.
///
/// It is one word, and a warm take and return touches no reference count.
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
pub struct OwnedPooled<T> {
    node: ManuallyDrop<Node<T>>,
}

impl<'a, T> Pooled<'a, T> {
    #[inline]
    pub(crate) fn new(engine: &'a Engine<T>, node: Node<T>) -> Self {
        Self { node: ManuallyDrop::new(node), engine }
    }

    #[inline]
    pub(crate) fn engine(this: &Self) -> &'a Engine<T> {
        this.engine
    }

    /// Unties the guard from the pool's lifetime. It costs nothing.
    #[inline]
    pub fn into_owned(this: Self) -> OwnedPooled<T> {
        OwnedPooled::new(Self::into_node(this))
    }
}

impl<T> OwnedPooled<T> {
    #[inline]
    pub(crate) fn new(node: Node<T>) -> Self {
        Self { node: ManuallyDrop::new(node) }
    }
}

impl<T> From<Pooled<'_, T>> for OwnedPooled<T> {
    fn from(guard: Pooled<'_, T>) -> Self {
        Pooled::into_owned(guard)
    }
}

impl<T> Drop for Pooled<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        self.engine.return_borrowed(unsafe { ManuallyDrop::take(&mut self.node) });
    }
}

impl<T> Drop for OwnedPooled<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        Engine::return_owned(unsafe { ManuallyDrop::take(&mut self.node) });
    }
}

macro_rules! guard {
    ($guard:ty) => {
        impl<T> $guard {
            #[inline]
            pub(crate) fn into_node(this: Self) -> Node<T> {
                // SAFETY: the guard is never dropped, so the field is not used again.
                unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(this).node) }
            }

            /// Removes the object from the pool, which frees its capacity. No hook runs.
            pub fn detach(this: Self) -> T {
                Self::into_node(this).detach()
            }

            /// Destroys the object, which frees its capacity. Of the hooks, only `on_destroy` runs.
            pub fn discard(this: Self) {
                Self::into_node(this).destroy();
            }
        }

        impl<T> Deref for $guard {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.node.value
            }
        }

        impl<T> DerefMut for $guard {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                &mut self.node.value
            }
        }

        forward!(mut [T] $guard);
    };
}

guard!(Pooled<'_, T>);
guard!(OwnedPooled<T>);
