//! A managed take against `close`, `set_max_size` and other takes, and the adoption of what a take has left.

use crate::harness::{Census, Object, model, poll};
use loom::future::block_on;
use loom::thread::{self, JoinHandle};
use magpool::{Managed, ManagedPool, Manager, TakeError};
use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

/// What its checks do with a dirty object.
#[derive(Clone, Copy)]
enum Check {
    Cleans,
    Fails,
    /// They wait for the server, as connects do.
    Waits,
    /// They pass at their second poll.
    Yields,
}

/// Holds up calls while it is shut. The mutex is std's, so that it orders nothing for the pool.
#[derive(Default)]
struct Server(Mutex<Option<Vec<Waker>>>);

impl Server {
    fn shut(&self) {
        *self.0.lock().unwrap() = Some(Vec::new());
    }

    fn open(&self) {
        let wakers = self.0.lock().unwrap().take();
        wakers.into_iter().flatten().for_each(Waker::wake);
    }

    async fn answer(&self) {
        poll_fn(|context| match &mut *self.0.lock().unwrap() {
            Some(wakers) => (wakers.push(context.waker().clone()), Poll::Pending).1,
            None => Poll::Ready(()),
        })
        .await;
    }
}

async fn yield_once() {
    let mut is_first = true;
    poll_fn(|context| {
        if !std::mem::take(&mut is_first) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

struct Maker(Census, Check, Server);

impl Manager for Maker {
    type Object = Object;
    type Error = Infallible;

    async fn create(&self) -> Result<Object, Infallible> {
        let object = self.0.object();
        self.2.answer().await;
        Ok(object)
    }

    async fn check(&self, object: &mut Object) -> bool {
        match self.1 {
            _ if object.dirt() == 0 => {}
            Check::Cleans => object.clean(),
            Check::Fails => return false,
            Check::Yields => (yield_once().await, object.clean()).1,
            Check::Waits => (self.2.answer().await, object.clean()).1,
        }
        true
    }
}

type Pool = ManagedPool<Maker>;

fn pool(census: &Census, check: Check, max_size: usize) -> Pool {
    ManagedPool::builder(Maker(census.clone(), check, Server::default()))
        .max_size(max_size)
        .min_idle(1)
        .build()
}

fn take(pool: &Pool) -> Result<Managed<Maker>, TakeError> {
    block_on(pool.take())
}

/// Takes an object, and returns it dirty.
fn cycle(pool: &Pool) -> Result<(), TakeError> {
    take(pool).map(|mut held| held.work())
}

fn spawn<R: 'static>(pool: &Pool, f: impl FnOnce(&Pool) -> R + 'static) -> JoinHandle<R> {
    let pool = pool.clone();
    thread::spawn(move || f(&pool))
}

#[test]
fn a_take_against_close() {
    for (idle, check) in [(false, Check::Cleans), (true, Check::Cleans), (true, Check::Fails)] {
        model(3, move |census| {
            let pool = pool(census, check, 1);
            if idle {
                cycle(&pool).unwrap();
            }
            let taker = spawn(&pool, cycle);
            pool.close();
            block_on(pool.drained());
            let created = census.created();
            assert_eq!(census.alive(), 0);
            assert!(matches!(taker.join().unwrap(), Ok(()) | Err(TakeError::Closed)));
            assert_eq!(census.created(), created, "an object was made after the pool had drained");
        });
    }
}

#[test]
fn maintain_against_close() {
    model(3, |census| {
        let pool = pool(census, Check::Cleans, 1);
        let closer = spawn(&pool, Pool::close);
        assert!(matches!(block_on(pool.maintain()), Ok(1) | Err(TakeError::Closed)));
        closer.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn a_take_against_growing() {
    model(3, |census| {
        let pool = pool(census, Check::Cleans, 1);
        let _held = take(&pool).unwrap();
        let taker = spawn(&pool, cycle);
        pool.set_max_size(2).unwrap();
        taker.join().unwrap().unwrap();
        assert_eq!(census.created(), 2);
    });
}

/// The take makes an object if it is ahead of the shrink, and otherwise waits for the return.
#[test]
fn a_failed_check_against_shrinking_and_a_return() {
    model(2, |census| {
        let pool = pool(census, Check::Fails, 2);
        let held = take(&pool).unwrap();
        cycle(&pool).unwrap();
        let taker = spawn(&pool, cycle);
        pool.set_max_size(1).unwrap();
        drop(held);
        taker.join().unwrap().unwrap();
        assert_eq!((census.peak(), census.alive(), pool.stats().idle), (2, 1, 1));
    });
}

#[test]
fn a_failed_check_keeps_its_turn_in_a_shrinking_pool() {
    model(3, |census| {
        let pool = pool(census, Check::Fails, 2);
        let [mut failing, other] = [(); 2].map(|()| take(&pool).unwrap());
        let [mut first, mut second] = [(); 2].map(|()| Box::pin(pool.take()));
        assert!(poll(&mut first).is_pending() && poll(&mut second).is_pending());
        failing.work();
        drop(failing);
        pool.set_max_size(1).unwrap();

        let discarder = thread::spawn(move || Managed::discard(other));
        let held = block_on(first).unwrap();
        discarder.join().unwrap();
        assert!(poll(&mut second).is_pending());
        drop(held);
        assert!(poll(&mut second).is_ready());
    });
}

/// The call that a take is in when it is cancelled.
#[derive(Clone, Copy, PartialEq)]
enum Call {
    Connect,
    Check,
}

const CALLS: [Call; 2] = [Call::Connect, Call::Check];

/// A take that is in a call, which waits for the server.
fn stuck(pool: &Pool, call: Call) -> Pin<Box<impl Future>> {
    if call == Call::Check {
        cycle(pool).unwrap();
    }
    pool.manager().2.shut();
    let mut take = Box::pin(pool.take());
    assert!(poll(&mut take).is_pending());
    take
}

/// The waiter sleeps for good unless it sees the parked job, or is nudged.
#[test]
fn a_cancel_against_a_new_waiter() {
    for call in CALLS {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            let cancelled = stuck(&pool, call);
            let waiter = spawn(&pool, cycle);
            drop(cancelled);
            pool.manager().2.open();
            waiter.join().unwrap().unwrap();
            assert_eq!((census.created(), pool.stats().idle), (1, 1));
        });
    }
}

/// The first in line gets the nudge, and may leave without using it.
#[test]
fn a_cancel_against_the_cancel_of_the_adopter() {
    for call in CALLS {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            let (cancelled, same) = (stuck(&pool, call), pool.clone());
            let mut first = Box::pin(async move { same.take().await });
            let (mut second, woken) = (Box::pin(pool.take()), Arc::new(Flag::default()));
            assert!(poll(&mut first).is_pending());
            let waker = Waker::from(Arc::clone(&woken));
            assert!(second.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());

            let leaver = thread::spawn(move || drop(first));
            drop(cancelled);
            leaver.join().unwrap();
            assert!(woken.0.load(Relaxed), "a job is parked, and the only waiter sleeps");
            pool.manager().2.open();
            drop(block_on(second).unwrap());
            assert_eq!((census.created(), pool.stats().idle), (1, 1));
        });
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Whichever object the take gets, the other must stay within reach.
#[test]
fn an_adoption_against_a_return() {
    for (call, is_answered) in CALLS.into_iter().flat_map(|call| [(call, false), (call, true)]) {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 2);
            let held = take(&pool).unwrap();
            drop(stuck(&pool, call));
            if is_answered {
                pool.manager().2.open();
            }
            let taker = spawn(&pool, take);
            drop(held);
            let _first = taker.join().unwrap().unwrap();
            pool.manager().2.open();
            let _second = take(&pool).unwrap();
            assert_eq!((census.created(), pool.stats().size), (2, 2));
        });
    }
}

