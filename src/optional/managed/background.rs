//! The connects and checks that no take owns: those that takes have left, and those that `run` begins.
//!
//! They keep their places until they end. If they died with their takes, clients that give up would leave sessions
//! on the server that the cap no longer counts, and a connect that is slower than the clients would never finish.
//!
//! Whoever answers a [summons](super::summons) *tends* them: it polls those that have been woken, and ends those
//! that have lasted too long. Their errors and panics reach no take.
//!
//! This lock is taken before the pacer's and the core's. No user code runs under it, so a job is taken out of its
//! entry to be polled or dropped.

use super::job::{Job, Polled};
use super::pacer::Pacer;
use super::ration::Ration;
use super::summons::Summons;
use super::supplier::{SLOW, Settings};
use crate::common::unwind;
use crate::engine::core::Core;
use crate::sync::{AtomicBool, Mutex, MutexGuard, Relaxed};
use crate::upkeep::{HAS_TIMERS, Moment, Timer, earlier};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// Names a job. Of two of one kind, the older sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    began: Moment,
    number: u64,
    is_connect: bool,
}

/// An entry is empty while someone has its job out to poll it.
type Jobs = BTreeMap<Key, Option<Job>>;

pub(super) struct Background {
    state: Mutex<State>,
    /// It spares takes the lock. It is written under that, before a summons is raised, and so is ordered as that is.
    has_jobs: AtomicBool,
    pub(super) summons: Arc<Summons<Key>>,
    /// Raises the summons when a job may have to be ended.
    timer: Timer,
    core: Core,
    pacer: Arc<Pacer>,
    settings: Settings,
}

struct State {
    connects: Jobs,
    checks: Jobs,
    /// How many jobs there have been.
    added: u64,
    ration: Ration,
    /// When a connect last gave way to a take.
    gave_way_at: Option<Moment>,
}

impl State {
    fn list_of(&mut self, key: Key) -> &mut Jobs {
        if key.is_connect { &mut self.connects } else { &mut self.checks }
    }

    fn remove(&mut self, key: Key) -> Option<Job> {
        self.list_of(key).remove(&key).flatten()
    }
}

/// The keys of those that no one is polling, oldest first.
fn at_rest(jobs: &Jobs) -> impl DoubleEndedIterator<Item = Key> {
    jobs.iter().filter(|(_, job)| job.is_some()).map(|(key, _)| *key)
}

impl Background {
    pub(super) fn new(core: &Core, pacer: &Arc<Pacer>, settings: Settings) -> Self {
        let summons = Summons::new(core);
        let timed = Arc::clone(&summons);
        let timer = Timer::new(move || {
            timed.raise(None);
            None
        });
        let state = State {
            connects: Jobs::new(),
            checks: Jobs::new(),
            added: 0,
            ration: Ration::new(settings.check_timeout),
            gave_way_at: None,
        };
        Self {
            state: Mutex::new(state),
            has_jobs: AtomicBool::new(false),
            summons,
            timer,
            core: core.clone(),
            pacer: Arc::clone(pacer),
            settings,
        }
    }

    #[inline]
    pub(super) fn has_jobs(&self) -> bool {
        self.has_jobs.load(Relaxed)
    }

    pub(super) fn connects(&self) -> usize {
        self.state.lock().connects.len()
    }

    fn update_flag_and_unlock(&self, state: MutexGuard<'_, State>) {
        self.has_jobs.store(!state.connects.is_empty() || !state.checks.is_empty(), Relaxed);
    }

    /// It never panics, since its callers are destructors.
    #[cold]
    pub(super) fn add(&self, mut job: Job) {
        let is_connect = matches!(job, Job::Connect(_));
        let began = match &mut job {
            Job::Connect(connect) => connect.began(),
            Job::Check(check) => check.start_clock(),
        };
        let mut state = self.state.lock();
        state.added += 1;
        let key = Key { began, number: state.added, is_connect };
        self.put(state, key, job);
        // Its alarm has the take as its listener, or none, until it is polled here.
        self.summons.raise(Some(key));
        self.core.upkeep().hurry();
    }

    /// Puts a job in its entry, or ends it if the pool does not want it.
    fn put(&self, mut state: MutexGuard<'_, State>, key: Key, job: Job) {
        // Under the lock, so that `end_unwanted` misses none.
        if job.is_wanted() {
            state.list_of(key).insert(key, Some(job));
            self.update_flag_and_unlock(state);
        } else {
            drop(state);
            unwind::ignore(|| drop(job));
            self.forget(key);
        }
    }

    /// Removes the entry of a job that has ended.
    fn forget(&self, key: Key) {
        let mut state = self.state.lock();
        state.remove(key);
        self.update_flag_and_unlock(state);
        // They may have been counting on it for `min_idle`.
        self.summons.helpers.ring_all();
    }

    /// It is cheaper than `tend` while the jobs only wait.
    #[inline]
    pub(super) fn tend_if_summoned(&self) {
        if self.has_jobs() && self.summons.is_raised() {
            self.tend();
        }
    }

    /// Does all that is due, and says how many new objects that has given. It never panics.
    #[cold]
    pub(super) fn tend(&self) -> usize {
        let mut made = 0;
        // The polls come first, since an answer may have come in time.
        for key in self.summons.answer() {
            let has_made_one = self.poll(key);
            made += usize::from(has_made_one);
        }
        if HAS_TIMERS {
            self.end_overdue();
            self.give_way();
            self.book_timer();
        }
        made
    }

