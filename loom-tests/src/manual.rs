//! Waiting in a pool with no factory. A lost wake-up fails a model as a deadlock.

use crate::harness::{Object, model, poll, spawn};
use loom::sync::Arc;
use loom::thread;
use magpool::{NoFactory, Pool, Pooled, TakeError};
use std::task::Poll;
use std::time::Duration;

#[test]
fn an_attach_against_a_new_waiter_with_no_cap() {
    model(3, |census| {
        let pool = Arc::new(Pool::manual_builder(Object::clean).build());
        let waiter = spawn(&pool, |pool| pool.take_idle_timeout(Duration::MAX).unwrap().work());
        pool.attach(census.object()).unwrap().work();
        waiter.join().unwrap();
        assert_eq!(pool.stats().idle, 1);
    });
}

/// The waiter has no use for the capacity, and must not keep it from the attach.
#[test]
fn a_replacement_against_a_new_waiter() {
    model(2, |census| {
        let pool = Arc::new(Pool::manual_builder(Object::clean).max_size(1).build());
        let broken = pool.attach(census.object()).unwrap();
        let waiter = spawn(&pool, |pool| pool.take_idle_timeout(Duration::MAX).unwrap().work());
        Pooled::discard(broken);
        drop(pool.attach(census.object()).unwrap());
        waiter.join().unwrap();
    });
}

#[test]
fn a_waiter_fails_only_once_the_last_object_has_gone() {
    for discard in [true, false] {
        model(3, move |census| {
            let pool = Pool::manual_builder(Object::clean).max_size(2).build();
            let [ours, theirs] = [(); 2].map(|()| pool.attach(census.object()).unwrap());
            let theirs = Pooled::into_owned(theirs);
            let mut waiter = Box::pin(pool.take_async());
            assert!(poll(&mut waiter).is_pending());
            let discarder = thread::spawn(move || magpool::OwnedPooled::discard(theirs));
            if discard {
                Pooled::discard(ours)
            } else {
                drop(ours)
            }
            discarder.join().unwrap();
            let Poll::Ready(result) = poll(&mut waiter) else { panic!("the waiter was left") };
            assert_eq!(result.err(), discard.then_some(TakeError::Create(NoFactory)));
        });
    }
}

// Promise: `max_size` is exact.
#[test]
fn a_take_that_cannot_use_its_failed_objects_place_frees_it_first() {
    model(2, |_| {
        let builder =
            Pool::manual_builder(|_| ()).max_size(2).validate(|is_good: &mut bool| *is_good);
        let pool = Arc::new(builder.build());
        drop(pool.attach(false).unwrap());
        let held = pool.attach(true).unwrap();
        let worker = spawn(&pool, |pool| drop(pool.take_idle_timeout(Duration::MAX).unwrap()));
        drop(held);
        drop(pool.take_or_else(|| true).expect("exhausted although a place was free"));
        worker.join().unwrap();
    });
}
