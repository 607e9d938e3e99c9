//! What the pool knows of its server: whether connects succeed, and so when the next may begin.
//!
//! While connects succeed, any may begin at once. After a failure, each start is followed by a *pause* in which no
//! other may begin. Only the starts are spaced, so a connect that hangs holds up no other.
//!
//! When a pause ends, the timer wakes one of those who wait, and not all. If that one does not use the start,
//! because it has left or is not being polled, the timer soon wakes the next.
//!
//! A pool that has never connected more likely has a wrong password than an outage. So when a take's connect fails
//! there and no other succeeds, the take *turns away* all that are waiting.

use super::alarm::{Alarm, Group};
use crate::sync::{AtomicU64, Mutex, Relaxed};
use crate::upkeep::{HAS_TIMERS, Moment, Timer};
use std::sync::Arc;
use std::task::Waker;
use std::thread;
use std::time::Duration;

/// The pause after a first failure, which hides a blip from the clients. It doubles with each start.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// A server that has come back is found within this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Pacer {
    state: Arc<Mutex<State>>,
    /// Those who wait for a pause to end.
    paused: Arc<Group>,
    /// The takes that wait to see whether another's connect will be the pool's first to succeed.
    hopeful: Arc<Group>,
    timer: Timer,
    /// Counts the times that takes were turned away. It publishes nothing. The core's lock orders an increment
    /// before the load of a take that joins the queue too late to be woken for it.
    turnings_away: AtomicU64,
}

struct State {
    has_connected: bool,
    under_way: usize,
    /// When a connect last began or succeeded.
    progress_at: Option<Moment>,
    /// The latest pause, from a failure until the next success.
    pause: Option<Pause>,
}

#[derive(Clone, Copy)]
struct Pause {
    began: Moment,
    length: Duration,
}

impl State {
    fn pause_left(&self) -> Duration {
        match self.pause {
            // With no timers, nothing could end a wait.
            Some(pause) if HAS_TIMERS => pause.length.saturating_sub(pause.began.elapsed()),
            _ => Duration::ZERO,
        }
    }
}

/// What a take whose connect has failed can expect.
pub(super) enum Outlook {
    /// The pool has connected, so it is worth trying again.
    Retry,
    /// It never has, but other connects are under way.
    Hope,
    Hopeless,
}

impl Pacer {
    pub(super) fn new() -> Arc<Self> {
        let state = State { has_connected: false, under_way: 0, progress_at: None, pause: None };
        let (state, paused) = (Arc::new(Mutex::new(state)), Group::new());
        let (timed, waiting) = (Arc::clone(&state), Arc::clone(&paused));
        let wake_next = move || {
            let left = timed.lock().pause_left();
            if !left.is_zero() {
                return Some(left);
            }
            let has_woken_one = waiting.ring_next();
            has_woken_one.then_some(FIRST_PAUSE)
        };
        Arc::new(Self {
            state,
            paused,
            hopeful: Group::new(),
            timer: Timer::new(wake_next),
            turnings_away: AtomicU64::new(0),
        })
    }

    /// Lets a connect begin, or else has the task woken when one may. `turn` keeps the caller's place among those
    /// who wait.
    pub(super) fn start(
        self: &Arc<Self>,
        turn: &mut Option<Alarm>,
        waker: &Waker,
    ) -> Option<Attempt> {
        if let Some(alarm) = turn {
            alarm.reset();
        }
        let mut state = self.state.lock();
        let left = state.pause_left();
        if left.is_zero() {
            let attempt = self.begin(&mut state);
            drop(state);
            *turn = None;
            return Some(attempt);
        }
        // It joins the group under the lock, so that a success rings it.
        let alarm = turn.get_or_insert_with(|| Alarm::new(&self.paused));
        drop(state);
        alarm.listen(waker);
        let has_timer = self.timer.book(left);
        if !has_timer {
            // With no timer thread, only polls can find that the pause is over.
            waker.wake_by_ref();
        }
        None
    }

