//! The queue of takes that wait at `max_size`.
//!
//! The first take to find the pool exhausted sets `WAITING` and searches everywhere. From then on,
//! each call that frees an object or capacity serves one waiter. So while the queue is not empty,
//! whatever is free belongs to a call that is about to hand it on, and a newcomer need not look.

use super::{CLOSED, Engine, Found, Node, Permit, WAITING};
use crate::sync::{Arc, Relaxed, SeqCst, Sleeper, fence};
use crate::unwind::{self, Deferred};
use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

/// Cloning, waking or dropping a `Waker` runs user code, so none of that happens under the lock.
pub(crate) enum Wake {
    Thread(Sleeper),
    Task(Waker),
}

impl Wake {
    fn wake(self) {
        match self {
            Self::Thread(sleeper) => sleeper.wake(),
            Self::Task(waker) => waker.wake(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

enum State<T> {
    Waiting(Wake),
    Served(Found<T>),
}

/// In ticket order. The first `served` have been served, and have yet to collect.
pub(super) struct Waiters<T> {
    queue: VecDeque<(Ticket, State<T>)>,
    served: usize,
    issued: u64,
}

pub(super) enum Joined<T> {
    Served(Found<T>),
    /// With no ticket, the take could not wait and is not in the queue.
    Waiting(Option<Ticket>),
    Closed,
}

impl<T> Waiters<T> {
    pub(super) fn new() -> Self {
        Self { queue: VecDeque::new(), served: 0, issued: 0 }
    }

    pub(super) fn unserved(&self) -> usize {
        self.queue.len() - self.served
    }

    /// `None` if the pool has closed, which empties the queue.
    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.queue.binary_search_by_key(&ticket, |&(ticket, _)| ticket).ok()
    }

    fn remove(&mut self, position: usize) -> Option<State<T>> {
        self.served -= usize::from(position < self.served);
        self.queue.remove(position).map(|(_, state)| state)
    }
}

impl<T> Engine<T> {
    /// Sets the signal, under the lock. What a search then misses, its publisher will report.
    fn raise(&self, signal: usize) {
        self.signal.store(signal, Relaxed);
        self.store.freeze();
        // SeqCst: pairs with the fence in `Engine::fenced_signal`, and the Release in `Gate::pass`.
        fence(SeqCst);
    }

    /// Clears `WAITING`, under the lock, if no one waits.
    fn lower_if_unneeded(&self, waiters: &Waiters<T>) {
        if waiters.unserved() == 0 && self.signal() == WAITING {
            self.signal.store(0, Relaxed);
            self.store.thaw();
        }
    }

    /// For a take that has found nothing without the lock.
    pub(super) fn join(this: &Arc<Self>, mut wake: Option<Wake>) -> Joined<T> {
        let mut waiters = this.ledger.waiters.lock();
        let found = match this.signal() {
            CLOSED => return Joined::Closed,
            WAITING => None,
            _ => {
                this.raise(WAITING);
                Self::object_or_capacity(this, this.store.search(Some))
            }
        };
        let joined = found.map(Joined::Served).unwrap_or_else(|| {
            Joined::Waiting(wake.take().map(|wake| {
                waiters.issued += 1;
                let ticket = Ticket(waiters.issued);
                waiters.queue.push_back((ticket, State::Waiting(wake)));
                ticket
            }))
        });
        this.lower_if_unneeded(&waiters);
        drop(waiters);
        joined
    }

    fn object_or_capacity(this: &Arc<Self>, object: Option<Box<Node<T>>>) -> Option<Found<T>> {
        object.map(Found::Object).or_else(|| Permit::reserve(this).map(Found::Capacity))
    }

    /// Collects what the waiter has been given, or else renews the way to wake it.
    pub(super) fn check(&self, ticket: Ticket, mut wake: Option<Wake>) -> Joined<T> {
        let mut waiters = self.ledger.waiters.lock();
        let Some(position) = waiters.position(ticket) else { return Joined::Closed };
        if let (State::Waiting(old), Some(new)) = (&mut waiters.queue[position].1, &mut wake) {
            mem::swap(old, new);
        }
        match (position < waiters.served).then(|| waiters.remove(position)) {
            Some(Some(State::Served(found))) => Joined::Served(found),
            _ => Joined::Waiting(Some(ticket)),
        }
    }

    /// Takes a waiter off the queue, and gives what it had been served.
    pub(super) fn leave(&self, ticket: Ticket) -> Option<Found<T>> {
        let mut waiters = self.ledger.waiters.lock();
        let state = waiters.position(ticket).and_then(|position| waiters.remove(position));
        self.lower_if_unneeded(&waiters);
        drop(waiters);
        if let State::Served(found) = state? { Some(found) } else { None }
    }

    /// Gives the oldest waiter an object or capacity, unless another call has beaten this to it.
    pub(super) fn serve(this: &Arc<Self>) {
        let mut waiters = this.ledger.waiters.lock();
        if waiters.unserved() == 0 {
            return;
        }
        let Some(found) = Self::object_or_capacity(this, this.store.take()) else { return };
        let oldest = waiters.served;
        let state = mem::replace(&mut waiters.queue[oldest].1, State::Served(found));
        waiters.served += 1;
        this.lower_if_unneeded(&waiters);
        drop(waiters);
        if let State::Waiting(wake) = state {
            unwind::guarded(|| wake.wake());
        }
    }

    /// Marks the pool closed, wakes every waiter, and destroys what they had not collected.
    pub(super) fn dismiss_waiters(&self, panics: &mut Deferred) {
        let mut waiters = self.ledger.waiters.lock();
        self.raise(CLOSED);
        waiters.served = 0;
        let queue = mem::take(&mut waiters.queue);
        drop(waiters);
        for (_, state) in queue {
            panics.run(|| match state {
                State::Waiting(wake) => wake.wake(),
                State::Served(Found::Object(node)) => node.destroy(),
                State::Served(Found::Capacity(permit)) => drop(permit),
            });
        }
    }
}
