//! Buffers that grow while they are in use.

use crate::allocator::LIMIT;
use crate::common::{WARM, pending, poll, ready, with_parked_thread};
use crate::{KIB, MIB, burst, bytes};
use magpool::{Buffer, BufferPool, TakeError};
use std::io::{IoSlice, Write};

fn capped(kib: usize) -> BufferPool {
    BufferPool::builder().max_bytes(kib * KIB).build()
}

/// The ways to append that the pool hears of.
const WRITES: &[fn(&mut Buffer, &[u8])] = &[
    |buffer, data| buffer.write_all(data).unwrap(),
    |buffer, data| {
        let parts = [&data[..1], &data[1..]].map(IoSlice::new);
        assert_eq!(buffer.write_vectored(&parts).unwrap(), data.len());
    },
    #[cfg(feature = "bytes")]
    |buffer, data| bytes::BufMut::put_slice(buffer, data),
    #[cfg(feature = "bytes")]
    |buffer, data| bytes::BufMut::put(buffer, data),
    #[cfg(feature = "bytes")]
    |buffer, data| bytes::BufMut::put_bytes(buffer, data[0], data.len()),
    // As `read_buf` does, through `chunk_mut`.
    #[cfg(feature = "bytes")]
    |buffer, data| bytes::BufMut::put_slice(&mut bytes::BufMut::limit(buffer, usize::MAX), data),
];

#[test]
fn grow_fills_the_budget_in_few_steps_and_then_refuses() {
    let pool = capped(1024);
    let (mut body, other, mut capacities) = (pool.take(0), pool.take(512 * KIB), Vec::new());
    while Buffer::grow(&mut body, 128).is_ok() {
        assert_eq!(pool.total_bytes(), body.capacity() + other.capacity());
        body.extend([7; 128]);
        capacities.push(body.capacity());
    }
    capacities.dedup();
    assert!(capacities.len() < 50 && *body == [7; 512 * KIB], "{capacities:?}");
    assert_eq!(Buffer::grow(&mut body, 1), Err(TakeError::Exhausted));
    drop(other);
    assert_eq!((Buffer::grow(&mut body, 512 * KIB), bytes(&pool)), (Ok(()), (0, MIB)));
}

#[test]
fn a_refused_grow_changes_nothing() {
    let pool = capped(8);
    let (mut body, _other) = (pool.take(KIB), pool.take(4 * KIB));
    body.push(1);
    burst(&pool, 3, KIB);
    let errors =
        [4 * KIB, 8 * KIB, usize::MAX].map(|more| Buffer::grow(&mut body, more).unwrap_err());
    assert_eq!(errors, [TakeError::Exhausted, TakeError::TooLarge, TakeError::TooLarge]);
    assert_eq!((&body[..], body.capacity(), bytes(&pool)), (&[1][..], KIB, (3 * KIB, 8 * KIB)));

    let pool = BufferPool::<u8>::new();
    let mut body = pool.take(KIB);
    assert_eq!(Buffer::grow(&mut body, LIMIT + 1), Err(TakeError::OutOfMemory));
    assert_eq!(bytes(&pool), (0, KIB));
}

#[test]
fn grow_passes_the_waiters_who_then_wait_for_it() {
    let pool = capped(8);
    let (mut body, other) = (pool.take(KIB), pool.take(4 * KIB));
    let mut waiter = pending(pool.take_async(6 * KIB));
    assert_eq!(Buffer::grow(&mut body, 4 * KIB), Ok(()));
    drop(other);
    assert!(poll(&mut waiter).is_pending());
    drop(body);
    assert!(ready(&mut waiter).is_ok());
}

#[test]
fn a_write_counts_at_once_and_keeps_within_the_budget_if_it_can() {
    for write in WRITES {
        let pool = capped(640);
        let mut body = pool.take(0);
        for _ in 0..640 {
            write(&mut body, &[7; KIB]);
            assert_eq!(pool.total_bytes(), body.capacity());
        }
        assert!(body.capacity() == 640 * KIB && *body == [7; 640 * KIB]);
    }
}

// Promise: No take passes `max_bytes`, and no return `max_idle_bytes`.
#[test]
fn a_write_past_the_budget_frees_what_is_idle_and_holds_up_every_take() {
    for write in WRITES {
        let pool = capped(8);
        let (mut body, other) = (pool.take(0), pool.take(KIB));
        with_parked_thread(
            || (0..WARM).for_each(|_| drop(pool.take(KIB))),
            || write(&mut body, &[7; 20 * KIB]),
        );
        drop(other);
        assert_eq!((body.len(), bytes(&pool)), (20 * KIB, (0, body.capacity())));
        assert_eq!(pool.try_take(KIB).unwrap_err(), TakeError::Exhausted);
        let mut waiter = pending(pool.take_async(KIB));
        drop(body);
        assert_eq!((ready(&mut waiter).unwrap().capacity(), pool.total_bytes()), (KIB, KIB));
    }
}

#[test]
fn grown_buffers_do_not_pile_up() {
    let ways: [fn(&mut Buffer); 4] = [
        |buffer| buffer.resize(64 * KIB + 1, 0),
        |buffer| buffer.resize(64 * KIB, 0),
        |buffer| (0..65).for_each(|_| buffer.write_all(&[0; KIB]).unwrap()),
        |buffer| Buffer::grow(buffer, 65 * KIB).unwrap(),
    ];
    for grow in ways {
        let pool = BufferPool::<u8>::new();
        (0..200).for_each(|_| grow(&mut pool.take(KIB)));
        assert!(pool.idle_bytes() <= 128 * KIB, "{pool:?}");
    }
}

#[test]
fn a_buffer_can_grow_after_its_pool_has_gone() {
    let mut body = capped(8).take(0);
    assert_eq!(Buffer::grow(&mut body, 8 * KIB), Ok(()));
    assert_eq!(Buffer::grow(&mut body, 9 * KIB), Err(TakeError::TooLarge));
}
