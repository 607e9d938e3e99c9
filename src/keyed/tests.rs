//! Costs that no public method shows, counted in steps.

use super::{KeyedPool, KeyedPooled};
use crate::pool::tests::with_crowd;
use crate::steps::steps_of;
use crate::sync::HEAVY_FENCES;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

const SIZES: [usize; 2] = [200, 20_000];
const TIMEOUT: Duration = Duration::from_secs(1);

fn touch(pool: &KeyedPool<usize, ()>, key: usize) {
    drop(pool.take_with(&key, || ()).unwrap());
}

/// At its `max_size`, with one idle object for each key.
fn full(keys: usize) -> KeyedPool<usize, ()> {
    let pool = KeyedPool::builder(|()| ()).max_size(keys).idle_timeout(TIMEOUT).build();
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
fn a_warm_take_reaches_no_shard_and_a_sweep_makes_no_heavy_fence() {
    let (pool, start) = (&full(100), Instant::now());
    let round = || (0..100).for_each(|key| touch(pool, key));
    thread::scope(|scope| {
        scope.spawn(|| {
            assert!(steps_of(|| (0..2000).for_each(|_| round())) > 0);
            assert_eq!(steps_of(round), 0);
        });
    });
    let fences = HEAVY_FENCES.get();
    let swept: usize = (0..3).map(|periods| pool.sweep_at(start + periods * TIMEOUT)).sum();
    assert_eq!((swept, HEAVY_FENCES.get()), (100, fences));
}

#[test]
fn a_keys_cost_forgets_the_threads_that_have_gone() {
    let pool = &full(1);
    for _ in 0..200 {
        thread::scope(|scope| _ = scope.spawn(|| (0..100).for_each(|_| touch(pool, 0))));
    }
    assert!(steps_of(|| (pool.stats(), touch(pool, 0))) < 100);
}

#[test]
fn a_trim_withdraws_the_empty_magazines_of_threads_that_have_gone() {
    let (pool, keys) = (&KeyedPool::new(|()| ()), Mutex::new(0..100));
    let _in_use: Vec<_> = (0..100).map(|key| pool.take_with(&key, || ())).collect();
    // Each has a key of its own, or one thread's steals would withdraw another's magazine.
    let work = || {
        let key = keys.lock().unwrap().next().unwrap();
        (0..100).for_each(|_| touch(pool, key));
        KeyedPooled::discard(pool.take_idle(&key).unwrap());
    };
    let cost = || steps_of(|| pool.stats());
    with_crowd(100, work, || assert!(cost() >= 100));
    pool.trim(usize::MAX);
    assert!(cost() <= 20, "it still takes {} steps", cost());
}

#[test]
fn a_put_at_max_size_does_not_grow_with_its_keys_older_objects() {
    let [few, many] = SIZES.map(|objects| {
        let pool = KeyedPool::builder(|()| ()).max_size(objects + 1000).build();
        pool.prewarm(&0, objects, || ());
        (1..=1000).for_each(|key| touch(&pool, key));
        steps_of(|| (0..1000).for_each(|_| pool.put(0, ()).unwrap()))
    });
    // One pass over them is shared by all the puts.
    assert!(many < 2 * few + 3 * SIZES[1], "{few} {many}");
}
