//! Taking from a managed pool.
//!
//! Across each await, a take holds one of a place in the queue, a `Node` and a `Permit`. Dropping
//! them passes on the turn, destroys the object and frees the capacity, so a cancel needs no code.

use super::ManagedPool;
use super::guard::Managed;
use super::manager::Manager;
use crate::error::TakeError;
use crate::pool::{Grant, Node, OwnedPooled, Permit, Pooled, Request, Wants};
use std::future;
use std::pin::pin;

impl<M: Manager> ManagedPool<M> {
    /// Takes an idle object that passes its [check](Manager::check), or makes one. At `max_size` it
    /// waits for its turn, counted from the first poll. If a check fails, the take keeps its turn: it
    /// checks another idle object, or else makes one as soon as `max_size` allows.
    ///
    /// It has no timeout, so give it your executor's. A busy server should also bound the wait alone,
    /// with [`take_until`](Self::take_until). What a cancel costs depends on when it comes:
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
    pub fn take(&self) -> impl Future<Output = Result<Managed<M>, TakeError<M::Error>>> + Send {
        self.take_until(future::pending::<()>())
    }

    /// Like [`take`](Self::take), and gives up waiting for its turn when `timer` resolves. The timer
    /// is polled only during the wait, and cuts short no `check` or `create`. With one that is ready,
    /// the take never waits.
    ///
    /// Under one timeout for everything, a long queue hands each free place to the take with the least
    /// time left. Its `create` is then cancelled, and so is the next one's, for as long as the load
    /// lasts. A shorter limit on the wait leaves each take that gets a place the time to use it:
    ///
    /// ```
    /// use magpool::{Managed, ManagedPool, Manager};
    /// use std::time::Duration;
    /// use tokio::time::{sleep, timeout};
    ///
    /// async fn get<M: Manager>(pool: &ManagedPool<M>) -> Option<Managed<M>> {
    ///     let take = pool.take_until(sleep(Duration::from_secs(2)));
    ///     timeout(Duration::from_secs(5), take).await.ok()?.ok()
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// [`TimedOut`](TakeError::TimedOut), or those of `take`.
    #[inline]
    pub async fn take_until(&self, timer: impl Future) -> Result<Managed<M>, TakeError<M::Error>> {
        let (core, mut timer) = (&self.shared.pool.core, pin!(timer));
        let mut request = Request::new(core, Wants::ObjectOrPermit);
        let mut grant = match Pooled::take_warm(core).map(Pooled::into_node) {
            Some(node) => Ok(Grant::Object(node)),
            None => request.until(timer.as_mut()).await,
        };
        let node = loop {
            match grant.map_err(TakeError::widen)? {
                Grant::Permit(permit) => break self.make(permit).await?,
                Grant::Object(mut node) => {
                    if self.manager().check(&mut node.value).await {
                        break self.unless_closed(node)?;
                    }
                    request.reject(node);
                    grant = request.until(timer.as_mut()).await;
                }
            }
        };
        Ok(Managed(OwnedPooled::new(node)))
    }

    /// Boxed, or each take would move a future as large as the manager's, which can be kilobytes.
    #[cold]
    pub(super) fn make(
        &self,
        permit: Permit<M::Object>,
    ) -> impl Future<Output = Result<Node<M::Object>, TakeError<M::Error>>> {
        Box::pin(async move {
            let made = self.manager().create().await.map(|object| permit.create(object));
            self.unless_closed(made)?.map_err(TakeError::Create)
        })
    }

    #[inline]
    pub(super) fn unless_closed<V>(&self, value: V) -> Result<V, TakeError<M::Error>> {
        if self.is_closed() { Err(TakeError::Closed) } else { Ok(value) }
    }
}
