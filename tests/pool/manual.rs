//! Waiting in a pool with no factory.

use crate::common::*;
use magpool::{Entry, NoFactory, Pool, PoolBuilder, Pooled, TakeError};
use std::thread;
use std::time::Duration;

fn manual() -> PoolBuilder<u8, NoFactory> {
    Pool::manual_builder(|_| ())
}

#[test]
fn waiters_fail_only_when_the_last_object_has_gone() {
    let pool = manual().max_size(3).build();
    let [first, second, third] = [1, 2, 3].map(|number| pool.attach(number).unwrap());
    let mut waiters = [(); 3].map(|()| pending(pool.take_async()));
    Pooled::discard(first);
    Pooled::detach(second);
    assert!(waiters.iter_mut().all(|waiter| poll(waiter).is_pending()));

    drop(third);
    Pooled::discard(ready(&mut waiters[0]).unwrap());
    for waiter in &mut waiters[1..] {
        assert_eq!(ready(waiter).unwrap_err(), TakeError::Create(NoFactory));
    }
}

#[test]
fn waiters_leave_spare_capacity_to_those_that_can_fill_it() {
    let pool = manual().max_size(2).build();
    let [broken, _held] = [1, 2].map(|number| pool.attach(number).unwrap());
    let (mut take, mut entry) = (pending(pool.take_async()), pending(pool.entry_async()));
    Pooled::discard(broken);
    assert!(matches!(ready(&mut entry), Ok(Entry::Vacant(_))));
    drop(pool.attach(3).unwrap());
    assert_eq!(*ready(&mut take).unwrap(), 3);
}

#[test]
fn idle_takes_wait_in_order_whatever_the_cap() {
    for builder in [manual(), manual().max_size(1), manual().max_size(9)] {
        let pool = builder.build();
        assert_eq!(pool.take_idle_timeout(Duration::ZERO).unwrap_err(), TakeError::TimedOut);
        let mut first = pending(pool.take_idle_async());
        thread::scope(|scope| {
            let second = scope.spawn(|| pool.take_idle_timeout(Duration::MAX).map(Pooled::detach));
            wait_until(|| pool.stats().waiting == 2);
            drop(pool.attach(7).unwrap());
            *ready(&mut first).unwrap() += 1;
            assert_eq!(second.join().unwrap(), Ok(8));
        });
        let mut last = pending(pool.take_idle_async());
        pool.close();
        assert_eq!(ready(&mut last).unwrap_err(), TakeError::Closed);
    }
}

#[test]
fn an_idle_take_keeps_its_turn_when_its_object_fails() {
    let pool = manual().validate(|number| *number != 0).build();
    let [mut first, mut second] = [(); 2].map(|()| pending(pool.take_idle_async()));
    drop(pool.attach(0));
    assert!(poll(&mut first).is_pending());
    drop(pool.attach(1));
    assert!(poll(&mut second).is_pending());
    assert_eq!(*ready(&mut first).unwrap(), 1);
    assert_eq!(pool.stats().waits, 2);
}

#[test]
fn take_or_else_makes_an_object_only_if_none_is_idle_and_never_waits() {
    let pool = Pool::builder(|| 0, |_| ()).max_size(2).on_take(|takes| *takes += 1).build();
    drop(pool.take_or_else(|| 10));
    let held = [pool.take_or_else(|| boom()).unwrap(), pool.take_or_else(|| 20).unwrap()];
    assert_eq!((*held[0], *held[1], pool.stats().created), (12, 21, 2));
    assert_eq!(pool.take_or_else(|| boom()).unwrap_err(), TakeError::Exhausted);
    pool.close();
    assert_eq!(pool.take_or_else(|| boom()).unwrap_err(), TakeError::Closed);
}

#[test]
fn take_or_else_needs_no_factory_and_frees_its_place_after_a_panic() {
    let manual = Pool::manual_builder(|_| ()).max_size(1).build();
    assert!(booms(|| manual.take_or_else(|| boom())));
    assert_eq!(*manual.take_or_else(|| 1).unwrap(), 1);
    let failing = Pool::fallible_builder(|| Err("down"), |_| ()).try_build().unwrap();
    assert_eq!(*failing.take_or_else(|| 2).unwrap(), 2);
}
