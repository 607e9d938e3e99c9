//! Connects and checks that get no answer.

use crate::common::{booms, counting_waker, pending, poll, wait_until};
use crate::script::Answer::{self, Fail, Panic, Pass};
use crate::script::{BRIEF, Guard, Pool, SLOW, Script, drive};
use magpool::TakeError;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Context;
use std::thread;
use std::time::{Duration, Instant};

/// Polls a take as a strict executor would, until the condition holds. It must not end meanwhile.
fn drive_until<F: Future>(take: &mut Pin<Box<F>>, condition: impl Fn() -> bool) {
    let (waker, wakes) = counting_waker();
    for _ in 0..100 {
        assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        if condition() {
            return;
        }
        wait_until(|| {
            thread::sleep(Duration::from_millis(1));
            wakes.swap(0, SeqCst) > 0
        });
    }
    panic!("it keeps waking itself");
}

/// A pool with so many idle objects, which go out from the highest id down. Only the tests end its calls.
fn stocked(script: &Script, max_size: usize, idle: usize) -> Pool {
    let pool = script.builder().max_size(max_size).check_timeout(Duration::MAX).build();
    drop(script.hold(&pool, idle));
    pool
}

#[test]
fn a_take_whose_check_is_slow_connects_as_well_and_uses_whichever_ends_first() {
    for first in [2, 3] {
        let script = Script::default();
        let (pool, start) = (stocked(&script, 4, 3), Instant::now());
        let mut take = Box::pin(pool.take());
        drive_until(&mut take, || script.open().len() == 2);
        assert!(start.elapsed() >= SLOW);
        assert_eq!(script.calls.take(), "check2 create3", "it prefers a connect to the idle ones");
        script.pass([first]);
        assert_eq!(drive(take).unwrap().id, first);
        script.audit(&pool);
    }
}

#[test]
fn once_a_check_has_been_slow_its_failure_leads_to_a_connect_and_not_to_another_idle_object() {
    let script = Script::default();
    let pool = stocked(&script, 3, 3);
    let mut take = Box::pin(pool.take());
    drive_until(&mut take, || script.open().len() == 2);
    assert_eq!(script.calls.take(), "check2 check1", "there is no place for a connect");
    assert!(script.reply(2, Fail) && poll(&mut take).is_pending());
    assert_eq!((script.calls.take().as_str(), pool.stats().idle), ("create3", 1));
}

#[test]
fn a_take_whose_check_and_connect_are_both_slow_tries_another_object() {
    let script = Script::default();
    let pool = stocked(&script, 3, 2);
    let mut take = Box::pin(pool.take());
    drive_until(&mut take, || script.open().len() == 3);
    assert_eq!(script.calls.take(), "check1 create2 check0");
}

#[test]
fn a_take_keeps_no_more_than_two_objects_from_the_others_and_still_finds_a_free_place() {
    let script = Script::default();
    let (pool, start) = (stocked(&script, 4, 4), Instant::now());
    let mut take = Box::pin(pool.take());
    drive_until(&mut take, || start.elapsed() > 3 * SLOW && script.open().len() >= 2);
    assert_eq!(script.open(), [2, 3]);
    // Just after its next poll, so that nothing but its own alarm can wake it.
    drive_until(&mut take, || pool.trim(1) == 0);
    assert_eq!(script.open(), [2, 3, 4]);
}

#[test]
fn at_the_cap_a_take_whose_check_is_slow_gets_the_next_return() {
    let script = Script::default();
    let pool = stocked(&script, 2, 2);
    let held = script.hold(&pool, 1);
    let (mut slow, _later) = (pending(pool.take()), pending(pool.take()));
    drive_until(&mut slow, || pool.stats().waiting == 2);
    drop(held);
    assert_eq!(drive(script.passing(1, slow)).unwrap().id, 1);
}

/// Runs each case on a thread of its own, since each waits for seconds.
fn side_by_side<C: Send>(cases: impl IntoIterator<Item = C>, run: impl Fn(C) + Sync) {
    thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| run(case));
        }
    });
}

