//! What a handle holds, and why a table can refuse it.

use std::num::NonZeroU64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    pub(crate) table: NonZeroU64,
    /// The index, above the generation. As two words, an id is passed in registers.
    pub(crate) key: u64,
}

impl Id {
    #[inline]
    pub(super) fn new(table: NonZeroU64, index: u32, generation: u32) -> Self {
        Self { table, key: u64::from(index) << 32 | u64::from(generation) }
    }

    #[inline]
    pub(crate) fn index(self) -> u32 {
        (self.key >> 32) as u32
    }

    #[inline]
    pub(crate) fn generation(self) -> u32 {
        self.key as u32
    }
}

pub(crate) enum Denied {
    Stale,
    Busy,
    WrongPool,
}
