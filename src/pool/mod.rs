//! [`Pool`], its builder and its guards: a factory, and a thin typed layer over the engine's core.
//!
//! The constructors are beside the builder that they give.

mod builder;
mod entry;
mod guard;

pub use builder::PoolBuilder;
pub use entry::{Entry, VacantEntry};
pub use guard::{OwnedPooled, Pooled, SharedPooled};

use crate::common::error::{Full, NoFactory, NoRoom, ResizeError, TakeError};
use crate::common::stats::Stats;
use crate::engine::core::request::Request;
use crate::engine::core::{Destination, Grant, Node, Permit, Wants, sweep};
use crate::engine::object::{Origin, Permit as _};
use crate::typed::TypedCore;
use crate::upkeep::Clock;
use std::convert::Infallible;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};

type Factory<T, E> = Box<dyn Fn() -> Result<T, E> + Send + Sync>;

/// Lends out reusable objects, to any number of threads.
///
/// You give it one function that makes an object, and one that resets it. [`take`](Self::take) then
/// gives a guard, and dropping the guard returns the object for the next take. `T` is the object,
/// and `E` is the error of a factory that can fail.
///
/// Share a pool by reference, in an `Arc`, or [in a
/// `static`](crate::guide::recipes#a-pool-in-a-static). It is not `Clone`, and is `Debug` for any `T`.
///
/// | To | Use |
/// |---|---|
/// | Make a pool | [`new`](Self::new), or [`builder`](Self::builder) for caps and expiry |
/// | Make one whose factory can fail, or that has none | [`fallible_builder`](Self::fallible_builder), [`manual_builder`](Self::manual_builder) |
/// | Take an object | [`take`](Self::take), [`try_take`](Self::try_take), [`take_timeout`](Self::take_timeout), [`take_async`](Self::take_async), [`take_or_else`](Self::take_or_else) |
/// | Let several jobs read one | [`Pooled::into_shared`] |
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
    core: TypedCore<T>,
    create: Factory<T, E>,
    /// When this pool's takes accept a permit to make an object.
    wants: Wants,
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
        match self.take_warm() {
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
            Err(error) => take_failed(error),
        }
    }
}

#[cold]
#[track_caller]
fn take_failed(error: TakeError) -> ! {
    panic!("take failed: {error}")
}

