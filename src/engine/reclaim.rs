//! Destroying idle objects: trim, retain and expiry.
//!
//! Each finishes its work even if user code panics, and then resumes the first panic.

use super::{Engine, Node};
use crate::period::{Clock, Period, Progress};
use crate::unwind::Deferred;
use std::cell::{LazyCell, RefCell};

/// What sweeps go by.
pub(crate) struct Expiry {
    pub(crate) period: Period,
    pub(crate) keep_at_least: usize,
    pub(crate) sweep_limit: usize,
}

impl<T> Engine<T> {
    pub(crate) fn shrink_bookkeeping(&self) {
        self.store.shrink(self.size.get());
    }

    /// Destroys up to `limit` idle objects.
    pub(crate) fn shed(&self, limit: usize, panics: &mut Deferred) -> usize {
        let destroyed = self.store.remove(limit, |node| node.destroy_deferring(panics));
        self.shrink_bookkeeping();
        destroyed
    }

    pub(crate) fn retain(&self, mut keep: impl FnMut(&T) -> bool) -> usize {
        Deferred::scope(|panics| {
            self.store.gather();
            self.retain_gathered(|node| keep(&node.value), panics)
        })
    }

    fn retain_gathered(
        &self,
        mut keep: impl FnMut(&Node<T>) -> bool,
        panics: &mut Deferred,
    ) -> usize {
        let (panics, mut destroyed) = (RefCell::new(panics), 0);
        let test = |node: &Node<T>| panics.borrow_mut().run(|| keep(node)) == Some(true);
        self.store.retain_in_depot(test, |rejected| {
            destroyed += usize::from(rejected.is_some());
            panics.borrow_mut().run(|| rejected.map_or_else(|| self.published(), Node::destroy));
        });
        self.shrink_bookkeeping();
        destroyed
    }

    /// Destroys the idle objects that are too old, and then those that have gone unused.
    pub(crate) fn sweep(&self, expiry: &Expiry, clock: Clock) -> usize {
        // Once for both parts, since it may take a heavy fence.
        let gathered = LazyCell::new(|| self.store.gather());
        let mut left = expiry.sweep_limit;
        Deferred::scope(|panics| {
            if let Some(lifetimes) = &self.lifetimes
                && let now = clock.now()
                && lifetimes.any_over(now)
            {
                LazyCell::force(&gathered);
                let mut due = 0..left;
                let keep = |node: &_| !self.is_too_old(node, || now) || due.next().is_none();
                left -= self.retain_gathered(keep, panics);
            }
            expiry.period.sweep(clock, || {
                let surplus = self.idle().saturating_sub(expiry.keep_at_least);
                let is_cut_short = surplus > left;
                left -= self.destroy_stale(surplus.min(left), panics);
                if is_cut_short && self.store.stale() > 0 {
                    return Progress::Unfinished;
                }
                LazyCell::force(&gathered);
                self.store.age_depot();
                self.shrink_bookkeeping();
                Progress::Finished
            });
        });
        expiry.sweep_limit - left
    }

    fn destroy_stale(&self, limit: usize, panics: &mut Deferred) -> usize {
        self.store.remove_stale(limit, |node| node.destroy_deferring(panics))
    }

    /// Ends an expiry period that has no settings: destroys the stale objects, and ages the rest.
    pub(crate) fn turn_period(&self, panics: &mut Deferred) -> usize {
        let destroyed = self.destroy_stale(usize::MAX, panics);
        self.store.gather();
        self.store.age_depot();
        self.shrink_bookkeeping();
        destroyed
    }
}
