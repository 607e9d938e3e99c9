//! `overtaking`.

use crate::common::*;
use magpool::{Pool, Pooled, TakeError};
use std::thread;
use std::time::Duration;

fn single(patience: Duration) -> Pool<Object> {
    Census::default().builder().max_size(1).overtaking(patience).build()
}

#[test]
fn a_new_take_passes_waiters_that_keep_their_order() {
    let frees: [fn(Pooled<'_, Object>); 2] = [|held| drop(held), |held| Pooled::discard(held)];
    for free in frees {
        let pool = single(Duration::MAX);
        let held = pool.take();
        let [mut first, mut second] = [(); 2].map(|()| pending(pool.take_async()));
        free(held);
        let passing = pool.try_take().unwrap();
        assert!(poll(&mut first).is_pending());
        drop(passing);
        assert!(poll(&mut second).is_pending());
        drop(ready(&mut first).unwrap());
        assert!(ready(&mut second).is_ok());
        assert_eq!(pool.stats().waits, 2);
    }
}

#[test]
fn nothing_passes_a_waiter_that_has_waited_long_enough() {
    for patience in [Duration::ZERO, Duration::from_millis(2)] {
        let pool = single(patience);
        let held = pool.take();
        let mut waiter = pending(pool.take_async());
        thread::sleep(patience);
        drop(held);
        assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
        assert_eq!(pool.take_timeout(Duration::ZERO).unwrap_err(), TakeError::TimedOut);
        assert!(ready(&mut waiter).is_ok());
    }
}

/// The others never stop taking until each has had its turns.
#[test]
fn no_thread_starves() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    const THREADS: usize = 12;
    let (pool, content) = (single(Duration::from_micros(100)), AtomicUsize::new(0));
    on_threads(THREADS, |_| {
        for turn in (0..).take_while(|_| content.load(SeqCst) < THREADS) {
            let mut held = pool.take();
            held.work();
            content.fetch_add(usize::from(turn == 50), SeqCst);
            thread::yield_now();
        }
    });
    assert_eq!((pool.stats().created, pool.stats().idle), (1, 1));
}

#[test]
fn no_waiter_is_sent_back_to_wait_beside_spare_capacity() {
    let pool = Pool::manual_builder(|_| ()).max_size(2).overtaking(Duration::MAX).build();
    let [first, second] = [1, 2].map(|number| pool.attach(number).unwrap());
    let mut entry = pending(pool.entry_async());
    drop(first);
    Pooled::discard(second);
    let _idle = pool.take_idle_timeout(Duration::ZERO);
    assert!(ready(&mut entry).is_ok());
}

/// Whether `take` gets the only object, just after that has been served to a task.
fn passes(pool: &Pool<Object>, waited: Duration, take: impl Fn(&Pool<Object>) -> bool) -> bool {
    let held = pool.take();
    let mut waiter = pending(pool.take_async());
    thread::sleep(waited);
    drop(held);
    let has_passed = take(pool);
    assert!(ready(&mut waiter).is_ok());
    has_passed
}

// Promise: Waiters are served in order of arrival, and none starves.
#[test]
fn by_default_only_a_take_that_would_sleep_passes_and_only_for_a_millisecond() {
    let (pool, millisecond) = (Census::default().builder().max_size(1).build(), SECOND / 1000);
    let sleeper = |pool: &Pool<Object>| pool.take_timeout(millisecond).is_ok();
    // A try is too late if this thread loses its core.
    wait_until(|| passes(&pool, Duration::ZERO, sleeper));
    for _ in 0..20 {
        assert!(!passes(&pool, millisecond, sleeper));
        assert!(!passes(&single(Duration::ZERO), Duration::ZERO, sleeper));
        assert!(!passes(&pool, Duration::ZERO, |pool| pool.try_take().is_ok()));
        assert!(!passes(&pool, Duration::ZERO, |pool| pool.take_timeout(Duration::ZERO).is_ok()));
        let task = |pool: &Pool<Object>| poll(&mut Box::pin(pool.take_async())).is_ready();
        assert!(!passes(&pool, Duration::ZERO, task));
    }
}

/// In a convoy every take waits.
#[test]
fn one_exhaustion_starts_no_lasting_convoy() {
    const THREADS: usize = 64;
    const TAKES: usize = 5000;
    let pool = Census::default().builder().max_size(16).build();
    let all: Vec<_> = (0..16).map(|_| pool.take()).collect();
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (0..TAKES).for_each(|_| pool.take().work()));
        }
        wait_until(|| pool.stats().waiting == THREADS);
        drop(all);
    });
    let waits = pool.stats().waits as usize;
    assert!(waits < THREADS * TAKES / 4, "{waits} takes waited");
}

#[test]
fn a_passed_waiters_permit_begins_no_object_above_a_lowered_cap() {
    let census = Census::default();
    let pool = census.builder().max_size(1).overtaking(Duration::MAX).build();
    let _held = pool.take();
    let mut waiter = pending(pool.take_async());
    pool.set_max_size(2).unwrap();
    pool.set_max_size(1).unwrap();
    assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
    assert!(poll(&mut waiter).is_pending());
    assert_eq!(census.created(), 1);
}
