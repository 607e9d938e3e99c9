//! The errors that all pools share.

use std::convert::Infallible;
use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};

/// Why a take gave no object. `E` is the error of a factory that can fail.
///
/// ```
/// use magpool::{Pool, TakeError};
///
/// let pool = Pool::builder(String::new, String::clear).max_size(1).build();
/// let _only = pool.take();
/// assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TakeError<E = Infallible> {
    /// The pool is at its cap, and every object is in use, or in the hands of another call.
    Exhausted,
    /// No object came free, or could be made, in time.
    TimedOut,
    /// The pool has been closed.
    Closed,
    /// The factory failed. The capacity that it would have used is free again.
    Create(E),
    /// The buffer asked of a `BufferPool` is larger than `max_bytes`, or than
    /// any `Vec` can be.
    TooLarge,
    /// The allocator refused the buffer asked of a `BufferPool`.
    OutOfMemory,
    /// A `ManagedPool`'s connects are failing, and this take has run none of
    /// them. Its `on_create_error` shows their errors.
    Unavailable,
}

impl TakeError {
    pub(crate) fn widen<E>(self) -> TakeError<E> {
        self.map_create(|never| match never {})
    }
}

impl<E> TakeError<E> {
    pub(crate) fn map_create<F>(self, change: impl FnOnce(E) -> F) -> TakeError<F> {
        match self {
            Self::Exhausted => TakeError::Exhausted,
            Self::TimedOut => TakeError::TimedOut,
            Self::Closed => TakeError::Closed,
            Self::Create(error) => TakeError::Create(change(error)),
            Self::TooLarge => TakeError::TooLarge,
            Self::OutOfMemory => TakeError::OutOfMemory,
            Self::Unavailable => TakeError::Unavailable,
        }
    }
}

impl<E: Display> Display for TakeError<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exhausted => f.write_str("the pool is at its size cap, with every object in use"),
            Self::TimedOut => f.write_str(
                "timed out before an object came free or could be made; look for objects that are held \
                 too long, a cap that is too low, or objects that are slow to make or check",
            ),
            Self::Closed => f.write_str("the pool is closed"),
            Self::Create(error) => write!(f, "could not create an object: {error}"),
            Self::TooLarge => f.write_str("the size is above max_bytes, or too large for a Vec"),
            Self::OutOfMemory => f.write_str("the allocator refused a buffer of that size"),
            Self::Unavailable => f.write_str(
                "got no connection, because the pool's connects are failing; look at the server, its \
                 address and the login, and at the errors that on_create_error() is given",
            ),
        }
    }
}

impl<E: Error + 'static> Error for TakeError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Self::Create(error) = self { Some(error) } else { None }
    }
}

/// Why `try_build` gave no pool: a setting makes no sense, or the factory failed with `E` while
/// prewarming.
///
/// ```
/// use magpool::Pool;
///
/// let error = Pool::builder(String::new, String::clear).max_size(4).prewarm(8).try_build();
/// assert_eq!(error.unwrap_err().to_string(), "prewarm(8) is above max_size(4)");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildError<E = Infallible> {
    /// A setting is zero that must not be, such as `max_size` or `sweep_limit`.
    #[non_exhaustive]
    ZeroCap {
        /// The builder method that set it.
        cap: &'static str,
    },
    /// A setting asks for more objects than a cap allows.
    #[non_exhaustive]
    AboveCap {
        /// The builder method that asks.
        setting: &'static str,
        /// What it asks for.
        value: usize,
        /// The builder method that set the cap.
        cap: &'static str,
        /// What the cap allows.
        limit: usize,
    },
    /// The factory failed while prewarming. The objects made until then have been destroyed.
    Create(E),
}

impl BuildError {
    pub(crate) fn widen<E>(self) -> BuildError<E> {
        match self {
            Self::ZeroCap { cap } => BuildError::ZeroCap { cap },
            Self::AboveCap { setting, value, cap, limit } => {
                BuildError::AboveCap { setting, value, cap, limit }
            }
        }
    }
}

