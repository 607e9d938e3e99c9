//! A thread that runs tasks when they are due, and exists only while any is booked.
//!
//! One lock covers the bookings. It is never held while a task runs, so any other lock may be held around it.
//!
//! To book a task that is booked already must cost next to nothing, since pools do so for each new object.
//! So a task's `status` can be read with no lock. That is safe because of when it is cleared: *before* the
//! task runs. Whoever changes what a task looks at, under a lock, and then finds it booked, has one of two
//! cases. If the task took that lock first, the clearing would show. So it takes the lock later, and sees
//! the change.
//!
//! With nothing booked, the thread lingers for a while, unless it has been *dismissed*. It ends under the lock, by
//! moving its own handle to `ended`, and the next booking starts another. So whoever has dismissed it waits for one
//! of two things: that move, or a booking that calls it off.

use super::base::{AtomicU8, Guest, Kind, Mutex, MutexGuard, Patience, ignore, join, park_timeout};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};
use std::{io, mem};

/// After the system has refused a thread, it is not asked again for this long.
const RETRY: Duration = Duration::from_secs(1);

// A task's status, in rising order. `book` has nothing to do from `BOOKED` up, and `hurry` from `HURRIED` up.
const UNBOOKED: u8 = 0;
const BOOKED: u8 = 1;
const HURRIED: u8 = 2;
const STOPPED: u8 = 3;

/// What a task runs. It says how long to wait before its next run, if it needs one, and must not panic.
type TimedJob = Box<dyn Fn() -> Option<Duration> + Send>;

pub(crate) struct Scheduler {
    kind: Kind,
    linger: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By when they are due, and then by address.
    booked: BTreeMap<(Instant, usize), Arc<Task>>,
    running: Option<Arc<Task>>,
    thread: Option<Guest>,
    /// Threads that have left the scheduler, and may still be exiting. The next thread joins them, if no drop has.
    ended: Vec<Guest>,
    /// The thread is to end without lingering. Any booking clears this.
    is_dismissed: bool,
    refused_at: Option<Instant>,
    /// No task starts while this is above zero.
    pauses: usize,
}

pub(crate) struct Task {
    scheduler: Arc<Scheduler>,
    not_before: Instant,
    /// Written under the scheduler's lock. Relaxed: as the top of this file says, the task's own locks order the rest.
    status: AtomicU8,
    /// Used only under the scheduler's lock.
    due: Mutex<Option<Instant>>,
    /// Locked while it runs.
    job: Mutex<Option<TimedJob>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    /// Books the task for that time, unless it is booked for an earlier one.
    fn book(&mut self, task: &Arc<Task>, at: Instant) {
        let old_booking = self.cancel(task);
        let at = old_booking.map_or(at, |old| old.min(at));
        *lock(&task.due) = Some(at);
        self.is_dismissed = false;
        self.booked.insert((at, Arc::as_ptr(task).addr()), Arc::clone(task));
    }

    /// Removes the task's booking, and gives the time that it was for.
    fn cancel(&mut self, task: &Arc<Task>) -> Option<Instant> {
        let at = lock(&task.due).take()?;
        self.booked.remove(&(at, Arc::as_ptr(task).addr()));
        Some(at)
    }

    fn first(&self) -> Option<Instant> {
        self.booked.first_key_value().map(|((at, _), _)| *at)
    }

    /// The park token will do, although jobs could use it up: none runs between the thread's look at this
    /// state and its parking.
    fn wake(&self) {
        if let Some(thread) = &self.thread {
            thread.unpark();
        }
    }

    /// Moves the thread to `ended`. If there is a thread, only it may call this.
    fn retire_thread(&mut self) {
        if let Some(mut thread) = self.thread.take() {
            thread.retire();
            self.ended.push(thread);
        }
    }

    fn is_own_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(Guest::is_caller)
    }
}

impl Scheduler {
    /// Its thread ends once nothing has been booked for `linger`.
    pub(crate) fn new(kind: Kind, linger: Duration) -> Arc<Self> {
        Arc::new(Self { kind, linger, state: Mutex::new(State::default()) })
    }

