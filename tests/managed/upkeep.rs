//! Settings, `maintain` and `retain`.

use crate::common::{SECOND, booms, on_dead_thread, pending};
use crate::script::Answer::{Fail, Panic, Pass};
use crate::script::{Refused, Script};
use magpool::{ManagedPoolBuilder, ResizeError, TakeError};
use std::time::{Duration, Instant};

#[test]
fn bad_settings_are_named() {
    let builder = || Script::default().builder();
    let error = |max| builder().min_idle(3).max_size(max).try_build().unwrap_err().to_string();
    assert_eq!(error(0), "max_size(0) allows no object at all");
    assert_eq!(error(2), "min_idle(3) is above max_size(2)");
    assert_eq!(builder().max_size(3).min_idle(3).build().set_max_size(0), Err(ResizeError::Zero));

    let zero = |builder: ManagedPoolBuilder<Script>| builder.try_build().unwrap_err().to_string();
    assert!(zero(builder().create_timeout(Duration::ZERO)).starts_with("create_timeout(0)"));
    assert!(zero(builder().check_timeout(Duration::ZERO)).starts_with("check_timeout(0)"));
}

#[test]
fn the_default_cap_gives_way_to_min_idle_and_can_be_lifted() {
    let builder = || Script::default().builder();
    let caps = [builder(), builder().min_idle(20), builder().max_size(usize::MAX)];
    assert_eq!(caps.map(|builder| builder.build().max_size()), [Some(16), Some(20), None]);

    let pool = builder().max_size(usize::MAX).build();
    drop(pool.manager().hold(&pool, 100));
    assert_eq!((pool.set_max_size(1), pool.stats().size), (Ok(()), 1));
}

#[test]
fn by_default_an_object_goes_after_ten_idle_minutes() {
    let script = Script::default();
    let (pool, start) = (script.builder().build(), Instant::now());
    drop(script.hold(&pool, 3));
    assert_eq!([0, 599, 1200].map(|seconds| pool.sweep_at(start + seconds * SECOND)), [0, 0, 3]);
    assert_eq!(pool.stats().expired, 3);
}

#[test]
fn lifetimes_are_spread_over_their_last_tenth() {
    let script = Script::default();
    let pool = script.builder().max_size(200).max_lifetime(100_000 * SECOND);
    let (pool, start) = (pool.idle_timeout(Duration::MAX).build(), Instant::now());
    drop(script.hold(&pool, 200));
    let gone = [89_999, 95_000, 100_100].map(|seconds| pool.sweep_at(start + seconds * SECOND));
    assert!(matches!(gone, [0, 40..160, _]) && pool.stats().size == 0, "{gone:?}");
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
fn maintain_keeps_what_it_made_beside_a_failure_a_panic_or_a_cancel() {
    for ending in [Some(Fail), Some(Panic), None] {
        let script = Script::default();
        let pool = script.builder().max_size(3).min_idle(3).build();
        let mut maintain = pending(pool.maintain());
        assert_eq!(script.open(), [0, 1, 2], "they run side by side");
        match ending {
            Some(Fail) => {
                let ended = script.finish(&mut maintain, &[Pass, Fail, Pass]);
                assert_eq!((ended, pool.stats().idle), (Err(TakeError::Create(Refused)), 2));
            }
            Some(_) => assert!(booms(|| script.answer(&mut maintain, &[Pass, Panic]))),
            None => assert!(script.answer(&mut maintain, &[Pass]).is_pending()),
        }
        drop(maintain);
        assert_eq!(script.census.alive(), if ending.is_some() { 2 } else { 3 });
        script.audit(&pool);
    }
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
fn calls_of_maintain_that_overlap_share_the_work() {
    let script = Script::default();
    let pool = script.builder().max_size(64).min_idle(10).build();
    let first = pending(pool.maintain());
    assert_eq!(script.finish(pool.maintain(), &[]), Ok(0));
    drop(first);
    assert_eq!(script.finish(pool.maintain(), &[Pass; 10]), Ok(10));
    assert_eq!(script.census.created(), 10);
}

#[test]
fn maintain_reports_a_close() {
    let script = Script::default();
    let pool = script.builder().min_idle(2).build();
    let maintain = pending(pool.maintain());
    pool.close();
    assert_eq!(script.finish(maintain, &[]), Err(TakeError::Closed));
    assert_eq!(script.finish(pool.maintain(), &[]), Err(TakeError::Closed));
    script.audit(&pool);
}

#[test]
fn idle_timeout_shrinks_to_min_idle_and_makes_nothing_anew() {
    for (timeout, left) in [(Duration::ZERO, 2), (3600 * SECOND, 800)] {
        let script = Script::default();
        let pool = script.builder().max_size(800).min_idle(2);
        let pool = pool.idle_timeout(timeout).manual_sweep().build();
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

#[cfg(feature = "registry")]
#[test]
fn a_registry_trims_it_and_reports_it() {
    let (script, pools) = (Script::default(), magpool::Registry::new());
    let pool = pools.insert("database", script.pool(4)).unwrap();
    drop(script.hold(&pool, 4));
    assert_eq!((pools.trim(1), pools.stats().len(), pool.stats().idle), (3, 1, 1));
}
