//! An array that grows without a lock and never moves an element.

use super::OnceBox;
use crate::sync::capacity;

/// The first segment's length. Each later one is twice as long as the one before.
const FIRST: usize = capacity(32, 2);
const SEGMENTS: usize = capacity((usize::BITS - FIRST.ilog2()) as usize, 8);

pub(crate) struct Segments<V>([OnceBox<Box<[V]>>; SEGMENTS]);

/// The segment that holds `index`, and the place in it.
#[inline]
fn locate(index: usize) -> (usize, usize) {
    let segment = (index / FIRST + 1).ilog2() as usize;
    (segment, index - ((FIRST << segment) - FIRST))
}

impl<V> Segments<V> {
    pub(crate) fn new() -> Self {
        Self(std::array::from_fn(|_| OnceBox::new()))
    }

    /// How many elements there are from `index` to the end of its segment.
    pub(crate) fn run_length(index: usize) -> usize {
        let (segment, offset) = locate(index);
        (FIRST << segment) - offset
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<&V> {
        let (segment, offset) = locate(index);
        self.0.get(segment)?.get()?.get(offset)
    }

    /// The elements from `index` to the end of its segment, which `fill` makes if it is missing.
    #[inline]
    pub(crate) fn run(&self, index: usize, fill: impl Fn() -> V) -> &[V] {
        let (segment, offset) = locate(index);
        let make = || std::iter::repeat_with(fill).take(FIRST << segment).collect();
        &self.0[segment].get_or_init(make)[offset..]
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.iter_mut().filter_map(OnceBox::get_mut).flat_map(|segment| segment.iter_mut())
    }
}
