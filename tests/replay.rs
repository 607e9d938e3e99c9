//! The same calls give the same handles, whichever threads make them.

#![cfg(feature = "rayon")]

mod common;

use common::*;
use fastrand::Rng;
use magpool::{Handle, Pool, PoolBuilder, Pooled};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::{Arc, Mutex};
use std::time::Instant;

type Settings = fn(PoolBuilder<u64>) -> PoolBuilder<u64>;

const SETTINGS: [Settings; 5] = [
    |pool| pool,
    |pool| pool.max_size(1500).prewarm(100),
    |pool| pool.max_idle(250),
    |pool| pool.keep_if(|serial| serial % 11 != 0),
    |pool| pool.idle_timeout(2 * SECOND).manual_sweep(),
];

/// Where the steps of a game run. With no workers that is this thread, and passes are not parallel.
struct Stage {
    workers: Option<ThreadPool>,
    rng: Rng,
}

impl Stage {
    fn new(workers: usize) -> Self {
        let build = || ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
        Self { workers: (workers > 0).then(build), rng: Rng::with_seed(workers as u64) }
    }

    /// On a worker, on a thread that then exits, or here.
    fn run(&mut self, step: impl FnOnce() + Send) {
        match (&self.workers, self.rng.u8(..4)) {
            (Some(workers), 0 | 1) => workers.install(step),
            (Some(_), 2) => on_dead_thread(step),
            _ => step(),
        }
    }

    fn retain(&self, pool: &mut Pool<u64>, keep: impl Fn(Handle<u64>, &mut u64) -> bool + Sync) {
        match &self.workers {
            Some(workers) => workers.install(|| pool.live_mut().par_retain(&keep)),
            None => pool.live_mut().retain(keep),
        }
    }
}

/// All that a game can see: each frame's handles and objects in the order of a pass, and the order of
/// the returns. With `takes`, this thread takes where the stage would spawn.
fn play(seed: u64, settings: Settings, takes: bool, stage: &mut Stage) -> Vec<u64> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let returns = seen.clone();
    let builder = Pool::builder(|| 0, |serial| *serial = 0);
    let mut pool =
        settings(builder).on_return(move |serial| returns.lock().unwrap().push(*serial)).build();
    let (mut rng, start) = (Rng::with_seed(seed), Instant::now());
    for frame in 0..25 {
        let serials = (0..rng.u64(..900)).map(|number| u64::from(frame) * 1000 + number);
        if takes {
            for (serial, mut object) in serials.map_while(|it| Some((it, pool.try_take().ok()?))) {
                *object = serial;
                let _ = Pooled::into_handle(object);
            }
        } else {
            stage.run(|| serials.for_each(|serial| _ = pool.spawn().map(|new| *new.1 = serial)));
        }
        let (one_in, salt) = (rng.u64(1..6), rng.u64(..));
        stage.retain(&mut pool, |_, serial| Rng::with_seed(*serial ^ salt).u64(..one_in) != 0);

        let mut all: Vec<_> = pool.live_mut().iter().map(|(id, serial)| (id, *serial)).collect();
        seen.lock().unwrap().extend(all.iter().flat_map(|&(id, serial)| [id.to_u64(), serial]));
        rng.shuffle(&mut all);
        stage.run(|| all.iter().take(50).for_each(|&(id, _)| assert!(pool.live_mut().release(id))));
        stage.run(|| match rng.u8(..8) {
            0 => _ = pool.trim(rng.usize(..200)),
            1 => pool.shrink_to_fit(),
            2 => _ = pool.prewarm(300),
            3 => _ = pool.stats(),
            _ => _ = pool.sweep_at(start + frame * SECOND),
        });
    }
    std::mem::take(&mut seen.lock().unwrap())
}

fn assert_replays(takes: bool) {
    let games = || (0..).zip(SETTINGS);
    let record = |(seed, settings)| play(seed, settings, takes, &mut Stage::new(0));
    let records: Vec<_> = games().map(record).collect();
    for workers in 1..=8 {
        let mut stage = Stage::new(workers);
        for ((seed, settings), record) in games().zip(&records) {
            let is_same = play(seed, settings, takes, &mut stage) == *record;
            assert!(is_same && record.len() > 10_000, "game {seed} with {workers} workers");
        }
    }
}

#[test]
fn a_game_of_spawns_replays_on_any_threads() {
    assert_replays(false);
}

#[test]
fn a_game_of_takes_on_one_thread_replays_with_any_workers() {
    assert_replays(true);
}
