//! The limits on a take, a connect and a check, and `take_until` on a clock of ticks.

use crate::common::{pending, poll};
use crate::script::Answer::{Fail, Pass};
use crate::script::{BRIEF, Refused, Script, drive};
use magpool::{ManagedPool, Manager, TakeError};
use std::convert::Infallible;
use std::future::{self, poll_fn};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

/// Drives a take to its error, which must not come before `BRIEF`.
fn error_after_brief<T, E>(take: impl Future<Output = Result<T, E>>) -> Option<E> {
    let start = Instant::now();
    let error = drive(take).err();
    assert!(start.elapsed() >= BRIEF);
    error
}

#[test]
fn wait_timeout_covers_a_wait_a_connect_and_a_check() {
    for (idle, held, open) in [(0, 1, 0), (0, 0, 1), (1, 0, 1)] {
        let script = Script::default();
        let pool = script.builder().max_size(1).wait_timeout(BRIEF).build();
        drop(script.hold(&pool, idle));
        let held = script.hold(&pool, held);
        for _ in 0..2 {
            assert_eq!(error_after_brief(pool.take()), Some(TakeError::TimedOut));
            assert_eq!(script.open().len(), open, "the call must outlive the take");
        }
        assert_eq!(pool.stats().timeouts, 2);
        drop(held);
        script.pass(script.open());
        assert_eq!(script.finish(pool.take(), &[Pass]).unwrap().id, 0);
    }
}

#[test]
fn each_of_many_waiters_times_out_and_none_early() {
    let script = Script::default();
    let pool = script.builder().max_size(1).wait_timeout(BRIEF).build();
    let _held = script.hold(&pool, 1);
    let take = || async {
        let start = Instant::now();
        pool.take().await.is_err() && start.elapsed() >= BRIEF
    };
    assert!(drive(futures::future::join_all((0..5000).map(|_| take()))).into_iter().all(|it| it));
    assert_eq!((pool.stats().timeouts, pool.stats().waiting), (5000, 0));
}

#[test]
fn the_errors_say_what_happened_and_what_to_look_at() {
    let [timed_out, unavailable] =
        [TakeError::<Infallible>::TimedOut, TakeError::Unavailable].map(|error| error.to_string());
    assert!(
        timed_out.starts_with("timed out") && timed_out.contains("held too long"),
        "{timed_out}"
    );
    assert!(!timed_out.contains("Pool") && !timed_out.contains("connect"), "every pool gives it");
    assert!(
        unavailable.contains("connects are failing") && unavailable.contains("on_create_error")
    );
}

#[test]
fn take_until_replaces_wait_timeout() {
    let script = Script::default();
    let pool = script.builder().max_size(1).wait_timeout(Duration::ZERO).build();
    let held = script.hold(&pool, 1);
    assert_eq!(script.finish(pool.take(), &[]).unwrap_err(), TakeError::TimedOut);
    let take = pending(pool.take_until(future::pending::<()>()));
    drop(held);
    assert!(script.finish(take, &[Pass]).is_ok());
}

#[test]
fn a_check_that_hangs_is_ended_and_its_object_replaced() {
    for is_left in [false, true] {
        let script = Script::default();
        let pool = script.builder().max_size(1).check_timeout(BRIEF).manual_sweep().build();
        drop(script.hold(&pool, 1));
        let start = Instant::now();
        drop(is_left.then(|| pending(pool.take())));
        assert_eq!(drive(script.passing(1, pool.take())).unwrap().id, 1);
        assert!(start.elapsed() >= BRIEF);
        assert_eq!((pool.stats().check_failures, script.census.peak()), (1, 1));
    }
}

#[test]
fn a_connect_that_hangs_is_ended_and_counts_as_a_failure() {
    let script = Script::default();
    let log = script.calls.clone();
    let pool = script.builder().create_timeout(BRIEF);
    let pool = pool.on_create_error(move |error| log.push(format!("{error:?}"))).build();
    assert_eq!(error_after_brief(pool.take()), Some(TakeError::TimedOut));
    assert_eq!(script.calls.take(), "create0 TimedOut");
    assert_eq!((pool.stats().create_failures, pool.stats().size, script.open()), (1, 0, vec![]));
}

