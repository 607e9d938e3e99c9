//! Memory per pool, thread, object and key, and how time and memory scale.
//!
//! `cargo bench --bench footprint` rewrites its tables in `docs/performance.md`. It is apart from
//! `compare` because counting allocations would slow the contenders that allocate.

#[path = "../tests/common/allocator.rs"]
mod allocator;
#[path = "common/page.rs"]
mod page;

use allocator::bytes_kept;
use magpool::{KeyedPool, Pool, Pooled};
use std::hint::black_box;
use std::time::{Duration, Instant};

const ROUNDS: usize = 7;

/// The median time of `run`, in nanoseconds for each of `items`. `prepare` is not timed.
fn nanoseconds(items: usize, prepare: impl Fn(), mut run: impl FnMut()) -> f64 {
    let mut times = [(); ROUNDS].map(|()| {
        prepare();
        let start = Instant::now();
        run();
        start.elapsed()
    });
    times.sort_unstable();
    times[ROUNDS / 2].as_nanos() as f64 / items as f64
}

/// The objects are empty `Vec`s, so that every byte counted is the pool's.
fn memory() -> String {
    const OBJECTS: isize = 100_000;
    drop(Pool::<Vec<u8>>::default().take());
    let (pool, per_pool) = bytes_kept(|| Box::new(Pool::<Vec<u8>>::default()));
    let first = pool.take();
    let ((), per_thread) = bytes_kept(|| drop(first));
    let ((), objects) = bytes_kept(|| drop((0..OBJECTS).map(|_| pool.take()).collect::<Vec<_>>()));
    let (_, freed) = bytes_kept(|| pool.trim(0));
    format!(
        "| Memory | Bytes |\n|---|--:|\n| An empty pool | {per_pool} |\n\
         | Each thread that returns to it | {per_thread} |\n\
         | Each idle object, with its 24-byte `Vec` header | {} |\n\
         | Left of {OBJECTS} objects after `trim(0)` | {} |\n",
        objects / OBJECTS,
        objects + freed
    )
}

fn handles(count: usize) -> String {
    let pool = Pool::new(|| [0u64; 4], |entity| *entity = [0; 4]);
    let mut all = Vec::with_capacity(count);
    let mut life = || {
        all.extend((0..count).map(|_| Pooled::into_handle(pool.take())));
        all.iter().for_each(|&handle| _ = black_box(pool.get(handle).unwrap()[0]));
        all.drain(..).for_each(|handle| pool.release(handle).unwrap());
    };
    let ((), bytes) = bytes_kept(&mut life);
    let time = nanoseconds(count, || (), life);
    format!(
        "| {count} handles to 32-byte objects: insert, get and release | {time:.0} | {} |\n",
        bytes / count as isize
    )
}

fn keys(count: usize) -> String {
    let pool =
        KeyedPool::<usize, Vec<u8>>::builder(Vec::clear).idle_timeout(Duration::ZERO).build();
    let use_all = || (0..count).for_each(|key| drop(pool.take_with(&key, Vec::new)));
    let ((), bytes) = bytes_kept(use_all);
    let time = nanoseconds(count, use_all, || assert_eq!(pool.sweep() + pool.sweep(), count));
    format!(
        "| {count} keys of one object: the two sweeps that expire them | {time:.0} | {} |\n",
        bytes / count as isize
    )
}

fn main() -> std::io::Result<()> {
    // `cargo test --all-targets` runs this too, unoptimized and without `--bench`.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    page::fill("memory", &memory())?;
    let head = "| Scaling | ns each | Bytes each |\n|---|--:|--:|\n".to_owned();
    page::fill(
        "scaling",
        &[head, handles(100_000), handles(1_000_000), keys(10_000), keys(100_000)].concat(),
    )
}
