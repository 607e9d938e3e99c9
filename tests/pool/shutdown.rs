//! Waiting for a closed pool to drain.

use crate::common::*;
use magpool::{NoFactory, Pool, Pooled};
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Context;
use std::thread;
use std::time::Duration;

#[test]
fn an_empty_pool_drains_only_once_closed() {
    let pool = Census::default().builder().prewarm(3).build();
    pool.trim(0);
    assert!(!pool.wait_drained(Duration::from_millis(1)));
    thread::scope(|scope| {
        let watcher = scope.spawn(|| pool.wait_drained(Duration::MAX));
        let mut drained = pending(pool.drained());
        pool.close();
        ready(&mut drained);
        assert!(watcher.join().unwrap());
    });
    assert!(pool.wait_drained(Duration::ZERO));
}

#[test]
fn each_end_of_the_last_object_wakes_every_watcher() {
    let ends: [fn(Pooled<'_, Object>); 4] = [
        |held| drop(held),
        |held| drop(Pooled::into_owned(held)),
        |held| drop(Pooled::detach(held)),
        |held| Pooled::discard(held),
    ];
    for end in ends {
        let pool = Census::default().builder().max_size(2).build();
        let [other, last] = [(); 2].map(|()| pool.take());
        pool.close();
        let (waker, wakes) = counting_waker();
        let [mut first, cancelled, mut third] = [(); 3].map(|()| {
            let mut drained = Box::pin(pool.drained());
            assert!(drained.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            drained
        });
        drop((cancelled, other));
        assert_eq!(wakes.load(SeqCst), 0);
        end(last);
        assert_eq!(wakes.load(SeqCst), 2);
        [&mut first, &mut third].into_iter().for_each(ready);
    }
}

#[test]
fn a_vacant_entry_counts_as_an_object() {
    let pool = Census::default().builder().build();
    let vacant = pool.try_entry();
    pool.close();
    assert!(!pool.wait_drained(Duration::from_millis(2)));
    drop(vacant);
    assert!(pool.wait_drained(Duration::ZERO));
}

#[test]
fn a_pool_that_closes_under_load_drains() {
    for _ in 0..200 {
        let census = Census::default();
        let pool = census.builder().build();
        on_threads(3, |index| match index {
            0 => {
                wait_until(|| census.created() > 0);
                pool.close();
                assert!(pool.wait_drained(60 * SECOND) && census.alive() == 0);
            }
            _ => std::iter::from_fn(|| pool.try_take().ok()).for_each(drop),
        });
    }
}

#[test]
fn futures_can_be_spawned_though_the_objects_are_not_sync() {
    let pool: &'static Pool<Cell<u8>, NoFactory> = {
        static POOL: std::sync::OnceLock<Pool<Cell<u8>, NoFactory>> = std::sync::OnceLock::new();
        POOL.get_or_init(|| Pool::manual_builder(|_| ()).build())
    };
    let (take, drained) = (pool.take_idle_async(), pool.drained());
    pool.close();
    let both = async { (take.await.is_err(), drained.await).0 };
    assert!(thread::spawn(|| futures::executor::block_on(both)).join().unwrap());
}
