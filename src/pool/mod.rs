//! [`Pool`], its builder and its guards.
//!
//! To follow a take and a return, start at `Pooled::take_warm` and the guard's `Drop`, in `guard`. What
//! those cannot do goes to a `Request`, and to `Core`.

mod builder;
#[allow(unsafe_code)]
mod core;
mod entry;
#[allow(unsafe_code)]
mod guard;
mod request;
#[cfg(all(test, not(loom)))]
pub(crate) mod tests;
mod upkeep;
mod watchers;

pub use builder::PoolBuilder;
pub use entry::{Entry, VacantEntry};
pub use guard::{OwnedPooled, Pooled};

pub(crate) use self::core::{Core, Grant, Node, Permit, Wants};
pub(crate) use request::Request;
pub(crate) use upkeep::{next_sweep, retain, sweep};

use crate::cache::Destination;
use crate::error::{Full, NoFactory, NoRoom, ResizeError, TakeError};
use crate::object::Permit as _;
use crate::reset::Reset;
use crate::stats::Stats;
use crate::threads::Who;
use crate::upkeep::Clock;
use crate::wait::{self, Caller};
use builder::Source;
use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::Poll;
use std::time::{Duration, Instant};

type Factory<T, E> = Box<dyn Fn() -> Result<T, E> + Send + Sync>;

/// A thread-safe pool of reusable `T`s. `E` is the factory's error.
///
/// Share it by reference, in an `Arc`, or in a `static` through `LazyLock`. An object is lent to
/// one holder at a time, and its return happens before its next take.
///
/// ```
/// use magpool::Pool;
///
/// let pool = Pool::new(|| Vec::<u8>::with_capacity(4096), Vec::clear);
/// pool.take().extend_from_slice(b"first use");
///
/// let buffer = pool.take();
/// assert!(buffer.is_empty());
/// assert_eq!(pool.stats().created, 1);
/// ```
///
/// # Panics in closures
///
/// The factory, the hooks and `T`'s `Drop` run under no lock, and may call any method of the pool
/// that does not wait. If one panics, its object is destroyed, its capacity is freed, and the panic
/// goes on to the caller. On a thread that is already unwinding the second panic is dropped, unless
/// it comes from the factory or `on_take`, since a take would then have nothing to give.
pub struct Pool<T, E = Infallible> {
    pub(crate) core: Core<T>,
    create: Factory<T, E>,
    /// What a take that would run the factory can use.
    wants: Wants,
}

impl<T: Send + 'static> Pool<T> {
    /// A pool with no caps. `reset` runs on each object as it returns.
    pub fn new(
        create: impl Fn() -> T + Send + Sync + 'static,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Self {
        Self::builder(create, reset).build()
    }

    /// Starts on a pool with caps, hooks or expiry.
    pub fn builder(
        create: impl Fn() -> T + Send + Sync + 'static,
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> PoolBuilder<T> {
        PoolBuilder::new(Source::Infallible, Box::new(move || Ok(create())), reset)
    }
}

impl<T: Send + 'static> Pool<T, NoFactory> {
    /// Starts on a pool with no factory. Objects come through [entries](Self::try_entry) and
    /// [`attach`](Self::attach). A take that would have to make one fails with [`NoFactory`], but one
    /// that is already waiting goes on waiting while the pool has any object. For a fixed set of
    /// objects, see [`take_idle_timeout`](Self::take_idle_timeout).
    pub fn manual_builder(
        reset: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> PoolBuilder<T, NoFactory> {
        PoolBuilder::new(Source::Manual, Box::new(|| Err(NoFactory)), reset)
    }
}

impl<T: Send + 'static, E> Pool<T, E> {
    /// Starts on a pool whose factory can fail.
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
    /// Starts on a pool of the connections of a driver that was written for r2d2.
    ///
    /// `connect` is the factory, `is_valid` is [`validate`](PoolBuilder::validate), and `has_broken` tests each
    /// return. As in a [`ManagedPool`](crate::ManagedPool), `max_size` begins at 16 and `idle_timeout` at 10
    /// minutes. The driver's calls run on the taker's thread, and no timeout interrupts them.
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
        builder.hooks.test_instead_of_reset(move |connection| !manager.has_broken(connection));
        builder.for_connections().validate(move |connection| checker.is_valid(connection).is_ok())
    }
}

