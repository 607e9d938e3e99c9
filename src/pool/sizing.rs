//! Growing and capping a pool that is in use.

use super::Pool;
use crate::engine::{Engine, Permit};
use crate::error::{ResizeError, TakeError};
use crate::store::Place;

impl<T, E> Pool<T, E> {
    /// The cap on objects, if the pool has one.
    pub fn max_size(&self) -> Option<usize> {
        self.engine.max_size()
    }

    /// Changes [`max_size`](crate::PoolBuilder::max_size).
    ///
    /// Growing serves waiters at once. Shrinking destroys the idle surplus now and the rest as it
    /// returns, and no new object is begun until the pool is below the new cap.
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
        Engine::set_max_size(&self.engine, objects)
    }

    /// Makes objects until `idle` are idle or a cap is reached, and says how many it made. Their
    /// first take validates them, and does not reset them.
    ///
    /// It counts the idle objects once, so it does not chase takes that run meanwhile.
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
        let wanted = idle.min(self.engine.max_idle().unwrap_or(usize::MAX));
        let made = self.make_idle(wanted.saturating_sub(self.engine.idle()));
        let made = made.map_err(TakeError::Create)?;
        if self.is_closed() { Err(TakeError::Closed) } else { Ok(made) }
    }

    /// Makes up to `objects` idle objects, and says how many.
    pub(super) fn make_idle(&self, objects: usize) -> Result<usize, E> {
        for made in 0..objects {
            let Some(permit) = Engine::reserve(&self.engine) else { return Ok(made) };
            let node = self.make(permit, Permit::prewarm)?;
            if let Err(refused) = self.engine.try_store(node, Place::Depot) {
                refused.destroy();
                return Ok(made);
            }
        }
        Ok(objects)
    }
}