    /// Starts a thread. If there is one already, that is the caller, and it must end.
    fn start(self: &Arc<Self>, state: &mut State, now: Instant) -> io::Result<()> {
        if state.refused_at.is_some_and(|refused_at| now < refused_at + RETRY) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let this = Arc::clone(self);
        match Guest::start(self.kind, move |_| this.serve()) {
            Ok(thread) => {
                state.retire_thread();
                state.thread = Some(thread);
                Ok(())
            }
            Err(error) => {
                state.refused_at = Some(now);
                Err(error)
            }
        }
    }

    fn serve(self: &Arc<Self>) {
        let predecessors = mem::take(&mut lock(&self.state).ended);
        join(predecessors, &Patience::new());

        let mut leave_at = None;
        loop {
            let mut state = lock(&self.state);
            let now = Instant::now();
            leave_at = match state.booked.is_empty() {
                true if state.is_dismissed => Some(now),
                true => leave_at.or(Some(now + self.linger)),
                false => None,
            };
            // During a pause the thread has no deadline, and sleeps until it is woken.
            let until = if state.pauses == 0 { leave_at.or(state.first()) } else { None };
            let wait = until.map_or(Duration::MAX, |until| until.saturating_duration_since(now));
            if !wait.is_zero() {
                drop(state);
                park_timeout(wait);
                continue;
            }
            let Some(task) = state.booked.values().next().cloned() else {
                state.retire_thread();
                return;
            };
            if state.thread.as_ref().is_some_and(Guest::needs_more_stack) {
                if self.start(&mut state, now).is_ok() {
                    return;
                }
                // A sweep could overflow this stack. A timer as a rule destroys nothing, and takes depend on it.
                if self.kind != Kind::Timer {
                    drop(state);
                    park_timeout(RETRY);
                    continue;
                }
            }
            self.run(&task, state);
        }
    }

    fn run(&self, task: &Arc<Task>, mut state: MutexGuard<'_, State>) {
        state.cancel(task);
        task.status.store(UNBOOKED, Relaxed);
        state.running = Some(Arc::clone(task));
        // Held for as long as the task counts as running, so that others can wait here for the end of that.
        let mut job = lock(&task.job);
        drop(state);

        // The wait counts from the job's end, or a slow job would run with no pause.
        let wait = match &*job {
            Some(job) => job(),
            None => None,
        };
        let next = wait.and_then(|wait| Instant::now().checked_add(wait));
        // A job that has stopped its own task could not drop itself.
        if task.is_stopped() {
            ignore(|| drop(job.take()));
        }

        let mut state = lock(&self.state);
        state.running = None;
        if let Some(at) = next {
            // A task that was hurried or stopped during its run keeps that status.
            let status = task.status.fetch_max(BOOKED, Relaxed);
            if status != STOPPED {
                state.book(task, at);
            }
        }
    }

    /// Has the thread end without lingering, unless something is booked.
    pub(crate) fn dismiss(&self) {
        let mut state = lock(&self.state);
        if state.booked.is_empty() {
            state.is_dismissed = true;
            state.wake();
        }
    }

    /// Like `dismiss`, and waits until the thread has gone. If another pool still needs it, the wait is left to the
    /// drop of that pool.
    pub(crate) fn dismiss_and_join(&self) {
        self.dismiss();
        let patience = Patience::new();
        let mut ended = Vec::new();
        patience.wait_until(|| {
            let mut state = lock(&self.state);
            let Some(thread) = &state.thread else {
                if state.ended.iter().all(Guest::may_be_awaited) {
                    ended = mem::take(&mut state.ended);
                }
                return true;
            };
            // The caller has waited for its own sweep, so this is another pool's. A timer's run is brief, and can be
            // that of a timer which has been dropped.
            let is_sweeping = state.running.is_some() && self.kind != Kind::Timer;
            let is_needed = is_sweeping || !state.is_dismissed;
            is_needed || !thread.may_be_awaited()
        });
        join(ended, &patience);
    }

    /// Waits for the task that is running, and lets no other begin. `hold` must follow.
    #[cfg(all(unix, not(target_family = "wasm")))]
    pub(super) fn pause(&self) {
        let mut state = lock(&self.state);
        state.pauses += 1;
        // A task that forks must not wait for itself.
        let running = match &state.running {
            Some(task) if !state.is_own_thread() => Some(Arc::clone(task)),
            _ => None,
        };
        // A thread that is exiting takes a global lock of std's, which the child would need in order to start one.
        let is_exiting = state.ended.iter().any(Guest::is_caller);
        let ended = if is_exiting { Vec::new() } else { mem::take(&mut state.ended) };
        drop(state);
        join(ended, &Patience::new());
        if let Some(task) = running {
            drop(lock(&task.job));
        }
    }