impl<T> Pool<T> {
    /// Takes an idle object, or makes one. At `max_size` it sleeps until its turn comes.
    ///
    /// # Panics
    ///
    /// If the pool is closed, or closes during the wait.
    #[inline]
    #[track_caller]
    pub fn take(&self) -> Pooled<'_, T> {
        match Pooled::take_warm(&self.core) {
            Some(guard) => guard,
            None => self.take_out_of_line(),
        }
    }

    /// Like [`take`](Self::take), with a guard that does not borrow the pool.
    ///
    /// # Panics
    ///
    /// If the pool is closed, or closes during the wait.
    #[inline]
    #[track_caller]
    pub fn take_owned(&self) -> OwnedPooled<T> {
        Pooled::into_owned(self.take())
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn take_out_of_line(&self) -> Pooled<'_, T> {
        match self.request(Some(Duration::MAX)) {
            Ok(guard) => guard,
            Err(error) => panic!("take failed: {error}"),
        }
    }
}

impl<T, E> Pool<T, E> {
    /// Takes an idle object, or makes one. Never waits.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) at `max_size` with every object in use,
    /// [`Closed`](TakeError::Closed), or the factory's error.
    #[inline]
    pub fn try_take(&self) -> Result<Pooled<'_, T>, TakeError<E>> {
        self.take_within(None)
    }

    /// Takes an idle object, or makes one. At `max_size` it sleeps for up to `timeout`, which does
    /// not cover the factory. `Duration::MAX` waits for ever.
    ///
    /// Time spent in [`validate`](PoolBuilder::validate) counts. Past its deadline the take starts no
    /// further check, and makes an object in the place of the one that failed.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](TakeError::TimedOut), [`Closed`](TakeError::Closed), or the factory's error.
    #[inline]
    pub fn take_timeout(&self, timeout: Duration) -> Result<Pooled<'_, T>, TakeError<E>> {
        self.take_within(Some(timeout))
    }

    #[inline(always)]
    fn take_within(&self, timeout: Option<Duration>) -> Result<Pooled<'_, T>, TakeError<E>> {
        // A timeout must begin before any check does.
        let may_be_warm = timeout.is_none() || !self.core.objects().validates();
        let warm = may_be_warm.then(|| Pooled::take_warm(&self.core)).flatten();
        warm.map_or_else(|| self.request(timeout), Ok)
    }

    /// With no timeout, it does not wait at all.
    #[cold]
    #[inline(never)]
    fn request(&self, timeout: Option<Duration>) -> Result<Pooled<'_, T>, TakeError<E>> {
        let request = Request::new(&self.core, self.wants);
        self.lend(match timeout {
            Some(timeout) => request.block(timeout),
            None => request.try_now(),
        })
    }

    /// Like `try_take`, through the caller's magazine and with no guard.
    #[inline(always)]
    pub(crate) fn try_take_as(&self, who: Who) -> Result<Node<T>, TakeError<E>> {
        let check = |(node, has_checks): (Node<T>, bool)| {
            if has_checks { node.check_out_or_destroy() } else { Some(node) }
        };
        self.core.cache().pop_warm(who).and_then(check).map_or_else(|| self.request_as(who), Ok)
    }

    #[cold]
    #[inline(never)]
    fn request_as(&self, who: Who) -> Result<Node<T>, TakeError<E>> {
        let mut idle = std::iter::from_fn(|| self.core.find_object(who));
        // With nothing idle, it no longer matters whose magazine a take looks in.
        let make = || self.request(None).map(Pooled::into_node);
        idle.find_map(|node| node.check_out().ok()).map_or_else(make, Ok)
    }

    async fn request_async(&self, wants: Wants) -> Result<Grant<T>, TakeError> {
        // A `match` would keep a `Node<T>` across the await, and the future would need `T: Sync` to be
        // `Sync`.
        if let Some(node) = Pooled::take_warm(&self.core).map(Pooled::into_node) {
            return Ok(Grant::Object(node));
        }
        let mut request = Request::new(&self.core, wants);
        poll_fn(|context| request.poll(Caller::Task(context.waker()))).await
    }

    /// Runs the factory if the take has only a permit.
    #[inline]
    fn lend(&self, grant: Result<Grant<T>, TakeError>) -> Result<Pooled<'_, T>, TakeError<E>> {
        let node = match grant.map_err(TakeError::widen)? {
            Grant::Object(node) => node,
            Grant::Permit(permit) => {
                self.make(permit, Permit::create).map_err(TakeError::Create)?
            }
        };
        Ok(Pooled::new(&self.core, node))
    }

    /// Out of line, because its stack frame holds a whole `T`.
    #[inline(never)]
    fn make(
        &self,
        permit: Permit<T>,
        spend: impl FnOnce(Permit<T>, T) -> Node<T>,
    ) -> Result<Node<T>, E> {
        let value = (self.create)().inspect_err(|_| permit.count(|it| &it.create_failures))?;
        Ok(spend(permit, value))
    }

    /// Takes an idle object, or makes one. At `max_size` it waits for its turn, counted from the
    /// first poll.
    ///
    /// The future is `Send` and runs on any executor. Dropping it loses nothing: what it had been
    /// given goes to the next waiter. The factory runs inside `poll`; to make objects
    /// asynchronously, use a [`ManagedPool`](crate::ManagedPool) or
    /// [`entry_async`](Self::entry_async).
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).max_size(1).build();
    /// let text = futures::executor::block_on(pool.take_async())?;
    /// assert!(text.is_empty());
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed), or the factory's error.
    pub async fn take_async(&self) -> Result<Pooled<'_, T>, TakeError<E>> {
        self.lend(self.request_async(self.wants).await)
    }

    /// Takes an idle object. Never makes one, and never waits.
    ///
    /// It looks in every magazine, but can miss an object that another thread is moving.
    #[inline]
    pub fn take_idle(&self) -> Option<Pooled<'_, T>> {
        Pooled::take_warm(&self.core)
            .or_else(|| Some(Pooled::new(&self.core, self.core.take_idle()?)))
    }

    /// Takes an idle object, or reserves capacity for one that the caller makes. Never waits.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) or [`Closed`](TakeError::Closed).
    pub fn try_entry(&self) -> Result<Entry<'_, T>, TakeError> {
        Ok(Entry::new(&self.core, Request::new(&self.core, Wants::ObjectOrPermit).try_now()?))
    }

    /// Like [`try_entry`](Self::try_entry), and waits as [`take_async`](Self::take_async) does.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed).
    pub async fn entry_async(&self) -> Result<Entry<'_, T>, TakeError> {
        Ok(Entry::new(&self.core, self.request_async(Wants::ObjectOrPermit).await?))
    }

    /// Adds an object from outside, as one in use. Of the hooks, only `on_take` runs.
    ///
    /// # Errors
    ///
    /// Hands the value back if the pool is at `max_size` or closed.
    pub fn attach(&self, value: T) -> Result<Pooled<'_, T>, Full<T>> {
        match self.core.reserve() {
            Some(permit) => Ok(Pooled::new(&self.core, permit.attach(value).run_on_take())),
            None if self.is_closed() => Err(Full { value, cause: NoRoom::Closed }),
            None => Err(Full { value, cause: NoRoom::AtCap("max_size") }),
        }
    }

    /// The cap on objects, if the pool has one.
    pub fn max_size(&self) -> Option<usize> {
        self.core.max_size()
    }

    /// Changes [`max_size`](crate::PoolBuilder::max_size).
    ///
    /// Growing serves waiters at once. Shrinking destroys the idle surplus now and the rest as it
    /// returns, and no new object is begun until the pool is below the new cap.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).max_size(8).prewarm(8).build();
    /// let held = [pool.take(), pool.take(), pool.take()];
    /// pool.set_max_size(2)?;
    /// assert_eq!(pool.stats().size, 3);
    /// drop(held);
    /// assert_eq!(pool.stats().size, 2);
    /// # Ok::<(), magpool::ResizeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `objects` is zero, or the pool was built without `max_size`.
    pub fn set_max_size(&self, objects: usize) -> Result<(), ResizeError> {
        self.core.set_max_size(objects)
    }

    /// Makes objects until `idle` are idle or a cap is reached, and says how many it made. Their
    /// first take validates them, and does not reset them.
    ///
    /// It counts the idle objects once, so it does not chase takes that run meanwhile.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).max_size(10).build();
    /// assert_eq!(pool.prewarm(4)?, 4);
    /// assert_eq!(pool.prewarm(100)?, 6);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed), or the factory's error. The objects made before that stay.
    pub fn prewarm(&self, idle: usize) -> Result<usize, TakeError<E>> {
        let wanted = idle.min(self.core.max_idle().unwrap_or(usize::MAX));
        let made = self.make_idle(wanted.saturating_sub(self.core.idle()));
        let made = made.map_err(TakeError::Create)?;
        if self.is_closed() { Err(TakeError::Closed) } else { Ok(made) }
    }

    /// Makes up to `objects` idle objects, and says how many.
    fn make_idle(&self, objects: usize) -> Result<usize, E> {
        for made in 0..objects {
            let Some(permit) = self.core.reserve() else { return Ok(made) };
            let node = self.make(permit, Permit::prewarm)?;
            if let Err(refused) = self.core.store(node, Destination::Depot) {
                refused.destroy();
                return Ok(made);
            }
        }
        Ok(objects)
    }

    /// Closes the pool, as dropping it does.
    ///
    /// Idle and handle-held objects are destroyed now, and the others as they return or their borrows
    /// end. Waiters and later takes get [`Closed`](crate::TakeError::Closed).
    ///
    /// Without `membarrier`, a pool with no caps can miss a borrowed guard that returns at the same
    /// moment. [`drained`](Self::drained), a trim or the pool's drop destroys that object.
    pub fn close(&self) {
        self.core.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.core.is_closed()
    }

    /// Resolves once the pool is closed, and its last object has been destroyed or detached. It does
    /// not close the pool.
    ///
    /// The future is `Send`, safe to cancel, and runs on any executor.
    ///
    /// ```
    /// let pool = magpool::Pool::<String>::default();
    /// let held = pool.take_owned();
    /// std::thread::spawn(|| drop(held));
    ///
    /// pool.close();
    /// futures::executor::block_on(pool.drained());
    /// assert_eq!(pool.stats().destroyed, 1);
    /// ```
    pub async fn drained(&self) {
        let mut poll = self.watch();
        poll_fn(|context| poll(Caller::Task(context.waker())).map(drop)).await;
    }

    /// Like [`drained`](Self::drained), and sleeps for up to `timeout`. Says whether the pool has
    /// drained. `Duration::MAX` waits for ever.
    #[must_use = "the wait may have timed out"]
    pub fn wait_drained(&self, timeout: Duration) -> bool {
        wait::block_on(timeout, self.watch()).is_ok()
    }

    fn watch(&self) -> impl FnMut(Caller<'_>) -> Poll<Result<(), TakeError>> {
        let mut watch = self.core.watchers().watch();
        let may_miss = || !self.core.cache().returns_fence() && self.is_closed();
        move |caller| watch.poll(caller, may_miss, || self.core.settle())
    }
}

