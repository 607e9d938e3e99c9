//! The parts of a managed pool, joined up, and what acts on all of them: a sweep, `retire_all` and a close.

use super::background::Background;
use super::check::Slot;
use super::connect::Factory;
use super::holders::Holders;
use super::orders::{Order, Orders};
use super::pacer::Pacer;
use super::runtime::Runtime;
use super::supplier::{Supplier, TICKS};
use crate::common::unwind::Deferred;
use crate::engine::core::Permit;
use crate::engine::core::sweep;
use crate::typed::TypedCore;
use crate::upkeep::{Clock, HAS_TIMERS, Timer, earlier};
use std::sync::Arc;
use std::time::Duration;

/// The pool's clones hold this, and so do `run` and the upkeep thread.
pub(super) struct Shared {
    pub(super) core: TypedCore<Slot>,
    pub(super) holders: Option<Holders>,
    pub(super) runtime: Runtime,
    pub(super) supplier: Arc<Supplier>,
    pub(super) factory: Arc<Factory>,
    pub(super) pacer: Arc<Pacer>,
    pub(super) background: Background,
    pub(super) orders: Orders,
    /// Wakes the takes that have been in the queue for `wait_timeout`, so that they need no timer each.
    pub(super) queue_timer: Timer,
}

impl Shared {
    pub(super) fn new(factory: Factory, holders: Option<Holders>) -> Self {
        let (core, supplier) = (factory.core().clone(), Arc::clone(factory.supplier()));
        let (settings, pacer) = (supplier.settings, Pacer::new());
        let (queue, limit) = (core.clone(), settings.wait_timeout);
        let wake_overdue = move || {
            let until_next = queue.wake_overdue(limit)?;
            Some(until_next.max(limit / TICKS))
        };
        Self {
            background: Background::new(&core, &pacer, settings),
            core,
            holders,
            runtime: Runtime::new(!settings.expiry.is_manual),
            supplier,
            factory: Arc::new(factory),
            pacer,
            orders: Orders::new(),
            queue_timer: Timer::new(wake_overdue),
        }
    }

    /// A place for one more object, if `min_idle` calls for that and `max_size` allows it.
    pub(super) fn order_one(&self) -> Option<(Order<'_>, Permit)> {
        let missing = || {
            // In this order, since a job's object is idle before its entry goes.
            let coming = self.background.connects();
            self.supplier.settings.min_idle.saturating_sub(coming + self.core.idle())
        };
        let order = self.orders.open(missing)?;
        let place = self.core.reserve()?;
        Some((order, place))
    }

    /// Ends the background's overdue jobs, destroys what has expired, and says how many idle objects that was.
    pub(super) fn sweep(&self, clock: Clock, limit: usize) -> usize {
        let expired = self.runtime.within(|| {
            if HAS_TIMERS && self.background.has_jobs() {
                self.background.end_overdue();
            }
            sweep::sweep(&self.core, clock, limit)
        });
        if expired > 0 {
            // The pool may have fallen below `min_idle`.
            self.background.summons.helpers.ring_all();
        }
        expired
    }

    /// How long it is until a sweep may have work.
    pub(super) fn next_sweep(&self) -> Option<Duration> {
        earlier(self.background.next_limit(), sweep::next_sweep(&self.core))
    }

    pub(super) fn retire_all(&self) {
        self.supplier.begin_generation();
        self.end_calls_after(|| _ = self.core.retain(|slot| !slot.is_retired()));
    }

    /// For a pool that closes. A future that is no longer polled would otherwise keep the timer thread.
    fn end_timers(&self) {
        self.queue_timer.end();
        self.pacer.end_timer();
        self.supplier.alarms.end_timers();
        self.background.end_timers();
    }

    pub(super) fn close(&self) {
        self.end_timers();
        self.queue_timer.dismiss_thread();
        self.end_calls_after(|| self.core.close());
    }

    /// For a pool that drops: like `close`, and it first waits for the background threads to be done with the pool.
    pub(super) fn leave_and_close(&self) {
        // The threads are joined before the close, which runs destructors that may panic.
        self.core.upkeep().leave();
        self.end_timers();
        self.queue_timer.join_thread();
        self.end_calls_after(|| self.core.close());
    }

    /// Ends the connects and checks that `first` has made unwanted, even if that panics. A take ends its own, once it
    /// has been woken.
    fn end_calls_after(&self, first: impl FnOnce()) {
        Deferred::scope(|panics| {
            panics.run(first);
            self.pacer.forget_failures();
            self.background.end_unwanted();
            self.supplier.alarms.ring_all();
        });
    }
}
