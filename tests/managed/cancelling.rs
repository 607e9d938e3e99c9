//! Dropping a take at each point where it can be pending.

use crate::common::{SECOND, booms, counting_waker, pending, poll};
use crate::script::Answer::{self, Fail, Panic, Pass};
use crate::script::{Script, drive};
use magpool::{Managed, TakeError};
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

// Promise: You can cancel any await.
#[test]
fn a_cancelled_call_keeps_its_place_and_yields_an_object_that_its_taker_checks() {
    for (idle, calls) in [(0, "create0 check0"), (1, "check0 check0")] {
        let script = Script::default();
        let pool = script.pool(1);
        drop(script.hold(&pool, idle));
        (0..100).for_each(|_| drop(pending(pool.take())));
        assert_eq!((pool.stats().in_use, script.open()), (1, vec![0]));
        script.pass([0]);
        assert_eq!(script.finish(pool.take(), &[Pass]).unwrap().id, 0);
        assert_eq!(script.calls.take(), calls);
    }
}

#[test]
fn a_waiter_is_woken_to_finish_what_a_take_has_left() {
    for idle in [0, 1] {
        let script = Script::default();
        let pool = script.pool(1);
        drop(script.hold(&pool, idle));
        let (waker, wakes) = counting_waker();
        let (busy, mut waiter) = (pending(pool.take()), Box::pin(pool.take()));
        let mut poll = || waiter.as_mut().poll(&mut Context::from_waker(&waker));
        assert!(poll().is_pending());
        drop(busy);
        assert!(wakes.swap(0, SeqCst) > 0 && poll().is_pending());
        assert!(script.reply(0, Pass) && wakes.load(SeqCst) > 0);
        script.prepare(&[Pass]);
        assert!(matches!(poll(), Poll::Ready(Ok(held)) if held.id == 0));
    }
}

