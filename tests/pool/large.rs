//! An object that is reused stays where it is, and so needs no stack.

use magpool::{FramePool, Pool, Pooled};
use std::thread;
use std::time::Duration;

type Page = [u8; 1 << 20];

fn page() -> Page {
    [0; 1 << 20]
}

fn with_stack(bytes: usize, f: impl FnOnce() + Send) {
    let builder = thread::Builder::new().stack_size(bytes);
    thread::scope(|scope| builder.spawn_scoped(scope, f).unwrap().join().unwrap());
}

const ROOMY: usize = 256 << 20;
const TIGHT: usize = 512 << 10;

#[test]
fn a_pool_reuses_and_destroys_on_a_small_stack() {
    let builder = Pool::builder(page, |page| page[0] = 0).max_size(4).validate(|_| true);
    let pool = builder.manual_sweep().idle_timeout(Duration::ZERO).build();
    with_stack(ROOMY, || assert_eq!(pool.prewarm(4), Ok(4)));
    with_stack(TIGHT, || {
        pool.take()[0] = 1;
        pool.take_owned()[0] = 1;
        drop((pool.try_take(), pool.take_timeout(Duration::MAX), pool.try_entry()));
        drop(futures::executor::block_on(pool.take_async()));
        pool.release(Pooled::into_handle(pool.take())).unwrap();
        Pooled::discard(pool.take());
        assert_eq!((pool.trim(2), pool.sweep() + pool.sweep()), (1, 2));
    });
    assert_eq!(pool.stats().created, 4);
}

#[test]
fn a_frame_pool_reuses_on_a_small_stack() {
    let mut frame = FramePool::new(page, |page| page[0] = 0);
    for stack in [ROOMY, TIGHT] {
        with_stack(stack, || {
            frame.take()[0] = 1;
            frame.reset();
        });
    }
    assert_eq!(frame.size(), 1);
    with_stack(ROOMY, || drop(frame));
}

#[cfg(feature = "keyed")]
#[test]
fn a_keyed_pool_reuses_on_a_small_stack() {
    let keyed = magpool::KeyedPool::<u8, Page>::new(|page| page[0] = 0);
    for stack in [ROOMY, TIGHT] {
        with_stack(stack, || keyed.take_with(&0, page).unwrap()[0] = 1);
    }
    assert_eq!(keyed.stats().created, 1);
    with_stack(TIGHT, || assert_eq!((keyed.prewarm(&0, 1, page), keyed.trim(0)), (0, 1)));
}
