//! Keeps `max_idle` without a shared counter on the warm paths.
//!
//! One count covers the objects in the depot plus the slots granted to magazines, full or not.
//! Grants stop at half of `max_idle`, so when room runs out the depot holds the other half.

use crate::sync::{AtomicUsize, Relaxed};

pub(super) struct Room {
    max_idle: Option<usize>,
    used: AtomicUsize,
    granted: AtomicUsize,
}

fn add_within(count: &AtomicUsize, amount: usize, max: usize) -> bool {
    let add = |now: usize| now.checked_add(amount).filter(|&sum| sum <= max);
    count.fetch_update(Relaxed, Relaxed, add).is_ok()
}

impl Room {
    pub(super) fn new(max_idle: Option<usize>) -> Self {
        Self { max_idle, used: AtomicUsize::new(0), granted: AtomicUsize::new(0) }
    }

    /// Whether a magazine may fill only the slots that it has been granted.
    pub(super) fn is_limited(&self) -> bool {
        self.max_idle.is_some()
    }

    /// Grants a magazine one more slot, for good.
    pub(super) fn grant_slot(&self) -> bool {
        if !self.max_idle.is_some_and(|max| add_within(&self.granted, 1, max / 2)) {
            return false;
        }
        let reserved = self.reserve(1);
        if !reserved {
            self.granted.fetch_sub(1, Relaxed);
        }
        reserved
    }

    /// Reserves room in the depot.
    pub(super) fn reserve(&self, objects: usize) -> bool {
        self.max_idle.is_none_or(|max| add_within(&self.used, objects, max))
    }

    pub(super) fn free(&self, objects: usize) {
        if self.max_idle.is_some() && objects > 0 {
            self.used.fetch_sub(objects, Relaxed);
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.max_idle.is_none_or(|max| self.used.load(Relaxed) < max)
    }
}