#[test]
fn a_waiter_that_is_woken_for_that_and_leaves_passes_it_on() {
    let script = Script::default();
    let pool = script.pool(1);
    let [busy, first] = [(); 2].map(|()| pending(pool.take()));
    let (mut second, (waker, wakes)) = (Box::pin(pool.take()), counting_waker());
    assert!(second.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    drop(busy);
    assert_eq!(wakes.load(SeqCst), 0);
    drop(first);
    assert_eq!(wakes.load(SeqCst), 1);
}

#[test]
fn a_call_that_was_left_and_hangs_holds_up_no_take_while_there_is_room() {
    for idle in [0, 1] {
        let script = Script::default();
        let pool = script.pool(2);
        drop(script.hold(&pool, idle));
        drop(pending(pool.take()));
        let take = pending(pool.take());
        script.pass([1]);
        assert_eq!((script.finish(take, &[]).unwrap().id, script.open()), (1, vec![0]));
    }
}

#[test]
fn a_take_whose_connect_hangs_is_woken_for_a_check_that_was_left() {
    let script = Script::default();
    let pool = script.pool(2);
    drop(script.hold(&pool, 1));
    let (checking, (waker, wakes)) = (pending(pool.take()), counting_waker());
    let mut connecting = Box::pin(pool.take());
    assert!(connecting.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    drop(checking);
    assert!(script.reply(0, Pass) && wakes.load(SeqCst) > 0);
    assert_eq!(script.finish(connecting, &[Pass]).unwrap().id, 0);
}

#[test]
fn what_was_left_goes_to_the_oldest_waiter() {
    for idle in [0, 1] {
        let script = Script::default();
        let pool = script.pool(1);
        drop(script.hold(&pool, idle));
        let [busy, oldest] = [(); 2].map(|()| pending(pool.take()));
        drop(busy);
        script.pass([0]);
        let _retry = pending(pool.take());
        assert_eq!(script.finish(oldest, &[Pass]).unwrap().id, 0);
    }
}

#[test]
fn an_object_that_passes_max_lifetime_during_its_check_is_not_lent() {
    for is_left in [false, true] {
        let script = Script::default();
        let pool = script.builder().max_lifetime(SECOND / 2).manual_sweep().build();
        drop(script.hold(&pool, 1));
        let take = Some(pending(pool.take())).filter(|_| !is_left);
        std::thread::sleep(SECOND / 2);
        script.reply(0, Pass);
        let take = take.unwrap_or_else(|| Box::pin(pool.take()));
        assert_eq!((script.finish(take, &[Pass]).unwrap().id, pool.stats().expired), (1, 1));
    }
}

#[test]
fn calls_that_were_left_serve_no_take_beyond_a_lowered_cap() {
    let script = Script::default();
    let pool = script.pool(4);
    let _held = script.hold(&pool, 1);
    drop([(); 3].map(|()| pending(pool.take())));
    pool.set_max_size(1).unwrap();
    script.pass(1..4);
    let _waiter = pending(pool.take());
    assert_eq!((script.open(), pool.stats().size, script.census.alive()), (vec![], 1, 1));
}

// Promise: You can cancel any await.
#[test]
fn a_failure_or_a_panic_in_a_call_that_was_left_fails_no_take() {
    for (idle, answer) in [(0, Fail), (0, Panic), (1, Fail), (1, Panic)] {
        let script = Script::default();
        let pool = script.pool(1);
        drop(script.hold(&pool, idle));
        drop(pending(pool.take()));
        assert!(script.reply(0, answer));
        script.prepare(&[Pass]);
        assert_eq!(drive(pool.take()).unwrap().id, 1);
        let stats = pool.stats();
        assert_eq!(stats.create_failures + stats.check_failures, u64::from(answer == Fail));
    }
}

#[test]
fn a_cancelled_wait_destroys_nothing() {
    for is_served in [false, true] {
        let script = Script::default();
        let pool = script.pool(1);
        let held = script.hold(&pool, 1);
        let [first, second] = [(); 2].map(|()| pending(pool.take()));
        let held = Some(held).filter(|_| !is_served);
        drop((first, held));
        assert_eq!(script.finish(second, &[Pass]).unwrap().id, 0);
        assert_eq!((pool.stats().timeouts, pool.stats().destroyed), (1, 0));
    }
}

/// How the take finds a pool of two places.
#[derive(Clone, Copy, Debug)]
enum Start {
    Idle(usize),
    Waits,
    WaitsForObject,
    WaitsForPlace,
}

/// What happens to the pool just before the take's last poll.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Upset {
    Nothing,
    Rival,
    Return,
    Shrink,
    Retire,
    Close,
}

/// Gives the answers one a poll, and cancels the take if it is still pending. Says whether it is then
/// in a call to the manager.
fn run(start: Start, answers: &[Answer], upset: Upset) -> bool {
    let script = Script::default();
    let pool = script.pool(2);
    let mut held = match start {
        Start::Idle(idle) => {
            drop(script.hold(&pool, idle));
            Vec::new()
        }
        _ => script.hold(&pool, 2),
    };
    let mut take = pending(pool.take());
    match start {
        Start::WaitsForObject => drop(held.pop()),
        Start::WaitsForPlace => Managed::discard(held.remove(0)),
        _ => {}
    }

    let (mut rivals, mut outcome) = (Vec::new(), Poll::Pending);
    let mut panicked = false;
    for step in 0..=answers.len() {
        match upset {
            _ if step < answers.len() => {}
            Upset::Nothing => {}
            Upset::Rival => rivals.extend([(); 2].map(|()| pending(pool.take()))),
            Upset::Return => held.clear(),
            Upset::Retire => pool.retire_all(),
            Upset::Shrink => pool.set_max_size(1).unwrap(),
            Upset::Close => pool.close(),
        }
        script.prepare(step.checked_sub(1).map(|last| answers[last]).as_slice());
        panicked = booms(|| outcome = poll(&mut take));
        script.prepare(&[]);
    }

    let is_in_call = !panicked && outcome.is_pending() && !script.open().is_empty();
    if let Poll::Ready(result) = &outcome {
        assert_eq!(matches!(result, Err(TakeError::Closed)), upset == Upset::Close);
    }
    if upset == Upset::Nothing {
        assert_eq!(matches!(outcome, Poll::Ready(Ok(_))), answers.last() == Some(&Pass));
        assert_eq!(panicked, answers.last() == Some(&Panic));
    }
    drop((take, outcome, held));
    script.pass(script.unanswered());
    script.prepare(&[Pass; 8]);
    rivals.into_iter().for_each(|rival| drop(drive(rival).unwrap()));
    script.audit(&pool);
    assert!(script.census.peak() <= 2);
    is_in_call
}

/// Tries each upset, and then each longer list of answers. Says how many lists that makes.
fn explore(start: Start, answers: &[Answer]) -> usize {
    println!("{start:?} {answers:?}");
    for upset in [Upset::Rival, Upset::Return, Upset::Shrink, Upset::Retire, Upset::Close] {
        run(start, answers, upset);
    }
    let next: &[_] = if run(start, answers, Upset::Nothing) { &[Pass, Fail, Panic] } else { &[] };
    1 + next.iter().map(|answer| explore(start, &[answers, &[*answer]].concat())).sum::<usize>()
}

#[test]
fn every_path_accounts_for_every_object_and_place() {
    use Start::*;
    // Each call on the longest path can pass, fail or panic.
    let most_calls = [
        (Idle(0), 1),
        (Idle(1), 2),
        (Idle(2), 3),
        (Waits, 0),
        (WaitsForObject, 2),
        (WaitsForPlace, 1),
    ];
    for (start, calls) in most_calls {
        assert_eq!(explore(start, &[]), 1 + 3 * calls);
    }
}
