//! Waking a task at a time, or when something has changed, on any executor.
//!
//! An alarm passes one wake-up on to its *listener*. The wake-up can come from the timer thread, or from a *ring*:
//! either that of the alarm's whole group, or that of a future which is polled with the alarm's own waker.
//!
//! Its owner calls `reset`, looks at whatever it waits for, and then calls `listen`. A ring between the two is
//! remembered, and `listen` passes it on. A booking with the timer thread is never taken back, so a wake-up can
//! come early, and the owner must read the clock for itself.

use crate::common::unwind;
use crate::sync::Mutex;
use crate::upkeep::{Moment, Timer};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

/// Alarms that ring for the same reason, in the order in which they were made.
///
/// Its callers are destructors, timers, and takes that have an object in hand. So a waker's panic goes no further.
pub(super) struct Group(Mutex<BTreeMap<u64, (Arc<Bell>, Timer)>>);

impl Group {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new(BTreeMap::new())))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn ring_all(&self) {
        let bells: Vec<_> = self.0.lock().values().map(|(bell, _)| Arc::clone(bell)).collect();
        for bell in bells {
            unwind::ignore(|| bell.wake());
        }
    }

    /// Rings the oldest alarm that has not rung already. False if there is none.
    pub(super) fn ring_next(&self) -> bool {
        let alarms = self.0.lock();
        let next = alarms.values().map(|(bell, _)| bell).find(|bell| !bell.has_rung()).cloned();
        drop(alarms);
        let Some(bell) = next else { return false };
        unwind::ignore(|| bell.wake());
        true
    }

    pub(super) fn end_timers(&self) {
        for (_, timer) in self.0.lock().values() {
            timer.end();
        }
    }
}

/// The part of an alarm that its wakers and its timer share.
struct Bell(Mutex<State>);

struct State {
    /// It is user code, so it is cloned, woken and dropped outside the lock.
    listener: Option<Waker>,
    has_rung: bool,
}

impl Bell {
    fn has_rung(&self) -> bool {
        self.0.lock().has_rung
    }

    /// The timer's job. It does not count as a ring.
    fn wake_listener(&self) {
        let listener = self.0.lock().listener.take();
        if let Some(listener) = listener {
            unwind::ignore(|| listener.wake());
        }
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut state = self.0.lock();
        state.has_rung = true;
        let listener = state.listener.take();
        drop(state);
        if let Some(listener) = listener {
            listener.wake();
        }
    }
}

pub(super) struct Alarm {
    bell: Arc<Bell>,
    waker: Waker,
    timer: Timer,
    group: Arc<Group>,
    number: u64,
}

impl Alarm {
    pub(super) fn new(group: &Arc<Group>) -> Self {
        let bell = Arc::new(Bell(Mutex::new(State { listener: None, has_rung: false })));
        let timed = Arc::clone(&bell);
        let timer = Timer::new(move || {
            timed.wake_listener();
            None
        });
        let mut alarms = group.0.lock();
        let number = alarms.last_key_value().map_or(0, |(last, _)| last + 1);
        alarms.insert(number, (Arc::clone(&bell), timer.clone()));
        drop(alarms);
        Self { waker: Arc::clone(&bell).into(), bell, timer, group: Arc::clone(group), number }
    }

    /// A waker that rings this alarm.
    #[inline]
    pub(super) fn waker(&self) -> &Waker {
        &self.waker
    }

    /// Forgets the listener, and any ring.
    #[inline]
    pub(super) fn reset(&self) {
        let mut state = self.bell.0.lock();
        state.has_rung = false;
        let listener = state.listener.take();
        drop(state);
        drop(listener);
    }

    /// Has the next wake-up go to this waker, or wakes it now if the alarm has rung since `reset`.
    #[inline]
    pub(super) fn listen(&self, waker: &Waker) {
        let waker = waker.clone();
        let mut state = self.bell.0.lock();
        if state.has_rung {
            drop(state);
            waker.wake();
        } else {
            let old = state.listener.replace(waker);
            drop(state);
            drop(old);
        }
    }

    pub(super) fn has_rung(&self) -> bool {
        self.bell.has_rung()
    }

    /// False once the listener has been woken.
    pub(super) fn has_listener(&self) -> bool {
        self.bell.0.lock().listener.is_some()
    }

    /// Follows `listen`, and has the listener woken within this long. False if there is no timer thread.
    pub(super) fn book(&self, wait: Duration) -> bool {
        self.timer.book(wait)
    }

    /// Like `listen`, and has the task woken at that time at the latest. With no timer thread it wakes the task at
    /// once, since only polls can then find that the time has come.
    pub(super) fn listen_until(&self, waker: &Waker, at: Option<Moment>) {
        self.listen(waker);
        let Some(at) = at else { return };
        let has_timer = self.book(at.since(Moment::now()));
        if !has_timer {
            waker.wake_by_ref();
        }
    }

    /// Follows `listen`. If so, the timer has yet to wake the listener.
    #[inline]
    pub(super) fn is_booked(&self) -> bool {
        self.timer.is_booked()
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
