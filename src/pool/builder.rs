//! Making a [`Pool`]: its constructors, and its settings.

use super::{Factory, Pool};
use crate::common::error::{BuildError, NoFactory};
use crate::common::reset::Reset;
use crate::engine::core::{Limits, Permit, Wants, sweep};
use crate::typed::{HooksBuilder, TypedCore};
use std::convert::Infallible;
use std::fmt;
use std::time::Duration;

impl<T: Send + 'static> Pool<T> {
    /// A pool with no caps and no expiry. `create` makes an object when none is idle, and `reset`
    /// cleans each one as it returns.
    pub fn new(
        create: impl Fn() -> T + Send + Sync + 'static,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        Self::builder(create, reset).build()
    }

    /// Like [`new`](Self::new), but gives a [`PoolBuilder`] on which to set caps, hooks and expiry.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).max_size(8).prewarm(2).build();
    /// assert_eq!((pool.max_size(), pool.stats().idle), (Some(8), 2));
    /// ```
    pub fn builder(
        create: impl Fn() -> T + Send + Sync + 'static,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> PoolBuilder<T> {
        PoolBuilder::new(Source::Infallible, Box::new(move || Ok(create())), reset)
    }
}

impl<T: Send + 'static> Pool<T, NoFactory> {
    /// A builder for a pool with no factory, whose objects you supply yourself.
    ///
    /// Add them with [`attach`](Self::attach), or make each as it is needed with
    /// [`try_entry`](Self::try_entry). To wait for one of a fixed set, use
    /// [`take_idle_timeout`](Self::take_idle_timeout).
    ///
    /// An ordinary take that would have to make an object fails with [`NoFactory`]. One that is
    /// already waiting goes on waiting for as long as the pool has any object.
    ///
    /// ```
    /// let devices = magpool::Pool::manual_builder(|_| ()).build();
    /// for name in ["gpu0", "gpu1"] {
    ///     drop(devices.attach(name)?);
    /// }
    /// let both = [devices.take_idle(), devices.take_idle()];
    /// assert!(both.iter().all(Option::is_some) && devices.take_idle().is_none());
    /// # Ok::<(), magpool::Full<&str>>(())
    /// ```
    pub fn manual_builder(
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> PoolBuilder<T, NoFactory> {
        PoolBuilder::new(Source::Manual, Box::new(|| Err(NoFactory)), reset)
    }
}

impl<T: Send + 'static, E> Pool<T, E> {
    /// A builder for a pool whose factory can fail, such as one that opens connections.
    ///
    /// Finish it with [`try_build`](PoolBuilder::try_build). Such a pool has no plain `take`: use
    /// [`try_take`](Self::try_take) or [`take_timeout`](Self::take_timeout), which give the
    /// factory's error.
    ///
    /// ```
    /// use magpool::{Pool, TakeError};
    ///
    /// let pool = Pool::fallible_builder(|| "x".parse::<u32>(), |n| *n = 0).try_build()?;
    /// assert!(matches!(pool.try_take(), Err(TakeError::Create(_))));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn fallible_builder(
        create: impl Fn() -> Result<T, E> + Send + Sync + 'static,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> PoolBuilder<T, E> {
        PoolBuilder::new(Source::Fallible, Box::new(create), reset)
    }
}

#[cfg(feature = "r2d2")]
impl<T: Send + 'static, E> Pool<T, E> {
    /// A builder for a pool of blocking connections, from any driver that was written for r2d2.
    /// Needs the feature `r2d2`.
    ///
    /// The driver's `connect` is the factory, its `is_valid` tests a connection before each reuse,
    /// and its `has_broken` tests each return. Those calls run on your thread, and no timeout
    /// interrupts them. A `validate` or `keep_if` of your own adds to those tests. The builder begins
    /// with a `max_size` of 16, and an `idle_timeout` of 10 minutes.
    ///
    /// A driver with a runtime of its own, such as `postgres`, panics in async code. There, build, use and drop
    /// the pool in `spawn_blocking`.
    ///
    /// With a Rust older than 1.95, hold back one of r2d2's own dependencies:
    /// `cargo update scheduled-thread-pool --precise 0.2.7`.
    ///
    /// ```
    /// use magpool::Pool;
    /// use std::time::Duration;
    ///
    /// fn ping<M: r2d2::ManageConnection>(driver: M) -> Result<(), Box<dyn std::error::Error>> {
    ///     let pool = Pool::r2d2_builder(driver).prewarm(2).try_build()?;
    ///     let _connection = pool.take_timeout(Duration::from_secs(30))?;
    ///     Ok(())
    /// }
    /// ```
    pub fn r2d2_builder(
        manager: impl r2d2::ManageConnection<Connection = T, Error = E>,
    ) -> PoolBuilder<T, E> {
        let manager = std::sync::Arc::new(manager);
        let [maker, checker] = [manager.clone(), manager.clone()];
        let mut builder = Self::fallible_builder(move || maker.connect(), |_| ());
        builder.hooks =
            HooksBuilder::with_test_for_reset(move |connection| !manager.has_broken(connection));
        builder.hooks.driver_validate(move |connection| checker.is_valid(connection).is_ok());
        builder.limits = Limits::for_connections();
        builder
    }
}

impl<T: Default + Reset + Send + 'static> Default for Pool<T> {
    /// A pool with no caps, which uses `T`'s own `default` and `reset`.
    fn default() -> Self {
        Self::new(T::default, T::reset)
    }
}

/// Where a pool's objects come from.
#[derive(Clone, Copy, PartialEq)]
enum Source {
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
    hooks: HooksBuilder<T, Permit>,
    limits: Limits,
}

impl<T: Send + 'static, E> PoolBuilder<T, E> {
    fn new(
        source: Source,
        create: Factory<T, E>,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        Self { source, create, hooks: HooksBuilder::new(reset), limits: Limits::default() }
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
    ///
    /// Unless its objects can expire, the pool then [needs no allocator](crate::guide::guarantees#progress) until it makes
    /// or destroys an object, but for each thread's first take or return.
    pub fn prewarm(mut self, objects: usize) -> Self {
        self.limits.prewarm = objects;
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
        self.hooks.lazy_reset();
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
        self.hooks.on_take(hook);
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
        self.hooks.on_destroy(move |_, value| hook(value));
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

    /// Retires each object at this age, counted from when it was made or attached. A take that then
    /// meets it destroys it, and so does a sweep, whatever `keep_at_least` says.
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
        let Self { source, create, hooks, limits } = self;
        check(&limits).map_err(BuildError::widen)?;
        let core = TypedCore::new(hooks, limits, source != Source::Infallible);
        if limits.is_timed() {
            sweep::start(&core);
        }
        let wants = match source {
            Source::Infallible | Source::Fallible => Wants::ObjectOrPermit,
            Source::Manual => Wants::ObjectWhileAnyExist,
        };
        let pool = Pool { core, create, wants };
        pool.make_idle(limits.prewarm).map_err(BuildError::Create)?;
        Ok(pool)
    }
}

fn check(limits: &Limits) -> Result<(), BuildError> {
    for setting in [("prewarm", limits.prewarm), ("keep_at_least", limits.keep_at_least)] {
        BuildError::check_fits(setting, ("max_size", limits.max_size))?;
        BuildError::check_fits(setting, ("max_idle", limits.max_idle))?;
    }
    limits.expiry.check()?;
    BuildError::check_cap("max_size", limits.max_size)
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
            .field("prewarm", &self.limits.prewarm)
            .field("expiry", &self.limits.expiry)
            .field("keep_at_least", &self.limits.keep_at_least)
            .finish_non_exhaustive()
    }
}
