//! A pool's settings.

use super::core::{Core, Limits, Wants};
use super::upkeep;
use super::{Factory, Pool};
use crate::common::error::{BuildError, NoFactory};
use crate::raw::object::HooksBuilder;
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

/// Sets the caps, hooks and expiry of a [`Pool`]. Get one from [`Pool::builder`].
///
/// No cap, hook or timeout is set by default, and setting one again replaces it. The hooks run in
/// this order:
///
/// | When | What runs |
/// |---|---|
/// | A take makes an object | the factory, `on_take` |
/// | A take reuses one | `validate`, the reset if it is lazy, `on_take` |
/// | An object returns | `on_return`, `keep_if`, the reset unless it is lazy |
/// | An object is destroyed | `on_destroy` |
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
    pub(crate) fn for_connections(mut self) -> Self {
        self.limits.expiry.default_to(Duration::from_secs(600));
        self.max_size(16)
    }

    /// Caps how many objects exist, counting those that are idle, in use, being made and being
    /// destroyed. At the cap, a take waits until one returns.
    ///
    /// It reserves no memory, and [`Pool::set_max_size`] can change it later.
    pub fn max_size(mut self, objects: usize) -> Self {
        self.limits.max_size = Some(objects);
        self
    }

    /// Sets how long new takes may pass those that are waiting at `max_size`. `Duration::ZERO`
    /// gives strict order.
    ///
    /// Strict order is slow under load: each object then goes to a thread that is asleep, while a
    /// running thread goes to sleep in its turn. So by default, a blocking take may pass the
    /// waiters until the oldest has waited 1 ms. From then on that one gets the next object, so
    /// none starves.
    ///
    /// By default, async and `try_` takes never pass a waiter. If you set a time, it applies to all
    /// takes.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let first_come_first_served = magpool::Pool::builder(String::new, String::clear)
    ///     .max_size(4)
    ///     .overtaking(Duration::ZERO)
    ///     .build();
    /// ```
    pub fn overtaking(mut self, patience: Duration) -> Self {
        self.limits.overtaking = Some(patience);
        self
    }

    /// Caps how many idle objects the pool keeps, over all threads. An object that returns when
    /// that many are idle is destroyed. Unlike `max_size`, it never makes a take wait.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).max_idle(2).build();
    /// let burst: Vec<_> = (0..10).map(|_| pool.take()).collect();
    /// drop(burst);
    /// assert_eq!((pool.stats().idle, pool.stats().destroyed), (2, 8));
    /// ```
    pub fn max_idle(mut self, objects: usize) -> Self {
        self.limits.max_idle = Some(objects);
        self
    }

    /// Makes this many objects when the pool is built, so that the first takes are quick. Their
    /// first take validates them, and does not reset them.
    pub fn prewarm(mut self, objects: usize) -> Self {
        self.prewarm = objects;
        self
    }

    /// Resets an object when it is next taken, and not when it returns. That keeps a costly reset
    /// off the thread that returns it.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).lazy_reset().build();
    /// pool.take().push_str("still there");
    /// assert_eq!(pool.retain(|text| text == "still there"), 0);
    /// assert_eq!(*pool.take(), "");
    /// ```
    pub fn lazy_reset(mut self) -> Self {
        self.hooks.lazy = true;
        self
    }

    /// Tests each object as it returns, before the reset. If the test says false, the object is
    /// destroyed.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(Vec::<u8>::new, Vec::clear)
    ///     .keep_if(|buffer| buffer.capacity() <= 4096)
    ///     .build();
    /// pool.take().reserve(1 << 20);
    /// assert_eq!(pool.stats().destroyed, 1);
    /// ```
    pub fn keep_if(mut self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.keep_if(test);
        self
    }

    /// Tests each idle object before a take gets it. If the test says false, the object is
    /// destroyed, and the take gets another.
    ///
    /// ```
    /// struct Connection {
    ///     is_open: bool,
    /// }
    ///
    /// let pool = magpool::Pool::builder(|| Connection { is_open: true }, |_| ())
    ///     .validate(|connection| connection.is_open)
    ///     .build();
    /// pool.take().is_open = false;
    /// assert!(pool.take().is_open);
    /// assert_eq!(pool.stats().check_failures, 1);
    /// ```
    pub fn validate(mut self, test: impl Fn(&mut T) -> bool + Send + Sync + 'static) -> Self {
        self.hooks.validate(test);
        self
    }

    /// Runs on each object just before a take gets it, whether it is new or reused.
    ///
    /// ```
    /// use std::time::Instant;
    ///
    /// let taken_at = magpool::Pool::builder(|| None, |_| ())
    ///     .on_take(|time| *time = Some(Instant::now()))
    ///     .build();
    /// assert!(taken_at.take().is_some());
    /// ```
    pub fn on_take(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.on_take = Some(Box::new(hook));
        self
    }

    /// Runs on each object as it returns, before `keep_if` and the reset.
    ///
    /// ```
    /// let (send, lengths) = std::sync::mpsc::channel();
    /// let pool = magpool::Pool::builder(String::new, String::clear)
    ///     .on_return(move |text| send.send(text.len()).unwrap())
    ///     .build();
    /// pool.take().push_str("hello");
    /// assert_eq!(lengths.recv(), Ok(5));
    /// ```
    pub fn on_return(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        self.hooks.on_return(hook);
        self
    }

    /// Receives each object that the pool destroys, for whatever reason. Use it if dropping the
    /// object is not enough.
    ///
    /// ```
    /// let (send, to_delete) = std::sync::mpsc::channel();
    /// let textures = magpool::Pool::builder(|| 7, |_| ())
    ///     .on_destroy(move |id| send.send(id).unwrap())
    ///     .prewarm(1)
    ///     .build();
    /// textures.trim(0);
    /// assert_eq!(to_delete.recv(), Ok(7));
    /// ```
    pub fn on_destroy(mut self, hook: impl Fn(T) + Send + Sync + 'static) -> Self {
        self.hooks.on_destroy = Some(Box::new(hook));
        self
    }

    /// Destroys the objects that have not been needed for this long, so that the pool shrinks after
    /// a burst. They go within about twice this time.
    ///
    /// The [upkeep thread](crate::guide::glossary#upkeep) destroys them, unless you set [`manual_sweep`](Self::manual_sweep) or
    /// call [`sweep`](Pool::sweep) yourself. That thread serves all pools, so a slow destructor
    /// delays the others.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.expiry.set_timeout(timeout);
        self
    }

    /// Keeps `idle_timeout` from leaving fewer than this many idle objects. It makes none:
    /// [`prewarm`](Self::prewarm) does that.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = magpool::Pool::builder(String::new, String::clear)
    ///     .prewarm(5)
    ///     .idle_timeout(Duration::ZERO)
    ///     .keep_at_least(2)
    ///     .build();
    /// pool.sweep();
    /// pool.sweep();
    /// assert_eq!(pool.stats().idle, 2);
    /// ```
    pub fn keep_at_least(mut self, objects: usize) -> Self {
        self.limits.keep_at_least = objects;
        self
    }

    /// Retires each object at this age, counted from when it was made or attached. It is never lent
    /// again. A take that meets it destroys it, and so does a sweep, whatever `keep_at_least` says.
    ///
    /// Each take then reads the clock, which makes it several times slower. While any object is too
    /// old, even one in use, each sweep looks at all the idle ones, within
    /// [`sweep_limit`](Self::sweep_limit).
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    ///
    /// let hour = Duration::from_secs(3600);
    /// let pool = magpool::Pool::builder(String::new, String::clear).max_lifetime(hour).build();
    /// drop(pool.take());
    /// assert_eq!(pool.sweep_at(Instant::now() + 2 * hour), 1);
    /// ```
    pub fn max_lifetime(mut self, age: Duration) -> Self {
        self.limits.max_lifetime = Some(age);
        self
    }

    /// Caps how many objects one of your [sweeps](Pool::sweep) destroys, so that a large expiry
    /// does not make one frame late. The next sweep carries on. The upkeep thread ignores it.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = magpool::Pool::builder(String::new, String::clear)
    ///     .prewarm(25)
    ///     .idle_timeout(Duration::ZERO)
    ///     .sweep_limit(10)
    ///     .build();
    /// let frames: Vec<_> = (0..5).map(|_| pool.sweep()).collect();
    /// assert_eq!(frames, [0, 10, 10, 5, 0]);
    /// ```
    pub fn sweep_limit(mut self, objects: usize) -> Self {
        self.limits.expiry.sweep_limit = Some(objects);
        self
    }

    /// Keeps the upkeep thread away from this pool, so that objects expire only when you call
    /// [`sweep`](Pool::sweep). Use it if they must be dropped on a certain thread.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let textures = magpool::Pool::builder(Vec::<u8>::new, Vec::clear)
    ///     .idle_timeout(Duration::from_secs(10))
    ///     .manual_sweep()
    ///     .build();
    /// // In each frame, on the thread that owns the graphics context:
    /// textures.sweep();
    /// ```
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
