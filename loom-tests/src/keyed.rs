//! Keyed pools. Under loom there are two shards, and a thread's second return gets it a front of two slots.

use crate::caps::Sole;
use crate::harness::{Census, Object, model, poll, spawn};
use loom::cell::UnsafeCell;
use loom::future::block_on;
use loom::sync::Arc;
use loom::thread;
use magpool::{KeyedEntry, KeyedPool, KeyedPoolBuilder, KeyedPooled, TakeError};
use std::time::Duration;

type Keyed = KeyedPool<u8, Object>;

fn cycle(pool: &Keyed, key: u8, census: &Census) {
    pool.take_with(&key, || census.object()).expect("exhausted although an object was free").work();
}

fn builder() -> KeyedPoolBuilder<u8, Object> {
    Keyed::builder(Object::clean)
}

/// Runs the model with one idle object of key 0, which this thread has taken so often.
fn with_one_idle(
    preemptions: usize,
    takes: usize,
    builder: fn() -> KeyedPoolBuilder<u8, Object>,
    run: fn(Arc<Keyed>, &Census),
) {
    model(preemptions, move |census| {
        let pool = builder().build();
        pool.prewarm(&0, 1, || census.object());
        (0..takes).for_each(|_| cycle(&pool, 0, census));
        run(Arc::new(pool), census);
    });
}

/// For a pool with no caps: with the object in its shard, and then in this thread's front.
fn cold_and_hot(
    preemptions: usize,
    builder: fn() -> KeyedPoolBuilder<u8, Object>,
    run: fn(Arc<Keyed>, &Census),
) {
    [0, 2].into_iter().for_each(|takes| with_one_idle(preemptions, takes, builder, run));
}

#[test]
fn a_return_against_a_trim() {
    cold_and_hot(3, builder, |pool, census| {
        let held = pool.take_idle(&0).unwrap();
        let trimmer = spawn(&pool, |pool| pool.trim(0));
        drop(held);
        let left = 1 - trimmer.join().unwrap();
        assert_eq!((pool.key_count(), pool.stats().idle, census.alive()), (left, left, left));
    });
}

#[test]
fn an_eviction_against_a_take() {
    let capped = || builder().max_size(1);
    with_one_idle(3, 0, capped, |pool, census| {
        let maker = census.clone();
        let newcomer = spawn(&pool, move |pool| pool.take_with(&1, || maker.object()));
        let taken = pool.take_idle(&0).map(|mut object| (object.work(), object));
        let newcomer = newcomer.join().unwrap();
        assert_ne!(taken.is_some(), newcomer.is_ok());
        assert_eq!((census.peak(), pool.key_count()), (1, 1));
    });
}

#[test]
fn an_eviction_against_a_return() {
    let capped = || builder().max_size(1);
    with_one_idle(3, 0, capped, |pool, census| {
        let (mut held, maker) = (pool.take_idle(&0).unwrap(), census.clone());
        let newcomer = spawn(&pool, move |pool| pool.take_with(&1, || maker.object()).is_ok());
        held.work();
        drop(held);
        let key = u8::from(newcomer.join().unwrap());
        assert_eq!((pool.keys(), pool.stats().idle, census.peak()), (vec![key], 1, 1));
    });
}

#[test]
fn remove_against_a_return() {
    cold_and_hot(3, builder, |pool, census| {
        let mut held = pool.take_idle(&0).unwrap();
        let remover = spawn(&pool, |pool| pool.remove(&0));
        held.work();
        drop(held);
        remover.join().unwrap();
        assert_eq!((pool.key_count(), census.alive()), (0, 0));
    });
}

/// Whichever wins, the old object is gone afterwards, and no other is.
#[test]
fn remove_against_a_take() {
    cold_and_hot(3, builder, |pool, census| {
        let remover = spawn(&pool, |pool| pool.remove(&0));
        cycle(&pool, 0, census);
        remover.join().unwrap();
        let fresh = census.created() - 1;
        assert_eq!((pool.stats().idle, census.alive()), (fresh, fresh));
    });
}

#[test]
fn a_steal_against_the_owners_take_and_return() {
    cold_and_hot(3, builder, |pool, census| {
        let attempt = |pool: &Keyed| pool.take_idle(&0).map(|mut object| object.work()).is_some();
        let thief = spawn(&pool, attempt);
        assert!(attempt(&pool) | thief.join().unwrap());
        assert_eq!((pool.stats().idle, census.alive()), (1, 1));
    });
}

#[test]
fn two_threads_never_exhaust_two_of_one_key() {
    let capped = || builder().max_size_per_key(2);
    with_one_idle(2, 0, capped, |pool, census| {
        let maker = census.clone();
        let other = spawn(&pool, move |pool| (0..2).for_each(|_| cycle(pool, 0, &maker)));
        (0..2).for_each(|_| cycle(&pool, 0, census));
        other.join().unwrap();
        assert!(census.peak() <= 2 && pool.stats().idle == census.alive());
    });
}

#[test]
fn two_returns_against_max_idle() {
    let capped = || builder().max_idle_per_key(1);
    with_one_idle(3, 0, capped, |pool, census| {
        let [first, second] = [(); 2].map(|()| pool.take_with(&0, || census.object()).unwrap());
        let other = thread::spawn(move || drop(first));
        drop(second);
        other.join().unwrap();
        assert_eq!((pool.stats().idle, census.alive()), (1, 1));
    });
}

