//! The guard that lends a buffer.

use super::core::{Block, BlockClass, Core};
use super::sizes::bytes;
use super::take;
use crate::common::error::TakeError;
use crate::common::unwind::{self, Deferred};
use crate::raw::cache::Cache;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::{fmt, io};

/// A `Vec` on loan from a [`BufferPool`](crate::BufferPool). It derefs to the `Vec`. When it drops,
/// on whichever thread, it is emptied and returns to the pool.
///
/// It does not borrow the pool, and is simply freed if that has closed or gone. It can grow in
/// three ways:
///
/// | Through | At `max_bytes` | The pool counts it |
/// |---|---|---|
/// | [`Buffer::grow`] | You get an error | at once |
/// | `io::Write` or `BufMut` | It grows anyway, and other takes wait | at once |
/// | The `Vec`'s own methods | It grows anyway | when it returns, and frees it if it breaks a cap |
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
    // The class that it was lent from, in the block's core. With it here, a return can find its magazine
    // while the block is still being loaded. It is an atomic only so as to be `Send` and `Sync`.
    class: AtomicPtr<BlockClass<T>>,
}

const HELD: &str = "a guard has its buffer until it ends";

impl<T> Buffer<T> {
    /// For a block that was asked for with this length. One with an odd capacity gets that length's class.
    pub(super) fn new(block: Box<Block<T>>, len: usize) -> Self {
        let (sizes, classes) = (block.core.sizes(), block.core.classes());
        let mut choices = [block.charged, len].into_iter();
        let class = choices.find_map(|len| classes.get(sizes.class_of(len)?));
        let class = ptr::from_ref(class.expect("a take opens its class")).cast_mut().into();
        Self { block: ManuallyDrop::new(Some(block)), class }
    }

    /// The warm take. A core's classes hold only its own blocks: each way in goes by the block's core.
    #[inline(always)]
    pub(super) fn take_warm(core: &Core<T>, len: usize) -> Option<Self> {
        let class = core.classes().get(core.sizes().class_of(len)?)?;
        let (block, _) = class.cache.shortcut().pop()?;
        let class = ptr::from_ref(class).cast_mut().into();
        Some(Self { block: ManuallyDrop::new(Some(block)), class })
    }

    /// Makes room for `additional` more elements, within `max_bytes`. Use it for a body whose
    /// length you do not know in advance.
    ///
    /// It never waits. It frees idle buffers if it must, and goes ahead of takes that are waiting.
    /// The capacity rounds up, so it is fine to grow by a little at a time.
    ///
    /// ```
    /// use magpool::{Buffer, BufferPool, TakeError};
    ///
    /// let buffers = BufferPool::<u8>::builder().max_bytes(4096).build();
    /// let (mut body, _other) = (buffers.take(0), buffers.take(1024));
    /// Buffer::grow(&mut body, 3000)?;
    /// body.extend_from_slice(&[7; 3000]);
    /// assert_eq!(Buffer::grow(&mut body, 1000), Err(TakeError::Exhausted));
    /// assert_eq!((body.len(), buffers.total_bytes()), (3000, 4096));
    /// # Ok::<(), TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) if the other buffers in use leave too little of `max_bytes`,
    /// [`TooLarge`](TakeError::TooLarge), or [`OutOfMemory`](TakeError::OutOfMemory). The buffer stays as
    /// it was.
    #[inline]
    #[allow(clippy::missing_panics_doc, reason = "it cannot")]
    pub fn grow(this: &mut Self, additional: usize) -> Result<(), TakeError> {
        let len = this.len().checked_add(additional).ok_or(TakeError::TooLarge)?;
        if len <= this.capacity() {
            Ok(())
        } else {
            take::grow(this.block.as_mut().expect(HELD), len)
        }
    }

    /// Precedes a write of so many elements, and gives the vector.
    #[inline]
    pub(super) fn with_room(this: &mut Self, additional: usize) -> &mut Vec<T> {
        if additional > this.capacity() - this.len() {
            Self::grow_anyway(this, additional);
        }
        this
    }

    /// It doubles, as a `Vec` does, unless only a smaller step keeps within `max_bytes`.
    #[cold]
    fn grow_anyway(this: &mut Self, additional: usize) {
        let doubled = additional.max(this.capacity().saturating_mul(2) - this.len());
        if Self::grow(this, doubled).or_else(|_| Self::grow(this, additional)).is_err() {
            this.reserve(additional);
            take::recount(this.block.as_mut().expect(HELD));
        }
    }

    /// Removes the buffer from the pool for good, and gives you its `Vec` and contents. Its bytes
    /// no longer count towards `max_bytes`.
    ///
    /// ```
    /// let buffers = magpool::BufferPool::<u8>::new();
    /// let mut buffer = buffers.take(100);
    /// buffer.push(7);
    /// assert_eq!(magpool::Buffer::into_vec(buffer), [7]);
    /// assert_eq!(buffers.total_bytes(), 0);
    /// ```
    #[allow(clippy::missing_panics_doc, reason = "it cannot")]
    pub fn into_vec(mut this: Self) -> Vec<T> {
        let Block { vec, charged, core } = *this.block.take().expect(HELD);
        core.change(|state| {
            state.ledger.remove(bytes::<T>(charged));
            state.ledger.counts.detached += 1;
        });
        vec
    }
}

/// Whether the block belongs in the class's cache as it is.
#[inline(always)]
fn is_fit<T>(block: &Block<T>, class: &BlockClass<T>) -> bool {
    block.vec.capacity() == class.capacity && block.charged == class.capacity
}

impl<T> Drop for Buffer<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(mut block) = self.block.take() else { return };
        if let Err(panic) = unwind::catch(|| block.vec.clear()) {
            block.core.clone().destroy(block);
            return Deferred::of(Some(panic)).resume();
        }
        let class = self.class.get_mut().cast_const();
        // SAFETY: the class is in the block's core, which the block keeps alive.
        if is_fit(&block, unsafe { &*class }) {
            // SAFETY: as above, and `push_last` borrows the cache for no longer than it does the block.
            let Err(refused) = Cache::push_last(block, |_| unsafe { &(*class).cache }) else {
                return;
            };
            block = refused;
        }
        // SAFETY: as above.
        unsafe { finish_return(block, class) }
    }
}

/// # Safety
///
/// The class is in the block's core.
#[cold]
#[inline(never)]
unsafe fn finish_return<T>(block: Box<Block<T>>, class: *const BlockClass<T>) {
    let core = block.core.clone();
    // SAFETY: `core` keeps it alive.
    let class = unsafe { &*class };
    if is_fit(&block, class) { core.store(block, class) } else { core.store_changed(block) }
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
        Self::with_room(self, data.len()).write(data)
    }

    #[inline]
    fn write_vectored(&mut self, data: &[io::IoSlice<'_>]) -> io::Result<usize> {
        let len = data.iter().map(|part| part.len()).fold(0, usize::saturating_add);
        Self::with_room(self, len).write_vectored(data)
    }

    #[inline]
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
