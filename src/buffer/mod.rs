//! [`BufferPool`]: a cache for each class of capacity, under one budget in bytes.
//!
//! A warm take and return touch only their class's cache. All else goes to the budget.

mod budget;
#[cfg(feature = "bytes")]
#[allow(unsafe_code)]
mod buf_mut;
mod builder;
mod class;
#[allow(unsafe_code)]
mod guard;
mod idle_room;
mod shelf;
mod sizes;
mod stock;
mod supply;
mod take;
#[cfg(all(test, not(loom)))]
mod tests;
mod upkeep;

pub use builder::BufferPoolBuilder;
pub use guard::Buffer;

use crate::error::TakeError;
use crate::sync::{Arc, OnceBox};
use crate::upkeep::Period;
use crate::wait::{self, Caller};
use budget::Budget;
use class::Class;
use sizes::{CLASSES, Sizes};
use std::fmt;
use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;
use take::Take;

/// A thread-safe pool of `Vec<T>`s of any size, with optional caps in bytes.
///
/// A take gives an empty buffer with room for the length asked. New buffers have a capacity that is a
/// power of two, or all that `max_bytes` allows. From 64 bytes up, a buffer's capacity is below twice
/// the length asked, so one large message does not make every buffer large.
///
/// ```
/// use magpool::{BufferPool, TakeError};
///
/// let buffers = BufferPool::<u8>::builder().max_bytes(1 << 20).max_idle_bytes(256 << 10).build();
/// let mut body = buffers.take(3000);
/// body.extend_from_slice(b"first use");
/// drop(body);
///
/// let body = buffers.take(4000);
/// assert_eq!((body.len(), body.capacity(), buffers.stats().created), (0, 4096, 1));
/// assert_eq!(buffers.try_take(1 << 20).unwrap_err(), TakeError::Exhausted);
/// assert_eq!(buffers.try_take(usize::MAX).unwrap_err(), TakeError::TooLarge);
/// ```
pub struct BufferPool<T = u8> {
    sizes: Sizes<T>,
    /// A copy of the budget's list, by class.
    classes: [OnceBox<Arc<Class<T>>>; CLASSES],
    budget: Arc<Budget<T>>,
    period: Period,
}

impl<T: Send + 'static> BufferPool<T> {
    /// A pool with no caps.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts on a pool with caps or expiry.
    pub fn builder() -> BufferPoolBuilder<T> {
        BufferPoolBuilder::new()
    }

    /// Takes an empty buffer with room for `len` elements. At `max_bytes` it sleeps until its turn
    /// comes.
    ///
    /// # Panics
    ///
    /// Where [`take_timeout`](Self::take_timeout) gives an error. For a length that comes from
    /// outside the program, use that or another form.
    #[inline]
    #[track_caller]
    pub fn take(&self, len: usize) -> Buffer<T> {
        match self.take_inline(len) {
            Some(buffer) => buffer,
            None => self.take_or_panic(len),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn take_or_panic(&self, len: usize) -> Buffer<T> {
        match self.take_out_of_line(len, Some(Duration::MAX)) {
            Ok(buffer) => buffer,
            Err(error) => panic!("take({len}) failed: {error}"),
        }
    }

    /// Takes an empty buffer with room for `len` elements. Never waits.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) if the buffers in use leave too little of `max_bytes`, or
    /// another take is waiting. Otherwise as [`take_async`](Self::take_async).
    #[inline]
    pub fn try_take(&self, len: usize) -> Result<Buffer<T>, TakeError> {
        self.take_inline(len).map_or_else(|| self.take_out_of_line(len, None), Ok)
    }

    /// Takes an empty buffer with room for `len` elements. At `max_bytes` it sleeps for up to
    /// `timeout`. `Duration::MAX` waits for ever.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](TakeError::TimedOut), or as [`take_async`](Self::take_async).
    #[inline]
    pub fn take_timeout(&self, len: usize, timeout: Duration) -> Result<Buffer<T>, TakeError> {
        self.take_inline(len).map_or_else(|| self.take_out_of_line(len, Some(timeout)), Ok)
    }

    /// Takes an empty buffer with room for `len` elements. At `max_bytes` it waits for its turn,
    /// counted from the first poll.
    ///
    /// The future is `Send` and runs on any executor. Dropping it loses nothing: what it had been
    /// given goes to the next waiter.
    ///
    /// # Errors
    ///
    /// [`TooLarge`](TakeError::TooLarge), with no wait; [`OutOfMemory`](TakeError::OutOfMemory), as
    /// soon as the allocator is asked; or [`Closed`](TakeError::Closed).
    pub async fn take_async(&self, len: usize) -> Result<Buffer<T>, TakeError> {
        if let Some(buffer) = self.take_inline(len) {
            return Ok(buffer);
        }
        let mut take = Take::new(self, len)?;
        poll_fn(|context| take.poll(Caller::Task(context.waker()))).await
    }

    #[inline(always)]
    fn take_inline(&self, len: usize) -> Option<Buffer<T>> {
        Buffer::take_warm(self.classes[self.sizes.class_of(len)?].get()?)
    }

    #[cold]
    #[inline(never)]
    fn take_out_of_line(
        &self,
        len: usize,
        timeout: Option<Duration>,
    ) -> Result<Buffer<T>, TakeError> {
        let mut take = Take::new(self, len)?;
        match timeout {
            Some(timeout) => wait::block_on(timeout, |caller| take.poll(caller)),
            None => wait::try_now(|caller| take.poll(caller)),
        }
    }
}

impl<T: Send + 'static> Default for BufferPool<T> {
    /// A pool with no caps.
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for BufferPool<T> {
    fn drop(&mut self) {
        self.close();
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
