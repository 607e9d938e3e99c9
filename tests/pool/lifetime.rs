//! `max_lifetime`.

use crate::common::*;
use magpool::{Pool, Pooled};
use std::thread;
use std::time::{Duration, Instant};

const HOUR: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_millis(2);

// Promise: Objects expire with no call from you, whichever thread returned them.
#[test]
fn no_kind_of_take_lends_an_object_that_is_too_old() {
    type Take = fn(&Pool<Object>) -> Option<usize>;
    let takes: [Take; 4] = [
        |pool| Some(pool.take().id),
        |pool| Some(pool.take_timeout(SECOND).ok()?.id),
        |pool| Some(futures::executor::block_on(pool.take_async()).ok()?.id),
        |pool| Some(pool.take_idle().map_or(2, |object| object.id)),
    ];
    for take in takes {
        let census = Census::default();
        let pool = census.builder().max_lifetime(SHORT).prewarm(1).build();
        drop(pool.attach(census.object()));
        thread::sleep(SHORT);
        assert_eq!((take(&pool), pool.stats().destroyed), (Some(2), 2));
    }
}

#[test]
fn a_waiter_gets_a_new_object_for_one_that_grew_old_in_use() {
    let pool = Census::default().builder().max_size(1).max_lifetime(SHORT).build();
    let held = pool.take();
    let [mut first, mut second] = [(); 2].map(|()| pending(pool.take_async()));
    thread::sleep(SHORT);
    drop(held);
    assert!(poll(&mut second).is_pending());
    assert_eq!(ready(&mut first).unwrap().id, 1);
}

#[test]
fn a_sweep_destroys_the_idle_objects_that_are_too_old_and_no_others() {
    let census = Census::default();
    let pool = census.builder().max_lifetime(HOUR).keep_at_least(300).sweep_limit(200).build();
    let [held, moved] = [(); 2].map(|()| pool.take());
    burst(&pool, 300);
    thread::sleep(SHORT);
    let between = Instant::now();
    thread::sleep(SHORT);
    // Its age counts from the attach.
    drop(pool.attach(Pooled::detach(moved)));

    assert_eq!(pool.sweep(), 0);
    assert_eq!([(); 3].map(|()| pool.sweep_at(between + HOUR)), [200, 100, 0]);
    drop(held);
    assert_eq!(pool.sweep_at(between + HOUR), 1);
    assert_eq!((census.alive(), pool.take().id), (1, 1));
}

#[test]
fn the_longest_lifetime_never_ends() {
    let pool = Census::default().builder().max_lifetime(Duration::MAX).prewarm(1).build();
    assert_eq!((pool.sweep_at(Instant::now() + HOUR * 1_000_000), pool.take().id), (0, 0));
}
