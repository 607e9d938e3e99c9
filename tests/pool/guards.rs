//! One owner at a time, and each object dropped once.

use crate::common::*;
use magpool::{OwnedPooled, Pool, Pooled, TakeError};
use std::collections::HashSet;
use std::sync::LazyLock;

#[test]
fn the_last_object_returned_is_the_next_taken() {
    let pool = Census::default().builder().build();
    let (first, second) = (pool.take(), pool.take());
    drop((second, first));
    assert_eq!([pool.take(), pool.take()].map(|object| object.id), [0, 1]);
}

#[test]
fn any_number_held_come_back_distinct_and_clean() {
    let census = Census::default();
    let pool = census.builder().build();
    for count in [1, 95, 96, 97, 191, 192, 193, 289, 5000, 5000] {
        let mut held: Vec<_> = (0..count).map(|_| pool.take()).collect();
        held.iter_mut().for_each(|object| object.work());
        assert_eq!(held.iter().map(|object| object.id).collect::<HashSet<_>>().len(), count);
        drop(held);
        assert_eq!((census.created(), pool.stats().idle), (count, count));
    }
    drop(pool);
    assert_eq!(census.alive(), 0);
}

// Promise: `stats` is exact when the pool is quiet.
#[test]
fn stats_count_every_way_in_and_out() {
    let census = Census::default();
    let pool = census.builder().prewarm(4).build();
    let (_held, _kept) = (pool.take(), Pooled::detach(pool.take()));
    Pooled::discard(pool.take());
    drop(pool.attach(census.object()));
    let stats = pool.stats();
    assert_eq!((stats.size, stats.idle, stats.in_use, stats.waiting), (3, 2, 1, 0));
    assert_eq!((stats.created, stats.destroyed, stats.attached, stats.detached), (4, 1, 1, 1));
}

#[test]
fn take_idle_never_creates() {
    let pool = Pool::<String>::default();
    assert!(pool.take_idle().is_none());
    drop(pool.take());
    assert!(pool.take_idle().is_some());
    assert_eq!(pool.stats().created, 1);
}

#[test]
fn owned_guards_outlive_the_pool() {
    let census = Census::default();
    let pool = census.builder().build();
    warm(&pool);
    let guards =
        [pool.take_owned(), Pooled::into_owned(pool.take()), pool.take().into(), pool.take_owned()];
    burst(&pool, 3);
    drop(pool);
    assert_eq!(census.alive(), 4);

    let [here, elsewhere, detached, discarded] = guards;
    drop(here);
    on_dead_thread(|| drop(elsewhere));
    OwnedPooled::discard(discarded);
    let _value = OwnedPooled::detach(detached);
    assert_eq!(census.alive(), 1);
}

#[test]
fn owned_returns_race_the_pools_drop() {
    let census = Census::default();
    for round in 0..200 {
        let pool = census.builder().build();
        let guards: Vec<_> = (0..200).map(|_| pool.take_owned()).collect();
        if round % 2 == 0 {
            warm(&pool);
        }
        std::thread::scope(|scope| {
            scope.spawn(|| drop(pool));
            drop(guards);
        });
        assert_eq!(census.alive(), 0);
    }
}

#[test]
fn a_forgotten_guard_keeps_its_capacity() {
    // Leaked on purpose, so kept where a leak checker can see it.
    static KEPT: std::sync::Mutex<Option<OwnedPooled<Object>>> = std::sync::Mutex::new(None);
    let census = Census::default();
    let pool = census.builder().max_size(1).build();
    *KEPT.lock().unwrap() = Some(pool.take_owned());
    assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
    drop(pool);
    assert_eq!(census.alive(), 1);
}

#[test]
fn closing_destroys_now_or_at_return() {
    let census = Census::default();
    let pool = census.builder().build();
    warm(&pool);
    let held = pool.take();
    burst(&pool, 300);
    pool.close();
    assert_eq!(census.alive(), 1);
    drop(held);
    assert_eq!(census.alive(), 0);

    assert!(pool.is_closed() && pool.take_idle().is_none());
    assert_eq!(pool.try_take().unwrap_err(), TakeError::Closed);
    assert_eq!(pool.try_entry().unwrap_err(), TakeError::Closed);
    let full = pool.attach(census.object()).unwrap_err();
    assert!(full.is_closed() && full.to_string().ends_with("closed"));
}

#[test]
#[should_panic(expected = "the pool is closed")]
fn take_panics_once_closed() {
    let pool = Pool::<String>::default();
    pool.close();
    drop(pool.take());
}

/// Each destruction returns another object, which must not nest one call deeper each time.
#[test]
fn closing_objects_that_hold_guards_does_not_recurse() {
    let pool = Pool::new(|| None::<Box<dyn Send>>, |_| ());
    let mut outer: Vec<_> = (0..50_000).map(|_| pool.take()).collect();
    outer.iter_mut().for_each(|object| **object = Some(Box::new(pool.take_owned())));
    drop(outer);
    pool.close();
    assert_eq!(pool.stats().destroyed, 100_000);
}

#[test]
fn zero_sized_and_over_aligned_types() {
    let units = Pool::builder(|| (), |()| ()).max_size(300).build();
    burst(&units, 300);
    assert_eq!(units.stats().idle, 300);

    #[repr(align(8192))]
    struct Page(u8);
    let pages = Pool::new(|| Page(0), |page| page.0 = 0);
    let held: Vec<_> = (0..200).map(|_| pages.take()).collect();
    assert!(held.iter().all(|page| (&raw const **page).addr() % 8192 == 0));
}

#[test]
fn guards_are_small_and_forward_their_traits() {
    static POOL: LazyLock<Pool<Vec<u8>>> = LazyLock::new(Pool::default);
    let mut guard = POOL.take_owned();
    guard.extend([1, 2]);
    AsMut::<[u8]>::as_mut(&mut guard)[0] = 3;
    assert_eq!(format!("{guard:?}"), "[3, 2]");
    assert_eq!(size_of::<Option<OwnedPooled<Vec<u8>>>>(), size_of::<usize>());

    let bytes = bytes::Bytes::from_owner(guard);
    let tail = bytes.slice(1..);
    drop(bytes);
    assert_eq!((&tail[..], POOL.stats().idle), (&[2][..], 0));
    drop(tail);
    assert_eq!(POOL.stats().idle, 1);
}

#[test]
fn futures_are_send_and_sync_though_the_objects_are_not_sync() {
    fn is_ready(future: impl Future + Send + Sync) -> bool {
        poll(&mut Box::pin(future)).is_ready()
    }
    let pool = Pool::manual_builder(|_: &mut std::cell::Cell<u8>| ()).build();
    assert!(is_ready(pool.take_async()) && is_ready(pool.entry_async()));
    assert!(!is_ready(pool.take_idle_async()) && !is_ready(pool.drained()));
}
