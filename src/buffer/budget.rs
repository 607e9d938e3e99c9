//! The lock around a pool's stock, and the takes that wait for bytes.
//!
//! While any take waits, nothing is idle and every class is diverted. So each return comes here, and
//! each new take finds its class empty and joins the queue. A class stays diverted until it is next
//! used with no one waiting.
//!
//! Only a holder of the pool takes buffers from an engine, or else a holder of this lock before
//! `close`. The proof in `engine::pin` needs that.

use super::block::Block;
use super::class::Class;
use super::sizes::Ask;
use super::stock::{Grant, Stock};
use crate::engine::{Engine, Need, Stay, Waiters, Wake};
use crate::error::TakeError;
use crate::stats::Stats;
use crate::sync::{Arc, Mutex};
use crate::unwind::{self, Deferred};
use std::mem;
use std::task::Poll;
use std::time::Instant;

pub(super) struct Budget<T>(Mutex<Locked<T>>);

struct Locked<T> {
    waiters: Waiters<Grant<T>, Ask>,
    /// Those to wake after unlocking.
    woken: Vec<Wake>,
    is_closed: bool,
    stock: Stock<T>,
}

impl<T> Locked<T> {
    /// Serves the oldest waiter, if there is one and `find` has something for it.
    fn serve(&mut self, find: impl FnOnce(&mut Stock<T>, Ask) -> Option<Grant<T>>) -> Option<()> {
        let key = self.waiters.oldest()?;
        let grant = find(&mut self.stock, *self.waiters.ask(key))?;
        self.woken.extend(self.waiters.serve(key, grant));
        Some(())
    }

    /// Gives the buffer to the oldest waiter or to the shelf, or else gives it back, counted as it was.
    fn keep(&mut self, vec: Vec<T>, charged: usize) -> Option<Vec<T>> {
        let (capacity, mut vec) = (vec.capacity(), Some(vec));
        if self.is_closed || capacity == 0 || !self.stock.allows(charged, capacity) {
            return vec;
        }
        if self.waiters.unserved() > 0 {
            let will_do = |ask: Ask| ask.capacities().contains(&capacity);
            self.serve(|_, ask| vec.take_if(|_| will_do(ask)).map(Grant::Buffer));
        } else if self.stock.reserve_idle_room(capacity) {
            self.stock.shelf.add(vec.take()?);
        }
        if vec.is_none() {
            self.stock.recount(charged, capacity);
        }
        vec
    }

    /// Takes back what a waiter has not collected.
    fn revoke(&mut self, grant: Option<Grant<T>>) {
        match grant {
            Some(Grant::Room(capacity)) => self.stock.unreserve(capacity),
            Some(Grant::Buffer(vec)) => {
                let charged = vec.capacity();
                self.keep(vec, charged).into_iter().for_each(|vec| self.stock.destroy(vec));
            }
            None => {}
        }
    }
}

impl<T> Budget<T> {
    pub(super) fn new(stock: Stock<T>) -> Self {
        let waiters = Waiters::new(None);
        Self(Mutex::new(Locked { waiters, woken: Vec::new(), is_closed: false, stock }))
    }

    /// Runs `f`, and then serves the waiters that fit.
    fn change<R>(&self, f: impl FnOnce(&mut Locked<T>) -> R) -> R {
        let mut locked = self.0.lock();
        let result = f(&mut locked);
        while locked.serve(|stock, ask| stock.reserve(ask.capacity)).is_some() {}
        let woken = mem::take(&mut locked.woken);
        drop(locked);
        Deferred::scope(|panics| woken.into_iter().for_each(|wake| _ = panics.run(|| wake.wake())));
        result
    }

    /// A waker's panic comes out of this only if `f` has freed bytes while a take waited.
    pub(super) fn with_stock<R>(&self, f: impl FnOnce(&mut Stock<T>) -> R) -> R {
        self.change(|locked| f(&mut locked.stock))
    }

    pub(super) fn count_destroyed(&self, capacity: usize) {
        self.with_stock(|stock| stock.count_destroyed(capacity));
    }

    /// Takes in an empty buffer that is counted as `charged`.
    pub(super) fn receive(&self, vec: Vec<T>, charged: usize) {
        if let Some(refused) = self.change(|locked| locked.keep(vec, charged)) {
            // Outside the lock, since it can be a system call.
            drop(refused);
            self.count_destroyed(charged);
        }
    }

    pub(super) fn engine(&self, capacity: usize) -> Result<Arc<Engine<Block<T>>>, TakeError>
    where
        T: 'static,
    {
        let mut locked = self.0.lock();
        if locked.is_closed {
            return Err(TakeError::Closed);
        }
        let engine = Arc::clone(&locked.stock.open_class(capacity).engine);
        if locked.waiters.unserved() > 0 {
            // Only the new class is not diverted yet, and it is empty.
            Class::divert_all(&mut locked.stock.classes);
        }
        Ok(engine)
    }

    /// When it is pending, the take is in the queue if it gave a way to wake it.
    pub(super) fn join(
        &self,
        ask: Ask,
        stay: &mut Option<Stay>,
        wake: Option<Wake>,
    ) -> Poll<Result<Grant<T>, TakeError>> {
        let mut wait = wake.map(|wake| (wake, Instant::now()));
        let mut locked = self.0.lock();
        let joined = if locked.is_closed {
            Poll::Ready(Err(TakeError::Closed))
        } else if locked.waiters.unserved() == 0
            && let Some(grant) = locked.stock.supply(ask)
        {
            Poll::Ready(Ok(grant))
        } else {
            let need = Need::ObjectOrCapacity;
            *stay =
                wait.take().map(|(wake, now)| locked.waiters.add(need, ask, &mut None, wake, now));
            Poll::Pending
        };
        drop(locked);
        // A panic here would lose the grant.
        unwind::ignore(|| drop(wait));
        joined
    }

    /// See `Waiters::collect`.
    pub(super) fn collect(
        &self,
        stay: &mut Option<Stay>,
        wake: Option<Wake>,
    ) -> Poll<Result<Grant<T>, TakeError>> {
        let collected = Waiters::collect(&self.0, |locked| &mut locked.waiters, stay, wake);
        collected.map(|grant| grant.ok_or(TakeError::Closed))
    }

    /// Takes a waiter that gives up off the queue, and passes on what it had been given.
    pub(super) fn leave(&self, Stay { key, began }: Stay) {
        let waited = began.elapsed();
        self.change(|locked| {
            let waiter = locked.waiters.cancel(key, waited);
            locked.revoke(waiter.found);
            waiter.wake
        });
    }

    pub(super) fn close(&self) {
        Deferred::scope(|panics| {
            panics.run(|| {
                self.change(|locked| {
                    locked.is_closed = true;
                    for (wake, grant) in locked.waiters.dismiss_all() {
                        locked.woken.extend(wake);
                        locked.revoke(grant);
                    }
                    locked.stock.clear();
                });
            });
            let engines = |stock: &mut Stock<T>| -> Vec<_> {
                stock.classes.iter().map(|class| Arc::clone(&class.engine)).collect()
            };
            self.with_stock(engines).iter().for_each(|engine| engine.close());
        });
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.lock().is_closed
    }

    pub(super) fn stats(&self, idle_in_classes: usize) -> Stats {
        let locked = self.0.lock();
        locked.stock.stats(idle_in_classes, locked.waiters.stats())
    }
}
