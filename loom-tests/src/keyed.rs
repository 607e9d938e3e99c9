//! Keyed pools, over a stand-in for their map.

use crate::caps::Sole;
use crate::harness::{Census, Object, model, spawn};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use magpool::{KeyedPool, KeyedPooled};

type Keyed = KeyedPool<u8, Object>;

fn cycle(pool: &Keyed, key: u8, census: &Census) {
    pool.take_with(&key, || census.object()).expect("exhausted although an object was free").work();
}

#[test]
fn a_return_against_its_keys_removal() {
    model(2, |census| {
        let pool = Arc::new(Keyed::new(Object::clean));
        let held = pool.take_with(&0, || census.object()).unwrap();
        let trimmer = spawn(&pool, |pool| pool.trim(0));
        drop(held);
        let left = 1 - trimmer.join().unwrap();
        assert_eq!((pool.key_count(), pool.stats().idle, census.alive()), (left, left, left));
    });
}

#[test]
fn a_take_against_its_keys_removal() {
    model(3, |census| {
        let pool = Keyed::builder(Object::clean).max_size_per_key(1).build();
        let held = pool.take_with(&0, || census.object()).unwrap();
        let discarder = thread::spawn(move || KeyedPooled::discard(held));
        let taken = usize::from(pool.take_with(&0, || census.object()).is_ok());
        discarder.join().unwrap();
        assert_eq!((pool.key_count(), pool.stats().idle, census.peak()), (taken, taken, 1));
    });
}

/// The other thread moves from key to key under the search.
#[test]
fn two_threads_never_exhaust_two_across_keys() {
    for (first, second) in [(0, 1), (1, 0)] {
        model(2, move |census| {
            let pool = Arc::new(Keyed::builder(Object::clean).max_size(2).build());
            let held = pool.take_with(&first, || census.object()).unwrap();
            cycle(&pool, second, census);
            let maker = census.clone();
            let newcomer = spawn(&pool, move |pool| pool.take_with(&2, || maker.object()));
            drop(held);
            let held = pool.take_idle(&second);
            assert!(newcomer.join().unwrap().is_ok());
            assert_eq!(census.peak(), 2);
            drop(held);
        });
    }
}

#[test]
fn a_destruction_happens_before_another_keys_creation() {
    model(2, |_| {
        let port = std::sync::Arc::new(Sole(UnsafeCell::new(())));
        let close = port.clone();
        let pool = KeyedPool::<u8, ()>::builder(|()| ()).max_size(1);
        let pool = pool.on_destroy(move |_, ()| close.0.with_mut(|_| ())).build();
        let held = pool.take_with(&0, || ()).unwrap();
        let discarder = thread::spawn(move || KeyedPooled::discard(held));
        let taken = pool.take_with(&1, || port.0.with_mut(|_| ()));
        discarder.join().unwrap();
        assert_eq!(pool.stats().size, usize::from(taken.is_ok()));
    });
}

#[test]
fn a_return_against_the_pools_drop() {
    model(2, |census| {
        let pool = Keyed::new(Object::clean);
        cycle(&pool, 0, census);
        let held = pool.take_idle(&0).unwrap();
        let dropper = thread::spawn(move || drop(pool));
        drop(held);
        dropper.join().unwrap();
    });
}
