//! Costs that no public method shows, counted in steps.

use super::AssetCache;
use crate::common::steps::steps_of;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

// Promise: The longest unused assets unload first.
#[test]
fn a_get_stats_and_a_sweep_follow_the_changes_and_not_the_assets() {
    let [few, many] = [200, 20_000].map(|count: usize| {
        // All depend on the first, and every other one is in use.
        let builder = AssetCache::<usize, ()>::builder(|&key, needs| match key {
            0 => Ok(()),
            _ => needs.load(&0).map(drop),
        });
        let assets = builder.idle_timeout(Duration::MAX).max_idle_weight(count, |()| 1).build();
        let mut held: Vec<_> = (0..count).map(|key| (key, assets.load(&key))).collect();
        held.retain(|(key, _)| key % 2 == 0);
        let now = Instant::now();
        assets.sweep_at(now);
        [
            steps_of(|| (assets.get(&7), assets.get(&8))),
            steps_of(|| assets.stats()),
            steps_of(|| assert_eq!(assets.sweep_at(now), 0)),
            steps_of(|| assert_eq!(assets.trim(count / 2 - 1), 1)),
            steps_of(|| assert_eq!(assets.invalidate(&9), 1)),
        ]
    });
    assert!(few == many && few[1] > 0, "{few:?} {many:?}");
}

#[test]
fn a_load_wakes_only_those_that_wait_for_its_key() {
    let (open, gate) = mpsc::channel();
    let gate = Mutex::new(gate);
    let assets = &AssetCache::<u32, ()>::new(move |&key, _| {
        match key {
            0 => gate.lock().unwrap().recv().unwrap(),
            _ => thread::yield_now(),
        }
        Ok(())
    });
    thread::scope(|scope| {
        let loads = [(); 2].map(|()| scope.spawn(|| steps_of(|| assets.load(&0))));
        while assets.stats().waiting == 0 {
            thread::yield_now();
        }
        for key in 1..1000 {
            drop(assets.load(&key));
        }
        open.send(()).unwrap();
        let wakes: usize = loads.into_iter().map(|load| load.join().unwrap()).sum();
        assert!((1..5).contains(&wakes), "{wakes}");
    });
}

#[test]
fn stats_takes_a_step_for_each_dependency_whose_use_has_changed_and_only_once() {
    const PARTS: usize = 2000;
    let assets = AssetCache::<usize, ()>::new(|&key, needs| match key {
        PARTS => (0..PARTS).try_for_each(|part| needs.load(&part).map(drop)),
        _ => Ok(()),
    });
    let level = assets.load(&PARTS);
    assets.stats();
    drop(level);
    assert_eq!(steps_of(|| assets.stats()), 1 + PARTS);
    assert_eq!(steps_of(|| assets.stats()), 0);
    drop(assets.get(&PARTS));
    assert_eq!(steps_of(|| assets.stats()), 1);
}
