//! The upkeep thread's scheduler. Pools start no thread under loom, so its source is included here, on loom's
//! types. Every task is due at once, which keeps the clock out of it.

#[allow(dead_code, reason = "a model cannot fork")]
#[path = "../../src/upkeep/scheduler.rs"]
mod source;

mod base {
    pub use loom::sync::atomic::AtomicU8;
    pub use loom::sync::{Mutex, MutexGuard};

    /// Loom's `unpark` also wakes a thread that waits for a mutex, so here a parked thread only yields.
    pub mod thread {
        pub use loom::thread::current;

        /// It stands for the builder and the handle too.
        #[derive(Clone)]
        pub struct Thread(Option<loom::thread::ThreadId>);
        pub use Thread as Builder;

        impl Thread {
            pub fn new() -> Self {
                Self(None)
            }

            pub fn name(self, _: String) -> Self {
                self
            }

            pub fn spawn(self, run: impl FnOnce() + 'static) -> std::io::Result<Self> {
                Ok(Self(Some(loom::thread::spawn(run).thread().id())))
            }

            pub fn thread(&self) -> &Self {
                self
            }

            pub fn id(&self) -> loom::thread::ThreadId {
                self.0.unwrap()
            }

            pub fn unpark(&self) {}
        }

        pub fn park_timeout(_: std::time::Duration) {
            loom::thread::yield_now();
        }
    }

    pub fn ignore(work: impl FnOnce()) {
        work();
    }
}

use crate::caps::Sole;
use crate::harness::model;
use loom::cell::UnsafeCell;
use loom::sync::Mutex;
use loom::thread;
use source::{Scheduler, Task};
use std::sync::Arc;
use std::time::{Duration, Instant};

const NOW: Duration = Duration::ZERO;

fn task(job: impl Fn() -> Option<Duration> + Send + 'static) -> (Arc<Scheduler>, Arc<Task>) {
    let scheduler = Scheduler::new("model", NOW);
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
