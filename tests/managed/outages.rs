//! Connects that fail.

use crate::common::{Log, SECOND, booms, counting_waker, pending, poll, wait_until};
use crate::script::Answer::{Fail, Panic, Pass};
use crate::script::{BRIEF, Pool, Refused, Script, drive};
use futures::future::join_all;
use magpool::{Managed, TakeError};
use std::future::{self, poll_fn};
use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

// Promise: A wrong password shows at once, but an outage fails no take early.
#[test]
fn in_a_pool_that_has_never_connected_a_failure_ends_the_waiting_takes_and_no_later_one() {
    let script = Script::default();
    let pool = script.pool(1);
    let (first, (waker, wakes)) = (pending(pool.take()), counting_waker());
    let mut waiters = [(); 50].map(|()| Box::pin(pool.take()));
    for waiter in &mut waiters {
        assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
    assert_eq!(script.finish(first, &[Fail]).unwrap_err(), TakeError::Create(Refused));
    assert_eq!(wakes.load(SeqCst), 50);

    let later = pending(pool.take());
    for waiter in waiters.into_iter().rev() {
        assert_eq!(script.finish(waiter, &[]).unwrap_err(), TakeError::Unavailable);
    }
    script.prepare(&[Pass]);
    assert_eq!(drive(later).unwrap().id, 1);
    assert_eq!((script.calls.take().as_str(), pool.stats().timeouts), ("create0 create1", 0));
}

#[test]
fn with_an_object_in_the_pool_the_take_goes_on_trying_and_waiting() {
    let script = Script::default();
    let pool = script.pool(3);
    let held = script.hold(&pool, 1);
    script.prepare(&[Fail, Fail, Pass]);
    let made = drive(pool.take()).unwrap();

    let mut take = Box::pin(pool.take());
    assert!(script.answer(&mut take, &[Fail]).is_pending());
    drop(held);
    assert_eq!((made.id, script.finish(take, &[Pass]).unwrap().id), (3, 0));
    assert_eq!(pool.stats().create_failures, 3);
}

/// As when a server refuses its tenth connection before it has finished logging in the other nine.
#[test]
fn a_failure_at_a_cold_start_waits_for_the_other_connects() {
    for (other, is_served) in [(Pass, true), (Fail, false)] {
        let script = Script::default();
        let pool = script.pool(2);
        let [slow, mut refused] = [(); 2].map(|()| pending(pool.take()));
        assert!(script.answer(&mut refused, &[Fail]).is_pending());
        assert_eq!(script.finish(slow, &[other]).is_ok(), is_served);
        script.prepare(&[Pass]);
        assert_eq!(drive(refused).is_ok(), is_served);
    }
}

// Promise: A wrong password shows at once, but an outage fails no take early.
#[test]
fn a_pool_that_has_connected_keeps_trying_although_it_is_empty() {
    let script = Script::default();
    let pool = script.pool(1);
    Managed::discard(script.hold(&pool, 1).remove(0));
    script.prepare(&[Fail, Fail, Fail, Fail, Pass]);
    assert_eq!((drive(pool.take()).unwrap().id, pool.stats().create_failures), (5, 4));
}

#[test]
fn a_take_that_times_out_gets_the_error_that_says_most() {
    let script = Script::default();
    let pool = script.builder().max_size(2).wait_timeout(BRIEF).build();
    let held = script.hold(&pool, 1);
    let (mut failing, waiting) = (pending(pool.take()), pending(pool.take()));
    assert!(script.answer(&mut failing, &[Fail]).is_pending());
    assert_eq!(drive(waiting).unwrap_err(), TakeError::Unavailable);
    assert_eq!(drive(failing).unwrap_err(), TakeError::Create(Refused));

    script.pass(script.unanswered());
    script.prepare(&[Pass]);
    let _all = (held, drive(pool.take_until(future::pending::<()>())).unwrap());
    assert_eq!(drive(pool.take()).unwrap_err(), TakeError::TimedOut);
    assert_eq!(pool.stats().timeouts, 3);
}

/// Gives a pool with room for many, whose last connect has just failed.
fn failing_pool(script: &Script) -> Pool {
    let pool = script.pool(usize::MAX);
    Managed::discard(script.hold(&pool, 1).remove(0));
    assert!(script.answer(&mut Box::pin(pool.take()), &[Fail]).is_pending());
    pool
}

// Promise: A server in trouble is spared.
#[test]
fn while_connects_fail_their_starts_are_spaced_and_none_waits_for_another_to_end() {
    let (script, start) = (Script::default(), Instant::now());
    let pool = failing_pool(&script);
    let mut takes = pin!(join_all((0..50).map(|_| pool.take())));
    let (mut starts, mut most_at_once) = (Vec::new(), 0);
    let all = drive(poll_fn(|context| {
        let output = takes.as_mut().poll(context);
        let open = script.unanswered();
        most_at_once = most_at_once.max(open.len());
        if starts.len() < 5 {
            starts.resize(open.len(), start.elapsed());
        }
        if starts.len() >= 5 {
            script.pass(open);
        }
        output
    }));
    let least = [10, 30, 70, 150, 310].map(Duration::from_millis);
    assert!(starts.iter().zip(least).all(|(&at, least)| at >= least), "{starts:?}");
    assert!(all.iter().all(Result::is_ok) && most_at_once > 10, "a success ends the pause for all");
}

// Promise: A server in trouble is spared.
#[test]
fn the_pause_stops_growing_at_a_second() {
    let script = Script::default();
    let pool = failing_pool(&script);
    // After seven more starts it would be 1,280 ms.
    script.prepare(&[Fail; 7]);
    let mut take = pin!(pool.take());
    drive(poll_fn(|context| {
        assert!(take.as_mut().poll(context).is_pending());
        if pool.stats().create_failures < 8 { Poll::Pending } else { Poll::Ready(()) }
    }));
    std::thread::sleep(SECOND);
    assert!(script.finish(take, &[Pass]).is_ok());
}

#[test]
fn a_take_that_is_not_polled_keeps_no_other_from_its_turn_to_connect() {
    let script = Script::default();
    let pool = failing_pool(&script);
    let _forgotten = [(); 3].map(|()| pending(pool.take()));
    let take = pending(pool.take());
    script.prepare(&[Pass]);
    assert!(drive(take).is_ok());
}

#[test]
fn the_end_of_a_pause_wakes_one_take_and_not_all() {
    let script = Script::default();
    let pool = failing_pool(&script);
    let (waker, wakes) = counting_waker();
    let mut takes: Vec<_> = (0..2000).map(|_| Box::pin(pool.take())).collect();
    let start = Instant::now();
    for take in &mut takes {
        assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
    wait_until(|| wakes.load(SeqCst) >= 3);
    // None is polled, so another is woken every 10 ms.
    let woken = wakes.load(SeqCst) as u128;
    assert!(woken <= 1 + start.elapsed().as_millis() / 10, "{woken}");
}

#[test]
fn a_connect_that_panics_is_followed_by_a_pause() {
    let script = Script::default();
    let (pool, start) = (script.pool(2), Instant::now());
    assert!(booms(|| script.finish(pool.take(), &[Panic])));
    script.prepare(&[Pass]);
    assert!(drive(pool.take()).is_ok() && start.elapsed() >= Duration::from_millis(10));
}

#[test]
fn take_until_ends_a_pause_with_the_takes_own_error() {
    let script = Script::default();
    let pool = script.pool(2);
    let _held = script.hold(&pool, 1);
    script.prepare(&[Fail; 8]);
    assert_eq!(drive(pool.take_until(future::ready(()))).unwrap_err(), TakeError::Create(Refused));
}

#[test]
fn take_until_ends_between_two_connects_that_each_outlast_the_pause() {
    let script = Script::default();
    let pool = failing_pool(&script);
    std::thread::sleep(BRIEF);
    let take = pending(pool.take_until(future::ready(())));
    std::thread::sleep(BRIEF);
    assert_eq!(script.finish(take, &[Fail]).unwrap_err(), TakeError::Create(Refused));
}

#[test]
fn failures_are_counted_and_shown_although_no_take_gets_them() {
    let (script, errors) = (Script::default(), Log::default());
    let log = errors.clone();
    let pool = script.builder().on_create_error(move |error| log.push(format!("{error:?}")));
    let pool = pool.build();
    drop(script.hold(&pool, 2));
    let _held = script.hold(&pool, 1);
    script.prepare(&[Fail, Fail, Fail, Pass]);
    assert!(drive(pool.take()).is_ok());
    assert_eq!(errors.take(), "Create(Refused) Create(Refused)");
    assert_eq!((pool.stats().check_failures, pool.stats().create_failures), (1, 2));
}

#[test]
fn a_connect_that_hangs_does_not_hide_an_outage_for_long() {
    let script = Script::default();
    let pool = script.builder().create_timeout(Duration::MAX).wait_timeout(Duration::MAX).build();
    let mut hung = pending(pool.take());
    script.prepare(&[Fail]);
    let start = Instant::now();
    assert_eq!(drive(pool.take()).unwrap_err(), TakeError::Create(Refused));
    script.prepare(&[]);
    assert!(start.elapsed() > BRIEF && poll(&mut hung).is_pending());
}
