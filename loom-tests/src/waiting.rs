//! Waiting at `max_size`. A lost wake-up fails a model as a deadlock.

use crate::harness::{Mode, cycle, in_both_modes, model, poll, spawn, stock};
use loom::sync::Arc;
use loom::thread;
use magpool::{Pooled, TakeError};
use std::task::Poll;
use std::time::Duration;

#[test]
fn return_against_a_new_waiter() {
    in_both_modes(3, |census, mode| {
        let pool = census.capped(1);
        stock(&pool, 1, mode);
        let mut held = pool.take();
        let waiter = spawn(&pool, cycle);
        held.work();
        drop(held);
        waiter.join().unwrap();
        assert_eq!(census.created(), 1);
    });
}

#[test]
fn first_return_against_a_new_waiter() {
    model(3, |census| {
        let pool = census.capped(1);
        let held = pool.take_owned();
        let returner = thread::spawn(move || drop(held));
        cycle(&pool);
        returner.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

/// The owner keeps going for whole countdowns, and must not turn private under a sleeping waiter.
#[test]
fn a_busy_owner_against_a_new_waiter() {
    model(1, |census| {
        let pool = census.capped(1);
        let waiter = spawn(&pool, |pool| Pooled::discard(pool.take()));
        for _ in 0..4 {
            cycle(&pool);
        }
        waiter.join().unwrap();
        assert_eq!(census.peak(), 1);
    });
}

/// The queue is empty once the waiter has been served, and its turn must still hold.
#[test]
fn a_served_waiters_failed_validation_against_a_newcomer() {
    model(2, |census| {
        let pool = Arc::new(census.builder().max_size(1).validate(|_| false).build());
        let held = pool.take();
        let mut waiter = Box::pin(pool.take_async());
        assert!(poll(&mut waiter).is_pending());
        drop(held);
        let newcomer = spawn(&pool, |pool| pool.try_take().err());
        let Poll::Ready(Ok(_turn)) = poll(&mut waiter) else { panic!("the waiter lost its turn") };
        assert_eq!(newcomer.join().unwrap(), Some(TakeError::Exhausted));
    });
}

#[test]
fn returns_serve_a_long_queue() {
    model(2, |census| {
        let pool = census.capped(1);
        stock(&pool, 1, Mode::Private);
        let mut held = pool.take();
        let mut queue: Vec<_> = (0..6).map(|_| Box::pin(pool.take_async())).collect();
        assert!(queue.iter_mut().all(|waiter| poll(waiter).is_pending()));
        let latecomer = spawn(&pool, cycle);
        for waiter in &mut queue {
            drop(held);
            let Poll::Ready(Ok(next)) = poll(waiter) else { panic!("a waiter was passed over") };
            held = next;
        }
        drop(held);
        latecomer.join().unwrap();
    });
}

#[test]
fn two_waiters_and_one_return() {
    model(1, |census| {
        let pool = census.capped(1);
        let held = pool.take();
        let waiters = [spawn(&pool, cycle), spawn(&pool, cycle)];
        drop(held);
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        assert_eq!(census.created(), 1);
        census.assert_all_idle(&pool);
    });
}

#[test]
fn two_returns_serve_two_waiters() {
    model(3, |census| {
        let pool = census.capped(2);
        let (first, second) = (pool.take_owned(), pool.take());
        let mut waiters = [Box::pin(pool.take_async()), Box::pin(pool.take_async())];
        assert!(poll(&mut waiters[0]).is_pending());
        let returner = thread::spawn(move || drop(first));
        assert!(poll(&mut waiters[1]).is_pending());
        Pooled::discard(second);
        returner.join().unwrap();
        let served = waiters.each_mut().map(poll);
        assert!(served.iter().all(|result| matches!(result, Poll::Ready(Ok(_)))));
    });
}

#[test]
fn a_later_take_does_not_overtake() {
    model(3, |census| {
        let pool = census.capped(1);
        let held = pool.take();
        let mut waiter = Box::pin(pool.take_async());
        assert!(poll(&mut waiter).is_pending());
        let later = spawn(&pool, |pool| pool.try_take().is_err() && pool.take_idle().is_none());
        drop(held);
        assert!(later.join().unwrap());
        assert!(poll(&mut waiter).is_ready());
    });
}

#[test]
fn cancel_against_hand_over() {
    model(3, |census| {
        let pool = census.capped(1);
        let held = pool.take_owned();
        let [mut cancelled, mut next] = [(); 2].map(|()| Box::pin(pool.take_async()));
        assert!(poll(&mut cancelled).is_pending() && poll(&mut next).is_pending());
        let returner = thread::spawn(move || drop(held));
        drop(cancelled);
        returner.join().unwrap();
        let Poll::Ready(Ok(mut object)) = poll(&mut next) else { panic!("the object was lost") };
        object.work();
    });
}

#[test]
fn timeout_against_hand_over() {
    model(3, |census| {
        let pool = census.capped(1);
        let held = pool.take();
        let waiter = spawn(&pool, |pool| pool.take_timeout(Duration::from_secs(1)).err());
        drop(held);
        assert!(matches!(waiter.join().unwrap(), None | Some(TakeError::TimedOut)));
        census.assert_all_idle(&pool);
    });
}

#[test]
fn discard_against_a_waiter() {
    model(3, |census| {
        let pool = census.capped(1);
        let held = pool.take();
        let waiter = spawn(&pool, cycle);
        Pooled::discard(held);
        waiter.join().unwrap();
        assert_eq!((census.created(), census.peak()), (2, 1));
    });
}

#[test]
fn retain_against_a_waiter() {
    in_both_modes(3, |census, mode| {
        let pool = census.capped(1);
        stock(&pool, 1, mode);
        let waiter = spawn(&pool, cycle);
        assert_eq!(pool.retain(|object| object.dirt() == 0), 0);
        waiter.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

/// The newcomer may take what the waiter has been given, and must then serve it in its turn.
#[test]
fn an_overtaken_waiter_is_served_later() {
    model(1, |census| {
        let pool = Arc::new(census.builder().max_size(1).overtaking(Duration::MAX).build());
        let held = pool.take();
        let waiter = spawn(&pool, cycle);
        drop(held);
        cycle(&pool);
        waiter.join().unwrap();
        assert_eq!(census.created(), 1);
        census.assert_all_idle(&pool);
    });
}

#[test]
fn overtaking_against_a_cancel() {
    model(3, |census| {
        let pool = Arc::new(census.builder().max_size(1).overtaking(Duration::MAX).build());
        let held = pool.take();
        let mut waiter = Box::pin(pool.take_async());
        assert!(poll(&mut waiter).is_pending());
        Pooled::discard(held);
        let newcomer = spawn(&pool, cycle);
        drop(waiter);
        newcomer.join().unwrap();
        assert_eq!((census.peak(), pool.stats().waiting), (1, 0));
        census.assert_all_idle(&pool);
    });
}
