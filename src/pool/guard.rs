//! The guards that lend a pool's objects.
//!
//! Both hold a `Node<T>`, and so are `Send` for `T: Send` and `Sync` only for `T: Sync`. They
//! are invariant in `T` because a node reaches hooks that take `&mut T`.

use super::core::{Core, Node};
use crate::common::forward::forward;
use crate::raw::cache::{Cache, Shortcut};
use crate::raw::object::Rejected;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr;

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
pub struct Pooled<'a, T> {
    // No more than these two words: a third makes a `Vec` of guards twice as slow.
    node: ManuallyDrop<Node<T>>,
    /// Into the cache of the node's core, which is borrowed for `'a`.
    shortcut: Shortcut<'a, Node<T>>,
}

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
pub struct OwnedPooled<T> {
    node: ManuallyDrop<Node<T>>,
}

impl<'a, T> Pooled<'a, T> {
    /// The warm take: all that callers inline. `None` also if the object fails its checks.
    #[inline(always)]
    pub(crate) fn take_warm(core: &'a Core<T>) -> Option<Self> {
        let shortcut = core.cache().shortcut();
        let (node, has_checks) = shortcut.pop()?;
        let node = if has_checks { node.check_out_or_destroy()? } else { node };
        Some(Self { node: ManuallyDrop::new(node), shortcut })
    }

    #[inline]
    pub(crate) fn new(core: &'a Core<T>, node: Node<T>) -> Self {
        core.assert_owns(&node);
        Self { node: ManuallyDrop::new(node), shortcut: core.cache().shortcut() }
    }

    /// Ends the guard, and gives `f` its object and a reference to its core that needs no counting.
    #[inline(always)]
    pub(crate) fn open<R>(this: Self, f: impl FnOnce(&Core<T>, Node<T>) -> R) -> R {
        let node = Self::into_node(this);
        // SAFETY: the guard has borrowed the core for `'a`, which lasts through this call.
        f(&*unsafe { uncounted_core(&node) }, node)
    }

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
    // The warm return. It is only just small enough for the compiler to inline: measure any change.
    #[inline(always)]
    fn drop(&mut self) {
        // Nothing here unwinds. `ManuallyDrop` keeps out the code for that.
        let rejected = ManuallyDrop::new(self.node.run_return_hooks());
        // SAFETY: the field is not used again.
        let mut node = unsafe { ManuallyDrop::take(&mut self.node) };
        if rejected.is_none() {
            let Err(refused) = self.shortcut.push(node) else { return };
            node = refused;
        }
        // SAFETY: the guard has borrowed the pool.
        unsafe { finish_return(node, ManuallyDrop::into_inner(rejected)) }
    }
}

/// # Safety
///
/// The caller has borrowed the node's pool, which keeps its core alive until this returns.
#[cold]
#[inline(never)]
unsafe fn finish_return<T>(node: Node<T>, rejected: Option<Rejected>) {
    if let Some(rejected) = rejected {
        return node.reject(rejected);
    }
    // SAFETY: as the caller promises.
    let core = unsafe { uncounted_core(&node) };
    // The guard may have come from another thread, and so have the wrong shortcut.
    if let Err(node) = core.cache().shortcut().push(node) {
        core.store_or_destroy(node);
    }
}

/// A copy of the node's reference to its core. A counted one would be a write that all threads share.
///
/// # Safety
///
/// Something besides the node keeps the core alive for as long as the copy is used.
#[inline(always)]
unsafe fn uncounted_core<T>(node: &Node<T>) -> ManuallyDrop<Core<T>> {
    // SAFETY: the copy is never dropped.
    ManuallyDrop::new(unsafe { ptr::read(node.permit().core()) })
}

impl<T> Drop for OwnedPooled<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let rejected = ManuallyDrop::new(self.node.run_return_hooks());
        // SAFETY: the field is not used again.
        let mut node = unsafe { ManuallyDrop::take(&mut self.node) };
        if rejected.is_none() {
            let Err(refused) = Cache::push_last(node, |it| it.permit().core().cache()) else {
                return;
            };
            node = refused;
        }
        finish_owned_return(node, ManuallyDrop::into_inner(rejected));
    }
}

#[cold]
#[inline(never)]
fn finish_owned_return<T>(node: Node<T>, rejected: Option<Rejected>) {
    match rejected {
        Some(rejected) => node.reject(rejected),
        None => node.permit().core().clone().store_or_destroy(node),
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

            /// Removes the object from the pool for good, and gives it to you. That frees its place
            /// under the cap. No hook runs.
            pub fn detach(this: Self) -> T {
                Self::into_node(this).detach()
            }

            /// Destroys the object in place of returning it, as when you know that it is broken.
            /// That frees its place under the cap. Of the hooks, only `on_destroy` runs.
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
