//! `prewarm`, `remove`, `stats_of`, `retain`, expiry and `close`.

use crate::common::*;
use crate::{Keyed, builder, heat, take};
use magpool::{KeyedEntry, KeyedPool, KeyedPooled, TakeError};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

#[test]
fn prewarm_stops_at_each_cap_and_evicts_nothing() {
    let (census, log) = (Census::default(), Log::default());
    let builders = [
        builder(&log).max_size(4),
        builder(&log).max_size_per_key(3),
        builder(&log).max_idle_per_key(3),
    ];
    for builder in builders {
        let pool = builder.build();
        let prewarm = |key, idle| pool.prewarm(key, idle, || census.object());
        assert_eq!([prewarm("a", 0), prewarm("b", 1), prewarm("a", 2)], [0, 1, 2]);
        assert_eq!((prewarm("a", usize::MAX), census.alive(), pool.stats().destroyed), (1, 4, 0));
    }
    let pool = builder(&log).max_idle_per_key(0).build();
    assert_eq!((pool.prewarm("a", 1, || unreachable!()), pool.key_count()), (0, 0));
}

#[test]
fn a_prewarmed_object_is_new_and_a_panic_keeps_those_before() {
    let pool = KeyedPool::<u8, u8>::builder(|n| *n = 0).lazy_reset().max_size(3).build();
    let mut values = [7, 7].into_iter();
    assert!(booms(|| pool.prewarm(&0, 3, || values.next().unwrap_or_else(|| boom()))));
    assert_eq!((pool.stats().size, *pool.take_idle(&0).unwrap()), (2, 7));
    assert_eq!(*pool.take_idle(&0).unwrap(), 0);
}

// Promise: After `remove`, no object that the key had is lent again.
#[test]
fn remove_takes_the_idle_objects_now_and_the_others_as_they_return() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).max_size_per_key(3).build();
    heat(&pool, "a", &census);
    let old = take(&pool, "a", &census);
    let Ok(KeyedEntry::Vacant(vacant)) = pool.try_entry("a") else { panic!("nothing is idle") };
    drop(take(&pool, "b", &census));
    let remove = || assert_eq!((pool.remove("a"), pool.remove("c")), (1, 0));
    with_parked_thread(|| heat(&pool, "a", &census), remove);
    assert_eq!(log.take(), "a2");

    heat(&pool, "a", &census);
    let new = take(&pool, "a", &census);
    assert_eq!(pool.take_with("a", || unreachable!()).unwrap_err(), TakeError::Exhausted);
    drop((old, vacant.insert(census.object()), new));
    assert_eq!((log.take().as_str(), take(&pool, "a", &census).id), ("a0 a4", 3));
    assert_eq!(pool.stats_of("b").unwrap().idle, 1);
}

// Promise: After `remove`, no object that the key had is lent again.
#[test]
fn no_old_object_is_lent_while_its_key_is_being_removed() {
    type Named = KeyedPool<u8, &'static str>;
    let log = Log::default();
    let pool = Arc::new_cyclic(|pool: &std::sync::Weak<Named>| {
        let (pool, log, first) = (pool.clone(), log.clone(), AtomicBool::new(true));
        let meanwhile = move |_: &_, _| {
            if let Some(pool) = pool.upgrade().filter(|_| first.swap(false, SeqCst)) {
                pool.put(1, "new").unwrap();
                let taken = [(); 3].map(|()| pool.take_idle(&1));
                let made = pool.take_with(&1, || "made").unwrap();
                taken.iter().flatten().chain([&made]).for_each(|object| log.push(**object));
                KeyedPooled::detach(made);
            }
        };
        Named::builder(|_| ()).on_destroy(meanwhile).build()
    });
    pool.prewarm(&1, 3, || "old");
    assert_eq!(pool.remove(&1), 3);
    assert_eq!((log.take().as_str(), pool.stats().size), ("new made", 1));
    assert_eq!(pool.take_idle(&1).as_deref(), Some(&"new"));
}

#[test]
fn a_key_is_dropped_with_its_last_object_however_that_goes() {
    type Shared = KeyedPool<Arc<str>, ()>;
    let ways: [fn(&Shared); 7] = [
        |pool| _ = pool.trim(0),
        |pool| _ = pool.remove("level"),
        |pool| _ = pool.retain(|_, ()| false),
        |pool| _ = pool.sweep() + pool.sweep(),
        |pool| pool.put("other".into(), ()).unwrap(),
        |pool| KeyedPooled::detach(pool.take_idle("level").unwrap()),
        Shared::close,
    ];
    // With no cap, so many takes put the object in a front. A `put` then has no need to evict.
    let uncapped = [0, 1, 2, 3, 5, 6].map(|way| (ways[way], 300, usize::MAX));
    for (way, takes, cap) in ways.map(|way| (way, 1, 1)).into_iter().chain(uncapped) {
        let builder = Shared::builder(|()| ()).max_size(cap).manual_sweep();
        let pool = builder.idle_timeout(std::time::Duration::ZERO).build();
        let key = Arc::<str>::from("level");
        let check = || {
            way(&pool);
            assert_eq!(Arc::strong_count(&key), 1);
        };
        with_parked_thread(|| (0..takes).for_each(|_| drop(pool.take_with(&key, || ()))), check);
    }
}

