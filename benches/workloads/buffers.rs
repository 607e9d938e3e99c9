//! Buffers of mixed sizes, from 4 KiB to 1 MiB. Each doubling of the size is as likely as any other.

use super::drivers::{race, relay};
use super::sources::Source;
use super::{Entrant, Role, entrant, threads};
use magpool::BufferPool;
use mimalloc::MiMalloc;
use std::hint::black_box;
use std::time::Duration;
use zeropool::ZeroPool;

/// Too many for the branch predictor to learn.
const SIZES: usize = 8192;

#[inline(always)]
fn lend(source: &impl Source, bytes: usize) -> impl Send {
    let (guard, start) = source.lend(bytes);
    black_box(start);
    guard
}

fn sizes(seed: usize) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    (0..SIZES).map(|_| (12.0 + 8.0 * rng.f64()).exp2() as usize).collect()
}

/// Each thread holds its last `HELD - 1` buffers while it takes the next.
fn churn<const HELD: usize>(source: &impl Source, threads: usize, ops: u64) -> Duration {
    race(threads, ops, SIZES, |index| {
        let (sizes, mut held) = (sizes(index), [(); HELD].map(|()| None));
        move || {
            for (turn, &bytes) in sizes.iter().enumerate() {
                if HELD == 1 {
                    drop(lend(source, bytes));
                } else {
                    held[turn % HELD] = None;
                    held[turn % HELD] = Some(lend(source, bytes));
                }
            }
        }
    })
}

/// One thread takes `batch` buffers at a time, and another returns them.
fn hand_over(source: &impl Source, batch: usize, ops: u64) -> Duration {
    relay(batch, ops, || {
        let (sizes, mut turns) = (sizes(0), 0..);
        move |buffers: &mut Vec<_>| {
            buffers
                .extend(turns.by_ref().take(batch).map(|turn| lend(source, sizes[turn % SIZES])));
        }
    })
}

/// Its thread's cache has room for all that a thread holds.
fn zeropool() -> ZeroPool {
    ZeroPool::new().tls_cache_size(32).max_buffers_per_class(1024)
}

fn capped() -> BufferPool {
    BufferPool::builder().max_idle_bytes(256 << 20).max_bytes(512 << 20).build()
}

macro_rules! field {
    ($ours:expr, $driver:expr, $argument:expr) => {
        vec![
            entrant("magpool", Role::Ours, move |ops| $driver(&$ours, $argument, ops)),
            entrant("zeropool", Role::Peer, move |ops| $driver(&zeropool(), $argument, ops)),
            entrant("mimalloc", Role::Peer, move |ops| $driver(&MiMalloc, $argument, ops)),
        ]
    };
}

pub fn all() -> Vec<(String, Vec<Entrant>)> {
    let mut list = Vec::new();
    let mut add = |name: &str, entrants| list.push((format!("buffers, {name}"), entrants));
    for n in [1, 2] {
        add(&format!("no caps, {}", threads(n)), field!(BufferPool::new(), churn::<1>, n));
        add(&threads(n), field!(capped(), churn::<1>, n));
    }
    add("200 threads", field!(capped(), churn::<1>, 200));
    add("16 held, 2 threads", field!(capped(), churn::<16>, 2));
    add("one takes, another returns", field!(capped(), hand_over, 64));
    list
}
