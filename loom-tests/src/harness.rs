//! What every model uses: a payload that loom watches, and a count of objects in and out.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread::{self, JoinHandle};
use magpool::{Pool, PoolBuilder};
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

/// Explores every run with up to `preemptions` preemptions, or `LOOM_MAX_PREEMPTIONS` if that is
/// set. `MAGPOOL_LOOM_QUICK` takes one off `preemptions`. At the end of each run, every object
/// must have been dropped exactly once.
pub fn model(preemptions: usize, run: impl Fn(&Census) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    let quick = std::env::var_os("MAGPOOL_LOOM_QUICK").is_some();
    builder.preemption_bound.get_or_insert(preemptions - usize::from(quick));
    builder.max_branches = 20_000;
    // Reaching either of these would pass silently.
    (builder.max_duration, builder.max_permutations) = (None, None);
    builder.check(move || {
        magpool::deny_heavy_fence(false);
        let census = Census::default();
        run(&census);
        assert_eq!(census.alive(), 0, "objects leaked");
    });
}

/// The mode that the main thread's magazine starts a race in.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Shared,
    Private,
}

/// Runs the model from each mode.
pub fn in_both_modes(preemptions: usize, run: fn(&Census, Mode)) {
    for mode in [Mode::Shared, Mode::Private] {
        model(preemptions, move |census| run(census, mode));
    }
}

/// Leaves `objects` idle, the first two in this thread's magazine, and that in `mode`.
pub fn stock(pool: &Pool<Object>, objects: usize, mode: Mode) {
    drop((0..objects).map(|_| pool.take()).collect::<Vec<_>>());
    if mode == Mode::Private {
        (0..2).for_each(|_| drop(pool.take()));
    }
}

/// Counts with std's atomics, which loom cannot see and so which order nothing.
#[derive(Clone, Default)]
pub struct Census(std::sync::Arc<[AtomicUsize; 3]>);

impl Census {
    pub fn object(&self) -> Object {
        let [created, _, peak] = &*self.0;
        created.fetch_add(1, Relaxed);
        peak.fetch_max(self.alive(), Relaxed);
        Object { dirt: UnsafeCell::new(0), census: self.clone() }
    }

    pub fn builder(&self) -> PoolBuilder<Object> {
        let census = self.clone();
        Pool::builder(move || census.object(), Object::clean)
    }

    pub fn pool(&self) -> Arc<Pool<Object>> {
        Arc::new(self.builder().build())
    }

    pub fn capped(&self, max_size: usize) -> Arc<Pool<Object>> {
        Arc::new(self.builder().max_size(max_size).build())
    }

    pub fn created(&self) -> usize {
        self.0[0].load(Relaxed)
    }

    pub fn alive(&self) -> usize {
        self.created().checked_sub(self.0[1].load(Relaxed)).expect("an object was dropped twice")
    }

    pub fn peak(&self) -> usize {
        self.0[2].load(Relaxed)
    }

    /// With nothing in use, every object must be idle, and be found once.
    pub fn assert_all_idle(&self, pool: &Pool<Object>) {
        let stats = pool.stats();
        assert_eq!((stats.size, stats.idle), (self.alive(), self.alive()));
        assert_eq!(pool.trim(0), stats.size);
        assert_eq!(self.alive(), 0);
    }
}

/// Loom fails the model if two accesses to one of these are not ordered.
pub struct Object {
    dirt: UnsafeCell<u32>,
    census: Census,
}

// SAFETY: `&Object` only reads, and loom checks each access in any case.
unsafe impl Sync for Object {}

impl Object {
    pub fn dirt(&self) -> u32 {
        // SAFETY: no `&mut Object` exists, unless the pool is wrong, which loom then reports.
        self.dirt.with(|dirt| unsafe { *dirt })
    }

    fn set(&mut self, value: u32) {
        // SAFETY: as in `dirt`.
        self.dirt.with_mut(|dirt| unsafe { *dirt = value });
    }

    pub fn clean(&mut self) {
        self.set(0);
    }

    /// Checks that the object came clean, and dirties it.
    pub fn work(&mut self) {
        assert_eq!(self.dirt(), 0, "the object is dirty, or has two holders");
        self.set(1);
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.set(u32::MAX);
        }
        self.census.0[1].fetch_add(1, Relaxed);
    }
}

pub fn spawn<S: 'static, R: 'static>(
    shared: &Arc<S>,
    f: impl FnOnce(&S) -> R + 'static,
) -> JoinHandle<R> {
    let shared = Arc::clone(shared);
    thread::spawn(move || f(&shared))
}

pub fn cycle(pool: &Pool<Object>) {
    pool.take().work();
}

pub fn poll<F: Future>(future: &mut Pin<Box<F>>) -> Poll<F::Output> {
    future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

/// Runs `f` on a thread that has given its number back by the time this returns.
pub fn on_dead_thread<S: 'static>(shared: &Arc<S>, f: impl FnOnce(&S) + 'static) {
    spawn(shared, f).join().unwrap();
    // Loom's `join` does not wait for thread-local destructors.
    thread::yield_now();
}
