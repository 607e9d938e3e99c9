//! [`ManagedPool`]: a manual pool, and a manager that fills its entries.

mod builder;
mod guard;
mod manager;
mod take;

pub use builder::ManagedPoolBuilder;
pub use guard::Managed;
pub use manager::Manager;

use crate::cache::Destination;
use crate::error::{NoFactory, ResizeError, TakeError};
use crate::pool::{self, Node, Pool};
use crate::stats::Stats;
use crate::sync;
use crate::upkeep::Clock;
use std::fmt;
use std::sync::Arc;

/// A pool of objects that are made and checked asynchronously, such as connections.
///
/// It runs on any executor and starts no task. Its futures are `Send` and safe to cancel. Clones
/// share one pool, and dropping the last closes it.
///
/// ```
/// use magpool::{ManagedPool, Manager};
/// use std::time::Duration;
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
///     let pool = ManagedPool::builder(Sessions).max_size(16).min_idle(2).build();
///     assert_eq!(pool.maintain().await?, 2);
///
///     let session = tokio::time::timeout(Duration::from_secs(5), pool.take()).await??;
///     tokio::spawn(async move { assert_eq!(*session, "logged in") }).await?;
///
///     pool.close();
///     pool.drained().await;
///     assert_eq!(pool.stats().destroyed, 2);
///     Ok(())
/// }
/// ```
pub struct ManagedPool<M: Manager> {
    shared: sync::Arc<Shared<M>>,
}

struct Shared<M: Manager> {
    pool: Pool<M::Object, NoFactory>,
    manager: Arc<M>,
    min_idle: usize,
}

impl<M: Manager> ManagedPool<M> {
    /// Starts on a pool of the manager's objects.
    pub fn builder(manager: M) -> ManagedPoolBuilder<M> {
        ManagedPoolBuilder::new(manager)
    }

    /// Destroys what has expired, and then makes objects one by one until `min_idle` are idle or the pool
    /// is at `max_size`. Says how many it made, which is at most what was missing at that point.
    ///
    /// Call it at start-up, and then every few seconds. It never waits for a place, and checks no
    /// object. Give it a timeout too, since a `create` that hangs holds a place. A task that does this
    /// holds a clone, so it should end once the pool [is closed](Self::is_closed).
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed), or the manager's error. The objects made before that stay.
    pub async fn maintain(&self) -> Result<usize, TakeError<M::Error>> {
        let Shared { pool, min_idle, .. } = &*self.shared;
        let core = &pool.core;
        pool::sweep(core, Clock::System, usize::MAX);
        let (missing, mut made) = (min_idle.saturating_sub(core.idle()), 0);
        // Returns and other calls of this may fill the gap meanwhile.
        while made < missing && core.idle() < *min_idle {
            let Some(permit) = core.reserve() else { break };
            let node = self.make(permit).await?;
            core.store(node, Destination::Depot).unwrap_or_else(Node::destroy);
            made += 1;
        }
        self.unless_closed(made)
    }

    /// The manager that the pool was built with.
    #[inline]
    pub fn manager(&self) -> &M {
        &self.shared.manager
    }

    /// The cap on objects, if the pool has one.
    pub fn max_size(&self) -> Option<usize> {
        self.shared.pool.max_size()
    }

    /// Changes the cap, as [`Pool::set_max_size`] does. It may go below `min_idle`, and then wins.
    ///
    /// # Errors
    ///
    /// If `objects` is zero, or the pool was built without `max_size`.
    pub fn set_max_size(&self, objects: usize) -> Result<(), ResizeError> {
        self.shared.pool.set_max_size(objects)
    }

    /// Destroys the idle objects that fail the test, and says how many. A test does not count as a use.
    pub fn retain(&self, keep: impl FnMut(&M::Object) -> bool) -> usize {
        self.shared.pool.retain(keep)
    }

    /// Closes the pool for every clone. Idle objects are destroyed now, and the others as they return.
    ///
    /// Waiters and later takes get [`Closed`](TakeError::Closed). So does a take that is in `check` or
    /// `create`, once that has ended.
    pub fn close(&self) {
        self.shared.pool.close();
    }

    /// Whether [`close`](Self::close) has been called.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.shared.pool.is_closed()
    }

    /// Resolves once the pool is closed, no `create` is running, and the last object has been
    /// destroyed or detached. It does not close the pool.
    pub async fn drained(&self) {
        self.shared.pool.drained().await;
    }

    /// The pool's counts. An object that is being made or checked is in use, and `timeouts` counts only
    /// the takes that gave up during their wait.
    pub fn stats(&self) -> Stats {
        self.shared.pool.stats()
    }
}

impl<M: Manager> Clone for ManagedPool<M> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone() }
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
