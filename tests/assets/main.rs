//! The asset cache.

#[path = "../common/allocator.rs"]
mod allocator;
mod closing;
#[path = "../common/mod.rs"]
mod common;
mod depth;
mod failures;
mod history;
mod invalidating;
mod jobs;
mod loading;
mod manual;
mod random;
mod requests;
mod side_by_side;
mod streaming;
mod unloading;

use common::*;
use magpool::{Asset, AssetCache};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

/// Stores its dependencies, as a real bundle might.
#[derive(Debug)]
struct Bundle(Vec<Asset<Bundle>>);

type Cache = AssetCache<char, Bundle, &'static str>;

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
        .manual_sweep()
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

/// Holds loaders up until it is opened.
#[derive(Clone, Default)]
struct Gate(Arc<(Mutex<(bool, usize)>, Condvar)>);

impl Gate {
    fn pass(&self) {
        let mut state = self.0.0.lock().unwrap();
        state.1 += 1;
        drop(self.0.1.wait_while(state, |(is_open, _)| !*is_open));
    }

    /// How many have come to it.
    fn arrivals(&self) -> usize {
        self.0.0.lock().unwrap().1
    }

    fn wait_for(&self, arrivals: usize) {
        wait_until(|| self.arrivals() >= arrivals);
    }

    fn open(&self) {
        self.0.0.lock().unwrap().0 = true;
        self.0.1.notify_all();
    }
}

/// A cache in which loads of the keys in `slow` begin at the gate.
fn gated(graph: &'static str, slow: &'static str, log: &Log) -> (Cache, Gate) {
    let gate = Gate::default();
    let theirs = gate.clone();
    (cache_with(graph, log, move |key| _ = slow.contains(key).then(|| theirs.pass())), gate)
}
