//! The work that waits for a loader thread, and the requests that are open.
//!
//! A key has at most two tickets. One is *running*: a loader thread began its load for it, and answers it
//! whatever comes of that. Requests that come later share a *waiting* one. Any load of the key answers that
//! too, unless an invalidation has outdated the load. Then the waiting ticket gets a load of its own.

use super::error::LoadError;
use super::journal::{ByKey, shrink};
use super::ticket::{Answer, Ticket};
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;
use std::{mem, ptr};

/// A task's place in the queue, where the lowest goes first. No place is used twice.
pub(super) type QueuePlace = i64;

/// Where the places of prioritized requests start. It is so far ahead that no errand gets in front of them.
const URGENT: QueuePlace = QueuePlace::MIN / 2;

pub(super) type AnyTicket<K, T, E> = Arc<dyn Answer<K, T, E>>;

pub(super) enum LoaderTask<K, X> {
    /// The load of a key that has a waiting ticket.
    Request(K),
    /// One load of a `load_all`.
    Errand(X),
}

pub(super) struct Backlog<K, T, E, X> {
    queue: BTreeMap<QueuePlace, LoaderTask<K, X>>,
    /// Requests whose keys were busy when they reached the front. Each goes back to its place once that job ends.
    held_up: BTreeMap<QueuePlace, LoaderTask<K, X>>,
    /// How many places have been given out. Requests count up from zero. Errands count down from there, and
    /// prioritized requests from `URGENT`.
    places_used: QueuePlace,
    waiting: ByKey<K, Waiting<K, T, E>>,
    running: BTreeMap<QueuePlace, AnyTicket<K, T, E>>,
}

struct Waiting<K, T, E> {
    ticket: AnyTicket<K, T, E>,
    place: QueuePlace,
    /// The requests that have not been cancelled, including those that have been dropped.
    wanted: u64,
}

/// What a backlog had when it was emptied. Its requests still need their answers.
#[must_use]
pub(super) struct Abandoned<K, T, E, X> {
    running: BTreeMap<QueuePlace, AnyTicket<K, T, E>>,
    waiting: ByKey<K, Waiting<K, T, E>>,
    queue: BTreeMap<QueuePlace, LoaderTask<K, X>>,
}

impl<K, T, E, X> Abandoned<K, T, E, X> {
    /// Answers each ticket with an error, and then drops the tasks. Both run user code, so no lock may be held.
    pub(super) fn fail(self, error: impl Fn() -> Arc<LoadError<K, E>>) {
        for ticket in self.running.into_values() {
            ticket.answer(Err(error()));
        }
        for waiting in self.waiting.into_values() {
            waiting.ticket.answer(Err(error()));
        }
        drop(self.queue);
    }
}

impl<K, T, E, X> Backlog<K, T, E, X> {
    pub(super) fn new(places_used: QueuePlace) -> Self {
        Self {
            queue: BTreeMap::new(),
            held_up: BTreeMap::new(),
            places_used,
            waiting: ByKey::default(),
            running: BTreeMap::new(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.queue.len() + self.held_up.len()
    }

    pub(super) fn push_front(&mut self, task: LoaderTask<K, X>) -> QueuePlace {
        self.places_used += 1;
        let place = match task {
            LoaderTask::Request(_) => URGENT - self.places_used,
            LoaderTask::Errand(_) => -self.places_used,
        };
        self.queue.insert(place, task);
        place
    }

    /// Takes the task at that place out of the backlog. `None` if a loader thread has begun it.
    pub(super) fn withdraw(&mut self, place: QueuePlace) -> Option<LoaderTask<K, X>> {
        if let Some(task) = self.queue.remove(&place) {
            return Some(task);
        }
        self.held_up.remove(&place)
    }

    pub(super) fn take_running(&mut self, place: QueuePlace) -> Option<AnyTicket<K, T, E>> {
        self.running.remove(&place)
    }

    /// Empties the backlog.
    pub(super) fn take_all(&mut self) -> Abandoned<K, T, E, X> {
        let Self { queue, waiting, running, .. } = mem::replace(self, Self::new(self.places_used));
        Abandoned { running, waiting, queue }
    }
}

impl<K: Hash + Eq + Clone, T, E, X> Backlog<K, T, E, X> {
    /// Counts one more request for the key, and gives its waiting ticket. The first request makes that, and queues
    /// the load.
    pub(super) fn request(&mut self, key: K) -> AnyTicket<K, T, E>
    where
        Ticket<K, T, E>: Answer<K, T, E> + 'static,
    {
        let waiting = match self.waiting.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let ticket = Arc::new(Ticket::new(entry.key().clone()));
                self.places_used += 1;
                self.queue.insert(self.places_used, LoaderTask::Request(entry.key().clone()));
                entry.insert(Waiting { ticket, place: self.places_used, wanted: 0 })
            }
        };
        waiting.wanted += 1;
        Arc::clone(&waiting.ticket)
    }

    /// Call it when the key's job has ended. If that held up a request, the request goes back into the queue. Says
    /// whether a request waits for the key.
    pub(super) fn requeue(&mut self, key: &K) -> bool {
        let Some(waiting) = self.waiting.get(key) else { return false };
        if let Some(task) = self.held_up.remove(&waiting.place) {
            self.queue.insert(waiting.place, task);
        }
        true
    }

    pub(super) fn take_waiting(&mut self, key: &K) -> Option<AnyTicket<K, T, E>> {
        let waiting = self.waiting.remove(key)?;
        shrink(&mut self.waiting);
        self.withdraw(waiting.place);
        Some(waiting.ticket)
    }

    /// Removes the first task that can begin.
    pub(super) fn next(
        &mut self,
        is_busy: impl Fn(&K) -> bool,
    ) -> Option<(QueuePlace, LoaderTask<K, X>)> {
        loop {
            let (place, task) = self.queue.pop_first()?;
            if let LoaderTask::Request(key) = &task {
                if is_busy(key) {
                    self.held_up.insert(place, task);
                    continue;
                }
                let ticket = self.take_waiting(key)?;
                self.running.insert(place, ticket);
            }
            return Some((place, task));
        }
    }

    /// The ticket's entry, if it is still its key's waiting ticket.
    fn find(&mut self, ticket: &Ticket<K, T, E>) -> Option<&mut Waiting<K, T, E>> {
        self.waiting.get_mut(&ticket.key).filter(|it| ptr::addr_eq(&*it.ticket, ticket))
    }

    /// Counts one request less. Gives the ticket if it was waiting, and no one wants it any more.
    pub(super) fn cancel(&mut self, ticket: &Ticket<K, T, E>) -> Option<AnyTicket<K, T, E>> {
        let waiting = self.find(ticket)?;
        waiting.wanted -= 1;
        if waiting.wanted > 0 {
            return None;
        }
        self.take_waiting(&ticket.key)
    }

    /// Moves the ticket's load to the front of the queue, unless the ticket is no longer waiting.
    pub(super) fn prioritize(&mut self, ticket: &Ticket<K, T, E>) {
        let Some(&mut Waiting { place, .. }) = self.find(ticket) else { return };
        let Some(task) = self.withdraw(place) else { return };
        let front = self.push_front(task);
        if let Some(waiting) = self.find(ticket) {
            waiting.place = front;
        }
    }
}
