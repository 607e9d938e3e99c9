//! The jobs that no one is polling, and whose turn it is to connect.
//!
//! # Parking
//!
//! A take that is cancelled, or served by a return, *parks* its unfinished jobs here. A take that finds
//! nothing idle *adopts* them, if it has a place or is the first in line for one. `run` polls them where they stand.
//!
//! No job may stand here while a take waits that could adopt it. Whoever parks one raises `has_parked`, and
//! then *nudges* the oldest such take, under the core's lock. A take joins the queue under that lock, and then
//! reads the flag. So one sees the other. A take that leaves the queue passes the nudge on, in case it had it.
//!
//! # The gate
//!
//! A connect begins only if none is parked, since that one should be finished first. And while connects fail,
//! one at a time *probes* the server, after a pause. Those who are held up wait at the *gate*, which rings
//! whenever the answer may have changed.
//!
//! This lock is taken before the core's. No user code runs under it, so no job or permit is dropped there.

use super::alarm::{Alarm, Group};
use super::job::Job;
use super::manager::Manager;
use super::shared::{Permit, Shared};
use crate::pool::Wants;
use crate::sync::{AtomicBool, Mutex, MutexGuard, Relaxed};
use crate::unwind::{self, Deferred};
use crate::upkeep::{HAS_TIMERS, Moment};
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

/// The pause after a first failure, which hides a blip from the clients.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// A server that has come back is found within this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// So many failures in a row, with their pauses, take about three seconds. That covers a server's restart.
const LASTING: u32 = 10;

pub(super) type Jobs<M> = VecDeque<Box<Job<M>>>;

/// Whom a connect is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Take,
    Maintain,
    /// It is in the backlog, or `run` has it for one poll.
    Parked,
}

pub(super) struct Backlog<M: Manager> {
    state: Mutex<State<M>>,
    /// Both are written under the lock, and publish nothing. The core's lock orders a store in `park` before the
    /// load of a take that joins the queue after the nudge.
    has_parked: AtomicBool,
    has_checks: AtomicBool,
    pub(super) gate: Arc<Group>,
    /// The alarm of each `run`.
    pub(super) runners: Arc<Group>,
}

struct State<M: Manager> {
    connects: Jobs<M>,
    checks: Jobs<M>,
    /// How many connects are under way, for each role.
    dials: [usize; 3],
    /// How many connects in a row have failed.
    failures: u32,
    resume_at: Option<Moment>,
    is_probing: bool,
}

/// What the gate says to someone who needs a new object.
pub(super) enum Turn<M: Manager> {
    /// A connect to poll: an adopted one, or else a new one.
    Go(Box<Job<M>>),
    /// Until the gate rings, or that time.
    Wait(Option<Moment>),
    /// There is no place under the cap, or no need.
    Stop,
}

impl<M: Manager> Backlog<M> {
    pub(super) fn new() -> Self {
        let (connects, checks, dials, failures, resume_at, is_probing) = Default::default();
        Self {
            state: Mutex::new(State { connects, checks, dials, failures, resume_at, is_probing }),
            has_parked: AtomicBool::new(false),
            has_checks: AtomicBool::new(false),
            gate: Group::new(),
            runners: Group::new(),
        }
    }

    #[inline]
    pub(super) fn has_parked(&self) -> bool {
        self.has_parked.load(Relaxed)
    }

    fn unlock(&self, state: MutexGuard<'_, State<M>>) {
        self.has_parked.store(state.connects.len() + state.checks.len() > 0, Relaxed);
        self.has_checks.store(!state.checks.is_empty(), Relaxed);
    }

    /// Wakes a take that can adopt what is parked. One that has a place of its own can use only a check.
    #[cold]
    pub(super) fn nudge(&self, shared: &Shared<M>) {
        let kinds = [Wants::ObjectOrPermit, Wants::Object];
        let kinds = if self.has_checks.load(Relaxed) { &kinds } else { &kinds[..1] };
        unwind::ignore(|| shared.core.nudge(kinds));
    }

    /// Leaves the jobs to others, or ends those that the pool does not want or has no room for. It never panics,
    /// since its callers are destructors or have an object in hand.
    pub(super) fn park(&self, shared: &Shared<M>, jobs: impl IntoIterator<Item = Box<Job<M>>>) {
        let runners = Waker::from(Arc::clone(&self.runners));
        let (mut has_any, mut has_connect, mut is_due) = (false, false, false);
        for mut job in jobs {
            unwind::ignore(|| job.park(&runners));
            let mut state = self.state.lock();
            // Under the lock, so that neither `start_over` nor `set_max_size` misses any.
            if !job.is_wanted() || shared.core.is_over_limit() {
                drop(state);
                unwind::ignore(|| drop(job));
                continue;
            }
            // If it has rung already, `run` may have looked for it too early.
            (has_any, is_due) = (true, is_due || job.needs_poll(Moment::now()));
            has_connect |= job.is_connect();
            job.dial().into_iter().for_each(|dial| state.reassign(dial, Role::Parked));
            if job.is_connect() { &mut state.connects } else { &mut state.checks }.push_back(job);
            self.unlock(state);
        }
        if has_any {
            shared.core.upkeep().hurry();
            self.nudge(shared);
        }
        if has_connect {
            unwind::ignore(|| self.gate.ring());
        }
        if is_due {
            unwind::ignore(|| runners.wake());
        }
    }

