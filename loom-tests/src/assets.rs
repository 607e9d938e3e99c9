//! The asset cache.

use crate::harness::{Census, Object, model, spawn};
use loom::sync::Arc;
use magpool::{Asset, AssetCache, LoadError};
use std::time::Duration;

fn cache(census: &Census) -> Arc<AssetCache<u8, Object>> {
    let census = census.clone();
    Arc::new(
        AssetCache::builder(move |_, _| Ok(census.object())).idle_timeout(Duration::ZERO).build(),
    )
}

#[test]
fn two_loads_of_one_key() {
    model(3, |census| {
        let assets = cache(census);
        let other = spawn(&assets, |assets| assets.load(&0).unwrap());
        assert!(Asset::ptr_eq(&assets.load(&0).unwrap(), &other.join().unwrap()));
        assert_eq!(census.created(), 1);
    });
}

#[test]
fn the_last_drop_against_a_load_and_a_sweep() {
    model(3, |census| {
        let assets = cache(census);
        let last = assets.load(&0).unwrap();
        let loader = spawn(&assets, |assets| assets.load(&0).unwrap());
        let sweeper = spawn(&assets, |assets| assets.sweep());
        assert_eq!(last.dirt(), 0);
        drop(last);
        let (loaded, unloads) = (loader.join().unwrap(), sweeper.join().unwrap());
        assert_eq!((loaded.dirt(), census.created(), census.peak()), (0, 1 + unloads, 1));
    });
}

#[test]
fn a_cycle_across_threads() {
    model(3, |_| {
        let assets = Arc::new(AssetCache::<u8, u8>::new(|key, needs| Ok(*needs.load(&(1 - key))?)));
        let other = spawn(&assets, |assets| assets.load(&1).unwrap_err());
        for error in [assets.load(&0).unwrap_err(), other.join().unwrap()] {
            let LoadError::Cycle(mut keys) = error else { panic!("{error}") };
            keys.sort_unstable();
            assert_eq!(keys, [0, 1]);
        }
    });
}