    /// Says whether the job has made an object.
    fn poll(&self, key: Key) -> bool {
        let job = self.state.lock().list_of(key).get_mut(&key).and_then(Option::take);
        // It has ended, or another has it out.
        let Some(job) = job else { return false };
        let waker = self.summons.waker(key);
        match unwind::attempt(|| job.poll(&waker)) {
            Some(Polled::Pending(job)) => {
                let state = self.state.lock();
                // If it was woken while it was out, whoever answered may have found the entry empty.
                let was_woken = !job.alarm().has_listener();
                self.put(state, key, job);
                if was_woken {
                    self.summons.raise(Some(key));
                }
                false
            }
            ended => {
                self.forget(key);
                matches!(ended, Some(Polled::Made))
            }
        }
    }

    /// Ends the connects that have reached `create_timeout`, and the checks that have reached `check_timeout` as far
    /// as the ration allows. It polls none, so any thread may call it.
    pub(super) fn end_overdue(&self) {
        loop {
            let (mut state, now) = (self.state.lock(), Moment::now());
            let Some((_, key)) = self.next_overdue(&state, now).filter(|(at, _)| *at <= now) else {
                return;
            };
            // Whoever has it out comes here next.
            if state.list_of(key)[&key].is_none() {
                return;
            }
            if !key.is_connect {
                let may_end = state.ration.spend(self.max_size(), now);
                if !may_end {
                    return;
                }
            }
            let job = state.remove(key).expect("no one has it out");
            self.update_flag_and_unlock(state);
            unwind::ignore(|| job.time_out());
            self.summons.helpers.ring_all();
        }
    }

    /// The next job that `end_overdue` will end, and when.
    fn next_overdue(&self, state: &State, now: Moment) -> Option<(Moment, Key)> {
        let connect = state.connects.keys().next().and_then(|&key| {
            let limit = key.began.plus(self.settings.create_timeout)?;
            Some((limit, key))
        });
        let check = state.checks.keys().next().and_then(|&key| {
            let limit = key.began.plus(self.settings.check_timeout)?;
            let turn = now.plus(state.ration.wait(self.max_size(), now))?;
            Some((limit.max(turn), key))
        });
        earlier(connect, check)
    }

    /// How long it is until `end_overdue` has work.
    pub(super) fn next_limit(&self) -> Option<Duration> {
        let (state, now) = (self.state.lock(), Moment::now());
        self.next_overdue(&state, now).map(|(at, _)| at.since(now))
    }

    /// Says whether a take may end its own hung check, and if so counts that against the ration.
    pub(super) fn allow_ending_a_check(&self) -> bool {
        self.state.lock().ration.spend(self.max_size(), Moment::now())
    }

    fn max_size(&self) -> usize {
        self.core.max_size().unwrap_or(usize::MAX)
    }

    /// If a take has no place, ends a slow connect to make room. Otherwise a pool that is full of connects which the
    /// network has swallowed would not try its server again until `create_timeout`.
    fn give_way(&self) {
        let (mut state, now) = (self.state.lock(), Moment::now());
        let is_due = self.give_way_at(&state).is_some_and(|at| at <= now);
        if !is_due || !self.core.is_place_awaited() {
            return;
        }
        // The youngest, which has cost the server least. It is not the oldest, since at least two are slow.
        let youngest_slow = at_rest(&state.connects).rfind(|key| now.since(key.began) >= SLOW);
        let job = youngest_slow.and_then(|key| state.remove(key));
        state.gave_way_at = Some(now);
        self.update_flag_and_unlock(state);
        unwind::ignore(|| drop(job));
        self.summons.helpers.ring_all();
    }

    /// When a connect may next give way. The oldest never does, so that a server which is only slow is reached.
    fn give_way_at(&self, state: &State) -> Option<Moment> {
        let second_oldest = at_rest(&state.connects).nth(1)?;
        // If one has just begun, the server is being tried afresh. If one has just succeeded, the others may be about to.
        let last_try = state.gave_way_at.max(self.pacer.progress_at());
        last_try.map_or(second_oldest.began, |at| at.max(second_oldest.began)).plus(SLOW)
    }

    fn book_timer(&self) {
        let (state, now) = (self.state.lock(), Moment::now());
        let limit = self.next_overdue(&state, now).map(|(at, _)| at);
        // With no take to give way to there is nothing to wait for, since the next to join the queue tends.
        let give_way_at = self.give_way_at(&state).filter(|_| self.core.is_place_awaited());
        drop(state);
        let Some(at) = earlier(limit, give_way_at) else { return };
        let has_timer = self.timer.book(at.since(now));
        if !has_timer {
            // With no timer thread, only polls can find that the time has come.
            self.core.wake_one();
        }
    }

    /// Follows a close or `retire_all`. It never panics.
    pub(super) fn end_unwanted(&self) {
        let mut state = self.state.lock();
        state.ration.forgive();
        let is_unwanted = |job: &Option<Job>| job.as_ref().is_some_and(|job| !job.is_wanted());
        let all = state.connects.iter().chain(&state.checks);
        let keys: Vec<_> = all.filter(|(_, job)| is_unwanted(job)).map(|(key, _)| *key).collect();
        let mut jobs = Vec::new();
        for key in keys {
            jobs.push(state.remove(key));
        }
        self.update_flag_and_unlock(state);
        for job in jobs {
            unwind::ignore(|| drop(job));
        }
        self.summons.helpers.ring_all();
    }

    pub(super) fn end_timers(&self) {
        self.timer.end();
        self.summons.helpers.end_timers();
    }
}
