//! [`ManagedPool`]: a manual pool, and a manager that fills it.
//!
//! The core keeps the objects, the cap and the queue. What this adds is that a connect or a check belongs to
//! the pool, and outlives the take that began it. Read `job`, then `backlog`, then `take` and `work`.

#[cfg(any(feature = "bb8", feature = "deadpool"))]
mod adapters;
mod alarm;
mod backlog;
mod builder;
mod guard;
mod holders;
mod job;
mod manager;
mod shared;
mod take;
mod upkeep;
mod work;

#[cfg(feature = "bb8")]
pub use adapters::Bb8;
#[cfg(feature = "deadpool")]
pub use adapters::Deadpool;
pub use builder::ManagedPoolBuilder;
pub use guard::Managed;
pub use holders::Holder;
pub use manager::Manager;

use crate::error::{NoFactory, ResizeError, TakeError};
use crate::pool::Pool;
use crate::stats::Stats;
use crate::sync;
use crate::upkeep::Clock;
use shared::{Shared, Slot};
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, future};

/// A pool of objects that are made and checked asynchronously, such as connections.
///
/// It runs on any executor. Its futures are `Send` and safe to cancel. Clones share one pool, and dropping the
/// last closes it. By [default](ManagedPoolBuilder) it has up to 16 objects, and a take gives up after 30 seconds.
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
    pool: Pool<Slot<M>, NoFactory>,
    shared: Arc<Shared<M>>,
}

impl<M: Manager> Drop for Owner<M> {
    fn drop(&mut self) {
        self.pool.core.upkeep().stop();
        self.shared.close();
    }
}

impl<M: Manager> ManagedPool<M> {
    /// Starts on a pool of the manager's objects.
    pub fn builder(manager: M) -> ManagedPoolBuilder<M> {
        ManagedPoolBuilder::new(manager)
    }

    /// Takes an idle object that passes its [check](Manager::check), or makes one. At `max_size` it waits for
    /// its turn, counted from the first poll.
    ///
    /// - A take that is connecting is also waiting, and accepts an object that returns first.
    /// - If a check fails, the take keeps its turn.
    /// - If a connect fails, the take goes on waiting and trying. While connects fail, they run one at a time,
    ///   after a pause that doubles from 10 ms to 1 s.
    /// - If the take is cancelled or served, its connect or check is carried on by the next take that needs an
    ///   object, or by [`run`](Self::run). It keeps its place under `max_size` meanwhile.
    ///
    /// # Errors
    ///
    /// - The error of its own connect, if the pool has no object. So a wrong password shows at once. The take
    ///   first waits for any other connects that are under way, for about a second at most. And if the pool
    ///   has worked before, and several takes are waiting, they ride out the first three seconds of an outage.
    /// - After [`wait_timeout`](ManagedPoolBuilder::wait_timeout), the error of its own last connect, or else
    ///   [`TimedOut`](TakeError::TimedOut). To find who has the objects, see [`holders`](Self::holders).
    /// - [`Closed`](TakeError::Closed).
    #[inline]
    #[track_caller]
    pub fn take(&self) -> impl Future<Output = Result<Managed<M>, TakeError<M::Error>>> + Send {
        take::take(&self.0, true, future::pending::<()>(), Location::caller())
    }

