//! Resizing and prewarming a pool that is in use.

use crate::common::*;
use magpool::{Pool, Pooled, ResizeError, TakeError};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Waker};

#[test]
fn a_refused_resize_changes_nothing() {
    let uncapped = Pool::<String>::default();
    assert_eq!((uncapped.set_max_size(3), uncapped.max_size()), (Err(ResizeError::Uncapped), None));
    let capped = Census::default().builder().max_size(usize::MAX).prewarm(2).build();
    assert_eq!(capped.set_max_size(0), Err(ResizeError::Zero));
    assert_eq!((capped.max_size(), capped.stats().idle), (Some(usize::MAX), 2));
}

#[test]
fn growing_serves_as_many_waiters_as_it_has_room_for() {
    let pool = Census::default().builder().max_size(1).build();
    let _held = pool.take();
    let mut waiters = [(); 3].map(|()| pending(pool.take_async()));
    pool.set_max_size(3).unwrap();
    let polled = waiters.each_mut().map(poll);
    assert_eq!(polled.each_ref().map(|result| result.is_ready()), [true, true, false]);
}

#[test]
fn shrinking_destroys_the_idle_surplus_now_and_the_rest_as_it_returns() {
    let census = Census::default();
    let pool = census.builder().max_size(400).build();
    let mut held: Vec<_> = (0..4).map(|_| pool.take()).collect();
    warm(&pool);
    with_parked_thread(
        || (burst(&pool, 300), warm(&pool)).0,
        || {
            pool.set_max_size(100).unwrap();
            assert_eq!(census.alive(), 100);
            pool.set_max_size(2).unwrap();
            assert_eq!(census.alive(), 4);
        },
    );
    let (created, mut waiter) = (census.created(), pending(pool.take_async()));
    Pooled::discard(held.remove(0));
    drop(held.remove(0));
    assert!(poll(&mut waiter).is_pending() && pool.prewarm(9) == Ok(0));
    drop(held);
    assert!(ready(&mut waiter).is_ok());
    assert_eq!((census.created(), pool.stats().idle), (created, 2));
}

#[test]
fn growing_again_reprieves_the_surplus() {
    let pool = Census::default().builder().max_size(3).build();
    let held = [(); 3].map(|()| pool.take());
    pool.set_max_size(1).unwrap();
    pool.set_max_size(usize::MAX).unwrap();
    drop(held);
    assert_eq!(pool.stats().idle, 3);
}

#[test]
fn prewarm_stops_at_either_cap() {
    let census = Census::default();
    let pool = census.builder().max_size(10).max_idle(6).build();
    assert_eq!([4, 4, 2, usize::MAX].map(|idle| pool.prewarm(idle).unwrap()), [4, 0, 0, 2]);
    let _held = [(); 6].map(|()| pool.take());
    assert_eq!((pool.prewarm(usize::MAX), census.created()), (Ok(4), 10));
    pool.close();
    assert_eq!(pool.prewarm(1), Err(TakeError::Closed));
}

#[test]
fn a_prewarm_that_fails_keeps_what_it_made() {
    let calls = AtomicUsize::new(0);
    let create = move || if calls.fetch_add(1, SeqCst) == 2 { Err("down") } else { Ok(()) };
    let pool = Pool::fallible_builder(create, |()| ()).max_size(5).try_build().unwrap();
    assert_eq!(pool.prewarm(5), Err(TakeError::Create("down")));
    assert_eq!(pool.prewarm(5), Ok(3));
}

#[test]
fn prewarmed_objects_are_validated_and_not_reset() {
    let next = AtomicUsize::new(0);
    let builder = Pool::builder(move || next.fetch_add(1, SeqCst), |number| *number = 100);
    let pool = builder.lazy_reset().validate(|number| *number == 2).prewarm(2).build();
    assert_eq!(pool.prewarm(4), Ok(2));
    let survivors: Vec<_> = std::iter::from_fn(|| pool.take_idle()).map(Pooled::detach).collect();
    assert_eq!((survivors, pool.stats().destroyed), (vec![2], 3));
}

#[test]
fn the_new_room_is_there_before_any_waiter_wakes() {
    let (pool, log) = (Arc::new(Census::default().builder().max_size(1).build()), Log::default());
    let (theirs, their_log, _held) = (pool.clone(), log.clone(), pool.take());
    let try_take = move || their_log.push(theirs.try_take().is_ok().to_string());
    let waker = Waker::from(Arc::new(OnWake(try_take)));
    let mut waiters = [(); 2].map(|()| Box::pin(pool.take_async()));
    for waiter in &mut waiters {
        assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    }
    pool.set_max_size(100).unwrap();
    assert_eq!(log.take(), "true true");
}
