//! `sweep_limit`, in every kind of pool.

use crate::common::SECOND;
use crate::{Settings, every_kind};
use magpool::{AssetCache, BufferPool, KeyedPool};
use std::time::Instant;

#[test]
fn each_sweep_destroys_up_to_the_limit_until_all_are_gone() {
    for subject in every_kind(Settings { timeout: SECOND, is_manual: true, sweep_limit: 100 }) {
        let start = Instant::now();
        (subject.sweep_at)(start);
        (subject.burst)(1050);
        let sweep = |time: u32| subject.registry.sweep_at(start + 1000 * time * SECOND);
        let mut swept: Vec<_> = (1..15).map(sweep).collect();
        swept.retain(|&count| count > 0);
        assert_eq!(swept, [&[100; 10][..], &[50]].concat(), "{}", subject.name);

        (subject.burst)(10);
        subject.registry.trim(0);
        let stats = subject.stats();
        assert_eq!((stats.expired, stats.destroyed), (1050, 1060), "{}", subject.name);
    }
}

#[test]
fn a_limit_of_zero_is_refused() {
    let errors = [
        BufferPool::<u8>::builder().sweep_limit(0).try_build().err(),
        KeyedPool::<u8, u8>::builder(|_| ()).sweep_limit(0).try_build().err(),
        AssetCache::<u8, u8>::builder(|_, _| Ok(0)).sweep_limit(0).try_build().err(),
    ];
    assert!(errors.iter().all(|error| error.unwrap().to_string().starts_with("sweep_limit(0)")));
}