    /// Keeps all threads out of the scheduler.
    #[cfg(all(unix, not(target_family = "wasm")))]
    pub(super) fn hold(&self) -> Paused<'_> {
        Paused(lock(&self.state))
    }
}

#[cfg(all(unix, not(target_family = "wasm")))]
pub(super) struct Paused<'a>(MutexGuard<'a, State>);

#[cfg(all(unix, not(target_family = "wasm")))]
impl Paused<'_> {
    pub(super) fn resume(mut self) {
        self.0.pauses -= 1;
        self.0.wake();
    }

    /// For the child of a `fork`, which has no other thread. The next booking starts one. It frees nothing.
    pub(super) fn forget_all(mut self) {
        let parents = mem::take(&mut *self.0);
        for task in parents.booked.values() {
            *lock(&task.due) = None;
            task.status.store(UNBOOKED, Relaxed);
        }
        mem::forget(parents);
    }
}

impl Task {
    pub(crate) fn new(
        scheduler: &Arc<Scheduler>,
        not_before: Instant,
        job: impl Fn() -> Option<Duration> + Send + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            scheduler: Arc::clone(scheduler),
            not_before,
            status: AtomicU8::new(UNBOOKED),
            due: Mutex::new(None),
            job: Mutex::new(Some(Box::new(job))),
        })
    }

    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Has the task run after this long, unless it is booked. With no thread to be had, it does nothing.
    #[inline]
    pub(crate) fn book(self: &Arc<Self>, wait: Duration) {
        if !self.is_booked() {
            _ = self.try_book(wait);
        }
    }

    /// Like `book`, but it also brings forward a run that the task has asked for itself.
    #[inline]
    pub(crate) fn hurry(self: &Arc<Self>, wait: Duration) {
        if self.status.load(Relaxed) < HURRIED {
            _ = self.try_book(wait);
        }
    }

    /// Has the task run after this long at the latest.
    #[cold]
    pub(crate) fn try_book(self: &Arc<Self>, wait: Duration) -> io::Result<()> {
        let mut state = lock(&self.scheduler.state);
        let now = Instant::now();
        // A time that an `Instant` cannot hold never comes.
        let Some(at) = now.checked_add(wait) else { return Ok(()) };
        if self.is_stopped() {
            return Ok(());
        }
        let at = at.max(self.not_before);
        if state.thread.is_none() {
            self.scheduler.start(&mut state, now)?;
        } else if state.first().is_none_or(|first| at < first) {
            state.wake();
        }
        self.status.store(HURRIED, Relaxed);
        state.book(self, at);
        Ok(())
    }

    /// True also once it has been stopped, since it then needs no booking.
    #[inline]
    pub(crate) fn is_booked(&self) -> bool {
        self.status.load(Relaxed) >= BOOKED
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.status.load(Relaxed) == STOPPED
    }

    /// Ends the task. A run that is under way goes on.
    pub(crate) fn cancel(self: &Arc<Self>) {
        let mut state = lock(&self.scheduler.state);
        self.status.store(STOPPED, Relaxed);
        let was_booked = state.cancel(self).is_some();
        if was_booked && state.booked.is_empty() {
            state.wake();
        }
    }

    /// Ends the task, and drops its job. It waits for a run that is under way, unless that is the caller.
    pub(crate) fn stop(self: &Arc<Self>) {
        self.cancel();
        let state = lock(&self.scheduler.state);
        let is_running = state.running.as_ref().is_some_and(|task| Arc::ptr_eq(task, self));
        if !(is_running && state.is_own_thread()) {
            drop(state);
            let job = lock(&self.job).take();
            drop(job);
        }
    }

    /// For an owner that drops: like `stop`, and then waits for the thread's end, unless another task needs it.
    pub(crate) fn stop_and_join(self: &Arc<Self>) {
        self.stop();
        self.scheduler.dismiss_and_join();
    }
}
