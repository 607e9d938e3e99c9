//! [`Pool`], its builder and its guards.

mod builder;
mod entry;
#[allow(unsafe_code)]
mod guard;
mod manual;
mod shutdown;
mod sizing;
mod upkeep;

pub use builder::PoolBuilder;
pub use entry::{Entry, VacantEntry};
pub use guard::{OwnedPooled, Pooled};

use crate::engine::{Engine, Expiry, Found, Need, Node, Permit, Source};
use crate::error::{Full, NoFactory, NoRoom, TakeError};
use crate::reset::Reset;
use crate::sync::Arc;
use std::convert::Infallible;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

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
    engine: Arc<Engine<T>>,
    create: Factory<T, E>,
    /// What a take that would run the factory can use.
    need: Need,
    expiry: Expiry,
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

impl<T> Pool<T> {
    /// Takes an idle object, or makes one. At `max_size` it sleeps until its turn comes.
    ///
    /// # Panics
    ///
    /// If the pool is closed, or closes during the wait.
    #[inline]
    #[track_caller]
    pub fn take(&self) -> Pooled<'_, T> {
        Pooled::new(&self.engine, self.take_node())
    }

    /// Like [`take`](Self::take), with a guard that does not borrow the pool.
    ///
    /// # Panics
    ///
    /// If the pool is closed, or closes during the wait.
    #[inline]
    #[track_caller]
    pub fn take_owned(&self) -> OwnedPooled<T> {
        OwnedPooled::new(self.take_node())
    }

    #[inline(always)]
    #[track_caller]
    fn take_node(&self) -> Node<T> {
        match self.engine.take_inline() {
            Some(node) => node,
            None => self.take_or_panic(),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn take_or_panic(&self) -> Node<T> {
        match self.fill(Engine::find(&self.engine, self.need, Duration::MAX)) {
            Ok(node) => node,
            Err(error) => panic!("take failed: {error}"),
        }
    }
}

impl<T, E> Pool<T, E> {
    pub(crate) fn engine(&self) -> &Arc<Engine<T>> {
        &self.engine
    }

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
        let node = self.engine.take_inline().map_or_else(|| self.take_out_of_line(timeout), Ok)?;
        Ok(Pooled::new(&self.engine, node))
    }

    #[cold]
    #[inline(never)]
    fn take_out_of_line(&self, timeout: Option<Duration>) -> Result<Node<T>, TakeError<E>> {
        self.fill(match timeout {
            Some(timeout) => Engine::find(&self.engine, self.need, timeout),
            None => Engine::try_find(&self.engine, self.need),
        })
    }

    /// Runs the factory if the take found only capacity.
    #[inline]
    fn fill(&self, found: Result<Found<T>, TakeError>) -> Result<Node<T>, TakeError<E>> {
        match found.map_err(TakeError::widen)? {
            Found::Object(node) => Ok(node),
            Found::Capacity(permit) => self.make(permit, Permit::create).map_err(TakeError::Create),
        }
    }

    /// Out of line, because its stack frame holds a whole `T`.
    #[inline(never)]
    fn make(
        &self,
        permit: Permit<T>,
        spend: impl FnOnce(Permit<T>, T) -> Node<T>,
    ) -> Result<Node<T>, E> {
        Ok(spend(permit, (self.create)()?))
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
        let found = Engine::find_async(&self.engine, self.need).await;
        Ok(Pooled::new(&self.engine, self.fill(found)?))
    }

    /// Takes an idle object. Never makes one, and never waits.
    ///
    /// It looks in every magazine, but can miss an object that another thread is moving.
    #[inline]
    pub fn take_idle(&self) -> Option<Pooled<'_, T>> {
        let node = self.engine.take_inline().or_else(|| self.engine.take_idle())?;
        Some(Pooled::new(&self.engine, node))
    }

    /// Takes an idle object, or reserves capacity for one that the caller makes. Never waits.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](TakeError::Exhausted) or [`Closed`](TakeError::Closed).
    pub fn try_entry(&self) -> Result<Entry<'_, T>, TakeError> {
        Ok(Entry::new(&self.engine, Engine::try_find(&self.engine, Need::ObjectOrCapacity)?))
    }

    /// Like [`try_entry`](Self::try_entry), and waits as [`take_async`](Self::take_async) does.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed).
    pub async fn entry_async(&self) -> Result<Entry<'_, T>, TakeError> {
        let found = Engine::find_async(&self.engine, Need::ObjectOrCapacity).await?;
        Ok(Entry::new(&self.engine, found))
    }

    /// Adds an object from outside, as one in use. Of the hooks, only `on_take` runs.
    ///
    /// # Errors
    ///
    /// Hands the value back if the pool is at `max_size` or closed.
    pub fn attach(&self, value: T) -> Result<Pooled<'_, T>, Full<T>> {
        match Engine::reserve(&self.engine) {
            Some(permit) => Ok(Pooled::new(&self.engine, permit.adopt(value).activate())),
            None if self.is_closed() => Err(Full { value, cause: NoRoom::Closed }),
            None => Err(Full { value, cause: NoRoom::AtCap("max_size") }),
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
