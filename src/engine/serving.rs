//! Joining the waiters, and passing them what comes free.
//!
//! The first take to find nothing sets `WANTED` and searches everywhere. From then on, each call
//! that frees an object or capacity passes on one. So while the signal is set, whatever a waiter
//! could use belongs to a call that is about to pass it on, and a newcomer need not look.

use super::size::Left;
use super::waiters::{Need, Stay, Turn, Waiters, Wake};
use super::{CLOSED, Engine, Found, Locked, Node, Permit, WANTED};
use crate::raw::Key;
use crate::store::Age;
use crate::sync::{Arc, MutexGuard};
use crate::unwind::{self, Deferred};
use std::task::Poll;
use std::time::Instant;

pub(super) enum Joined<T> {
    Served(Found<T>),
    /// The take is in the queue, if it gave a way to wake it.
    Waiting,
    Closed,
}

/// Who gets the next object that comes free.
enum Taker {
    /// The pool is above its `max_size`, so the object is destroyed.
    Shrink,
    /// The engine is diverted.
    Overflow,
    Waiter(Key),
}

impl<T> Engine<T> {
    /// Sets the signal. What a search then misses, its publisher will report.
    pub(super) fn raise(&self, locked: &MutexGuard<'_, Locked<T>>, signal: usize) {
        self.set_signal(locked, signal);
        self.store.freeze();
    }

    /// Clears `WANTED` if nothing is, and unlocks.
    pub(super) fn unlock(&self, locked: MutexGuard<'_, Locked<T>>) {
        if self.signal() == WANTED
            && locked.waiters.unserved() == 0
            && self.surplus(&locked) == 0
            && !locked.diverted
        {
            self.set_signal(&locked, 0);
            self.store.thaw();
        }
    }

    /// Whether a take with this need and turn has a use for capacity.
    pub(super) fn can_use_capacity(&self, need: Need, turn: Option<Turn>) -> bool {
        match need {
            Need::ObjectOrCapacity => true,
            Need::ObjectWhileAnyExist => turn.is_none() || self.size.get() == 0,
            Need::Object => false,
        }
    }

    /// For a take that has found nothing without the lock.
    pub(super) fn join(
        this: &Arc<Self>,
        need: Need,
        turn: &mut Option<Turn>,
        stay: &mut Option<Stay>,
        wake: Option<Wake>,
    ) -> Joined<T> {
        // Only a take that may wait needs a clock, which some targets lack.
        if this.is_closed() {
            return Joined::Closed;
        }
        let mut wait = wake.map(|wake| (wake, Instant::now()));
        let mut locked = this.locked.lock();
        let object = match this.signal() {
            CLOSED => return Joined::Closed,
            WANTED => None,
            _ => {
                this.raise(&locked, WANTED);
                this.store.search(Age::Fresh, Some)
            }
        };
        let can_use_capacity = this.can_use_capacity(need, *turn);
        let capacity = || can_use_capacity.then(|| Self::reserve_locked(this, &locked))?;
        let found = object.map(Found::Object).or_else(|| capacity().map(Found::Capacity));
        // A waiter that can use capacity goes back in the queue only if this take has found none.
        let may_take = |theirs, found: &_| match found {
            Found::Object(_) => can_use_capacity || theirs != Need::ObjectOrCapacity,
            Found::Capacity(_) => need == Need::ObjectOrCapacity,
        };
        let joined = match found.or_else(|| locked.waiters.overtake(may_take)) {
            Some(found) => Joined::Served(found),
            None => {
                *stay =
                    wait.take().map(|(wake, now)| locked.waiters.add(need, (), turn, wake, now));
                Joined::Waiting
            }
        };
        this.unlock(locked);
        // A panic here would lose what the take has found.
        unwind::ignore(|| drop(wait));
        joined
    }

    /// Capacity for one more object, unless a waiter has a prior claim.
    pub(super) fn reserve_locked(this: &Arc<Self>, locked: &Locked<T>) -> Option<Permit<T>> {
        locked
            .waiters
            .oldest_with(Need::ObjectOrCapacity)
            .is_none()
            .then(|| Permit::reserve(this))?
    }

