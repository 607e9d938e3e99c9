//! Settings, `maintain` and `retain`.

use crate::common::{SECOND, booms, on_dead_thread, pending};
use crate::script::Answer::{Fail, Panic, Pass};
use crate::script::{Refused, Script};
use magpool::{ResizeError, TakeError};
use std::time::Duration;

#[test]
fn bad_settings_are_named() {
    let builder = || Script::default().builder();
    let error = |max| builder().min_idle(3).max_size(max).try_build().unwrap_err().to_string();
    assert_eq!(error(0), "max_size(0) allows no object at all");
    assert_eq!(error(2), "min_idle(3) is above max_size(2)");
    assert_eq!(builder().max_size(3).min_idle(3).build().set_max_size(0), Err(ResizeError::Zero));

    let uncapped = builder().build();
    assert_eq!((uncapped.max_size(), uncapped.set_max_size(1)), (None, Err(ResizeError::Uncapped)));
}

#[test]
fn maintain_makes_up_min_idle_within_max_size() {
    let script = Script::default();
    let pool = script.builder().max_size(3).min_idle(2).build();
    assert_eq!(script.finish(pool.maintain(), &[Pass, Pass]), Ok(2));
    assert_eq!(script.finish(pool.maintain(), &[]), Ok(0));
    let held = [(); 2].map(|()| script.finish(pool.take(), &[Pass]).unwrap());
    assert_eq!(script.finish(pool.maintain(), &[Pass]), Ok(1));
    assert_eq!(script.calls.take(), "create0 create1 check0 check1 create2");

    drop(held);
    pool.set_max_size(1).unwrap();
    assert_eq!((script.finish(pool.maintain(), &[]), pool.stats().size), (Ok(0), 1));
}

#[test]
fn maintain_keeps_what_it_made_before_a_failure_a_panic_or_a_cancel() {
    let script = Script::default();
    let pool = script.builder().max_size(5).min_idle(5).build();
    assert_eq!(script.finish(pool.maintain(), &[Pass, Fail]), Err(TakeError::Create(Refused)));
    assert!(booms(|| script.finish(pool.maintain(), &[Pass, Panic])));
    assert!(script.answer(&mut Box::pin(pool.maintain()), &[Pass]).is_pending());
    assert_eq!(pool.stats().idle, 3);
    script.audit(&pool);
}

#[test]
fn maintain_serves_a_waiter_and_does_not_chase_takes() {
    let script = Script::default();
    let pool = script.builder().max_size(1).min_idle(1).build();
    let (maintain, waiter) = (pending(pool.maintain()), pending(pool.take()));
    assert_eq!(script.finish(pool.maintain(), &[]), Ok(0));
    assert_eq!(script.finish(maintain, &[Pass]), Ok(1));
    assert_eq!(script.finish(waiter, &[Pass]).unwrap().id, 0);

    let pool = script.builder().min_idle(2).build();
    let mut maintain = Box::pin(pool.maintain());
    assert!(script.answer(&mut maintain, &[Pass]).is_pending());
    let _held = script.hold(&pool, 1);
    assert_eq!(script.finish(maintain, &[Pass]), Ok(2));
}

#[test]
fn calls_of_maintain_that_overlap_make_one_spare_each_at_most() {
    let script = Script::default();
    let pool = script.builder().min_idle(10).build();
    let [first, second] = [(); 2].map(|()| pending(pool.maintain()));
    assert_eq!(script.finish(first, &[Pass; 10]), Ok(10));
    assert_eq!(script.finish(second, &[Pass]), Ok(1));
}

#[test]
fn maintain_reports_a_close() {
    let script = Script::default();
    let pool = script.builder().min_idle(2).build();
    let maintain = pending(pool.maintain());
    pool.close();
    assert_eq!(script.finish(maintain, &[Pass]), Err(TakeError::Closed));
    assert_eq!(script.finish(pool.maintain(), &[]), Err(TakeError::Closed));
    script.audit(&pool);
}

#[test]
fn idle_timeout_shrinks_to_min_idle_and_makes_nothing_anew() {
    for (timeout, left) in [(Duration::ZERO, 2), (3600 * SECOND, 800)] {
        let script = Script::default();
        let pool = script.builder().min_idle(2).idle_timeout(timeout).manual_sweep().build();
        let mut held = script.hold(&pool, 800);
        while !held.is_empty() {
            on_dead_thread(|| held.truncate(held.len() - 8));
        }
        (0..4).for_each(|_| assert_eq!(script.finish(pool.maintain(), &[]), Ok(0)));
        assert_eq!((pool.stats().idle, script.census.alive()), (left, left));
    }
}

#[test]
fn an_object_past_max_lifetime_is_replaced_unchecked() {
    let lifetimes =
        [(Duration::ZERO, "create0 create1 create2"), (3600 * SECOND, "create0 check0")];
    for (lifetime, calls) in lifetimes {
        let script = Script::default();
        let pool =
            script.builder().max_size(1).min_idle(1).max_lifetime(lifetime).manual_sweep().build();
        (0..2).for_each(|_| drop(script.finish(pool.take(), &[Pass]).unwrap()));
        script.finish(pool.maintain(), if lifetime.is_zero() { &[Pass] } else { &[] }).unwrap();
        assert_eq!((script.calls.take().as_str(), script.census.peak()), (calls, 1));
    }
}

#[test]
fn retain_tests_only_idle_objects() {
    let script = Script::default();
    let pool = script.pool(4);
    let mut held = script.hold(&pool, 4);
    held.truncate(1);
    assert_eq!(pool.retain(|object| object.id == 2), 2);
    assert_eq!((pool.stats().in_use, script.finish(pool.take(), &[Pass]).unwrap().id), (1, 2));
}
