//! An array that grows without a lock and never moves an element.
//!
//! Threads that race to grow it may each allocate, and all but one then free what they made. So
//! elements come in small chunks, and only the tables of pointers to chunks double in length.

use crate::sync::{OnceBox, capacity};
use std::iter;

/// The most elements in a chunk.
const MAX_CHUNK: usize = capacity(64, 2);
/// Large elements come in shorter chunks, so that a pool with few of them allocates little.
const MAX_CHUNK_BYTES: usize = 16 << 10;
/// Enough for any index, except under loom.
const TABLES: usize = capacity(usize::BITS as usize, 8);

type Chunk<V> = OnceBox<Box<[V]>>;

/// Table `n` has `2ⁿ` chunks.
pub(super) struct Segments<V>([OnceBox<Box<[Chunk<V>]>>; TABLES]);

impl<V> Segments<V> {
    /// The elements in each chunk. It is a power of two, so that dividing by it is a shift.
    const CHUNK: usize = match MAX_CHUNK_BYTES / (size_of::<V>() + 1) {
        0 => 1,
        fit @ ..MAX_CHUNK => 1 << fit.ilog2(),
        _ => MAX_CHUNK,
    };

    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| OnceBox::new()))
    }

    /// The table that leads to `index`, and the chunk's place in it.
    ///
    /// No two chunks may get the same answer: the arena lends each index as a `&mut` of its own.
    #[inline]
    fn locate(index: usize) -> (usize, usize) {
        let number = (index / Self::CHUNK).checked_add(1).expect("memory runs out first");
        let table = number.ilog2() as usize;
        (table, number - (1 << table))
    }

    /// How many elements there are from `index` to the end of its chunk.
    pub(super) fn run_length(index: usize) -> usize {
        Self::CHUNK - index % Self::CHUNK
    }

    /// The elements from `index` to the end of its chunk, which `fill` makes if it is missing.
    #[inline]
    pub(super) fn run(&self, index: usize, fill: impl Fn() -> V) -> &[V] {
        let (table, chunk) = Self::locate(index);
        let new_table = || iter::repeat_with(OnceBox::new).take(1 << table).collect();
        let new_chunk = || iter::repeat_with(fill).take(Self::CHUNK).collect();
        let chunks = self.0[table].get_or_init(new_table);
        let elements = chunks[chunk].get_or_init(new_chunk);
        &elements[index % Self::CHUNK..]
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let chunks = self.0.iter_mut().filter_map(OnceBox::get_mut).flatten();
        chunks.filter_map(OnceBox::get_mut).flatten()
    }
}
