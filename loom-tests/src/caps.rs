//! `max_size`.

use crate::harness::{Mode, Object, in_both_modes, model, spawn, stock};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use magpool::{Pool, Pooled};
use std::sync::atomic::Ordering::Relaxed;

fn try_cycle(pool: &Pool<Object>) {
    pool.try_take().expect("exhausted although an object was free").work();
}

#[test]
fn the_last_unit_of_capacity() {
    model(2, |census| {
        let pool = census.capped(1);
        let take = |pool: &Pool<Object>| pool.try_take().ok().map(Pooled::into_owned);
        let workers = [spawn(&pool, take), spawn(&pool, take)];
        let taken = workers.map(|worker| worker.join().unwrap());
        assert_eq!((taken.iter().flatten().count(), census.peak()), (1, 1));
    });
}

/// Stands for something that there is one of, such as a port.
pub struct Sole(pub UnsafeCell<()>);

// SAFETY: the cell holds nothing, and is there for loom to watch.
unsafe impl Sync for Sole {}

#[test]
fn a_destruction_happens_before_the_next_creation() {
    model(3, |_| {
        let port = std::sync::Arc::new(Sole(UnsafeCell::new(())));
        let (open, close) = (port.clone(), port);
        let pool = Pool::builder(move || open.0.with_mut(|_| ()), |()| ());
        let pool =
            Arc::new(pool.on_destroy(move |()| close.0.with_mut(|_| ())).max_size(1).build());
        let held = pool.take();
        let worker = spawn(&pool, |pool| pool.try_take().map(Pooled::detach).is_ok());
        Pooled::discard(held);
        let created = 1 + u64::from(worker.join().unwrap());
        assert_eq!(pool.stats().created, created);
    });
}

#[test]
fn two_threads_never_exhaust_two() {
    in_both_modes(2, |census, mode| {
        let pool = census.capped(2);
        stock(&pool, 2, mode);
        let worker = spawn(&pool, try_cycle);
        try_cycle(&pool);
        try_cycle(&pool);
        worker.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

// Promise: `max_size` is exact.
#[test]
fn a_take_whose_object_fails_its_check_never_has_two_places() {
    model(3, |census| {
        // std's atomic, so that it orders nothing.
        let has_failed = std::sync::atomic::AtomicBool::new(false);
        let fail_once = move |_: &mut Object| has_failed.swap(true, Relaxed);
        let pool = Arc::new(census.builder().max_size(2).prewarm(2).validate(fail_once).build());
        let worker = spawn(&pool, try_cycle);
        try_cycle(&pool);
        worker.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn three_threads_never_exhaust_three() {
    model(1, |census| {
        let pool = census.capped(3);
        stock(&pool, 3, Mode::Shared);
        let workers = [(); 2].map(|()| spawn(&pool, try_cycle));
        try_cycle(&pool);
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        census.assert_all_idle(&pool);
    });
}

#[test]
fn a_spill_hides_nothing() {
    in_both_modes(2, |census, mode| {
        let pool = census.capped(3);
        let third = pool.attach(census.object()).unwrap();
        stock(&pool, 2, mode);
        let worker = spawn(&pool, try_cycle);
        drop(third);
        worker.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn a_refill_hides_nothing() {
    model(3, |census| {
        let pool = census.capped(3);
        stock(&pool, 3, Mode::Shared);
        let first = pool.take();
        let worker = spawn(&pool, |pool| Pooled::into_owned(pool.try_take().unwrap()));
        let second = pool.try_take().unwrap();
        drop((worker.join().unwrap(), first, second));
        census.assert_all_idle(&pool);
    });
}
