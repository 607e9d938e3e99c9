//! What keyed pools and asset caches cost with few keys, and with many.

use crate::allocator::bytes_kept;
use magpool::{AssetCache, KeyedPool};
use std::hint::black_box;
use std::time::{Duration, Instant};

const ROUNDS: usize = 21;
const CALLS: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(1);

type Row = (&'static str, f64);

/// The median time of `run`, in nanoseconds for each of `items`. `prepare` is not timed. Both get
/// the round's number.
fn nanoseconds(items: usize, prepare: impl Fn(u32), run: impl Fn(u32)) -> f64 {
    let mut times: [_; ROUNDS] = std::array::from_fn(|round| {
        prepare(round as u32);
        let start = Instant::now();
        run(round as u32);
        start.elapsed()
    });
    times.sort_unstable();
    times[ROUNDS / 2].as_nanos() as f64 / items as f64
}

/// `call` gets a number that is never the same twice.
fn each_call<R>(call: impl Fn(usize) -> R) -> f64 {
    let numbers = |round| (0..CALLS).map(move |call| round as usize * CALLS + call);
    nanoseconds(CALLS, |_| (), |round| numbers(round).for_each(|n| drop(black_box(call(n)))))
}

/// Each key has one empty `Vec`.
fn keys(count: usize) -> Vec<Row> {
    let builder = || KeyedPool::<usize, Vec<u8>>::builder(Vec::clear).max_size(count);
    let fill = |pool: &KeyedPool<_, _>| {
        (0..count).for_each(|key| drop(pool.take_with(&key, Vec::new)));
    };
    let (full, start) = (builder().build(), Instant::now());
    let ((), bytes) = bytes_kept(|| fill(&full));
    let evict = each_call(|n| full.take_with(&(count + n), Vec::new).unwrap());

    let busy = builder().idle_timeout(TIMEOUT).manual_sweep().build();
    let end_period = |round| assert_eq!(busy.sweep_at(start + round * TIMEOUT), 0);
    let period = nanoseconds(1, |_| fill(&busy), end_period);
    let early = each_call(|_| busy.sweep_at(start));

    let brief = builder().idle_timeout(Duration::ZERO).manual_sweep().build();
    let expire = |_| assert_eq!(brief.sweep() + brief.sweep(), count);
    vec![
        ("Bytes for a quiet key and its object", bytes as f64 / count as f64),
        ("A new key's take at `max_size`, and its return", evict),
        ("A keyed sweep within a period", early),
        ("One that ends a period, with nothing due", period),
        ("Expiry, for each key", nanoseconds(count, |_| fill(&brief), expire)),
    ]
}

/// Every other asset is in use.
fn assets(count: usize) -> Vec<Row> {
    let cache = AssetCache::<usize, ()>::builder(|_, _| Ok(())).idle_timeout(Duration::MAX).build();
    let mut held: Vec<_> = (0..count).map(|key| (key, cache.load(&key))).collect();
    held.retain(|(key, _)| key % 2 == 0);
    cache.sweep();
    vec![
        ("An asset's `get` and drop, over 200 of them", each_call(|n| cache.get(&(n % 200)))),
        ("The cache's `stats`", each_call(|_| cache.stats())),
        ("Its sweep, with nothing due", each_call(|_| cache.sweep())),
    ]
}

pub fn table() -> String {
    let [few, many] = [200, 200_000].map(|count| [keys(count), assets(count)].concat());
    let row = |((name, few), (_, many)): (Row, Row)| format!("| {name} | {few:.0} | {many:.0} |\n");
    let rows: String = few.into_iter().zip(many).map(row).collect();
    format!("| ns, or bytes | 200 keys or assets | 200,000 |\n|---|--:|--:|\n{rows}")
}
