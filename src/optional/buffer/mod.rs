//! [`BufferPool`]: a cache for each class of capacity, under one budget in bytes.
//!
//! A warm take and return touch only their class's cache. All else goes to the core.
//!
//! Only the pool, its builder and its guard know the type of the elements. The constructors are beside the builder.

// From the bottom. Each imports only from those listed before it.

#[allow(unsafe_code)]
mod any_vec;
mod ledger;
mod sizes;

mod classes;

mod idle_room;

mod core;

mod upkeep;

mod take;

#[allow(unsafe_code)]
mod loan;

#[allow(unsafe_code)]
mod guard;

#[cfg(feature = "bytes")]
#[allow(unsafe_code)]
mod buf_mut;
mod builder;
#[cfg(all(test, not(loom)))]
mod tests;

pub use builder::BufferPoolBuilder;
pub use guard::Buffer;

use self::core::Core;
use crate::common::error::TakeError;
use crate::common::stats::Stats;
use crate::upkeep::Clock;
use loan::Loan;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Lends `Vec`s of any size, and can keep all of them within a budget in bytes.
///
/// You ask for a length, and get an empty [`Buffer`] with room for it. The pool keeps buffers
/// sorted by capacity, so one large message does not make every buffer large, as it would in a
/// `Pool<Vec<u8>>`. From 64 bytes up, a buffer's capacity is less than twice what you asked for.
///
/// With no cap, the pool grows to at most 64 MiB, or 8 MiB for each core, or three times the most that
/// you have had in use, whichever is largest. Beyond that, idle buffers make way for new ones.
///
/// Once the pool has 1 MiB or more, it [frees](BufferPoolBuilder::idle_timeout) the buffers that go
/// unused for 10 seconds. Share it by reference or in an `Arc`. Its buffers do not borrow it.
///
/// ```
/// use magpool::{BufferPool, TakeError};
///
/// let buffers = BufferPool::<u8>::builder().max_bytes(1 << 20).max_idle_bytes(256 << 10).build();
/// let mut body = buffers.take(4000);
/// body.extend_from_slice(b"first use");
/// drop(body);
///
/// let body = buffers.take(3000);
/// assert_eq!((body.len(), body.capacity(), buffers.stats().created), (0, 4096, 1));
/// assert_eq!(buffers.try_take(1 << 20).unwrap_err(), TakeError::Exhausted);
/// assert_eq!(buffers.try_take(usize::MAX).unwrap_err(), TakeError::TooLarge);
/// ```
pub struct BufferPool<T = u8> {
    /// Its buffers are `Vec<T>`s.
    core: Core,
    /// Buffers pass between threads, and are never shared. So it is `Send` and `Sync` if `T` is `Send`, and
    /// is invariant.
    bounds: PhantomData<Arc<Mutex<T>>>,
}

#[allow(unsafe_code)]
impl<T: Send + 'static> BufferPool<T> {
    /// Takes an empty buffer with room for `len` elements. If the pool is at `max_bytes`, it blocks
    /// until enough have returned.
    ///
    /// ```
    /// let buffers = magpool::BufferPool::<u8>::new();
    /// let mut block = buffers.take(5000);
    /// assert!(block.is_empty() && block.capacity() >= 5000);
    ///
    /// // To read into it, first give it a length.
    /// block.resize(5000, 0);
    /// std::io::Read::read_exact(&mut std::io::repeat(7), &mut block)?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the pool is closed, or can never supply that length. So for a length that comes from
    /// outside the program, use [`take_timeout`](Self::take_timeout) or another form that gives an
    /// error.
    #[inline]
    #[track_caller]
    pub fn take(&self, len: usize) -> Buffer<T> {
        match self.take_warm(len) {
            Some(buffer) => buffer,
            // SAFETY: the loan is from this pool.
            None => unsafe { Buffer::new(Loan::take_or_panic(&self.core, len)) },
        }
    }

    /// Takes an empty buffer with room for `len` elements. Never waits.
    ///
    /// ```
    /// use magpool::{BufferPool, TakeError};
    ///
    /// let buffers = BufferPool::<u8>::builder().max_bytes(4096).build();
    /// let most = buffers.try_take(3000)?;
    /// assert_eq!(buffers.try_take(2000).unwrap_err(), TakeError::Exhausted);
    /// drop(most);
    /// assert!(buffers.try_take(2000).is_ok());
    /// # Ok::<(), TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) if the buffers in use leave too little of `max_bytes`, or
    /// another take is waiting. Otherwise as [`take_async`](Self::take_async).
    #[inline]
    pub fn try_take(&self, len: usize) -> Result<Buffer<T>, TakeError> {
        self.take_within(len, None)
    }

    /// Takes an empty buffer with room for `len` elements. If the pool is at `max_bytes`, it blocks
    /// for up to `timeout`. `Duration::MAX` waits for ever.
    ///
    /// ```
    /// use magpool::{BufferPool, TakeError};
    /// use std::time::Duration;
    ///
    /// let buffers = BufferPool::<u8>::builder().max_bytes(4096).build();
    /// let (_all, wait) = (buffers.take(4096), Duration::from_millis(1));
    /// assert_eq!(buffers.take_timeout(1, wait).unwrap_err(), TakeError::TimedOut);
    /// assert_eq!(buffers.take_timeout(5000, wait).unwrap_err(), TakeError::TooLarge);
    /// ```
    ///
    /// # Errors
    ///
    /// [`TimedOut`](TakeError::TimedOut), or as [`take_async`](Self::take_async).
    #[inline]
    pub fn take_timeout(&self, len: usize, timeout: Duration) -> Result<Buffer<T>, TakeError> {
        self.take_within(len, Some(timeout))
    }

    /// Takes an empty buffer with room for `len` elements. If the pool is at `max_bytes`, it waits
    /// without blocking the thread.
    ///
    /// The future is `Send`, runs on any executor, and joins the queue at its first poll. It is
    /// safe to cancel, so you can put it in your executor's timeout.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tokio::time::timeout;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let buffers = magpool::BufferPool::<u8>::builder().max_bytes(1 << 20).build();
    /// let body = timeout(Duration::from_secs(5), buffers.take_async(1500)).await??;
    /// assert!(body.capacity() >= 1500);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`TooLarge`](TakeError::TooLarge), with no wait, if the length is above `max_bytes` or too
    ///   large for a `Vec`.
    /// - [`OutOfMemory`](TakeError::OutOfMemory) if the allocator refuses.
    /// - [`Closed`](TakeError::Closed).
    pub async fn take_async(&self, len: usize) -> Result<Buffer<T>, TakeError> {
        if let Some(buffer) = self.take_warm(len) {
            return Ok(buffer);
        }
        let loan = Loan::take_async(&self.core, len).await?;
        // SAFETY: the loan is from this pool.
        Ok(unsafe { Buffer::new(loan) })
    }

    #[inline(always)]
    fn take_warm(&self, len: usize) -> Option<Buffer<T>> {
        let loan = Loan::take_warm(&self.core, len, size_of::<T>())?;
        // SAFETY: the loan is from this pool.
        Some(unsafe { Buffer::new(loan) })
    }

    /// With no timeout, it does not wait at all.
    #[inline(always)]
    fn take_within(&self, len: usize, timeout: Option<Duration>) -> Result<Buffer<T>, TakeError> {
        if let Some(buffer) = self.take_warm(len) {
            return Ok(buffer);
        }
        let loan = Loan::take(&self.core, len, timeout)?;
        // SAFETY: the loan is from this pool.
        Ok(unsafe { Buffer::new(loan) })
    }
}

