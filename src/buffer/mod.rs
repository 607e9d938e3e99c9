//! [`BufferPool`]: a cache for each class of capacity, under one budget in bytes.
//!
//! A warm take and return touch only their class's cache. All else goes to the core.

// From the bottom. Each imports only from those listed before it.

mod ledger;
mod sizes;

mod classes;

mod idle_room;

mod core;

mod upkeep;

mod take;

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
use crate::error::TakeError;
use crate::stats::Stats;
use crate::upkeep::Clock;
use crate::wait::{self, Caller};
use std::fmt;
use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};
use take::Take;

/// A thread-safe pool of `Vec<T>`s of any size, with optional caps in bytes.
///
/// A take gives an empty buffer with room for the length asked. From 1 KiB up, a new buffer's capacity
/// is at most a quarter above that. From 64 bytes up, any buffer's is below twice, so one large message
/// does not make every buffer large. Buffers that go unused for 10 seconds are
/// [freed](BufferPoolBuilder::idle_timeout).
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
    core: Core<T>,
}

impl<T: Send + 'static> BufferPool<T> {
    /// A pool with no caps.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts on a pool with caps, or another timeout.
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
        let mut take = Take::new(&self.core, len)?;
        let block = poll_fn(|context| take.poll(Caller::Task(context.waker()))).await?;
        Ok(Buffer::new(block, len))
    }

    #[inline(always)]
    fn take_inline(&self, len: usize) -> Option<Buffer<T>> {
        Buffer::take_warm(&self.core, len)
    }

    #[cold]
    #[inline(never)]
    fn take_out_of_line(
        &self,
        len: usize,
        timeout: Option<Duration>,
    ) -> Result<Buffer<T>, TakeError> {
        let mut take = Take::new(&self.core, len)?;
        let block = match timeout {
            Some(timeout) => wait::block_on(timeout, |caller| take.poll(caller)),
            None => wait::try_now(|caller| take.poll(caller)),
        };
        Ok(Buffer::new(block?, len))
    }
}

/// Upkeep. Each of these reaches the magazines of all threads, whether running, parked or dead.
/// Figures are exact when the pool is quiet.
impl<T> BufferPool<T> {
    /// The capacity of the idle buffers, in bytes: what `max_idle_bytes` caps.
    pub fn idle_bytes(&self) -> usize {
        self.core.idle_bytes()
    }

    /// The capacity of all buffers, in bytes: what `max_bytes` caps. It lacks what a [`Buffer`] in use has
    /// gained through the `Vec`'s own methods.
    pub fn total_bytes(&self) -> usize {
        self.core.change(|state| state.ledger.bytes())
    }

    /// The pool's counts, in buffers.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// Frees idle buffers, the largest first, until `keep` buffers are left. Says how many it freed.
    pub fn trim(&self, keep: usize) -> usize {
        upkeep::trim(&self.core, keep)
    }

    /// Frees the idle buffers that have outstayed [`idle_timeout`](BufferPoolBuilder::idle_timeout), and
    /// says how many. It works as [`Pool::sweep`](crate::Pool::sweep) does: once you call it, the upkeep
    /// thread leaves the pool to you.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        upkeep::sweep(&self.core, clock, self.core.upkeep().take_over())
    }

    /// Closes the pool, as dropping it does. Idle buffers are freed now, and the others as they
    /// return. Waiters and later takes get [`Closed`](TakeError::Closed).
    pub fn close(&self) {
        self.core.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.core.is_closed()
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
        self.core.upkeep().stop();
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