/// Upkeep. Each of these reaches the magazines of all threads, whether running, parked or dead.
impl<T, E> Pool<T, E> {
    /// Destroys idle objects until `keep` are left, and says how many it destroyed.
    /// `keep_at_least` does not apply. It also frees the bookkeeping of bursts that are over, and of
    /// threads that have gone.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).prewarm(10).build();
    /// assert_eq!(pool.trim(3), 7);
    /// ```
    pub fn trim(&self, keep: usize) -> usize {
        upkeep::trim(&self.core, keep)
    }

    /// Destroys the idle objects that fail the test, and says how many.
    ///
    /// With other threads quiet, it tests each once. Under `lazy_reset` it sees them before their
    /// reset. A test does not count as a use.
    pub fn retain(&self, keep: impl FnMut(&T) -> bool) -> usize {
        upkeep::retain(&self.core, keep)
    }

    /// Destroys the idle objects that have outstayed
    /// [`idle_timeout`](crate::PoolBuilder::idle_timeout) or
    /// [`max_lifetime`](crate::PoolBuilder::max_lifetime), and says how many.
    ///
    /// The upkeep thread does this for you. **Once you call it, that thread leaves the pool to you**, so
    /// objects expire only in your sweeps, and on your thread.
    ///
    /// The first sweep opens a period. The first one that finds the period at least `idle_timeout`
    /// old destroys the objects that stayed unused throughout it, down to `keep_at_least`, and opens
    /// the next. A sweep with nothing due only locks briefly and reads the clock, so it is fine to
    /// sweep every frame.
    ///
    /// With a sweep every `p`, a surplus goes within `2 × (idle_timeout + p)`, unless
    /// [`sweep_limit`](crate::PoolBuilder::sweep_limit) holds it back.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock. A `now` that goes backwards counts as
    /// no time passed.
    ///
    /// ```
    /// use std::time::{Duration, Instant};
    ///
    /// let second = Duration::from_secs(1);
    /// let pool = magpool::Pool::builder(String::new, String::clear).idle_timeout(second).build();
    /// drop(pool.take());
    ///
    /// let start = Instant::now();
    /// assert_eq!(pool.sweep_at(start), 0);
    /// assert_eq!(pool.sweep_at(start + second), 1);
    /// ```
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        sweep(&self.core, clock, self.core.upkeep().take_over())
    }

    /// The pool's counts. It reads every magazine, so that takes and returns need count nothing.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }
}