#[test]
fn a_take_with_several_calls_accounts_for_each_however_it_ends() {
    let endings: [Option<Answer>; 4] = [Some(Pass), Some(Fail), Some(Panic), None];
    let upsets: [fn(&Pool); 4] =
        [|_| (), Pool::close, Pool::retire_all, |pool| pool.set_max_size(1).unwrap()];
    let cases = (0..3).flat_map(|id| endings.map(|ending| upsets.map(|upset| (id, ending, upset))));
    side_by_side(cases.flatten(), |(id, ending, upset)| {
        let script = Script::default();
        let pool = stocked(&script, 3, 2);
        let mut take = Box::pin(pool.take());
        drive_until(&mut take, || script.open().len() == 3);
        upset(&pool);
        if let Some(answer) = ending {
            assert!(script.reply(id, answer));
            booms(|| poll(&mut take));
        }
        drop(take);
        script.audit(&pool);
        assert_eq!(script.census.peak(), 3);
    });
}

/// A pool that is full of connects which their takes have left.
fn full_of_connects(script: &Script, max_size: usize) -> Pool {
    let pool = script.pool(max_size);
    (0..max_size).for_each(|_| drop(pending(pool.take())));
    pool
}

// Promise: A call that hangs costs only its own place.
#[test]
fn slow_connects_give_way_to_takes_once_a_second_but_never_the_oldest() {
    let (script, start) = (Script::default(), Instant::now());
    let pool = full_of_connects(&script, 3);
    let mut served: Vec<Guard> = Vec::new();
    for (seconds, id, left) in [(1, 3, vec![0, 1]), (2, 4, vec![0])] {
        served.push(drive(script.passing(id, pool.take())).unwrap());
        assert!(start.elapsed() >= seconds * SLOW);
        assert_eq!(script.open(), left);
    }
    let mut last = pending(pool.take());
    thread::sleep(SLOW + BRIEF);
    assert!(poll(&mut last).is_pending());
    assert_eq!((script.open(), pool.stats().create_failures), (vec![0], 0));
}

#[test]
fn no_connect_gives_way_unless_a_take_lacks_a_place_and_no_other_is_fresh() {
    let script = Script::default();
    let pool = full_of_connects(&script, 3);
    let mut run = pending(pool.run());
    thread::sleep(SLOW + BRIEF);
    assert!(poll(&mut run).is_pending());
    pool.set_max_size(4).unwrap();
    let _takes = [(); 2].map(|()| pending(pool.take()));
    assert_eq!(script.open(), [0, 1, 2, 3]);
}

// Promise: A server in trouble is spared.
#[test]
fn hung_checks_are_ended_eight_at_once_and_then_one_in_six_timeouts() {
    side_by_side([false, true], |is_left| {
        let script = Script::default();
        let pool = script.builder().max_size(1).check_timeout(BRIEF).build();
        drop(script.hold(&pool, 1));
        let start = Instant::now();
        for id in 1..=20 {
            drop(is_left.then(|| pending(pool.take())));
            assert_eq!(drive(script.passing(id, pool.take())).unwrap().id, id);
            assert!(start.elapsed() >= 6 * BRIEF * (id as u32).saturating_sub(8), "{id}");
        }
        assert_eq!((pool.stats().check_failures, script.census.peak()), (20, 1));
    });
}

#[test]
fn a_check_that_waits_for_its_turn_to_be_ended_can_still_pass() {
    let script = Script::default();
    let pool = script.builder().max_size(8).check_timeout(SLOW).manual_sweep().build();
    for _ in 0..2 {
        drop(script.hold(&pool, 8));
        drop([(); 8].map(|()| pending(pool.take())));
        thread::sleep(SLOW);
        pool.sweep();
        assert_eq!(pool.stats().check_failures, 8);
    }
    let at_once = pool.take_until(std::future::ready(()));
    assert_eq!(script.finish(at_once, &[]).unwrap_err(), TakeError::TimedOut);
    script.pass([11]);
    assert_eq!(script.finish(pool.take(), &[Pass]).unwrap().id, 11);
}
