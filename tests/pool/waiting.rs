//! Waiting at `max_size`.

use crate::common::*;
use magpool::{Entry, Pool, Pooled, TakeError};
use std::future::Future;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use std::thread;
use std::time::{Duration, Instant};

fn single() -> Pool<Object> {
    Census::default().builder().max_size(1).build()
}

#[test]
fn in_strict_order_threads_are_served_as_they_arrive() {
    let pool = Census::default().builder().max_size(1).overtaking(Duration::ZERO).build();
    let log = Log::default();
    warm(&pool);
    let held = pool.take();
    thread::scope(|scope| {
        for arrival in 0..6 {
            let (pool, log) = (&pool, &log);
            scope.spawn(move || {
                let _turn = match arrival % 3 {
                    0 => pool.take(),
                    1 => pool.take_timeout(Duration::MAX).unwrap(),
                    _ => futures::executor::block_on(pool.take_async()).unwrap(),
                };
                log.push(arrival.to_string());
            });
            wait_until(|| pool.stats().waiting == arrival + 1);
        }
        drop(held);
        let _turn = pool.take();
        log.push("last");
    });
    assert_eq!(log.take(), "0 1 2 3 4 5 last");
}

#[test]
fn nothing_overtakes_a_waiter() {
    let pool = single();
    let held = pool.take();
    let mut waiter = Box::pin(pool.take_async());
    assert!(poll(&mut waiter).is_pending());
    Pooled::discard(held);
    assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
    assert!(pool.attach(Census::default().object()).is_err());
    assert!(poll(&mut waiter).is_ready());
}

/// Runs `free` on a pool of one. Once a closure of the pool's calls the function that it is given,
/// a waiter queues, and `free` must then serve it.
fn assert_serves(
    build: impl Fn(Arc<dyn Fn() + Send + Sync>) -> Pool<u8, ()>,
    free: impl Fn(&Pool<u8, ()>, &dyn Fn()),
) {
    let this = Arc::new(OnceLock::<Weak<Pool<u8, ()>>>::new());
    let waiter = Arc::new(OnceLock::new());
    let (link, slot) = (this.clone(), waiter.clone());
    let queue_up = Arc::new(move || {
        let Some(pool) = link.get().and_then(Weak::upgrade) else { return };
        slot.get_or_init(|| {
            let theirs = pool.clone();
            let thread =
                thread::spawn(move || futures::executor::block_on(theirs.entry_async()).is_ok());
            wait_until(|| pool.stats().waiting == 1);
            thread
        });
    });
    let pool = Arc::new(build(queue_up.clone()));
    this.set(Arc::downgrade(&pool)).unwrap();
    free(&pool, &*queue_up);
    wait_until(|| waiter.get().unwrap().is_finished());
    assert_eq!(pool.stats().waiting, 0);
}

#[test]
fn every_way_of_freeing_serves_a_waiter() {
    let base = || Pool::fallible_builder(|| Ok(0), |_| ()).max_size(1).idle_timeout(SECOND);
    let frees: [fn(Pooled<'_, u8>); 4] = [
        |held| drop(held),
        |held| drop(Pooled::into_owned(held)),
        |held| _ = Pooled::detach(held),
        |held| Pooled::discard(held),
    ];
    for free in frees {
        let builders =
            [&base as &dyn Fn() -> _, &|| base().keep_if(|_| false), &|| base().max_idle(0)];
        for builder in builders {
            assert_serves(
                |_| builder().try_build().unwrap(),
                |pool, queue_up| {
                    let held = pool.try_take().unwrap();
                    queue_up();
                    free(held);
                },
            );
        }
    }
    assert_serves(
        |_| base().try_build().unwrap(),
        |pool, queue_up| {
            let _vacant = pool.try_entry().unwrap();
            queue_up();
        },
    );
    assert_serves(
        |_| base().try_build().unwrap(),
        |pool, queue_up| {
            let handle = Pooled::into_handle(pool.try_take().unwrap());
            queue_up();
            pool.release(handle).unwrap();
        },
    );

    let start = Instant::now();
    type Job<'a> = &'a dyn Fn(&Pool<u8, ()>) -> usize;
    let upkeep: [Job<'_>; 3] = [&|pool| pool.trim(0), &|pool| pool.retain(|_| false), &|pool| {
        pool.sweep_at(start) + pool.sweep_at(start + SECOND)
    }];
    for job in upkeep {
        let build = |queue_up: Arc<dyn Fn() + Send + Sync>| {
            base().prewarm(1).on_destroy(move |_| queue_up()).try_build().unwrap()
        };
        assert_serves(build, |pool, _| assert_eq!(job(pool), 1));
    }
    assert_serves(
        |_| base().prewarm(1).try_build().unwrap(),
        |pool, queue_up| _ = pool.retain(|_| (queue_up(), true).1),
    );

    for panics in [false, true] {
        let build = |queue_up: Arc<dyn Fn() + Send + Sync>| {
            let create = move || (queue_up(), if panics { boom() } else { Err(()) }).1;
            Pool::fallible_builder(create, |_| ()).max_size(1).try_build().unwrap()
        };
        assert_serves(build, |pool, _| assert_eq!(booms(|| pool.try_take().is_err()), panics));
    }
}

