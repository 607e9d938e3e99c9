//! Waking a task at a time, or when something has changed, on any executor.
//!
//! An alarm passes a wake-up on to the task that has last `set` it. The wake-up can come from the timer
//! thread, from a `ring` of the alarm's group, or from a future that is polled with the alarm's own waker.
//!
//! Its owner calls `reset`, looks at whatever it waits for, and then calls `set`. A ring between the two is
//! remembered, and `set` passes it on.
//!
//! An alarm keeps its booking with the timer thread when it is reset. The thread then finds it set for a
//! later time, or not at all. So an alarm that is used again and again locks nothing that others share.

use crate::sync::Mutex;
use crate::unwind::{self, Deferred};
use crate::upkeep::{Moment, Timer};
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

/// Alarms that ring together, the oldest first. As a waker, it rings them.
pub(super) struct Group(Mutex<BTreeMap<u64, (Arc<Bell>, Timer)>>);

impl Group {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(BTreeMap::new())))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn end_timers(&self) {
        for (_, timer) in self.0.lock().values() {
            timer.end();
        }
    }

    /// Rings them all, even if a waker panics.
    pub(super) fn ring(&self) {
        let bells: Vec<_> = self.0.lock().values().map(|(bell, _)| Arc::clone(bell)).collect();
        Deferred::scope(|panics| bells.into_iter().for_each(|it| _ = panics.run(|| it.wake())));
    }
}

impl Wake for Group {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}

struct Bell(Mutex<State>);

#[derive(Default)]
struct State {
    /// It is user code, so it is cloned, woken and dropped outside the lock.
    waker: Option<Waker>,
    has_rung: bool,
    /// What it was last set for. If the timer is booked, that is for no later.
    due: Due,
}

#[derive(Clone, Copy, Default)]
enum Due {
    #[default]
    Never,
    At(Moment),
    /// At the timer's next run.
    Soon,
    /// That has come, at this time.
    Came(Moment),
}

impl Bell {
    /// The timer's job.
    fn wake_if_due(&self) -> Option<Duration> {
        let mut state = self.0.lock();
        let now = state.waker.as_ref().map(|_| Moment::now())?;
        match state.due {
            Due::At(at) if now < at => return Some(at.since(now)),
            Due::At(_) => {}
            Due::Soon => state.due = Due::Came(now),
            Due::Never | Due::Came(_) => return None,
        }
        let waker = state.waker.take();
        drop(state);
        unwind::ignore(|| waker.into_iter().for_each(Waker::wake));
        None
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut state = self.0.lock();
        state.has_rung = true;
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}

pub(super) struct Alarm {
    bell: Arc<Bell>,
    timer: Timer,
    group: Arc<Group>,
    number: u64,
}

impl Alarm {
    pub(super) fn new(group: &Arc<Group>) -> Self {
        let bell = Arc::new(Bell(Mutex::new(State::default())));
        let timed = Arc::clone(&bell);
        let timer = Timer::new(move || timed.wake_if_due());
        let mut bells = group.0.lock();
        let number = bells.last_key_value().map_or(0, |(last, _)| last + 1);
        bells.insert(number, (Arc::clone(&bell), timer.clone()));
        drop(bells);
        Self { bell, timer, group: Arc::clone(group), number }
    }

    /// A waker that rings this alarm.
    pub(super) fn waker(&self) -> Waker {
        Arc::clone(&self.bell).into()
    }

    /// Says whether it had rung. The coming of its time does not count.
    pub(super) fn reset(&self) -> bool {
        let mut state = self.bell.0.lock();
        let (waker, has_rung) = (state.waker.take(), mem::take(&mut state.has_rung));
        drop((state, waker));
        has_rung
    }

    pub(super) fn has_rung(&self) -> bool {
        self.bell.0.lock().has_rung
    }

    /// Has the next ring wake the task, or else the coming of that time. If the system refuses the timer thread,
    /// it wakes the task at once, since only polls can then find that the time has come.
    pub(super) fn set(&self, waker: &Waker, at: Option<Moment>) {
        if !self.try_set(waker, at) {
            waker.wake_by_ref();
        }
    }

    /// Like `set`, for `run`, which never ends and so must not spin. False if there is no timer thread.
    pub(super) fn try_set(&self, waker: &Waker, at: Option<Moment>) -> bool {
        match (self.replace(waker, at.map_or(Due::Never, Due::At)), at) {
            (None, _) | (_, None) => true,
            (Some(Due::At(was_at)), Some(at)) if was_at <= at && self.timer.is_booked() => true,
            (_, Some(at)) => self.timer.book(at.since(Moment::now())),
        }
    }

    /// Like `set`, for some time within this long, which must be the same at each call. It reads no clock.
    #[inline]
    pub(super) fn set_soon(&self, waker: &Waker, within: Duration) {
        match self.replace(waker, Due::Soon) {
            None => {}
            Some(Due::Soon) if self.timer.is_booked() => {}
            Some(_) if self.timer.book(within) => {}
            Some(_) => waker.wake_by_ref(),
        }
    }

    /// When the time of the last `set_soon` came, if it has.
    pub(super) fn came_at(&self) -> Option<Moment> {
        if let Due::Came(at) = self.bell.0.lock().due { Some(at) } else { None }
    }

    /// Gives what it was set for. If it has rung, it wakes the task instead.
    #[inline]
    fn replace(&self, waker: &Waker, due: Due) -> Option<Due> {
        let waker = waker.clone();
        let mut state = self.bell.0.lock();
        if state.has_rung {
            state.due = Due::Never;
            drop(state);
            waker.wake();
            return None;
        }
        let (old, was) = (state.waker.replace(waker), mem::replace(&mut state.due, due));
        drop((state, old));
        Some(was)
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.timer.end();
        self.group.0.lock().remove(&self.number);
        // A future's leftover waker can keep the bell, which must not keep a task.
        self.reset();
    }
}
