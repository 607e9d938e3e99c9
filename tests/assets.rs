//! The asset cache.

mod common;

use common::*;
use magpool::{Asset, AssetCache, InsertError, LoadError};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// Stores its dependencies, as a real bundle might.
#[derive(Debug)]
struct Bundle(Vec<Asset<Bundle>>);

type Cache = AssetCache<char, Bundle, &'static str>;

const MAX_DEPTH: usize = Cache::MAX_DEPTH;

/// `graph` has a word for each asset: its key, then those of its dependencies. `before` runs first
/// in each load.
fn cache_with(
    graph: &'static str,
    log: &Log,
    before: impl Fn(char) + Send + Sync + 'static,
) -> Cache {
    let (loads, unloads) = (log.clone(), log.clone());
    let builder = Cache::builder(move |&key, needs| {
        before(key);
        let word = graph
            .split(' ')
            .find(|word| word.starts_with(key))
            .ok_or_else(|| needs.fail("missing"))?;
        let bundle =
            Bundle(word.chars().skip(1).map(|key| needs.load(&key)).collect::<Result<_, _>>()?);
        loads.push(format!("+{key}"));
        Ok(bundle)
    });
    builder
        .idle_timeout(10 * SECOND)
        .on_unload(move |key, _| unloads.push(format!("-{key}")))
        .build()
}

fn cache(graph: &'static str, log: &Log) -> Cache {
    cache_with(graph, log, |_| ())
}

/// Sweeps at so many seconds after the first call.
fn clock() -> impl Fn(&Cache, u32) -> usize {
    let start = Instant::now();
    move |cache, seconds| cache.sweep_at(start + seconds * SECOND)
}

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