#[test]
fn a_waiter_whose_object_fails_validation_keeps_its_turn() {
    let pool = Census::default().builder().max_size(1).validate(|_| false).build();
    let held = pool.take();
    let [mut first, mut second] = [(); 2].map(|()| Box::pin(pool.take_async()));
    assert!(poll(&mut first).is_pending() && poll(&mut second).is_pending());
    drop(held);
    let Poll::Ready(Ok(object)) = poll(&mut first) else { panic!("the waiter lost its turn") };
    assert_eq!(object.id, 1);
    assert!(poll(&mut second).is_pending());
}

// Promise: Waiters are served in order of arrival, and none starves.
#[test]
fn a_cancelled_waiter_passes_on_what_it_was_given() {
    for (cancel_first, discard) in [(true, false), (false, false), (false, true)] {
        let pool = single();
        let held = pool.take();
        let [mut first, mut second] = [(); 2].map(|()| Box::pin(pool.take_async()));
        assert!(poll(&mut first).is_pending() && poll(&mut second).is_pending());
        let first = (!cancel_first).then_some(first);
        if discard {
            Pooled::discard(held)
        } else {
            drop(held)
        }
        drop(first);
        assert!(
            matches!(poll(&mut second), Poll::Ready(Ok(object)) if object.id == usize::from(discard))
        );
    }
}

#[test]
fn a_timeout_leaves_the_queue() {
    let pool = single();
    let held = pool.take();
    for timeout in [Duration::ZERO, Duration::from_millis(1)] {
        let start = Instant::now();
        assert_eq!(pool.take_timeout(timeout).unwrap_err(), TakeError::TimedOut);
        assert!(start.elapsed() >= timeout);
    }
    drop(held);
    assert!(pool.take_timeout(Duration::ZERO).is_ok());
}

