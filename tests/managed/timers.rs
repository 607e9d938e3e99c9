//! `take_until`, on a clock of ticks.

use crate::common::{pending, poll};
use crate::script::Answer::{Fail, Pass};
use crate::script::Script;
use magpool::{ManagedPool, Manager, TakeError};
use std::convert::Infallible;
use std::future::{self, poll_fn};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Poll;

#[test]
fn a_timer_that_is_ready_ends_a_wait_and_nothing_else() {
    let script = Script::default();
    let pool = script.pool(1);
    let take = || pool.take_until(future::ready(()));
    drop(script.finish(pending(take()), &[Pass]).unwrap());
    let held = script.finish(pending(take()), &[Fail, Pass]).unwrap();

    assert_eq!(script.finish(take(), &[]).unwrap_err(), TakeError::TimedOut);
    assert_eq!((pool.stats().waiting, pool.stats().timeouts), (0, 1));
    drop(held);
    script.audit(&pool);
}

#[test]
fn a_take_that_has_been_served_goes_on_past_its_timer() {
    let (script, clock) = (Script::default(), Clock::default());
    let pool = script.pool(1);
    let held = script.hold(&pool, 1);
    let [first, second] = [(); 2].map(|()| pending(pool.take_until(clock.at(1))));
    drop(held);
    clock.0.store(1, SeqCst);
    assert_eq!(script.finish(second, &[]).unwrap_err(), TakeError::TimedOut);
    assert_eq!(script.finish(first, &[Pass]).unwrap().id, 0);
}

#[test]
fn the_timer_covers_a_wait_after_a_failed_check() {
    let script = Script::default();
    let pool = script.pool(2);
    let mut held = script.hold(&pool, 2);
    held.pop();
    let take = pending(pool.take_until(future::ready(())));
    pool.set_max_size(1).unwrap();
    assert_eq!(script.finish(take, &[Fail]).unwrap_err(), TakeError::TimedOut);
    drop(held);
    script.audit(&pool);
}

#[derive(Default)]
struct Clock(AtomicUsize);

impl Clock {
    async fn at(&self, tick: usize) {
        poll_fn(|_| if self.0.load(SeqCst) < tick { Poll::Pending } else { Poll::Ready(()) }).await;
    }
}

const STALL_ENDS: usize = 200;
const CONNECT: usize = 20;
const TIMEOUT: usize = 100;

impl Manager for Clock {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        self.at(self.0.load(SeqCst).max(STALL_ENDS) + CONNECT).await;
        Ok(())
    }
}

/// One take comes each tick, and is cancelled after `TIMEOUT`. Says how many of the last hundred get
/// an object.
fn served_after_a_stall(longest_wait: usize) -> usize {
    let pool = ManagedPool::builder(Clock::default()).max_size(4).build();
    let (clock, mut takes, mut served) = (pool.manager(), Vec::new(), 0);
    for now in 0..600 {
        clock.0.store(now, SeqCst);
        takes.push((now, Box::pin(pool.take_until(clock.at(now + longest_wait)))));
        takes.retain_mut(|(start, take)| match poll(take) {
            Poll::Pending => now < *start + TIMEOUT,
            Poll::Ready(taken) => (served += usize::from(taken.is_ok() && *start >= 500), false).1,
        });
    }
    served
}

#[test]
fn a_limit_on_the_wait_lets_a_busy_pool_recover_from_a_stall() {
    assert_eq!(served_after_a_stall(TIMEOUT / 2), 100);
    assert_eq!(served_after_a_stall(TIMEOUT), 0, "this load should defeat a single timeout");
}
