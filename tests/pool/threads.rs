//! Parked, dead, short-lived and exiting threads.

use crate::common::*;
use magpool::{Pool, Pooled};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

#[test]
fn a_parked_threads_objects_are_reused() {
    for cap in [300, usize::MAX] {
        let census = Census::default();
        let pool = census.builder().max_size(cap).build();
        with_parked_thread(
            || (burst(&pool, 300), warm(&pool)).0,
            || {
                let held: Vec<_> = (0..300).map(|_| pool.try_take().unwrap()).collect();
                assert_eq!((held.len(), census.created()), (300, 300));
            },
        );
    }
}

#[test]
fn a_parked_threads_spills_strand_nothing() {
    type Reach = fn(&Pool<Object>) -> usize;
    let ways: [Reach; 4] = [
        |pool| std::iter::from_fn(|| pool.take_idle()).collect::<Vec<_>>().len(),
        |pool| std::iter::from_fn(|| pool.try_take().ok()).collect::<Vec<_>>().len(),
        |pool| pool.trim(0),
        |pool| pool.retain(|_| false),
    ];
    for (reach, count) in ways.into_iter().flat_map(|way| [1000, 2049].map(|count| (way, count))) {
        let census = Census::default();
        let pool = census.builder().max_size(count).build();
        with_parked_thread(
            || (0..20).for_each(|_| burst(&pool, count)),
            || assert_eq!((pool.stats().idle, reach(&pool)), (count, count)),
        );
        assert_eq!(census.created(), count);
    }
}

#[test]
fn a_dead_threads_objects_are_reused() {
    let census = Census::default();
    let pool = census.builder().build();
    on_dead_thread(|| (burst(&pool, 300), warm(&pool)));
    burst(&pool, 300);
    assert_eq!(census.created(), 300);
}

// Promise: Each object is dropped exactly once.
#[test]
fn dropping_the_pool_reaches_a_live_threads_magazine() {
    let census = Census::default();
    let pool = Arc::new(census.builder().build());
    let theirs = pool.clone();
    with_parked_thread(
        move || (burst(&theirs, 10), warm(&theirs)).0,
        || {
            drop(pool);
            assert_eq!((census.created(), census.alive()), (10, 0));
        },
    );
}

#[test]
fn thousands_of_short_lived_threads_share_one_object() {
    let census = Census::default();
    let pool = census.builder().build();
    for _ in 0..3000 {
        on_dead_thread(|| pool.take().work());
    }
    assert_eq!((census.created(), pool.stats().idle), (1, 1));
}

// Promise: Threads may come and go.
#[test]
fn hundreds_of_threads_at_once() {
    const THREADS: usize = 700;
    let census = Census::default();
    let pool = census.builder().max_size(THREADS).build();
    let all_here = Barrier::new(THREADS);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let held = pool.try_take().unwrap();
                all_here.wait();
                drop(held);
                (0..600).for_each(|_| pool.try_take().unwrap().work());
                all_here.wait();
            });
        }
    });
    assert_eq!(pool.trim(0), THREADS);
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_thread_that_only_returns_strands_nothing() {
    let census = Census::default();
    let pool = census.builder().build();
    let (send, receive) = mpsc::sync_channel(16);
    thread::scope(|scope| {
        scope.spawn(|| receive.into_iter().for_each(drop));
        for _ in 0..50_000 {
            let mut object = pool.take();
            object.work();
            send.send(object).unwrap();
        }
        drop(send);
    });
    // A take can miss what is on the move, and then makes one more.
    assert!(census.created() < 500, "{} objects for 18 in flight", census.created());
    assert_eq!(pool.stats().idle, census.created());
}

// Promise: Threads may come and go.
#[test]
fn a_pool_works_in_a_thread_locals_destructor() {
    let census = Census::default();
    let pool = Arc::new(census.builder().max_size(300).build());
    let (late, log) = (pool.clone(), Log::default());
    let late_log = log.clone();
    at_thread_exit(
        || burst(&pool, 300),
        move || {
            burst(&late, 300);
            late.take_owned().work();
            late.release(Pooled::into_handle(late.take())).unwrap();
            late_log.push("ran");
        },
    );
    assert_eq!(log.take(), "ran ran ran");
    assert_eq!((census.created(), pool.stats().idle), (300, 300));
}

/// The thief comes seldom enough for the magazine to turn private.
#[test]
fn a_steal_among_spills_and_refills_hides_and_duplicates_nothing() {
    const HELD: usize = 1500;
    let census = Census::default();
    let pool = census.builder().max_size(HELD + 1).build();
    let hold = |count| {
        let mut held: Vec<_> = (0..count).map(|_| pool.try_take().unwrap()).collect();
        held.iter_mut().for_each(|object| object.work());
    };
    for _ in 0..10 {
        (0..25).for_each(|_| hold(HELD));
        thread::scope(|scope| {
            let thief = scope.spawn(|| Pooled::discard(pool.try_take().unwrap()));
            while !thief.is_finished() {
                hold(HELD);
            }
        });
    }
    assert_eq!(pool.stats().idle, census.alive());
}

/// The thief keeps the owner passing between private and shared mode, on real hardware.
#[test]
fn steals_from_a_private_magazine_never_duplicate() {
    let census = Census::default();
    let pool = census.builder().build();
    thread::scope(|scope| {
        let owner = scope.spawn(|| (0..2_000_000).for_each(|_| pool.take().work()));
        while !owner.is_finished() {
            pool.trim(0);
            thread::sleep(std::time::Duration::from_micros(100));
        }
    });
    assert_eq!(pool.stats().idle, census.alive());
}

#[test]
fn avoiding_membarrier_after_the_first_pool_comes_too_late() {
    let _first = Pool::<String>::default();
    let arch = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
    let is_used = cfg!(all(feature = "membarrier", target_os = "linux", not(miri))) && arch;
    assert_eq!(magpool::avoid_membarrier(), !is_used);
}