#[test]
fn only_the_latest_waker_is_woken_and_only_when_served() {
    let pool = single();
    let held = pool.take();
    let mut waiter = Box::pin(pool.take_async());
    let wakers = [counting_waker(), counting_waker()];
    for (waker, _) in &wakers {
        assert!(waiter.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
    }
    let wakes = || wakers.each_ref().map(|(_, wakes)| wakes.load(SeqCst));
    assert_eq!(wakes(), [0, 0]);
    drop(held);
    assert_eq!(wakes(), [0, 1]);
}

#[test]
fn a_waker_may_call_the_pool_and_panic() {
    let pool = Arc::new(single());
    let held = pool.take();
    let (theirs, woken) = (pool.clone(), Arc::new(AtomicBool::new(false)));
    let flag = woken.clone();
    let waker = Waker::from(Arc::new(OnWake(move || {
        flag.store(theirs.try_take().is_err(), SeqCst);
        boom();
    })));
    let mut waiter = Box::pin(pool.take_async());
    assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    assert!(booms(|| drop(held)));
    assert!(woken.load(SeqCst) && poll(&mut waiter).is_ready());
}

#[test]
fn closing_dismisses_served_and_unserved_waiters() {
    let census = Census::default();
    let pool = census.builder().max_size(1).build();
    let held = pool.take();
    let mut served = Box::pin(pool.take_async());
    assert!(poll(&mut served).is_pending());
    thread::scope(|scope| {
        let unserved = scope.spawn(|| pool.take_timeout(Duration::MAX).err());
        wait_until(|| pool.stats().waiting == 2);
        drop(held);
        pool.close();
        assert_eq!(unserved.join().unwrap(), Some(TakeError::Closed));
    });
    assert!(matches!(poll(&mut served), Poll::Ready(Err(TakeError::Closed))));
    assert_eq!(census.alive(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_open_connections_within_the_cap() {
    let census = Census::default();
    let pool = Arc::new(Pool::manual_builder(Object::clean).max_size(3).build());
    let tasks: Vec<_> = (0..300)
        .map(|_| {
            let (pool, census) = (pool.clone(), census.clone());
            tokio::spawn(async move {
                let mut connection = match pool.entry_async().await.unwrap() {
                    Entry::Idle(connection) => connection,
                    Entry::Vacant(vacant) => {
                        tokio::task::yield_now().await;
                        vacant.insert(census.object())
                    }
                };
                connection.work();
                tokio::task::yield_now().await;
            })
        })
        .collect();
    for task in tasks {
        task.await.unwrap();
    }
    assert!(census.created() <= 3);
    assert_eq!(pool.stats().idle, census.created());
}

#[test]
fn waits_are_counted_and_timed() {
    const NAP: Duration = Duration::from_millis(5);
    let pool = single();
    let figures = || (pool.stats().waiting, pool.stats().waits, pool.stats().timeouts);
    let held = pool.take();
    assert!(pool.try_take().is_err());
    assert_eq!((figures(), pool.stats().wait_time), ((0, 0, 0), Duration::ZERO));

    let start = Instant::now();
    let [cancelled, mut served] = [(); 2].map(|()| pending(pool.take_async()));
    assert!(pool.take_timeout(NAP).is_err());
    assert_eq!(figures(), (2, 3, 1));
    drop((cancelled, held));
    assert!(ready(&mut served).is_ok());
    assert_eq!(figures(), (0, 3, 2));
    assert!((3 * NAP..=3 * start.elapsed()).contains(&pool.stats().wait_time));
}

#[test]
fn a_long_queue_keeps_its_order_through_cancels() {
    let (pool, mut rng) = (single(), fastrand::Rng::with_seed(3));
    let mut held = pool.take();
    let mut queue: Vec<_> = (0..20_000).map(|_| Some(pending(pool.take_async()))).collect();
    (0..30_000).for_each(|_| queue[rng.usize(..20_000)] = None);
    assert_eq!(pool.stats().waiting, queue.iter().flatten().count());
    for waiter in queue.iter_mut().flatten() {
        drop(held);
        held = ready(waiter).unwrap();
    }
}

#[test]
fn a_take_past_its_deadline_starts_no_further_check() {
    const TIMEOUT: Duration = Duration::from_millis(2);
    let slow_and_dead = |_: &mut _| (thread::sleep(TIMEOUT), false).1;
    let pool = Census::default().builder().max_size(20).prewarm(20).validate(slow_and_dead).build();
    assert_eq!(pool.take_timeout(TIMEOUT).unwrap().id, 20);
    assert_eq!(pool.stats().destroyed, 1);
}

#[test]
fn a_waker_that_panics_as_it_drops_loses_no_object() {
    static TABLE: RawWakerVTable = RawWakerVTable::new(|_| raw(), |_| (), |_| (), |_| boom());
    fn raw() -> RawWaker {
        RawWaker::new(std::ptr::null(), &TABLE)
    }
    // SAFETY: no function in the table uses the pointer.
    let waker = ManuallyDrop::new(unsafe { Waker::from_raw(raw()) });
    let pool = single();
    let held = pool.take();
    let mut waiter = pending(pool.take_async());
    drop(held);
    assert!(waiter.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
    assert_eq!(pool.stats().idle, 1);
}

#[test]
fn a_wait_leaves_the_threads_park_token_to_its_user() {
    let pool = single();
    let held = pool.take();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            drop(pool.take());
            // The token is still there.
            let start = Instant::now();
            thread::park_timeout(60 * SECOND);
            start.elapsed()
        });
        wait_until(|| pool.stats().waiting == 1);
        waiter.thread().unpark();
        drop(held);
        assert!(waiter.join().unwrap() < 30 * SECOND);
    });
}
