//! A managed take against `close`, `set_max_size` and other takes, and the background's work on what a take has left.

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
            Some(wakers) => {
                wakers.push(context.waker().clone());
                Poll::Pending
            }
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
            Check::Yields => {
                yield_once().await;
                object.clean();
            }
            Check::Waits => {
                self.2.answer().await;
                object.clean();
            }
        }
        true
    }
}

type Pool = ManagedPool<Maker>;
type Taken = Result<Managed<Maker>, TakeError>;

fn pool(census: &Census, check: Check, max_size: usize) -> Pool {
    ManagedPool::builder(Maker(census.clone(), check, Server::default()))
        .max_size(max_size)
        .min_idle(1)
        .build()
}

fn take(pool: &Pool) -> Taken {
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

/// The waiter sleeps for good unless it sees the job that was left, or is woken for it.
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

/// The first in line is woken for the job, and may leave without polling it.
#[test]
fn a_cancel_against_the_cancel_of_the_waiter_that_is_woken() {
    for call in CALLS {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            let (cancelled, same) = (stuck(&pool, call), pool.clone());
            let mut first = Box::pin(async move { same.take().await });
            assert!(poll(&mut first).is_pending());
            let (second, woken) = waiting(&pool);

            let leaver = thread::spawn(move || drop(first));
            drop(cancelled);
            leaver.join().unwrap();
            assert!(woken.0.load(Relaxed), "a job needs a poll, and the only waiter sleeps");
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

/// A take that is in the queue, and a flag that shows whether it has been woken.
fn waiting(pool: &Pool) -> (Pin<Box<impl Future<Output = Taken>>>, Arc<Flag>) {
    let (mut take, woken) = (Box::pin(pool.take()), Arc::new(Flag::default()));
    let waker = Waker::from(Arc::clone(&woken));
    assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    (take, woken)
}

/// Whichever object the take gets, the other must stay within reach.
#[test]
fn a_take_that_tends_a_job_against_a_return() {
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

/// A take whose own connect hangs is in another line, and must still be woken for the check.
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
fn a_take_and_a_cancel_against_close() {
    for (call, is_left) in CALLS.into_iter().flat_map(|call| [(call, false), (call, true)]) {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            let cancelled = Some(stuck(&pool, call)).filter(|_| !is_left);
            let closer = spawn(&pool, Pool::close);
            drop(cancelled);
            assert_eq!(cycle(&pool), Err(TakeError::Closed));
            closer.join().unwrap();
            assert_eq!((census.alive(), pool.stats().size), (0, 0));
        });
    }
}

#[test]
fn a_cancel_against_retire_all() {
    for call in CALLS {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            let cancelled = stuck(&pool, call);
            let retirer = spawn(&pool, Pool::retire_all);
            drop(cancelled);
            retirer.join().unwrap();
            assert_eq!((census.alive(), pool.stats().size), (0, 0));
        });
    }
}

/// On another thread.
fn poll_run_once(pool: &Pool) -> JoinHandle<()> {
    let mut run = Box::pin(pool.run());
    thread::spawn(move || _ = poll(&mut run))
}

/// One waiter gets the job's object, and the other the one that returns.
#[test]
fn a_jobs_end_against_a_return() {
    for call in CALLS {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 2);
            let held = take(&pool).unwrap();
            let cancelled = stuck(&pool, call);
            let waiters = [(); 2].map(|()| waiting(&pool));
            drop(cancelled);
            pool.manager().2.open();
            let runner = poll_run_once(&pool);
            drop(held);
            runner.join().unwrap();
            let _both = waiters.map(|(mut take, woken)| {
                assert!(woken.0.load(Relaxed), "a waiter sleeps beside an object");
                let Poll::Ready(Ok(held)) = poll(&mut take) else { panic!("it was not served") };
                held
            });
            assert_eq!((census.created(), pool.stats().size), (2, 2));
        });
    }
}

/// The object may be served to the waiter just as that leaves.
#[test]
fn a_jobs_end_against_the_cancel_of_its_waiter() {
    for call in CALLS {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            let (cancelled, waiter) = (stuck(&pool, call), waiting(&pool));
            drop(cancelled);
            pool.manager().2.open();
            let runner = poll_run_once(&pool);
            drop(waiter);
            runner.join().unwrap();
            assert_eq!((census.created(), pool.stats().idle), (1, 1));
        });
    }
}

/// `run` has the job out, where `close` cannot reach it.
#[test]
fn a_jobs_poll_and_end_against_close() {
    for (call, is_answered) in CALLS.into_iter().flat_map(|call| [(call, false), (call, true)]) {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            drop(stuck(&pool, call));
            if is_answered {
                pool.manager().2.open();
            }
            let runner = poll_run_once(&pool);
            pool.close();
            block_on(pool.drained());
            runner.join().unwrap();
            assert_eq!((census.alive(), pool.stats().size), (0, 0));
        });
    }
}

/// The answer comes while `run` has the job out, and the take then finds its entry empty. `run` is not polled again,
/// so the take must be woken a second time.
#[test]
fn a_jobs_answer_against_its_poll() {
    for call in CALLS {
        model(3, move |census| {
            let pool = pool(census, Check::Waits, 1);
            drop(stuck(&pool, call));
            let taker = spawn(&pool, |pool| {
                pool.manager().2.open();
                cycle(pool)
            });
            assert!(poll(&mut Box::pin(pool.run())).is_pending());
            taker.join().unwrap().unwrap();
            assert_eq!(census.created(), 1);
        });
    }
}

/// Refuses every connect, at its second poll.
struct Refuser;

impl Manager for Refuser {
    type Object = ();
    type Error = ();

    async fn create(&self) -> Result<(), ()> {
        yield_once().await;
        Err(())
    }
}

/// The second take is turned away, or else tries afresh. It must not sleep.
#[test]
fn a_first_failure_against_a_new_waiter() {
    model(3, |_| {
        let pool = ManagedPool::builder(Refuser).max_size(1).build();
        let mut first = Box::pin(pool.take());
        assert!(poll(&mut first).is_pending());
        let same = pool.clone();
        let second = thread::spawn(move || block_on(same.take()).err());
        assert_eq!(block_on(first).err(), Some(TakeError::Create(())));
        let error = second.join().unwrap();
        assert!(matches!(error, Some(TakeError::Unavailable | TakeError::Create(()))));
        assert_eq!(pool.stats().size, 0);
    });
}

/// Between them, they make `min_idle` objects and no more.
#[test]
fn maintain_against_run() {
    model(2, |census| {
        let pool = pool(census, Check::Cleans, 2);
        let runner = poll_run_once(&pool);
        block_on(pool.maintain()).unwrap();
        runner.join().unwrap();
        assert_eq!((census.created(), pool.stats().idle), (1, 1));
    });
}
