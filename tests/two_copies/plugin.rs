//! Built twice: into the test, and into a library that has its own copy of magpool's statics.

use futures::executor::block_on;
use magpool::{
    AssetCache, BufferPool, Handle, KeyedPool, ManagedPool, Manager, Pool, Pooled, Registry,
};
use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

/// What the host's copy has made.
#[derive(Debug)]
pub struct Shared {
    /// Its reset writes zero.
    pub pool: Pool<u64>,
    /// So does this one's.
    pub keyed: KeyedPool<u64, u64>,
    /// Its buffers come empty.
    pub buffers: BufferPool<u64>,
    /// Each copy has a `Zeroes` of its own, with another `TypeId`.
    pub managed: ManagedPool<Zeroes>,
}

/// Says whether each object was this thread's alone. `mark` is not zero.
#[unsafe(no_mangle)]
pub fn work(shared: &Shared, mark: u64) -> bool {
    let is_mine = |object: &mut u64, round: u64| {
        let was = std::mem::replace(object, mark);
        if round.is_multiple_of(1024) {
            thread::yield_now();
        }
        was == 0 && *std::hint::black_box(object) == mark
    };
    (0..100_000).all(|round| {
        is_mine(&mut shared.pool.take(), round)
            && is_mine(&mut shared.pool.take_owned(), round)
            && shared.keyed.take_with(&(round % 7), || 0).is_ok_and(|mut o| is_mine(&mut o, round))
            && shared.buffers.take(8).is_empty()
            && block_on(shared.managed.take()).is_ok_and(|mut o| is_mine(&mut o, round))
    })
}

/// The first handle of a new pool.
#[unsafe(no_mangle)]
pub fn first_handle() -> (Pool<u64>, Handle<u64>) {
    let pool = Pool::new(|| 0, |_| ());
    let handle = Pooled::into_handle(pool.take());
    (pool, handle)
}

/// Each object that it makes or checks is zero.
#[derive(Debug)]
pub struct Zeroes;

impl Manager for Zeroes {
    type Object = u64;
    type Error = ();

    async fn create(&self) -> Result<u64, ()> {
        Ok(0)
    }

    async fn check(&self, object: &mut u64) -> bool {
        *object = 0;
        true
    }
}

/// Has each of the crate's threads start, and drops all that needs them.
///
/// # Panics
///
/// If a pool misbehaves.
#[unsafe(no_mangle)]
pub fn use_every_thread() {
    let registry = Registry::new();
    let _sweeper = registry.spawn_sweeper(Duration::from_secs(60)).unwrap();
    let buffers = BufferPool::<u8>::new();
    drop(buffers.take(2 << 20));

    let assets = AssetCache::<u8, ()>::new(|_, _| Ok(()));
    let request = assets.request(&0);
    while request.result().is_none() {
        thread::yield_now();
    }
    assert!(assets.load(&1).is_ok());

    let managed = ManagedPool::builder(Zeroes).max_size(1).build();
    let context = &mut Context::from_waker(Waker::noop());
    let held = pin!(managed.take()).poll(context);
    assert!(held.is_ready() && pin!(managed.take()).poll(context).is_pending());
}
