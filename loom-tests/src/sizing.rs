//! Resizing and prewarming a pool that is in use.

use crate::harness::{cycle, in_both_modes, model, poll, spawn, stock};
use loom::thread;
use magpool::{OwnedPooled, Pooled, TakeError};

#[test]
fn growing_against_a_new_waiter() {
    model(3, |census| {
        let pool = census.capped(1);
        let _held = pool.take();
        let waiter = spawn(&pool, |pool| Pooled::discard(pool.take()));
        pool.set_max_size(2).unwrap();
        waiter.join().unwrap();
        assert_eq!(census.peak(), 2);
    });
}

#[test]
fn shrinking_against_a_return() {
    in_both_modes(2, |census, mode| {
        let pool = census.capped(2);
        stock(&pool, 2, mode);
        let [_kept, returned] = [(); 2].map(|()| pool.take());
        let shrinker = spawn(&pool, |pool| pool.set_max_size(1));
        drop(returned);
        shrinker.join().unwrap().unwrap();
        assert_eq!(census.alive(), 1);
    });
}

/// Exactly one of the two must be destroyed, and the other go to the waiter.
#[test]
fn two_returns_to_a_shrinking_pool() {
    model(3, |census| {
        let pool = census.capped(2);
        let [ours, theirs] = [(); 2].map(|()| pool.take_owned());
        let mut waiter = Box::pin(pool.take_async());
        assert!(poll(&mut waiter).is_pending());
        pool.set_max_size(1).unwrap();
        let returner = thread::spawn(move || drop(theirs));
        drop(ours);
        returner.join().unwrap();
        assert!(poll(&mut waiter).is_ready());
        assert_eq!((census.created(), census.alive()), (2, 1));
    });
}

#[test]
fn shrinking_against_a_creation() {
    model(3, |census| {
        let pool = census.capped(2);
        let _held = pool.take();
        let taker = spawn(&pool, |pool| drop(pool.try_take()));
        pool.set_max_size(1).unwrap();
        taker.join().unwrap();
        assert_eq!((census.alive(), pool.try_take().err()), (1, Some(TakeError::Exhausted)));
    });
}

#[test]
fn shrinking_against_growing() {
    model(2, |census| {
        let pool = census.capped(2);
        let _held = pool.take();
        cycle(&pool);
        let shrinker = spawn(&pool, |pool| pool.set_max_size(1));
        pool.set_max_size(3).unwrap();
        shrinker.join().unwrap().unwrap();
        let more: Vec<_> = std::iter::from_fn(|| pool.try_take().ok()).collect();
        assert_eq!(Some(1 + more.len()), pool.max_size());
    });
}

#[test]
fn prewarm_against_a_waiter() {
    model(2, |census| {
        let pool = census.capped(1);
        let waiter = spawn(&pool, cycle);
        pool.prewarm(1).unwrap();
        waiter.join().unwrap();
        assert_eq!(census.created(), 1);
        census.assert_all_idle(&pool);
    });
}

#[test]
fn prewarm_against_close() {
    model(3, |census| {
        let pool = census.pool();
        let closer = spawn(&pool, |pool| pool.close());
        assert!(matches!(pool.prewarm(1), Ok(1) | Err(TakeError::Closed)));
        closer.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}

/// The discard ends the surplus, and may be slow to say so.
#[test]
fn a_discard_from_a_shrinking_pool_against_a_return_and_a_take() {
    model(3, |census| {
        let pool = census.capped(2);
        let [ours, theirs] = [(); 2].map(|()| pool.take_owned());
        pool.set_max_size(1).unwrap();
        let discarder = thread::spawn(move || OwnedPooled::discard(theirs));
        drop(ours);
        cycle(&pool);
        discarder.join().unwrap();
        census.assert_all_idle(&pool);
    });
}
