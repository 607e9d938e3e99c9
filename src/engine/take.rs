//! Finding an object or capacity for a take.

use super::waiters::{Joined, Ticket};
use super::{Engine, Next, Node, Permit, Wake};
use crate::TakeError;
use crate::raw::{Mode, unlikely};
use crate::sync::{Arc, Sleeper};
use crate::unwind::Deferred;
use std::task::Poll;
use std::time::{Duration, Instant};

/// What a take ends up with.
pub(crate) enum Found<T> {
    Object(Box<Node<T>>),
    Capacity(Permit<T>),
}

impl<T> Engine<T> {
    /// The commonest take, and all that callers inline. After `None` they must call `take_warm`.
    #[inline(always)]
    pub(crate) fn take_hot(&self) -> Option<Box<Node<T>>> {
        if self.hooks.run_at_take {
            unlikely();
            return None;
        }
        self.store.local_if_near()?.pop_if_private()
    }

    /// An object from this thread's magazine, with its hooks run.
    #[inline]
    pub(crate) fn take_warm(&self) -> Option<Box<Node<T>>> {
        let magazine = self.store.local()?;
        let (node, mode) = magazine.pop()?;
        if mode == Mode::Shared {
            if self.signal() != 0 {
                // The object is a waiter's, or the pool is closed.
                let engine = Arc::clone(&node.permit.engine);
                Self::follow(&engine, Next::Store(node));
                return None;
            }
            self.tick(magazine);
        }
        if self.hooks.run_at_take { self.revive(node).ok() } else { Some(node) }
    }

    /// Runs the hooks of a take on an idle object. If it fails them, its capacity is the error.
    fn revive(&self, mut node: Box<Node<T>>) -> Result<Box<Node<T>>, Permit<T>> {
        let unused = std::mem::take(&mut node.unused);
        if let Some(revive) = self.hooks.revive.as_ref().filter(|_| !unused)
            && let Some(rejected) = revive(&mut node.value)
        {
            let mut panics = Deferred::of(*rejected.0);
            let permit = node.empty(&mut panics);
            panics.resume();
            return Err(permit);
        }
        Ok(node.activate())
    }

    /// An idle object, with its hooks run.
    pub(crate) fn take_idle(&self) -> Option<Box<Node<T>>> {
        let mut elsewhere = std::iter::from_fn(|| self.steal());
        self.take_warm().or_else(|| elsewhere.find_map(|node| self.revive(node).ok()))
    }

    /// An idle object, with no hook run, unless a waiter has a prior claim.
    pub(crate) fn steal(&self) -> Option<Box<Node<T>>> {
        (self.signal() == 0).then(|| self.store.take())?
    }

    /// Like `steal`, and misses only an object that a call in progress is moving.
    pub(crate) fn steal_thoroughly(this: &Arc<Self>) -> Option<Box<Node<T>>> {
        if let Joined::Served(Found::Object(node)) = Self::join(this, None) {
            Some(node)
        } else {
            None
        }
    }

    /// Capacity for one more object, unless a waiter has a prior claim.
    pub(crate) fn reserve(this: &Arc<Self>) -> Option<Permit<T>> {
        // The signal may be set only for a search, which the lock outwaits.
        let waiters = (this.signal() != 0).then(|| this.ledger.waiters.lock());
        (this.signal() != super::CLOSED
            && waiters.as_ref().is_none_or(|queue| queue.unserved() == 0))
        .then(|| Permit::reserve(this))?
    }

    /// Takes without waiting.
    #[inline]
    pub(crate) fn try_find(this: &Arc<Self>) -> Result<Found<T>, TakeError> {
        if let Some(node) = this.take_warm() {
            return Ok(Found::Object(node));
        }
        match Request::new(this).poll(|| None) {
            Poll::Ready(result) => result,
            Poll::Pending => Err(TakeError::Exhausted),
        }
    }

    /// Takes, sleeping for up to `timeout` at `max_size`.
    #[inline]
    pub(crate) fn find(this: &Arc<Self>, timeout: Duration) -> Result<Found<T>, TakeError> {
        this.take_warm().map_or_else(|| Self::wait(this, timeout), |node| Ok(Found::Object(node)))
    }

    #[inline(never)]
    fn wait(this: &Arc<Self>, timeout: Duration) -> Result<Found<T>, TakeError> {
        let mut request = Request::new(this);
        // Neither is made unless the take has to wait.
        let (mut sleeper, mut deadline) = (None, None);
        let mut in_time = true;
        loop {
            let wake = || Some(Wake::Thread(sleeper.get_or_insert_with(Sleeper::new).clone()));
            match request.poll(wake) {
                Poll::Ready(result) => return result,
                Poll::Pending if !in_time => return Err(TakeError::TimedOut),
                Poll::Pending => {}
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now().checked_add(timeout));
            in_time = sleeper.get_or_insert_with(Sleeper::new).sleep(deadline);
        }
    }
}

/// A take that may have to wait. Dropping it passes on whatever it has been given.
pub(crate) struct Request<'a, T> {
    engine: &'a Arc<Engine<T>>,
    ticket: Option<Ticket>,
}

impl<'a, T> Request<'a, T> {
    pub(crate) fn new(engine: &'a Arc<Engine<T>>) -> Self {
        Self { engine, ticket: None }
    }

    /// Gives an object with its hooks run, or capacity. When it is pending, the request is in the
    /// queue if `wake` gave a way to wake it.
    pub(crate) fn poll(
        &mut self,
        mut wake: impl FnMut() -> Option<Wake>,
    ) -> Poll<Result<Found<T>, TakeError>> {
        let engine = self.engine;
        loop {
            let joined = match self.ticket {
                Some(ticket) => engine.check(ticket, wake()),
                None => match Self::find_unlocked(engine) {
                    Some(found) => Joined::Served(found),
                    None => Engine::join(engine, wake()),
                },
            };
            let has_waited = self.ticket.take().is_some();
            let found = match joined {
                Joined::Waiting(ticket) => {
                    self.ticket = ticket;
                    return Poll::Pending;
                }
                Joined::Closed => return Poll::Ready(Err(TakeError::Closed)),
                Joined::Served(Found::Object(node)) => match engine.revive(node) {
                    Ok(node) => Found::Object(node),
                    // Keeping the capacity keeps this take ahead of those that came later.
                    Err(permit) if has_waited || engine.signal() == super::WAITING => {
                        Found::Capacity(permit)
                    }
                    Err(_) => continue,
                },
                Joined::Served(capacity) => capacity,
            };
            return Poll::Ready(Ok(found));
        }
    }

    fn find_unlocked(engine: &Arc<Engine<T>>) -> Option<Found<T>> {
        let reserve = || (engine.signal() == 0).then(|| Permit::reserve(engine))?;
        engine.steal().map(Found::Object).or_else(|| reserve().map(Found::Capacity))
    }
}

impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {
        if let Some(Found::Object(node)) = self.ticket.and_then(|ticket| self.engine.leave(ticket))
        {
            Engine::follow(self.engine, Next::Store(node));
        }
    }
}
