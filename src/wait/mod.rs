//! Waiting for a turn: one queue, and one loop that serves blocking, timed and async takes.
//!
//! A pool is a [`Supply`] with a [`Queue`] under its lock. A take holds a [`Ticket`], and polls it on
//! behalf of a [`Caller`]. What comes free is never just announced, for the waiters to race over: the
//! pool *serves* it to the oldest one, who collects it after waking.
//!
//! # Order
//!
//! Strict order has a failure of its own. Once threads outnumber objects, each object is always on its
//! way to a thread that is still asleep, so each running thread finds none and joins the queue too. That
//! is a *convoy*: a thread switch for every take, long after the shortage that began it.
//!
//! So a take that would put its thread to sleep may *overtake*, as in Go's mutex. It can claim what a
//! waiter has yet to collect, until the oldest waiter has waited too long. And it yields its core once
//! before it joins the queue, which lets those that have been served run and return their objects.

mod caller;
mod queue;

pub(crate) use caller::{Caller, block_on, try_now};
pub(crate) use queue::{Place, Queue};

use crate::error::TakeError;
use crate::sync::{MutexGuard, thread};
use crate::unwind;
use queue::Collected;
use std::task::Poll;
use std::time::Instant;

/// A pool, as the takes that may wait see it.
pub(crate) trait Supply {
    /// What a take asks for.
    type Ask: Copy;
    /// What a take is given.
    type Grant;
    /// What the pool's lock covers.
    type State;

    fn lock(&self) -> MutexGuard<'_, Self::State>;

    fn queue(state: &mut Self::State) -> &mut Queue<Self::Ask, Self::Grant>;

    /// Ends a change to the queue: serves whoever can now be served, unlocks, and wakes them.
    fn unlock(&self, state: MutexGuard<'_, Self::State>);

    /// Something for a new take that needs no lock.
    fn find(&self, _: Self::Ask) -> Option<Self::Grant> {
        None
    }

    /// A guess at whether `claim` would find nothing.
    fn seems_exhausted(&self) -> bool {
        false
    }

    /// Something for a take that is not in the queue, unless a waiter has a prior claim. After `None`,
    /// the pool must offer the queue whatever comes free.
    fn claim(
        &self,
        state: &mut Self::State,
        ask: Self::Ask,
        has_waited: bool,
    ) -> Result<Option<Self::Grant>, TakeError>;

    /// Whether a take can use what another was given.
    fn will_do(ask: Self::Ask, grant: &Self::Grant) -> bool;

    /// Passes on what a take had been given before it gave up. It runs under no lock.
    fn give_back(&self, grant: Self::Grant);

    /// Takes that can use different things wait in different lines.
    fn line(_: Self::Ask) -> u8 {
        0
    }
}

/// One take's dealings with the queue. Dropping it leaves the queue, and passes on what it was given.
pub(crate) struct Ticket<'a, S: Supply> {
    supply: &'a S,
    ask: S::Ask,
    /// Set once it has waited. It keeps that place in the order if it has to wait again.
    place: Option<Place>,
    /// It was served with no wait, and so before all that wait now.
    is_ahead: bool,
    /// When its present stay in the queue began.
    queued_at: Option<Instant>,
}

impl<'a, S: Supply> Ticket<'a, S> {
    #[inline]
    pub(crate) fn new(supply: &'a S, ask: S::Ask) -> Self {
        Self { supply, ask, place: None, is_ahead: false, queued_at: None }
    }

    pub(crate) fn has_waited(&self) -> bool {
        self.place.is_some()
    }

    /// For a take whose grant has turned out to be of no use, before it polls again.
    pub(crate) fn keep_turn(&mut self) {
        self.is_ahead = true;
    }

    /// When it is pending, the take is in the queue, unless the caller cannot wait.
    #[inline]
    pub(crate) fn poll(&mut self, caller: Caller<'_>) -> Poll<Result<S::Grant, TakeError>> {
        match self.place.zip(self.queued_at) {
            Some((place, queued_at)) => self.collect(place, queued_at, caller),
            None => self.join(caller),
        }
    }

    fn join(&mut self, caller: Caller<'_>) -> Poll<Result<S::Grant, TakeError>> {
        let (supply, ask) = (self.supply, self.ask);
        // The first try is usually made with no way to wait. That costs a waker and a read of the clock,
        // which some targets lack.
        let mut will_wait = !caller.may_sleep() && supply.seems_exhausted();
        let mut began = None;
        loop {
            if let Some(grant) = supply.find(ask) {
                return Poll::Ready(Ok(grant));
            }
            // A waker is user code, so it is cloned and dropped outside the lock.
            let mut wait = will_wait.then(|| Some((caller.wake()?, Instant::now()))).flatten();
            let mut state = supply.lock();
            let claimed = supply.claim(&mut state, ask, self.has_waited())?;
            let queue = S::queue(&mut state);
            let patience = queue.patience(caller.may_sleep());
            let overtake = || queue.overtake(patience?, |grant| S::will_do(ask, grant));
            if let Some(grant) = claimed.or_else(overtake) {
                // A waker's panic would lose the grant.
                unwind::ignore(|| (supply.unlock(state), drop(wait)).0);
                return Poll::Ready(Ok(grant));
            }
            if let Some((wake, now)) = wait.take() {
                let new_place = || queue.new_place(S::line(ask), self.is_ahead);
                let place = *self.place.get_or_insert_with(new_place);
                queue.add(place, ask, wake, now);
                self.queued_at = began.or(Some(now));
            }
            supply.unlock(state);
            if will_wait || !caller.can_wait() {
                return Poll::Pending;
            }
            will_wait = true;
            if caller.may_sleep() && patience.is_some() && !self.is_ahead {
                began = Some(Instant::now());
                caller.start_clock();
                thread::yield_now();
            }
        }
    }

    fn collect(
        &mut self,
        place: Place,
        queued_at: Instant,
        caller: Caller<'_>,
    ) -> Poll<Result<S::Grant, TakeError>> {
        let (mut wake, waited) = (caller.wake(), queued_at.elapsed());
        let collected = S::queue(&mut self.supply.lock()).collect(place, &mut wake, waited);
        let result = match collected {
            Collected::NotYet => return Poll::Pending,
            Collected::Grant(grant) => Ok(grant),
            Collected::Dismissed => Err(TakeError::Closed),
        };
        self.queued_at = None;
        // A waker's panic would lose the grant.
        unwind::ignore(|| drop(wake));
        Poll::Ready(result)
    }

    #[cold]
    fn leave(&self, place: Place, queued_at: Instant) {
        let waited = queued_at.elapsed();
        let mut state = self.supply.lock();
        let (wake, grant) = S::queue(&mut state).cancel(place, waited);
        unwind::Deferred::scope(|panics| {
            panics.run(|| self.supply.unlock(state));
            panics.run(|| grant.map(|grant| self.supply.give_back(grant)));
            panics.run(|| drop(wake));
        });
    }
}

impl<S: Supply> Drop for Ticket<'_, S> {
    #[inline]
    fn drop(&mut self) {
        if let Some((place, queued_at)) = self.place.zip(self.queued_at) {
            self.leave(place, queued_at);
        }
    }
}