#[test]
fn an_answer_that_came_in_time_is_used_after_the_limit() {
    let script = Script::default();
    let pool = script.builder().create_timeout(10 * BRIEF).manual_sweep().build();
    drop(pending(pool.take()));
    assert!(script.reply(0, Pass));
    std::thread::sleep(11 * BRIEF);
    script.prepare(&[Pass]);
    assert_eq!((drive(pool.take()).unwrap().id, pool.stats().create_failures), (0, 0));
}

#[test]
fn a_take_that_runs_out_of_time_gets_its_own_last_error() {
    let script = Script::default();
    let pool = script.builder().wait_timeout(BRIEF).build();
    let _held = script.hold(&pool, 1);
    script.prepare(&[Fail]);
    assert_eq!(error_after_brief(pool.take()), Some(TakeError::Create(Refused)));
}

#[test]
fn a_timer_that_is_ready_ends_a_wait_and_nothing_else() {
    let script = Script::default();
    let pool = script.pool(1);
    let take = || pool.take_until(future::ready(()));
    drop(script.finish(pending(take()), &[Pass]).unwrap());
    let held = script.finish(pending(take()), &[Fail, Pass]).unwrap();

    assert_eq!(script.finish(take(), &[]).unwrap_err(), TakeError::TimedOut);
    assert_eq!((pool.stats().waiting, pool.stats().timeouts), (0, 1));
    drop(held);
    script.audit(&pool);
}

#[test]
fn a_take_that_has_been_served_goes_on_past_its_timer() {
    let (script, clock) = (Script::default(), Clock::default());
    let pool = script.pool(1);
    let held = script.hold(&pool, 1);
    let [first, second] = [(); 2].map(|()| pending(pool.take_until(clock.at(1))));
    drop(held);
    clock.set(1);
    assert_eq!(script.finish(second, &[]).unwrap_err(), TakeError::TimedOut);
    assert_eq!(script.finish(first, &[Pass]).unwrap().id, 0);
}

#[test]
fn the_timer_covers_a_wait_for_a_connect_that_another_take_has_left() {
    for (max_size, waits) in [(1, false), (2, true)] {
        let pool = Script::default().pool(max_size);
        drop(pending(pool.take()));
        assert_eq!(poll(&mut Box::pin(pool.take_until(future::ready(())))).is_pending(), waits);
        assert_eq!(pool.manager().open().len(), max_size);
    }
}

#[test]
fn the_timer_covers_a_wait_after_a_failed_check() {
    let script = Script::default();
    let pool = script.pool(2);
    let mut held = script.hold(&pool, 2);
    held.pop();
    let take = pending(pool.take_until(future::ready(())));
    pool.set_max_size(1).unwrap();
    assert_eq!(script.finish(take, &[Fail]).unwrap_err(), TakeError::TimedOut);
    drop(held);
    script.audit(&pool);
}

#[derive(Default)]
struct Clock {
    now: AtomicUsize,
    sleepers: Mutex<Vec<Waker>>,
}

impl Clock {
    fn set(&self, tick: usize) {
        self.now.store(tick, SeqCst);
        let sleepers = std::mem::take(&mut *self.sleepers.lock().unwrap());
        sleepers.into_iter().for_each(Waker::wake);
    }

    async fn at(&self, tick: usize) {
        poll_fn(|context| {
            if self.now.load(SeqCst) >= tick {
                return Poll::Ready(());
            }
            self.sleepers.lock().unwrap().push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

const STALL_ENDS: usize = 200;
const CONNECT: usize = 20;
const TIMEOUT: usize = 100;

impl Manager for Clock {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        self.at(self.now.load(SeqCst).max(STALL_ENDS) + CONNECT).await;
        Ok(())
    }
}

/// One take comes each tick, and is cancelled after `TIMEOUT`. Says how many of the last hundred get
/// an object.
fn served_after_a_stall(longest_wait: usize) -> usize {
    let pool = ManagedPool::builder(Clock::default()).max_size(4).build();
    let (clock, mut takes, mut served) = (pool.manager(), Vec::new(), 0);
    for now in 0..600 {
        clock.set(now);
        takes.push((now, Box::pin(pool.take_until(clock.at(now + longest_wait)))));
        takes.retain_mut(|(start, take)| match poll(take) {
            Poll::Pending => now < *start + TIMEOUT,
            Poll::Ready(taken) => {
                served += usize::from(taken.is_ok() && *start >= 500);
                false
            }
        });
    }
    served
}

#[test]
fn a_busy_pool_recovers_from_a_stall() {
    assert_eq!([TIMEOUT / 2, TIMEOUT].map(served_after_a_stall), [100; 2]);
}
