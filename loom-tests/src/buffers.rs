//! The byte budget of a `BufferPool`.

use crate::harness::{Mode, in_both_modes, model, poll, spawn};
use loom::future::block_on;
use loom::sync::Arc;
use loom::thread;
use magpool::{Buffer, BufferPool, BufferPoolBuilder, TakeError};
use std::io::Write;
use std::task::Poll;
use std::time::Duration;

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

fn race_for_one_place(pool: &Arc<BufferPool>) {
    let worker = spawn(pool, |pool| pool.try_take(LARGE).ok());
    let taken = [pool.try_take(SMALL).ok(), worker.join().unwrap()];
    assert_eq!(taken.iter().flatten().count(), 1);
    drop(taken);
    assert_all_idle(pool, LARGE);
}

#[test]
fn the_last_bytes_go_to_one_of_two_sizes() {
    model(2, |_| {
        let pool = Arc::new(builder().max_bytes(LARGE).build());
        race_for_one_place(&pool);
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
        race_for_one_place(&pool);
    });
}

#[test]
fn a_size_that_is_first_used_while_takes_wait_serves_them_too() {
    model(2, |_| {
        let pool = Arc::new(builder().max_bytes(LARGE).build());
        let held = pool.take(LARGE);
        let worker = spawn(&pool, |pool| drop(pool.take(SMALL)));
        let mut takes = [(); 2].map(|()| Box::pin(pool.take_async(LARGE)));
        assert!(takes.iter_mut().all(|take| poll(take).is_pending()));
        drop(held);
        takes.into_iter().for_each(|take| drop(block_on(take).unwrap()));
        worker.join().unwrap();
        assert_all_idle(&pool, LARGE);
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
fn growth_races_the_owner_of_an_idle_buffer() {
    in_both_modes(2, |_, mode| {
        let pool = Arc::new(builder().max_bytes(LARGE).build());
        let mut body = pool.take(SMALL);
        stock(&pool, mode);
        let worker = thread::spawn(move || (Buffer::grow(&mut body, LARGE).is_ok(), body));
        let taken = pool.try_take(SMALL);
        let (has_grown, body) = worker.join().unwrap();
        assert_ne!(has_grown, taken.is_ok());
        drop((taken, body));
        assert_all_idle(&pool, LARGE);
    });
}

#[test]
fn a_write_past_the_budget_races_a_warm_return() {
    in_both_modes(2, |_, mode| {
        let pool = Arc::new(builder().max_bytes(LARGE).build());
        let mut body = pool.take(SMALL);
        stock(&pool, mode);
        let held = pool.take(SMALL);
        let worker = thread::spawn(move || (body.write_all(&[0; LARGE]).unwrap(), body).1);
        drop(held);
        let body = worker.join().unwrap();
        assert_eq!((pool.idle_bytes(), pool.total_bytes()), (0, LARGE));
        drop(body);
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
        let waiter = spawn(&pool, |pool| block_on(pool.take_async(SMALL)).map(drop));
        drop(held);
        pool.close();
        assert!(matches!(waiter.join().unwrap(), Ok(()) | Err(TakeError::Closed)));
        assert_eq!((pool.total_bytes(), pool.stats().size), (0, 0));
    });
}

/// Loom fails a model that leaks an `Arc`, and each buffer holds the core's.
#[test]
fn a_warm_return_races_the_pools_drop() {
    in_both_modes(3, |_, mode| {
        let pool = builder().build();
        stock(&pool, mode);
        let held = pool.take(SMALL);
        let dropper = thread::spawn(move || drop(pool));
        drop(held);
        dropper.join().unwrap();
    });
}

/// The refused return reclaims room, and so can move the other one's buffer.
#[test]
fn a_warm_and_a_refused_return_race_the_pools_drop() {
    model(1, |_| {
        let pool = builder().max_idle_bytes(LARGE).build();
        stock(&pool, Mode::Private);
        let [small, large] = [SMALL, LARGE].map(|len| pool.take(len));
        let threads = [thread::spawn(move || drop(pool)), thread::spawn(move || drop(large))];
        drop(small);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_sweep_costs_no_take_its_bytes() {
    model(2, |_| {
        let pool = Arc::new(builder().max_bytes(LARGE).idle_timeout(Duration::ZERO).build());
        stock(&pool, Mode::Shared);
        pool.sweep();
        let sweeper = spawn(&pool, |pool| pool.sweep());
        drop(pool.try_take(LARGE).unwrap());
        sweeper.join().unwrap();
        assert_all_idle(&pool, LARGE);
    });
}

#[test]
fn a_return_against_a_take_that_frees_buffers_at_the_bound() {
    // The bound is 64 of these. Nothing writes to the buffers, so they take no memory.
    let unit = (1 << 20).max((128 << 10) * std::thread::available_parallelism().unwrap().get());
    model(2, move |_| {
        let pool = Arc::new(builder().build());
        let held = pool.take(10 * unit);
        for units in [12, 14, 16] {
            drop(pool.take(units * unit));
        }
        let other = thread::spawn(move || drop(held));
        drop(pool.take(20 * unit));
        other.join().unwrap();
        assert_all_idle(&pool, 90 * unit);
    });
}