/// A take whose own connect hangs is in another line, and must still hear of a check.
#[test]
fn a_cancelled_check_against_a_take_that_begins_to_connect() {
    model(3, |census| {
        let pool = pool(census, Check::Yields, 2);
        let cancelled = stuck(&pool, Call::Check);
        let connecting = spawn(&pool, cycle);
        drop(cancelled);
        connecting.join().unwrap().unwrap();
    });
}

#[test]
fn an_adoption_and_a_cancel_against_close() {
    for (call, is_parked) in CALLS.into_iter().flat_map(|call| [(call, false), (call, true)]) {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            let cancelled = Some(stuck(&pool, call)).filter(|_| !is_parked);
            let closer = spawn(&pool, Pool::close);
            drop(cancelled);
            assert_eq!(cycle(&pool), Err(TakeError::Closed));
            closer.join().unwrap();
            assert_eq!((census.alive(), pool.stats().size), (0, 0));
        });
    }
}

#[test]
fn a_cancel_against_retire_all_and_a_shrink() {
    let upsets: [fn(&Pool); 2] = [Pool::retire_all, |pool| pool.set_max_size(1).unwrap()];
    for upset in upsets {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 2);
            let _held = take(&pool).unwrap();
            let cancelled = stuck(&pool, Call::Connect);
            let other = spawn(&pool, upset);
            drop(cancelled);
            other.join().unwrap();
            assert_eq!((census.alive(), pool.stats().size), (1, 1));
        });
    }
}

/// `run` takes a job out to poll it. A take must get its object, and start no second connect.
#[test]
fn an_adoption_against_run() {
    model(2, |census| {
        let pool = pool(census, Check::Waits, 1);
        drop(stuck(&pool, Call::Connect));
        let run = pool.run();
        let runner = thread::spawn(|| block_on(run));
        pool.manager().2.open();
        cycle(&pool).unwrap();
        pool.close();
        runner.join().unwrap();
        assert_eq!((census.created(), census.alive()), (1, 0));
    });
}
