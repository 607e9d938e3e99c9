//! Sweeps, trims, the weight cap and the cache's drop.

use crate::allocator::bytes_kept;
use crate::common::*;
use crate::{Bundle, cache, clock};
use magpool::AssetCache;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Duration;

// Promise: An asset loads once.
#[test]
fn a_diamond_loads_once_and_unloads_in_one_sweep() {
    let (log, sweep) = (Log::default(), clock());
    let assets = cache("abc bd cd d", &log);
    let top = assets.load(&'a').unwrap();
    assert_eq!(log.take(), "+d +b +c +a");
    assert_eq!((sweep(&assets, 0), sweep(&assets, 100), assets.stats().in_use), (0, 0, 4));
    drop(top);
    assert_eq!([101, 110, 111].map(|time| sweep(&assets, time)), [0, 0, 4]);
    assert_eq!(log.take(), "-a -c -b -d");
}

#[test]
fn a_lingering_asset_comes_back_and_starts_its_time_again() {
    let (log, sweep) = (Log::default(), clock());
    let assets = cache("ab b", &log);
    assets.load(&'a').unwrap();
    sweep(&assets, 0);
    assets.get(&'a').unwrap();
    assert_eq!([9, 18, 3, 19].map(|time| sweep(&assets, time)), [0, 0, 0, 2]);
    assert_eq!(log.take(), "+b +a -a -b");
    assert!(assets.get(&'a').is_none());
}

#[test]
fn a_dependency_with_a_later_user_outlasts_its_dependent() {
    let (log, sweep) = (Log::default(), clock());
    let assets = cache("ab b", &log);
    let direct = assets.load(&'b').unwrap();
    assets.load(&'a').unwrap();
    sweep(&assets, 0);
    drop(direct);
    assert_eq!([5, 10, 14, 15].map(|time| sweep(&assets, time)), [0, 1, 0, 1]);
}

#[test]
fn a_reference_taken_out_of_a_dependent_keeps_its_asset() {
    let (log, sweep) = (Log::default(), clock());
    let assets = cache("ab b", &log);
    let inner = assets.load(&'a').unwrap().0[0].clone();
    assert_eq!([0, 10, 20].map(|time| sweep(&assets, time)), [0, 1, 0]);
    drop(inner);
    assert_eq!([21, 31].map(|time| sweep(&assets, time)), [0, 1]);
}

// Promise: The longest unused assets unload first.
#[test]
fn trim_unloads_the_longest_unused_first() {
    let log = Log::default();
    let assets = cache("ad b c d", &log);
    for key in ['a', 'b', 'c', 'a'] {
        assets.load(&key).unwrap();
    }
    log.take();
    assert_eq!((assets.trim(1), log.take().as_str()), (3, "-b -c -a"));
    let stats = assets.stats();
    assert_eq!((stats.size, stats.idle, stats.created, stats.destroyed), (1, 1, 4, 3));
}

#[test]
fn dropping_the_cache_unloads_an_undeclared_chain_without_recursion() {
    let assets = AssetCache::<usize, Bundle>::new(|_, _| unreachable!());
    let mut last = None;
    for key in 0..100_000 {
        last = assets.insert(key, Bundle(last.into_iter().collect()), []).ok();
    }
    drop(last);
    assert_eq!(assets.stats().attached, 100_000);
}

#[test]
fn assets_outlive_the_cache_with_their_dependencies() {
    let log = Log::default();
    let assets = cache("ab b c", &log);
    let (held, _) = (assets.load(&'a').unwrap(), assets.load(&'c').map(drop));
    drop(assets);
    assert_eq!(log.take(), "+b +a +c -c");
    drop(held);
    assert_eq!(log.take(), "-a -b");
}

#[test]
fn a_panicking_unload_does_not_stop_the_chain() {
    let loader = |&n: &u8, needs: &mut magpool::Dependencies<'_, u8, u8>| {
        Ok(if n > 0 { *needs.load(&(n - 1))? } else { 0 })
    };
    let assets = AssetCache::builder(loader).on_unload(|_, _| boom()).build();
    assets.load(&3).unwrap();
    assert!(booms(|| assets.trim(0)));
    assert_eq!(assets.stats().size, 0);
}

