//! Connects that fail.

use crate::common::{Log, booms, pending, poll};
use crate::script::Answer::{Fail, Panic, Pass};
use crate::script::{BRIEF, Refused, Script, drive};
use futures::future::join_all;
use magpool::{Managed, TakeError};
use std::future::{self, poll_fn};
use std::pin::pin;
use std::time::{Duration, Instant};

#[test]
fn with_no_object_in_the_pool_a_failed_connect_fails_its_take_at_once() {
    let script = Script::default();
    let pool = script.pool(1);
    let [first, second] = [(); 2].map(|()| pending(pool.take()));
    assert_eq!(script.finish(first, &[Fail]).unwrap_err(), TakeError::Create(Refused));
    script.prepare(&[Pass]);
    assert_eq!(drive(second).unwrap().id, 1);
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

#[test]
fn a_busy_pool_that_has_worked_rides_out_nine_failures_but_not_ten() {
    for (takes, failures, errors) in [(1, 1, 1), (3, 9, 0), (3, 10, 1)] {
        let script = Script::default();
        let pool = script.pool(1);
        let held = script.hold(&pool, 1);
        let takes: Vec<_> = (0..takes).map(|_| pending(pool.take())).collect();
        script.prepare(&[vec![Fail; failures], vec![Pass; 3]].concat());
        held.into_iter().for_each(Managed::discard);
        let taken = drive(join_all(takes.into_iter().map(|take| async { take.await.err() })));
        assert_eq!(
            Vec::from_iter(taken.into_iter().flatten()),
            [TakeError::Create(Refused); 1][..errors]
        );
    }
}

#[test]
fn while_connects_fail_they_run_one_at_a_time_after_a_pause_that_doubles() {
    let script = Script::default();
    let pool = script.pool(100);
    let _held = script.hold(&pool, 1);
    let mut dials = vec![Instant::now()];
    let mut first = Box::pin(pool.take());
    assert!(script.answer(&mut first, &[Fail]).is_pending());
    drop(first);

    let mut takes = pin!(join_all((0..50).map(|_| pool.take())));
    let mut most_at_once = 0;
    let all = drive(poll_fn(|context| {
        let output = takes.as_mut().poll(context);
        let open = script.unanswered();
        if dials.len() < 6 && !open.is_empty() {
            assert_eq!(open.len(), 1);
            dials.push(Instant::now());
        }
        most_at_once = most_at_once.max(open.len());
        open.into_iter()
            .for_each(|id| _ = script.reply(id, if dials.len() < 6 { Fail } else { Pass }));
        output
    }));
    let pauses = dials.windows(2).map(|pair| pair[1] - pair[0]);
    assert!(
        pauses.zip([10, 20, 40, 80, 160]).all(|(it, least)| it >= Duration::from_millis(least))
    );
    assert!(all.iter().all(Result::is_ok) && most_at_once > 1, "a success opens the gate for all");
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
