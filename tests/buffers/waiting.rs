//! `max_bytes`.

use crate::common::{
    OnWake, SECOND, WARM, boom, booms, counting_waker, on_threads, pending, poll, ready,
    wait_until, with_parked_thread,
};
use crate::{KIB, burst, bytes};
use magpool::{Buffer, BufferPool, TakeError};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

fn capped(kib: usize) -> BufferPool {
    BufferPool::builder().max_bytes(kib * KIB).build()
}

// Promise: Idle buffers make room before a take waits.
#[test]
fn idle_buffers_of_other_sizes_and_threads_make_room() {
    let pool = capped(8);
    let first = || {
        (0..WARM).for_each(|_| burst(&pool, 4, KIB));
        pool.take(64).reserve_exact(3000);
    };
    with_parked_thread(first, || assert_eq!(pool.try_take(8 * KIB).unwrap().capacity(), 8 * KIB));
    assert_eq!((bytes(&pool), pool.stats().waits), ((8 * KIB, 8 * KIB), 0));
}

#[test]
fn a_take_that_cannot_be_served_frees_nothing() {
    let pool = capped(64);
    let held = pool.take(32 * KIB);
    burst(&pool, 16, KIB);
    assert_eq!(pool.try_take(48 * KIB).unwrap_err(), TakeError::Exhausted);
    assert_eq!(pool.take_timeout(48 * KIB, SECOND / 1000).unwrap_err(), TakeError::TimedOut);
    let returning = pool.take(KIB);
    let mut waiter = pending(pool.take_async(48 * KIB));
    drop(returning);
    assert_eq!((pool.idle_bytes(), pool.stats().created), (16 * KIB, 17));
    drop(held);
    assert!(ready(&mut waiter).is_ok());
}

#[test]
fn no_more_give_way_than_have_to() {
    let pool = capped(8);
    burst(&pool, 8, KIB);
    let _held = pool.take(2 * KIB);
    assert_eq!(bytes(&pool), (6 * KIB, 8 * KIB));
}

#[test]
fn a_size_that_is_out_of_use_gives_way_in_the_end() {
    let pool = capped(64);
    burst(&pool, 64, KIB);
    let round = || drop([2, 4, 8, 16, 32].map(|kib| pool.take(kib * KIB)));
    (0..50).for_each(|_| round());
    let created = pool.stats().created;
    (0..50).for_each(|_| round());
    assert_eq!(pool.stats().created, created);
}

// Promise: Idle buffers make room before a take waits.
#[test]
fn small_takes_do_not_pass_a_large_one() {
    let pool = capped(4);
    (0..WARM).for_each(|_| drop(pool.take(KIB)));
    let [first, second] = [KIB; 2].map(|len| pool.take(len));
    let mut large = pending(pool.take_async(4 * KIB));
    drop(first);
    for len in [0, KIB, 2 * KIB] {
        assert_eq!(pool.try_take(len).unwrap_err(), TakeError::Exhausted);
    }
    let mut small = pending(pool.take_async(100));
    assert_eq!(pool.stats().waiting, 2);

    drop(second);
    assert!(poll(&mut small).is_pending());
    drop(ready(&mut large).unwrap());
    assert_eq!(ready(&mut small).unwrap().capacity(), 128);
}

#[test]
fn a_buffer_that_will_do_goes_straight_to_the_oldest_waiter() {
    let pool = capped(4);
    let mut held = pool.take(4 * KIB);
    let address = held.as_ptr();
    held.push(1);
    let [mut first, mut second] = [3000, 4096].map(|len| pending(pool.take_async(len)));
    drop(held);
    assert!(poll(&mut second).is_pending());
    drop(ready(&mut first).unwrap());
    let last = ready(&mut second).unwrap();
    assert_eq!((last.len(), last.as_ptr(), pool.stats().created), (0, address, 1));
}

#[test]
fn each_way_of_freeing_bytes_wakes_all_that_fit_and_no_more() {
    let ways: [fn(Buffer); 4] = [
        drop,
        |buffer| drop(Buffer::into_vec(buffer)),
        |mut buffer| buffer.shrink_to(KIB),
        |mut buffer| buffer.reserve(8 * KIB),
    ];
    for free in ways {
        let (pool, (waker, wakes)) = (capped(4), counting_waker());
        let held = pool.take(4 * KIB);
        let mut takes = [(); 6].map(|()| pending(pool.take_async(KIB)));
        for take in &mut takes {
            assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        }
        free(held);
        assert_eq!((wakes.load(SeqCst), pool.total_bytes()), (4, 4 * KIB));
        let polls = takes.each_mut().map(poll);
        assert_eq!(polls.map(|poll| poll.is_ready()), [true, true, true, true, false, false]);
    }
}

#[test]
fn cancelling_the_oldest_serves_those_behind_it() {
    let pool = capped(4);
    let _held = pool.take(KIB);
    let [large, mut small] = [4 * KIB, KIB].map(|len| pending(pool.take_async(len)));
    drop(large);
    assert!(ready(&mut small).is_ok());
    let stats = pool.stats();
    assert_eq!((stats.waits, stats.timeouts, stats.waiting), (2, 1, 0));
}

