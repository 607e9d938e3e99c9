//! [`ManagedPool`]: a core with no factory, and a manager that fills it.
//!
//! The core keeps the objects, the cap and the queue. What this adds is that making and checking an object take
//! time, and can fail or hang. Three ideas keep one take's trouble from becoming another's:
//!
//! - A take runs only its own `check` and `connect`. See `take`, and its `dialer`.
//! - If it leaves first, the `background` finishes them, and what they yield is an ordinary idle object.
//! - The `pacer` and the `ration` spare a server that is in trouble.
//!
//! Only `calls`, `take::take`, the guard, the builder and the pool itself know the manager's type, so the rest is
//! compiled once. All of their `unsafe` rests on one fact: a `ManagedPool<M>`'s objects are `Connection<M>`s.
//!
//! The modules are listed from the bottom up, and each imports only from those before it.
//!
//! `example.md` is the hidden start of the examples here, which gives them a manager.

mod alarm;
mod holders;
mod manager;
mod orders;
mod ration;
mod runtime;

mod adapters;
mod deadline;
mod pacer;
mod summons;
mod supplier;

#[allow(unsafe_code)]
mod check;

#[allow(unsafe_code)]
mod connect;

#[allow(unsafe_code)]
mod calls;
mod job;

mod background;
#[allow(unsafe_code)]
mod guard;

mod shared;

mod dialer;
mod run;

mod maintain;
#[allow(unsafe_code)]
mod take;

#[allow(unsafe_code)]
mod builder;

#[cfg(feature = "bb8")]
pub use adapters::Bb8;
#[cfg(feature = "deadpool")]
pub use adapters::Deadpool;
pub use builder::ManagedPoolBuilder;
pub use guard::Managed;
pub use holders::Holder;
pub use manager::Manager;

use crate::common::error::{ResizeError, TakeError};
use crate::common::stats::Stats;
use crate::engine::core::sweep;
use crate::sync;
use crate::upkeep::Clock;
use calls::{Connection, typed_error};
use run::Run;
use shared::Shared;
use std::marker::PhantomData;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, future};

/// Pools connections, or anything else that is opened and checked asynchronously.
///
/// A [`Manager`] says how to open and check one. For a database, you can use any driver that was
/// written for bb8 or deadpool: see the [PostgreSQL recipe](crate::guide::recipes#postgresql). The
/// pool adds the cap, the timeouts, retries and expiry. By [default](ManagedPoolBuilder) it has up
/// to 16 objects, and a take gives up after 30 seconds.
///
/// It runs on any executor, and its futures are `Send` and safe to cancel. Clones share one pool,
/// so it needs no `Arc`. Dropping the last clone closes it.
///
/// ```
/// use magpool::{ManagedPool, Manager};
///
/// struct Sessions;
///
/// impl Manager for Sessions {
///     type Object = String;
///     type Error = std::io::Error;
///
///     async fn create(&self) -> std::io::Result<String> {
///         Ok("logged in".to_owned())
///     }
/// }
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let pool = ManagedPool::builder(Sessions).build();
///
///     let session = pool.take().await?;
///     tokio::spawn(async move { assert_eq!(*session, "logged in") }).await?;
///
///     pool.close();
///     pool.drained().await;
///     assert_eq!(pool.stats().destroyed, 1);
///     Ok(())
/// }
/// ```
pub struct ManagedPool<M: Manager>(sync::Arc<Owner<M>>);

/// What the clones share. Nothing else holds it, so nothing else keeps the pool open.
struct Owner<M: Manager> {
    /// Its objects are `Connection<M>`s.
    shared: Arc<Shared>,
    manager: Arc<M>,
    /// So `M` must never turn into a supertype, whose objects could have another type.
    invariance: PhantomData<fn(M) -> M>,
}

impl<M: Manager> Drop for Owner<M> {
    fn drop(&mut self) {
        self.shared.leave_and_close();
    }
}

