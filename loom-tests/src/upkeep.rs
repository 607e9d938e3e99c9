//! Trim, retain and expiry.

use crate::harness::{cycle, in_both_modes, model, spawn, stock};
use loom::sync::Arc;
use magpool::Pooled;
use std::time::{Duration, Instant};

#[test]
fn trim_against_take() {
    in_both_modes(2, |census, mode| {
        let pool = census.pool();
        stock(&pool, 2, mode);
        let trimmer = spawn(&pool, |pool| pool.trim(0));
        cycle(&pool);
        let trimmed = trimmer.join().unwrap();
        assert_eq!(census.created() - census.alive(), trimmed);
        census.assert_all_idle(&pool);
    });
}

#[test]
fn sweep_against_take() {
    const TIMEOUT: Duration = Duration::from_secs(1);
    in_both_modes(1, |census, mode| {
        let pool = Arc::new(census.builder().idle_timeout(TIMEOUT).build());
        stock(&pool, 2, mode);
        let start = Instant::now();
        pool.sweep_at(start);
        let sweeper = spawn(&pool, move |pool| pool.sweep_at(start + TIMEOUT));
        cycle(&pool);
        let expired = sweeper.join().unwrap();
        assert!(expired >= 1, "one object was never needed");
        assert_eq!(census.created() - census.alive(), expired);
        census.assert_all_idle(&pool);
    });
}

#[test]
fn retain_against_take() {
    in_both_modes(3, |census, mode| {
        let pool = census.pool();
        stock(&pool, 1, mode);
        let inspector = spawn(&pool, |pool| pool.retain(|object| object.dirt() == 0));
        cycle(&pool);
        assert_eq!(inspector.join().unwrap(), 0);
        assert_eq!(census.alive(), census.created());
        census.assert_all_idle(&pool);
    });
}

/// The sweep moves the object to the depot, and then swaps the depot's generations.
#[test]
fn a_new_period_hides_nothing() {
    in_both_modes(2, |census, mode| {
        let pool = Arc::new(census.builder().max_size(1).idle_timeout(Duration::MAX).build());
        stock(&pool, 1, mode);
        let taker = spawn(&pool, |pool| pool.try_take().map(Pooled::into_owned));
        assert_eq!(pool.sweep(), 0);
        taker.join().unwrap().unwrap().work();
    });
}

#[test]
fn a_trim_and_a_lower_cap_hide_nothing() {
    model(2, |census| {
        let pool = Arc::new(census.builder().max_size(3).prewarm(3).build());
        (0..2).for_each(|_| Pooled::discard(pool.take()));
        let taker = spawn(&pool, |pool| {
            pool.set_max_size(1).unwrap();
            pool.try_take().map(Pooled::into_owned)
        });
        assert_eq!(pool.trim(1), 0);
        taker.join().unwrap().unwrap().work();
        assert_eq!(census.created(), 3);
    });
}

#[test]
fn a_trim_against_a_prewarm() {
    model(2, |census| {
        let pool = Arc::new(census.builder().prewarm(1).build());
        let trimmer = spawn(&pool, |pool| pool.trim(0));
        let made = pool.prewarm(2).unwrap();
        let trimmed = trimmer.join().unwrap();
        assert_eq!(census.alive(), 1 + made - trimmed);
        census.assert_all_idle(&pool);
    });
}

#[test]
fn the_end_of_a_lifetime_against_a_take() {
    in_both_modes(2, |census, mode| {
        const HOUR: Duration = Duration::from_secs(3600);
        let pool = Arc::new(census.builder().max_size(1).max_lifetime(HOUR).build());
        stock(&pool, 1, mode);
        let sweeper = spawn(&pool, |pool| pool.sweep_at(Instant::now() + 2 * HOUR));
        cycle(&pool);
        assert_eq!(sweeper.join().unwrap(), census.created() - census.alive());
        assert_eq!(census.peak(), 1);
        census.assert_all_idle(&pool);
    });
}