#[test]
fn last_drops_race_loads_and_sweeps() {
    let census = Census::default();
    let maker = census.clone();
    let assets = AssetCache::<(), Object>::builder(move |(), _| Ok(maker.object()));
    let assets = assets.idle_timeout(Duration::ZERO).build();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..5000 {
                    drop(assets.load(&()).unwrap());
                    assets.sweep();
                }
            });
        }
    });
    assets.sweep();
    assert_eq!((census.peak(), census.alive()), (1, 0));
}

#[test]
fn a_look_during_an_unload_does_not_break_the_chain() {
    let this = Arc::new(OnceLock::<Weak<AssetCache<u8, u8>>>::new());
    let link = this.clone();
    let builder =
        AssetCache::builder(|&n, needs| Ok(if n > 0 { *needs.load(&(n - 1))? } else { 0 }));
    let look =
        move |_: &u8, _| assert_eq!(link.get().unwrap().upgrade().unwrap().stats().in_use, 0);
    let assets = Arc::new(builder.on_unload(look).build());
    this.set(Arc::downgrade(&assets)).unwrap();
    assets.load(&3).unwrap();
    assert_eq!(assets.trim(0), 4);
}

#[test]
fn trim_goes_by_when_an_asset_was_let_go() {
    let log = Log::default();
    let assets = cache("a b c", &log);
    let [a, b, c] = ['a', 'b', 'c'].map(|key| assets.load(&key).unwrap());
    drop((b, c, a));
    assert_eq!((assets.trim(0), log.take().as_str()), (3, "+a +b +c -b -c -a"));
}

#[test]
fn one_trim_follows_references_that_assets_store() {
    let assets = cache("b", &Log::default());
    assets.insert('a', Bundle(vec![assets.load(&'b').unwrap()]), []).unwrap();
    assert_eq!(assets.trim(0), 2);
}

#[test]
fn the_weight_cap_counts_only_unused_assets_and_needs_no_timeout() {
    let builder = AssetCache::<usize, usize>::builder(|&weight, _| Ok(weight));
    let assets = builder.max_idle_weight(10, |&weight| weight).build();
    let huge = [usize::MAX, usize::MAX - 1].map(|weight| assets.load(&weight).unwrap());
    [5, 1, 4].iter().for_each(|weight| drop(assets.load(weight)));
    assert_eq!(assets.sweep(), 0);
    drop((assets.get(&5), assets.load(&2)));
    assert_eq!(assets.sweep(), 2);
    assert_eq!([1, 4, 5, 2].map(|key| assets.get(&key).is_some()), [false, false, true, true]);
    drop(huge);
    assert_eq!((assets.sweep(), assets.stats().size), (4, 0));
}

#[test]
fn a_burst_leaves_little_behind_and_lookups_nothing() {
    let assets = AssetCache::<u32, ()>::new(|_, _| Ok(()));
    let _survivor = assets.load(&0);
    let ((), used) = bytes_kept(|| (1..5000).for_each(|key| drop(assets.load(&key))));
    let ((), looks) = bytes_kept(|| (0..20_000).for_each(|_| drop(assets.get(&1))));
    let (_, freed) = bytes_kept(|| assets.trim(0));
    assert_eq!(looks, 0);
    assert!(used + freed < 4096, "{} of {used} bytes are left", used + freed);
}

#[test]
fn a_hook_that_trims_does_not_nest_once_for_each_asset() {
    let this = Arc::new(OnceLock::<Weak<AssetCache<u32, ()>>>::new());
    let (depth, deepest) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let (in_hook, noted) = (this.clone(), deepest.clone());
    let builder = AssetCache::<u32, ()>::builder(|_, _| Ok(())).on_unload(move |_, ()| {
        noted.fetch_max(depth.fetch_add(1, Relaxed) + 1, Relaxed);
        in_hook.get().and_then(Weak::upgrade).map(|assets| assets.trim(0));
        depth.fetch_sub(1, Relaxed);
    });
    let assets = Arc::new(builder.build());
    this.set(Arc::downgrade(&assets)).unwrap();
    (0..100).for_each(|key| drop(assets.load(&key)));
    assets.trim(0);
    assert_eq!((assets.stats().destroyed, deepest.load(Relaxed)), (100, 16));
}
