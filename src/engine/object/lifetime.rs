//! When each object was made, for a pool with `max_lifetime`.

use crate::sync::{Mutex, RandomState};
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

/// Nanoseconds since the pool was built, plus a random part of the spread. No two of a pool's objects have
/// the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Birth(u64);

pub(crate) struct Lifetimes {
    /// The shortest lifetime.
    max: Duration,
    /// In nanoseconds.
    spread: u64,
    epoch: Instant,
    /// Lets a sweep see at a glance that no object is too old.
    births: Mutex<BTreeSet<Birth>>,
}

impl Lifetimes {
    /// Each lifetime is `max`, less a random part of `spread`.
    pub(crate) fn new(max: Duration, spread: Duration) -> Self {
        // The limit is centuries, and leaves room for the sums.
        let spread = spread.as_nanos().min((u64::MAX / 2).into()) as u64;
        Self {
            max: max - Duration::from_nanos(spread),
            spread,
            epoch: Instant::now(),
            births: Mutex::new(BTreeSet::new()),
        }
    }

    pub(super) fn begin(&self) -> Birth {
        let now = self.epoch.elapsed().as_nanos() as u64;
        let mut births = self.births.lock();
        let mut birth = match self.spread {
            // A coarse clock gives the same time twice.
            0 => births.last().map_or(now, |last| now.max(last.0 + 1)),
            spread => now + RandomState::default().hash_one(now) % spread,
        };
        while !births.insert(Birth(birth)) {
            birth += 1;
        }
        Birth(birth)
    }

    pub(super) fn end(&self, birth: Birth) {
        self.births.lock().remove(&birth);
    }

    pub(super) fn is_over(&self, birth: Birth, now: Instant) -> bool {
        let since_epoch = now.saturating_duration_since(self.epoch);
        since_epoch.saturating_sub(Duration::from_nanos(birth.0)) >= self.max
    }

    /// How long it is until the oldest object is too old, or one that is made now.
    pub(super) fn time_left(&self) -> Duration {
        let age =
            |oldest: &Birth| self.epoch.elapsed().saturating_sub(Duration::from_nanos(oldest.0));
        self.max.saturating_sub(self.births.lock().first().map_or(Duration::ZERO, age))
    }

    /// Whether any object, idle or not, is too old.
    pub(super) fn any_over(&self, now: Instant) -> bool {
        self.births.lock().first().is_some_and(|&oldest| self.is_over(oldest, now))
    }
}
