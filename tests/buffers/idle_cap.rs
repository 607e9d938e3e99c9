//! `max_idle_bytes`.

use crate::common::{WARM, on_threads, with_parked_thread};
use crate::{KIB, burst, bytes};
use magpool::BufferPool;
use std::sync::Barrier;

fn keeping(bytes: usize) -> BufferPool {
    BufferPool::builder().max_idle_bytes(bytes).build()
}

#[test]
fn the_cap_is_filled_to_the_last_byte_over_all_sizes() {
    let pool = keeping(7 * KIB + 128);
    let mut held = [4, 2, 2, 1, 1, 1].map(|kib| pool.take(kib * KIB));
    *held[5] = Vec::with_capacity(128);
    drop(held);
    assert_eq!((bytes(&pool), pool.stats().destroyed), ((7 * KIB + 128, 7 * KIB + 128), 2));
}

#[test]
fn a_cap_of_zero_keeps_nothing() {
    let pool = keeping(0);
    burst(&pool, 3, 0);
    assert_eq!((bytes(&pool), pool.stats().destroyed), ((0, 0), 3));
}

#[test]
fn a_burst_past_the_depot_is_cut_to_the_cap() {
    let pool = keeping(500 * 64);
    burst(&pool, 2000, 64);
    assert_eq!(bytes(&pool), (500 * 64, 500 * 64));
}

#[test]
fn room_that_another_size_and_thread_leaves_unfilled_is_taken_back() {
    let (pool, held) = (keeping(64 * KIB), std::sync::Mutex::new(None));
    let first = || {
        (0..WARM).for_each(|_| drop(pool.take(64)));
        *held.lock().unwrap() = Some(pool.take(64));
    };
    with_parked_thread(first, || drop(pool.take(64 * KIB)));
    assert_eq!((pool.idle_bytes(), pool.stats().destroyed), (64 * KIB, 0));
}

#[test]
fn hundreds_of_threads_cannot_hoard_the_room() {
    const THREADS: usize = 200;
    let (pool, step) = (keeping(256 * KIB), Barrier::new(THREADS));
    on_threads(THREADS, |index| {
        let held = [64, 128, 256].map(|len| (drop(pool.take(len)), pool.take(len)));
        step.wait();
        if index == 0 {
            pool.trim(0);
            burst(&pool, 4, 64 * KIB);
        }
        let idle = pool.idle_bytes();
        step.wait();
        assert!(index > 0 || idle == 256 * KIB, "{idle}");
        drop(held);
    });
}

#[test]
fn what_is_kept_follows_the_sizes_in_use() {
    let pool = keeping(256 * KIB);
    burst(&pool, 4, 64 * KIB);
    (0..40).for_each(|_| burst(&pool, 16, KIB));
    let created = pool.stats().created;
    (0..40).for_each(|_| burst(&pool, 16, KIB));
    assert_eq!((pool.stats().created, pool.idle_bytes()), (created, 16 * KIB));
}

#[test]
fn sizes_in_use_keep_their_room_against_one_that_does_not_fit() {
    let pool = keeping(8 * KIB);
    for _ in 0..1000 {
        drop(pool.take(KIB));
        drop(pool.take(8 * KIB));
    }
    assert_eq!((pool.stats().created, pool.idle_bytes()), (1001, KIB));
}
