//! A private magazine, whose visitors are denied the heavy fence.

use crate::harness::{Mode, cycle, model, poll, spawn, stock};
use loom::future::block_on;
use loom::sync::{Arc, mpsc};
use magpool::{BufferPool, Pooled, deny_heavy_fence};

#[test]
fn a_denied_thief_against_takes_and_returns() {
    model(3, |census| {
        let pool = census.pool();
        stock(&pool, 1, Mode::Private);
        deny_heavy_fence(true);
        let thief = spawn(&pool, |pool| pool.take_idle().map(|it| Pooled::detach(it).work()));
        cycle(&pool);
        thief.join().unwrap();
        cycle(&pool);
        census.assert_all_idle(&pool);
    });
}

/// A return can miss the waiter, since nothing orders the two. The owner's next use cannot.
#[test]
fn the_owners_next_use_serves_a_denied_waiter() {
    model(3, |census| {
        let pool = census.capped(1);
        stock(&pool, 1, Mode::Private);
        let held = pool.take();
        deny_heavy_fence(true);
        let (polled, has_polled) = mpsc::channel();
        let waiter = spawn(&pool, move |pool| {
            let mut take = Box::pin(pool.take_async());
            let is_pending = poll(&mut take).is_pending();
            polled.send(()).unwrap();
            is_pending.then(|| block_on(take).unwrap().work());
        });
        drop(held);
        has_polled.recv().unwrap();
        drop(pool.try_take());
        waiter.join().unwrap();
        assert_eq!(census.created(), 1);
    });
}

#[test]
fn the_owners_exit_against_a_denied_waiter() {
    model(3, |census| {
        let pool = census.capped(1);
        let (stocked, is_stocked) = mpsc::channel();
        let owner = spawn(&pool, move |pool| {
            stock(pool, 1, Mode::Private);
            stocked.send(()).unwrap();
        });
        is_stocked.recv().unwrap();
        deny_heavy_fence(true);
        let mut held = pool.take();
        held.work();
        owner.join().unwrap();
        Pooled::discard(held);
        assert_eq!(census.created(), 1);
    });
}

#[test]
fn the_owners_exit_against_a_denied_waiter_for_bytes() {
    model(2, |_| {
        let pool = Arc::new(BufferPool::<u8>::builder().max_bytes(128).build());
        let (stocked, is_stocked) = mpsc::channel();
        let owner = spawn(&pool, move |pool| {
            (0..3).for_each(|_| drop(pool.take(64)));
            stocked.send(()).unwrap();
        });
        is_stocked.recv().unwrap();
        deny_heavy_fence(true);
        let held = pool.take(128);
        owner.join().unwrap();
        assert_eq!((held.capacity(), pool.total_bytes()), (128, 128));
    });
}
