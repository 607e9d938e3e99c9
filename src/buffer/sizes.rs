//! Which capacity serves which length. All counts are of elements, unless they say bytes.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

/// Class `n` has buffers of capacity `2ⁿ`, or of the most that `max_bytes` allows.
pub(super) const CLASSES: usize = usize::BITS as usize;

const SMALLEST_BYTES: usize = 64;

pub(super) struct Sizes<T> {
    longest: usize,
    elements: PhantomData<fn() -> T>,
}

/// What a take asks for.
#[derive(Clone, Copy)]
pub(super) struct Ask {
    pub(super) len: usize,
    /// That of its class.
    pub(super) capacity: usize,
}

impl Ask {
    /// The capacities that will do.
    pub(super) fn capacities(self) -> RangeInclusive<usize> {
        self.len..=self.len.saturating_mul(2).saturating_sub(1).max(self.capacity)
    }
}

/// A capacity is at most `longest`, or that of a real `Vec`, so this cannot overflow.
pub(super) fn bytes<T>(capacity: usize) -> usize {
    capacity * size_of::<T>()
}

impl<T> Sizes<T> {
    const SMALLEST: usize = match SMALLEST_BYTES.checked_div(size_of::<T>()) {
        Some(fit @ 1..) => 1 << fit.ilog2(),
        _ => 1,
    };

    pub(super) fn new(max_bytes: Option<usize>) -> Self {
        let most = max_bytes.unwrap_or(usize::MAX).min(isize::MAX.unsigned_abs());
        let longest = most.checked_div(size_of::<T>()).unwrap_or(usize::MAX);
        Self { longest, elements: PhantomData }
    }

    /// `None` if no buffer can be that long.
    #[inline(always)]
    pub(super) fn class_of(&self, len: usize) -> Option<usize> {
        if size_of::<T>() == 0 {
            return Some(0);
        }
        let class = || (2 * len.max(Self::SMALLEST) - 1).ilog2() as usize;
        (len <= self.longest).then(class)
    }

    pub(super) fn capacity_of(&self, class: usize) -> usize {
        if size_of::<T>() == 0 { usize::MAX } else { self.longest.min(1 << class) }
    }
}