    /// See `Waiters::collect`.
    pub(super) fn collect(&self, stay: &mut Option<Stay>, wake: Option<Wake>) -> Joined<T> {
        match Waiters::collect(&self.locked, |locked| &mut locked.waiters, stay, wake) {
            Poll::Ready(found) => found.map_or(Joined::Closed, Joined::Served),
            Poll::Pending => Joined::Waiting,
        }
    }

    /// Takes a waiter that gives up off the queue, and passes on what it had been given.
    pub(super) fn leave(&self, Stay { key, began }: Stay) {
        let waited = began.elapsed();
        let mut locked = self.locked.lock();
        let waiter = locked.waiters.cancel(key, waited);
        self.unlock(locked);
        if let Some(Found::Object(node)) = waiter.found {
            self.store_or_overflow(node);
        }
    }

    fn next_taker(&self, locked: &Locked<T>) -> Option<Taker> {
        let shrink = (self.surplus(locked) > 0).then_some(Taker::Shrink);
        let taker = shrink.or_else(|| locked.waiters.oldest().map(Taker::Waiter));
        taker.or(locked.diverted.then_some(Taker::Overflow)).filter(|_| !self.is_closed())
    }

    /// Passes on an idle object, unless another call has beaten this one to it.
    pub(super) fn pass_on_idle(&self) {
        let locked = self.locked.lock();
        if let Some(taker) = self.next_taker(&locked)
            && let Some(node) = self.store.take()
        {
            self.hand_over(locked, taker, node);
        } else {
            self.unlock(locked);
        }
    }

    /// Passes on the object, or gives it back if it is not wanted after all.
    pub(super) fn pass_on(&self, node: Node<T>) -> Option<Node<T>> {
        let locked = self.locked.lock();
        let Some(taker) = self.next_taker(&locked) else {
            // A permit that ends can end the surplus, before its thread gets here to say so.
            self.unlock(locked);
            return Some(node);
        };
        self.hand_over(locked, taker, node);
        None
    }

    fn hand_over(&self, mut locked: MutexGuard<'_, Locked<T>>, taker: Taker, node: Node<T>) {
        match taker {
            Taker::Waiter(key) => {
                let wake = locked.waiters.serve(key, Found::Object(node));
                self.unlock_and_wake(locked, wake);
            }
            Taker::Shrink => {
                locked.condemned += 1;
                self.unlock(locked);
                Deferred::scope(|panics| Self::destroy_condemned(node, panics));
            }
            Taker::Overflow => {
                self.unlock(locked);
                (self.overflow)(node);
            }
        }
    }

    /// Follows the end of a permit.
    pub(super) fn permit_ended(this: &Arc<Self>, left: Left) {
        match left {
            Left::NoneForGood => Deferred::scope(|panics| this.wake_watchers(panics)),
            Left::Some if this.size.is_capped() && this.fenced_signal() == WANTED => {
                let mut locked = this.locked.lock();
                let wake = Self::serve_capacity(this, &mut locked);
                this.unlock_and_wake(locked, wake.flatten());
            }
            Left::Some => {}
        }
    }

    /// Gives capacity to the oldest waiter that can use it, if there are both. Gives the way to wake
    /// that waiter, unless it has been woken.
    pub(super) fn serve_capacity(this: &Arc<Self>, locked: &mut Locked<T>) -> Option<Option<Wake>> {
        let oldest = |need| locked.waiters.oldest_with(need);
        let doomed = || oldest(Need::ObjectWhileAnyExist).filter(|_| this.size.get() == 0);
        let key = oldest(Need::ObjectOrCapacity).or_else(doomed)?;
        Some(locked.waiters.serve(key, Found::Capacity(Permit::reserve(this)?)))
    }

    fn unlock_and_wake(&self, locked: MutexGuard<'_, Locked<T>>, wake: Option<Wake>) {
        self.unlock(locked);
        if let Some(wake) = wake {
            unwind::guarded(|| wake.wake());
        }
    }
}
