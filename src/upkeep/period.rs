//! Decides when a sweep has work to do.

use crate::sync::Mutex;
use std::time::{Duration, Instant};

/// The time that a sweep goes by.
#[derive(Clone, Copy)]
pub(crate) enum Clock {
    System,
    At(Instant),
}

impl Clock {
    pub(crate) fn now(self) -> Instant {
        match self {
            Self::System => Instant::now(),
            Self::At(instant) => instant,
        }
    }
}

pub(crate) enum Progress {
    Finished,
    /// Stale objects are left for the next sweep.
    Unfinished,
}

/// A stretch of time through which an object must stay unused in order to expire.
pub(crate) struct Period {
    timeout: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    start: Option<Instant>,
    is_sweeping: bool,
}

impl Period {
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, state: Mutex::new(State::default()) }
    }

    /// How long it is until a sweep has work, if there is a timeout.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        let timeout = self.timeout?;
        let start = self.state.lock().start;
        Some(start.map_or(Duration::ZERO, |start| timeout.saturating_sub(start.elapsed())))
    }

    /// If the period is over or none is open, runs `pass`, under no lock, and opens the next if that
    /// has finished. `pass` destroys what is stale and ages the rest, and must not panic.
    /// Racing and nested sweeps do nothing.
    pub(crate) fn sweep(&self, clock: Clock, pass: impl FnOnce() -> Progress) {
        let Some(timeout) = self.timeout else { return };
        let mut state = self.state.lock();
        let is_still_open = |start| clock.now().saturating_duration_since(start) < timeout;
        if state.is_sweeping || state.start.is_some_and(is_still_open) {
            return;
        }
        state.is_sweeping = true;
        drop(state);

        let progress = pass();
        let mut state = self.state.lock();
        state.is_sweeping = false;
        if let Progress::Finished = progress {
            // The clock is read after the ageing, so that nothing is stale for less than `timeout`.
            state.start = state.start.max(Some(clock.now()));
        }
    }
}