/// # Upkeep
///
/// These reach the idle buffers of all threads, including threads that are asleep or have ended.
impl<T> BufferPool<T> {
    /// The capacity of the idle buffers, in bytes: what `max_idle_bytes` caps.
    pub fn idle_bytes(&self) -> usize {
        self.core.idle_bytes()
    }

    /// The capacity of all buffers, idle and in use, in bytes. This is what `max_bytes` caps.
    ///
    /// If a [`Buffer`] has grown through the `Vec`'s own methods, the growth shows only once it has
    /// returned.
    ///
    /// ```
    /// let buffers = magpool::BufferPool::<u8>::new();
    /// let _held = buffers.take(4096);
    /// drop(buffers.take(1024));
    /// assert_eq!((buffers.total_bytes(), buffers.idle_bytes()), (5120, 1024));
    /// ```
    pub fn total_bytes(&self) -> usize {
        self.core.total_bytes()
    }

    /// How many buffers are idle and in use, and the totals so far. It counts buffers, and not
    /// bytes.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// Frees idle buffers, the largest first, until `keep` buffers are left. Says how many it freed.
    ///
    /// ```
    /// let buffers = magpool::BufferPool::<u8>::new();
    /// drop([1024, 4096, 1 << 20].map(|len| buffers.take(len)));
    /// assert_eq!(buffers.trim(1), 2);
    /// assert_eq!(buffers.idle_bytes(), 1024);
    /// ```
    pub fn trim(&self, keep: usize) -> usize {
        upkeep::trim(&self.core, keep)
    }

    /// Frees the idle buffers that have outstayed [`idle_timeout`](BufferPoolBuilder::idle_timeout), and
    /// says how many. It works as [`Pool::sweep`](crate::Pool::sweep) does: if you have set the timeout,
    /// the upkeep thread then leaves the pool to you. With the default timeout, it goes on sweeping too.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), but by a clock of your own.
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    ///
    /// let (buffers, start) = (magpool::BufferPool::<u8>::new(), Instant::now());
    /// drop(buffers.take(4096));
    /// assert_eq!(buffers.sweep_at(start), 0);
    /// assert_eq!(buffers.sweep_at(start + Duration::from_secs(10)), 1);
    /// ```
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        upkeep::sweep(&self.core, clock, self.core.upkeep().take_over())
    }

    /// Closes the pool, as dropping it does. Idle buffers are freed now, and the others as they
    /// return. Waiters and later takes get [`Closed`](TakeError::Closed), on which a plain
    /// [`take`](Self::take) panics.
    pub fn close(&self) {
        self.core.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.core.is_closed()
    }
}

impl<T> Drop for BufferPool<T> {
    fn drop(&mut self) {
        self.core.leave_and_close();
    }
}

impl<T> fmt::Debug for BufferPool<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferPool")
            .field("idle_bytes", &self.idle_bytes())
            .field("total_bytes", &self.total_bytes())
            .field("stats", &self.stats())
            .field("closed", &self.is_closed())
            .finish()
    }
}

// A buffer that a panic interrupted is emptied or freed before anyone else sees it.
impl<T> UnwindSafe for BufferPool<T> {}
impl<T> RefUnwindSafe for BufferPool<T> {}
