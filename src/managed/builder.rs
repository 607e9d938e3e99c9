//! A managed pool's settings.

use super::manager::Manager;
use super::{ManagedPool, Shared};
use crate::error::{BuildError, NoFactory};
use crate::pool::{Pool, PoolBuilder};
use crate::sync;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The settings of a [`ManagedPool`]. All are off by default, and setting one again replaces it.
#[must_use]
pub struct ManagedPoolBuilder<M: Manager> {
    manager: M,
    pool: PoolBuilder<M::Object, NoFactory>,
    min_idle: usize,
}

impl<M: Manager> ManagedPoolBuilder<M> {
    pub(super) fn new(manager: M) -> Self {
        Self { manager, pool: Pool::manual_builder(|_| ()), min_idle: 0 }
    }

    /// Caps the objects that exist: idle, in use, being made, checked or destroyed. Takes at the cap
    /// are served in arrival order. Without it, a take that finds nothing idle always makes an object.
    pub fn max_size(self, objects: usize) -> Self {
        Self { pool: self.pool.max_size(objects), ..self }
    }

    /// Has [`maintain`](ManagedPool::maintain) make objects until this many are idle, and keeps
    /// `idle_timeout` from going below that.
    pub fn min_idle(self, objects: usize) -> Self {
        Self { min_idle: objects, ..self }
    }

    /// Retires objects at this age. A take that meets one destroys it unchecked, and so does the upkeep
    /// thread if it is idle. Each take then reads the clock, before its check.
    pub fn max_lifetime(self, age: Duration) -> Self {
        Self { pool: self.pool.max_lifetime(age), ..self }
    }

    /// Destroys the objects that have not been needed for this long, as in
    /// [a `Pool`](crate::PoolBuilder::idle_timeout).
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { pool: self.pool.idle_timeout(timeout), ..self }
    }

    /// Keeps the upkeep thread away, so that idle objects expire only in
    /// [`maintain`](ManagedPool::maintain). Use it if their `Drop` needs the runtime.
    pub fn manual_sweep(self) -> Self {
        Self { pool: self.pool.manual_sweep(), ..self }
    }

    /// Builds the pool, which is empty until a take or [`maintain`](ManagedPool::maintain). It needs
    /// no executor.
    ///
    /// # Errors
    ///
    /// If `max_size` is zero, or `min_idle` is above it.
    pub fn try_build(self) -> Result<ManagedPool<M>, BuildError> {
        let Self { manager, mut pool, min_idle } = self;
        BuildError::check_cap("max_size", pool.limits.max_size)?;
        BuildError::check_fits(("min_idle", min_idle), ("max_size", pool.limits.max_size))?;

        // Guards need it too, and can outlive the pool.
        let manager = Arc::new(manager);
        let judge = Arc::clone(&manager);
        pool.hooks.test_instead_of_reset(move |object| !judge.is_broken(object));
        let pool = pool.keep_at_least(min_idle).build();
        Ok(ManagedPool { shared: sync::Arc::new(Shared { pool, manager, min_idle }) })
    }

    /// Builds the pool.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) gives an error.
    #[track_caller]
    pub fn build(self) -> ManagedPool<M> {
        BuildError::or_panic(self.try_build())
    }
}

impl<M: Manager> fmt::Debug for ManagedPoolBuilder<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagedPoolBuilder")
            .field("min_idle", &self.min_idle)
            .field("pool", &self.pool)
            .finish_non_exhaustive()
    }
}