#[allow(unsafe_code)]
impl<M: Manager> ManagedPool<M> {
    /// Takes an idle object that passes its [check](Manager::check), or connects to make one. If
    /// the pool is at `max_size`, it waits until one returns.
    ///
    /// - If a check fails, the pool destroys that object, and the take tries another.
    /// - If a check lasts a second, the take keeps it going, and connects as well.
    /// - If a connect fails, the take goes on trying, with growing pauses, unless the pool has never
    ///   connected.
    /// - If an object returns while the take is connecting, the take accepts that one.
    /// - If the take ends or is cancelled first, the pool finishes its connect or check in the
    ///   [background](Self::run). The object is then idle, and its next taker checks it.
    ///
    /// A take that need not wait does not yield to the executor, unless your manager does.
    ///
    /// ```
    #[doc = include_str!("example.md")]
    /// let pool = ManagedPool::builder(Sessions).build();
    /// let session = pool.take().await?;
    /// assert_eq!(*session, "logged in");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - In a pool that has never connected, [`Create`](TakeError::Create) with the manager's error,
    ///   as soon as the take's connect fails. So a wrong password shows at once. The take first waits
    ///   up to a second for other connects that are under way. The takes that are then waiting, and
    ///   not connecting, get [`Unavailable`](TakeError::Unavailable).
    /// - After [`wait_timeout`](ManagedPoolBuilder::wait_timeout), the error of the take's own last
    ///   connect if one has failed. Otherwise it is `Unavailable` if connects are failing, or else
    ///   [`TimedOut`](TakeError::TimedOut). [`holders`](Self::holders) shows who has the objects.
    /// - [`Closed`](TakeError::Closed).
    #[inline]
    #[track_caller]
    pub fn take(&self) -> impl Future<Output = Result<Managed<M>, TakeError<M::Error>>> + Send {
        // SAFETY: the pool is this manager's.
        unsafe { take::take(&self.0.shared, true, future::pending::<()>(), Location::caller()) }
    }

    /// Like [`take`](Self::take), but it gives up when `timer` completes, and not after
    /// `wait_timeout`.
    ///
    /// The timer counts only while the take can do nothing but wait: for a free place, or for the
    /// pause after a failed connect. It never cuts short the take's own connect or check. So with a
    /// future that is already ready, this is a take that never queues.
    ///
    /// ```
    #[doc = include_str!("example.md")]
    /// let pool = ManagedPool::builder(Sessions).max_size(1).build();
    /// let _only = pool.take_until(std::future::ready(())).await?;
    ///
    /// let second = pool.take_until(tokio::time::sleep(Duration::from_millis(1))).await;
    /// assert!(matches!(second, Err(TakeError::TimedOut)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for `take`.
    #[inline]
    #[track_caller]
    pub fn take_until(
        &self,
        timer: impl Future,
    ) -> impl Future<Output = Result<Managed<M>, TakeError<M::Error>>> {
        // SAFETY: the pool is this manager's.
        unsafe { take::take(&self.0.shared, false, timer, Location::caller()) }
    }

    /// Opens connections until `min_idle` are idle, and says how many it opened. With a `min_idle`
    /// of 1 or more, await it at start-up, to learn of a wrong address or password then.
    ///
    /// It first destroys what has expired. It connects concurrently, stops at `max_size`, and
    /// checks no idle object. Calls that overlap share the work. [`run`](Self::run) does the same
    /// again and again.
    ///
    /// ```
    #[doc = include_str!("example.md")]
    /// let pool = ManagedPool::builder(Sessions).min_idle(4).build();
    /// pool.maintain().await?;
    /// assert!(pool.stats().created >= 4);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed), or the error of the first connect that fails, once the others have ended.
    /// The objects that those made stay.
    pub async fn maintain(&self) -> Result<usize, TakeError<M::Error>> {
        let made = maintain::maintain(&self.0.shared).await;
        // SAFETY: the pool is this manager's.
        made.map_err(|error| unsafe { typed_error(error) })
    }

    /// The pool's background task, which runs until the pool closes. With the feature `tokio`, a
    /// pool that is built or used in a runtime spawns this itself, and again if that runtime ends.
    ///
    /// It keeps `min_idle` objects ready, and finishes the connects and checks that takes have left.
    /// It checks no idle object, so a dead one counts towards `min_idle` until a take finds it out.
    ///
    /// Without that feature, spawn it yourself. Otherwise that work advances only inside takes that
    /// have to wait. If none comes, the first sweep after its time limit ends it. A `run` of yours also
    /// destroys what has expired. It does not keep the pool open, and it survives the manager's panics.
    ///
    /// ```
    #[doc = include_str!("example.md")]
    /// let pool = ManagedPool::builder(Sessions).min_idle(4).build();
    /// let run = pool.run();
    /// let background = std::thread::spawn(|| futures::executor::block_on(run));
    ///
    /// pool.close();
    /// background.join().unwrap();
    /// # Ok(()) }
    /// ```
    pub fn run(&self) -> impl Future<Output = ()> + Send + use<M> {
        Run::new(&self.0.shared, true)
    }

