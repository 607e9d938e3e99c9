//! A pool's settings.

use super::core::{Core, Limits, Wants};
use super::upkeep;
use super::{Factory, Pool};
use crate::error::{BuildError, NoFactory};
use crate::object::HooksBuilder;
use crate::upkeep::HAS_CLOCK;
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

/// Where a pool's objects come from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// A factory that cannot fail. Such a pool's takes wait only at `max_size`.
    Infallible,
    /// Its error type can be `NoFactory`, which gives it the takes that wait for an idle object.
    Fallible,
    /// Entries and `attach` alone.
    Manual,
}

/// The settings of a [`Pool`]. All are off by default, and setting one again replaces it.
///
/// A take runs the factory, or else `validate` and a lazy reset; then `on_take`. A return runs
/// `on_return`, `keep_if` and an eager reset.
///
/// ```
/// use magpool::Pool;
/// use std::time::Duration;
///
/// let pool = Pool::builder(|| Vec::<u8>::with_capacity(4096), Vec::clear)
///     .max_size(64)
///     .prewarm(8)
///     .keep_if(|buffer| buffer.capacity() <= 1 << 20)
///     .idle_timeout(Duration::from_secs(10))
///     .build();
///
/// pool.take().reserve(2 << 20);
/// assert_eq!(pool.stats().idle, 7);
/// ```
#[must_use]
pub struct PoolBuilder<T, E = Infallible> {
    source: Source,
    create: Factory<T, E>,
    pub(crate) hooks: HooksBuilder<T>,
    pub(crate) limits: Limits,
    prewarm: usize,
}

