//! Seeded random operations: one at a time against a model that looks at every asset, and then all at once.

use crate::common::*;
use fastrand::Rng;
use futures::executor::block_on;
use magpool::{Asset, AssetCache};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

const KEYS: usize = 10;
const TIMEOUT: u32 = 3;

/// The keys below this one that it depends on.
fn dependencies(graph: u64, key: usize) -> impl Iterator<Item = usize> {
    let mut rng = Rng::with_seed(graph << 8 | key as u64);
    (0..key).filter(move |_| rng.u8(..4) == 0)
}

/// One load. Its place in the model's list is its asset's value.
struct Load {
    key: usize,
    needs: Vec<usize>,
    is_loaded: bool,
    is_outdated: bool,
    /// The last step that found it in use, or that used it.
    used: usize,
    idle_since: Option<u32>,
}

#[derive(Default)]
struct Model {
    loads: Vec<Load>,
    unloaded: Vec<usize>,
    step: usize,
}

impl Model {
    fn touch(&mut self, load: usize) {
        (self.loads[load].used, self.loads[load].idle_since) = (self.step, None);
        self.loads[load].needs.clone().into_iter().for_each(|needed| self.touch(needed));
    }

    fn idle(&self) -> impl Iterator<Item = &Load> {
        self.loads.iter().filter(|load| load.is_loaded && load.used < self.step)
    }

    /// Checks each unload so far. `why` says whether it was due.
    fn check_unloads(&mut self, why: impl Fn(&Self, &Load) -> bool) -> usize {
        let unloaded = std::mem::take(&mut self.unloaded);
        for &gone in &unloaded {
            assert!(!self.loads.iter().any(|load| load.is_loaded && load.needs.contains(&gone)));
            assert!(why(self, &self.loads[gone]));
            self.loads[gone].is_loaded = false;
        }
        unloaded.len()
    }

    fn is_oldest(&self, load: &Load) -> bool {
        self.idle().map(|idle| idle.used).min() == Some(load.used)
    }
}

