//! Which buffer a length gets, and lengths that none can have.

use crate::allocator::{LIMIT, SCARCE, Scarce};
use crate::common::{SECOND, on_threads, wait_until};
use crate::{KIB, MIB, bytes};
use futures::executor::block_on;
use magpool::{Buffer, BufferPool, TakeError};
use std::panic::catch_unwind;
use std::sync::{Barrier, Mutex};

// Promise: A buffer is empty, and has room for the length that you asked for.
#[test]
fn a_new_capacity_is_within_a_quarter_and_a_reused_one_below_twice_the_length() {
    fn check<T: Send + 'static>() {
        let pool = BufferPool::<T>::builder().max_idle_bytes(usize::MAX).build();
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = (6..16).flat_map(|n| (4..8).map(move |quarter| quarter << n));
        let mut lengths: Vec<_> = (0..300).chain(edges.flat_map(|n| [n - 1, n, n + 1])).collect();
        rng.shuffle(&mut lengths);
        for len in lengths {
            let (reused, new) = (pool.take(len), BufferPool::<T>::new().take(len));
            for capacity in [reused.capacity(), new.capacity()] {
                let is_small = size_of::<T>() * capacity <= size_of::<T>().max(64);
                assert!(
                    capacity >= len && (capacity < 2 * len || is_small),
                    "{capacity} for {len}"
                );
            }
            let is_fine = size_of::<T>() * len >= KIB;
            assert!(!is_fine || 4 * new.capacity() <= 5 * len, "{} for {len}", new.capacity());
            assert!(reused.is_empty());
        }
        let stats = pool.stats();
        assert!(stats.created <= 72 && stats.destroyed == 0, "{stats:?}");
    }
    check::<u8>();
    check::<[u8; 3]>();
    check::<u64>();
    check::<[u8; 100]>();
}

// Promise: A buffer is empty, and has room for the length that you asked for.
#[test]
fn a_capacity_is_as_close_for_odd_elements_and_where_max_bytes_cuts_a_class_short() {
    fn check<T: Send + 'static>() {
        let size = size_of::<T>();
        for longest in 1..40 {
            let capped = || BufferPool::<T>::builder().max_bytes(longest * size + 1).build();
            let pool = capped();
            for len in (1..=longest).rev() {
                let (reused, new) = (pool.take(len).capacity(), capped().take(len).capacity());
                for capacity in [reused, new] {
                    assert!((len..=longest).contains(&capacity), "{capacity} for {len}");
                    assert!(size * len < 64 || capacity < 2 * len, "{capacity} for {len}");
                }
                assert!(size * len < KIB || 4 * new <= 5 * len, "{new} for {len}");
            }
        }
    }
    check::<[u8; 7]>();
    check::<[u8; 33]>();
    check::<[u8; 120]>();
    check::<[u8; 1500]>();
}

#[test]
fn a_small_header_does_not_double_the_cost_of_a_block() {
    let pool = BufferPool::<u8>::builder().max_bytes(64 * MIB).build();
    let held: Vec<_> = (0..64).map_while(|_| pool.try_take(2 * MIB + 64).ok()).collect();
    assert_eq!(held.len(), 25);
}

#[test]
fn a_take_borrows_a_larger_buffer_until_its_size_is_busy() {
    let pool = BufferPool::<u8>::new();
    drop(pool.take(8 * KIB));
    assert_eq!([4 * KIB + 1, 4 * KIB].map(|len| pool.take(len).capacity()), [8 * KIB, 4 * KIB]);
    wait_until(|| (0..100).all(|_| pool.take(5 * KIB).capacity() == 5 * KIB));
    assert_eq!(pool.stats().created, 3);

    // Near a cap, speed is not worth a buffer.
    let pool = BufferPool::<u8>::builder().max_bytes(16 * KIB).build();
    drop(pool.take(8 * KIB));
    assert!((0..1000).all(|_| pool.take(5 * KIB).capacity() == 8 * KIB));
}

#[test]
fn a_slow_load_that_moves_between_threads_shares_one_buffer() {
    let (pool, turn, all_done) = (BufferPool::<u8>::new(), Mutex::new(()), Barrier::new(100));
    on_threads(100, |_| {
        let turn = turn.lock().unwrap();
        drop(pool.take(MIB));
        std::thread::sleep(SECOND / 5000);
        drop(turn);
        all_done.wait();
    });
    assert_eq!(pool.stats().created, 1);
}

#[test]
fn bytes_are_counted_and_not_elements() {
    let pool = BufferPool::<[u32; 3]>::builder().max_bytes(12 * 100).build();
    let held = pool.take(60);
    assert_eq!(bytes(&pool), (0, 12 * 64));
    assert_eq!(pool.try_take(60).unwrap_err(), TakeError::Exhausted);
    assert_eq!(pool.try_take(101).unwrap_err(), TakeError::TooLarge);
    drop(held);
    assert_eq!(pool.take(100).capacity(), 100);
}

#[test]
fn every_length_within_max_bytes_is_served_and_pooled() {
    for max in [1, 10, 64, 1000, 1024, 1025] {
        let pool = BufferPool::<u8>::builder().max_bytes(max).build();
        for len in (0..=max).chain((0..max).rev()) {
            let capacity = pool.try_take(len).unwrap().capacity();
            assert!((len..=max).contains(&capacity) && pool.total_bytes() <= max);
            let created = pool.stats().created;
            assert_eq!((pool.take(len).capacity(), pool.stats().created), (capacity, created));
        }
    }
}

