//! A buffer pool's settings.

use super::BufferPool;
use super::core::{Core, Limits};
use super::upkeep;
use crate::error::BuildError;
use crate::upkeep::HAS_CLOCK;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

/// Long enough to span the gaps in a steady load, and short enough that a burst's memory is soon back.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// With the default timeout, less than this is not worth a thread.
const DEFAULT_FLOOR: usize = 1 << 20;

/// The settings of a [`BufferPool`]. All but `idle_timeout` are off by default, and setting one again
/// replaces it.
///
/// The caps count capacity: not length, nor the pool's own bookkeeping.
#[must_use]
pub struct BufferPoolBuilder<T = u8> {
    limits: Limits,
    elements: PhantomData<fn() -> T>,
}

impl<T: Send + 'static> BufferPoolBuilder<T> {
    pub(super) fn new() -> Self {
        Self { limits: Limits::default(), elements: PhantomData }
    }

    /// Caps the bytes of all buffers, idle and in use. At the cap, idle buffers of other sizes are
    /// freed if that makes room. If not, takes wait in arrival order, but for [`overtaking`](Self::overtaking), so small
    /// ones cannot starve a large one.
    ///
    /// A caller that waits for one buffer while it holds another can deadlock.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_bytes = Some(bytes);
        self
    }

    /// As [`PoolBuilder::overtaking`](crate::PoolBuilder::overtaking), with the same default. A take
    /// passes the waiters only for a buffer of its own size that one of them has yet to collect.
    pub fn overtaking(mut self, patience: Duration) -> Self {
        self.limits.overtaking = Some(patience);
        self
    }

    /// Caps the bytes that are kept for reuse, over all sizes and threads. A return that would pass
    /// it is freed. If the pool stays short of room, the buffers that go unused meanwhile are
    /// freed too, so what is kept follows the sizes in use.
    pub fn max_idle_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_idle_bytes = Some(bytes);
        self
    }

    /// Frees the buffers that have not been needed for this long, as in
    /// [a `Pool`](crate::PoolBuilder::idle_timeout). `Duration::MAX` keeps them for good.
    ///
    /// By default it is 10 seconds, and the upkeep thread leaves the pool alone while that has under 1 MiB.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.expiry.idle_timeout = Some(timeout);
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
        let mut limits = self.limits;
        BuildError::check_cap("max_bytes", limits.max_bytes)?;
        limits.expiry.check()?;
        // Registers now, so that no take waits for the kernel.
        crate::sync::HeavyFence::request();
        let timeout = &mut limits.expiry.idle_timeout;
        let floor = if timeout.is_some() { 0 } else { DEFAULT_FLOOR };
        *timeout = timeout.or(HAS_CLOCK.then_some(DEFAULT_TIMEOUT));
        let core = Core::new(limits, floor);
        if limits.expiry.timeout().is_some() {
            core.upkeep().start(&core, upkeep::sweep, upkeep::next_sweep);
        }
        Ok(BufferPool { core })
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

impl<T> fmt::Debug for BufferPoolBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("BufferPoolBuilder").field(&self.limits).finish()
    }
}