    /// Like `start`, for a connect that no one waits for, and which so comes after all who do. The error says how
    /// soon to ask again.
    pub(super) fn start_unless_paused(self: &Arc<Self>) -> Result<Attempt, Duration> {
        let mut state = self.state.lock();
        // With no timers there is no pause, and the caller would try without end.
        if state.pause.is_some() && !(HAS_TIMERS && self.paused.is_empty()) {
            return Err(LONGEST_PAUSE);
        }
        let left = state.pause_left();
        if left.is_zero() { Ok(self.begin(&mut state)) } else { Err(left) }
    }

    fn begin(self: &Arc<Self>, state: &mut State) -> Attempt {
        let now = Moment::now();
        state.under_way += 1;
        state.progress_at = Some(now);
        if let Some(pause) = &mut state.pause {
            *pause = Pause { began: now, length: LONGEST_PAUSE.min(2 * pause.length) };
        }
        Attempt { pacer: Arc::clone(self), began: now, outcome: None }
    }

    /// After `Hope`, the task is woken when that has changed, for as long as `news` is kept.
    pub(super) fn outlook(&self, news: &mut Option<Alarm>, waker: &Waker) -> Outlook {
        if let Some(alarm) = news {
            alarm.reset();
        }
        let state = self.state.lock();
        if state.has_connected {
            return Outlook::Retry;
        }
        if state.under_way == 0 {
            return Outlook::Hopeless;
        }
        let alarm = news.get_or_insert_with(|| Alarm::new(&self.hopeful));
        drop(state);
        alarm.listen(waker);
        Outlook::Hope
    }

    #[inline]
    pub(super) fn turnings_away(&self) -> u64 {
        self.turnings_away.load(Relaxed)
    }

    /// Whether a take that began at this count has been turned away.
    #[inline]
    pub(super) fn has_turned_away(&self, since: u64) -> bool {
        self.turnings_away() != since && !self.state.lock().has_connected
    }

    /// Turns away the takes that have begun, unless another has done so since that count. If this says true, wake them.
    pub(super) fn turn_away(&self, since: u64) -> bool {
        self.turnings_away.compare_exchange(since, since + 1, Relaxed, Relaxed).is_ok()
    }

    pub(super) fn is_failing(&self) -> bool {
        self.state.lock().pause.is_some()
    }

    /// When a connect last began or succeeded.
    pub(super) fn progress_at(&self) -> Option<Moment> {
        self.state.lock().progress_at
    }

    /// For a pool that has changed its server, or closed.
    pub(super) fn forget_failures(&self) {
        self.state.lock().pause = None;
        self.paused.ring_all();
    }

    pub(super) fn end_timer(&self) {
        self.timer.end();
    }
}

/// Counts a connect as under way, until it drops.
pub(super) struct Attempt {
    pacer: Arc<Pacer>,
    began: Moment,
    /// `None` if the pool has dropped the connect, or it has panicked.
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Success,
    Failure,
}

impl Attempt {
    pub(super) fn began(&self) -> Moment {
        self.began
    }

    pub(super) fn end(mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let has_succeeded = self.outcome == Some(Outcome::Success);
        let has_panicked = self.outcome.is_none() && thread::panicking();
        let has_failed = self.outcome == Some(Outcome::Failure) || has_panicked;

        let mut state = self.pacer.state.lock();
        state.under_way -= 1;
        let ends_pause = has_succeeded && state.pause.is_some();
        let ends_hope = !state.has_connected && (has_succeeded || state.under_way == 0);
        if has_succeeded {
            state.has_connected = true;
            state.progress_at = Some(Moment::now());
            state.pause = None;
        } else if has_failed && state.pause.is_none() {
            state.pause = Some(Pause { began: Moment::now(), length: FIRST_PAUSE });
        }
        drop(state);

        if ends_pause {
            self.pacer.paused.ring_all();
        }
        if ends_hope {
            self.pacer.hopeful.ring_all();
        }
    }
}
