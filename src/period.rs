//! Decides when a sweep has work to do.

use crate::sync::Mutex;
use crate::unwind::Deferred;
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

/// A stretch of time through which an object must stay unused in order to expire.
pub(crate) struct Period {
    timeout: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    start: Option<Instant>,
    sweeping: bool,
}

impl Period {
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, state: Mutex::new(State::default()) }
    }

    /// If the period is over or none is open, runs `turn`, under no lock, and opens the next.
    /// `turn` destroys what is stale and marks the rest, deferring any panic.
    /// Racing and nested sweeps do nothing.
    pub(crate) fn sweep(&self, clock: Clock, turn: impl FnOnce(&mut Deferred) -> usize) -> usize {
        let Some(timeout) = self.timeout else { return 0 };
        let mut state = self.state.lock();
        let running = |start| clock.now().saturating_duration_since(start) < timeout;
        if state.sweeping || state.start.is_some_and(running) {
            return 0;
        }
        state.sweeping = true;
        drop(state);

        let mut panics = Deferred::default();
        let destroyed = turn(&mut panics);
        let mut state = self.state.lock();
        // The clock is read after the marking, so that nothing is marked for less than `timeout`.
        *state = State { start: state.start.max(Some(clock.now())), sweeping: false };
        drop(state);
        panics.resume();
        destroyed
    }
}
