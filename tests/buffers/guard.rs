//! What a holder can do with a buffer.

use crate::common::{Census, at_thread_exit, boom, booms, on_dead_thread};
use crate::{KIB, bytes};
use magpool::{Buffer, BufferPool, TakeError};
use std::io::{IoSlice, Write};
use std::sync::Arc;

#[test]
fn a_buffer_comes_back_empty_from_any_thread() {
    let pool = BufferPool::<u8>::default();
    let mut buffer = pool.take(KIB);
    let address = buffer.as_ptr();
    write!(buffer, "a{}", 1).unwrap();
    assert_eq!(buffer.write_vectored(&[IoSlice::new(b"b"), IoSlice::new(b"c")]).unwrap(), 2);
    buffer.as_mut()[0] = b'A';
    assert_eq!((buffer.as_ref(), format!("{buffer:?}")), (&b"A1bc"[..], format!("{:?}", b"A1bc")));

    let tail = bytes::Bytes::from_owner(buffer).slice(2..);
    assert_eq!(pool.idle_bytes(), 0);
    on_dead_thread(|| drop(tail));
    let again = pool.take(KIB / 2 + 1);
    assert_eq!((again.len(), again.as_ptr()), (0, address));
}

#[test]
#[cfg(feature = "bytes")]
fn a_buffer_is_buf_mut() {
    use bytes::BufMut;
    let mut buffer = BufferPool::<u8>::new().take(64);
    assert_eq!((buffer.chunk_mut().len(), buffer.has_remaining_mut()), (64, true));
    buffer.chunk_mut()[..1].copy_from_slice(&[9]);
    // SAFETY: that byte has just been written.
    unsafe { buffer.advance_mut(1) };
    buffer.put_u16(0x0102);
    buffer.put(&[3][..]);
    buffer.put_bytes(7, 100);
    assert_eq!(*buffer, [&[9, 1, 2, 3][..], &[7; 100]].concat());
}

#[test]
fn into_vec_leaves_the_pool() {
    let pool = BufferPool::<u8>::builder().max_bytes(KIB).build();
    let mut buffer = pool.take(KIB);
    buffer.resize(5000, 1);
    assert_eq!(Buffer::into_vec(buffer), [1; 5000]);
    let stats = pool.stats();
    assert_eq!((bytes(&pool), stats.size, stats.detached, stats.destroyed), ((0, 0), 0, 1, 0));
}

#[test]
fn a_changed_buffer_is_kept_only_with_the_capacity_of_a_class() {
    for (capacity, is_kept) in [(1, false), (100, false), (128, true), (5000, false), (5120, true)]
    {
        let pool = BufferPool::<u8>::new();
        let mut buffer = pool.take(KIB);
        *buffer = Vec::with_capacity(capacity);
        buffer.push(1);
        assert_eq!(bytes(&pool), (0, KIB));
        drop(buffer);
        let kept = if is_kept { capacity } else { 0 };
        assert_eq!(bytes(&pool), (kept, kept));
        assert!(pool.take(capacity).is_empty());
        assert_eq!(pool.stats().created, if is_kept { 1 } else { 2 });
    }
}

#[test]
fn a_buffer_that_has_grown_past_a_cap_is_freed() {
    let builder = BufferPool::<u8>::builder;
    for pool in [builder().max_bytes(4 * KIB).build(), builder().max_idle_bytes(4 * KIB).build()] {
        pool.take(64).reserve_exact(4 * KIB + 1);
        assert_eq!((bytes(&pool), pool.stats().destroyed), ((0, 0), 1));
        pool.take(64).reserve_exact(4 * KIB);
        assert_eq!(bytes(&pool), (4 * KIB, 4 * KIB));
    }
}

#[test]
fn a_buffer_whose_vec_was_taken_counts_for_nothing() {
    let pool = BufferPool::<u8>::new();
    let vec = std::mem::take(&mut *pool.take(KIB));
    assert_eq!((vec.capacity(), bytes(&pool), pool.stats().size), (KIB, (0, 0), 0));
}

#[test]
fn elements_drop_at_the_return() {
    let (census, pool) = (Census::default(), BufferPool::new());
    pool.take(4).push(census.object());
    pool.take(4).extend((0..100).map(|_| census.object()));
    assert_eq!((census.created(), census.alive()), (101, 0));
}

struct OnDrop(Box<dyn Fn() + Send>);

impl Drop for OnDrop {
    fn drop(&mut self) {
        (self.0)();
    }
}

#[test]
fn an_element_may_panic_or_use_the_pool_as_it_drops() {
    let pool = Arc::new(BufferPool::builder().max_bytes(64).build());
    let bomb = || OnDrop(Box::new(|| boom()));
    assert!(booms(|| pool.take(1).push(bomb())));
    assert_eq!(bytes(&pool), (0, 0));
    assert!(booms(|| {
        let mut held = pool.take(1);
        held.push(bomb());
        boom()
    }));

    let same = Arc::clone(&pool);
    let check = move || assert_eq!(same.try_take(1).err(), Some(TakeError::Exhausted));
    pool.take(1).push(OnDrop(Box::new(check)));
    assert_eq!(bytes(&pool), (64, 64));
    assert!(pool.take(1).is_empty());
}

#[test]
fn a_buffer_outlives_its_pool() {
    let pool = BufferPool::<u8>::builder().max_idle_bytes(KIB).build();
    drop(pool.take(64));
    let [mut same, mut grown, kept] = [64; 3].map(|len| pool.take(len));
    drop(pool);
    same.push(1);
    grown.resize(KIB, 1);
    assert_eq!((same.len(), grown.len(), Buffer::into_vec(kept).capacity()), (1, KIB, 64));
}

#[test]
fn it_works_as_a_thread_exits() {
    let pool = Arc::new(BufferPool::<u8>::builder().max_bytes(KIB).max_idle_bytes(KIB).build());
    let same = Arc::clone(&pool);
    at_thread_exit(|| drop(pool.take(64)), move || same.take(KIB).push(1));
    assert_eq!((bytes(&pool), pool.stats().in_use), ((KIB, KIB), 0));
}

#[test]
fn the_types_cross_threads() {
    fn both(_: impl Send + Sync) {}
    let (pool, cells) = (BufferPool::<u8>::new(), BufferPool::<std::cell::Cell<u8>>::new());
    both((pool.take(1), pool.take_async(1), &cells, BufferPool::<u8>::builder()));
    let (taken, future) = (cells.take(1), cells.take_async(1));
    assert_eq!(on_dead_thread(move || (drop(future), taken.capacity()).1), 64);
}
