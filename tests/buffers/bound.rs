//! How far a pool grows when no cap stops it.

use crate::{KIB, MIB, burst};
use magpool::{Buffer, BufferPool};
use std::sync::mpsc;
use std::thread;

fn bound(most_in_use: usize) -> usize {
    (3 * most_in_use).max(64 * MIB).max(8 * MIB * thread::available_parallelism().unwrap().get())
}

#[test]
fn one_buffer_in_flight_to_many_threads_stays_within_the_bound_also_under_a_far_cap() {
    // Under a cap, a take makes a buffer rather than wait for a sweep that has the magazines, even beyond the bound.
    let capped = BufferPool::builder().max_bytes(1024 * MIB).manual_sweep().build();
    for pool in [BufferPool::<u8>::new(), capped] {
        let (done, is_done) = mpsc::channel();
        thread::scope(|scope| {
            let workers = [(); 16].map(|()| {
                let ((send, buffers), done) = (mpsc::channel::<Buffer>(), done.clone());
                scope.spawn(move || {
                    for buffer in buffers {
                        drop(buffer);
                        done.send(()).unwrap();
                    }
                });
                send
            });
            for worker in workers.iter().cycle().take(10_000) {
                worker.send(pool.take(4 * MIB)).unwrap();
                is_done.recv().unwrap();
                assert!(pool.total_bytes() <= bound(4 * MIB));
            }
        });
    }
}

// Promise: With neither cap, its size follows the load.
#[test]
fn random_takes_and_growth_stay_within_the_bound() {
    let (pool, mut rng) = (BufferPool::<u8>::new(), fastrand::Rng::with_seed(1));
    let (mut held, mut most_in_use) = (Vec::new(), 0);
    for _ in 0..2000 {
        let len = (16.0 + 7.0 * rng.f64()).exp2() as usize;
        match rng.u8(..8) {
            0 => held.clear(),
            1 => held.iter_mut().take(1).for_each(|buffer| Buffer::grow(buffer, len).unwrap()),
            _ => held.push(pool.take(len)),
        }
        most_in_use = most_in_use.max(held.iter().map(|buffer| buffer.capacity()).sum());
        assert!(pool.total_bytes() <= bound(most_in_use));
    }
}

#[test]
fn a_load_above_the_least_bound_keeps_its_buffers_and_is_forgotten_once_they_have_gone() {
    let (pool, count) = (BufferPool::<u8>::new(), bound(0) / (4 * MIB) + 4);
    for _ in 0..3 {
        burst(&pool, count, 4 * MIB);
        burst(&pool, count / 2, 8 * MIB);
    }
    assert_eq!(pool.stats().destroyed, 0);

    pool.trim(0);
    for size in (0..7).map(|doublings| (256 * KIB) << doublings) {
        burst(&pool, 16 * MIB / size, size);
        assert!(pool.total_bytes() <= bound(16 * MIB));
    }
}
