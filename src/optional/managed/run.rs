//! The pool's own task, which tends the background and keeps `min_idle` objects ready.

use super::alarm::Alarm;
use super::connect::Connect;
use super::job::Job;
use super::shared::Shared;
use crate::common::unwind;
use crate::upkeep::{Clock, HAS_TIMERS, Moment, earlier};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

/// A warm take tells no one, so `run` looks this often for a pool that has fallen below `min_idle`.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// As for the upkeep thread: each sweep can disturb every thread that uses the pool.
const SHORTEST_REST: Duration = Duration::from_millis(100);

/// Has the pool remember the caller's tokio runtime, if there is one, and spawn a `run` there if it lacks one.
#[cold]
pub(super) fn notice_runtime(shared: &Arc<Shared>) {
    if !shared.core.is_closed() {
        shared.runtime.notice(|| Run::new(shared, false));
    }
}

/// It owns no job, so nothing is lost if it is dropped or no longer polled.
pub(super) struct Run {
    shared: Arc<Shared>,
    alarm: Alarm,
    /// The user's own also sweeps, since a pool with `manual_sweep` may rely on that.
    sweeps: bool,
    sweep_at: Option<Moment>,
}

impl Run {
    pub(super) fn new(shared: &Arc<Shared>, sweeps: bool) -> Self {
        shared.runtime.run_begins();
        let alarm = Alarm::new(&shared.background.summons.helpers);
        Self { shared: Arc::clone(shared), alarm, sweeps, sweep_at: None }
    }

    /// Sweeps if that is due, and says when it next will be.
    fn sweep(&mut self) -> Option<Moment> {
        if self.sweeps && self.sweep_at.is_none_or(Moment::has_come) {
            // The panic hook has reported any panic, and the pool must not lose its task by it.
            unwind::ignore(|| _ = self.shared.sweep(Clock::System, usize::MAX));
            let rest = self.shared.next_sweep().unwrap_or(LONGEST_REST);
            // With no timers, it sweeps at each poll.
            if HAS_TIMERS {
                self.sweep_at = Moment::now().plus(rest.clamp(SHORTEST_REST, LONGEST_REST));
            }
        }
        self.sweep_at
    }

    /// Begins the connects that `min_idle` calls for, and says when to look again.
    fn refill(&self) -> Option<Moment> {
        let shared = &self.shared;
        let min_idle = shared.supplier.settings.min_idle;
        if min_idle == 0 {
            return None;
        }
        // The count is bounded, so that it does not chase takes.
        for _ in 0..min_idle {
            // A `maintain` can report only the error of its own connect, so it must get the places.
            if shared.orders.has_maintainer() {
                break;
            }
            let Some((order, place)) = shared.order_one() else { break };
            let attempt = match shared.pacer.start_unless_paused() {
                Ok(attempt) => attempt,
                Err(wait) => return Moment::now().plus(wait),
            };
            shared.background.add(Job::Connect(Connect::new(&shared.factory, place, attempt)));
            drop(order);
        }
        Moment::now().plus(LONGEST_REST)
    }
}

impl Future for Run {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.alarm.reset();
        if self.shared.core.is_closed() {
            return Poll::Ready(());
        }
        let sweep_at = self.sweep();
        let refill_at = unwind::attempt(|| self.refill()).flatten();
        self.shared.background.tend();

        self.alarm.listen(context.waker());
        if let Some(at) = earlier(sweep_at, refill_at) {
            // With no timer thread it waits for a ring. It never ends, and so must not keep polling as a take does.
            self.alarm.book(at.since(Moment::now()));
        }
        Poll::Pending
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.shared.runtime.run_ends();
    }
}