    /// Like [`take`](Self::take), with `timer` in place of `wait_timeout`. The timer is polled only while the
    /// take can do nothing but wait, so it cuts short no `check` or `create` of the take's own. With one that
    /// is ready, the take never waits.
    ///
    /// ```
    /// use magpool::{Managed, ManagedPool, Manager};
    ///
    /// async fn unless_busy<M: Manager>(pool: &ManagedPool<M>) -> Option<Managed<M>> {
    ///     pool.take_until(std::future::ready(())).await.ok()
    /// }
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
        take::take(&self.0, false, timer, Location::caller())
    }

    /// Destroys what has expired, and then makes objects side by side until `min_idle` are idle or the pool is at
    /// `max_size`. Says how many it made. Calls that overlap share the work.
    ///
    /// Await it at start-up, to learn of a wrong address or password then. It never waits for a place, and
    /// checks no idle object. It does once what [`run`](Self::run) does for good.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed), or the error of the first connect that fails, once the others have ended.
    /// The objects that those made stay.
    pub async fn maintain(&self) -> Result<usize, TakeError<M::Error>> {
        upkeep::maintain(&self.0.shared).await
    }

    /// Maintains the pool until it closes: it carries on the connects and checks that takes have left, destroys
    /// what has expired, and makes up `min_idle` within a second. It does not keep the pool open, and outlives
    /// the manager's panics.
    ///
    /// With the feature `tokio`, a pool that is built or first used in a runtime spawns this itself. Otherwise,
    /// spawn it if you set `min_idle`, or if an object's `Drop` needs your runtime: while this future exists,
    /// the upkeep thread leaves the pool to it.
    ///
    /// ```
    /// use magpool::{ManagedPool, Manager};
    ///
    /// fn start<M: Manager>(manager: M) -> ManagedPool<M> {
    ///     let pool = ManagedPool::builder(manager).min_idle(4).build();
    ///     let run = pool.run();
    ///     std::thread::spawn(|| futures::executor::block_on(run));
    ///     pool
    /// }
    /// ```
    pub fn run(&self) -> impl Future<Output = ()> + Send + use<M> {
        upkeep::run(&self.0.shared, true)
    }

    /// Has the pool start over, as after a failover. Idle objects are destroyed now, and the others as they
    /// return. Connects and checks that are under way end, and their takes connect again with no pause.
    pub fn retire_all(&self) {
        self.0.shared.retire_all();
    }

    /// The guards that are out, the oldest first. It is empty unless the pool was built with
    /// [`track_holders`](ManagedPoolBuilder::track_holders).
    ///
    /// ```
    /// use magpool::{Managed, ManagedPool, Manager, TakeError};
    ///
    /// async fn take_or_blame<M: Manager>(pool: &ManagedPool<M>) -> Option<Managed<M>> {
    ///     let taken = pool.take().await;
    ///     if let Err(TakeError::TimedOut) = taken {
    ///         pool.holders().iter().for_each(|holder| eprintln!("held at {holder}"));
    ///     }
    ///     taken.ok()
    /// }
    /// ```
    pub fn holders(&self) -> Vec<Holder> {
        self.0.shared.holders.as_ref().map(|holders| holders.list()).unwrap_or_default()
    }

    /// The manager that the pool was built with.
    #[inline]
    pub fn manager(&self) -> &M {
        &self.0.shared.manager
    }

    /// The cap on objects, if the pool has one.
    pub fn max_size(&self) -> Option<usize> {
        self.0.pool.max_size().filter(|&objects| objects != usize::MAX)
    }

    /// Changes the cap, as [`Pool::set_max_size`] does. It may go below `min_idle`, and then wins.
    ///
    /// # Errors
    ///
    /// If `objects` is zero.
    pub fn set_max_size(&self, objects: usize) -> Result<(), ResizeError> {
        let Owner { pool, shared } = &*self.0;
        pool.set_max_size(objects)?;
        // Parking ends the surplus, which would otherwise serve takes beyond the new cap.
        shared.backlog.park(shared, shared.backlog.remove(|_| true));
        Ok(())
    }

    /// Destroys the idle objects that fail the test, and says how many. A test does not count as a use.
    pub fn retain(&self, mut keep: impl FnMut(&M::Object) -> bool) -> usize {
        self.0.pool.retain(|slot| keep(&slot.object))
    }

    /// Destroys idle objects until `keep` are left, and says how many it destroyed. `min_idle` does not apply,
    /// but [`run`](Self::run) makes it up again.
    pub fn trim(&self, keep: usize) -> usize {
        self.0.pool.trim(keep)
    }

    /// Destroys the idle objects that have expired, and says how many. As with [`Pool::sweep`], the pool's own
    /// sweeps stop once you call it.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        upkeep::sweep(&self.0.shared, clock, self.0.pool.core.upkeep().take_over())
    }

    /// Closes the pool for every clone. Idle objects are destroyed now, and the others as they return.
    /// All connects and checks end, and all takes get [`Closed`](TakeError::Closed).
    pub fn close(&self) {
        self.0.shared.close();
    }

    /// Whether [`close`](Self::close) has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.pool.is_closed()
    }

    /// Resolves once the pool is closed, no `create` is running, and the last object has been
    /// destroyed or detached. It does not close the pool.
    pub async fn drained(&self) {
        self.0.pool.drained().await;
    }

    /// The pool's counts. An object that is being made or checked is in use, also if its take has gone, and so
    /// is the place of a take that waits to connect again. A take that is connecting counts as waiting, and one
    /// that is checking an idle object does not.
    pub fn stats(&self) -> Stats {
        self.0.pool.stats()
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
