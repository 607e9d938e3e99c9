//! Async pools on tokio's multi-thread runtime, with a manager that does no work.

#![expect(deprecated, reason = "fastpool is no longer maintained, and still a peer")]

use super::{Entrant, Role, entrant};
use deadpool::managed::{Metrics, QueueMode, RecycleResult};
use fastpool::{ObjectStatus, QueueStrategy, bounded};
use magpool::ManagedPool;
use std::convert::Infallible;
use std::hint::black_box;
use std::ops::DerefMut;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::{JoinSet, coop, yield_now};

const MAX_SIZE: usize = 16;
const WARM_UP: u64 = 8192;
const HOUR: Duration = Duration::from_secs(3600);

/// Its check does nothing, or yields once, as a round trip would.
#[derive(Clone, Copy)]
struct Idler {
    check_yields: bool,
}

impl Idler {
    async fn pass<E>(self) -> Result<(), E> {
        if self.check_yields {
            yield_now().await;
        }
        Ok(())
    }
}

impl magpool::Manager for Idler {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn check(&self, _: &mut u64) -> bool {
        self.pass::<Infallible>().await.is_ok()
    }
}

impl fastpool::ManageObject for Idler {
    type Object = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_recyclable(&self, _: &mut u64, _: &ObjectStatus) -> Result<(), Infallible> {
        self.pass().await
    }
}

impl deadpool::managed::Manager for Idler {
    type Type = u64;
    type Error = Infallible;

    async fn create(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn recycle(&self, _: &mut u64, _: &Metrics) -> RecycleResult<Infallible> {
        self.pass().await
    }
}

impl bb8::ManageConnection for Idler {
    type Connection = u64;
    type Error = Infallible;

    async fn connect(&self) -> Result<u64, Infallible> {
        Ok(0)
    }

    async fn is_valid(&self, _: &mut u64) -> Result<(), Infallible> {
        self.pass().await
    }

    fn has_broken(&self, _: &mut u64) -> bool {
        false
    }
}

trait AsyncPool: Clone + Send + Sync + 'static {
    fn get(&self) -> impl Future<Output = impl DerefMut<Target = u64> + Send> + Send;
}

impl AsyncPool for ManagedPool<Idler> {
    async fn get(&self) -> impl DerefMut<Target = u64> + Send {
        self.take().await.unwrap()
    }
}

impl AsyncPool for deadpool::managed::Pool<Idler> {
    async fn get(&self) -> impl DerefMut<Target = u64> + Send {
        self.get().await.unwrap()
    }
}

impl AsyncPool for bb8::Pool<Idler> {
    async fn get(&self) -> impl DerefMut<Target = u64> + Send {
        self.get().await.unwrap()
    }
}

impl AsyncPool for Arc<bounded::Pool<Idler>> {
    async fn get(&self) -> impl DerefMut<Target = u64> + Send {
        bounded::Pool::get(self).await.unwrap()
    }
}

#[derive(Clone, Copy)]
struct Load {
    manager: Idler,
    tasks: u64,
    yields: bool,
    max_lifetime: Option<Duration>,
}

fn magpool(load: Load) -> ManagedPool<Idler> {
    let builder = ManagedPool::builder(load.manager).max_size(MAX_SIZE);
    load.max_lifetime.into_iter().fold(builder, |builder, age| builder.max_lifetime(age)).build()
}

fn deadpool(load: Load, order: QueueMode) -> deadpool::managed::Pool<Idler> {
    let builder = deadpool::managed::Pool::builder(load.manager);
    builder.max_size(MAX_SIZE).queue_mode(order).build().unwrap()
}

fn fastpool(load: Load, order: QueueStrategy) -> Arc<bounded::Pool<Idler>> {
    bounded::Pool::new(bounded::PoolConfig::new(MAX_SIZE).with_queue_strategy(order), load.manager)
}

fn bb8(load: Load) -> bb8::Pool<Idler> {
    bb8::Pool::builder()
        .max_size(MAX_SIZE as u32)
        .max_lifetime(load.max_lifetime)
        .idle_timeout(None)
        .test_on_check_out(load.manager.check_yields)
        .queue_strategy(bb8::QueueStrategy::Lifo)
        .build_unchecked(load.manager)
}

async fn work(pool: impl AsyncPool, takes: u64, yields: bool) {
    for _ in 0..takes {
        let mut held = pool.get().await;
        *black_box(&mut *held) += 1;
        if yields {
            yield_now().await;
        }
    }
}

async fn race(pool: &impl AsyncPool, load: Load, ops: u64) -> Duration {
    // With fewer takes to a task, the time would be that of spawning them.
    let (takes, start) = (ops.div_ceil(load.tasks).max(8), Instant::now());
    // Otherwise tokio would make the peers, which use its primitives, yield every 128 takes.
    let task = |_| coop::unconstrained(work(pool.clone(), takes, load.yields));
    (0..load.tasks).map(task).collect::<JoinSet<_>>().join_all().await;
    start.elapsed().mul_f64(ops as f64 / (takes * load.tasks) as f64)
}

fn enter<P: AsyncPool>(name: &'static str, role: Role, load: Load, new: fn(Load) -> P) -> Entrant {
    entrant(name, role, move |ops| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let pool = new(load);
            race(&pool, load, WARM_UP).await;
            race(&pool, load, ops).await
        })
    })
}

pub fn all() -> [(&'static str, Vec<Entrant>); 6] {
    let manager = Idler { check_yields: false };
    let load = |tasks, yields| Load { manager, tasks, yields, max_lifetime: None };
    let loads = [
        ("8 tasks", load(8, false)),
        ("8 tasks, with max_lifetime", Load { max_lifetime: Some(HOUR), ..load(8, false) }),
        (
            "8 tasks, with a check that yields",
            Load { manager: Idler { check_yields: true }, ..load(8, false) },
        ),
        ("8 tasks that yield while holding", load(8, true)),
        ("256 tasks that yield while holding", load(256, true)),
        ("25,600 tasks that yield while holding", load(25_600, true)),
    ];
    loads.map(|(name, load)| {
        let field = vec![
            enter("magpool", Role::Ours, load, magpool),
            enter("deadpool", Role::Peer, load, |load| deadpool(load, QueueMode::Fifo)),
            enter("deadpool (LIFO)", Role::Peer, load, |load| deadpool(load, QueueMode::Lifo)),
            enter("fastpool", Role::Peer, load, |load| fastpool(load, QueueStrategy::Fifo)),
            enter("fastpool (LIFO)", Role::Peer, load, |load| fastpool(load, QueueStrategy::Lifo)),
            enter("bb8", Role::Peer, load, bb8),
        ];
        (name, field)
    })
}
