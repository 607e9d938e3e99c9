//! Takes, their order, and guards.

use crate::common::{boom, booms, counting_waker, pending, poll, ready, wait_until};
use crate::script::Answer::{Fail, Panic, Pass};
use crate::script::Script;
use magpool::{Managed, TakeError};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Context;

#[test]
fn a_new_object_is_not_checked_and_a_reused_one_is() {
    let script = Script::default();
    let pool = script.pool(4);
    for _ in 0..3 {
        assert_eq!(script.finish(pool.take(), &[Pass]).unwrap().id, 0);
    }
    assert_eq!(script.calls.take(), "create0 check0 check0");
}

#[test]
fn a_failed_check_tries_the_other_idle_objects_and_then_makes_one() {
    let script = Script::default();
    let pool = script.pool(3);
    drop(script.hold(&pool, 3));
    drop(script.finish(pool.take(), &[Fail, Pass]));
    assert_eq!((script.calls.take().as_str(), pool.stats().size), ("check2 check1", 2));
    drop(script.finish(pool.take(), &[Fail, Fail, Pass]));
    assert_eq!((script.calls.take().as_str(), pool.stats().size), ("check1 check0 create3", 1));
    script.audit(&pool);
}

// Promise: You get only an object that your own take has made or checked.
#[test]
fn a_take_whose_check_fails_stays_ahead_of_later_ones() {
    for has_waited in [false, true] {
        let script = Script::default();
        let pool = script.pool(1);
        let held = Some(script.hold(&pool, 1)).filter(|_| has_waited);
        let [mut first, mut second] = [(); 2].map(|()| pending(pool.take()));
        drop(held);

        assert!(script.answer(&mut first, &[Fail]).is_pending());
        assert!(poll(&mut second).is_pending());
        assert_eq!(script.calls.take(), "check0 create1");
        assert_eq!(script.finish(first, &[Pass]).unwrap().id, 1);
        assert_eq!(script.finish(second, &[Pass]).unwrap().id, 1);
        assert_eq!(script.census.peak(), 1);
    }
}

#[test]
fn a_failed_check_in_a_shrinking_pool_makes_nothing_and_keeps_its_turn() {
    for has_waited in [false, true] {
        let script = Script::default();
        let pool = script.pool(2);
        let mut held = script.hold(&pool, 2);
        let last = held.pop().filter(|_| has_waited);
        let [mut first, mut second] = [(); 2].map(|()| pending(pool.take()));
        drop(last);
        pool.set_max_size(1).unwrap();

        assert!(script.answer(&mut first, &[Fail]).is_pending());
        assert_eq!((script.calls.take().as_str(), pool.stats().size), ("check1", 1));
        drop(held);
        assert!(poll(&mut second).is_pending());
        assert_eq!(script.calls.take(), "");
        assert_eq!(script.finish(first, &[Pass]).unwrap().id, 0);
        drop(script.finish(second, &[Pass]).unwrap());
        assert_eq!(pool.stats().waits, 2);
        script.audit(&pool);
    }
}

// Promise: A call that hangs costs only its own place.
#[test]
fn a_create_that_hangs_holds_up_no_other_take() {
    let script = Script::default();
    let pool = script.pool(2);
    let _hung = pending(pool.take());
    assert_eq!(script.finish(pool.take(), &[Pass]).unwrap().id, 1);
}

#[test]
fn a_take_that_is_connecting_accepts_a_return_and_leaves_its_connect_to_the_pool() {
    let script = Script::default();
    let pool = script.pool(4);
    let held = script.hold(&pool, 1);
    let take = pending(pool.take());
    assert_eq!((pool.stats().waiting, pool.stats().in_use), (1, 2));
    drop(held);
    let held = script.finish(take, &[Pass]).unwrap();
    script.pass([1]);
    assert_eq!((held.id, script.finish(pool.take(), &[Pass]).unwrap().id), (0, 1));
    assert_eq!(script.calls.take(), "create1 check0 check1");
}

#[test]
fn a_burst_gets_sixteen_objects_by_default() {
    let script = Script::default();
    let pool = script.builder().build();
    let takes: Vec<_> = (0..200).map(|_| pending(pool.take())).collect();
    assert_eq!((script.open().len(), pool.stats().waiting), (16, 200));
    script.prepare(&[Pass; 400]);
    takes.into_iter().for_each(|mut take| drop(ready(&mut take).unwrap()));
    assert_eq!(script.census.created(), 16);
}

