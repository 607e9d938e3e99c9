//! The promise of progress, with no clock. One thread stops at each [point](crate::sync::stop_point) of its work in
//! turn, and a second must do all of its own meanwhile.

use crate::pool::{Pool, PoolBuilder, Pooled};
use crate::sync::{AT_STOP, AT_WAIT};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// Several magazines' worth.
const MANY: usize = 600;

#[derive(PartialEq)]
enum Report {
    Done,
    HeldUp,
}

/// What the bystander reports while the other thread is at this point. `None` if its work has fewer points.
fn stop_at<P: Sync>(point: usize, pool: &P, stopped: fn(&P), bystander: fn(&P)) -> Option<Report> {
    let ((go, rounds), (report, reports)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            for is_watched in rounds {
                let report_wait = report.clone();
                if is_watched {
                    AT_WAIT.set(Some(Box::new(move || _ = report_wait.send(Report::HeldUp))));
                }
                bystander(pool);
                _ = report.send(Report::Done);
            }
        });
        let round = move |is_watched| {
            go.send(is_watched).unwrap();
            reports.recv().unwrap()
        };
        // A thread's first use may wait, and so may what makes an object or grows a magazine.
        for _ in 0..2 {
            stopped(pool);
            round(false);
        }
        let outcome = Rc::new(Cell::new(None));
        let (seen, mut passed) = (Rc::clone(&outcome), 0);
        AT_STOP.set(Some(Box::new(move || {
            if passed == point {
                seen.set(Some(round(true)));
            }
            passed += 1;
        })));
        stopped(pool);
        AT_STOP.set(None);
        outcome.take()
    })
}

/// The points at which the bystander is held up.
fn hold_ups<P: Sync>(new: impl Fn() -> P, stopped: fn(&P), bystander: fn(&P)) -> Vec<usize> {
    let reports: Vec<_> = (0..).map_while(|at| stop_at(at, &new(), stopped, bystander)).collect();
    assert!(!reports.is_empty(), "the work has no point to stop at");
    (0..reports.len()).filter(|&at| reports[at] == Report::HeldUp).collect()
}

fn hold<G>(count: usize, take: impl Fn() -> G) {
    drop((0..count).map(|_| take()).collect::<Vec<_>>());
}

fn hold_many(pool: &Pool<u8>) {
    hold(MANY, || pool.take());
}

fn numbers() -> PoolBuilder<u8> {
    Pool::builder(|| 0, |_| ())
}

const CAPS: [fn() -> PoolBuilder<u8>; 4] = [
    numbers,
    || numbers().max_size(2000),
    || numbers().max_idle(4000),
    || numbers().max_size(2000).max_idle(4000),
];

// Promise: A take or return through a magazine or the depot never waits for another thread, with or without a cap.
#[test]
fn a_thread_that_moves_batches_holds_up_no_other() {
    for builder in CAPS {
        assert_eq!(hold_ups(|| builder().prewarm(2000).build(), hold_many, hold_many), []);
    }
}

#[test]
fn nor_does_one_that_reads_stats_trims_or_sweeps() {
    let looks: [fn(&Pool<u8>); 3] = [
        |pool| _ = pool.stats(),
        |pool| assert_eq!(pool.trim(pool.stats().idle - 2), 2),
        // Each sweep ends a period, and so empties the bystander's magazine.
        |pool| _ = pool.sweep(),
    ];
    for builder in CAPS {
        for look in looks {
            let timed =
                || builder().idle_timeout(Duration::ZERO).keep_at_least(2000).manual_sweep();
            assert_eq!(hold_ups(|| timed().prewarm(2000).build(), look, hold_many), []);
        }
    }
}

/// The bystander goes on long enough to review its magazine's mode, and finds gaps there.
#[test]
fn nor_does_a_thief() {
    // It keeps the object, so that it must steal each time.
    let steal = |pool: &Pool<u8>| _ = Pooled::into_handle(pool.take_idle().unwrap());
    let work = |pool: &Pool<u8>| {
        hold(40, || pool.take());
        (0..3000).for_each(|_| drop(pool.take()));
    };
    for builder in CAPS {
        let new = || {
            let pool = builder().build();
            hold(1, || pool.take());
            pool
        };
        assert_eq!(hold_ups(new, steal, work), []);
    }
}

// Promise: A take or return through a magazine or the depot never waits for another thread, with or without a cap.
#[test]
fn handles_wait_for_no_one() {
    let churn = |pool: &Pool<u8>| {
        let handles: Vec<_> = (0..MANY).map(|_| Pooled::into_handle(pool.take())).collect();
        handles.into_iter().for_each(|handle| pool.release(handle).unwrap());
    };
    let new = || {
        let pool = numbers().max_size(2000).build();
        // An object's first handle takes a lock.
        (0..2000).for_each(|_| _ = Pooled::into_handle(pool.take()));
        pool.release_all();
        pool
    };
    assert_eq!(hold_ups(new, churn, churn), []);
}

#[cfg(feature = "buffers")]
#[test]
fn nor_do_buffers_under_both_caps() {
    use crate::optional::buffer::BufferPool;
    let new = || {
        let builder = BufferPool::<u8>::builder().manual_sweep();
        let pool = builder.max_bytes(2000 << 10).max_idle_bytes(4000 << 10).build();
        hold(2000, || pool.take(1024));
        pool
    };
    let work = |pool: &BufferPool<u8>| hold(MANY, || pool.take(1024));
    assert_eq!(hold_ups(new, work, work), []);
    assert_eq!(hold_ups(new, |pool| _ = pool.stats(), work), []);
}

#[cfg(feature = "managed")]
#[test]
fn nor_does_a_warm_managed_pool() {
    use crate::optional::managed::{ManagedPool, Manager};
    use futures::executor::block_on;

    struct Idle;

    impl Manager for Idle {
        type Object = ();
        type Error = ();

        async fn create(&self) -> Result<(), ()> {
            Ok(())
        }
    }

    fn work(pool: &ManagedPool<Idle>) {
        hold(MANY, || block_on(pool.take()).unwrap());
    }
    let new = || {
        let pool = ManagedPool::builder(Idle).max_size(2000).manual_sweep().build();
        hold(2000, || block_on(pool.take()).unwrap());
        pool
    };
    assert_eq!(hold_ups(new, work, work), []);
    assert_eq!(hold_ups(new, |pool| _ = pool.stats(), work), []);
}

/// It also shows that the other tests can fail.
#[test]
fn a_take_that_would_be_refused_waits_for_a_batch_on_the_move() {
    let take_all =
        |pool: &Pool<u8>| drop(Vec::from_iter(std::iter::from_fn(|| pool.try_take().ok())));
    let new = || numbers().max_size(2 * MANY).prewarm(2 * MANY).build();
    assert_ne!(hold_ups(new, hold_many, take_all), []);
}
