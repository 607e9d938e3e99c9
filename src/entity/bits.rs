//! Sets of slots, with a bit for each. One word lets a loop skip 64 slots without touching them.

use std::ops::Range;

const WORD: usize = u64::BITS as usize;

/// The word that has an index, and its bit there.
#[inline(always)]
fn place(index: usize) -> (usize, u64) {
    (index / WORD, 1 << (index % WORD))
}

#[derive(Default)]
pub(super) struct Bits(Vec<u64>);

impl Bits {
    /// Makes room for the indexes below `slots`, and drops the words beyond.
    pub(super) fn resize(&mut self, slots: usize) {
        self.0.resize(slots.div_ceil(WORD), 0);
    }

    /// Makes room for an index, when there is room for those below it.
    #[inline(always)]
    pub(super) fn extend_to(&mut self, index: usize) {
        if index / WORD == self.0.len() {
            self.0.push(0);
        }
    }

    pub(super) fn reserve_for(&mut self, slots: usize) {
        self.0.reserve(slots.div_ceil(WORD).saturating_sub(self.0.len()));
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    pub(super) fn copy_from(&mut self, source: &Self) {
        self.0.clone_from(&source.0);
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, index: usize) {
        let (word, bit) = place(index);
        self.0[word] |= bit;
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, index: usize) {
        let (word, bit) = place(index);
        self.0[word] &= !bit;
    }

    pub(super) fn contains(&self, index: usize) -> bool {
        let (word, bit) = place(index);
        self.word(word) & bit != 0
    }

    #[inline(always)]
    fn word(&self, number: usize) -> u64 {
        self.0.get(number).copied().unwrap_or(0)
    }

    /// The first index of the set in the range, or else the range's end.
    pub(super) fn first_in(&self, range: Range<usize>) -> usize {
        self.nth_in(range, 0)
    }

    /// The index of the set in the range that has `n` others before it there, or else the range's end.
    pub(super) fn nth_in(&self, range: Range<usize>, mut n: usize) -> usize {
        let words = &self.0[..self.0.len().min(range.end.div_ceil(WORD))];
        let mut number = range.start / WORD;
        let mut bits = self.word(number) & (u64::MAX << (range.start % WORD));
        loop {
            if bits != 0 {
                let count = bits.count_ones() as usize;
                if n < count {
                    let index = indexes_in(number, bits).nth(n).expect("the word has that many");
                    return index.min(range.end);
                }
                n -= count;
            }
            number += 1;
            let Some(&next) = words.get(number) else { return range.end };
            bits = next;
        }
    }

    /// An index of this set that `other` lacks. The search goes down from the word of `start`, and then wraps round.
    pub(super) fn find_without(&self, other: &Self, start: usize) -> Option<usize> {
        let split = self.0.len().min(start / WORD + 1);
        let mut numbers = (0..split).rev().chain((split..self.0.len()).rev());
        numbers.find_map(|number| {
            let highest = (self.0[number] & !other.word(number)).checked_ilog2()?;
            Some(number * WORD + highest as usize)
        })
    }
}

fn indexes_in(word: usize, mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = word * WORD + bits.trailing_zeros() as usize;
        // This clears the lowest bit.
        bits &= bits.checked_sub(1)?;
        Some(index)
    })
}

/// A set that threads add to side by side.
///
/// Its atomics are relaxed: only the owner reads them, through `&mut`, and so after the threads have been joined.
#[cfg(feature = "rayon")]
#[derive(Default)]
pub(super) struct SharedBits(Vec<std::sync::atomic::AtomicU64>);

#[cfg(feature = "rayon")]
impl SharedBits {
    pub(super) fn resize(&mut self, slots: usize) {
        self.0.resize_with(slots.div_ceil(WORD), Default::default);
    }

    #[inline]
    pub(super) fn insert(&self, index: usize) {
        let (word, bit) = place(index);
        self.0[word].fetch_or(bit, std::sync::atomic::Ordering::Relaxed);
    }

    /// Removes the indexes, in order.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = usize> {
        let words = self.0.iter_mut().enumerate();
        words.flat_map(|(number, bits)| indexes_in(number, std::mem::take(bits.get_mut())))
    }
}
