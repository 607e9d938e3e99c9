//! Pooled scratch objects for rayon's iterators. Needs the feature `rayon`.

use crate::common::error::TakeError;
use crate::handle::{Handle, RefMut};
use crate::pool::Pool;
use rayon::iter::{Map, ParallelIterator, split};
use std::ops::Range;

/// Gives each item of a parallel iterator a clean scratch object from a pool. Needs the feature
/// `rayon`.
///
/// The object is taken before each item and returned after it, so the pool needs about one for each
/// thread, however rayon splits the work. It needs more if your closure itself uses rayon. An
/// indexed iterator stays indexed.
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

    /// Like [`map_pooled`](Self::map_pooled), but never waits. An item that gets no object is
    /// dropped, and yields the error of [`Pool::try_take`].
    ///
    /// ```
    /// use magpool::{Pool, TakeError, par::PooledIterator};
    /// use rayon::prelude::*;
    ///
    /// let pool = Pool::builder(String::new, String::clear).max_size(1).build();
    /// let _only = pool.take();
    /// let results: Vec<_> = [1, 2].par_iter().try_map_pooled(&pool, |_scratch, n| *n).collect();
    /// assert_eq!(results, [Err(TakeError::Exhausted); 2]);
    /// ```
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

/// # Handles on rayon
impl<T: Send, E> Pool<T, E> {
    /// Like [`for_each`](Self::for_each), but on rayon's threads. Needs the feature `rayon`.
    ///
    /// The second try comes once all the jobs have ended, so an object is not missed just because
    /// another of these jobs had borrowed it.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let ages = Pool::new(|| 0, |age| *age = 0);
    /// let handle = Pooled::into_handle(ages.take());
    /// let missed = ages.par_for_each(|mut age| *age += 1);
    /// assert!(missed.is_empty());
    /// assert_eq!(*ages.get(handle)?, 1);
    /// # Ok::<(), magpool::HandleError>(())
    /// ```
    #[must_use = "these objects were borrowed, so the pass did not reach them"]
    pub fn par_for_each<'a>(&'a self, f: impl Fn(RefMut<'a, T>) + Send + Sync) -> Vec<Handle<T>> {
        let Some(table) = self.core().table() else { return Vec::new() };
        let halve = |slots: Range<usize>| match table.middle(slots.clone()) {
            Some(middle) => (slots.start..middle, Some(middle..slots.end)),
            None => (slots, None),
        };
        let missed = split(table.range(), halve).flat_map_iter(|slots| self.borrow_each(slots, &f));
        self.borrow_again(missed.collect(), &f)
    }
}
