//! What the requests for one load share: its result, and who to tell.

use super::error::LoadError;
use super::reference::Asset;
use crate::common::unwind;
use crate::sync::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::{iter, mem};

pub(super) type Outcome<K, T, E> = Result<Asset<T>, Arc<LoadError<K, E>>>;
type Callback<K, T, E> = Box<dyn FnOnce(Outcome<K, T, E>) + Send>;

pub(super) struct Ticket<K, T, E> {
    pub(super) key: K,
    pub(super) shared: Mutex<Shared<K, T, E>>,
}

pub(super) struct Shared<K, T, E> {
    /// Kept only while there is a request, so that the ticket itself never makes an asset used.
    pub(super) outcome: Option<Outcome<K, T, E>>,
    /// One for each request, by its number.
    pub(super) wakers: BTreeMap<u64, Option<Waker>>,
    pub(super) callbacks: Vec<Callback<K, T, E>>,
}

/// A ticket as the cache holds it. This keeps `E` out of the cache's auto traits.
pub(super) trait Answer<K, T, E>: Send + Sync {
    /// Gives the requests their result. Call it under no lock. A panic of a waker or a callback goes no further than
    /// the panic hook.
    fn answer(&self, outcome: Outcome<K, T, E>);

    /// Adds a request, and gives its number.
    fn join(self: Arc<Self>) -> (Arc<Ticket<K, T, E>>, u64);
}

impl<K, T, E> Ticket<K, T, E> {
    pub(super) fn new(key: K) -> Self {
        let shared = Shared { outcome: None, wakers: BTreeMap::new(), callbacks: Vec::new() };
        Self { key, shared: Mutex::new(shared) }
    }
}

impl<K: Send + Sync, T: Send + Sync, E: Send + Sync> Answer<K, T, E> for Ticket<K, T, E> {
    fn answer(&self, outcome: Outcome<K, T, E>) {
        let mut shared = self.shared.lock();
        let callbacks = mem::take(&mut shared.callbacks);
        let copies: Vec<_> = callbacks.iter().map(|_| outcome.clone()).collect();
        let mut wakers = Vec::new();
        for waker in shared.wakers.values_mut() {
            if let Some(waker) = waker.take() {
                wakers.push(waker);
            }
        }
        let has_requests = !shared.wakers.is_empty();
        if has_requests {
            shared.outcome = Some(outcome);
            drop(shared);
        } else {
            // Dropping the outcome can unload its asset, so the lock goes first.
            drop(shared);
            unwind::ignore(|| drop(outcome));
        }
        for waker in wakers {
            unwind::ignore(|| waker.wake());
        }
        for (callback, copy) in iter::zip(callbacks, copies) {
            unwind::ignore(|| callback(copy));
        }
    }

    fn join(self: Arc<Self>) -> (Arc<Self>, u64) {
        let mut shared = self.shared.lock();
        let number = shared.wakers.last_key_value().map_or(0, |(last, _)| last + 1);
        shared.wakers.insert(number, None);
        drop(shared);
        (self, number)
    }
}
