//! The upkeep thread. Nothing here sweeps, unless it says so.

#[path = "../common/allocator.rs"]
mod allocator;
#[path = "../common/mod.rs"]
mod common;
mod expiry;
#[cfg(target_os = "linux")]
mod forks;
#[cfg(target_os = "linux")]
mod guests;
mod limits;
#[cfg(target_os = "linux")]
mod process;

use magpool::{AssetCache, BufferPool, KeyedPool, ManagedPool, Manager, Pool, Registry, Stats};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

const SHORT: Duration = Duration::from_millis(100);

/// Sleeps, since these waits are long and many run at once.
#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "the condition never came true");
        std::thread::sleep(SHORT / 10);
    }
}

/// Returns once the thread has expired a pool that was built after all the caller's.
fn outlast_a_visit() {
    let witness = Pool::builder(|| 0, |_| ()).idle_timeout(SHORT).prewarm(1).build();
    eventually(|| witness.stats().size == 0);
}

/// A pool of any kind, in a registry of its own.
struct Subject {
    name: &'static str,
    registry: Registry,
    /// Makes so many objects idle.
    burst: Box<dyn Fn(usize)>,
    /// Its own `sweep_at`.
    sweep_at: Box<dyn Fn(Instant) -> usize>,
}

impl Subject {
    fn stats(&self) -> Stats {
        self.registry.stats()[0].1
    }
}

#[derive(Clone, Copy)]
struct Settings {
    timeout: Duration,
    is_manual: bool,
    sweep_limit: usize,
}

const TIMED: Settings = Settings { timeout: SHORT, is_manual: false, sweep_limit: usize::MAX };

fn every_kind(settings: Settings) -> [Subject; 6] {
    macro_rules! subject {
        ($name:literal, $builder:expr, $timed:ident, $take:expr) => {{
            let builder = $builder.$timed(settings.timeout).sweep_limit(settings.sweep_limit);
            let builder = if settings.is_manual { builder.manual_sweep() } else { builder };
            let registry = Registry::new();
            let pool = registry.insert($name, builder.build()).unwrap();
            let same = Arc::clone(&pool);
            let burst = move |count| drop((0..count).map(|n| $take(&*pool, n)).collect::<Vec<_>>());
            let sweep_at = Box::new(move |now| same.sweep_at(now));
            Subject { name: $name, registry, burst: Box::new(burst), sweep_at }
        }};
    }
    let (pool, keyed) = (|| Pool::builder(|| 0, |_| ()), || KeyedPool::builder(|()| ()));
    let take_key = |pool: &KeyedPool<usize, ()>, key| pool.take_with(&key, || ()).unwrap();
    let assets = AssetCache::<usize, ()>::builder(|_, _| Ok(()));
    [
        subject!("pool", pool(), idle_timeout, |pool: &Pool<_>, _| pool.take_owned()),
        subject!("lifetime", pool(), max_lifetime, |pool: &Pool<_>, _| pool.take_owned()),
        subject!("buffers", BufferPool::builder(), idle_timeout, |pool: &BufferPool, n| pool
            .take(n % 3000)),
        subject!("keyed", keyed(), idle_timeout, take_key),
        subject!("capped keyed", keyed().max_size_per_key(1), idle_timeout, take_key),
        subject!("assets", assets, idle_timeout, |cache: &AssetCache<_, _>, key| cache.load(&key)),
    ]
}

struct Units;

impl Manager for Units {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        Ok(())
    }
}

fn managed() -> magpool::ManagedPoolBuilder<Units> {
    ManagedPool::builder(Units).min_idle(1).idle_timeout(SHORT)
}
