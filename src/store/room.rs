//! Keeps `max_idle` without a shared counter on the warm paths.
//!
//! One count covers the objects in the depot plus each magazine's limit, filled or not. When it runs
//! out, `Store::reclaim_room` takes back the limits that are not filled.

use crate::sync::{AtomicUsize, Relaxed};
use std::ops::RangeInclusive;

/// Beyond its need, a magazine gets at most one part in this many of the free room.
const SHARE: usize = 8;

pub(super) struct Room {
    max_idle: Option<usize>,
    used: AtomicUsize,
}

impl Room {
    pub(super) fn new(max_idle: Option<usize>) -> Self {
        Self { max_idle, used: AtomicUsize::new(0) }
    }

    pub(super) fn max_idle(&self) -> Option<usize> {
        self.max_idle
    }

    /// Reserves as much of `wanted` as is fair, and says how much.
    pub(super) fn reserve_some(&self, wanted: RangeInclusive<usize>) -> Option<usize> {
        let (least, most) = wanted.into_inner();
        let Some(max) = self.max_idle else { return Some(most) };
        let amount = |used: usize| ((max - used) / SHARE).clamp(least, most);
        let add = |used| (least <= max - used).then(|| used + amount(used));
        self.used.fetch_update(Relaxed, Relaxed, add).ok().map(amount)
    }

    pub(super) fn reserve(&self, objects: usize) -> bool {
        self.reserve_some(objects..=objects).is_some()
    }

    pub(super) fn free(&self, objects: usize) {
        if self.max_idle.is_some() && objects > 0 {
            self.used.fetch_sub(objects, Relaxed);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.max_idle == Some(self.used.load(Relaxed))
    }
}
