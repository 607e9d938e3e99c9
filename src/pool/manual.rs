//! Waiting for one of a fixed set of objects.

use super::{Pool, Pooled};
use crate::engine::{Engine, Found, Need};
use crate::error::{NoFactory, TakeError};
use std::time::Duration;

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
        Ok(self.lend(Engine::find(&self.engine, Need::Object, timeout)?))
    }

    /// Like [`take_idle_timeout`](Self::take_idle_timeout), and waits as
    /// [`take_async`](Self::take_async) does.
    ///
    /// # Errors
    ///
    /// [`Closed`](TakeError::Closed).
    pub async fn take_idle_async(&self) -> Result<Pooled<'_, T>, TakeError> {
        Ok(self.lend(Engine::find_async(&self.engine, Need::Object).await?))
    }

    fn lend(&self, found: Found<T>) -> Pooled<'_, T> {
        match found {
            Found::Object(node) => Pooled::new(&self.engine, node),
            Found::Capacity(_) => unreachable!("the take asked for an object"),
        }
    }
}
