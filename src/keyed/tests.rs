//! Costs that no public method shows, counted in steps.

use super::KeyedPool;
use crate::pool::tests::with_crowd;
use crate::steps::steps_of;
use std::sync::mpsc;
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
