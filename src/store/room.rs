//! Keeps a cap on idle objects without a shared counter on the warm paths.
//!
//! One count covers the objects in the depot plus each magazine's limit, filled or not. When it runs
//! out, `Store::reclaim_room` takes back the limits that are not filled.

use crate::sync::{Arc, AtomicUsize, Relaxed};
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;

/// Beyond its need, a magazine gets at most one part in this many of the free room.
const SHARE: usize = 8;

/// A count that never passes its maximum.
pub(crate) struct Quota {
    max: usize,
    used: AtomicUsize,
}

impl Quota {
    pub(crate) fn new(max: usize) -> Self {
        Self { max, used: AtomicUsize::new(0) }
    }

    pub(crate) fn max(&self) -> usize {
        self.max
    }

    pub(crate) fn left(&self) -> usize {
        self.max - self.used.load(Relaxed)
    }

    /// Reserves `weight` for each of as many of the `wanted` objects as is fair, and says how many.
    fn reserve_some(&self, wanted: RangeInclusive<usize>, weight: usize) -> Option<usize> {
        let (least, most) = wanted.into_inner();
        let fit = |used: usize| (self.max - used) / weight;
        let amount = |used| (fit(used) / SHARE).clamp(least, most);
        let add = |used| (least <= fit(used)).then(|| used + amount(used) * weight);
        self.used.fetch_update(Relaxed, Relaxed, add).ok().map(amount)
    }

    pub(crate) fn reserve(&self, amount: usize) -> bool {
        self.reserve_some(amount..=amount, 1).is_some()
    }

    pub(crate) fn free(&self, amount: usize) {
        self.used.fetch_sub(amount, Relaxed);
    }
}

pub(crate) enum Room {
    Unlimited,
    /// `max_idle`.
    Own(Quota),
    /// A quota that other stores draw on too, and what each of this one's objects takes of it.
    Shared(Arc<Quota>, NonZeroUsize),
}

impl Room {
    pub(crate) fn new(max_idle: Option<usize>) -> Self {
        max_idle.map(Quota::new).map_or(Self::Unlimited, Self::Own)
    }

    pub(super) fn is_limited(&self) -> bool {
        !matches!(self, Self::Unlimited)
    }

    pub(super) fn max_idle(&self) -> Option<usize> {
        if let Self::Own(quota) = self { Some(quota.max) } else { None }
    }

    /// Whether so many objects are sure of a place.
    pub(super) fn always_holds(&self, objects: usize) -> bool {
        !self.is_limited() || self.max_idle().is_some_and(|max| objects <= max)
    }

    fn quota(&self) -> Option<(&Quota, usize)> {
        match self {
            Self::Unlimited => None,
            Self::Own(quota) => Some((quota, 1)),
            Self::Shared(quota, weight) => Some((quota, weight.get())),
        }
    }

    /// Reserves as much of `wanted` as is fair, and says how much.
    pub(super) fn reserve_some(&self, wanted: RangeInclusive<usize>) -> Option<usize> {
        let Some((quota, weight)) = self.quota() else { return Some(*wanted.end()) };
        quota.reserve_some(wanted, weight)
    }

    pub(super) fn reserve(&self, objects: usize) -> bool {
        self.reserve_some(objects..=objects).is_some()
    }

    pub(super) fn free(&self, objects: usize) {
        if let Some((quota, weight)) = self.quota().filter(|_| objects > 0) {
            quota.free(objects * weight);
        }
    }
}
