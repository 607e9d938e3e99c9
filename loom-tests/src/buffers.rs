//! The byte budget of a `BufferPool`.

use crate::harness::{Census, Mode, Object, in_both_modes, model, poll, spawn};
use loom::sync::Arc;
use magpool::{Buffer, BufferPool, BufferPoolBuilder, TakeError};
use std::task::Poll;

/// The smallest class.
const SMALL: usize = 64;
const LARGE: usize = 2 * SMALL;

fn builder() -> BufferPoolBuilder {
    BufferPool::builder()
}

/// Leaves a small buffer in this thread's magazine, and that in `mode`.
fn stock(pool: &BufferPool, mode: Mode) {
    (0..if mode == Mode::Private { 3 } else { 1 }).for_each(|_| drop(pool.take(SMALL)));
}

/// With nothing in use, every byte must be idle, and be found once.
fn assert_all_idle(pool: &BufferPool, at_most: usize) {
    let stats = pool.stats();
    assert_eq!((stats.in_use, stats.waiting), (0, 0));
    assert!(pool.idle_bytes() == pool.total_bytes() && pool.total_bytes() <= at_most);
    assert_eq!((pool.trim(0), pool.total_bytes()), (stats.size, 0));
}

#[test]
fn the_last_bytes_go_to_one_of_two_sizes() {
    model(2, |_| {
        let pool = Arc::new(builder().max_bytes(LARGE).build());
        let worker = spawn(&pool, |pool| pool.try_take(LARGE).ok());
        let taken = [pool.try_take(SMALL).ok(), worker.join().unwrap()];
        assert_eq!(taken.iter().flatten().count(), 1);
        drop(taken);
        assert_all_idle(&pool, LARGE);
    });
}

#[test]
fn a_warm_return_finds_a_waiter_of_either_size() {
    fn run(mode: Mode, len: usize) {
        let pool = Arc::new(builder().max_bytes(len).build());
        stock(&pool, mode);
        let held = pool.take(SMALL);
        let waiter = spawn(&pool, move |pool| pool.take(len).capacity());
        drop(held);
        assert_eq!(waiter.join().unwrap(), len);
        assert_all_idle(&pool, len);
    }
    in_both_modes(2, |_, mode| run(mode, SMALL));
    in_both_modes(2, |_, mode| run(mode, LARGE));
}

#[test]
fn making_room_races_the_owner_of_an_idle_buffer() {
    in_both_modes(2, |_, mode| {
        let pool = Arc::new(builder().max_bytes(LARGE).build());
        stock(&pool, mode);
        let worker = spawn(&pool, |pool| pool.try_take(LARGE).ok());
        let taken = [pool.try_take(SMALL).ok(), worker.join().unwrap()];
        assert_eq!(taken.iter().flatten().count(), 1);
        drop(taken);
        assert_all_idle(&pool, LARGE);
    });
}

#[test]
fn a_new_size_does_not_pass_a_waiter() {
    model(2, |_| {
        let pool = Arc::new(builder().max_bytes(4 * SMALL).build());
        let held = pool.take(LARGE);
        let worker = spawn(&pool, |pool| drop(pool.try_take(SMALL)));
        let mut large = Box::pin(pool.take_async(4 * SMALL));
        assert!(poll(&mut large).is_pending());
        worker.join().unwrap();
        assert_eq!(pool.try_take(SMALL).err(), Some(TakeError::Exhausted));
        drop(held);
        assert!(poll(&mut large).is_ready());
    });
}

#[test]
fn a_cancel_races_a_return() {
    for len in [SMALL, LARGE] {
        model(2, move |_| {
            let pool = Arc::new(builder().max_bytes(LARGE).build());
            let held = pool.take(LARGE);
            let mut takes = [len, LARGE].map(|len| Box::pin(pool.take_async(len)));
            assert!(takes.iter_mut().all(|take| poll(take).is_pending()));
            let worker = spawn(&pool, move |_| drop(held));
            let [first, mut second] = takes;
            drop(first);
            worker.join().unwrap();
            assert!(matches!(poll(&mut second), Poll::Ready(Ok(_))));
            assert_all_idle(&pool, LARGE);
        });
    }
}

#[test]
fn a_grown_return_races_a_take() {
    model(2, |_| {
        let pool = Arc::new(builder().max_bytes(LARGE).build());
        let mut held = pool.take(SMALL);
        held.reserve_exact(LARGE);
        let worker = spawn(&pool, |pool| Buffer::into_vec(pool.take(SMALL)).capacity());
        drop(held);
        assert!(pool.total_bytes() <= LARGE);
        assert_eq!(worker.join().unwrap(), SMALL);
        assert_all_idle(&pool, LARGE);
    });
}

#[test]
fn two_sizes_race_for_the_idle_room() {
    in_both_modes(2, |_, mode| {
        let pool = Arc::new(builder().max_idle_bytes(LARGE).build());
        stock(&pool, mode);
        let [small, large] = [SMALL, LARGE].map(|len| pool.take(len));
        let worker = spawn(&pool, move |_| drop(large));
        drop(small);
        worker.join().unwrap();
        assert_eq!(pool.stats().idle, 1);
        assert_all_idle(&pool, LARGE);
    });
}

#[test]
fn close_races_a_waiter() {
    model(2, |_| {
        let pool = Arc::new(builder().max_bytes(SMALL).build());
        let held = pool.take(SMALL);
        let waiter = spawn(&pool, |pool| loom::future::block_on(pool.take_async(SMALL)).map(drop));
        drop(held);
        pool.close();
        assert!(matches!(waiter.join().unwrap(), Ok(()) | Err(TakeError::Closed)));
        assert_eq!((pool.total_bytes(), pool.stats().size), (0, 0));
    });
}

/// Loom fails a model that leaks an `Arc`, and each buffer holds the budget's.
#[test]
fn returns_race_the_pools_drop() {
    fn run(census: &Census, buffers: usize) {
        let pool = BufferPool::<Object>::builder().max_idle_bytes(SMALL).build();
        let lent: Vec<_> = (0..buffers).map(|_| pool.take(1)).collect();
        let workers: Vec<_> = lent
            .into_iter()
            .map(|mut buffer| {
                buffer.push(census.object());
                loom::thread::spawn(move || drop(buffer))
            })
            .collect();
        drop(pool);
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    }
    model(3, |census| run(census, 1));
    model(1, |census| run(census, 2));
}