#[test]
fn the_cache_agrees_with_a_model() {
    for seed in 0..150 {
        let (mut rng, model) = (Rng::with_seed(seed), Arc::<Mutex<Model>>::default());
        let (loads, unloads, weighed) = (model.clone(), model.clone(), model.clone());
        let builder = AssetCache::<usize, usize>::builder(move |&key, needs| {
            let needs = dependencies(seed, key).map(|key| *needs.load(&key).unwrap()).collect();
            let all = &mut loads.lock().unwrap().loads;
            all.push(Load {
                key,
                needs,
                is_loaded: true,
                is_outdated: false,
                used: 0,
                idle_since: None,
            });
            Ok(all.len() - 1)
        });
        let max_weight = rng.usize(..60);
        let assets = builder
            .on_unload(move |_, load| unloads.lock().unwrap().unloaded.push(load))
            .max_idle_weight(max_weight, move |&load| weighed.lock().unwrap().loads[load].key)
            .idle_timeout(TIMEOUT * SECOND)
            .manual_sweep()
            .build();
        let (mut held, start, mut now) = (Vec::<Asset<usize>>::new(), Instant::now(), 0);
        let model = || model.lock().unwrap();
        let too_heavy =
            |model: &Model| model.idle().map(|load| load.key).sum::<usize>() > max_weight;

        for step in 1..300 {
            model().step = step;
            held.iter().for_each(|asset| model().touch(**asset));
            let key = rng.usize(..KEYS);
            match rng.u8(..12) {
                0..4 => {
                    held.push(assets.load(&key).unwrap());
                    model().touch(*held[held.len() - 1]);
                }
                4..8 if !held.is_empty() => {
                    drop(held.swap_remove(rng.usize(..held.len())));
                    model().check_unloads(|_, load| load.is_outdated);
                }
                8 => {
                    let (count, mut model) = (assets.invalidate(&key), model());
                    let mut outdated = 0;
                    for at in 0..model.loads.len() {
                        let load = &model.loads[at];
                        let is_hit = load.key == key
                            || load.needs.iter().any(|&n| model.loads[n].is_outdated);
                        if load.is_loaded && !load.is_outdated && is_hit {
                            (model.loads[at].is_outdated, outdated) = (true, outdated + 1);
                            model.touch(at);
                        }
                    }
                    assert_eq!(count, outdated);
                    model.check_unloads(|_, load| load.is_outdated);
                }
                9 => {
                    let (count, mut model) = (assets.trim(key), model());
                    let why = |model: &Model, load: &_| {
                        model.is_oldest(load) && model.idle().count() > key
                    };
                    assert!(model.check_unloads(why) == count && model.idle().count() <= key);
                }
                _ => {
                    now += rng.u32(..3);
                    let (count, mut model) = (assets.sweep_at(start + now * SECOND), model());
                    let idle = model.loads.iter_mut().filter(|load| load.used < step);
                    idle.for_each(|load| _ = load.idle_since.get_or_insert(now));
                    let is_up =
                        |load: &Load| load.idle_since.is_some_and(|since| now - since >= TIMEOUT);
                    let why = |model: &Model, load: &_| {
                        is_up(load) || model.is_oldest(load) && too_heavy(model)
                    };
                    assert_eq!(model.check_unloads(why), count);
                    assert!(!model.idle().any(is_up) && !too_heavy(&model));
                }
            }
            // Only now and then, so that changes pile up in between.
            if rng.u8(..4) == 0 {
                let (stats, mut model) = (assets.stats(), model());
                let mut in_use: Vec<_> = held.iter().map(|asset| **asset).collect();
                let mut seen = vec![false; model.loads.len()];
                while let Some(load) = in_use.pop() {
                    seen[load] = true;
                    in_use.extend(&model.loads[load].needs);
                }
                assert_eq!(stats.in_use, seen.iter().filter(|&&seen| seen).count());
                assert_eq!(stats.size, model.loads.iter().filter(|load| load.is_loaded).count());
                assert_eq!(stats.created - stats.destroyed, stats.size as u64);
                assert_eq!(model.check_unloads(|_, _| false), 0);
            }
            let model = model();
            assert!(
                held.iter()
                    .all(|asset| Asset::is_outdated(asset) == model.loads[**asset].is_outdated)
            );
        }
    }
}

// Promise: No call that begins after `invalidate` gets the old asset.
#[test]
fn no_one_gets_an_asset_from_before_their_own_invalidation() {
    let (census, versions) = (Census::default(), Arc::<[AtomicUsize; KEYS]>::default());
    let (maker, files) = (census.clone(), versions.clone());
    // The value has the oldest version of each file that it was made from.
    let builder = AssetCache::<usize, ([usize; KEYS], Object)>::builder(move |&key, needs| {
        let mut made_from = [usize::MAX; KEYS];
        made_from[key] = files[key].load(SeqCst);
        for needed in dependencies(1, key) {
            let needed = needs.load(&needed)?;
            made_from = std::array::from_fn(|file| made_from[file].min(needed.0[file]));
        }
        Ok((made_from, maker.object()))
    });
    let assets = builder.idle_timeout(std::time::Duration::ZERO).loader_threads(2).build();
    on_threads(4, |seed| {
        let (mut rng, mut written) = (Rng::with_seed(seed as u64), [0; KEYS]);
        for _ in 0..4000 {
            let key = rng.usize(..KEYS);
            let asset = match rng.u8(..10) {
                0 | 1 => {
                    written[key] = versions[key].fetch_add(1, SeqCst) + 1;
                    assets.invalidate(&key);
                    continue;
                }
                2 => (assets.sweep(), assets.get(&key)).1,
                3 => (assets.trim(2), assets.get(&key)).1,
                4..7 => Some(assets.load(&key).unwrap()),
                _ => Some(block_on(assets.request(&key)).unwrap()),
            };
            assert!(asset.is_none_or(|asset| (0..KEYS).all(|file| asset.0[file] >= written[file])));
        }
    });
    wait_until(|| (assets.trim(0), assets.stats().size).1 == 0);
    assert_eq!((census.alive(), assets.stats().destroyed), (0, census.created() as u64));
}
