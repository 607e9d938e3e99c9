//! [`ManagedPool`]: a manual pool, and a manager that fills its entries.
//!
//! Across each await, a take holds one of a place in the queue, a `Node` and a `Permit`. Dropping
//! them passes on the turn, destroys the object and frees the capacity, so a cancel needs no code.

mod builder;
mod guard;
mod manager;

pub use builder::ManagedPoolBuilder;
pub use guard::Managed;
pub use manager::Manager;

use crate::engine::{Engine, Found, Need, Node, Permit, Request};
use crate::error::{NoFactory, ResizeError, TakeError};
use crate::pool::{OwnedPooled, Pool};
use crate::stats::Stats;
use crate::store::Place;
use crate::sync;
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

    /// Takes an idle object that passes its [check](Manager::check), or makes one. At `max_size` it
    /// waits for its turn, counted from the first poll. If a check fails, the take keeps its turn: it
    /// checks another idle object if there is one, and otherwise makes one in that place.
    ///
    /// It has no timeout, so give it your executor's. What a cancel costs depends on when it comes:
    ///
    /// | Cancelled during | Result |
    /// |---|---|
    /// | the wait | Whatever it had been given goes to the next waiter. |
    /// | `check` | The object is destroyed, so one that hangs costs one take. |
    /// | `create` | The place goes to the next waiter. |
    ///
    /// # Errors
    ///
    /// The manager's error, which fails no other take. [`Closed`](TakeError::Closed), also if the
    /// pool closes during `check` or `create`; their object is then destroyed.
    #[inline]
    pub async fn take(&self) -> Result<Managed<M>, TakeError<M::Error>> {
        let engine = self.shared.pool.engine();
        let mut request = Request::untimed(engine, Need::ObjectOrCapacity);
        let mut found = match engine.take_inline() {
            Some(node) => Ok(Found::Object(node)),
            None => request.find().await,
        };
        let node = loop {
            match found.map_err(TakeError::widen)? {
                Found::Capacity(permit) => break self.make(permit).await?,
                Found::Object(mut node) => {
                    if self.manager().check(&mut node.value).await {
                        break self.unless_closed(node)?;
                    }
                    found = request.replace(node).await;
                }
            }
        };
        Ok(Managed(OwnedPooled::new(node)))
    }

    /// Boxed, or each take would move a future as large as the manager's, which can be kilobytes.
    #[cold]
    fn make(
        &self,
        permit: Permit<M::Object>,
    ) -> impl Future<Output = Result<Node<M::Object>, TakeError<M::Error>>> {
        Box::pin(async move {
            let made = self.manager().create().await.map(|object| permit.create(object));
            self.unless_closed(made)?.map_err(TakeError::Create)
        })
    }

    #[inline]
    fn unless_closed<V>(&self, value: V) -> Result<V, TakeError<M::Error>> {
        if self.is_closed() { Err(TakeError::Closed) } else { Ok(value) }
    }

    /// [Sweeps](Pool::sweep), and then makes objects one by one until `min_idle` are idle or the pool
    /// is at `max_size`. Says how many it made, which is at most what was missing after the sweep.
    ///
    /// Call it at start-up, and then every few seconds. It never waits for a place, and checks no
    /// object. Give it a timeout too, since a `create` that hangs holds a place.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed), or the manager's error. The objects made before that stay.
    pub async fn maintain(&self) -> Result<usize, TakeError<M::Error>> {
        let Shared { pool, min_idle, .. } = &*self.shared;
        let engine = pool.engine();
        pool.sweep();
        let (missing, mut made) = (min_idle.saturating_sub(engine.idle()), 0);
        // Returns and other calls of this may fill the gap meanwhile.
        while made < missing && engine.idle() < *min_idle {
            let Some(permit) = Engine::reserve(engine) else { break };
            let node = self.make(permit).await?;
            engine.try_store(node, Place::Depot).unwrap_or_else(Node::destroy);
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

    /// The pool's counts. An object that is being made or checked is in use.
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
