//! Turns the journal's ticks into idle times.
//!
//! A use only takes a tick, since the clock costs more and may be the caller's own. Each sweep notes the
//! tick and the time. An asset has been idle since the first note that is later than its last use, so a sweep
//! starts the idle time of any number of assets in one step.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Timeline {
    /// The notes that are younger than the timeout. Ticks and times both rise.
    notes: VecDeque<(u64, Instant)>,
    latest: Option<Instant>,
    expired_before: u64,
}

impl Timeline {
    /// Notes that all uses before the tick had ended by `now`. Gives the tick before which all have outstayed
    /// the timeout.
    pub(super) fn advance(&mut self, tick: u64, now: Instant, timeout: Duration) -> u64 {
        // The caller's clock may go backwards, which counts as no time passed.
        let now = self.latest.map_or(now, |latest| latest.max(now));
        self.latest = Some(now);
        let last_noted = self.notes.back().map_or(self.expired_before, |note| note.0);
        if tick > last_noted {
            // Notes closer than this would only take memory, which a long timeout would keep for long.
            let grain = timeout / 1024;
            let last_but_one = self.notes.len().checked_sub(2).map(|at| self.notes[at]);
            if last_but_one.is_some_and(|(_, time)| now - time < grain) {
                self.notes.pop_back();
            }
            self.notes.push_back((tick, now));
        }
        while let Some(&(tick, time)) = self.notes.front()
            && now - time >= timeout
        {
            self.expired_before = tick;
            self.notes.pop_front();
        }
        self.expired_before
    }

    /// How long it is until a use at this tick has outstayed the timeout, by the system's clock.
    pub(super) fn time_left(&self, used: u64, timeout: Duration) -> Duration {
        if used < self.expired_before {
            return Duration::ZERO;
        }
        match self.notes.get(self.notes.partition_point(|note| note.0 <= used)) {
            Some((_, since)) => timeout.saturating_sub(since.elapsed()),
            // No sweep has started its idle time, so one is due now.
            None => Duration::ZERO,
        }
    }
}
