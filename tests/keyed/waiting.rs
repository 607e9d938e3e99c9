//! Takes that wait.

use crate::common::*;
use magpool::{KeyedEntry, KeyedPool, KeyedPoolBuilder, KeyedPooled, TakeError};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::task::Context;
use std::thread;
use std::time::Duration;

/// An object is the number of its making, or zero.
type Hosts = KeyedPool<u32, u32>;
type Held = KeyedPooled<u32, u32>;

fn capped(overall: usize, per_key: usize) -> KeyedPoolBuilder<u32, u32> {
    Hosts::builder(|_| ()).max_size(overall).max_size_per_key(per_key)
}

fn hold(pool: &Hosts, key: u32) -> Held {
    pool.take_with(&key, || key).unwrap()
}

fn fill(entry: Result<KeyedEntry<u32, u32>, TakeError>) -> Held {
    match entry.unwrap() {
        KeyedEntry::Idle(held) => held,
        KeyedEntry::Vacant(vacant) => vacant.insert(0),
    }
}

#[test]
fn a_keys_waiters_are_served_in_order_at_either_cap() {
    for pool in [capped(1, 9).build(), capped(9, 1).build()] {
        let mut held = hold(&pool, 1);
        let mut takes = [(); 3].map(|()| pending(pool.entry_async(&1)));
        assert_eq!((pool.stats().waiting, pool.stats_of(&1).unwrap().waiting), (3, 3));
        for turn in 0..3 {
            drop(held);
            assert!(pool.take_idle(&1).is_none() && pool.try_entry(&1).is_err());
            assert!(takes[turn + 1..].iter_mut().all(|take| poll(take).is_pending()));
            held = fill(ready(&mut takes[turn]));
            assert_eq!(*held, 1);
        }
        assert_eq!((pool.stats().waits, pool.stats().created), (3, 1));
    }
}

// Promise: A key at its own cap holds up no other key.
#[test]
fn a_key_at_its_own_cap_holds_up_no_other() {
    let pool = capped(2, 1).build();
    let [one, two] = [1, 2].map(|key| hold(&pool, key));
    let [mut for_one, mut for_three] = [&1, &3].map(|key| pending(pool.entry_async(key)));
    drop(two);
    assert!(poll(&mut for_one).is_pending());
    drop(fill(ready(&mut for_three)));
    drop(hold(&pool, 4));
    drop(one);
    assert_eq!(*fill(ready(&mut for_one)), 1);
}

// Promise: A key at its own cap holds up no other key.
#[test]
fn a_busy_key_does_not_starve_one_that_waits_for_max_size() {
    let pool = capped(1, 9).build();
    let mut held = hold(&pool, 1);
    let mut takes = [&2, &1, &3, &2].map(|key| pending(pool.entry_async(key)));
    for (turn, key) in [2, 1, 3, 2].into_iter().enumerate() {
        drop(held);
        assert!(pool.try_entry(&1).is_err() && pool.put(9, 9).is_err());
        assert!(takes[turn + 1..].iter_mut().all(|take| poll(take).is_pending()));
        held = fill(ready(&mut takes[turn]));
        assert_eq!((*KeyedPooled::key(&held), pool.stats().size), (key, 1));
    }
}

#[test]
fn each_way_of_freeing_a_place_wakes_one_waiter() {
    let ways: [fn(&Hosts, Held); 4] = [
        |_, held| drop(held),
        |_, held| KeyedPooled::discard(held),
        |_, held| _ = KeyedPooled::detach(held),
        |pool, held| _ = (pool.remove(&1), drop(held)),
    ];
    for (free, key) in ways.into_iter().flat_map(|way| [(way, 1), (way, 2)]) {
        let (pool, (waker, wakes)) = (capped(1, 1).build(), counting_waker());
        let held = hold(&pool, 1);
        let mut takes = [(); 2].map(|()| pending(pool.entry_async(&key)));
        for take in &mut takes {
            assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        }
        free(&pool, held);
        assert_eq!(wakes.load(SeqCst), 1);
        let _held = fill(ready(&mut takes[0]));
        assert!(poll(&mut takes[1]).is_pending());
    }
}

#[test]
fn a_cancelled_take_passes_on_what_it_was_given() {
    for (first, second, object) in [(1, 1, 1), (2, 1, 1), (1, 2, 0), (2, 2, 0)] {
        let pool = capped(1, 1).build();
        let held = hold(&pool, 1);
        let [first, mut second] = [&first, &second].map(|key| pending(pool.entry_async(key)));
        drop((held, first));
        assert_eq!(*fill(ready(&mut second)), object);
        drop(second);
        assert_eq!((pool.key_count(), pool.stats().idle, pool.stats().timeouts), (1, 1, 1));
    }
}

#[test]
fn a_timed_take_gives_up_and_leaves_no_key() {
    let pool = capped(1, 1).build();
    let held = hold(&pool, 1);
    for timeout in [Duration::ZERO, SECOND / 100] {
        assert_eq!(pool.entry_timeout(&2, timeout).unwrap_err(), TakeError::TimedOut);
    }
    drop(held);
    assert_eq!((pool.keys(), *hold(&pool, 1)), (vec![1], 1));
}

