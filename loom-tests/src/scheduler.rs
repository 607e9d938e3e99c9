//! The upkeep thread's scheduler. Pools start no thread under loom, so its source is included here, on loom's
//! types. Every task is due at once or never, which keeps the clock out of it.

#[allow(dead_code, reason = "a model cannot fork")]
#[path = "../../src/upkeep/scheduler.rs"]
mod source;

mod base {
    pub use loom::sync::atomic::AtomicU8;
    pub use loom::sync::{Mutex, MutexGuard};

    use loom::sync::Condvar;
    use loom::thread::{self, JoinHandle};
    use std::cell::{Cell, OnceCell};
    use std::sync::Arc;

    // All of a model's threads run on one real thread, and so share this.
    std::thread_local!(pub static ALIVE: Cell<usize> = const { Cell::new(0) });

    #[derive(Clone, Copy, PartialEq)]
    pub enum Kind {
        Upkeep,
        Timer,
    }

    /// A park token. Loom's own `unpark` also wakes a thread that waits for a mutex.
    type Token = Arc<(Mutex<bool>, Condvar)>;

    loom::thread_local!(static TOKEN: OnceCell<Token> = OnceCell::new());

    pub struct Guest(JoinHandle<()>, Token);

    impl Guest {
        pub fn start(_: Kind, work: impl FnOnce(()) + 'static) -> std::io::Result<Self> {
            ALIVE.set(ALIVE.get() + 1);
            let token = Token::default();
            let own = Arc::clone(&token);
            let handle = thread::spawn(|| {
                TOKEN.with(|token| _ = token.set(own));
                work(());
                // A thread takes a while to exit.
                thread::yield_now();
                ALIVE.set(ALIVE.get() - 1);
            });
            Ok(Self(handle, token))
        }

        pub fn is_caller(&self) -> bool {
            self.0.thread().id() == thread::current().id()
        }

        pub fn may_be_awaited(&self) -> bool {
            !self.is_caller()
        }

        pub fn needs_more_stack(&self) -> bool {
            false
        }

        pub fn retire(&mut self) {}

        pub fn unpark(&self) {
            let (is_set, changed) = &*self.1;
            *is_set.lock().unwrap() = true;
            changed.notify_one();
        }
    }

    /// It never runs out.
    pub struct Patience;

    impl Patience {
        pub fn new() -> Self {
            Self
        }

        pub fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
            // One at a time. Two could yield to each other for ever, and never to the thread that they wait for.
            loom::lazy_static!(static ref TURN: Mutex<()> = Mutex::new(()););
            let _turn = TURN.lock().unwrap();
            while !is_done() {
                thread::yield_now();
            }
        }
    }

    pub fn join(guests: Vec<Guest>, _: &Patience) {
        for guest in guests {
            guest.0.join().unwrap();
        }
    }

    /// It never times out, so a lost wake-up fails the model.
    pub fn park_timeout(_: std::time::Duration) {
        let token = TOKEN.with(|token| Arc::clone(token.get().unwrap()));
        let mut is_set = token.0.lock().unwrap();
        while !*is_set {
            is_set = token.1.wait(is_set).unwrap();
        }
        *is_set = false;
    }

    pub fn ignore(work: impl FnOnce()) {
        work();
    }
}

use crate::caps::Sole;
use crate::harness::model;
use base::{ALIVE, Kind};
use loom::cell::UnsafeCell;
use loom::sync::Mutex;
use loom::thread;
use source::{Scheduler, Task};
use std::sync::Arc;
use std::time::{Duration, Instant};

const NOW: Duration = Duration::ZERO;

fn task(job: impl Fn() -> Option<Duration> + Send + 'static) -> (Arc<Scheduler>, Arc<Task>) {
    let scheduler = Scheduler::new(Kind::Upkeep, NOW);
    (Arc::clone(&scheduler), Task::new(&scheduler, Instant::now(), job))
}

/// The second booking races the task's run, and the thread's end.
#[test]
fn a_change_that_finds_the_task_booked_is_still_seen() {
    for book in [Task::book, Task::hurry] {
        model(3, move |_| {
            let objects = Arc::new(Mutex::new(0));
            let same = Arc::clone(&objects);
            let (_, task) = task(move || (*same.lock().unwrap() = 0, None).1);
            for _ in 0..2 {
                *objects.lock().unwrap() += 1;
                book(&task, NOW);
            }
            while *objects.lock().unwrap() > 0 {
                thread::yield_now();
            }
        });
    }
}

/// Runs `keep_out` against a task that runs twice, and gives it a use of what the task uses.
fn against_a_task(keep_out: fn(&Scheduler, &Arc<Task>, &dyn Fn())) {
    model(3, move |_| {
        let pool = Arc::new(Sole(UnsafeCell::new(())));
        let (same, again) = (Arc::clone(&pool), std::cell::Cell::new(Some(NOW)));
        let (scheduler, task) = task(move || same.0.with_mut(|_| again.take()));
        task.book(NOW);
        keep_out(&scheduler, &task, &|| pool.0.with_mut(|_| ()));
    });
}

#[test]
fn no_run_overlaps_or_follows_a_stop() {
    against_a_task(|_, task, use_pool| {
        task.stop();
        task.hurry(NOW);
        use_pool();
    });
}

#[cfg(unix)]
#[test]
fn no_run_overlaps_a_fork() {
    against_a_task(|scheduler, _, use_pool| {
        scheduler.pause();
        let paused = scheduler.hold();
        use_pool();
        paused.resume();
    });
}

/// So long that only a dismissal ends the thread.
const LINGER: Duration = Duration::from_secs(3600);

#[test]
fn a_join_against_a_new_booking() {
    model(2, |_| {
        let (scheduler, has_run) =
            (Scheduler::new(Kind::Upkeep, LINGER), Arc::new(Mutex::new(false)));
        let same = Arc::clone(&has_run);
        let old = Task::new(&scheduler, Instant::now(), || None);
        let new = Task::new(&scheduler, Instant::now(), move || {
            *same.lock().unwrap() = true;
            Some(LINGER)
        });
        old.book(LINGER);
        let dropper = thread::spawn(move || old.stop_and_join());
        new.book(NOW);
        dropper.join().unwrap();
        while !*has_run.lock().unwrap() {
            thread::yield_now();
        }
        new.stop_and_join();
        assert_eq!(ALIVE.get(), 0);
    });
}

#[test]
fn one_of_two_racing_drops_joins_the_thread() {
    model(2, |_| {
        let scheduler = Scheduler::new(Kind::Upkeep, LINGER);
        let [due, later] = [NOW, LINGER].map(|wait| {
            let task = Task::new(&scheduler, Instant::now(), || Some(LINGER));
            task.book(wait);
            task
        });
        let dropper = thread::spawn(move || later.stop_and_join());
        due.stop_and_join();
        dropper.join().unwrap();
        assert_eq!(ALIVE.get(), 0);
    });
}

#[test]
fn a_join_outlasts_the_run_of_a_timer_that_has_ended() {
    model(3, |_| {
        let timer =
            Task::new(&Scheduler::new(Kind::Timer, LINGER), Instant::now(), || Some(LINGER));
        timer.book(NOW);
        timer.cancel();
        timer.scheduler().dismiss_and_join();
        assert_eq!(ALIVE.get(), 0);
    });
}
