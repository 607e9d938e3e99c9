//! What a cache remembers of the loads that have failed, so that a mended file outdates the right assets.

use crate::allocator::bytes_kept;
use magpool::{Asset, AssetCache};

type Cache = AssetCache<u32, (), ()>;

const EXTRA: u32 = 1 << 20;

/// Each asset tries an optional extra, which reads the asset that `other` names, and then fails.
fn with_failing_extras(other: fn(u32) -> Option<u32>) -> Cache {
    Cache::new(move |&key, needs| {
        if key < EXTRA {
            _ = needs.load(&(key + EXTRA));
            return Ok(());
        }
        if let Some(other) = other(key - EXTRA) {
            needs.load(&other)?;
        }
        Err(needs.fail(()))
    })
}

/// Loads the keys in turn, each while only the one before it is loaded. Gives the last, and checks that memory is flat.
fn stream(cache: &Cache, keys: impl Fn(u32) -> u32) -> Asset<()> {
    let mut held = cache.load(&keys(0)).unwrap();
    let mut run = |rounds: std::ops::Range<u32>| {
        for round in rounds {
            cache.trim(0);
            held = cache.load(&keys(round)).unwrap();
        }
    };
    run(1..500);
    let ((), grown) = bytes_kept(|| run(500..4001));
    assert!(grown < 256 << 10, "it grew by {grown} bytes");
    cache.trim(0);
    held
}

#[test]
fn two_assets_whose_extras_read_each_other_keep_little_and_forget_no_key() {
    for key in [1, EXTRA, EXTRA + 1] {
        let cache = with_failing_extras(|key| Some(1 - key));
        let held = stream(&cache, |round| round % 2);
        assert_eq!(cache.invalidate(&7), 0);
        assert_eq!(cache.invalidate(&key), 1);
        assert!(Asset::is_outdated(&held));
    }
}

#[test]
fn a_history_of_any_length_still_has_its_oldest_key() {
    for length in (1..40).chain([127, 128, 129, 200]) {
        let cache = with_failing_extras(|key| key.checked_sub(1));
        let mut held = cache.load(&0).unwrap();
        for key in 1..=length {
            held = cache.load(&key).unwrap();
            cache.trim(0);
        }
        if length < 128 {
            assert_eq!(cache.invalidate(&999), 0, "{length}");
        }
        cache.invalidate(&EXTRA);
        assert!(Asset::is_outdated(&held), "{length}");
    }
}

#[test]
fn a_history_of_ever_new_keys_stays_small() {
    let cache = with_failing_extras(|key| key.checked_sub(1));
    let held = stream(&cache, |round| round);
    cache.invalidate(&0);
    assert!(Asset::is_outdated(&held));
}

#[test]
fn assets_that_go_on_without_one_that_is_too_deep_keep_little() {
    let cache = Cache::new(|&key, needs| {
        if let Some(before) = key.checked_sub(1) {
            _ = needs.load(&before);
        }
        Ok(())
    });
    let mut held = None;
    let mut run = |keys: std::ops::Range<u32>| {
        for key in keys {
            held = cache.load(&key).ok();
            cache.trim(0);
        }
    };
    // A chain ends after `MAX_DEPTH` assets, and the history is cut after 16 chains.
    let period = 16 * Cache::MAX_DEPTH as u32;
    run(0..period);
    let ((), grown) = bytes_kept(|| run(period..3 * period));
    assert!(grown < 512 << 10, "it grew by {grown} bytes");
}
