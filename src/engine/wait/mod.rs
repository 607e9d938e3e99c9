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
//! waiter has yet to collect, until the oldest waiter has waited too long. And it yields its processor once
//! before it joins the queue, which lets those that have been served run and return their objects.

mod caller;
mod queue;

pub(crate) use caller::{Caller, Wake, block_on, try_now};
pub(crate) use queue::{Place, Queue, Woken};

use crate::common::error::TakeError;
use crate::common::unwind;
use crate::sync::{MutexGuard, thread};
use crate::upkeep::Moment;
use queue::Collected;
use std::task::Poll;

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

    /// Looks for something before the pool's lock is taken. It may steal.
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
    fn line(_: Self::Ask) -> usize {
        0
    }
}

/// One take's dealings with the queue. Dropping it leaves the queue, and passes on what it was given.
pub(crate) struct Ticket<'a, S: Supply> {
    supply: &'a S,
    ask: S::Ask,
    /// Set once it has waited. It keeps that place in the order if it has to wait again.
    place: Option<Place>,
    /// The take got an object at once, and that was of no use. It arrived before everyone in the queue, so it joins at
    /// the front.
    is_ahead: bool,
    /// When its present stay in the queue began.
    queued_at: Option<Moment>,
}

enum Attempt<G> {
    Granted(G),
    Nothing { may_overtake: bool },
}

impl<'a, S: Supply> Ticket<'a, S> {
    #[inline]
    pub(crate) fn new(supply: &'a S, ask: S::Ask) -> Self {
        Self { supply, ask, place: None, is_ahead: false, queued_at: None }
    }

    pub(crate) fn has_waited(&self) -> bool {
        self.place.is_some()
    }

    /// When its present stay in the queue began, if it is there.
    pub(crate) fn queued_at(&self) -> Option<Moment> {
        self.queued_at
    }

    /// Changes what it asks for. It leaves the queue, but keeps its turn for the next poll.
    pub(crate) fn ask_for(&mut self, ask: S::Ask) {
        self.withdraw();
        self.ask = ask;
        self.place = self.place.map(|place| place.in_line(S::line(ask)));
    }

    /// Leaves the queue because the take has no more need of it, which does not count as a timeout.
    #[inline]
    pub(crate) fn withdraw(&mut self) {
        self.leave_if_queued(false);
    }

    /// Leaves the queue, and counts as a timeout if it was there.
    #[inline]
    pub(crate) fn cancel(&mut self) {
        self.leave_if_queued(true);
    }

    /// Leaves the queue, and counts as a timeout even if it was not there.
    pub(crate) fn time_out(&mut self) {
        self.withdraw();
        S::queue(&mut self.supply.lock()).count_timeout();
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
            None => self.find_or_join(caller),
        }
    }

    fn find_or_join(&mut self, caller: Caller<'_>) -> Poll<Result<S::Grant, TakeError>> {
        let mut yielded_at = None;
        // Most takes get something at once. So the first try has no way to wait, which would cost a waker
        // and a read of the clock.
        // A task that is all but sure to wait skips it, and so locks only once.
        let is_task = caller.can_wait() && !caller.may_sleep();
        let skips_first_try = is_task && self.supply.seems_exhausted();
        if !skips_first_try {
            let may_overtake = match self.attempt(caller, None)? {
                Attempt::Granted(grant) => return Poll::Ready(Ok(grant)),
                Attempt::Nothing { may_overtake } => may_overtake,
            };
            if !caller.can_wait() {
                return Poll::Pending;
            }
            let gives_way_first = may_overtake && caller.may_sleep() && !self.is_ahead;
            if gives_way_first {
                yielded_at = Some(Moment::now());
                caller.start_clock();
                thread::yield_now();
            }
        }

        // Much can have come free since the first try, so this one looks everywhere again.
        let now = Moment::now();
        let wait = caller.to_wake().map(|wake| (wake, now));
        if let Attempt::Granted(grant) = self.attempt(caller, wait)? {
            return Poll::Ready(Ok(grant));
        }
        // The yield counts as part of the wait.
        self.queued_at = yielded_at.or(self.queued_at);
        Poll::Pending
    }

    /// Looks for a grant. If there is none, and there is a way to wake the take, it joins the queue under
    /// the same hold of the lock, so nothing can come free unseen in between.
    fn attempt(
        &mut self,
        caller: Caller<'_>,
        wait: Option<(Wake, Moment)>,
    ) -> Result<Attempt<S::Grant>, TakeError> {
        let (supply, ask) = (self.supply, self.ask);
        // A waker is user code. It is dropped outside the lock, and its panic must not lose the grant.
        if let Some(grant) = supply.find(ask) {
            unwind::ignore(|| drop(wait));
            return Ok(Attempt::Granted(grant));
        }
        let mut state = supply.lock();
        let mut grant = supply.claim(&mut state, ask, self.has_waited())?;
        let queue = S::queue(&mut state);
        let patience = queue.patience(caller.may_sleep());
        if grant.is_none()
            && let Some(patience) = patience
        {
            grant = queue.overtake(patience, |grant| S::will_do(ask, grant));
        }
        if let Some(grant) = grant {
            unwind::ignore(|| {
                supply.unlock(state);
                drop(wait);
            });
            return Ok(Attempt::Granted(grant));
        }
        if let Some((wake, now)) = wait {
            let place = match self.place {
                Some(place) => place,
                None => queue.new_place(S::line(ask), self.is_ahead),
            };
            queue.add(place, ask, wake, now);
            self.place = Some(place);
            self.queued_at = Some(now);
        }
        supply.unlock(state);
        Ok(Attempt::Nothing { may_overtake: patience.is_some() })
    }

    #[inline]
    fn collect(
        &mut self,
        place: Place,
        queued_at: Moment,
        caller: Caller<'_>,
    ) -> Poll<Result<S::Grant, TakeError>> {
        let waited = queued_at.elapsed();
        let collect = |wake: &mut _| S::queue(&mut self.supply.lock()).collect(place, wake, waited);
        // A take is nearly always polled because it has been served, and then needs no new waker.
        let mut wake = None;
        let mut collected = collect(&mut wake);
        if let Collected::NotYet = collected {
            wake = caller.to_wake();
            collected = collect(&mut wake);
        }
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

    #[inline]
    fn leave_if_queued(&mut self, has_given_up: bool) {
        if let Some(queued_at) = self.queued_at.take()
            && let Some(place) = self.place
        {
            self.leave(place, queued_at, has_given_up);
        }
    }

    #[cold]
    fn leave(&self, place: Place, queued_at: Moment, has_given_up: bool) {
        let waited = queued_at.elapsed();
        let mut state = self.supply.lock();
        let (wake, grant) = S::queue(&mut state).cancel(place, waited, has_given_up);
        unwind::Deferred::scope(|panics| {
            panics.run(|| self.supply.unlock(state));
            if let Some(grant) = grant {
                panics.run(|| self.supply.give_back(grant));
            }
            panics.run(|| drop(wake));
        });
    }
}

impl<S: Supply> Drop for Ticket<'_, S> {
    #[inline]
    fn drop(&mut self) {
        self.cancel();
    }
}
