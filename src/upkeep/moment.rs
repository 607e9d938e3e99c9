//! A time that is safe to ask for on every target.

use std::time::{Duration, Instant};

/// False only on `wasm32-unknown-unknown` and its like, where std panics when it is asked the time.
pub(crate) const HAS_CLOCK: bool = !cfg!(all(target_family = "wasm", target_os = "unknown"));

/// An `Instant`. With no clock, all moments are the same, and no time passes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(Option<Instant>);

impl Moment {
    #[inline]
    pub(crate) fn now() -> Self {
        Self(HAS_CLOCK.then(Instant::now))
    }

    /// The time from `earlier` to this moment. Zero if `earlier` is in fact later.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.0.zip(earlier.0).map_or(Duration::ZERO, |(now, then)| now.duration_since(then))
    }

    #[inline]
    pub(crate) fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    #[inline]
    pub(crate) fn has_come(self) -> bool {
        self <= Self::now()
    }

    /// `None` if that time never comes.
    #[inline]
    pub(crate) fn plus(self, time: Duration) -> Option<Self> {
        self.0?.checked_add(time).map(|later| Self(Some(later)))
    }
}

/// The earlier of two times, where `None` is never.
pub(crate) fn earlier<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    one.into_iter().chain(other).min()
}
