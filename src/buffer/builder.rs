//! A buffer pool's settings.

use super::BufferPool;
use super::budget::Budget;
use super::sizes::Sizes;
use super::stock::Stock;
use crate::error::BuildError;
use crate::sync::{Arc, OnceBox};
use crate::upkeep::Period;
use std::marker::PhantomData;
use std::time::Duration;
use std::{array, fmt};

/// The settings of a [`BufferPool`]. All are off by default, and setting one again replaces it.
///
/// The caps count capacity: not length, nor the pool's own bookkeeping.
#[must_use]
pub struct BufferPoolBuilder<T = u8> {
    max_bytes: Option<usize>,
    max_idle_bytes: Option<usize>,
    idle_timeout: Option<Duration>,
    overtaking: Option<Duration>,
    elements: PhantomData<fn() -> T>,
}

impl<T: Send + 'static> BufferPoolBuilder<T> {
    pub(super) fn new() -> Self {
        Self {
            max_bytes: None,
            max_idle_bytes: None,
            idle_timeout: None,
            overtaking: None,
            elements: PhantomData,
        }
    }

    /// Caps the bytes of all buffers, idle and in use. At the cap, idle buffers of other sizes are
    /// freed first. Then takes wait in arrival order, but for [`overtaking`](Self::overtaking), so small
    /// ones cannot starve a large one.
    ///
    /// A caller that waits for one buffer while it holds another can deadlock.
    pub fn max_bytes(self, bytes: usize) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }

    /// As [`PoolBuilder::overtaking`](crate::PoolBuilder::overtaking), with the same default. A take
    /// passes the waiters only for a buffer of its own size that one of them has yet to collect.
    pub fn overtaking(self, patience: Duration) -> Self {
        Self { overtaking: Some(patience), ..self }
    }

    /// Caps the bytes that are kept for reuse, over all sizes and threads. A return that would pass
    /// it is freed. If the pool stays short of room, the buffers that go unused meanwhile are
    /// freed too, so what is kept follows the sizes in use.
    pub fn max_idle_bytes(self, bytes: usize) -> Self {
        Self { max_idle_bytes: Some(bytes), ..self }
    }

    /// Lets [`sweep`](BufferPool::sweep) free the buffers that have not been needed for this long.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }

    /// Builds the pool, which is empty.
    ///
    /// # Errors
    ///
    /// If `max_bytes` is zero.
    pub fn try_build(self) -> Result<BufferPool<T>, BuildError> {
        BuildError::check_cap("max_bytes", self.max_bytes)?;
        // Registers now, so that no take waits for the kernel.
        crate::sync::HeavyFence::request();
        Ok(BufferPool {
            sizes: Sizes::new(self.max_bytes),
            classes: array::from_fn(|_| OnceBox::new()),
            budget: Arc::new(Budget::new(
                Stock::new(self.max_bytes, self.max_idle_bytes),
                self.overtaking,
            )),
            period: Period::new(self.idle_timeout),
        })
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
        f.debug_struct("BufferPoolBuilder")
            .field("max_bytes", &self.max_bytes)
            .field("max_idle_bytes", &self.max_idle_bytes)
            .field("overtaking", &self.overtaking)
            .field("idle_timeout", &self.idle_timeout)
            .finish()
    }
}
