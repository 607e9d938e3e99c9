//! The `rayon` feature.

#![cfg(feature = "rayon")]

mod common;

use common::*;
use magpool::par::PooledIterator;
use magpool::{Pool, Pooled, RefMut, TakeError};
use rayon::prelude::*;

fn on_four_threads<R: Send>(f: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(f)
}

#[test]
fn scratch_is_clean_and_the_iterator_stays_indexed() {
    let census = Census::default();
    let pool = census.builder().build();
    let doubled = (0..20_000)
        .into_par_iter()
        .with_max_len(1)
        .map_pooled(&pool, |scratch, n| (scratch.work(), 2 * n).1);
    assert!(on_four_threads(|| doubled.enumerate().all(|(index, value)| value == 2 * index)));
    assert!(census.created() <= 4, "{} objects for 4 threads", census.created());
}

#[test]
fn nested_creations_follow_what_is_held_at_once() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    let census = Census::default();
    let pool = census.builder().build();
    let (outer, most_outer) = (AtomicUsize::new(0), AtomicUsize::new(0));
    on_four_threads(|| {
        (0..200).into_par_iter().with_max_len(1).for_each_pooled(&pool, |scratch, _| {
            most_outer.fetch_max(outer.fetch_add(1, SeqCst) + 1, SeqCst);
            scratch.work();
            (0..200)
                .into_par_iter()
                .with_max_len(1)
                .for_each_pooled(&pool, |scratch, _| scratch.work());
            outer.fetch_sub(1, SeqCst);
        });
    });
    // A take can miss an object that is on the move, so allow each thread one more.
    assert!(census.created() <= most_outer.into_inner() + 8);
    assert_eq!(pool.stats().in_use, 0);
}

#[test]
fn a_cap_below_the_thread_count_only_slows_a_flat_job() {
    let census = Census::default();
    let pool = census.builder().max_size(1).build();
    let sum: u32 = on_four_threads(|| {
        (1..=1000u32).into_par_iter().map_pooled(&pool, |scratch, n| (scratch.work(), n).1).sum()
    });
    assert_eq!((sum, census.created()), (500_500, 1));
}

#[test]
fn the_try_forms_report_where_waiting_would_deadlock() {
    let pool = Census::default().builder().max_size(1).build();
    let inner = |_: &mut Object, ()| (0..10).into_par_iter().try_for_each_pooled(&pool, |_, _| ());
    let mut results = Vec::new();
    [()].into_par_iter().try_map_pooled(&pool, inner).collect_into_vec(&mut results);
    assert_eq!(results, [Ok(Err(TakeError::Exhausted))]);
}

#[test]
fn a_panicking_job_returns_its_scratch() {
    let pool = Census::default().builder().build();
    let job = |scratch: &mut Object, n| {
        (
            scratch.work(),
            if n == 500 {
                boom()
            },
        )
            .0
    };
    assert!(booms(|| on_four_threads(|| (0..1000).into_par_iter().for_each_pooled(&pool, job))));
    assert_eq!(pool.stats().in_use, 0);
    assert_eq!(pool.retain(|object| !object.dirty), 0);
}

#[test]
fn a_parallel_pass_meets_each_handle_once() {
    let pool = Census::default().builder().build();
    let all: Vec<_> =
        (0..10_000).into_par_iter().map(|_| Pooled::into_handle(pool.take())).collect();
    let missed = pool.par_for_each(|mut object| {
        object.work();
        if object.id % 2 == 0 {
            RefMut::release(object);
        }
    });
    assert_eq!(
        all.iter().filter(|&&handle| pool.get(handle).is_ok_and(|object| object.dirty)).count(),
        5000
    );
    assert_eq!((pool.stats().idle, missed), (5000, vec![]));
}

// Promise: A pass reaches or reports each handle that is live throughout it.
#[test]
fn jobs_that_look_at_their_neighbours_cost_a_parallel_pass_no_update() {
    let pool = Pool::new(|| 0, |_| ());
    let all: Vec<_> = (0..3000).map(|_| Pooled::into_handle(pool.take())).collect();
    let menu = pool.get(all[0]).unwrap();
    for _ in 0..20 {
        let look = |mut updates: RefMut<'_, i32>| {
            let _neighbours = [1, 2, 1500, 2999].map(|at| pool.get(all[at]));
            *updates += 1;
        };
        assert_eq!(on_four_threads(|| pool.par_for_each(look)), [all[0]]);
    }
    assert!(*menu == 0 && all[1..].iter().all(|&handle| *pool.get(handle).unwrap() == 20));
}
