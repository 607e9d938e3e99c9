//! The guard that lends a buffer.

use super::loan::Loan;
use crate::common::error::TakeError;
use crate::common::unwind;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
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
    loan: ManuallyDrop<Loan>,
    /// It is `Send` and `Sync` as a `Box<T>` is, and invariant, since its `Vec` goes back to a pool of `T`.
    bounds: PhantomData<Box<T>>,
    invariance: PhantomData<fn(T) -> T>,
}

impl<T> Buffer<T> {
    /// # Safety
    ///
    /// The loan is from a pool of `T`.
    #[inline(always)]
    pub(super) unsafe fn new(loan: Loan) -> Self {
        Self { loan: ManuallyDrop::new(loan), bounds: PhantomData, invariance: PhantomData }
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
    pub fn grow(this: &mut Self, additional: usize) -> Result<(), TakeError> {
        let len = this.len().checked_add(additional).ok_or(TakeError::TooLarge)?;
        if len <= this.capacity() { Ok(()) } else { this.loan.grow(len) }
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
        for step in [doubled, additional] {
            if Self::grow(this, step).is_ok() {
                return;
            }
        }
        this.reserve(additional);
        this.loan.recount();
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
    pub fn into_vec(this: Self) -> Vec<T> {
        let mut this = ManuallyDrop::new(this);
        let vec = mem::take(&mut **this);
        // SAFETY: the guard is never dropped, so the field is not used again.
        unsafe { ManuallyDrop::take(&mut this.loan) }.detach();
        vec
    }
}

impl<T> Drop for Buffer<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let cleared = unwind::catch(|| self.clear());
        let capacity = self.capacity();
        // SAFETY: the field is not used again.
        let loan = unsafe { ManuallyDrop::take(&mut self.loan) };
        match cleared {
            Ok(()) => loan.give_back(capacity),
            Err(panic) => loan.destroy(panic),
        }
    }
}

impl<T> Deref for Buffer<T> {
    type Target = Vec<T>;

    #[inline]
    fn deref(&self) -> &Vec<T> {
        // SAFETY: the loan is from a pool of `T`, and the guard is `Sync` only if `T` is.
        unsafe { self.loan.vec().typed() }
    }
}

impl<T> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<T> {
        // SAFETY: the loan is from a pool of `T`.
        unsafe { self.loan.vec_mut() }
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

impl<T: UnwindSafe> UnwindSafe for Buffer<T> {}
impl<T: RefUnwindSafe> RefUnwindSafe for Buffer<T> {}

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