impl<T: Send + 'static, E> PoolBuilder<T, E> {
    pub(super) fn new(
        source: Source,
        create: Factory<T, E>,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        Self {
            source,
            create,
            hooks: HooksBuilder::new(reset),
            limits: Limits::default(),
            prewarm: 0,
        }
    }

    /// The defaults of a pool of connections. Six processes with that cap fit in PostgreSQL's default of 100
    /// connections. The timeout is that of bb8 and r2d2.
    pub(crate) fn for_connections(self) -> Self {
        let timeout = if HAS_CLOCK { Duration::from_secs(600) } else { Duration::MAX };
        self.max_size(16).idle_timeout(timeout)
    }

    /// Caps the objects that exist: idle, in use, being made or being destroyed. It reserves no
    /// memory, and [`Pool::set_max_size`] can change it later.
    ///
    /// Takes at the cap wait, and are served in order of arrival, but for
    /// [`overtaking`](Self::overtaking).
    pub fn max_size(mut self, objects: usize) -> Self {
        self.limits.max_size = Some(objects);
        self
    }

    /// Lets any new take pass the waiters until the oldest has waited this long. From then on that one
    /// gets the next object, so none starves. `Duration::ZERO` gives strict order.
    ///
    /// Without this setting, only a take that would put its thread to sleep may pass, for up to 1 ms.
    /// Unless order is strict, it also yields its core once before it joins the queue. That keeps a short
    /// exhaustion from leaving many threads queueing for good, with a thread switch for every take.
    pub fn overtaking(mut self, patience: Duration) -> Self {
        self.limits.overtaking = Some(patience);
        self
    }

    /// Caps the idle objects, magazines included. A return that finds no room destroys its object.
    ///
    /// That never happens while the pool has no more than `objects` in all.
    pub fn max_idle(mut self, objects: usize) -> Self {
        self.limits.max_idle = Some(objects);
        self
    }

    /// Makes this many objects up front. Their first take validates them, and does not reset them.
    pub fn prewarm(mut self, objects: usize) -> Self {
        self.prewarm = objects;
        self
    }

    /// Resets an object at its next take, rather than at its return.
    pub fn lazy_reset(mut self) -> Self {
        self.hooks.lazy = true;
        self
    }

    /// Tests each object at its return, before the reset. False destroys it.
    pub fn keep_if(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.keep_if(test);
        self
    }

    /// Tests each object before its reuse. False destroys it, and the take goes on.
    pub fn validate(mut self, test: impl Fn(&mut T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.validate(test);
        self
    }

    /// Runs last in each take, on new and reused objects alike.
    pub fn on_take(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.on_take = Some(Box::new(hook));
        self
    }

    /// Runs first in each return.
    pub fn on_return(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.on_return(hook);
        self
    }

    /// Receives each object that the pool destroys, for whatever reason.
    pub fn on_destroy(mut self, hook: impl Fn(T) + Send + Sync + 'static) -> Self {
        self.hooks.on_destroy = Some(Box::new(hook));
        self
    }

    /// Destroys the objects that have not been needed for this long, within about twice that.
    ///
    /// The process's upkeep thread does so, unless you [sweep](Pool::sweep) the pool yourself or set
    /// [`manual_sweep`](Self::manual_sweep). It serves all pools, so a slow destructor delays the others.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.expiry.idle_timeout = Some(timeout);
        self
    }

    /// Makes sweeps leave this many idle objects. It creates none.
    pub fn keep_at_least(mut self, objects: usize) -> Self {
        self.limits.keep_at_least = objects;
        self
    }

    /// Keeps an object from being lent again once it is this old, counted from its creation or
    /// `attach`. A take that meets it destroys it, and so does the upkeep thread or a
    /// [sweep](Pool::sweep) that finds it idle, whatever `keep_at_least` says.
    ///
    /// Each take then reads the clock. While any object is too old, one in use included, each sweep
    /// looks at all the idle ones, or at as many as [`sweep_limit`](Self::sweep_limit) leaves time for.
    pub fn max_lifetime(mut self, age: Duration) -> Self {
        self.limits.max_lifetime = Some(age);
        self
    }

    /// Caps the objects that one [sweep](Pool::sweep) destroys, so that a large surplus costs no
    /// frame its deadline. The next sweep carries on. The upkeep thread has no such limit.
    pub fn sweep_limit(mut self, objects: usize) -> Self {
        self.limits.expiry.sweep_limit = Some(objects);
        self
    }

    /// Keeps the upkeep thread away from this pool, so that objects expire only in your own
    /// [sweeps](Pool::sweep). Use it if they must be destroyed on a certain thread.
    pub fn manual_sweep(mut self) -> Self {
        self.limits.expiry.is_manual = true;
        self
    }

    /// Builds the pool, and prewarms it.
    ///
    /// # Errors
    ///
    /// If `max_size` or `sweep_limit` is zero, if `prewarm` or `keep_at_least` is above either cap,
    /// or if the factory fails while prewarming.
    pub fn try_build(self) -> Result<Pool<T, E>, BuildError<E>> {
        self.check()?;
        let (is_timed, prewarm) = (self.limits.is_timed(), self.prewarm);
        let pool = self.assemble();
        if is_timed {
            pool.core.upkeep().start(&pool.core, upkeep::sweep, upkeep::next_sweep);
        }
        pool.make_idle(prewarm).map_err(BuildError::Create)?;
        Ok(pool)
    }

    /// An empty pool, with no visits of the upkeep thread.
    pub(crate) fn assemble(self) -> Pool<T, E> {
        Pool {
            core: Core::new(self.hooks.build(), self.limits, self.source != Source::Infallible),
            create: self.create,
            wants: match self.source {
                Source::Infallible | Source::Fallible => Wants::ObjectOrPermit,
                Source::Manual => Wants::ObjectWhileAnyExist,
            },
        }
    }

    fn check(&self) -> Result<(), BuildError<E>> {
        let caps = [("max_size", self.limits.max_size), ("max_idle", self.limits.max_idle)];
        for setting in [("prewarm", self.prewarm), ("keep_at_least", self.limits.keep_at_least)] {
            caps.into_iter().try_for_each(|cap| BuildError::check_fits(setting, cap))?;
        }
        self.limits.expiry.check()?;
        BuildError::check_cap("max_size", self.limits.max_size)
    }
}

impl<T: Send + 'static> PoolBuilder<T> {
    /// Builds the pool, and prewarms it.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) gives an error.
    #[track_caller]
    pub fn build(self) -> Pool<T> {
        BuildError::or_panic(self.try_build())
    }
}

impl<T: Send + 'static> PoolBuilder<T, NoFactory> {
    /// Builds the pool.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) gives an error, as it does for any `prewarm`.
    #[track_caller]
    pub fn build(self) -> Pool<T, NoFactory> {
        BuildError::or_panic(self.try_build())
    }
}

impl<T, E> fmt::Debug for PoolBuilder<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolBuilder")
            .field("max_size", &self.limits.max_size)
            .field("max_idle", &self.limits.max_idle)
            .field("overtaking", &self.limits.overtaking)
            .field("max_lifetime", &self.limits.max_lifetime)
            .field("prewarm", &self.prewarm)
            .field("expiry", &self.limits.expiry)
            .field("keep_at_least", &self.limits.keep_at_least)
            .finish_non_exhaustive()
    }
}
