//! The requests that are open, and the keys that wait for a loader thread.

use super::journal::shrink;
use super::request::{Answer, AssetRequest, Outcome};
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::mem;
use std::sync::Arc;

/// How many invalidations there have been.
pub(super) type Epoch = u64;

type AnyTicket<K, T, E> = Arc<dyn Answer<K, T, E>>;

/// Tickets that have left the backlog, and must be answered.
#[must_use]
pub(super) struct Due<K, T, E>(Vec<(Epoch, AnyTicket<K, T, E>)>);

impl<K, T, E> Due<K, T, E> {
    /// Under no lock. The last ticket gets the outcome itself, so that no copy is left here.
    pub(super) fn answer(self, outcome: impl FnOnce() -> Outcome<K, T, E>) {
        if !self.0.is_empty() {
            let outcomes = std::iter::repeat_n(outcome(), self.0.len());
            self.0.into_iter().zip(outcomes).for_each(|((_, ticket), one)| ticket.answer(one));
        }
    }
}

pub(super) struct Backlog<K, T, E> {
    /// A request made since an invalidation has a ticket apart from those made before, because the
    /// load that is running may be too old for it. The oldest come first.
    tickets: HashMap<K, Due<K, T, E>>,
    /// Has each key with tickets and no job, and perhaps others.
    queue: VecDeque<K>,
    pub(super) epoch: Epoch,
    /// The loader threads that have been started.
    pub(super) threads: usize,
    /// Those of them that are in a loader or a callback.
    pub(super) working: usize,
}

impl<K, T, E> Backlog<K, T, E> {
    pub(super) fn new() -> Self {
        Self { tickets: HashMap::new(), queue: VecDeque::new(), epoch: 0, threads: 0, working: 0 }
    }

    /// How many keys have requests.
    pub(super) fn len(&self) -> usize {
        self.tickets.len()
    }

    /// Whether the queue is longer than the threads that are free to serve it.
    pub(super) fn is_short_of_threads(&self) -> bool {
        self.queue.len() > self.threads - self.working
    }

    pub(super) fn take_all(&mut self) -> Due<K, T, E> {
        self.queue = VecDeque::new();
        Due(mem::take(&mut self.tickets).into_values().flat_map(|due| due.0).collect())
    }
}

impl<K: Hash + Eq + Clone, T, E> Backlog<K, T, E> {
    pub(super) fn request(
        &mut self,
        key: &K,
        new: impl FnOnce() -> AnyTicket<K, T, E>,
    ) -> AssetRequest<K, T, E> {
        if !self.tickets.contains_key(key) {
            self.queue.push_back(key.clone());
        }
        let tickets = &mut self.tickets.entry(key.clone()).or_insert(Due(Vec::new())).0;
        if tickets.last().is_none_or(|&(epoch, _)| epoch != self.epoch) {
            tickets.push((self.epoch, new()));
        }
        Arc::clone(&tickets[tickets.len() - 1].1).request()
    }

    /// The next key to load. A busy one comes back through `requeue`.
    pub(super) fn next(&mut self, is_busy: impl Fn(&K) -> bool) -> Option<K> {
        let mut keys = std::iter::from_fn(|| self.queue.pop_front());
        let key = keys.find(|key| self.tickets.contains_key(key) && !is_busy(key));
        if self.queue.is_empty() {
            self.queue = VecDeque::new();
        }
        key
    }

    /// Follows the end of the key's job. Says whether the key has requests left.
    pub(super) fn requeue(&mut self, key: &K) -> bool {
        let is_wanted = self.tickets.contains_key(key);
        if is_wanted {
            self.queue.push_front(key.clone());
        }
        is_wanted
    }

    /// Removes the key's tickets from that epoch and before.
    pub(super) fn take(&mut self, key: &K, until: Epoch) -> Due<K, T, E> {
        let Some(Due(tickets)) = self.tickets.get_mut(key) else { return Due(Vec::new()) };
        let due = tickets.extract_if(.., |&mut (epoch, _)| epoch <= until).collect();
        if tickets.is_empty() {
            self.tickets.remove(key);
            shrink(&mut self.tickets);
        }
        Due(due)
    }
}
