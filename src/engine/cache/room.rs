//! Keeps a cap on idle objects, with no shared counter on the warm path.
//!
//! One count covers the objects in the depot plus each magazine's limit, filled or not. So a return
//! need only keep within its own magazine's limit. When the count runs out, the cache finds a magazine
//! that is not filled to its limit, moves its objects to the depot, and frees the rest of that limit.
//!
//! A thread reserves room before it puts it to use, and frees it only afterwards. So the count can be too high for a
//! moment, but never too low.
//!
//! | When objects move | Their room |
//! |---|---|
//! | A spill | Is reserved afresh, and the magazine keeps its limit |
//! | A refill | Is added to the magazine's limit, once they are there. What would pass its slots is freed |
//! | A visitor empties a magazine | Comes from the limit that it revokes. The rest of that is freed |
//! | A take gets a single | Is freed |

use crate::sync::{Arc, AtomicUsize, Relaxed, update};
use std::num::NonZeroUsize;

/// A magazine gets at most one part in this many of the free room at a time. One thread then needs few
/// visits to the slow path, and still leaves most for the others.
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

    /// Reserves `weight` for each of one to `most` objects, and says for how many. Beyond the first, they get at most
    /// one part in `share` of what is left.
    fn reserve_some(&self, most: usize, weight: usize, share: usize) -> Option<usize> {
        let fit = |used: usize| (self.max - used) / weight;
        let granted = |used| (fit(used) / share).clamp(1, most);
        let add = |used| if fit(used) > 0 { Some(used + granted(used) * weight) } else { None };
        let used_before = update!(self.used, Relaxed, add)?;
        Some(granted(used_before))
    }

    fn free(&self, amount: usize) {
        self.used.fetch_sub(amount, Relaxed);
    }
}

/// How many idle objects a cache may keep.
pub(crate) enum Room {
    Unlimited,
    /// `max_idle`.
    Own(Quota),
    /// A quota that other caches draw on too, and what each of this one's objects takes of it.
    Shared(Arc<Quota>, NonZeroUsize),
}

impl Room {
    pub(super) fn is_limited(&self) -> bool {
        self.quota().is_some()
    }

    fn quota(&self) -> Option<(&Quota, usize)> {
        match self {
            Self::Unlimited => None,
            Self::Own(quota) => Some((quota, 1)),
            Self::Shared(quota, weight) => Some((quota, weight.get())),
        }
    }

    /// Whether not even one more object fits.
    pub(super) fn is_used_up(&self) -> bool {
        self.quota().is_some_and(|(quota, weight)| quota.left() < weight)
    }

    /// Reserves room for one to `most` objects, and says for how many.
    pub(super) fn reserve(&self, most: usize) -> Option<usize> {
        self.reserve_share(most, 1)
    }

    /// Like `reserve`, for a magazine's slots, which may stay unfilled.
    pub(super) fn reserve_slots(&self, most: usize) -> Option<usize> {
        self.reserve_share(most, SHARE)
    }

    fn reserve_share(&self, most: usize, share: usize) -> Option<usize> {
        match self.quota() {
            Some((quota, weight)) => quota.reserve_some(most, weight, share),
            None => Some(most),
        }
    }

    pub(super) fn free(&self, objects: usize) {
        if objects > 0
            && let Some((quota, weight)) = self.quota()
        {
            quota.free(objects * weight);
        }
    }
}
