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

use crate::common::error::{Full, NoFactory, NoRoom, ResizeError, TakeError};
use crate::common::reset::Reset;
use crate::common::stats::Stats;
use crate::raw::cache::Destination;
use crate::raw::object::Permit as _;
use crate::raw::wait::{self, Caller};
use crate::upkeep::Clock;
use builder::Source;
use std::convert::Infallible;
use std::fmt;
use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::task::Poll;
use std::time::{Duration, Instant};

type Factory<T, E> = Box<dyn Fn() -> Result<T, E> + Send + Sync>;

/// Lends out reusable objects, to any number of threads.
///
/// You give it one function that makes an object, and one that resets it. [`take`](Self::take) then
/// gives a guard, and dropping the guard returns the object for the next take. `T` is the object,
/// and `E` is the error of a factory that can fail.
///
/// Share a pool by reference, in an `Arc`, or [in a
/// `static`](crate::guide::recipes#a-pool-in-a-static).
///
/// | To | Use |
/// |---|---|
/// | Make a pool | [`new`](Self::new), or [`builder`](Self::builder) for caps and expiry |
/// | Make one whose factory can fail, or that has none | [`fallible_builder`](Self::fallible_builder), [`manual_builder`](Self::manual_builder) |
/// | Take an object | [`take`](Self::take), [`try_take`](Self::try_take), [`take_timeout`](Self::take_timeout), [`take_async`](Self::take_async) |
/// | Keep an id in place of a guard | [`Pooled::into_handle`], [`get`](Self::get), [`release`](Self::release) |
/// | Look after the pool | [`stats`](Self::stats), [`trim`](Self::trim), [`sweep`](Self::sweep), [`close`](Self::close) |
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
/// # When your code panics
///
/// The factory, the hooks and `T`'s `Drop` run under no lock, and may call any method of the pool
/// that does not wait. If one panics, the pool destroys its object and frees that place under the
/// cap. It then finishes the call, and passes the panic on.
///
/// A second panic would abort a thread that is already unwinding, so the pool swallows it. It
/// cannot do that for the factory or `on_take`, since the take would have nothing to give.
///
/// Hooks may set each other off, as when `on_destroy` calls `trim`. To protect the stack, a `trim`,
/// `retain`, `sweep` or `release_all` that is nested 16 deep does nothing.
pub struct Pool<T, E = Infallible> {
    pub(crate) core: Core<T>,
    create: Factory<T, E>,
    /// What a take that would run the factory can use.
    wants: Wants,
}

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
        builder.hooks.test_instead_of_reset(move |connection| !manager.has_broken(connection));
        builder.hooks.driver_validate(move |connection| checker.is_valid(connection).is_ok());
        builder.for_connections()
    }
}

impl<T> Pool<T> {
    /// Takes an idle object, or makes one. If the pool is at `max_size`, it blocks until one
    /// returns.
    ///
    /// ```
    /// let pool = magpool::Pool::new(String::new, String::clear);
    /// let mut text = pool.take();
    /// text.push_str("the guard derefs to the String");
    /// drop(text);
    /// assert_eq!(*pool.take(), "");
    /// ```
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

