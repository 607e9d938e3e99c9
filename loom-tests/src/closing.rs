//! Closing and dropping a pool.

use crate::caps::Sole;
use crate::harness::{Mode, in_both_modes, model, spawn, stock};
use loom::cell::UnsafeCell;
use loom::thread;
use magpool::{Pool, Pooled, TakeError};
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
        assert_eq!((pool.try_take().err(), census.alive()), (Some(TakeError::Closed), 0));
    });
}

#[test]
fn drained_against_a_close_and_the_last_return() {
    in_both_modes(2, |census, mode| {
        let pool = census.pool();
        stock(&pool, 1, mode);
        let mut held = pool.take();
        let alive = census.clone();
        let closer = spawn(&pool, move |pool| {
            pool.close();
            assert!(pool.wait_drained(Duration::MAX));
            alive.alive()
        });
        held.work();
        drop(held);
        assert_eq!(closer.join().unwrap(), 0);
    });
}

#[test]
fn drained_against_a_close_and_a_creation() {
    model(2, |census| {
        let pool = census.pool();
        let closer = spawn(&pool, |pool| pool.close());
        let taker = spawn(&pool, |pool| pool.try_take().map(Pooled::discard));
        loom::future::block_on(pool.drained());
        let created = census.created();
        assert_eq!((pool.is_closed(), census.alive()), (true, 0));
        assert_eq!(usize::from(taker.join().unwrap().is_ok()), created);
        closer.join().unwrap();
    });
}

#[test]
fn a_destruction_happens_before_drained() {
    model(3, |_| {
        let port = std::sync::Arc::new(Sole(UnsafeCell::new(())));
        let close = port.clone();
        let pool = Pool::builder(|| (), |()| ()).on_destroy(move |()| close.0.with_mut(|_| ()));
        let pool = pool.build();
        let held = pool.take_owned();
        pool.close();
        let returner = thread::spawn(move || drop(held));
        assert!(pool.wait_drained(Duration::MAX));
        port.0.with_mut(|_| ());
        returner.join().unwrap();
    });
}

#[test]
fn into_handle_against_close() {
    model(3, |census| {
        let pool = census.pool();
        let held = pool.take();
        let closer = spawn(&pool, |pool| pool.close());
        let handle = Pooled::into_handle(held);
        closer.join().unwrap();
        assert_eq!((pool.contains(handle), census.alive()), (false, 0));
    });
}

/// This time the object has a slot already, so no lock orders the two.
#[test]
fn a_second_handle_against_close() {
    model(3, |census| {
        let pool = census.pool();
        pool.release(Pooled::into_handle(pool.take())).unwrap();
        let held = pool.take();
        let closer = spawn(&pool, |pool| pool.close());
        let handle = Pooled::into_handle(held);
        closer.join().unwrap();
        assert_eq!((pool.contains(handle), census.alive()), (false, 0));
    });
}

/// A pool with no cap counts an object's end with no lock, until the close.
#[test]
fn an_unlocked_destruction_happens_before_the_drain() {
    model(3, |_| {
        let port = std::sync::Arc::new(Sole(UnsafeCell::new(())));
        let closed = port.clone();
        let pool = Pool::builder(|| (), |()| ()).on_destroy(move |()| closed.0.with_mut(|_| ()));
        let pool = pool.build();
        let held = pool.take_owned();
        let worker = thread::spawn(move || magpool::OwnedPooled::discard(held));
        pool.close();
        assert!(pool.wait_drained(Duration::MAX));
        port.0.with_mut(|_| ());
        worker.join().unwrap();
    });
}