#[test]
fn a_broken_object_is_destroyed_at_its_return_also_by_a_panic() {
    for answer in [Pass, Panic] {
        let script = Script::default();
        let pool = script.pool(1);
        let mut held = script.hold(&pool, 1);
        let waiter = pending(pool.take());
        held[0].dirty = true;
        script.prepare(&[answer]);
        assert_eq!(booms(|| drop(held)), answer == Panic);
        drop(script.finish(waiter, &[Pass]));
        assert_eq!(script.calls.take(), "create1");
        script.audit(&pool);
    }
}

// Promise: You get only an object that your own take has made or checked.
#[test]
fn an_object_whose_holder_panics_is_destroyed() {
    let script = Script::default();
    let pool = script.pool(2);
    let mut held = script.hold(&pool, 2);
    let theirs = held.remove(0);
    assert!(booms(move || {
        let _theirs = theirs;
        boom()
    }));
    drop(held);
    assert_eq!((script.removed.take().as_str(), pool.stats().idle), ("0", 1));
    script.audit(&pool);
}

#[test]
fn detach_and_discard_free_a_place() {
    let script = Script::default();
    let pool = script.pool(2);
    let mut held = script.hold(&pool, 2);
    Managed::discard(held.remove(0));
    let kept = Managed::detach(held.remove(0));
    let stats = pool.stats();
    assert_eq!((stats.size, stats.destroyed, stats.detached), (0, 1, 1));
    assert_eq!((kept.id, script.census.alive()), (1, 1));
    drop(kept);
    script.audit(&pool);
}

#[test]
fn the_last_clone_closes_the_pool_and_a_guard_outlives_it() {
    let script = Script::default();
    let clone = script.pool(2).clone();
    let mut held = script.hold(&clone, 2);
    held.pop();
    assert_eq!((clone.is_closed(), clone.manager().census.alive()), (false, 2));
    drop(clone);
    assert_eq!((held[0].id, script.census.alive()), (0, 1));
    drop(held);
    assert_eq!(script.census.alive(), 0);
}

// Promise: Nothing is lent after `close`.
#[test]
fn close_ends_every_take_and_call_at_once() {
    for (idle, is_parked) in [(0, false), (0, true), (1, false), (1, true)] {
        let script = Script::default();
        let pool = script.pool(1);
        drop(script.hold(&pool, idle));
        let (waker, wakes) = counting_waker();
        let context = &mut Context::from_waker(&waker);
        let mut takes = vec![Box::pin(pool.take()), Box::pin(pool.take())];
        takes.iter_mut().for_each(|take| assert!(take.as_mut().poll(context).is_pending()));
        takes.retain(|_| !is_parked);
        script.calls.take();
        wakes.store(0, SeqCst);

        pool.close();
        assert!(wakes.load(SeqCst) >= takes.len());
        takes.push(Box::pin(pool.take()));
        takes.iter_mut().for_each(|take| assert_eq!(ready(take).unwrap_err(), TakeError::Closed));
        assert_eq!(script.calls.take(), "");
        script.audit(&pool);
    }
}

#[test]
fn the_last_clone_ends_parked_calls_and_frees_the_manager() {
    let script = Script::default();
    let witness = Arc::new(());
    let held = Arc::clone(&witness);
    let pool = script.builder().on_create_error(move |_| _ = Arc::clone(&held)).build();
    drop(script.hold(&pool, 1));
    drop([(); 2].map(|()| pending(pool.take())));
    assert_eq!(script.open(), [0, 1]);
    drop(pool);
    assert_eq!((script.open(), script.census.alive()), (vec![], 0));
    wait_until(|| Arc::strong_count(&witness) == 1);
}

#[test]
fn on_remove_sees_each_object_once_however_it_goes() {
    let script = Script::default();
    let pool = script.pool(7);
    let mut held = script.hold(&pool, 7);
    Managed::discard(held.remove(0));
    drop(Managed::detach(held.remove(0)));
    held.remove(0).dirty = true;
    drop(held.remove(0));
    assert_eq!(pool.trim(0), 1);
    drop(held.remove(0));
    assert!(script.answer(&mut Box::pin(pool.take()), &[Fail]).is_pending());
    drop(held.remove(0));
    drop(pending(pool.take()));
    pool.close();
    drop(held);
    assert_eq!(script.removed.take(), "0 1 2 3 4 5 6");
}
