//! The count of a pool's permits, and the room that `max_size` leaves for more.

use crate::sync::{Acquire, AtomicIsize, AtomicUsize, Relaxed, Release};

/// Kept in one word with the count, so that the last permit of a closed pool is known for sure.
const CLOSED: usize = 1 << (usize::BITS - 1);

pub(super) struct Size {
    permits: AtomicUsize,
    /// `max_size` less the permits, which is negative after a shrink. Only a capped pool has it.
    room: Option<AtomicIsize>,
}

/// The permits that a pool has, or may yet have.
pub(super) enum Left {
    Some,
    NoneForGood,
}

/// No pool can reach a larger cap.
fn signed(max_size: usize) -> isize {
    max_size.try_into().unwrap_or(isize::MAX)
}

impl Size {
    pub(super) fn new(max_size: Option<usize>) -> Self {
        Self { permits: AtomicUsize::new(0), room: max_size.map(signed).map(AtomicIsize::new) }
    }

    pub(super) fn get(&self) -> usize {
        self.permits.load(Relaxed) & !CLOSED
    }

    pub(super) fn is_capped(&self) -> bool {
        self.room.is_some()
    }

    /// How many permits there are beyond `max_size`.
    pub(super) fn excess(&self) -> usize {
        self.room.as_ref().map_or(0, |room| room.load(Relaxed).min(0).unsigned_abs())
    }

    /// Counts one more permit. False at `max_size`, or once closed.
    pub(super) fn try_grow(&self) -> bool {
        let take = |room| (room > 0).then(|| room - 1);
        let add = |permits| (permits & CLOSED == 0).then(|| permits + 1);
        // Acquire: pairs with the fence in `Gate::shut`; whoever a close refuses sees its signal.
        let see_why = |_: &_| _ = self.permits.load(Acquire);
        // Acquire: pairs with the Release on `room` in `shrink`; the old object is gone.
        self.room.as_ref().is_none_or(|room| room.fetch_update(Acquire, Relaxed, take).is_ok())
            && self.permits.fetch_update(Relaxed, Relaxed, add).inspect_err(see_why).is_ok()
    }

    /// Counts one permit fewer.
    pub(super) fn shrink(&self) -> Left {
        // Release: pairs with the Acquire in `is_drained`; publishes the object's destruction.
        let before = self.permits.fetch_sub(1, Release);
        if let Some(room) = &self.room {
            // Release: pairs with the Acquire in `try_grow`; publishes the object's destruction.
            room.fetch_add(1, Release);
        }
        if before == CLOSED + 1 { Left::NoneForGood } else { Left::Some }
    }

    pub(super) fn change_max(&self, from: usize, to: usize) {
        if let Some(room) = &self.room {
            room.fetch_add(signed(to) - signed(from), Relaxed);
        }
    }

    /// Allows no more permits. It follows the raising of the signal.
    pub(super) fn close(&self) {
        self.permits.fetch_or(CLOSED, Relaxed);
    }

    pub(super) fn is_drained(&self) -> bool {
        // Acquire: pairs with the Release on `permits` in `shrink`; every object is gone.
        self.permits.load(Acquire) == CLOSED
    }
}