#[test]
fn a_take_can_wait_out_another_threads_eviction() {
    let ((began, has_begun), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel::<()>());
    let may_go_on = std::sync::Mutex::new(may_go_on);
    let slow = move |_: &_, _| _ = (began.send(()), may_go_on.lock().unwrap().recv());
    let pool = capped(2, 1).on_destroy(slow).build();
    [1, 2].into_iter().for_each(|key| drop(hold(&pool, key)));
    thread::scope(|scope| {
        let evicting = scope.spawn(|| hold(&pool, 3));
        has_begun.recv().unwrap();
        assert_eq!(pool.try_entry(&1).unwrap_err(), TakeError::Exhausted);
        let waiting = scope.spawn(|| fill(pool.entry_timeout(&1, Duration::MAX)));
        wait_until(|| pool.stats().waiting == 1);
        drop(go_on);
        let held = [evicting, waiting].map(|thread| thread.join().unwrap());
        assert_eq!(held.map(|held| *held), [3, 0]);
    });
}

#[test]
fn a_waiter_whose_object_is_removed_or_invalid_keeps_its_place() {
    for is_removed in [false, true] {
        let pool = capped(1, 1).validate(move |_| is_removed).build();
        let held = hold(&pool, 1);
        let [mut first, mut second] = [(); 2].map(|()| pending(pool.entry_async(&1)));
        drop(held);
        is_removed.then(|| pool.remove(&1));
        let new = fill(ready(&mut first));
        assert!(*new == 0 && poll(&mut second).is_pending());
        drop(new);
        assert!(ready(&mut second).is_ok());
    }
}

#[test]
fn close_ends_every_wait() {
    let pool = capped(2, 1).build();
    let [one, two] = [1, 2].map(|key| hold(&pool, key));
    let mut takes = [&3, &1, &4].map(|key| pending(pool.entry_async(key)));
    drop(two);
    pool.close();
    assert_eq!(takes.each_mut().map(|take| ready(take).err()), [Some(TakeError::Closed); 3]);
    drop((one, takes));
    assert_eq!((pool.key_count(), pool.stats().size), (0, 0));
}

#[test]
fn a_waker_may_panic() {
    let (pool, has_woken) = (capped(1, 1).build(), Arc::new(AtomicBool::new(false)));
    let (held, flag) = (hold(&pool, 1), has_woken.clone());
    let rude = Arc::new(OnWake(move || {
        flag.store(true, SeqCst);
        boom()
    }))
    .into();
    let mut take = pending(pool.entry_async(&1));
    assert!(take.as_mut().poll(&mut Context::from_waker(&rude)).is_pending());
    assert!(booms(|| drop(held)) && has_woken.load(SeqCst));
    assert_eq!(*fill(ready(&mut take)), 1);
}

#[test]
fn a_take_that_would_sleep_passes_only_its_own_keys_waiters() {
    let passes = |patience, key| {
        let pool = capped(1, 1).overtaking(patience).build();
        let held = hold(&pool, 1);
        let mut waiter = pending(pool.entry_async(&1));
        drop(held);
        let has_passed = pool.entry_timeout(&key, SECOND / 1000).is_ok();
        assert_eq!(*fill(ready(&mut waiter)), 1);
        has_passed
    };
    assert!(passes(Duration::MAX, 1) && !passes(Duration::MAX, 2) && !passes(Duration::ZERO, 1));
}

#[test]
fn thousands_of_waiters_over_thousands_of_keys_are_served_in_order() {
    let (pool, mut rng) = (capped(1, 1).build(), fastrand::Rng::with_seed(1));
    let keys: Vec<_> = (0..20_000).map(|_| rng.u32(1..5000)).collect();
    let held = hold(&pool, 0);
    let takes: Vec<_> = keys.iter().map(|key| pending(pool.entry_async(key))).collect();
    drop(held);
    // A key's next waiter can be held up by its own cap, and so be passed by another key's.
    let mut takes = std::collections::VecDeque::from(takes);
    while !takes.is_empty() {
        let served = takes.iter_mut().take(50).position(|it| poll(it).map(fill).is_ready());
        takes.remove(served.unwrap());
    }
    assert_eq!((pool.stats().waits, pool.key_count()), (20_000, 1));
}

#[test]
fn many_threads_keep_both_caps_and_all_finish() {
    let (all, by_key) = (Census::default(), <[Census; 5]>::default());
    let builder = KeyedPool::<usize, (Object, Object)>::builder(|(object, _)| object.clean());
    let pool = builder.max_size(4).max_size_per_key(2).max_idle_per_key(1).build();
    on_threads(40, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        for _ in 0..500 {
            let key = rng.usize(..by_key.len());
            let timeout = if rng.u8(..8) == 0 { SECOND / 10_000 } else { Duration::MAX };
            let mut held = match pool.entry_timeout(&key, timeout) {
                Ok(KeyedEntry::Idle(held)) => held,
                Ok(KeyedEntry::Vacant(vacant)) => {
                    vacant.insert((by_key[key].object(), all.object()))
                }
                Err(_) => continue,
            };
            held.0.work();
            thread::yield_now();
            match rng.u8(..32) {
                0 => KeyedPooled::discard(held),
                1 => _ = pool.remove(&key),
                2 => _ = pool.retain(|_, _| true),
                _ => {}
            }
        }
    });
    assert!(all.peak() <= 4 && by_key.iter().all(|census| census.peak() <= 2));
    assert!(pool.stats().waits > 0 && all.alive() == pool.trim(0) && pool.key_count() == 0);
}

#[test]
fn the_future_crosses_threads() {
    let pool = KeyedPool::<String, std::cell::Cell<u8>>::new(|_| ());
    let take = pool.entry_async("host");
    assert!(on_dead_thread(|| futures::executor::block_on(take).is_ok()));
}
