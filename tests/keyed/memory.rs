//! What keys cost, in bytes.

use crate::allocator::{bytes_kept, calls};
use crate::common::*;
use magpool::KeyedPool;
use std::sync::{Barrier, Mutex};

type Numbered = KeyedPool<isize, u64>;

fn touch(pool: &Numbered, keys: isize, takes: usize) {
    (0..keys).for_each(|key| (0..takes).for_each(|_| drop(pool.take_with(&key, || 0))));
}

#[test]
fn a_quiet_key_costs_under_1_kib_however_many_threads_have_used_it() {
    for (threads, keys, takes) in [(16, 2000, 1), (16, 1000, 40), (100, 100, 1)] {
        let (pool, turn, all_done) = (Numbered::new(|_| ()), Mutex::new(()), Barrier::new(threads));
        let kept = on_threads(threads, |_| {
            let ((), kept) =
                turn.lock().map(|_turn| bytes_kept(|| touch(&pool, keys, takes))).unwrap();
            all_done.wait();
            kept
        });
        let each = kept.iter().sum::<isize>() / keys;
        assert!(each <= 1024, "{each} bytes for each of {keys} keys on {threads} threads");
    }
}

#[test]
fn a_trim_frees_what_a_burst_of_keys_or_objects_has_left() {
    let pool = Numbered::new(|_| ());
    pool.prewarm(&-1, 1, || 0);
    let ((), used) = bytes_kept(|| {
        touch(&pool, 300, 40);
        touch(&pool, 10_000, 1);
        (0..100).for_each(|_| drop(pool.take_idle(&-1)));
        drop((0..10_000).map(|_| pool.take_with(&-1, || 0)).collect::<Vec<_>>());
    });
    // One survivor can keep a chunk of 16 KiB, and this thread keeps its front.
    let (_, freed) = bytes_kept(|| pool.trim(1));
    assert!(used + freed < 48 << 10, "{} of {used} bytes are left", used + freed);
}

#[test]
fn threads_that_have_gone_leave_nothing_after_a_trim() {
    let (pool, all_done) = (Numbered::new(|_| ()), Barrier::new(100));
    let hot = |_| {
        let (held, kept) = bytes_kept(|| (touch(&pool, 1, 300), pool.take_with(&0, || 0)));
        all_done.wait();
        kept + bytes_kept(|| drop(held)).1
    };
    let used: isize = on_threads(100, hot).iter().sum();
    let (_, freed) = bytes_kept(|| pool.trim(0));
    // The directory of threads stays, and other tests' threads may hold some of the ids by now.
    assert!(used + freed < used / 2, "{} of {used} bytes are left", used + freed);
}

// Promise: Keys that are not in use cost no time.
#[test]
fn looking_up_a_key_allocates_nothing_whether_or_not_the_pool_has_it() {
    for cap in [usize::MAX, 9] {
        let pool = KeyedPool::<String, ()>::builder(|()| ()).max_size(cap).build();
        let round = || {
            drop(pool.take_with("known", || ()).unwrap());
            assert!(pool.take_idle("known").is_some());
            assert!(pool.take_idle("unknown").is_none() && pool.stats_of("unknown").is_none());
            assert_eq!(pool.remove("unknown"), 0);
        };
        (0..300).for_each(|_| round());
        let before = calls();
        (0..100).for_each(|_| round());
        assert_eq!((calls() - before, pool.key_count()), (0, 1));
    }
}
