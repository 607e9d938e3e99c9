//! Destroying idle objects: trim, retain and expiry.
//!
//! Each finishes its work even if user code panics, and then resumes the first panic.

use super::{Engine, Node};
use crate::period::{Clock, Period, Progress};
use crate::sync::Arc;
use crate::unwind::Deferred;
use std::cell::{LazyCell, RefCell};

/// What sweeps go by.
pub(crate) struct Expiry {
    pub(crate) period: Period,
    pub(crate) keep_at_least: usize,
    pub(crate) sweep_limit: usize,
}

impl<T> Engine<T> {
    pub(super) fn shrink_bookkeeping(&self) {
        self.store.shrink(self.size.get());
    }

    /// Destroys up to `limit` idle objects.
    pub(crate) fn shed(&self, limit: usize, panics: &mut Deferred) -> usize {
        let destroyed = self.store.remove(limit, |node| node.destroy_deferring(panics));
        self.shrink_bookkeeping();
        destroyed
    }

    pub(crate) fn retain(this: &Arc<Self>, mut keep: impl FnMut(&T) -> bool) -> usize {
        Deferred::scope(|panics| {
            this.store.gather();
            Self::retain_gathered(this, |node| keep(&node.value), panics)
        })
    }

    fn retain_gathered(
        this: &Arc<Self>,
        mut keep: impl FnMut(&Node<T>) -> bool,
        panics: &mut Deferred,
    ) -> usize {
        let (panics, mut destroyed) = (RefCell::new(panics), 0);
        let test = |node: &Node<T>| panics.borrow_mut().run(|| keep(node)) == Some(true);
        this.store.retain_in_depot(test, |rejected| {
            destroyed += usize::from(rejected.is_some());
            panics.borrow_mut().run(|| rejected.map_or_else(|| this.published(), Node::destroy));
        });
        this.shrink_bookkeeping();
        destroyed
    }

    /// Destroys the idle objects that are too old, and then those that have gone unused.
    pub(crate) fn sweep(this: &Arc<Self>, expiry: &Expiry, clock: Clock) -> usize {
        // Once for both parts, since it may take a heavy fence.
        let gathered = LazyCell::new(|| this.store.gather());
        let mut left = expiry.sweep_limit;
        Deferred::scope(|panics| {
            if let Some(lifetimes) = &this.lifetimes
                && let now = clock.now()
                && lifetimes.any_over(now)
            {
                LazyCell::force(&gathered);
                let mut due = 0..left;
                let keep = |node: &_| !this.is_too_old(node, || now) || due.next().is_none();
                left -= Self::retain_gathered(this, keep, panics);
            }
            expiry.period.sweep(clock, || {
                let surplus = this.idle().saturating_sub(expiry.keep_at_least);
                let is_cut_short = surplus > left;
                left -= this.destroy_stale(surplus.min(left), panics);
                if is_cut_short && this.store.stale() > 0 {
                    return Progress::Unfinished;
                }
                LazyCell::force(&gathered);
                this.store.age_depot();
                this.shrink_bookkeeping();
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
