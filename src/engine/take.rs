//! Finding an object or capacity for a take.

use super::request::{Deadline, Request};
use super::{CHECKS, Engine, Need, Node, OVERTAKING, Permit, SIGNAL, WANTED};
use crate::error::TakeError;
use crate::raw::unlikely;
use crate::sync::{Arc, thread};
use std::future;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

/// What a take ends up with.
pub(crate) enum Found<T> {
    Object(Node<T>),
    Capacity(Permit<T>),
}

impl<T> Engine<T> {
    /// The commonest take, and all that callers inline: from this thread's magazine, in a pool with
    /// no checks to run and no signal set.
    #[inline(always)]
    pub(crate) fn take_inline(&self) -> Option<Node<T>> {
        if self.has_any(SIGNAL | CHECKS) {
            unlikely();
            return None;
        }
        self.store.local_inline()?.pop()
    }

    /// An object from this thread's magazine, with its checks run.
    #[inline]
    pub(super) fn take_from_magazine(&self) -> Option<Node<T>> {
        self.revive((self.signal() == 0).then(|| self.store.take_local())??).ok()
    }

    /// Whether an idle object needs `revive`.
    #[inline(always)]
    pub(crate) fn has_checks(&self) -> bool {
        self.has_any(CHECKS)
    }

    /// Runs the checks and hooks of a take on an idle object. If it fails them, it is destroyed, and
    /// its capacity is the error.
    #[inline]
    pub(crate) fn revive(&self, mut node: Node<T>) -> Result<Node<T>, Permit<T>> {
        let used = !std::mem::take(&mut node.unused);
        let panic = if self.is_too_old(&node, Instant::now) {
            None
        } else {
            let checks = [&self.hooks.validate, if used { &self.hooks.lazy_reset } else { &None }];
            match checks.into_iter().flatten().find_map(|check| check(&mut node.value)) {
                Some(rejected) => *rejected.0,
                None => return Ok(node.activate()),
            }
        };
        Err(node.vacate(panic))
    }

    #[inline]
    pub(super) fn is_too_old(&self, node: &Node<T>, now: impl FnOnce() -> Instant) -> bool {
        self.lifetimes
            .as_ref()
            .is_some_and(|all| node.birth().is_some_and(|at| all.is_over(at, now())))
    }

    /// An idle object, with its checks run.
    pub(crate) fn take_idle(&self) -> Option<Node<T>> {
        // The signal may be set only for a search, which the lock outwaits.
        if self.signal() == WANTED {
            drop(self.locked.lock());
        }
        std::iter::from_fn(|| self.take_unchecked()).find_map(|node| self.revive(node).ok())
    }

    /// An idle object, with no check or hook run, unless a waiter has a prior claim.
    #[inline]
    pub(crate) fn take_unchecked(&self) -> Option<Node<T>> {
        (self.signal() == 0).then(|| self.store.take())?
    }

    /// Capacity for one more object, unless a waiter has a prior claim.
    pub(crate) fn reserve(this: &Arc<Self>) -> Option<Permit<T>> {
        match this.signal() {
            0 => Permit::reserve(this),
            // The signal may be set only for a search, which the lock outwaits.
            _ => Self::reserve_locked(this, &this.locked.lock()),
        }
    }

    /// Takes without waiting.
    #[inline]
    pub(crate) fn try_find(this: &Arc<Self>, need: Need) -> Result<Found<T>, TakeError> {
        if let Some(node) = this.take_from_magazine() {
            return Ok(Found::Object(node));
        }
        match Request::untimed(this, need).poll(|| None) {
            Poll::Ready(result) => result,
            Poll::Pending => Err(TakeError::Exhausted),
        }
    }

    /// Takes, sleeping for up to `timeout`.
    #[inline]
    pub(crate) fn find(
        this: &Arc<Self>,
        need: Need,
        timeout: Duration,
    ) -> Result<Found<T>, TakeError> {
        let mut deadline = Deadline::After(timeout);
        // The time that checks take counts too. Any other take reads the clock only if it sleeps.
        if this.hooks.validate.is_some() {
            deadline.start();
        }
        if !matches!(deadline, Deadline::At(Some(_)))
            && let Some(node) = this.take_from_magazine()
        {
            return Ok(Found::Object(node));
        }
        this.sleep_until_served(Request::new(this, need, deadline))
    }

    #[inline(never)]
    fn sleep_until_served(&self, mut request: Request<'_, T>) -> Result<Found<T>, TakeError> {
        // A convoy lasts while each thread that leaves the queue goes straight back in. Where order
        // allows it, a thread first gives its core to those that have an object and wait to run.
        if self.has_any(OVERTAKING) {
            if let Poll::Ready(result) = request.poll(|| None) {
                return result;
            }
            if request.deadline.start().is_none_or(|at| Instant::now() < at) {
                thread::yield_now();
            }
        }
        request.deadline.block_on(|deadline, wake| {
            request.deadline = deadline;
            request.poll(wake)
        })
    }

    /// Takes, waiting for as long as the future lives.
    pub(crate) async fn find_async(this: &Arc<Self>, need: Need) -> Result<Found<T>, TakeError> {
        // A `match` would keep a `Node<T>` across the await, and the future would need `T: Sync`
        // to be `Sync`.
        if let Some(node) = this.take_inline() {
            return Ok(Found::Object(node));
        }
        Request::untimed(this, need).find(Pin::new(&mut future::pending::<()>())).await
    }
}
