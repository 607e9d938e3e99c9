//! The handle itself, and why a pool can refuse one.

use crate::engine::slots::{Denied, Id};
use std::cmp::Ordering;
use std::error::Error;
use std::fmt::{self, Debug, Display, Formatter};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::num::NonZeroU64;

/// A small `Copy` id for an object in use that threads share, such as a job or a message. For entities that have one
/// owner, an [`EntityPool`](crate::EntityPool) is several times as fast.
///
/// Get one from [`Pooled::into_handle`](crate::Pooled::into_handle). The pool keeps the object until you
/// [release](crate::Pool::release) the handle. From then on the handle is *stale*: it gives an
/// error, and never reaches the object's next holder. A thread that finds it stale also sees all that
/// the releasing thread had written before, so a handle can stand for a job that others wait for.
///
/// A handle is 16 bytes, and so is an `Option` of one. A pool can have 2³² − 1 of them at once.
///
/// ```
/// use magpool::{HandleError, Pool, Pooled};
///
/// let pool = Pool::<String>::default();
/// let handle = Pooled::into_handle(pool.take());
/// pool.get_mut(handle)?.push_str("orc");
/// assert_eq!(*pool.get(handle)?, "orc");
///
/// pool.release(handle)?;
/// assert_eq!(pool.get(handle).unwrap_err(), HandleError::Stale);
/// # Ok::<(), HandleError>(())
/// ```
pub struct Handle<T> {
    pub(super) id: Id,
    object: PhantomData<fn() -> T>,
}

impl<T> Handle<T> {
    #[inline]
    pub(super) fn new(id: Id) -> Self {
        Self { id, object: PhantomData }
    }

    /// The handle as a number, for a script, C or a network peer. It is never zero, and needs all
    /// 64 bits. It does not say which pool it is from.
    /// [`Pool::handle_from_u64`](crate::Pool::handle_from_u64) turns it back.
    ///
    /// ```
    /// use magpool::{Pool, Pooled};
    ///
    /// let pool = Pool::<String>::default();
    /// let handle = Pooled::into_handle(pool.take());
    /// assert_eq!(pool.handle_from_u64(handle.to_u64()), handle);
    /// assert!(pool.get(pool.handle_from_u64(0)).is_err());
    /// ```
    #[inline]
    pub fn to_u64(self) -> u64 {
        match self.id.key {
            // Only a made-up handle gets here. No pool issues generation zero, so it stays invalid.
            0 => 1 << 32,
            key => key,
        }
    }

    /// The handle as a number that also says which pool it is from. It is never zero.
    ///
    /// The pools of another process or a later run refuse it. The exceptions are a copy of its own
    /// pool that a `fork` made, and `wasm32-unknown-unknown`, which has no random numbers to tell
    /// runs apart.
    ///
    /// ```
    /// use magpool::{Handle, Pool, Pooled};
    ///
    /// let (pool, other) = (Pool::<String>::default(), Pool::<String>::default());
    /// let bits = Pooled::into_handle(pool.take()).to_bits();
    /// assert!(pool.contains(Handle::from_bits(bits)));
    /// assert!(!other.contains(Handle::from_bits(bits)));
    /// ```
    pub fn to_bits(self) -> u128 {
        u128::from(self.id.table.get()) << 64 | u128::from(self.id.key)
    }

    /// The reverse of [`to_bits`](Self::to_bits). Any number is safe: one that stands for no live
    /// handle gives a handle that every pool refuses.
    pub fn from_bits(bits: u128) -> Self {
        // No pool has the last number.
        let table = NonZeroU64::new((bits >> 64) as u64).unwrap_or(NonZeroU64::MAX);
        Self::new(Id { table, key: bits as u64 })
    }
}

// Derives would ask the same of `T`.
impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl<T> Eq for Handle<T> {}

impl<T> PartialOrd for Handle<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Handle<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.id.cmp(&other.id)
    }
}

/// It is the hash of [`to_u64`](Handle::to_u64), and so the same on every run.
impl<T> Hash for Handle<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_u64().hash(state);
    }
}

impl<T> Debug for Handle<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (table, index, generation) = (self.id.table, self.id.index(), self.id.generation());
        write!(f, "Handle({index}v{generation} of pool {table})")
    }
}

/// Why a pool refused a [`Handle`]. Nothing has changed.
///
/// ```
/// use magpool::{HandleError, Pool, Pooled};
///
/// let (pool, other) = (Pool::<String>::default(), Pool::<String>::default());
/// let handle = Pooled::into_handle(pool.take());
/// assert_eq!(other.release(handle), Err(HandleError::WrongPool));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HandleError {
    /// The handle has been released, or was never issued.
    Stale,
    /// The object has a borrow that rules out this one.
    Busy,
    /// The handle is not one of this pool's.
    WrongPool,
}

impl HandleError {
    #[inline]
    pub(super) fn of(denied: Denied) -> Self {
        match denied {
            Denied::Stale => Self::Stale,
            Denied::Busy => Self::Busy,
            Denied::WrongPool => Self::WrongPool,
        }
    }
}

impl Display for HandleError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stale => "the handle has been released",
            Self::Busy => "the handle's object is already borrowed",
            Self::WrongPool => "the handle belongs to another pool",
        })
    }
}

impl Error for HandleError {}
