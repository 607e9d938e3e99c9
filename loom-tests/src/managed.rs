//! A managed take against `close`, `set_max_size` and other takes.

use crate::harness::{Census, Object, model, poll};
use loom::future::block_on;
use loom::thread::{self, JoinHandle};
use magpool::{Managed, ManagedPool, Manager, TakeError};
use std::convert::Infallible;
use std::future;

/// What its checks do with a dirty object.
#[derive(Clone, Copy)]
enum Check {
    Cleans,
    Fails,
    Hangs,
}

struct Maker(Census, Check);

impl Manager for Maker {
    type Object = Object;
    type Error = Infallible;

    async fn create(&self) -> Result<Object, Infallible> {
        Ok(self.0.object())
    }

    async fn check(&self, object: &mut Object) -> bool {
        match self.1 {
            _ if object.dirt() == 0 => {}
            Check::Cleans => object.clean(),
            Check::Fails => return false,
            Check::Hangs => future::pending().await,
        }
        true
    }
}

type Pool = ManagedPool<Maker>;

fn pool(census: &Census, check: Check, max_size: usize) -> Pool {
    ManagedPool::builder(Maker(census.clone(), check)).max_size(max_size).min_idle(1).build()
}

fn take(pool: &Pool) -> Result<Managed<Maker>, TakeError> {
    block_on(pool.take())
}

/// Takes an object, and returns it dirty.
fn cycle(pool: &Pool) -> Result<(), TakeError> {
    take(pool).map(|mut held| held.work())
}

fn spawn<R: 'static>(pool: &Pool, f: impl FnOnce(&Pool) -> R + 'static) -> JoinHandle<R> {
    let pool = pool.clone();
    thread::spawn(move || f(&pool))
}

#[test]
fn a_take_against_close() {
    for (idle, check) in [(false, Check::Cleans), (true, Check::Cleans), (true, Check::Fails)] {
        model(3, move |census| {
            let pool = pool(census, check, 1);
            if idle {
                cycle(&pool).unwrap();
            }
            let taker = spawn(&pool, cycle);
            pool.close();
            block_on(pool.drained());
            let created = census.created();
            assert_eq!(census.alive(), 0);
            assert!(matches!(taker.join().unwrap(), Ok(()) | Err(TakeError::Closed)));
            assert_eq!(census.created(), created, "an object was made after the pool had drained");
        });
    }
}

#[test]
fn maintain_against_close() {
    model(3, |census| {
        let pool = pool(census, Check::Cleans, 1);
        let closer = spawn(&pool, Pool::close);
        assert!(matches!(block_on(pool.maintain()), Ok(1) | Err(TakeError::Closed)));
        closer.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn a_take_against_growing() {
    model(3, |census| {
        let pool = pool(census, Check::Cleans, 1);
        let _held = take(&pool).unwrap();
        let taker = spawn(&pool, cycle);
        pool.set_max_size(2).unwrap();
        taker.join().unwrap().unwrap();
        assert_eq!(census.created(), 2);
    });
}

/// The take makes an object if it is ahead of the shrink, and otherwise waits for the return.
#[test]
fn a_failed_check_against_shrinking_and_a_return() {
    model(2, |census| {
        let pool = pool(census, Check::Fails, 2);
        let held = take(&pool).unwrap();
        cycle(&pool).unwrap();
        let taker = spawn(&pool, cycle);
        pool.set_max_size(1).unwrap();
        drop(held);
        taker.join().unwrap().unwrap();
        assert_eq!((census.peak(), census.alive(), pool.stats().idle), (2, 1, 1));
    });
}

#[test]
fn a_failed_check_keeps_its_turn_in_a_shrinking_pool() {
    model(3, |census| {
        let pool = pool(census, Check::Fails, 2);
        let [mut failing, other] = [(); 2].map(|()| take(&pool).unwrap());
        let [mut first, mut second] = [(); 2].map(|()| Box::pin(pool.take()));
        assert!(poll(&mut first).is_pending() && poll(&mut second).is_pending());
        failing.work();
        drop(failing);
        pool.set_max_size(1).unwrap();

        let discarder = thread::spawn(move || Managed::discard(other));
        let held = block_on(first).unwrap();
        discarder.join().unwrap();
        assert!(poll(&mut second).is_pending());
        drop(held);
        assert!(poll(&mut second).is_ready());
    });
}

#[test]
fn a_cancelled_check_against_a_new_waiter() {
    model(3, |census| {
        let pool = pool(census, Check::Hangs, 1);
        cycle(&pool).unwrap();
        let mut hung = Box::pin(pool.take());
        assert!(poll(&mut hung).is_pending());
        let waiter = spawn(&pool, cycle);
        drop(hung);
        waiter.join().unwrap().unwrap();
        assert_eq!((census.created(), census.peak()), (2, 1));
    });
}
