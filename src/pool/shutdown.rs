//! Closing a pool, and waiting for its objects to go.

use super::Pool;
use crate::engine::{Drained, Wake};
use crate::sync::Sleeper;
use std::future::poll_fn;
use std::time::{Duration, Instant};

impl<T, E> Pool<T, E> {
    /// Closes the pool, as dropping it does.
    ///
    /// Idle and handle-held objects are destroyed now, and the others as they return or their borrows
    /// end. Waiters and later takes get [`Closed`](crate::TakeError::Closed).
    ///
    /// Without `membarrier`, a pool with no caps can miss a borrowed guard that returns at the same
    /// moment. [`drained`](Self::drained), a trim or the pool's drop destroys that object.
    pub fn close(&self) {
        self.engine.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.engine.is_closed()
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
        let mut drained = Drained::new(&self.engine);
        poll_fn(|context| drained.poll(Wake::Task(context.waker().clone()))).await;
    }

    /// Like [`drained`](Self::drained), and sleeps for up to `timeout`. Says whether the pool has
    /// drained. `Duration::MAX` waits for ever.
    #[must_use = "the wait may have timed out"]
    pub fn wait_drained(&self, timeout: Duration) -> bool {
        let (sleeper, deadline) = (Sleeper::new(), Instant::now().checked_add(timeout));
        let (mut drained, mut in_time) = (Drained::new(&self.engine), true);
        while drained.poll(Wake::Thread(sleeper.clone())).is_pending() {
            if !in_time {
                return false;
            }
            in_time = sleeper.sleep(deadline);
        }
        true
    }
}
