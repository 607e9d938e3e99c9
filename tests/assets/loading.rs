//! Blocking loads, and inserts.

use crate::common::*;
use crate::{Bundle, Cache, cache, cache_with, clock};
use magpool::{Asset, AssetCache, InsertError, LoadError};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, OnceLock, Weak};
use std::thread;

const MAX_DEPTH: usize = Cache::MAX_DEPTH;

// Promise: An asset loads once.
#[test]
fn many_threads_cause_one_load() {
    let (log, this) = (Log::default(), Arc::new(OnceLock::<Weak<Cache>>::new()));
    let link = this.clone();
    let assets = Arc::new(cache_with("a", &log, move |key| {
        let assets = link.get().unwrap().upgrade().unwrap();
        wait_until(|| assets.stats().waiting == 7);
        assert!(assets.get(&key).is_none());
        assert!(matches!(assets.insert(key, Bundle(vec![]), []), Err(InsertError::Occupied(_))));
    }));
    this.set(Arc::downgrade(&assets)).unwrap();
    let loaded = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| assets.load(&'a').unwrap())).map(|t| t.join().unwrap())
    });
    assert!(loaded.iter().all(|asset| Asset::ptr_eq(asset, &loaded[0])));
    assert_eq!(log.take(), "+a");
}

#[test]
fn a_cycle_lists_its_keys() {
    let log = Log::default();
    let assets = cache("ab bc cd db ee", &log);
    assert_eq!(assets.load(&'a').unwrap_err(), LoadError::Cycle(vec!['b', 'c', 'd']));
    assert_eq!(assets.load(&'e').unwrap_err(), LoadError::Cycle(vec!['e']));
}

#[test]
fn a_cycle_across_three_threads() {
    let (all_started, first_try) = (Barrier::new(3), [(); 3].map(|()| AtomicBool::new(true)));
    let assets = cache_with("ab bc ca", &Log::default(), move |key| {
        if first_try[key as usize - 'a' as usize].swap(false, SeqCst) {
            all_started.wait();
        }
    });
    thread::scope(|scope| {
        for key in &['a', 'b', 'c'] {
            scope.spawn(|| {
                let Err(LoadError::Cycle(keys)) = assets.load(key) else { panic!("no cycle") };
                assert!(keys.len() == 3 && "abcab".contains(&String::from_iter(keys)));
            });
        }
    });
}

#[test]
fn a_failed_or_panicked_load_releases_what_it_held_and_is_tried_again() {
    let (log, armed) = (Log::default(), AtomicBool::new(true));
    let assets = cache_with("abx b cbd d", &log, move |key| {
        if key == 'd' && armed.swap(false, SeqCst) {
            boom();
        }
    });
    let error = assets.load(&'a').unwrap_err();
    assert_eq!(error.to_string(), "could not load 'x': missing");
    assert!(booms(|| assets.load(&'c')));
    assert_eq!((assets.trim(0), log.take().as_str()), (1, "+b -b"));
    assert!(assets.load(&'c').is_ok());
}

#[test]
fn the_depth_limit_is_exact_and_fits_a_small_stack() {
    let run = || {
        let chain = AssetCache::<usize, usize>::new(|&n, needs| {
            Ok(if n == 1 { 1 } else { *needs.load(&(n - 1))? + 1 })
        });
        assert!(matches!(chain.load(&1_000_000), Err(LoadError::TooDeep { limit: MAX_DEPTH, .. })));
        let longest = chain.load(&MAX_DEPTH).unwrap();
        assert_eq!(
            chain.load(&(MAX_DEPTH + 1)).unwrap_err(),
            LoadError::TooDeep { key: MAX_DEPTH, limit: MAX_DEPTH }
        );
        assert_eq!(chain.insert(0, 7, [longest.clone()]).unwrap_err(), InsertError::TooDeep(7));
        drop(chain);
        assert_eq!(*longest, MAX_DEPTH);
    };
    thread::Builder::new().stack_size(512 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn inserted_assets_hold_their_dependencies() {
    let (log, sweep) = (Log::default(), clock());
    let assets = cache("b", &log);
    let inserted = assets.insert('a', Bundle(vec![]), [assets.load(&'b').unwrap()]).unwrap();
    assert!(Asset::ptr_eq(&inserted, &assets.load(&'a').unwrap()));
    assert_eq!(assets.trim(0), 0);
    drop(inserted);
    assert_eq!(
        ([0, 10].map(|time| sweep(&assets, time)), log.take().as_str()),
        ([0, 2], "+b -a -b")
    );
}

#[test]
fn another_caches_asset_is_used_for_as_long_as_a_dependent_is_loaded() {
    let log = Log::default();
    let (textures, materials) = (cache("t", &log), cache("", &log));
    materials.insert('m', Bundle(vec![]), [textures.load(&'t').unwrap()]).unwrap();
    assert_eq!((textures.stats().in_use, textures.trim(0)), (1, 0));
    assert_eq!((materials.trim(0), textures.trim(0)), (1, 1));
}