    /// Like [`take`](Self::take), but the guard does not borrow the pool, so it can move into a
    /// thread, a task or a struct.
    ///
    /// ```
    /// let pool = magpool::Pool::<String>::default();
    /// let mut text = pool.take_owned();
    /// std::thread::spawn(move || text.push('a')).join().unwrap();
    /// assert_eq!(pool.stats().idle, 1);
    /// ```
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
    /// ```
    /// use magpool::{Pool, TakeError};
    ///
    /// let pool = Pool::builder(String::new, String::clear).max_size(1).build();
    /// let only = pool.try_take()?;
    /// assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
    /// # Ok::<(), TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) at `max_size` with every object in use,
    /// [`Closed`](TakeError::Closed), or the factory's error.
    #[inline]
    pub fn try_take(&self) -> Result<Pooled<'_, T>, TakeError<E>> {
        self.take_within(None)
    }

    /// Takes an idle object, or makes one. If the pool is at `max_size`, it blocks for up to
    /// `timeout`. `Duration::MAX` waits for ever.
    ///
    /// The timeout cannot interrupt the factory or [`validate`](PoolBuilder::validate). If the time
    /// runs out while idle objects keep failing `validate`, the take stops trying them, and makes a
    /// new one.
    ///
    /// ```
    /// use magpool::{Pool, TakeError};
    /// use std::time::Duration;
    ///
    /// let pool = Pool::builder(String::new, String::clear).max_size(1).build();
    /// let _only = pool.take();
    /// assert_eq!(pool.take_timeout(Duration::from_millis(1)).unwrap_err(), TakeError::TimedOut);
    /// ```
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

    /// Takes an idle object, or makes one. If the pool is at `max_size`, it waits without blocking
    /// the thread.
    ///
    /// The future is `Send`, runs on any executor, and joins the queue at its first poll. It is
    /// safe to cancel, so you can put it in your executor's timeout.
    ///
    /// The factory runs inside `poll`. If making an object is itself asynchronous, use a
    /// [`ManagedPool`](crate::ManagedPool) or [`entry_async`](Self::entry_async).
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

    /// Takes an idle object if there is one. It never makes one, and never waits.
    ///
    /// It looks in every thread's magazine, but can miss an object that another thread is moving at
    /// that moment.
    ///
    /// ```
    /// let pool = magpool::Pool::<String>::default();
    /// assert!(pool.take_idle().is_none());
    /// drop(pool.take());
    /// assert!(pool.take_idle().is_some());
    /// ```
    #[inline]
    pub fn take_idle(&self) -> Option<Pooled<'_, T>> {
        Pooled::take_warm(&self.core)
            .or_else(|| Some(Pooled::new(&self.core, self.core.take_idle()?)))
    }

    /// Takes an idle object, or else reserves a place under the cap for one that you make yourself.
    /// Never waits.
    ///
    /// ```
    /// use magpool::{Entry, Pool};
    ///
    /// let sessions = Pool::manual_builder(|_| ()).max_size(4).build();
    /// for user in ["first", "second"] {
    ///     let session = match sessions.try_entry()? {
    ///         Entry::Idle(session) => session,
    ///         Entry::Vacant(vacant) => vacant.insert(format!("opened by the {user}")),
    ///     };
    ///     assert_eq!(*session, "opened by the first");
    /// }
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) or [`Closed`](TakeError::Closed).
    pub fn try_entry(&self) -> Result<Entry<'_, T>, TakeError> {
        Ok(Entry::new(&self.core, Request::new(&self.core, Wants::ObjectOrPermit).try_now()?))
    }

    /// Like [`try_entry`](Self::try_entry), but at `max_size` it waits, as
    /// [`take_async`](Self::take_async) does. [`Entry`] has an example.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed).
    pub async fn entry_async(&self) -> Result<Entry<'_, T>, TakeError> {
        Ok(Entry::new(&self.core, self.request_async(Wants::ObjectOrPermit).await?))
    }

    /// Adds an object that was made elsewhere, and gives a guard for it. Drop the guard to make the
    /// object idle. Of the hooks, only `on_take` runs.
    ///
    /// ```
    /// let pool = magpool::Pool::<Vec<u8>>::default();
    /// drop(pool.attach(Vec::with_capacity(1000))?);
    /// assert!(pool.take().capacity() >= 1000);
    /// # Ok::<(), magpool::Full<Vec<u8>>>(())
    /// ```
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

    /// Changes [`max_size`](crate::PoolBuilder::max_size) while the pool is in use.
    ///
    /// Raising it serves waiters at once. Lowering it destroys the idle objects above the new cap
    /// now, and the rest as they return. No new object is made until the pool is below the cap.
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

    /// Makes objects ahead of need, until `idle` of them are idle or a cap is reached. Says how
    /// many it made.
    ///
    /// It counts the idle objects only at the start, so it does not make up for those that other
    /// threads take meanwhile.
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
    /// It destroys the idle objects and those behind handles now, and the others as they return.
    /// Waiters and later takes get [`Closed`](crate::TakeError::Closed), on which a plain
    /// [`take`](Self::take) panics. So in a pool that you will close, take with
    /// [`take_timeout`](Self::take_timeout).
    ///
    /// If every destructor must have run, follow it with [`drained`](Self::drained) or
    /// [`wait_drained`](Self::wait_drained). Without `membarrier`, a pool with no caps can miss an
    /// object that returns at the very moment of the close. Those two find it, and so does a trim
    /// or the pool's drop.
    ///
    /// ```
    /// use magpool::{Pool, TakeError};
    ///
    /// let pool = Pool::builder(String::new, String::clear).prewarm(3).build();
    /// let held = pool.take();
    /// pool.close();
    /// assert_eq!(pool.stats().size, 1);
    /// assert_eq!(pool.try_take().unwrap_err(), TakeError::Closed);
    /// drop(held);
    /// assert_eq!(pool.stats().size, 0);
    /// ```
    pub fn close(&self) {
        self.core.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.core.is_closed()
    }

    /// Waits until the pool has been [closed](Self::close), and its last object has been destroyed
    /// or detached. It does not close the pool itself.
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

    /// Like [`drained`](Self::drained), but blocks for up to `timeout`. Says whether the pool has
    /// drained. `Duration::MAX` waits for ever.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let pool = magpool::Pool::<String>::default();
    /// let held = pool.take();
    /// pool.close();
    /// assert!(!pool.wait_drained(Duration::from_millis(1)));
    /// drop(held);
    /// assert!(pool.wait_drained(Duration::MAX));
    /// ```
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

