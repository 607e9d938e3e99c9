//! Closing a pool, and waiting for its last object to go.

use super::{CLOSED, Engine, FENCED, Found, Wake};
use crate::raw::Key;
use crate::store::Age;
use crate::unwind::Deferred;
use std::iter;
use std::task::Poll;
use std::time::{Duration, Instant};

/// Far longer than a core takes to make a store visible to the others.
const GRACE: Duration = Duration::from_millis(1);

impl<T> Engine<T> {
    /// Dismisses the waiters, and destroys the idle and handle-held objects.
    pub(crate) fn close(&self) {
        let mut locked = self.locked.lock();
        self.raise(&locked, CLOSED);
        self.size.close();
        let dismissed = locked.waiters.dismiss_all();
        let watched = locked.watchers.len(0) > 0;
        drop(locked);
        Deferred::scope(|panics| {
            for (wake, found) in dismissed {
                panics.run(|| wake.map(Wake::wake));
                panics.run(|| match found {
                    Some(Found::Object(node)) => node.destroy(),
                    other => drop(other),
                });
            }
            self.release_all(|node| node.destroy_deferring(panics));
            panics.run(|| self.drain());
            if watched {
                self.wake_watchers(panics);
            }
        });
    }

    /// Destroys the idle objects of a closed pool.
    pub(super) fn drain(&self) {
        Deferred::scope(|panics| {
            self.store.search(Age::Stale, |node| {
                node.destroy_deferring(panics);
                None::<()>
            });
            self.wait_for_pins();
        });
    }

    pub(super) fn wake_watchers(&self, panics: &mut Deferred) {
        let mut locked = self.locked.lock();
        let watchers = &mut locked.watchers;
        let keys: Vec<_> = iter::successors(watchers.front(0), |&key| watchers.next(key)).collect();
        let wakes: Vec<_> = keys.into_iter().filter_map(|key| watchers[key].take()).collect();
        drop(locked);
        wakes.into_iter().for_each(|wake| _ = panics.run(|| wake.wake()));
    }
}

/// A wait for the pool to be closed and empty.
pub(crate) struct Drained<'a, T> {
    engine: &'a Engine<T>,
    key: Option<Key>,
    /// When this first saw the pool closed, if its returns do not fence.
    closed_since: Option<Instant>,
}

impl<'a, T> Drained<'a, T> {
    pub(crate) fn new(engine: &'a Engine<T>) -> Self {
        Self { engine, key: None, closed_since: None }
    }

    /// A return with no fence can miss the close while the close misses its object. So this looks
    /// again, after a grace. False if it is too early for that.
    fn drain_again(&mut self) -> bool {
        let engine = self.engine;
        if engine.has_any(FENCED) || !engine.is_closed() || engine.size.is_drained() {
            return true;
        }
        let is_time = self.closed_since.get_or_insert_with(Instant::now).elapsed() >= GRACE;
        is_time.then(|| engine.drain()).is_some()
    }

    pub(crate) fn poll(&mut self, wake: Wake) -> Poll<()> {
        let engine = self.engine;
        let mut locked = engine.locked.lock();
        if engine.size.is_drained() {
            drop(locked);
            return Poll::Ready(());
        }
        let key = *self.key.get_or_insert_with(|| locked.watchers.push_back(0, None));
        let old = locked.watchers[key].replace(wake);
        drop(locked);
        drop(old);
        if !self.drain_again() {
            let wake = engine.locked.lock().watchers[key].take();
            wake.into_iter().for_each(Wake::wake);
        }
        Poll::Pending
    }
}

impl<T> Drop for Drained<'_, T> {
    fn drop(&mut self) {
        let wake = self.key.map(|key| self.engine.locked.lock().watchers.remove(key));
        drop(wake);
    }
}
