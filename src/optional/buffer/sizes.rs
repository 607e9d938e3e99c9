//! Which capacity serves which length. All counts are of elements, unless they say bytes.
//!
//! A *class* is one capacity. They run 1, 2, 3, … 8, 10, 12, 14, 16, 20 and so on, with four to each doubling.
//! From 1 KiB up all are used, so a new buffer is at most a quarter too large. The largest is cut down to `max_bytes`.

use std::ops::Range;

pub(super) const CLASSES: usize = 4 * usize::BITS as usize;

const SMALLEST_BYTES: usize = 64;

/// Below this, lengths round up to a power of two. Each class costs a thread a magazine, which is larger
/// than what finer ones could save.
const FINE_BYTES: usize = 1024;

pub(super) struct Sizes {
    longest: usize,
    last_class: usize,
    element_size: usize,
}

/// What a take asks for.
#[derive(Clone, Copy)]
pub(super) struct Ask {
    pub(super) len: usize,
    pub(super) class: usize,
    /// That of its class.
    pub(super) capacity: usize,
    /// The largest that will do.
    most: usize,
}

impl Ask {
    /// Its own, and the larger ones that may do.
    pub(super) fn classes(self) -> Range<usize> {
        self.class..self.class + 4
    }

    pub(super) fn will_do(self, capacity: usize) -> bool {
        (self.len..=self.most).contains(&capacity)
    }
}

impl Sizes {
    pub(super) fn new(element_size: usize, max_bytes: Option<usize>) -> Self {
        let most = max_bytes.unwrap_or(usize::MAX).min(isize::MAX.unsigned_abs());
        let longest = most.checked_div(element_size).unwrap_or(usize::MAX);
        let sizes = Self { longest, last_class: CLASSES, element_size };
        Self { last_class: sizes.class_of(longest).unwrap_or(0), ..sizes }
    }

    /// A capacity is at most `longest`, or that of a real `Vec`, so this cannot overflow.
    pub(super) fn bytes(&self, capacity: usize) -> usize {
        capacity * self.element_size
    }

    /// `None` if no buffer can be that long.
    pub(super) fn class_of(&self, len: usize) -> Option<usize> {
        self.class_for(len, self.element_size)
    }

    /// Like `class_of`. The warm take gives the element's size as a constant, so that the divisions compile away.
    #[inline(always)]
    pub(super) fn class_for(&self, len: usize, element_size: usize) -> Option<usize> {
        if element_size == 0 {
            return Some(0);
        }
        let smallest = 1 << (SMALLEST_BYTES / element_size).max(1).ilog2();
        let first_fine = (FINE_BYTES - 1) / element_size;
        let last = len.max(smallest) - 1;
        // A float's exponent and the first two bits of its fraction are the doubling and the quarter. On
        // x86-64 that is faster than `ilog2`, whose instruction waits for its register's old value.
        let quarters = |number: usize| ((number as isize as f64).to_bits() >> 50) as usize;
        let class = if last < 4 { last } else { 4 + quarters(last) - quarters(4) };
        let is_coarse = (4..first_fine).contains(&last);
        let class = if is_coarse { self.last_class.min(class | 3) } else { class };
        (len <= self.longest).then_some(class)
    }

    pub(super) fn capacity_of(&self, class: usize) -> usize {
        match class {
            _ if self.element_size == 0 => usize::MAX,
            0..4 => self.longest.min(class + 1),
            _ => self.longest.min((class % 4 + 5) << (class / 4 - 1)),
        }
    }

    /// `None` if no buffer can be that long.
    pub(super) fn ask(&self, len: usize) -> Option<Ask> {
        let class = self.class_of(len)?;
        let capacity = self.capacity_of(class);
        let most = len.saturating_mul(2).saturating_sub(1).max(capacity);
        Some(Ask { len, class, capacity, most })
    }

    /// The class that has just this capacity, if one has.
    pub(super) fn class_with(&self, capacity: usize) -> Option<usize> {
        self.class_of(capacity).filter(|&class| self.capacity_of(class) == capacity)
    }
}