    pub(super) fn adopt_check(&self) -> Option<Box<Job<M>>> {
        let mut state = self.has_checks.load(Relaxed).then(|| self.state.lock())?;
        let job = state.checks.pop_front();
        self.unlock(state);
        job
    }

    /// Takes out the jobs that `which` picks, to be ended or parked again at once.
    pub(super) fn remove(&self, which: impl Fn(&Job<M>) -> bool) -> Jobs<M> {
        let (mut state, mut removed) = (self.state.lock(), Jobs::new());
        let State { connects, checks, .. } = &mut *state;
        for jobs in [connects, checks] {
            for job in mem::take(jobs) {
                if which(&job) { &mut removed } else { &mut *jobs }.push_back(job);
            }
        }
        self.unlock(state);
        removed
    }

    /// When the first job may expire.
    pub(super) fn next_expiry(&self) -> Option<Moment> {
        let state = self.state.lock();
        state.connects.iter().chain(&state.checks).filter_map(|job| job.expires_at()).min()
    }

    /// Follows a close or `retire_all`: ends the jobs, forgets the failures, and has everyone look again.
    pub(super) fn start_over(&self, panics: &mut Deferred) {
        self.state.lock().failures = 0;
        for job in self.remove(|job| !job.is_wanted()) {
            panics.run(|| drop(job));
        }
        panics.run(|| self.gate.ring());
        panics.run(|| self.runners.ring());
    }

    pub(super) fn is_anyone_connecting(&self) -> bool {
        self.state.lock().dials != [0; 3]
    }

    pub(super) fn has_outage_lasted(&self) -> bool {
        self.state.lock().failures >= LASTING
    }

    /// Like `turn`, and has the task woken when a wait may be over. The alarm is at the gate only during a wait.
    pub(super) fn wait_for_turn(
        &self,
        alarm: &mut Option<Alarm>,
        waker: &Waker,
        mut turn: impl FnMut() -> Turn<M>,
    ) -> Turn<M> {
        loop {
            alarm.as_ref().map(Alarm::reset);
            match (turn(), &*alarm) {
                (Turn::Wait(_), None) => *alarm = Some(Alarm::new(&self.gate)),
                (Turn::Wait(until), Some(alarm)) => {
                    alarm.set(waker, until);
                    return Turn::Wait(until);
                }
                (turn, _) => {
                    *alarm = None;
                    return turn;
                }
            }
        }
    }

    /// A take brings its permit, if it has one. Other roles get one here, if `min_idle` calls for it.
    pub(super) fn turn(
        &self,
        shared: &Arc<Shared<M>>,
        role: Role,
        permit: &mut Option<Permit<M>>,
    ) -> Turn<M> {
        let mut state = self.state.lock();
        let [_, for_maintain, parked] = state.dials;
        if role != Role::Parked
            && let Some(mut job) = state.connects.pop_front()
        {
            job.dial().into_iter().for_each(|dial| state.reassign(dial, role));
            self.unlock(state);
            return Turn::Go(job);
        }
        if role == Role::Maintain && parked > 0 {
            return Turn::Wait(None);
        }
        if role != Role::Take
            && permit.is_none()
            && shared.core.idle() + for_maintain + parked < shared.settings.min_idle
        {
            *permit = shared.core.reserve();
        }
        let is_probe = state.failures > 0;
        // With no timers there is no pause, and `run` would dial without end.
        if permit.is_none() || (is_probe && role == Role::Parked && !HAS_TIMERS) {
            return Turn::Stop;
        } else if (role == Role::Take && parked > 0) || (is_probe && state.is_probing) {
            return Turn::Wait(None);
        } else if is_probe && state.resume_at > Some(Moment::now()) {
            return Turn::Wait(state.resume_at);
        }
        state.is_probing |= is_probe;
        state.dials[role as usize] += 1;
        drop(state);
        let dial = Dial { shared: Arc::clone(shared), role, is_probe, has_succeeded: None };
        Turn::Go(Job::connect(shared, permit.take().expect("that was tested"), dial))
    }
}

impl<M: Manager> State<M> {
    fn reassign(&mut self, dial: &mut Dial<M>, role: Role) {
        self.dials[mem::replace(&mut dial.role, role) as usize] -= 1;
        self.dials[role as usize] += 1;
    }
}

/// A connect's entry in the books, until it drops.
pub(super) struct Dial<M: Manager> {
    shared: Arc<Shared<M>>,
    role: Role,
    is_probe: bool,
    /// `None` if it has ended with no answer.
    pub(super) has_succeeded: Option<bool>,
}

impl<M: Manager> Drop for Dial<M> {
    fn drop(&mut self) {
        let backlog = &self.shared.backlog;
        let mut state = backlog.state.lock();
        let old_failures = state.failures;
        state.dials[self.role as usize] -= 1;
        state.is_probing &= !self.is_probe;
        match self.has_succeeded {
            Some(true) => state.failures = 0,
            // Those that began together and fail together count once.
            Some(false) if self.is_probe || old_failures == 0 => {
                state.failures = LASTING.min(old_failures + 1);
                let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << old_failures));
                state.resume_at = Moment::now().plus(pause).filter(|_| HAS_TIMERS);
            }
            _ => {}
        }
        // Not for each of many that fail together, which would take time for each pair of them.
        let is_news = self.is_probe
            || self.role == Role::Parked
            || state.failures < old_failures
            || state.dials == [0; 3];
        drop(state);
        if is_news {
            unwind::ignore(|| backlog.gate.ring());
        }
    }
}
