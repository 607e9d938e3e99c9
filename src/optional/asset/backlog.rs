//! The work that waits for a loader thread, and the requests that are open.
//!
//! A key has at most two tickets. One is *running*: a loader thread began its load for it, and answers it
//! whatever comes of that. Requests that come later share a *waiting* one. Any load of the key answers that
//! too, unless an invalidation has outdated the load. Then the waiting ticket gets a load of its own.

use super::journal::{ByKey, shrink};
use super::ticket::{Answer, Ticket};
use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;
use std::{mem, ptr};

/// A place in the queue. None is used twice.
pub(super) type Turn = i64;

/// So far ahead that no errand gets in front of it.
const URGENT: Turn = Turn::MIN / 2;

pub(super) type AnyTicket<K, T, E> = Arc<dyn Answer<K, T, E>>;

pub(super) enum Task<K, X> {
    /// The load of a key that has a waiting ticket.
    Request(K),
    /// One load of a `load_all`.
    Errand(X),
}

pub(super) struct Backlog<K, T, E, X> {
    queue: BTreeMap<Turn, Task<K, X>>,
    /// Requests whose keys were busy when their turn came. Each goes back to its place once that job ends.
    held_up: BTreeMap<Turn, Task<K, X>>,
    /// Requests count up from zero. Errands count down from there, and prioritized requests from `URGENT`.
    turns: Turn,
    waiting: ByKey<K, Waiting<K, T, E>>,
    running: BTreeMap<Turn, AnyTicket<K, T, E>>,
}

struct Waiting<K, T, E> {
    ticket: AnyTicket<K, T, E>,
    turn: Turn,
    /// The requests that have not been cancelled, including those that have been dropped.
    wanted: u64,
}

impl<K, T, E, X> Backlog<K, T, E, X> {
    pub(super) fn new(turns: Turn) -> Self {
        let (queue, held_up, waiting, running) = Default::default();
        Self { queue, held_up, turns, waiting, running }
    }

    pub(super) fn len(&self) -> usize {
        self.queue.len() + self.held_up.len()
    }

    pub(super) fn push_front(&mut self, task: Task<K, X>) -> Turn {
        self.turns += 1;
        let turn = if let Task::Request(_) = task { URGENT - self.turns } else { -self.turns };
        self.queue.insert(turn, task);
        turn
    }

    /// `None` if a loader thread has begun it.
    pub(super) fn withdraw(&mut self, turn: Turn) -> Option<Task<K, X>> {
        self.queue.remove(&turn).or_else(|| self.held_up.remove(&turn))
    }

    pub(super) fn take_running(&mut self, turn: Turn) -> Option<AnyTicket<K, T, E>> {
        self.running.remove(&turn)
    }

    /// Empties the backlog. Its errands are dropped with the iterator.
    pub(super) fn take_all(
        &mut self,
    ) -> impl Iterator<Item = AnyTicket<K, T, E>> + use<K, T, E, X> {
        let Self { queue, waiting, running, .. } = mem::replace(self, Self::new(self.turns));
        let tickets = running.into_values().chain(waiting.into_values().map(|it| it.ticket));
        tickets.chain(queue.into_values().filter_map(|_| None))
    }
}

impl<K: Hash + Eq + Clone, T, E, X> Backlog<K, T, E, X> {
    /// The key's waiting ticket, for one more request.
    pub(super) fn request(&mut self, key: K) -> AnyTicket<K, T, E>
    where
        Ticket<K, T, E>: Answer<K, T, E> + 'static,
    {
        let waiting = self.waiting.entry(key).or_insert_with_key(|key| {
            let ticket = Arc::new(Ticket::new(key.clone()));
            self.turns += 1;
            self.queue.insert(self.turns, Task::Request(key.clone()));
            Waiting { ticket, turn: self.turns, wanted: 0 }
        });
        waiting.wanted += 1;
        Arc::clone(&waiting.ticket)
    }

    /// Follows the end of the key's job. Says whether a request waits for the key.
    pub(super) fn release(&mut self, key: &K) -> bool {
        let Some(waiting) = self.waiting.get(key) else { return false };
        self.queue.extend(self.held_up.remove_entry(&waiting.turn));
        true
    }

    pub(super) fn take_waiting(&mut self, key: &K) -> Option<AnyTicket<K, T, E>> {
        let waiting = self.waiting.remove(key)?;
        shrink(&mut self.waiting);
        self.withdraw(waiting.turn);
        Some(waiting.ticket)
    }

    /// Removes the first task that can begin.
    pub(super) fn next(&mut self, is_busy: impl Fn(&K) -> bool) -> Option<(Turn, Task<K, X>)> {
        loop {
            let (turn, task) = self.queue.pop_first()?;
            if let Task::Request(key) = &task {
                if is_busy(key) {
                    self.held_up.insert(turn, task);
                    continue;
                }
                let ticket = self.take_waiting(key)?;
                self.running.insert(turn, ticket);
            }
            return Some((turn, task));
        }
    }

    fn find(&mut self, ticket: &Ticket<K, T, E>) -> Option<&mut Waiting<K, T, E>> {
        self.waiting.get_mut(&ticket.key).filter(|it| ptr::addr_eq(&*it.ticket, ticket))
    }

    /// Counts one request less. Gives the ticket if it was waiting, and no one wants it any more.
    pub(super) fn cancel(&mut self, ticket: &Ticket<K, T, E>) -> Option<AnyTicket<K, T, E>> {
        let waiting = self.find(ticket)?;
        waiting.wanted -= 1;
        (waiting.wanted == 0).then(|| self.take_waiting(&ticket.key))?
    }

    /// `None` if the ticket is no longer waiting.
    pub(super) fn prioritize(&mut self, ticket: &Ticket<K, T, E>) -> Option<()> {
        let turn = self.find(ticket)?.turn;
        let task = self.withdraw(turn)?;
        self.find(ticket)?.turn = self.push_front(task);
        Some(())
    }
}
