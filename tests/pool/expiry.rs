//! Trim, retain and sweeps.

use crate::common::*;
use magpool::{Pool, PoolBuilder};
use std::collections::BTreeSet;
use std::sync::{Barrier, Mutex, mpsc};
use std::time::{Duration, Instant};

fn expiring(census: &Census) -> PoolBuilder<Object> {
    census.builder().idle_timeout(10 * SECOND).manual_sweep()
}

/// Leaves 600 objects idle: in a parked thread's magazine, a dead one's, this one's and the depot.
fn scattered(pool: &Pool<Object>, check: impl FnOnce()) {
    let mut held: Vec<_> = (0..600).map(|_| pool.take()).collect();
    let (parked, dead) = (held.split_off(400), held.split_off(200));
    with_parked_thread(
        || (drop(parked), warm(pool)).0,
        || {
            on_dead_thread(|| (drop(dead), warm(pool)));
            drop(held);
            check();
        },
    );
}

#[test]
fn trim_reaches_everywhere() {
    let census = Census::default();
    let pool = census.builder().keep_at_least(100).build();
    scattered(&pool, || {
        assert_eq!([600, 550, 1, 0].map(|keep| pool.trim(keep)), [0, 50, 549, 1]);
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn retain_tests_each_object_once() {
    for max_idle in [1200, usize::MAX] {
        let census = Census::default();
        let pool = census.builder().max_idle(max_idle).build();
        scattered(&pool, || {
            let mut seen = Vec::new();
            assert_eq!(pool.retain(|object| (seen.push(object.id), object.id % 3 == 0).1), 400);
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..600));
            let kept: Vec<_> = std::iter::from_fn(|| pool.take_idle()).collect();
            assert!(kept.len() == 200 && kept.iter().all(|object| object.id % 3 == 0));
        });
    }
}

#[test]
fn a_sweep_reaches_everywhere_and_is_never_early() {
    let census = Census::default();
    let pool = expiring(&census).keep_at_least(4).build();
    scattered(&pool, || {
        let start = Instant::now();
        let almost = 10 * SECOND - Duration::from_nanos(1);
        assert_eq!(pool.sweep_at(start) + pool.sweep_at(start + almost), 0);
        // Being inspected is no use.
        pool.retain(|_| true);
        assert_eq!(pool.sweep_at(start + 10 * SECOND), 596);
        assert_eq!(pool.sweep_at(start + 100 * SECOND), 0);
    });
}

#[test]
fn one_period_destroys_exactly_what_it_left_unused() {
    for (peak, steady) in
        [(10, 3), (1000, 1), (1000, 191), (1000, 193), (1000, 700), (250, 191), (192, 192)]
    {
        let census = Census::default();
        let pool = expiring(&census).build();
        burst(&pool, peak);
        let start = Instant::now();
        pool.sweep_at(start);
        (0..50).for_each(|_| burst(&pool, steady));
        assert_eq!(pool.sweep_at(start + 10 * SECOND), peak - steady, "{peak} then {steady}");
    }
}

#[test]
fn a_surplus_expires_under_a_load_that_crosses_threads() {
    for (surplus, load) in [(100, 1), (1000, 1), (1000, 5), (1000, 300)] {
        let census = Census::default();
        let pool = expiring(&census).prewarm(surplus).build();
        let start = Instant::now();
        std::thread::scope(|scope| {
            let ((send, receive), (done, is_done)) = (mpsc::channel::<Vec<_>>(), mpsc::channel());
            scope.spawn(move || receive.into_iter().map(drop).try_for_each(|()| done.send(())));
            let period = |number: u32| {
                for _ in 0..200 {
                    send.send((0..load).map(|_| pool.take()).collect()).unwrap();
                    is_done.recv().unwrap();
                }
                pool.sweep_at(start + number * 10 * SECOND);
                census.alive()
            };
            assert_eq!([0, 1, 2].map(period), [surplus, load, load]);
        });
        assert_eq!(census.created(), surplus);
    }
}

#[test]
fn a_load_that_peaks_each_frame_creates_nothing() {
    let census = Census::default();
    let pool = census.builder().idle_timeout(SECOND).build();
    let start = Instant::now();
    for frame in 0..60 {
        if frame % 3 == 0 {
            on_dead_thread(|| burst(&pool, 500))
        } else {
            burst(&pool, 500)
        }
        assert_eq!(pool.sweep_at(start + frame * SECOND), 0);
    }
    assert_eq!(census.created(), 500);
}

#[test]
fn extreme_timeouts_and_a_clock_that_goes_backwards() {
    let now = Instant::now() + 1000 * SECOND;
    let pool = |timeout| Census::default().builder().prewarm(1).idle_timeout(timeout).build();
    let sweeps = |pool: Pool<Object>, times: [Instant; 4]| times.map(|time| pool.sweep_at(time));
    let (past, future) = (now - 500 * SECOND, now + SECOND * u32::MAX);
    assert_eq!(sweeps(pool(Duration::MAX), [now, past, future, now]), [0; 4]);
    assert_eq!(sweeps(pool(SECOND), [now, past, now, now + SECOND]), [0, 0, 0, 1]);
    assert_eq!(sweeps(pool(Duration::ZERO), [now; 4]), [0, 1, 0, 0]);
    assert_eq!(
        sweeps(Census::default().builder().prewarm(1).build(), [now, future, future, future]),
        [0; 4]
    );

    let real = pool(Duration::ZERO);
    assert_eq!([real.sweep(), real.sweep()], [0, 1]);
}

#[test]
fn a_pool_shrinks_to_a_load_that_visits_each_thread_in_turn() {
    const THREADS: usize = 12;
    let pool = expiring(&Census::default()).build();
    let (step, in_turn, start) = (Barrier::new(THREADS), Mutex::new(()), Instant::now());
    on_threads(THREADS, |_| {
        drop((pool.take(), step.wait()));
        for period in 0..2 {
            drop((in_turn.lock(), drop(pool.take())));
            if step.wait().is_leader() {
                pool.sweep_at(start + period * 10 * SECOND);
            }
            step.wait();
        }
    });
    assert_eq!((pool.stats().size, pool.stats().created), (1, THREADS as u64));
}

#[test]
fn the_objects_that_were_used_are_the_ones_that_stay() {
    for load in [1, 100, 300] {
        let pool = expiring(&Census::default()).build();
        burst(&pool, 1000);
        let (start, mut used) = (Instant::now(), BTreeSet::new());
        pool.sweep_at(start);
        for _ in 0..20 {
            let held: Vec<_> = (0..load).map(|_| pool.take()).collect();
            used.extend(held.iter().map(|object| object.id));
        }
        pool.sweep_at(start + 10 * SECOND);
        assert_eq!(pool.retain(|object| used.contains(&object.id)), 0);
        assert_eq!((pool.stats().size, used.len()), (load, load));
    }
}

#[test]
fn a_limited_sweep_leaves_the_rest_to_the_next() {
    let pool = expiring(&Census::default()).prewarm(250).keep_at_least(5).sweep_limit(100).build();
    let end = Instant::now() + 10 * SECOND;
    pool.sweep_at(end - 10 * SECOND);
    assert_eq!(pool.sweep_at(end), 100);
    // These are reprieved.
    burst(&pool, 20);
    assert_eq!([(); 3].map(|()| pool.sweep_at(end)), [100, 30, 0]);
    assert_eq!(pool.sweep_at(end + 10 * SECOND), 15);
}
