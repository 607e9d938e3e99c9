//! `overtaking`.

use crate::common::*;
use magpool::{Pool, Pooled, TakeError};
use std::thread;
use std::time::Duration;

fn single(patience: Duration) -> Pool<Object> {
    Census::default().builder().max_size(1).overtaking(patience).build()
}

#[test]
fn a_new_take_passes_waiters_that_keep_their_order() {
    let frees: [fn(Pooled<'_, Object>); 2] = [|held| drop(held), |held| Pooled::discard(held)];
    for free in frees {
        let pool = single(Duration::MAX);
        let held = pool.take();
        let [mut first, mut second] = [(); 2].map(|()| pending(pool.take_async()));
        free(held);
        let passing = pool.try_take().unwrap();
        assert!(poll(&mut first).is_pending());
        drop(passing);
        assert!(poll(&mut second).is_pending());
        drop(ready(&mut first).unwrap());
        assert!(ready(&mut second).is_ok());
        assert_eq!(pool.stats().waits, 2);
    }
}

#[test]
fn nothing_passes_a_waiter_that_has_waited_long_enough() {
    for patience in [Duration::ZERO, Duration::from_millis(2)] {
        let pool = single(patience);
        let held = pool.take();
        let mut waiter = pending(pool.take_async());
        thread::sleep(patience);
        drop(held);
        assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
        assert_eq!(pool.take_timeout(Duration::ZERO).unwrap_err(), TakeError::TimedOut);
        assert!(ready(&mut waiter).is_ok());
    }
}

/// The others never stop taking until each has had its turns.
#[test]
fn no_thread_starves() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    const THREADS: usize = 12;
    let (pool, content) = (single(Duration::from_micros(100)), AtomicUsize::new(0));
    on_threads(THREADS, |_| {
        for turn in (0..).take_while(|_| content.load(SeqCst) < THREADS) {
            let mut held = pool.take();
            held.work();
            content.fetch_add(usize::from(turn == 50), SeqCst);
            thread::yield_now();
        }
    });
    assert_eq!((pool.stats().created, pool.stats().idle), (1, 1));
}

#[test]
fn no_waiter_is_sent_back_to_wait_beside_spare_capacity() {
    let pool = Pool::manual_builder(|_| ()).max_size(2).overtaking(Duration::MAX).build();
    let [first, second] = [1, 2].map(|number| pool.attach(number).unwrap());
    let mut entry = pending(pool.entry_async());
    drop(first);
    Pooled::discard(second);
    let _idle = pool.take_idle_timeout(Duration::ZERO);
    assert!(ready(&mut entry).is_ok());
}
