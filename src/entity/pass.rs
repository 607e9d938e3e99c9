//! A loop over the live slots, which can be divided among threads.
//!
//! It goes from slot to slot, which is quickest where most are live. Only in a longer gap does it ask the set of live
//! slots how far to jump.

use super::bits::Bits;
use super::id::EntityId;
use super::slots::Slot;
use crate::sync::unlikely;
use std::fmt::{self, Debug, Formatter};
use std::iter::FusedIterator;

/// A pass jumps only after so many slots in a row that are not live. The gaps of ordinary churn are shorter, and a
/// jump costs more than stepping over them.
const STEPS: usize = 3;

/// Slots that lie side by side, borrowed for reading or for writing.
pub(super) trait Stretch: Sized {
    type Slot;

    fn len(&self) -> usize;

    /// Gives up the first slot, and says whether it is live.
    fn pop_front(&mut self) -> Option<(bool, Self::Slot)>;

    /// Gives up the first so many slots, which it must have.
    fn split_off_front(&mut self, slots: usize) -> Self;
}

impl<'a, T> Stretch for &'a [Slot<T>] {
    type Slot = &'a Slot<T>;

    #[inline(always)]
    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    #[inline(always)]
    fn pop_front(&mut self) -> Option<(bool, Self::Slot)> {
        self.split_off_first().map(|slot| (slot.is_live(), slot))
    }

    #[inline(always)]
    fn split_off_front(&mut self, slots: usize) -> Self {
        self.split_off(..slots).expect("the stretch has so many slots")
    }
}

impl<'a, T> Stretch for &'a mut [Slot<T>] {
    type Slot = &'a mut Slot<T>;

    #[inline(always)]
    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    #[inline(always)]
    fn pop_front(&mut self) -> Option<(bool, Self::Slot)> {
        self.split_off_first_mut().map(|slot| (slot.is_live(), slot))
    }

    #[inline(always)]
    fn split_off_front(&mut self, slots: usize) -> Self {
        self.split_off_mut(..slots).expect("the stretch has so many slots")
    }
}

/// Yields the live slots of a stretch.
#[derive(Clone)]
pub(super) struct Pass<'a, S> {
    /// The slots that are still to come.
    slots: S,
    /// The index beyond the last of those.
    end: usize,
    /// How many of them are live.
    len: usize,
    live: &'a Bits,
}

impl<'a, S: Stretch> Pass<'a, S> {
    /// A pass over all of a pool's slots, of which `len` are live.
    #[inline(always)]
    pub(super) fn new(slots: S, live: &'a Bits, len: usize) -> Self {
        Self { end: slots.len(), slots, len, live }
    }

    #[inline(always)]
    fn start(&self) -> usize {
        self.end - self.slots.len()
    }

    /// Gives up the first so many entities, which it must have.
    pub(super) fn split_off_front(&mut self, len: usize) -> Self {
        let start = self.start();
        let end = self.live.nth_in(start..self.end, len);
        self.len -= len;
        Self { slots: self.slots.split_off_front(end - start), end, len, live: self.live }
    }

    /// Lets rayon divide it. That goes by entities and not by slots, so that the survivors of a burst are spread over
    /// all workers.
    #[cfg(feature = "rayon")]
    pub(super) fn into_shares(self) -> impl rayon::iter::ParallelIterator<Item = Self>
    where
        S: Send,
    {
        rayon::iter::split(self, |mut pass| match pass.len / 2 {
            0 => (pass, None),
            half => (pass.split_off_front(half), Some(pass)),
        })
    }
}

impl<S: Stretch> Iterator for Pass<'_, S> {
    type Item = S::Slot;

    #[inline(always)]
    fn next(&mut self) -> Option<S::Slot> {
        loop {
            for _ in 0..STEPS {
                let (is_live, slot) = self.slots.pop_front()?;
                if is_live {
                    self.len -= 1;
                    return Some(slot);
                }
                unlikely();
            }
            let start = self.start();
            self.slots.split_off_front(self.live.first_in(start..self.end) - start);
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<S: Stretch> ExactSizeIterator for Pass<'_, S> {}

/// One share of a pool's entities, which you can send to another thread. It is an iterator over their ids and
/// objects. Get them from [`EntityPool::chunks`](crate::EntityPool::chunks), which has an example.
#[must_use]
pub struct EntityChunk<'a, T>(pub(super) Pass<'a, &'a mut [Slot<T>]>);

impl<T> EntityChunk<'_, T> {
    /// A pass over the entities that are left, which does not use them up. With it a job can make several passes.
    #[inline]
    pub fn iter_mut(&mut self) -> EntityChunk<'_, T> {
        let Pass { ref mut slots, end, len, live } = self.0;
        EntityChunk(Pass { slots, end, len, live })
    }
}

impl<'a, T> Iterator for EntityChunk<'a, T> {
    type Item = (EntityId<T>, &'a mut T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(Slot::entity_mut)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> ExactSizeIterator for EntityChunk<'_, T> {}

impl<T> FusedIterator for EntityChunk<'_, T> {}

impl<T> Debug for EntityChunk<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("EntityChunk").field("len", &self.len()).finish()
    }
}
