//! Costs that no public method shows, counted in steps.

use super::KeyedPool;
use crate::common::steps::steps_of;
use crate::engine::core::tests::with_crowd;
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

const SIZES: [usize; 2] = [200, 20_000];
const TIMEOUT: Duration = Duration::from_secs(1);

fn touch(pool: &KeyedPool<usize, ()>, key: usize) {
    drop(pool.take_with(&key, || ()).unwrap());
}

/// At its `max_size`, with one idle object for each key.
fn full(keys: usize) -> KeyedPool<usize, ()> {
    let pool =
        KeyedPool::builder(|()| ()).max_size(keys).idle_timeout(TIMEOUT).manual_sweep().build();
    (0..keys).for_each(|key| touch(&pool, key));
    pool
}

// Promise: Keys that are not in use cost no time.
#[test]
fn a_take_at_max_size_and_a_sweep_with_nothing_due_do_not_grow_with_the_keys() {
    let [few, many] = SIZES.map(|keys| {
        let (pool, start) = (full(keys), Instant::now());
        pool.sweep_at(start);
        let dearest_take = (keys..keys + 100).map(|key| steps_of(|| touch(&pool, key))).max();
        (0..keys + 100).for_each(|key| drop(pool.take_idle(&key)));
        // It ends a period, in which every object was used.
        let sweep = steps_of(|| assert_eq!(pool.sweep_at(start + TIMEOUT), 0));
        [dearest_take.unwrap(), sweep, steps_of(|| pool.stats()) + 1]
    });
    assert!((0..3).all(|cost| many[cost] <= 2 * few[cost]) && few[0] > 0, "{few:?} {many:?}");
}

#[test]
fn an_exhausted_take_does_not_grow_with_the_keys() {
    let [few, many] = SIZES.map(|keys| {
        let pool = full(keys);
        let _held: Vec<_> = (0..keys).map(|key| pool.take_idle(&key)).collect();
        steps_of(|| assert!(pool.take_with(&keys, || ()).is_err()))
    });
    assert_eq!(few, many);
}

#[test]
fn a_warm_take_and_return_need_no_shard() {
    let pool = &KeyedPool::new(|()| ());
    let round = || drop([(); 16].map(|()| pool.take_with(&0, || ()).unwrap()));
    let ((go, may_go), (done, is_done)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            (0..100).for_each(|_| round());
            done.send(()).unwrap();
            may_go.recv().unwrap();
            round();
            done.send(()).unwrap();
        });
        is_done.recv().unwrap();
        let _all =
            (pool.core.lock(), pool.core.store.shards().map(|it| it.lock()).collect::<Vec<_>>());
        go.send(()).unwrap();
        assert_eq!(is_done.recv_timeout(Duration::from_secs(60)), Ok(()));
    });
}

#[test]
fn stats_cost_nothing_for_keys_that_once_were_hot_or_threads_that_have_gone() {
    let pool = &KeyedPool::new(|()| ());
    let work = || (0..20_000).for_each(|take| touch(pool, take / 40));
    with_crowd(20, work, || assert_eq!(steps_of(|| pool.stats()), 20));
    pool.stats();
    assert_eq!(steps_of(|| pool.stats()), 0);
}

#[test]
fn a_put_at_max_size_does_not_grow_with_its_keys_older_objects() {
    let [few, many] = SIZES.map(|objects| {
        let pool = KeyedPool::builder(|()| ()).max_size(objects + 1000).build();
        pool.prewarm(&0, objects, || ());
        (1..=1000).for_each(|key| touch(&pool, key));
        steps_of(|| (0..1000).for_each(|turn| pool.put(turn % 2 * 5000, ()).unwrap()))
    });
    // One pass over them is shared by all the puts.
    assert!(many < 2 * few + 3 * SIZES[1], "{few} {many}");
}

#[test]
fn serving_the_waiters_of_many_keys_in_any_order_costs_the_same_for_each() {
    for keys in SIZES {
        let pool = KeyedPool::builder(|()| ()).max_size_per_key(1).build();
        let names: Vec<_> = (0..keys).collect();
        let mut held: Vec<_> = names.iter().map(|key| pool.take_with(key, || ())).collect();
        let mut waiters: Vec<_> = names.iter().map(|key| Box::pin(pool.entry_async(key))).collect();
        for waiter in &mut waiters {
            assert!(waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        }
        fastrand::Rng::with_seed(1).shuffle(&mut held);
        let each = steps_of(|| drop(held)) / keys;
        assert!((1..50).contains(&each), "{each} steps for each of {keys}");
    }
}

/// The object may be all that keeps the shard alive, and another thread can destroy it before `unlock` has returned.
#[test]
fn a_return_counts_its_key_for_as_long_as_it_uses_the_shard() {
    let pool = KeyedPool::builder(|()| ()).max_size(1).build();
    let guard = pool.take_with(&0, || ()).unwrap();
    let key = pool.key(&0).unwrap();
    let (shard, before) = (key.shard(), Arc::strong_count(&key));
    thread::scope(|scope| {
        scope.spawn(|| drop(guard));
        let start = Instant::now();
        while Arc::strong_count(&key) == before && start.elapsed() < Duration::from_secs(60) {
            thread::yield_now();
        }
        let during = Arc::strong_count(&key);
        drop(shard);
        assert_eq!(during, before + 1);
    });
}