#[test]
fn a_sweep_spares_an_object_that_was_used_in_its_period() {
    let expiring = || builder().idle_timeout(Duration::ZERO);
    cold_and_hot(3, expiring, |pool, census| {
        let held = pool.take_idle(&0).unwrap();
        let sweeper = spawn(&pool, |pool| pool.sweep());
        drop(held);
        assert_eq!((sweeper.join().unwrap(), census.alive()), (0, 1));
        assert_eq!((pool.sweep() + pool.sweep(), pool.key_count()), (1, 0));
    });
}

#[test]
fn a_take_and_a_return_against_close() {
    cold_and_hot(3, builder, |pool, census| {
        let closer = spawn(&pool, |pool| pool.close());
        let taken = pool.take_with(&0, || census.object()).map(|mut object| object.work());
        closer.join().unwrap();
        assert!(matches!(taken, Ok(()) | Err(TakeError::Closed)));
        assert_eq!((pool.key_count(), census.alive()), (0, 0));
    });
}

#[test]
fn a_take_against_the_end_of_its_key() {
    model(3, |census| {
        let pool = builder().max_size_per_key(1).build();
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
            let pool = Arc::new(builder().max_size(2).build());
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
    cold_and_hot(3, builder, |pool, _| {
        let held = pool.take_idle(&0).unwrap();
        let dropper = thread::spawn(move || drop(pool));
        drop(held);
        dropper.join().unwrap();
    });
}

/// Three keys share two slots, so the return moves another key's object to its shard.
#[test]
fn a_displacement_against_remove() {
    for removed in [0, 1] {
        model(2, move |census| {
            let pool = Arc::new(builder().build());
            [0, 0, 1].into_iter().for_each(|key| cycle(&pool, key, census));
            let held = pool.take_with(&2, || census.object()).unwrap();
            let remover = spawn(&pool, move |pool| pool.remove(&removed));
            drop(held);
            assert_eq!((remover.join().unwrap(), pool.stats().idle, census.alive()), (1, 2, 2));
        });
    }
}

/// Waits for the key, uses what it gets, and says which object that was, if an old one.
fn wait_for(pool: &Keyed, key: u8, census: &Census) -> Result<bool, TakeError> {
    let entry = block_on(pool.entry_async(&key))?;
    let is_old = matches!(entry, KeyedEntry::Idle(_));
    match entry {
        KeyedEntry::Idle(mut held) => held.work(),
        KeyedEntry::Vacant(vacant) => vacant.insert(census.object()).work(),
    }
    Ok(is_old)
}

/// Runs the model while this thread holds key 0's object, for a waiter at each cap: its own key's, and then
/// `max_size` for the same key and for another. It also gets the waiter's key.
fn at_each_cap(preemptions: usize, run: fn(&Arc<Keyed>, KeyedPooled<u8, Object>, u8, &Census)) {
    for (max_size, per_key, key) in [(2, 1, 0), (1, 2, 0), (1, 2, 1)] {
        model(preemptions, move |census| {
            let pool = Arc::new(builder().max_size(max_size).max_size_per_key(per_key).build());
            run(&pool, pool.take_with(&0, || census.object()).unwrap(), key, census);
            let stats = pool.stats();
            assert_eq!((stats.idle, stats.in_use, stats.waiting), (census.alive(), 0, 0));
            assert_eq!((census.peak(), pool.key_count()), (1, census.alive()));
        });
    }
}

#[test]
fn a_return_finds_a_waiter() {
    at_each_cap(3, |pool, held, key, census| {
        let maker = census.clone();
        let waiter = spawn(pool, move |pool| wait_for(pool, key, &maker));
        drop(held);
        assert_eq!(waiter.join().unwrap(), Ok(key == 0));
    });
}

#[test]
fn a_waiter_against_remove() {
    at_each_cap(2, |pool, held, key, census| {
        let maker = census.clone();
        let waiter = spawn(pool, move |pool| wait_for(pool, key, &maker));
        drop(held);
        pool.remove(&0);
        let is_old = waiter.join().unwrap().unwrap();
        assert!(!is_old || census.alive() == 0);
    });
}

#[test]
fn a_waiter_against_close() {
    at_each_cap(2, |pool, held, key, census| {
        let maker = census.clone();
        let waiter = spawn(pool, move |pool| wait_for(pool, key, &maker));
        drop(held);
        pool.close();
        assert!(matches!(waiter.join().unwrap(), Ok(_) | Err(TakeError::Closed)));
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn a_cancel_against_a_return() {
    at_each_cap(3, |pool, held, key, _| {
        let mut takes = [&key, &0].map(|key| Box::pin(pool.entry_async(key)));
        assert!(takes.iter_mut().all(|take| poll(take).is_pending()));
        let returner = thread::spawn(move || drop(held));
        let [first, mut second] = takes;
        drop(first);
        returner.join().unwrap();
        assert!(poll(&mut second).is_ready());
    });
}

/// The victim counts towards its key's cap until it has been destroyed.
#[test]
fn a_waiter_against_the_eviction_of_its_keys_object() {
    model(3, |census| {
        let pool = Arc::new(builder().max_size(2).max_size_per_key(1).build());
        (0..2).for_each(|key| cycle(&pool, key, census));
        let maker = census.clone();
        let newcomer = spawn(&pool, move |pool| wait_for(pool, 2, &maker));
        assert!(wait_for(&pool, 0, census).is_ok() && newcomer.join().unwrap().is_ok());
        assert_eq!((census.peak(), pool.stats().idle, pool.key_count()), (2, 2, 2));
    });
}