/// # Upkeep
///
/// These reach the idle objects of all threads, including threads that are asleep or have ended.
impl<T, E> Pool<T, E> {
    /// Destroys idle objects until `keep` are left, and says how many it destroyed.
    ///
    /// It ignores `keep_at_least`, and can miss an object that another thread is moving at that
    /// moment. It also frees the memory that the pool kept for past bursts, and for threads that
    /// have ended.
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).prewarm(10).build();
    /// assert_eq!(pool.trim(3), 7);
    /// ```
    pub fn trim(&self, keep: usize) -> usize {
        upkeep::trim(&self.core, keep)
    }

    /// Destroys the idle objects for which `keep` says false, and says how many.
    ///
    /// It tests each once, unless other threads are moving objects at that moment. The test does
    /// not count as a use, so it delays no expiry. With `lazy_reset`, it sees the objects before
    /// their reset.
    ///
    /// ```
    /// let pool = magpool::Pool::<Vec<u8>>::default();
    /// let (small, mut large) = (pool.take(), pool.take());
    /// large.reserve(1 << 20);
    /// drop((small, large));
    /// assert_eq!(pool.retain(|buffer| buffer.capacity() < 4096), 1);
    /// ```
    pub fn retain(&self, keep: impl FnMut(&T) -> bool) -> usize {
        upkeep::retain(&self.core, keep)
    }

    /// Destroys the idle objects that have expired, by
    /// [`idle_timeout`](crate::PoolBuilder::idle_timeout) or
    /// [`max_lifetime`](crate::PoolBuilder::max_lifetime), and says how many.
    ///
    /// You need not call this, since the [upkeep thread](crate::guide::glossary#upkeep) does. Call it if you want to choose when
    /// and where objects are dropped. **From your first call on, that thread leaves the pool to
    /// you,** so keep calling it. The exception is a timeout that you have not set, such as that of
    /// `r2d2_builder`, which stays with the thread. A sweep with nothing to destroy only locks briefly and reads the
    /// clock, so one in every frame is fine.
    ///
    /// The pool measures idle time in *periods*, so that no take has to read the clock. Your first
    /// sweep begins one. The first sweep that comes at least `idle_timeout` later destroys the
    /// objects that went unused throughout, and begins the next. So if you sweep every `p`, an
    /// unneeded object goes within `2 × (idle_timeout + p)`, unless
    /// [`sweep_limit`](crate::PoolBuilder::sweep_limit) holds it back. [`sweep_at`](Self::sweep_at)
    /// has an example.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), but by a clock of your own, as in a test or a game that can
    /// pause. A `now` that goes backwards counts as no time passed.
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

    /// How many objects are idle and in use, and the totals so far. It reads every thread's
    /// magazine, so call it for metrics and not on each take.
    pub fn stats(&self) -> Stats {
        self.core.stats()
    }
}

impl<T> Pool<T, NoFactory> {
    /// Takes an idle object, and blocks for up to `timeout` until there is one. It is for a fixed
    /// set of objects, and waits even if the pool is empty or has no cap. `Duration::MAX` waits for
    /// ever.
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

    /// Like [`take_idle_timeout`](Self::take_idle_timeout), but it waits as
    /// [`take_async`](Self::take_async) does.
    ///
    /// ```
    /// let ports = magpool::Pool::manual_builder(|_| ()).build();
    /// drop(ports.attach(8080)?);
    /// assert_eq!(*futures::executor::block_on(ports.take_idle_async())?, 8080);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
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
        self.core.upkeep().leave();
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