#[test]
fn stats_of_counts_one_key() {
    let (census, pool) = (Census::default(), Keyed::new(Object::clean));
    heat(&pool, "other", &census);
    heat(&pool, "a", &census);
    let [_held, idle, discarded, detached] = [(); 4].map(|()| take(&pool, "a", &census));
    drop((idle, KeyedPooled::discard(discarded), KeyedPooled::detach(detached)));
    pool.put("a".to_owned(), census.object()).unwrap();
    let stats = pool.stats_of("a").unwrap();
    assert_eq!((stats.size, stats.idle, stats.in_use), (3, 2, 1));
    assert_eq!((stats.created, stats.attached, stats.destroyed, stats.detached), (4, 1, 1, 1));
}

#[test]
fn retain_tests_each_object_once_and_outlasts_a_panic() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).build();
    ["a", "b", "c"].into_iter().for_each(|key| _ = pool.prewarm(key, 2, || census.object()));
    on_dead_thread(|| heat(&pool, "b", &census));
    let mut seen = Vec::new();
    let keep = |key: &String, object: &Object| {
        seen.push(object.id);
        assert_eq!(pool.stats_of(key).unwrap().in_use, 1);
        if object.id == 0 { boom() } else { key != "b" }
    };
    assert!(booms(|| pool.retain(keep)));
    seen.sort_unstable();
    assert_eq!((seen, census.alive(), pool.key_count()), (vec![0, 1, 2, 3, 4, 5], 3, 2));
}

#[test]
fn a_test_by_retain_is_no_use() {
    let (census, log, start) = (Census::default(), Log::default(), Instant::now());
    let pool = builder(&log).manual_sweep().idle_timeout(SECOND).build();
    pool.prewarm("a", 3, || census.object());
    pool.sweep_at(start);
    // The take puts a fresh object among the stale ones.
    let mut uses = 0..1;
    pool.retain(|_, _| (uses.next().map(|_| pool.take_idle("a")), true).1);
    assert_eq!((pool.sweep_at(start + SECOND), census.alive()), (2, 1));
}

#[test]
fn a_surplus_expires_under_a_load_that_moves_between_threads() {
    let (census, log, start) = (Census::default(), Log::default(), Instant::now());
    let pool = builder(&log).manual_sweep().idle_timeout(SECOND).build();
    heat(&pool, "a", &census);
    drop([(); 10].map(|()| take(&pool, "a", &census)));
    pool.sweep_at(start);
    with_parked_thread(
        || heat(&pool, "a", &census),
        || with_parked_thread(|| heat(&pool, "a", &census), || heat(&pool, "a", &census)),
    );
    assert_eq!([1, 2].map(|time| pool.sweep_at(start + time * SECOND)), [9, 1]);
}

#[test]
fn a_closed_pool_lends_and_keeps_nothing() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).build();
    heat(&pool, "a", &census);
    let held = take(&pool, "a", &census);
    with_parked_thread(|| heat(&pool, "b", &census), || pool.close());
    assert_eq!((pool.is_closed(), log.take().as_str()), (true, "b1"));
    drop(held);
    assert_eq!((log.take().as_str(), pool.key_count()), ("a0", 0));

    assert_eq!(pool.take_with("a", || unreachable!()).unwrap_err(), TakeError::Closed);
    assert_eq!(pool.prewarm("a", 1, || unreachable!()), 0);
    let full = pool.put("a".to_owned(), census.object()).unwrap_err();
    assert!(full.is_closed() && full.to_string().ends_with("closed"));
}

#[test]
fn on_destroy_may_begin_another_pass_for_each_of_very_many_objects() {
    const KEYS: usize = 10_000;
    type Numbers = KeyedPool<usize, ()>;
    let passes: [fn(&Numbers); 3] =
        [|pool| pool.close(), |pool| _ = pool.trim(0), |pool| _ = pool.retain(|_, ()| false)];
    for pass in passes {
        let pool = Arc::new_cyclic(|pool: &std::sync::Weak<Numbers>| {
            let pool = pool.clone();
            let again = move |_: &_, _: _| pool.upgrade().iter().for_each(|pool| pass(pool));
            Numbers::builder(|()| ()).on_destroy(again).build()
        });
        (0..KEYS).for_each(|key| drop(pool.take_with(&key, || ())));
        pass(&pool);
        assert_eq!((pool.stats().destroyed, pool.stats().size), (KEYS as u64, 0));
    }
}

#[test]
fn a_remove_that_hooks_have_nested_deep_still_removes() {
    type Numbers = KeyedPool<usize, ()>;
    let pool = Arc::new_cyclic(|pool: &std::sync::Weak<Numbers>| {
        let pool = pool.clone();
        let next = move |key: &usize, _: _| _ = pool.upgrade().map(|pool| pool.remove(&(key + 1)));
        Numbers::builder(|()| ()).on_destroy(next).build()
    });
    (0..40).for_each(|key| assert_eq!(pool.prewarm(&key, 2, || ()), 2));
    assert_eq!((pool.remove(&0), pool.key_count()), (2, 0));
}
