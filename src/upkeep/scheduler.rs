//! A thread that runs tasks when they are due, and exists only while any is booked.
//!
//! One lock covers the bookings. It is never held while a task runs, so any other lock may be held around it.
//!
//! To book a task that is booked already must cost next to nothing, since pools do so for each new object.
//! So a task's `status` can be read with no lock. That is safe because of when it is cleared: *before* the
//! task runs. Whoever changes what a task looks at, under a lock, and then finds it booked, has one of two
//! cases. If the task took that lock first, the clearing would show. So it takes the lock later, and sees
//! the change.

use super::base::{AtomicU8, Mutex, MutexGuard, ignore, thread};
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

/// After the system has refused a thread, it is not asked again for this long.
const RETRY: Duration = Duration::from_secs(1);

// A task's status. Each serves those that ask for one before it.
const UNBOOKED: u8 = 0;
const BOOKED: u8 = 1;
const HURRIED: u8 = 2;
const STOPPED: u8 = 3;

/// It says how long to wait before its next run, if it needs one, and must not panic.
type Job = Box<dyn Fn() -> Option<Duration> + Send>;

pub(crate) struct Scheduler {
    name: &'static str,
    linger: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By when they are due, and then by address.
    booked: BTreeMap<(Instant, usize), Arc<Task>>,
    running: Option<Arc<Task>>,
    thread: Option<thread::Thread>,
    refused_at: Option<Instant>,
    /// No task starts while this is above zero.
    pauses: usize,
}

pub(crate) struct Task {
    scheduler: Arc<Scheduler>,
    not_before: Instant,
    /// Written under the scheduler's lock.
    status: AtomicU8,
    /// Used only under the scheduler's lock.
    due: Mutex<Option<Instant>>,
    /// Locked while it runs.
    job: Mutex<Option<Job>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    /// Books the task for that time, unless it is booked for an earlier one.
    fn book(&mut self, task: &Arc<Task>, at: Instant) {
        let at = self.cancel(task).map_or(at, |earlier| earlier.min(at));
        *lock(&task.due) = Some(at);
        self.booked.insert((at, Arc::as_ptr(task).addr()), Arc::clone(task));
    }

    /// Gives the time that it was booked for.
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
        self.thread.iter().for_each(thread::Thread::unpark);
    }

    fn is_own_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| thread.id() == thread::current().id())
    }
}

impl Scheduler {
    /// Its thread has that name, and ends once nothing has been booked for `linger`.
    pub(crate) fn new(name: &'static str, linger: Duration) -> Arc<Self> {
        Arc::new(Self { name, linger, state: Mutex::new(State::default()) })
    }

    fn start(self: &Arc<Self>, state: &mut State) -> io::Result<()> {
        let (this, builder) = (Arc::clone(self), thread::Builder::new().name(self.name.to_owned()));
        state.thread = Some(builder.spawn(move || this.serve())?.thread().clone());
        Ok(())
    }

    fn serve(&self) {
        let (mut state, mut leave_at) = (lock(&self.state), None);
        loop {
            let now = Instant::now();
            leave_at = state.booked.is_empty().then(|| leave_at.unwrap_or(now + self.linger));
            let until = leave_at.or(state.first()).filter(|_| state.pauses == 0);
            let wait = until.map_or(Duration::MAX, |until| until.saturating_duration_since(now));
            if !wait.is_zero() {
                drop(state);
                thread::park_timeout(wait);
            } else if let Some(task) = state.booked.values().next().cloned() {
                self.run(&task, state);
            } else {
                state.thread = None;
                return;
            }
            state = lock(&self.state);
        }
    }

    fn run(&self, task: &Arc<Task>, mut state: MutexGuard<'_, State>) {
        state.cancel(task);
        task.status.store(UNBOOKED, Relaxed);
        state.running = Some(Arc::clone(task));
        // Taken first, so that whoever sees the task running can wait for it here.
        let mut job = lock(&task.job);
        drop(state);

        // The wait counts from the job's end, or a slow job would run with no pause.
        let wait = job.as_ref().and_then(|job| job());
        let next = wait.and_then(|wait| Instant::now().checked_add(wait));
        // A job that has stopped its own task could not drop itself.
        ignore(|| drop(job.take_if(|_| task.is_stopped())));
        drop(job);

        let mut state = lock(&self.state);
        state.running = None;
        if let Some(at) = next.filter(|_| task.status.fetch_max(BOOKED, Relaxed) != STOPPED) {
            state.book(task, at);
        }
    }

    /// Waits for the task that is running, and lets no other begin. `hold` must follow.
    #[cfg(unix)]
    pub(super) fn pause(&self) {
        let mut state = lock(&self.state);
        state.pauses += 1;
        let running = state.running.clone().filter(|_| !state.is_own_thread());
        drop(state);
        running.inspect(|task| drop(lock(&task.job)));
    }

    /// Keeps all threads out of the scheduler.
    #[cfg(unix)]
    pub(super) fn hold(&self) -> Paused<'_> {
        Paused(lock(&self.state))
    }
}

#[cfg(unix)]
pub(super) struct Paused<'a>(MutexGuard<'a, State>);

#[cfg(unix)]
impl Paused<'_> {
    pub(super) fn resume(mut self) {
        self.0.pauses -= 1;
        self.0.wake();
    }

    /// For the child of a `fork`, which has no other thread. The next booking starts one.
    pub(super) fn forget_all(mut self) {
        for task in std::mem::take(&mut *self.0).booked.values() {
            *lock(&task.due) = None;
            task.status.store(UNBOOKED, Relaxed);
        }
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
        let (mut state, now) = (lock(&self.scheduler.state), Instant::now());
        let at = now.checked_add(wait).filter(|_| !self.is_stopped());
        let Some(at) = at.map(|at| at.max(self.not_before)) else { return Ok(()) };
        if state.thread.is_none() {
            if state.refused_at.is_some_and(|refused_at| now < refused_at + RETRY) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            self.scheduler.start(&mut state).inspect_err(|_| state.refused_at = Some(now))?;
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
        if state.cancel(self).is_some() && state.booked.is_empty() {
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
}