fn errors<T: Send + 'static>(pool: &BufferPool<T>, len: usize) -> [Option<TakeError>; 3] {
    let waited = pool.take_timeout(len, 60 * SECOND).err();
    [pool.try_take(len).err(), waited, block_on(pool.take_async(len)).err()]
}

// Promise: A take that can fail accepts any length.
#[test]
fn a_length_above_max_bytes_fails_at_once_and_costs_nothing() {
    let pool = BufferPool::<u8>::builder().max_bytes(1000).build();
    drop(pool.take(1000));
    for len in [1001, 1024, 1 << 30, usize::MAX / 2 + 1, usize::MAX] {
        assert_eq!(errors(&pool, len), [Some(TakeError::TooLarge); 3]);
    }
    assert_eq!((bytes(&pool), pool.stats().waits), ((1000, 1000), 0));

    let panic = catch_unwind(|| pool.take(1001)).unwrap_err();
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(message.contains("1001") && message.contains("max_bytes"), "{message}");
}

#[test]
fn a_length_that_overflows_fails_without_a_cap_too() {
    assert_eq!(errors(&BufferPool::<u8>::new(), usize::MAX), [Some(TakeError::TooLarge); 3]);
    let wide = BufferPool::<u64>::new();
    for len in [usize::MAX / 16 + 1, usize::MAX / 8 + 1, usize::MAX] {
        assert_eq!(errors(&wide, len), [Some(TakeError::TooLarge); 3]);
    }
    assert_eq!(errors(&wide, usize::MAX / 16), [Some(TakeError::OutOfMemory); 3]);
}

#[test]
fn what_the_allocator_refuses_is_an_error_and_leaves_no_trace() {
    for pool in [BufferPool::<u8>::new(), BufferPool::builder().max_bytes(usize::MAX).build()] {
        for len in [LIMIT + 1, usize::MAX / 2] {
            assert_eq!(errors(&pool, len), [Some(TakeError::OutOfMemory); 3]);
        }
        assert_eq!((bytes(&pool), pool.stats()), ((0, 0), Default::default()));
    }
    assert!(<TakeError>::OutOfMemory.to_string().contains("allocator"));
}

#[test]
fn absurd_lengths_on_other_threads_fail_no_ordinary_take() {
    let pool = BufferPool::<u8>::builder().max_idle_bytes(0).build();
    on_threads(6, |index| {
        let (len, error) =
            [(KIB, None), (usize::MAX / 2, Some(TakeError::OutOfMemory))][index.min(1)];
        (0..5000).for_each(|_| assert_eq!(pool.try_take(len).err(), error));
    });
    assert_eq!(pool.total_bytes(), 0);
}

#[test]
fn rounding_up_is_dropped_if_the_allocator_refuses_it() {
    let pool = BufferPool::<u8>::new();
    let held = pool.take(LIMIT);
    assert_eq!((held.capacity(), bytes(&pool)), (LIMIT, (0, LIMIT)));
    drop(held);
    assert_eq!(bytes(&pool), (0, 0));
}

// Promise: A take that can fail accepts any length.
#[test]
fn idle_buffers_go_before_the_allocator_refuses() {
    let (pool, unit) = (BufferPool::<Scarce>::new(), size_of::<Scarce>());
    let burst = || drop([(); 4].map(|()| pool.take(SCARCE / 4 / unit)));
    burst();
    let large = pool.try_take(SCARCE / 2 / unit).unwrap();
    assert_eq!(bytes(&pool), (0, SCARCE / 2));
    assert_eq!(pool.try_take(SCARCE / unit).err(), Some(TakeError::OutOfMemory));
    drop(large);
    let mut body = pool.take(0);
    assert_eq!(Buffer::grow(&mut body, SCARCE * 3 / 4 / unit), Ok(()));
    assert_eq!(bytes(&pool), (0, SCARCE * 3 / 4));
}

#[test]
fn zero_sized_elements_cost_no_bytes() {
    let pool = BufferPool::<()>::builder().max_bytes(1).max_idle_bytes(0).build();
    let mut held = [0, 1, usize::MAX].map(|len| pool.try_take(len).unwrap());
    held[0].extend([(); 5]);
    assert_eq!(bytes(&pool), (0, 0));
    drop(held);
    assert!(pool.take(7).is_empty());
    assert_eq!((pool.stats().created, pool.trim(0)), (3, 3));
}

#[test]
fn a_cap_below_one_element_allows_only_empty_buffers() {
    let pool = BufferPool::<u64>::builder().max_bytes(7).max_idle_bytes(7).build();
    assert_eq!(errors(&pool, 0), [None; 3]);
    assert_eq!(errors(&pool, 1), [Some(TakeError::TooLarge); 3]);
    pool.take(0).push(1);
    assert_eq!(bytes(&pool), (0, 0));
}

#[test]
fn a_cap_of_zero_is_refused() {
    let error = BufferPool::<u8>::builder().max_bytes(0).try_build().unwrap_err();
    assert!(error.to_string().starts_with("max_bytes(0)"));
}
