//! The guard that lends a buffer.

use super::class::{Block, Class};
use crate::cache::Cache;
use crate::sync::Arc;
use crate::unwind::{self, Deferred};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicPtr;
use std::{fmt, io};

/// A `Vec` on loan from a [`BufferPool`](crate::BufferPool). Dropping the guard empties it and returns
/// it, on whichever thread that happens, or frees it if the pool has closed or gone.
///
/// It may grow or shrink like any `Vec`. The pool learns of that only at the return, so growth is
/// outside `max_bytes` until then: take what you need.
///
/// ```
/// use std::io::Write;
///
/// let buffers = magpool::BufferPool::<u8>::new();
/// let mut reply = buffers.take(1000);
/// write!(reply, "{} OK", 200)?;
///
/// let bytes = bytes::Bytes::from_owner(reply);
/// std::thread::spawn(move || assert_eq!(bytes, "200 OK")).join().unwrap();
/// assert_eq!(buffers.idle_bytes(), 1024);
/// # Ok::<(), std::io::Error>(())
/// ```
#[must_use = "dropping the guard returns the buffer at once"]
pub struct Buffer<T = u8> {
    // `drop` always empties it. Code for the case that it did not would keep that from being inlined.
    block: ManuallyDrop<Option<Box<Block<T>>>>,
    // A copy of the block's own pointer, so that a return can find its magazine while the block is still
    // being loaded. It is an atomic only so as to be `Send` and `Sync`.
    class: AtomicPtr<Class<T>>,
}

const HELD: &str = "a guard has its buffer until it ends";

impl<T> Buffer<T> {
    pub(super) fn new(block: Box<Block<T>>) -> Self {
        let class = Arc::as_ptr(&block.class).cast_mut().into();
        Self { block: ManuallyDrop::new(Some(block)), class }
    }

    /// The warm take. A class's cache holds only its own blocks.
    #[inline(always)]
    pub(super) fn take_warm(class: &Arc<Class<T>>) -> Option<Self> {
        let pointer = Arc::as_ptr(class);
        let (block, _) = class.cache.shortcut().pop()?;
        debug_assert!(Arc::ptr_eq(&block.class, class));
        Some(Self { block: ManuallyDrop::new(Some(block)), class: pointer.cast_mut().into() })
    }

    /// Removes the buffer from the pool, with its contents, which frees its bytes under `max_bytes`.
    /// It is called as `Buffer::into_vec(buffer)`.
    #[allow(clippy::missing_panics_doc, reason = "it cannot")]
    pub fn into_vec(mut this: Self) -> Vec<T> {
        let Block { vec, class, charged } = *this.block.take().expect(HELD);
        class.budget.with_stock(|stock| stock.count_detached(charged));
        vec
    }
}

impl<T> Drop for Buffer<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(mut block) = self.block.take() else { return };
        if let Err(panic) = unwind::catch(|| block.vec.clear()) {
            block.class.budget.destroy(block.vec, block.charged);
            return Deferred::of(Some(panic)).resume();
        }
        let class = self.class.get_mut().cast_const();
        // SAFETY: it is the block's class, which the block keeps alive.
        let pushed = match block.is_standard_in(unsafe { &*class }) {
            // SAFETY: as above, and `push_last` borrows the cache for no longer than it does the block.
            true => Cache::push_last(block, |_| unsafe { &(*class).cache }),
            false => Err(block),
        };
        pushed.unwrap_or_else(Block::give_back);
    }
}

impl<T> Deref for Buffer<T> {
    type Target = Vec<T>;

    #[inline]
    fn deref(&self) -> &Vec<T> {
        &self.block.as_ref().expect(HELD).vec
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.block.as_mut().expect(HELD).vec
    }
}

impl<T> AsRef<[T]> for Buffer<T> {
    #[inline]
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for Buffer<T> {
    #[inline]
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: fmt::Debug> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl io::Write for Buffer {
    #[inline]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (**self).write(data)
    }

    #[inline]
    fn write_vectored(&mut self, data: &[io::IoSlice<'_>]) -> io::Result<usize> {
        (**self).write_vectored(data)
    }

    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
