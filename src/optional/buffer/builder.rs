//! Making a [`BufferPool`]: its constructors, and its settings.

use super::BufferPool;
use super::any_vec::AnyVec;
use super::core::{Core, Limits};
use super::upkeep;
use crate::common::error::BuildError;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

/// Long enough to span the gaps in a steady load, and short enough that a burst's memory is soon back.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// With the default timeout, less than this is not worth a thread.
const DEFAULT_FLOOR: usize = 1 << 20;

impl<T: Send + 'static> BufferPool<T> {
    /// A pool with no caps, and the default [`idle_timeout`](BufferPoolBuilder::idle_timeout).
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Gives a [`BufferPoolBuilder`], on which to set caps or another timeout.
    pub fn builder() -> BufferPoolBuilder<T> {
        BufferPoolBuilder { limits: Limits::default(), elements: PhantomData }
    }
}

impl<T: Send + 'static> Default for BufferPool<T> {
    /// A pool with no caps.
    fn default() -> Self {
        Self::new()
    }
}

/// Sets the caps and expiry of a [`BufferPool`]. Get one from [`BufferPool::builder`].
///
/// By default there is no cap, and `idle_timeout` is 10 seconds. The caps count the buffers'
/// capacity, and not their length or the pool's own bookkeeping.
///
/// ```
/// let buffers = magpool::BufferPool::<u8>::builder()
///     .max_bytes(256 << 20)
///     .max_idle_bytes(64 << 20)
///     .idle_timeout(std::time::Duration::from_secs(60))
///     .build();
/// assert!(buffers.try_take(257 << 20).is_err());
/// ```
#[must_use]
pub struct BufferPoolBuilder<T = u8> {
    limits: Limits,
    elements: PhantomData<fn() -> T>,
}

impl<T: Send + 'static> BufferPoolBuilder<T> {
    /// Caps the bytes of all buffers, idle and in use.
    ///
    /// At the cap, a take frees idle buffers of other sizes, if that makes enough room. Otherwise
    /// it waits in line, so small takes cannot starve a large one. A caller that waits for one
    /// buffer while it holds another can deadlock.
    ///
    /// ```
    /// let buffers = magpool::BufferPool::<u8>::builder().max_bytes(4096).build();
    /// drop(buffers.take(1024));
    /// let _all = buffers.take(4096); // the idle buffer makes way
    /// assert_eq!((buffers.total_bytes(), buffers.stats().destroyed), (4096, 1));
    /// ```
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_bytes = Some(bytes);
        self
    }

    /// Sets how long new takes may pass those that are waiting, as [in a
    /// `Pool`](crate::PoolBuilder::overtaking), and with the same default. A take passes only a
    /// waiter that has been given a buffer that this take could use, and has yet to wake.
    pub fn overtaking(mut self, patience: Duration) -> Self {
        self.limits.overtaking = Some(patience);
        self
    }

    /// Caps the bytes that are kept for reuse, over all sizes and threads. A buffer that would pass
    /// the cap is freed as it returns. It never makes a take wait.
    ///
    /// If the pool stays short of room, it also frees the buffers that go unused meanwhile. So what
    /// it keeps follows the sizes that you are using now.
    ///
    /// ```
    /// let buffers = magpool::BufferPool::<u8>::builder().max_idle_bytes(8192).build();
    /// drop([4096; 5].map(|len| buffers.take(len)));
    /// assert_eq!(buffers.idle_bytes(), 8192);
    /// ```
    pub fn max_idle_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_idle_bytes = Some(bytes);
        self
    }

    /// Frees the buffers that have not been needed for this long, as [in a
    /// `Pool`](crate::PoolBuilder::idle_timeout). `Duration::MAX` keeps them for good.
    ///
    /// The default is 10 seconds. With that default, a pool that has less than 1 MiB is left alone,
    /// so that it starts no upkeep thread.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.expiry.set_timeout(timeout);
        self
    }

    /// Keeps the upkeep thread away, so that buffers expire only in your own [sweeps](BufferPool::sweep).
    pub fn manual_sweep(mut self) -> Self {
        self.limits.expiry.is_manual = true;
        self
    }

    /// Caps the buffers that one [sweep](BufferPool::sweep) frees, as in
    /// [a `Pool`](crate::PoolBuilder::sweep_limit).
    pub fn sweep_limit(mut self, buffers: usize) -> Self {
        self.limits.expiry.sweep_limit = Some(buffers);
        self
    }

    /// Builds the pool, which is empty.
    ///
    /// # Errors
    ///
    /// If `max_bytes` or `sweep_limit` is zero.
    pub fn try_build(self) -> Result<BufferPool<T>, BuildError> {
        // This is the only place that makes a pool, and so all of its buffers are `Vec<T>`s.
        let core = build_core(size_of::<T>(), AnyVec::new::<T>, self.limits)?;
        Ok(BufferPool { core, bounds: PhantomData })
    }

    /// Builds the pool.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) gives an error.
    #[track_caller]
    pub fn build(self) -> BufferPool<T> {
        BuildError::or_panic(self.try_build())
    }
}

fn build_core(
    element_size: usize,
    new_vec: fn() -> AnyVec,
    mut limits: Limits,
) -> Result<Core, BuildError> {
    BuildError::check_cap("max_bytes", limits.max_bytes)?;
    limits.expiry.check()?;
    // Registers now, so that no take waits for the kernel.
    crate::sync::HeavyFence::request();
    let has_default_timeout = limits.expiry.default_to(DEFAULT_TIMEOUT);
    let floor = if has_default_timeout { DEFAULT_FLOOR } else { 0 };
    let core = Core::new(element_size, new_vec, limits, floor);
    if limits.expiry.timeout().is_some() {
        core.upkeep().start(&core, upkeep::sweep, upkeep::next_sweep);
    }
    Ok(core)
}

impl<T> fmt::Debug for BufferPoolBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BufferPoolBuilder").field(&self.limits).finish()
    }
}
