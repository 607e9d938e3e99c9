//! What the tests share.

#![allow(dead_code, reason = "each test file uses its own part")]

use magpool::{Pool, PoolBuilder};
use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::{Duration, Instant};

pub const SECOND: Duration = Duration::from_secs(1);

/// Enough takes and returns to make a thread's magazine private, wherever that is possible.
pub const WARM: usize = 3000;

/// Counts objects in and out.
#[derive(Clone, Default)]
pub struct Census(Arc<[AtomicUsize; 3]>);

#[derive(Debug)]
pub struct Object {
    pub id: usize,
    pub dirty: bool,
    counts: Arc<[AtomicUsize; 3]>,
}

impl Census {
    pub fn object(&self) -> Object {
        let [created, alive, peak] = &*self.0;
        peak.fetch_max(alive.fetch_add(1, SeqCst) + 1, SeqCst);
        Object { id: created.fetch_add(1, SeqCst), dirty: false, counts: self.0.clone() }
    }

    pub fn builder(&self) -> PoolBuilder<Object> {
        let census = self.clone();
        Pool::builder(move || census.object(), Object::clean)
    }

    pub fn created(&self) -> usize {
        self.0[0].load(SeqCst)
    }

    pub fn alive(&self) -> usize {
        self.0[1].load(SeqCst)
    }

    pub fn peak(&self) -> usize {
        self.0[2].load(SeqCst)
    }
}

impl Object {
    pub fn clean(&mut self) {
        self.dirty = false;
    }

    /// Checks that the object came clean, and dirties it.
    pub fn work(&mut self) {
        assert!(!self.dirty, "object {} is dirty, or has two holders", self.id);
        self.dirty = true;
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        assert!(self.counts[1].fetch_sub(1, SeqCst) > 0, "more drops than objects");
    }
}

/// Takes `count` objects, and then returns them.
pub fn burst<T>(pool: &Pool<T>, count: usize) {
    drop((0..count).map(|_| pool.take()).collect::<Vec<_>>());
}

pub fn warm<T>(pool: &Pool<T>) {
    (0..WARM).for_each(|_| drop(pool.take()));
}

/// Runs `f` on a thread that has wholly exited, thread-locals and all, by the time this returns.
pub fn on_dead_thread<R: Send>(f: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(f).join().unwrap())
}

/// Runs `first` on another thread, which then stays parked while `then` runs on this one.
pub fn with_parked_thread<R>(first: impl FnOnce() + Send, then: impl FnOnce() -> R) -> R {
    thread::scope(|scope| {
        let ((done, is_done), (_release, parked)) = (mpsc::channel(), mpsc::channel::<()>());
        scope.spawn(move || {
            first();
            done.send(()).unwrap();
            let _ = parked.recv();
        });
        is_done.recv().unwrap();
        then()
    })
}

/// Panics without a message, so that expected panics leave the output clean.
pub fn boom() -> ! {
    resume_unwind(Box::new(Boom))
}

pub struct Boom;

/// Whether `f` ended in [`boom`]. Any other panic goes on.
pub fn booms<R>(f: impl FnOnce() -> R) -> bool {
    match catch_unwind(AssertUnwindSafe(f)) {
        Ok(_) => false,
        Err(payload) if payload.is::<Boom>() => true,
        Err(payload) => resume_unwind(payload),
    }
}

pub fn poll<F: Future>(future: &mut Pin<Box<F>>) -> Poll<F::Output> {
    future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

pub struct OnWake<F>(pub F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

pub fn counting_waker() -> (Waker, Arc<AtomicUsize>) {
    let wakes = Arc::new(AtomicUsize::new(0));
    let count = wakes.clone();
    (Arc::new(OnWake(move || _ = count.fetch_add(1, SeqCst))).into(), wakes)
}

/// A future that has been polled once, and has to wait.
#[track_caller]
pub fn pending<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(poll(&mut future).is_pending());
    future
}

#[track_caller]
pub fn ready<F: Future>(future: &mut Pin<Box<F>>) -> F::Output {
    let Poll::Ready(output) = poll(future) else { panic!("it is still waiting") };
    output
}

/// Runs `f` on so many threads at once. All have wholly exited by the time this returns.
pub fn on_threads<R: Send>(count: usize, f: impl Fn(usize) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let f = &f;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || f(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < 60 * SECOND, "the condition never came true");
        thread::yield_now();
    }
}

/// A list of events that closures append to.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn push(&self, event: impl Into<String>) {
        self.0.lock().unwrap().push(event.into());
    }

    /// The events since the last call.
    pub fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(" ")
    }
}

/// Runs `f` in a thread-local's destructor, once before and once after those of everything that
/// `first` used.
pub fn at_thread_exit(first: impl Fn() + Sync, f: impl Fn() + Send + Sync + 'static) {
    struct RunOnDrop(Arc<dyn Fn() + Send + Sync>);

    impl Drop for RunOnDrop {
        fn drop(&mut self) {
            (self.0)();
        }
    }

    thread_local!(static LAST_WORDS: std::cell::Cell<Option<RunOnDrop>> = const { std::cell::Cell::new(None) });
    let f = Arc::new(f);
    let register = || LAST_WORDS.set(Some(RunOnDrop(f.clone())));
    on_dead_thread(|| (register(), first()));
    on_dead_thread(|| (first(), register()));
    on_dead_thread(register);
}