impl<E> BuildError<E> {
    pub(crate) fn check_cap(cap: &'static str, limit: Option<usize>) -> Result<(), Self> {
        if limit == Some(0) { Err(Self::ZeroCap { cap }) } else { Ok(()) }
    }

    pub(crate) fn check_fits(
        (setting, value): (&'static str, usize),
        (cap, limit): (&'static str, Option<usize>),
    ) -> Result<(), Self> {
        match limit {
            Some(limit) if value > limit => Err(Self::AboveCap { setting, value, cap, limit }),
            _ => Ok(()),
        }
    }

    #[track_caller]
    pub(crate) fn or_panic<P>(built: Result<P, Self>) -> P
    where
        E: Display,
    {
        match built {
            Ok(pool) => pool,
            Err(error) => panic!("cannot build the pool: {error}"),
        }
    }
}

impl<E: Display> Display for BuildError<E> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::ZeroCap { cap } => write!(f, "{cap}(0) allows no object at all"),
            Self::AboveCap { setting, value, cap, limit } => {
                write!(f, "{setting}({value}) is above {cap}({limit})")
            }
            Self::Create(error) => write!(f, "prewarm could not create an object: {error}"),
        }
    }
}

impl<E: Error + 'static> Error for BuildError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Self::Create(error) = self { Some(error) } else { None }
    }
}

/// Why [`Pool::set_max_size`](crate::Pool::set_max_size) refused. Nothing has changed.
///
/// ```
/// use magpool::{Pool, ResizeError};
///
/// assert_eq!(Pool::<String>::default().set_max_size(8), Err(ResizeError::Uncapped));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ResizeError {
    /// The new size is zero, so no take could succeed.
    Zero,
    /// The pool was built without `max_size`.
    Uncapped,
}

impl Display for ResizeError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zero => "set_max_size(0) allows no object at all; to end the pool, close it",
            Self::Uncapped => "set_max_size needs a pool that was built with max_size",
        })
    }
}

impl Error for ResizeError {}

/// The error of a take that would have to make an object, in a pool that [has no
/// factory](crate::Pool::manual_builder).
///
/// ```
/// use magpool::{NoFactory, Pool, TakeError};
///
/// let pool = Pool::manual_builder(String::clear).build();
/// assert_eq!(pool.try_take().unwrap_err(), TakeError::Create(NoFactory));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoFactory;

impl Display for NoFactory {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("the pool has no factory; add objects with try_entry, entry_async or attach")
    }
}

impl Error for NoFactory {}

/// The error for an object that a pool could not accept, because it was at a cap or closed. It
/// hands the object back.
///
/// ```
/// use magpool::Pool;
///
/// let pool = Pool::builder(String::new, String::clear).max_size(1).build();
/// let _only = pool.take();
/// let full = pool.attach("spare".to_owned()).unwrap_err();
/// assert!(!full.is_closed());
/// assert_eq!(full.into_inner(), "spare");
/// ```
pub struct Full<T> {
    pub(crate) value: T,
    pub(crate) cause: NoRoom,
}

/// Why a pool refused a value.
#[derive(Clone, Copy, Debug)]
pub(crate) enum NoRoom {
    Closed,
    /// Holds the builder method that set the cap.
    AtCap(&'static str),
}

impl<T> Full<T> {
    /// True if the pool was closed, and so will never have room. False if it was at a cap.
    pub fn is_closed(&self) -> bool {
        matches!(self.cause, NoRoom::Closed)
    }

    /// Hands the value back.
    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T> Debug for Full<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Full").field("cause", &self.cause).finish_non_exhaustive()
    }
}

impl<T> Display for Full<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.cause {
            NoRoom::Closed => f.write_str("no room for the object: the pool is closed"),
            NoRoom::AtCap(cap) => write!(f, "no room for the object: the pool is at {cap}"),
        }
    }
}

impl<T> Error for Full<T> {}
