//! The failures that `stats` counts, in the pools that block. `managed` tests its own.

use magpool::{Pool, Stats};
use std::time::Duration;

fn failures(stats: Stats) -> (u64, u64, u64) {
    (stats.create_failures, stats.check_failures, stats.expired)
}

#[test]
fn a_pool_counts_its_factorys_errors_failed_validations_and_old_objects() {
    let pool = Pool::fallible_builder(|| Err("refused"), |_: &mut i32| ())
        .validate(|number| *number > 0)
        .keep_if(|number| *number != 0)
        .try_build()
        .unwrap();
    drop([-1, -2, 0].map(|number| pool.attach(number)));
    assert!(pool.try_take().is_err() && pool.prewarm(1).is_err() && pool.try_take().is_err());
    assert_eq!(failures(pool.stats()), (3, 2, 0));

    let pool = Pool::builder(|| 0, |_| ()).max_lifetime(Duration::ZERO).manual_sweep().build();
    (0..3).for_each(|_| drop(pool.take()));
    assert_eq!(failures(pool.stats()), (0, 0, 2));
}

#[cfg(feature = "keyed")]
#[test]
fn a_keyed_pool_counts_them_for_each_key_too() {
    let pool =
        magpool::KeyedPool::<u8, i32>::builder(|_| ()).validate(|number| *number > 0).build();
    let _held = [1, 2].map(|key| pool.take_with(&key, || 1));
    pool.put(1, -1).unwrap();
    for key in [1, 1, 2] {
        assert!(pool.try_take_with(&key, || Err("refused")).is_err());
    }
    assert_eq!(failures(pool.stats()), (3, 1, 0));
    assert_eq!(failures(pool.stats_of(&1).unwrap()), (2, 1, 0));
}

#[cfg(feature = "assets")]
#[test]
fn an_asset_cache_counts_each_loader_that_fails_and_no_unload_for_weight() {
    let cache = magpool::AssetCache::<u8, (), &str>::builder(|&key, needs| match key {
        0 => Err(needs.fail("missing")),
        1 => needs.load(&0).map(drop),
        _ => Ok(()),
    });
    let cache = cache.max_idle_weight(0, |_| 1).manual_sweep().build();
    assert!(cache.load(&1).is_err() && cache.load(&2).is_ok());
    assert_eq!((cache.sweep(), failures(cache.stats())), (1, (2, 0, 0)));
}
