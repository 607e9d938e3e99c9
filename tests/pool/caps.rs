//! `max_size`, `max_idle` and the settings that contradict them.

use crate::common::*;
use magpool::{BuildError, Entry, NoFactory, Pool, PoolBuilder, Pooled, TakeError};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, OnceLock, Weak};
use std::thread;

#[test]
fn contradictory_settings_are_named() {
    let error = |set: fn(PoolBuilder<String>) -> PoolBuilder<String>| {
        set(Pool::builder(|| unreachable!(), String::clear)).try_build().unwrap_err().to_string()
    };
    assert_eq!(error(|b| b.max_size(0)), "max_size(0) allows no object at all");
    assert_eq!(error(|b| b.sweep_limit(0)), "sweep_limit(0) allows no object at all");
    assert_eq!(error(|b| b.max_size(0).prewarm(1)), "prewarm(1) is above max_size(0)");
    assert_eq!(error(|b| b.max_idle(2).prewarm(3)), "prewarm(3) is above max_idle(2)");
    assert_eq!(error(|b| b.max_size(2).keep_at_least(3)), "keep_at_least(3) is above max_size(2)");
    assert_eq!(error(|b| b.max_idle(2).keep_at_least(3)), "keep_at_least(3) is above max_idle(2)");
}

#[test]
#[should_panic(expected = "prewarm(2) is above max_size(1)")]
fn build_panics_with_the_same_message() {
    Pool::builder(String::new, String::clear).max_size(1).prewarm(2).build();
}

#[test]
fn a_failing_factory_loses_no_capacity() {
    let census = Census::default();
    let builder = || {
        let (census, calls) = (census.clone(), AtomicUsize::new(0));
        let create =
            move || if calls.fetch_add(1, SeqCst) == 1 { Err("no") } else { Ok(census.object()) };
        Pool::fallible_builder(create, Object::clean).max_size(2)
    };
    assert_eq!(builder().prewarm(2).try_build().unwrap_err(), BuildError::Create("no"));
    assert_eq!(census.alive(), 0);

    let pool = builder().try_build().unwrap();
    let _first = pool.try_take().unwrap();
    assert_eq!(pool.try_take().unwrap_err(), TakeError::Create("no"));
    let _second = pool.try_take().unwrap();
    assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
}

#[test]
fn a_refused_attach_hands_the_value_back() {
    let census = Census::default();
    let pool = census.builder().max_size(1).build();
    let held = pool.take();
    let full = pool.attach(census.object()).unwrap_err();
    assert_eq!(full.to_string(), "no room for the object: the pool is at max_size");
    assert!(!full.is_closed());
    drop(Pooled::detach(held));
    assert_eq!(pool.attach(full.into_inner()).unwrap().id, 1);
}

#[test]
fn a_manual_pool_fills_through_entries() {
    let pool = Pool::manual_builder(String::clear).max_size(1).build();
    assert_eq!(pool.try_take().unwrap_err(), TakeError::Create(NoFactory));
    let Ok(Entry::Vacant(vacant)) = pool.try_entry() else { panic!("the pool is empty") };
    assert_eq!(pool.try_entry().unwrap_err(), TakeError::Exhausted);
    assert_eq!(*vacant.insert("new".to_owned()), "new");
    assert!(matches!(pool.try_entry(), Ok(Entry::Idle(text)) if text.is_empty()));

    let prewarmed = Pool::manual_builder(String::clear).prewarm(1).try_build();
    assert_eq!(prewarmed.unwrap_err(), BuildError::Create(NoFactory));
}

// Promise: `max_size` is exact.
#[test]
fn objects_being_made_or_destroyed_count() {
    let this = Arc::new(OnceLock::<Weak<Pool<()>>>::new());
    let probes = Arc::new(AtomicUsize::new(0));
    let probe = {
        let (this, probes) = (this.clone(), probes.clone());
        move || {
            let pool = this.get().unwrap().upgrade().unwrap();
            assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
            probes.fetch_add(1, SeqCst);
        }
    };
    let pool = Arc::new(
        Pool::builder(probe.clone(), |()| ()).on_destroy(move |()| probe()).max_size(1).build(),
    );
    this.set(Arc::downgrade(&pool)).unwrap();
    Pooled::discard(pool.take());
    assert_eq!(probes.load(SeqCst), 2);
}

// Promise: `max_size` is exact.
#[test]
fn threads_within_their_share_never_exhaust_the_pool() {
    // The larger share moves batches through the depot.
    for (threads, share, rounds) in [(8, 1, 30_000), (4, 200, 150)] {
        let census = Census::default();
        let pool = census.builder().max_size(threads * share).prewarm(threads * share).build();
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    for round in 0..rounds {
                        let mut held: Vec<_> =
                            (0..share).map(|_| pool.try_take().unwrap()).collect();
                        held.iter_mut().for_each(|object| object.work());
                        if round % 7 == 0 {
                            Pooled::discard(held.remove(0));
                            thread::yield_now();
                        }
                    }
                });
            }
        });
        assert_eq!(census.peak(), threads * share);
    }
}

#[test]
fn max_idle_bounds_all_magazines_together() {
    for max_idle in [0, 1, 2, 7, 300, 1001] {
        let census = Census::default();
        let pool = census.builder().max_idle(max_idle).build();
        let all_hold = Barrier::new(6);
        thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    let _held: Vec<_> = (0..200).map(|_| pool.take()).collect();
                    all_hold.wait();
                });
            }
        });
        assert_eq!(pool.stats().idle, census.alive());
        assert!(
            (max_idle / 2..=max_idle).contains(&census.alive()),
            "{} of {max_idle}",
            census.alive()
        );
    }
}

#[test]
fn a_parked_thread_ties_up_none_of_max_idle() {
    let census = Census::default();
    let pool = census.builder().max_idle(10).build();
    with_parked_thread(
        || burst(&pool, 10),
        || {
            burst(&pool, 10);
            assert_eq!((census.created(), census.alive()), (10, 10));
        },
    );
}

#[test]
fn max_idle_at_max_size_refuses_nothing() {
    let census = Census::default();
    let pool = census.builder().max_size(10).max_idle(10).build();
    with_parked_thread(|| burst(&pool, 10), || burst(&pool, 10));
    assert_eq!((census.created(), census.alive()), (10, 10));
}

#[test]
fn a_max_idle_above_the_peak_load_destroys_nothing() {
    const GROUP: usize = 10;
    let pool = Census::default().builder().max_idle(GROUP + 1).build();
    let (step, in_turn) = (Barrier::new(3 * GROUP), Mutex::new(()));
    on_threads(3 * GROUP, |index| {
        for round in 0..30 {
            let held = (index / GROUP == round % 3).then(|| (in_turn.lock(), pool.take()).1);
            step.wait();
            drop(held);
            step.wait();
        }
    });
    assert_eq!((pool.stats().created, pool.stats().destroyed), (GROUP as u64, 0));
}

// Promise: `max_idle` is exact.
#[test]
fn a_quiet_pool_keeps_exactly_max_idle_whichever_threads_return() {
    for max_idle in [0, 1, 7, 150, 250, 399, 400] {
        let census = Census::default();
        let pool = census.builder().max_idle(max_idle).build();
        let [parked, dead, own] =
            [100, 100, 200].map(|count| (0..count).map(|_| pool.take()).collect::<Vec<_>>());
        with_parked_thread(
            || drop(parked),
            || {
                on_dead_thread(|| drop(dead));
                drop(own);
                assert_eq!((pool.stats().idle, census.alive()), (max_idle, max_idle));
            },
        );
    }
}
