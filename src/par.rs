//! Pooled scratch objects for rayon's iterators. Needs the `rayon` feature.

use crate::error::TakeError;
use crate::handle::{Handle, RefMut};
use crate::pool::Pool;
use rayon::iter::{Map, ParallelIterator, split};
use std::ops::Range;

/// Gives each item of a parallel iterator a clean scratch object.
///
/// An object is taken and returned around each item, so the pool needs one for each item in
/// progress, however rayon splits the work. That is one for each thread, unless the closure uses
/// rayon: its worker may then start any number of other items while it holds an object. A take can
/// also miss an object that another thread is moving, and make one more.
///
/// An indexed iterator stays indexed.
///
/// ```
/// use magpool::{Pool, par::PooledIterator};
/// use rayon::prelude::*;
/// use std::fmt::Write;
///
/// let pool = Pool::<String>::default();
/// let mut widths = Vec::new();
/// [7, 42, 1000]
///     .par_iter()
///     .map_pooled(&pool, |text, n| {
///         write!(text, "{n}").unwrap();
///         text.len()
///     })
///     .collect_into_vec(&mut widths);
/// assert_eq!(widths, [1, 2, 4]);
/// ```
///
/// # Deadlock at `max_size`
///
/// [`map_pooled`](Self::map_pooled) and [`for_each_pooled`](Self::for_each_pooled) wait when the
/// pool is exhausted. If the closure itself uses rayon, its worker may pick up another item while
/// it still holds an object, and then wait for one that only it can return. With nested
/// parallelism, leave `max_size` unset (`max_idle` is fine), or use the `try_` forms.
pub trait PooledIterator: ParallelIterator {
    /// Like `map`, with a scratch object. Waits at `max_size`.
    ///
    /// # Panics
    ///
    /// When it runs, if the pool is closed.
    fn map_pooled<T: Send, R: Send>(
        self,
        pool: &Pool<T>,
        f: impl Fn(&mut T, Self::Item) -> R + Send + Sync,
    ) -> Map<Self, impl Fn(Self::Item) -> R + Send + Sync> {
        self.map(move |item| f(&mut pool.take(), item))
    }

    /// Like `for_each`, with a scratch object. Waits at `max_size`.
    ///
    /// # Panics
    ///
    /// If the pool is closed.
    fn for_each_pooled<T: Send>(
        self,
        pool: &Pool<T>,
        f: impl Fn(&mut T, Self::Item) + Send + Sync,
    ) {
        self.for_each(|item| f(&mut pool.take(), item));
    }

    /// Like [`map_pooled`](Self::map_pooled), and never waits. An item that gets no object is
    /// dropped, and yields the error of [`Pool::try_take`].
    fn try_map_pooled<T: Send, E: Send, R: Send>(
        self,
        pool: &Pool<T, E>,
        f: impl Fn(&mut T, Self::Item) -> R + Send + Sync,
    ) -> Map<Self, impl Fn(Self::Item) -> Result<R, TakeError<E>> + Send + Sync> {
        self.map(move |item| Ok(f(&mut *pool.try_take()?, item)))
    }

    /// Like [`for_each_pooled`](Self::for_each_pooled), and never waits.
    ///
    /// # Errors
    ///
    /// Stops early, with the error of [`Pool::try_take`], if an item gets no object.
    fn try_for_each_pooled<T: Send, E: Send>(
        self,
        pool: &Pool<T, E>,
        f: impl Fn(&mut T, Self::Item) + Send + Sync,
    ) -> Result<(), TakeError<E>> {
        self.try_map_pooled(pool, f).collect()
    }
}

impl<I: ParallelIterator> PooledIterator for I {}

impl<T: Send, E> Pool<T, E> {
    /// Like [`for_each`](Self::for_each), on rayon's threads. The second try comes once all of those jobs
    /// have ended, so their own borrows of each other's objects cost no update. But
    /// [`par_retain`](crate::LiveMut::par_retain) cannot miss an object at all, and is faster. Needs the
    /// `rayon` feature.
    #[must_use = "these objects were borrowed, so the pass did not reach them"]
    pub fn par_for_each<'a>(&'a self, f: impl Fn(RefMut<'a, T>) + Send + Sync) -> Vec<Handle<T>> {
        let Some(table) = self.core.handles().get() else { return Vec::new() };
        let halve = |slots: Range<usize>| match table.middle(slots.clone()) {
            Some(middle) => (slots.start..middle, Some(middle..slots.end)),
            None => (slots, None),
        };
        let missed = split(table.range(), halve).flat_map_iter(|slots| self.borrow_each(slots, &f));
        self.borrow_again(missed.collect(), &f)
    }
}