impl<T, E> Pool<T, E> {
    #[inline(always)]
    pub(crate) fn core(&self) -> &TypedCore<T> {
        &self.core
    }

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
    fn take_warm(&self) -> Option<Pooled<'_, T>> {
        self.core.take_warm().map(Pooled)
    }

    /// With no timeout, it does not wait at all.
    #[inline(always)]
    fn take_within(&self, timeout: Option<Duration>) -> Result<Pooled<'_, T>, TakeError<E>> {
        match self.take_warm_within(timeout) {
            Some(guard) => Ok(guard),
            None => self.request(timeout),
        }
    }

    #[inline(always)]
    fn take_warm_within(&self, timeout: Option<Duration>) -> Option<Pooled<'_, T>> {
        // `validate` can be slow, and its time must count towards a timeout, which only the slow path measures.
        let may_be_warm = timeout.is_none() || !self.core.objects().validates();
        if may_be_warm { self.take_warm() } else { None }
    }

    #[cold]
    #[inline(never)]
    fn request(&self, timeout: Option<Duration>) -> Result<Pooled<'_, T>, TakeError<E>> {
        self.finish_take(Request::run(&self.core, self.wants, timeout))
    }

    /// Ends a slow take. Its *grant* is an idle object, or else a permit to run the factory.
    #[inline]
    fn finish_take(&self, grant: Result<Grant, TakeError>) -> Result<Pooled<'_, T>, TakeError<E>> {
        let node = match grant.map_err(TakeError::widen)? {
            Grant::Object(node) => node,
            Grant::Permit(permit) => {
                let node = self.make(permit, Origin::Created).map_err(TakeError::Create)?;
                node.run_on_take()
            }
        };
        Ok(Pooled(self.core.lend(node)))
    }

    /// Out of line, because its stack frame holds a whole `T`.
    #[inline(never)]
    fn make(&self, permit: Permit, origin: Origin) -> Result<Node, E> {
        match (self.create)() {
            Ok(value) => Ok(self.core.create(permit, value, origin)),
            Err(error) => {
                permit.count(|counts| &counts.create_failures);
                Err(error)
            }
        }
    }

    /// Takes an idle object, or makes one. If the pool is at `max_size`, it waits without blocking
    /// the thread.
    ///
    /// The future is `Send`, runs on any executor, and joins the queue at its first poll. It is
    /// safe to cancel, so you can put it in your executor's timeout.
    ///
    /// The factory runs inside `poll`. If making an object is itself asynchronous, use a
    /// `ManagedPool` or [`entry_async`](Self::entry_async).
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
        if let Some(guard) = self.take_warm() {
            return Ok(guard);
        }
        self.finish_take(Request::run_async(&self.core, self.wants).await)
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
        if let Some(guard) = self.take_warm() {
            return Some(guard);
        }
        Some(Pooled(self.core.lend(self.core.take_idle()?)))
    }

    /// Takes an idle object, or else makes one with `make` in place of the pool's factory. Never waits.
    ///
    /// Use it if making an object needs something that only the caller has.
    ///
    /// ```
    /// let caches = magpool::Pool::manual_builder(Vec::<u32>::clear).build();
    /// for states in [100, 200] {
    ///     let cache = caches.take_or_else(|| Vec::with_capacity(states))?;
    ///     assert_eq!(cache.capacity(), 100);
    /// }
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) at `max_size` with every object in use, or [`Closed`](TakeError::Closed).
    #[inline]
    pub fn take_or_else(&self, make: impl FnOnce() -> T) -> Result<Pooled<'_, T>, TakeError> {
        match self.take_warm() {
            Some(guard) => Ok(guard),
            None => self.request_or_else(make),
        }
    }

    /// Out of line, because its stack frame holds a whole `T`.
    #[cold]
    #[inline(never)]
    fn request_or_else(&self, make: impl FnOnce() -> T) -> Result<Pooled<'_, T>, TakeError> {
        match self.request_entry()? {
            Entry::Idle(guard) => Ok(guard),
            Entry::Vacant(vacant) => Ok(vacant.insert(make())),
        }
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
    #[inline]
    pub fn try_entry(&self) -> Result<Entry<'_, T>, TakeError> {
        match self.take_warm() {
            Some(guard) => Ok(Entry::Idle(guard)),
            None => self.request_entry(),
        }
    }

    #[cold]
    #[inline(never)]
    fn request_entry(&self) -> Result<Entry<'_, T>, TakeError> {
        Ok(Entry::new(&self.core, Request::run(&self.core, Wants::ObjectOrPermit, None)?))
    }

    /// Like [`try_entry`](Self::try_entry), but at `max_size` it waits, as
    /// [`take_async`](Self::take_async) does. [`Entry`] has an example.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed).
    pub async fn entry_async(&self) -> Result<Entry<'_, T>, TakeError> {
        if let Some(guard) = self.take_warm() {
            return Ok(Entry::Idle(guard));
        }
        Ok(Entry::new(&self.core, Request::run_async(&self.core, Wants::ObjectOrPermit).await?))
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
            Some(permit) => {
                let node = self.core.create(permit, value, Origin::Attached);
                Ok(Pooled(self.core.lend(node.run_on_take())))
            }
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
    /// threads take meanwhile. Only [the builder's `prewarm`](PoolBuilder::prewarm) also keeps takes and returns away
    /// from the allocator.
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
            let node = self.make(permit, Origin::Prewarmed)?;
            let had_room = self.core.store_or_destroy(node, Destination::Depot);
            if !had_room {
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
        self.core.drained().await;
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
        self.core.wait_drained(timeout)
    }
}

/// # Upkeep
///
/// These reach the idle objects of all threads, including threads that are asleep or have ended.
impl<T, E> Pool<T, E> {
    /// Destroys idle objects until `keep` are left, and says how many it destroyed.
    ///
    /// It ignores `keep_at_least`, and can miss an object that another thread is moving at that
    /// moment. It also frees the queues that the pool kept for past bursts, and the magazines of threads
    /// that have ended. Small objects that are left [keep their chunks](crate::guide::guarantees#memory).
    ///
    /// ```
    /// let pool = magpool::Pool::builder(String::new, String::clear).prewarm(10).build();
    /// assert_eq!(pool.trim(3), 7);
    /// ```
    pub fn trim(&self, keep: usize) -> usize {
        sweep::trim(&self.core, keep)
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
        self.core.retain(keep)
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
        sweep::sweep(&self.core, clock, self.core.upkeep().take_over())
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
    #[inline]
    pub fn take_idle_timeout(&self, timeout: Duration) -> Result<Pooled<'_, T>, TakeError> {
        if let Some(guard) = self.take_warm_within(Some(timeout)) {
            return Ok(guard);
        }
        Ok(self.lend_idle(Request::run(&self.core, Wants::Object, Some(timeout))?))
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
        if let Some(guard) = self.take_warm() {
            return Ok(guard);
        }
        Ok(self.lend_idle(Request::run_async(&self.core, Wants::Object).await?))
    }

    fn lend_idle(&self, grant: Grant) -> Pooled<'_, T> {
        match grant {
            Grant::Object(node) => Pooled(self.core.lend(node)),
            Grant::Permit(_) => unreachable!("the take asked for an object"),
        }
    }
}

impl<T, E> Drop for Pool<T, E> {
    fn drop(&mut self) {
        self.core.leave_and_close();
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
