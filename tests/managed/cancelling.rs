//! Dropping a take at each point where it can be pending.

use crate::common::{OnWake, booms, counting_waker, pending, poll};
use crate::script::Answer::{self, Fail, Panic, Pass};
use crate::script::Script;
use magpool::{Managed, TakeError};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

#[test]
fn an_object_that_hangs_costs_one_take() {
    let script = Script::default();
    let pool = script.pool(1);
    drop(script.hold(&pool, 1));
    drop(pending(pool.take()));
    assert_eq!(script.census.alive(), 0);
    assert_eq!(script.finish(pool.take(), &[Pass]).unwrap().id, 1);
    assert_eq!(script.calls.take(), "check0 create1");
}

#[test]
fn a_cancelled_call_has_let_go_of_its_object_before_the_next_waiter_wakes() {
    for idle in [0, 1] {
        let script = Script::default();
        let pool = script.pool(1);
        drop(script.hold(&pool, idle));
        let (census, (count, wakes)) = (script.census.clone(), counting_waker());
        let on_wake = move || (assert_eq!(census.alive(), 0), count.wake_by_ref()).1;
        let waker = Arc::new(OnWake(on_wake)).into();

        let (busy, mut waiter) = (pending(pool.take()), Box::pin(pool.take()));
        assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        drop(busy);
        assert_eq!(wakes.load(SeqCst), 1);
        assert_eq!(script.finish(waiter, &[Pass]).unwrap().id, 1);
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
    Shrink,
    Close,
}

/// Gives the answers one a poll, and cancels the take if it is still pending. Says whether it is then
/// in a call to the manager.
fn run(start: Start, answers: &[Answer], upset: Upset) -> bool {
    let script = Script::default();
    let pool = script.pool(2);
    let mut held = match start {
        Start::Idle(idle) => (drop(script.hold(&pool, idle)), Vec::new()).1,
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
            Upset::Shrink => pool.set_max_size(1).unwrap(),
            Upset::Close => pool.close(),
        }
        script.prepare(step.checked_sub(1).map(|last| answers[last]).as_slice());
        panicked = booms(|| outcome = poll(&mut take));
        script.prepare(&[]);
    }

    let is_in_call = !panicked && outcome.is_pending() && pool.stats().waiting == 0;
    if let Poll::Ready(result) = &outcome {
        assert_eq!(matches!(result, Err(TakeError::Closed)), upset == Upset::Close);
        assert_eq!(result.is_ok(), upset != Upset::Close && answers.last() == Some(&Pass));
    }
    assert_eq!(panicked, answers.last() == Some(&Panic));
    drop((take, outcome, held));
    rivals.into_iter().for_each(|rival| drop(script.finish(rival, &[Pass]).unwrap()));
    script.audit(&pool);
    assert!(script.census.peak() <= 2);
    is_in_call
}

/// Tries each upset, and then each longer list of answers. Says how many lists that makes.
fn explore(start: Start, answers: &[Answer]) -> usize {
    println!("{start:?} {answers:?}");
    for upset in [Upset::Rival, Upset::Shrink, Upset::Close] {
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
