//! An entity's id: the index of its slot, and the version that the slot had when it was spawned.

use std::cmp::Ordering;
use std::fmt::{self, Debug, Formatter};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::num::NonZeroU32;

/// The most slots that a pool can have. That leaves the last index to the id that stands for nothing.
pub(super) const MAX_SLOTS: usize = u32::MAX as usize;

/// Counts a slot's spawns and releases: it is odd while the slot is live, and even while it is not. The version of
/// each id that a user has is odd, so one comparison says that the slot is live and that it still has that entity.
///
/// It is never zero, which gives the compiler a spare value for an empty slot, and for the `None` of an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(pub(super) NonZeroU32);

impl Version {
    /// That of a slot which has never been live.
    pub(super) const FIRST: Self = Self(NonZeroU32::new(2).unwrap());
    /// A slot that gets here is never used again, since its old ids would come back to life.
    pub(super) const LAST: Self = Self(NonZeroU32::new(u32::MAX - 1).unwrap());

    #[inline(always)]
    pub(super) fn is_live(self) -> bool {
        self.0.get() % 2 == 1
    }

    /// Whether a spawn can use a slot that has this version.
    pub(super) fn is_usable(self) -> bool {
        !self.is_live() && self != Self::LAST
    }

    /// The version after a spawn.
    #[inline(always)]
    pub(super) fn spawned(self) -> Self {
        Self(self.0 | 1)
    }

    /// The version after a release. No live version is above `LAST`, so this never saturates.
    #[inline(always)]
    pub(super) fn released(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// A small `Copy` id for an entity of an [`EntityPool`](crate::EntityPool).
///
/// Once its entity is released the id is *stale*: it finds nothing, even when its object has been reused. An id
/// does not say which pool it is from. So it works in a clone of its pool and after a load, but in an unrelated
/// pool it may find an unrelated entity.
///
/// It is 8 bytes, and so is an `Option` of one. Live ids sort in the order of a pass. With the feature `serde`, an
/// id is stored as the number from [`to_u64`](Self::to_u64).
///
/// ```
/// let mut names = magpool::EntityPool::<String>::default();
/// let (orc, _) = names.spawn()?;
/// names.release(orc);
///
/// let (elf, _) = names.spawn()?;
/// assert_eq!(elf.index(), orc.index());
/// assert!(names.contains(elf) && !names.contains(orc));
/// # Ok::<(), magpool::TakeError>(())
/// ```
pub struct EntityId<T> {
    index: u32,
    pub(super) version: Version,
    object: PhantomData<fn() -> T>,
}

impl<T> EntityId<T> {
    #[inline(always)]
    pub(super) fn new(index: usize, version: Version) -> Self {
        Self { index: index as u32, version, object: PhantomData }
    }

    /// The number of the entity's slot, with which you can index arrays of your own.
    ///
    /// No two live entities of a pool share one, and a spawn reuses an old one if it can. So indexes stay below the
    /// most entities that were ever live at once, until a slot runs out of ids after about two billion spawns.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.index as usize
    }

    /// The id as a number, for a script, C or a network peer. It is never zero, and needs all 64 bits.
    #[inline]
    pub fn to_u64(self) -> u64 {
        u64::from(self.index) << 32 | u64::from(self.version.0.get())
    }

    /// The reverse of [`to_u64`](Self::to_u64). Any number is safe: one that stands for no live entity gives an id
    /// that finds nothing.
    ///
    /// ```
    /// use magpool::{EntityId, EntityPool};
    ///
    /// let mut names = EntityPool::<String>::default();
    /// let (orc, _) = names.spawn()?;
    /// assert_eq!(EntityId::from_u64(orc.to_u64()), orc);
    /// assert!(!names.contains(EntityId::from_u64(0)));
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    #[inline]
    pub fn from_u64(number: u64) -> Self {
        match NonZeroU32::new(number as u32).map(Version) {
            Some(version) if version.is_live() => Self::new((number >> 32) as usize, version),
            // With its own version, this id could find an idle object.
            _ => Self::new(MAX_SLOTS, Version::FIRST.spawned()),
        }
    }
}

// Derives would ask the same of `T`.
impl<T> Clone for EntityId<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for EntityId<T> {}

impl<T> PartialEq for EntityId<T> {
    fn eq(&self, other: &Self) -> bool {
        self.to_u64() == other.to_u64()
    }
}

impl<T> Eq for EntityId<T> {}

impl<T> PartialOrd for EntityId<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for EntityId<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.to_u64().cmp(&other.to_u64())
    }
}

impl<T> Hash for EntityId<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_u64().hash(state);
    }
}

/// Shows the index, and how many entities that slot has had: `EntityId(7v1)` is the first in slot 7.
impl<T> Debug for EntityId<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "EntityId({}v{})", self.index, self.version.0.get() / 2)
    }
}

#[cfg(feature = "serde")]
impl<T> serde::Serialize for EntityId<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.to_u64())
    }
}

#[cfg(feature = "serde")]
impl<'de, T> serde::Deserialize<'de> for EntityId<T> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::deserialize(deserializer).map(Self::from_u64)
    }
}
