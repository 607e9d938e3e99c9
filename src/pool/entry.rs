//! Taking from a pool whose objects the caller makes.

use super::guard::Pooled;
use crate::engine::core::{Grant, Permit};
use crate::engine::object::Origin;
use crate::typed::TypedCore;
use std::fmt;

/// What [`Pool::try_entry`](crate::Pool::try_entry) and [`entry_async`](crate::Pool::entry_async)
/// give: an idle object, or a place for one that you make yourself.
///
/// Do not await a health check on the idle object. If your task is cancelled meanwhile, the guard
/// returns an object that may have hung. A `ManagedPool` handles that for
/// you.
///
/// ```
/// use magpool::{Entry, Pool};
///
/// # async fn connect() -> std::io::Result<String> { Ok("connection".into()) }
/// # futures::executor::block_on(async {
/// let pool = Pool::manual_builder(|_| ()).max_size(8).build();
/// let connection = match pool.entry_async().await? {
///     Entry::Idle(connection) => connection,
///     Entry::Vacant(vacant) => vacant.insert(connect().await?),
/// };
/// assert_eq!(pool.stats().in_use, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// # }).unwrap();
/// ```
#[derive(Debug)]
#[must_use]
pub enum Entry<'a, T> {
    /// An object that was idle, with its hooks run.
    Idle(Pooled<'a, T>),
    /// Nothing was idle, and there is room for one more.
    Vacant(VacantEntry<'a, T>),
}

impl<'a, T> Entry<'a, T> {
    pub(super) fn new(core: &'a TypedCore<T>, grant: Grant) -> Self {
        match grant {
            Grant::Object(node) => Self::Idle(Pooled(core.lend(node))),
            Grant::Permit(permit) => Self::Vacant(VacantEntry { core, permit }),
        }
    }
}

/// Holds a place under `max_size` while you make an object for it. Dropping it gives the place up.
///
/// ```
/// let pool = magpool::Pool::manual_builder(String::clear).max_size(1).build();
/// let vacant = pool.try_entry()?;
/// assert!(pool.try_entry().is_err());
/// drop(vacant);
/// assert!(pool.try_entry().is_ok());
/// # Ok::<(), magpool::TakeError>(())
/// ```
#[must_use]
pub struct VacantEntry<'a, T> {
    core: &'a TypedCore<T>,
    permit: Permit,
}

impl<'a, T> VacantEntry<'a, T> {
    /// Adds the object as one in use, and runs `on_take`.
    pub fn insert(self, value: T) -> Pooled<'a, T> {
        let node = self.core.create(self.permit, value, Origin::Created);
        Pooled(self.core.lend(node.run_on_take()))
    }
}

impl<T> fmt::Debug for VacantEntry<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VacantEntry").finish_non_exhaustive()
    }
}