impl<T> Pool<T, NoFactory> {
    /// Takes an idle object, and sleeps for up to `timeout` until there is one: also below
    /// `max_size`, with no cap, or while the pool is empty. `Duration::MAX` waits for ever.
    ///
    /// ```
    /// use magpool::{Pool, TakeError};
    /// use std::time::Duration;
    ///
    /// let ports = Pool::manual_builder(|_| ()).build();
    /// drop(ports.attach(8080)?);
    ///
    /// let port = ports.take_idle_timeout(Duration::from_secs(1))?;
    /// assert_eq!(*port, 8080);
    /// assert_eq!(ports.take_idle_timeout(Duration::ZERO).unwrap_err(), TakeError::TimedOut);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`TimedOut`](TakeError::TimedOut) or [`Closed`](TakeError::Closed).
    pub fn take_idle_timeout(&self, timeout: Duration) -> Result<Pooled<'_, T>, TakeError> {
        Ok(self.lend_idle(Request::new(&self.core, Wants::Object).block(timeout)?))
    }

    /// Like [`take_idle_timeout`](Self::take_idle_timeout), and waits as
    /// [`take_async`](Self::take_async) does.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed).
    pub async fn take_idle_async(&self) -> Result<Pooled<'_, T>, TakeError> {
        Ok(self.lend_idle(self.request_async(Wants::Object).await?))
    }

    fn lend_idle(&self, grant: Grant<T>) -> Pooled<'_, T> {
        match grant {
            Grant::Object(node) => Pooled::new(&self.core, node),
            Grant::Permit(_) => unreachable!("the take asked for an object"),
        }
    }
}

impl<T: Default + Reset + Send + 'static> Default for Pool<T> {
    /// A pool with no caps, which uses `T`'s own `default` and `reset`.
    fn default() -> Self {
        Self::new(T::default, T::reset)
    }
}

impl<T, E> Drop for Pool<T, E> {
    fn drop(&mut self) {
        self.core.upkeep().stop();
        self.close();
    }
}

impl<T, E> fmt::Debug for Pool<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool")
            .field("stats", &self.stats())
            .field("closed", &self.is_closed())
            .finish()
    }
}

// An object that a panic interrupted is reset or destroyed before anyone else sees it.
impl<T, E> UnwindSafe for Pool<T, E> {}
impl<T, E> RefUnwindSafe for Pool<T, E> {}
