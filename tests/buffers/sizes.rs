//! Which buffer a length gets, and lengths that none can have.

use crate::allocator::LIMIT;
use crate::common::{SECOND, on_threads};
use crate::{KIB, bytes};
use futures::executor::block_on;
use magpool::{BufferPool, TakeError};
use std::panic::catch_unwind;

#[test]
fn a_capacity_is_below_twice_the_length() {
    fn check<T: Send + 'static>() {
        let pool = BufferPool::<T>::new();
        for len in (0..300).chain((9..16).flat_map(|n| [(1 << n) - 1, 1 << n, (1 << n) + 1])) {
            let buffer = pool.take(len);
            let capacity = buffer.capacity();
            assert!(buffer.is_empty() && capacity >= len);
            let is_small = size_of::<T>() * capacity <= size_of::<T>().max(64);
            assert!(capacity < 2 * len || is_small, "{capacity} for {len}");
        }
        let stats = pool.stats();
        assert!(stats.created <= 17 && stats.destroyed == 0, "{stats:?}");
    }
    check::<u8>();
    check::<[u8; 3]>();
    check::<u64>();
    check::<[u8; 100]>();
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
    assert_eq!(pool.take(LIMIT).capacity(), LIMIT);
    assert_eq!(bytes(&pool), (LIMIT, LIMIT));
    assert_eq!((pool.take(LIMIT).capacity(), pool.stats().created), (LIMIT, 1));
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
