//! Trimming and expiry.

use crate::common::{SECOND, WARM, on_dead_thread, with_parked_thread};
use crate::{KIB, burst, bytes};
use magpool::BufferPool;
use std::time::{Duration, Instant};

#[test]
fn trim_takes_the_largest_first_from_every_thread() {
    let pool = BufferPool::<u8>::new();
    on_dead_thread(|| burst(&pool, 2, KIB));
    pool.take(64).reserve_exact(128);
    let warm = || (0..WARM).for_each(|_| burst(&pool, 2, 4 * KIB));
    with_parked_thread(warm, || {
        assert_eq!((pool.trim(9), pool.idle_bytes()), (0, 10 * KIB + 128));
        assert_eq!((pool.trim(4), pool.idle_bytes()), (1, 6 * KIB + 128));
        assert_eq!((pool.trim(1), pool.idle_bytes()), (3, 128));
        assert_eq!((pool.trim(0), bytes(&pool)), (1, (0, 0)));
    });
    let stats = pool.stats();
    assert_eq!((stats.size, stats.created, stats.destroyed), (0, 5, 5));
}

#[test]
fn a_sweep_frees_what_went_unused_and_nothing_early() {
    let (pool, start) =
        (BufferPool::<u8>::builder().manual_sweep().idle_timeout(SECOND).build(), Instant::now());
    [3 * KIB, 20 * KIB].into_iter().for_each(|capacity| pool.take(64).reserve_exact(capacity));
    let first = || (burst(&pool, 5, KIB), burst(&pool, 1, 8 * KIB)).0;
    with_parked_thread(first, || {
        assert_eq!(pool.sweep_at(start), 0);
        burst(&pool, 2, KIB);
        drop(pool.take(3000));
        assert_eq!(pool.sweep_at(start + SECOND / 2), 0);
        assert_eq!((pool.sweep_at(start + SECOND), pool.idle_bytes()), (5, 5 * KIB));
        assert_eq!((pool.sweep_at(start + 2 * SECOND), bytes(&pool)), (3, (0, 0)));
    });
}

#[test]
fn the_timeout_is_10_seconds_unless_set() {
    let forever = BufferPool::<u8>::builder().manual_sweep().idle_timeout(Duration::MAX).build();
    for (pool, freed) in [(BufferPool::new(), 1), (forever, 0)] {
        let start = Instant::now();
        burst(&pool, 1, KIB);
        assert_eq!([0, 9, 10].map(|time| pool.sweep_at(start + time * SECOND)), [0, 0, freed]);
    }
}

#[test]
fn a_surplus_of_many_sizes_expires_under_a_small_load() {
    for shrinks in [false, true] {
        let (pool, start) = (
            BufferPool::<u8>::builder().manual_sweep().idle_timeout(SECOND).build(),
            Instant::now(),
        );
        let message = |number: usize| {
            let len = 1000 + number * 7919 % 59_000;
            let mut buffer = pool.take(len);
            buffer.shrink_to(if shrinks { len } else { usize::MAX });
            buffer
        };
        drop((0..2000).map(message).collect::<Vec<_>>());
        for period in 0..2 {
            (0..5000).for_each(|number| drop(message(number)));
            pool.sweep_at(start + period * SECOND);
        }
        // One for each class.
        assert!(pool.stats().size <= 25, "{pool:?}");
    }
}

#[cfg(feature = "registry")]
#[test]
fn a_registry_sweeps_and_trims_it() {
    let (registry, start) = (magpool::Registry::new(), Instant::now());
    let pool = BufferPool::<u8>::builder().manual_sweep().idle_timeout(SECOND).build();
    registry.insert("bodies", pool).unwrap();
    let pool = registry.get::<BufferPool>("bodies").unwrap();
    burst(&pool, 3, KIB);
    assert_eq!(registry.trim(2), 1);
    assert_eq!(registry.sweep_at(start) + registry.sweep_at(start + SECOND), 2);
}
