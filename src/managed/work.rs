//! What a take does as it waits: it attends to a connect, and to the checks that other takes have left.

use super::alarm::Alarm;
use super::backlog::{Jobs, Role, Turn};
use super::job::{Job, Step};
use super::manager::Manager;
use super::shared::{Error, Node, Permit, Shared};
use crate::pool::Wants;
use crate::upkeep::{HAS_TIMERS, Moment};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

/// How long a take whose connect has failed in an empty pool waits to see whether another's succeeds. A server at its
/// limit refuses one login sooner than it completes the others.
const HOPE: Duration = Duration::from_secs(1);

pub(super) enum Found<M: Manager> {
    Sound(Node<M>),
    Unchecked(Node<M>),
}

impl<M: Manager> Found<M> {
    fn new(node: Node<M>, is_stale: bool) -> Self {
        if is_stale { Self::Unchecked(node) } else { Self::Sound(node) }
    }
}

pub(super) struct Work<M: Manager> {
    connect: Option<Box<Job<M>>>,
    checks: Jobs<M>,
    /// A place in which it will connect once the gate lets it.
    permit: Option<Permit<M>>,
    at_gate: Option<Alarm>,
    /// From its own last connect.
    error: Option<Error<M>>,
    /// That error ends the take, unless the pool turns out to have an object. It is from this time.
    failed_at: Option<Moment>,
    /// It had a place of its own when it began or adopted its connect.
    had_place: bool,
    /// The take's own check, if it has given up on that.
    pub(super) abandoned: Option<Box<Job<M>>>,
    /// For the take's limit.
    pub(super) alarm: Option<Alarm>,
}

impl<M: Manager> Work<M> {
    pub(super) fn new() -> Box<Self> {
        let (connect, checks, permit, at_gate, error) = Default::default();
        let (failed_at, had_place, abandoned, alarm) = Default::default();
        Box::new(Self {
            connect,
            checks,
            permit,
            at_gate,
            error,
            failed_at,
            had_place,
            abandoned,
            alarm,
        })
    }

    /// A connect that it has adopted for want of a place is only part of its wait.
    pub(super) fn has_own_connect(&self) -> bool {
        self.connect.is_some() && self.had_place
    }

    pub(super) fn has_place(&self) -> bool {
        self.connect.is_some() || self.permit.is_some()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.has_place() || !self.checks.is_empty()
    }

    /// Keeps the permit, unless it has adopted a connect since it asked for one.
    pub(super) fn accept(&mut self, permit: Permit<M>) {
        self.permit = Some(permit).filter(|_| self.connect.is_none());
    }

    pub(super) fn take_error(&mut self) -> Option<Error<M>> {
        self.error.take()
    }

    /// Leaves its jobs and its place to others.
    #[cold]
    pub(super) fn park(&mut self, shared: &Shared<M>) {
        shared.backlog.park(shared, self.connect.take().into_iter().chain(self.checks.drain(..)));
        (self.at_gate, self.permit, self.failed_at) = (None, None, None);
    }

    /// Adopts what it can, and polls each job once.
    pub(super) fn advance(
        &mut self,
        shared: &Arc<Shared<M>>,
        waker: &Waker,
    ) -> Result<Option<Found<M>>, Error<M>> {
        // Before a connect, so that the pool does not grow beside checks that have passed. Any one check may be
        // hung, so it goes on adopting them until one is done.
        let mut own = 0..self.checks.len();
        while let Some(job) =
            own.next().map_or_else(|| shared.backlog.adopt_check(), |_| self.checks.pop_front())
        {
            match job.attend(waker) {
                Step::Pending(job) => self.checks.push_back(job),
                // It may have passed `max_lifetime` since its check began.
                Step::Done { node, is_stale, .. } => {
                    if let Ok(node) = node.check_out() {
                        return Ok(Some(Found::new(node, is_stale)));
                    }
                }
                _ => {}
            }
        }
        loop {
            let job = match self.connect.take().map_or_else(|| self.turn(shared, waker), Turn::Go) {
                Turn::Go(job) => job,
                Turn::Stop if self.failed_at.is_some() => {
                    return Err(self.error.take().expect("it was set with the time"));
                }
                Turn::Stop | Turn::Wait(_) => return Ok(None),
            };
            match job.attend(waker) {
                Step::Pending(job) => {
                    self.connect = Some(job);
                    return Ok(None);
                }
                Step::Failed(permit, error, dial) => {
                    drop(dial);
                    self.permit = Some(permit);
                    self.failed_at = error.is_some().then(Moment::now);
                    self.error = error.or(self.error.take());
                }
                Step::Done { node, is_stale, .. } => return Ok(Some(Found::new(node, is_stale))),
                Step::Rejected(_) | Step::Abandoned(_) => unreachable!("it is a connect"),
            }
        }
    }

    /// `Stop` with `failed_at` set fails the take.
    fn turn(&mut self, shared: &Arc<Shared<M>>, waker: &Waker) -> Turn<M> {
        let Self { permit, at_gate, failed_at, had_place, .. } = self;
        *had_place = permit.is_some();
        let turn = shared.backlog.wait_for_turn(at_gate, waker, || {
            if let Some(at) = *failed_at {
                // In this order: a connect counts its object before it ends under the backlog's lock.
                let has_hope = shared.backlog.is_anyone_connecting() && at.elapsed() < HOPE;
                let is_empty = shared.core.objects().counts.alive() == 0;
                let should_fail = is_empty && !rides_out(shared);
                // With no timers, nothing could pace the next try.
                if !HAS_TIMERS || (should_fail && !has_hope) {
                    return Turn::Stop;
                } else if should_fail {
                    return Turn::Wait(at.plus(HOPE));
                }
                *failed_at = None;
            }
            // The pool may have shrunk or closed.
            drop(permit.take_if(|_| !shared.core.may_make(Wants::ObjectOrPermit, true)));
            shared.backlog.turn(shared, Role::Take, permit)
        });
        // An adopted connect has its own.
        drop(permit.take_if(|_| matches!(turn, Turn::Go(_))));
        turn
    }
}

/// Whether a busy pool has only just lost its server. Its other takes wait at the gate, and will be served if the
/// outage is brief. So should the one whose turn it was to probe.
fn rides_out<M: Manager>(shared: &Shared<M>) -> bool {
    let stats = shared.core.stats();
    stats.created > 0 && stats.waiting > 1 && !shared.backlog.has_outage_lasted()
}