#[test]
fn a_cancelled_take_passes_on_what_it_was_given() {
    for lens in [[4, 4], [4, 1], [1, 4]] {
        let pool = capped(4);
        let held = pool.take(4 * KIB);
        let [first, mut second] = lens.map(|kib| pending(pool.take_async(kib * KIB)));
        drop((held, first));
        let buffer = ready(&mut second).unwrap();
        assert_eq!((bytes(&pool), pool.stats().size), ((0, buffer.capacity()), 1));
    }
    let pool = capped(4);
    drop((pool.take(4 * KIB), pending(pool.take_async(4 * KIB))));
    assert_eq!(bytes(&pool), (4 * KIB, 4 * KIB));
}

#[test]
fn a_timed_take_gives_up_or_is_served() {
    let pool = capped(1);
    let held = pool.take(KIB);
    for timeout in [Duration::ZERO, SECOND / 100] {
        assert_eq!(pool.take_timeout(1, timeout).unwrap_err(), TakeError::TimedOut);
    }
    assert!(pool.stats().wait_time >= SECOND / 100);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| pool.take_timeout(1, Duration::MAX).unwrap().capacity());
        wait_until(|| pool.stats().waiting == 1);
        drop(held);
        assert_eq!(waiter.join().unwrap(), 64);
    });
}

#[test]
fn close_ends_every_wait_and_frees_everything() {
    let pool = capped(4);
    let [first, second] = [2 * KIB; 2].map(|len| pool.take(len));
    let mut takes = [2, 1, 4].map(|kib| pending(pool.take_async(kib * KIB)));
    drop(first);
    assert!(!pool.is_closed());
    pool.close();
    assert_eq!((pool.is_closed(), bytes(&pool)), (true, (0, 2 * KIB)));
    assert_eq!(takes.each_mut().map(|take| ready(take).err()), [Some(TakeError::Closed); 3]);
    drop(second);
    assert_eq!([1, 2 * KIB].map(|len| pool.try_take(len).err()), [Some(TakeError::Closed); 2]);
    assert_eq!((bytes(&pool), pool.stats().size, pool.stats().timeouts), ((0, 0), 0, 0));
}

#[test]
fn a_waker_may_panic_or_use_the_pool() {
    for close in [false, true] {
        let (pool, (counting, wakes)) = (Arc::new(capped(4)), counting_waker());
        let same = Arc::downgrade(&pool);
        let rude = Waker::from(Arc::new(OnWake(move || {
            same.upgrade().unwrap().stats();
            boom();
        })));
        let held = pool.take(4 * KIB);
        let mut takes = [(); 2].map(|()| pending(pool.take_async(KIB)));
        for (take, waker) in takes.iter_mut().zip([&rude, &counting]) {
            assert!(take.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
        }
        assert!(booms(|| (close.then(|| pool.close()), drop(held))));
        assert_eq!(wakes.load(SeqCst), 1);
        assert_eq!(takes.each_mut().map(|take| ready(take).is_ok()), [!close; 2]);
        assert_eq!((pool.stats().in_use, pool.total_bytes()), (0, if close { 0 } else { 2 * KIB }));
    }
}

#[test]
fn threads_that_each_hold_their_share_never_exhaust_it() {
    let pool = capped(4 * 4);
    on_threads(4, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        (0..20_000).for_each(|_| pool.try_take(rng.usize(..=4 * KIB)).unwrap().push(1));
    });
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn thousands_of_waiters_are_served_in_order() {
    let (pool, mut rng) = (capped(4), fastrand::Rng::with_seed(1));
    let held = pool.take(4 * KIB);
    let takes: Vec<_> =
        (0..20_000).map(|_| pending(pool.take_async(rng.usize(..=4 * KIB)))).collect();
    drop(held);
    takes.into_iter().for_each(|mut take| drop(ready(&mut take).unwrap()));
    assert_eq!((pool.stats().waits, pool.stats().in_use), (20_000, 0));
}

#[test]
fn a_take_that_would_sleep_passes_a_waiter_unless_order_is_strict() {
    let passes = |pool: &BufferPool, len| {
        let held = pool.take(4 * KIB);
        let mut waiter = pending(pool.take_async(4 * KIB));
        drop(held);
        let has_passed = pool.take_timeout(len, SECOND / 1000).is_ok();
        assert_eq!(ready(&mut waiter).unwrap().capacity(), 4 * KIB);
        has_passed
    };
    let with = |patience| BufferPool::builder().max_bytes(4 * KIB).overtaking(patience).build();
    // A try is too late if this thread loses its core.
    wait_until(|| passes(&capped(4), 4 * KIB));
    assert!(!passes(&with(Duration::ZERO), 4 * KIB));
    // A small take never gets a large one's bytes.
    assert!(passes(&with(Duration::MAX), 4 * KIB) && !passes(&with(Duration::MAX), KIB));
}