    /// Replaces every connection, as after a failover. The pool stays open.
    ///
    /// Idle objects are destroyed now, and the others as they return. Connects and checks that are
    /// under way end, and their takes connect again at once.
    ///
    /// ```
    #[doc = include_str!("example.md")]
    /// let pool = ManagedPool::builder(Sessions).build();
    /// let old = pool.take().await?;
    /// pool.retire_all();
    /// drop(old);
    ///
    /// let _new = pool.take().await?;
    /// assert_eq!((pool.stats().created, pool.stats().destroyed), (2, 1));
    /// # Ok(()) }
    /// ```
    pub fn retire_all(&self) {
        self.0.shared.retire_all();
    }

    /// Says who has the objects that are in use, the oldest guard first. Use it to find out why
    /// takes time out. It is empty unless the pool was built with
    /// [`track_holders`](ManagedPoolBuilder::track_holders). [`Holder`] has an example.
    pub fn holders(&self) -> Vec<Holder> {
        self.0.shared.holders.as_ref().map(|holders| holders.list()).unwrap_or_default()
    }

    /// The manager that the pool was built with.
    #[inline]
    pub fn manager(&self) -> &M {
        &self.0.manager
    }

    /// The cap on objects, if the pool has one.
    pub fn max_size(&self) -> Option<usize> {
        self.0.shared.core.max_size().filter(|&objects| objects != usize::MAX)
    }

    /// Changes the cap while the pool is in use, as [`Pool::set_max_size`](crate::Pool::set_max_size) does. A cap below
    /// `min_idle` wins over it.
    ///
    /// # Errors
    ///
    /// If `objects` is zero.
    pub fn set_max_size(&self, objects: usize) -> Result<(), ResizeError> {
        self.0.shared.core.set_max_size(objects)
    }

    /// Destroys the idle objects for which `keep` says false, and says how many. The test does not
    /// count as a use, so it delays no expiry.
    pub fn retain(&self, mut keep: impl FnMut(&M::Object) -> bool) -> usize {
        // SAFETY: the pool is this manager's. An object is out of the cache during its test, so no other thread can read it.
        self.0.shared.core.retain(|slot| keep(&unsafe { slot.object::<Connection<M>>() }.object))
    }

    /// Destroys idle objects until `keep` are left, and says how many it destroyed. `min_idle` does not apply,
    /// but [`run`](Self::run) makes it up again.
    pub fn trim(&self, keep: usize) -> usize {
        sweep::trim(&self.0.shared.core, keep)
    }

    /// Destroys the idle objects that have expired, and says how many. It works as [`Pool::sweep`](crate::Pool::sweep)
    /// does: if you have set `idle_timeout`, the pool then no longer sweeps itself. With the default
    /// timeout, it still sweeps itself.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), but by a clock of your own, as in [`Pool::sweep_at`](crate::Pool::sweep_at).
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        self.0.shared.sweep(clock, self.0.shared.core.upkeep().take_over())
    }

    /// Closes the pool for every clone. Idle objects are destroyed now, and the others as they return.
    /// All connects and checks end, and all takes get [`Closed`](TakeError::Closed).
    pub fn close(&self) {
        self.0.shared.close();
    }

    /// Whether [`close`](Self::close) has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.shared.core.is_closed()
    }

    /// Waits until the pool has been [closed](Self::close), and its last object has been destroyed
    /// or detached. It does not close the pool itself, and has no time limit, so drop your own guards first.
    pub async fn drained(&self) {
        self.0.shared.core.drained().await;
    }

    /// How many objects are idle and in use, and the totals so far.
    ///
    /// An object that is being made or checked counts as in use, even if its take has been
    /// cancelled. A take that is connecting counts as waiting.
    pub fn stats(&self) -> Stats {
        self.0.shared.core.stats()
    }
}

impl<M: Manager> Clone for ManagedPool<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Manager> fmt::Debug for ManagedPool<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagedPool")
            .field("stats", &self.stats())
            .field("closed", &self.is_closed())
            .finish_non_exhaustive()
    }
}

// An object that a panic interrupted is checked or destroyed before anyone else sees it.
impl<M: Manager + RefUnwindSafe> UnwindSafe for ManagedPool<M> {}
impl<M: Manager + RefUnwindSafe> RefUnwindSafe for ManagedPool<M> {}
