//! Trimming and expiry.

use crate::common::{SECOND, WARM, on_dead_thread, with_parked_thread};
use crate::{KIB, burst, bytes};
use magpool::{BufferPool, Registry};
use std::time::Instant;

#[test]
fn trim_takes_the_changed_and_the_largest_first_from_every_thread() {
    let pool = BufferPool::<u8>::new();
    on_dead_thread(|| burst(&pool, 2, KIB));
    pool.take(64).reserve_exact(100);
    let warm = || (0..WARM).for_each(|_| burst(&pool, 2, 4 * KIB));
    with_parked_thread(warm, || {
        assert_eq!((pool.trim(9), pool.idle_bytes()), (0, 10 * KIB + 100));
        assert_eq!((pool.trim(4), pool.idle_bytes()), (1, 10 * KIB));
        assert_eq!((pool.trim(1), pool.idle_bytes()), (3, KIB));
        assert_eq!((pool.trim(0), bytes(&pool)), (1, (0, 0)));
    });
    let stats = pool.stats();
    assert_eq!((stats.size, stats.created, stats.destroyed), (0, 5, 5));
}

#[test]
fn a_sweep_frees_what_went_unused_and_nothing_early() {
    let (pool, start) = (BufferPool::<u8>::builder().idle_timeout(SECOND).build(), Instant::now());
    [3000, 20_000].into_iter().for_each(|capacity| pool.take(64).reserve_exact(capacity));
    let first = || (burst(&pool, 5, KIB), burst(&pool, 1, 8 * KIB)).0;
    with_parked_thread(first, || {
        assert_eq!(pool.sweep_at(start), 0);
        burst(&pool, 2, KIB);
        drop(pool.take(3000));
        assert_eq!(pool.sweep_at(start + SECOND / 2), 0);
        assert_eq!((pool.sweep_at(start + SECOND), pool.idle_bytes()), (5, 2 * KIB + 3000));
        assert_eq!((pool.sweep_at(start + 2 * SECOND), bytes(&pool)), (3, (0, 0)));
    });
}

#[test]
fn nothing_expires_without_a_timeout() {
    let pool = BufferPool::<u8>::new();
    burst(&pool, 1, KIB);
    assert_eq!((pool.sweep() + pool.sweep() + pool.sweep(), pool.idle_bytes()), (0, KIB));
}

#[test]
fn a_registry_sweeps_and_trims_it() {
    let (registry, start) = (Registry::new(), Instant::now());
    let pool = BufferPool::<u8>::builder().idle_timeout(SECOND).build();
    registry.insert("bodies", pool).unwrap();
    let pool = registry.get::<BufferPool>("bodies").unwrap();
    burst(&pool, 3, KIB);
    assert_eq!(registry.trim(2), 1);
    assert_eq!(registry.sweep_at(start) + registry.sweep_at(start + SECOND), 2);
}
