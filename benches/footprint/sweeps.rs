//! How long a sweep takes under `sweep_limit`, when a great many objects have expired.

use magpool::{AssetCache, BufferPool, KeyedPool, Pool};
use std::time::{Duration, Instant};

const OBJECTS: usize = 100_000;
const LIMIT: usize = 1000;
const ROUNDS: usize = 7;
const HOUR: Duration = Duration::from_secs(3600);

/// The time of each sweep from the end of the burst until all have gone, in microseconds.
fn sweeps(sweep_at: impl Fn(Instant) -> usize) -> Vec<f64> {
    let (mut left, mut now, mut times) = (OBJECTS, Instant::now(), Vec::new());
    while left > 0 {
        now += 2 * HOUR;
        let start = Instant::now();
        left -= sweep_at(now);
        times.push(start.elapsed().as_secs_f64() * 1e6);
    }
    times
}

fn row(name: &str, round: impl Fn() -> Vec<f64>) -> String {
    let sorted = |mut times: Vec<f64>| (times.sort_by(f64::total_cmp), times).1;
    let rounds: Vec<_> = (0..ROUNDS).map(|_| sorted(round())).collect();
    let [median, longest] = [|len| len / 2, |len| len - 1].map(|at: fn(usize) -> usize| {
        sorted(rounds.iter().map(|times| times[at(times.len())]).collect())[ROUNDS / 2]
    });
    format!("| {name} | {median:.0} | {longest:.0} |\n")
}

pub fn table() -> String {
    macro_rules! row {
        ($name:literal, $builder:expr, |$pool:ident, $number:pat_param| $take:expr) => {
            row($name, || {
                let $pool = $builder.sweep_limit(LIMIT).manual_sweep().build();
                drop((0..OBJECTS).map(|$number| $take).collect::<Vec<_>>());
                sweeps(|now| $pool.sweep_at(now))
            })
        };
    }
    let pool = || Pool::builder(Vec::<u8>::new, Vec::clear);
    let keyed = || KeyedPool::<usize, Vec<u8>>::builder(Vec::clear).idle_timeout(HOUR);
    let assets = || AssetCache::<usize, ()>::builder(|_, _| Ok(())).idle_timeout(HOUR);
    let rows = [
        row!("`Pool`", pool().idle_timeout(HOUR), |pool, _| pool.take()),
        row!("`Pool`, by `max_lifetime`", pool().max_lifetime(HOUR), |pool, _| pool.take()),
        row!("`BufferPool`", BufferPool::<u8>::builder(), |pool, _| pool.take(64)),
        row!("`KeyedPool`, one key", keyed(), |pool, _| pool.take_with(&0, Vec::new)),
        row!("`KeyedPool`, a key each", keyed(), |pool, key| pool.take_with(&key, Vec::new)),
        row!("`AssetCache`", assets(), |cache, key| cache.load(&key)),
    ];
    format!("| µs for a sweep | Median | Longest |\n|---|--:|--:|\n{}", rows.concat())
}
