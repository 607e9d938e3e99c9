//! `load_all`.

use crate::Gate;
use crate::common::*;
use fastrand::Rng;
use futures::executor::block_on;
use magpool::{AssetCache, LoadError};
use std::sync::{Arc, Barrier};

#[test]
fn every_free_thread_helps_and_the_assets_come_in_order() {
    // A blocking caller is one thread more.
    for (is_request, threads) in [(true, 4), (false, 5)] {
        let together = Barrier::new(threads);
        let assets = AssetCache::<u32, Vec<u32>>::new(move |&key, needs| {
            if key > 0 {
                together.wait();
                return Ok(vec![key]);
            }
            let parts = needs.load_all(&Vec::from_iter((1..=40).chain([7])))?;
            Ok(parts.iter().map(|part| part[0]).collect())
        });
        let level =
            if is_request { block_on(assets.request(&0)).ok() } else { assets.load(&0).ok() };
        assert_eq!(*level.unwrap(), Vec::from_iter((1..=40).chain([7])));
        assert_eq!((assets.stats().created, assets.trim(0)), (41, 41));
    }
}

// Promise: `load_all` cannot deadlock.
#[test]
fn it_needs_no_free_thread_and_leaves_nothing_in_use() {
    for threads in [1, 2, 4] {
        let tree = AssetCache::<u32, u32>::builder(|&key, needs| {
            let children = Vec::from_iter((3 * key + 1..3 * key + 4).filter(|&child| child < 121));
            Ok(1 + needs.load_all(&children)?.iter().map(|size| **size).sum::<u32>())
        });
        let assets = tree.loader_threads(threads).build();
        for _ in 0..30 {
            assert_eq!(*assets.load(&0).unwrap(), 121);
            assert_eq!(assets.trim(0), 121);
        }
        let requests: Vec<_> = (0..121).map(|key| assets.request(&key)).collect();
        assert!(requests.into_iter().all(|request| block_on(request).is_ok()));
        assert_eq!(assets.stats().created, 31 * 121);
    }
}

#[test]
fn a_trim_takes_nothing_that_it_has_loaded_so_far() {
    let gate = Gate::default();
    let theirs = gate.clone();
    let assets = AssetCache::<u32, ()>::new(move |&key, needs| {
        (key == 1).then(|| theirs.pass());
        needs.load_all(&[1, 2, 3][..if key == 0 { 3 } else { 0 }]).map(drop)
    });
    let level = assets.request(&0);
    wait_until(|| assets.stats().created == 2);
    assert_eq!(assets.trim(0), 0);
    gate.open();
    assert_eq!((block_on(level).is_ok(), assets.stats().created), (true, 4));
}

#[test]
fn a_panic_is_an_error_on_any_thread_and_the_other_keys_still_load() {
    let assets = AssetCache::<u32, ()>::new(|&key, needs| match key {
        0 => needs.load_all(&[1, 2, 3]).map(drop),
        1 => boom(),
        _ => Ok(()),
    });
    assert!(matches!(assets.load(&0), Err(LoadError::Panicked { key: 1, .. })));
    assert_eq!(assets.trim(0), 2);
}

#[test]
fn a_panic_is_an_error_also_for_a_key_that_it_had_to_wait_for() {
    let gate = Gate::default();
    let theirs = gate.clone();
    let assets = AssetCache::<u32, ()>::new(move |&key, needs| {
        if key == 0 {
            return needs.load_all(&[1]).map(drop);
        }
        theirs.pass();
        boom()
    });
    drop(assets.request(&1));
    gate.wait_for(1);
    std::thread::scope(|scope| {
        let level = scope.spawn(|| assets.load(&0));
        wait_until(|| assets.stats().waiting == 1);
        gate.open();
        assert!(matches!(level.join().unwrap(), Err(LoadError::Panicked { key: 1, .. })));
    });
}

#[test]
fn a_prioritized_request_stays_ahead_of_a_later_load_all() {
    let (log, [busy, caller]) = (Log::default(), [(); 2].map(|()| Gate::default()));
    let (loads, gates) = (log.clone(), [busy.clone(), caller.clone()]);
    let builder = AssetCache::<usize, ()>::builder(move |&key, needs| {
        match key {
            0 | 1 => gates[key].pass(),
            9 => drop(needs.load_all(&[1, 2, 3])?),
            _ => loads.push(key.to_string()),
        }
        Ok(())
    });
    let assets = builder.loader_threads(1).build();
    let [_, last, urgent] = [0, 4, 5].map(|key| assets.request(&key));
    busy.wait_for(1);
    urgent.prioritize();
    std::thread::scope(|scope| {
        scope.spawn(|| assets.load(&9));
        caller.wait_for(1);
        busy.open();
        block_on(last).unwrap();
        caller.open();
    });
    assert_eq!(log.take(), "5 2 3 4");
}

// Promise: `load_all` cannot deadlock.
/// Every load must end. It fails if, and only if, it leads into a cycle, and then it names a real one.
#[test]
fn random_graphs_load_or_name_a_cycle() {
    const KEYS: usize = 12;
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut edges = |from| {
            Vec::from_iter((0..KEYS).filter(|&to| rng.u8(..if to > from { 4 } else { 60 }) == 0))
        };
        let graph = Arc::new(Vec::from_iter((0..KEYS).map(&mut edges)));
        let theirs = graph.clone();
        let builder = AssetCache::<usize, ()>::builder(move |&key, needs| {
            std::thread::yield_now();
            needs.load_all(&theirs[key]).map(drop)
        });
        let assets = builder.loader_threads(rng.usize(1..5)).build();

        let mut can_load = [false; KEYS];
        for key in (0..KEYS).cycle().take(KEYS * KEYS) {
            can_load[key] = graph[key].iter().all(|&next| can_load[next]);
        }
        for (key, request) in [0, 1, 2].map(|key| (key, assets.request(&key))) {
            match block_on(request).as_ref().map_err(|error| &**error) {
                Ok(_) => assert!(can_load[key], "seed {seed}"),
                Err(LoadError::Cycle(keys)) => {
                    let mut links = keys.iter().zip(keys.iter().cycle().skip(1));
                    let is_real = links.all(|(from, to)| graph[*from].contains(to));
                    assert!(is_real && !can_load[key], "seed {seed}: {keys:?}");
                }
                Err(error) => panic!("seed {seed}: {error}"),
            }
        }
    }
}
