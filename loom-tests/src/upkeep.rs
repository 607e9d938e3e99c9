//! Trim, retain and expiry.

use crate::harness::{cycle, in_both_modes, spawn, stock};
use loom::sync::Arc;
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
