//! Closing and dropping a pool.

use crate::harness::{Mode, in_both_modes, model, spawn, stock};
use loom::thread;
use magpool::TakeError;
use std::time::Duration;

#[test]
fn owned_return_against_the_pools_drop() {
    in_both_modes(3, |census, mode| {
        let pool = census.builder().build();
        stock(&pool, 1, mode);
        let mut held = pool.take_owned();
        let dropper = thread::spawn(move || drop(pool));
        held.work();
        drop(held);
        dropper.join().unwrap();
    });
}

#[test]
fn owned_overflow_against_the_pools_drop() {
    in_both_modes(2, |census, mode| {
        let pool = census.builder().build();
        let held = pool.take_owned();
        stock(&pool, 2, mode);
        let dropper = thread::spawn(move || drop(pool));
        drop(held);
        dropper.join().unwrap();
    });
}

/// The late return drains the pool, and so can be what destroys the other one's object.
#[test]
fn two_owned_returns_against_the_pools_drop() {
    model(1, |census| {
        let pool = census.builder().build();
        stock(&pool, 2, Mode::Private);
        let (ours, theirs) = (pool.take_owned(), pool.take_owned());
        let threads = [thread::spawn(move || drop(pool)), thread::spawn(move || drop(theirs))];
        drop(ours);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn close_against_a_waiter_and_a_return() {
    model(2, |census| {
        let pool = census.capped(1);
        let held = pool.take();
        let waiter = spawn(&pool, |pool| pool.take_timeout(Duration::MAX).err());
        let closer = spawn(&pool, |pool| pool.close());
        drop(held);
        assert!(matches!(waiter.join().unwrap(), None | Some(TakeError::Closed)));
        closer.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}

/// An uncapped pool's borrowed returns have no fence, so only the end of a spell sees the close.
#[test]
fn close_against_turning_private() {
    model(2, |census| {
        let pool = census.pool();
        stock(&pool, 1, Mode::Shared);
        let closer = spawn(&pool, |pool| pool.close());
        for _ in 0..3 {
            drop(pool.try_take());
        }
        closer.join().unwrap();
        assert_eq!(pool.try_take().err(), Some(TakeError::Closed));
    });
}
