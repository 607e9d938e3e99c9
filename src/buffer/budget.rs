//! The lock around a pool's stock, and the takes that wait for bytes.
//!
//! While any take waits, nothing is idle and every class's cache is suspended. So each return comes here,
//! and each new take finds its class empty and joins the queue. A cache stays suspended until it is next
//! used with no one waiting.

use super::class::Class;
use super::sizes::Ask;
use super::stock::{Grant, Stock};
use crate::error::TakeError;
use crate::stats::Stats;
use crate::sync::{Arc, Mutex, MutexGuard};
use crate::unwind::Deferred;
use crate::wait::{Queue, Supply, Woken};
use std::mem;
use std::time::Duration;

pub(super) struct Budget<T>(Mutex<Locked<T>>);

pub(super) struct Locked<T> {
    waiters: Queue<Ask, Grant<T>>,
    woken: Woken,
    is_closed: bool,
    stock: Stock<T>,
}

impl<T> Locked<T> {
    /// Serves the oldest waiter, if there is one and `find` has something for it.
    fn serve(&mut self, find: impl FnOnce(&mut Stock<T>, Ask) -> Option<Grant<T>>) -> Option<()> {
        let (place, ask) = self.waiters.oldest()?;
        self.waiters.serve(place, find(&mut self.stock, ask)?, &mut self.woken);
        Some(())
    }

    /// Gives the buffer to the oldest waiter or to the shelf, or else gives it back, counted as it was.
    fn keep(&mut self, vec: Vec<T>, charged: usize) -> Option<Vec<T>> {
        let (capacity, mut vec) = (vec.capacity(), Some(vec));
        if self.is_closed || capacity == 0 || !self.stock.allows(charged, capacity) {
            return vec;
        }
        if !self.waiters.is_empty() {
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

    /// Takes in what is left in a suspended class.
    fn empty(&mut self, class: &Arc<Class<T>>) {
        let left: Vec<_> = Class::suspend(class).collect();
        left.into_iter().for_each(|vec| self.revoke(Grant::Buffer(vec)));
    }

    /// Takes in what a sandbox has kept out of reach in this thread's magazines.
    fn answer_visitors(&mut self) {
        let answered = self.stock.classes.iter().filter(|class| class.cache.answer_visitor());
        let suspended: Vec<_> =
            answered.filter(|class| class.cache.is_suspended()).cloned().collect();
        suspended.iter().for_each(|class| self.empty(class));
    }

    /// Takes back what no take has used.
    fn revoke(&mut self, grant: Grant<T>) {
        match grant {
            Grant::Room(capacity) => self.stock.unreserve(capacity),
            Grant::Buffer(vec) => {
                let charged = vec.capacity();
                self.keep(vec, charged).into_iter().for_each(|vec| self.stock.destroy(vec));
            }
        }
    }
}

impl<T> Budget<T> {
    pub(super) fn new(stock: Stock<T>, overtaking: Option<Duration>) -> Self {
        Self(Mutex::new(Locked {
            waiters: Queue::new(overtaking),
            woken: Woken::default(),
            is_closed: false,
            stock,
        }))
    }

    /// Runs `f`, and then serves the waiters that fit.
    fn change<R>(&self, f: impl FnOnce(&mut Locked<T>) -> R) -> R {
        let mut locked = self.0.lock();
        let result = f(&mut locked);
        self.unlock(locked);
        result
    }

    /// A waker's panic comes out of this only if `f` has freed bytes while a take waited.
    pub(super) fn with_stock<R>(&self, f: impl FnOnce(&mut Stock<T>) -> R) -> R {
        self.change(|locked| f(&mut locked.stock))
    }

    /// Frees an empty buffer that is counted as `charged`.
    pub(super) fn destroy(&self, vec: Vec<T>, charged: usize) {
        // Outside the lock, since it can be a system call.
        drop(vec);
        self.with_stock(|stock| stock.count_destroyed(charged));
    }

    /// Takes in an empty buffer that is counted as `charged`.
    pub(super) fn receive(&self, vec: Vec<T>, charged: usize) {
        if let Some(refused) = self.change(|locked| locked.keep(vec, charged)) {
            self.destroy(refused, charged);
        }
    }

    /// Takes in what has been left in a suspended class.
    #[cold]
    pub(super) fn settle(&self, class: &Arc<Class<T>>) {
        self.change(|locked| {
            if class.cache.is_suspended() {
                locked.empty(class);
            }
        });
    }

    pub(super) fn class(this: &Arc<Self>, capacity: usize) -> Result<Arc<Class<T>>, TakeError>
    where
        T: Send + 'static,
    {
        let mut locked = this.0.lock();
        if locked.is_closed {
            return Err(TakeError::Closed);
        }
        let class = Arc::clone(locked.stock.open_class(capacity, this));
        if !locked.waiters.is_empty() {
            // Only the new class is not suspended yet, and it is empty.
            locked.stock.suspend_all();
        }
        Ok(class)
    }

    pub(super) fn close(&self) {
        self.change(|locked| {
            locked.is_closed = true;
            locked
                .waiters
                .dismiss_all(&mut locked.woken)
                .into_iter()
                .for_each(|grant| locked.revoke(grant));
            locked.answer_visitors();
            locked.stock.clear();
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

impl<T> Supply for Budget<T> {
    type Ask = Ask;
    type Grant = Grant<T>;
    type State = Locked<T>;

    fn lock(&self) -> MutexGuard<'_, Locked<T>> {
        self.0.lock()
    }

    fn queue(locked: &mut Locked<T>) -> &mut Queue<Ask, Grant<T>> {
        &mut locked.waiters
    }

    fn unlock(&self, mut locked: MutexGuard<'_, Locked<T>>) {
        while locked.serve(|stock, ask| stock.reserve(ask.capacity)).is_some() {}
        let woken = mem::take(&mut locked.woken);
        drop(locked);
        Deferred::scope(|panics| woken.wake(panics));
    }

    fn claim(
        &self,
        locked: &mut Locked<T>,
        ask: Ask,
        _: bool,
    ) -> Result<Option<Grant<T>>, TakeError> {
        if locked.is_closed {
            return Err(TakeError::Closed);
        }
        // This thread must not wait for buffers that only it can reach.
        locked.answer_visitors();
        Ok(locked.waiters.is_empty().then(|| locked.stock.supply(ask)).flatten())
    }

    fn will_do(ask: Ask, grant: &Grant<T>) -> bool {
        match grant {
            Grant::Buffer(vec) => ask.capacities().contains(&vec.capacity()),
            Grant::Room(capacity) => *capacity == ask.capacity,
        }
    }

    fn give_back(&self, grant: Grant<T>) {
        self.change(|locked| locked.revoke(grant));
    }
}
