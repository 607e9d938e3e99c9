//! What a take does as it waits: it attends to a connect, and to the checks that other takes have left.

use super::alarm::Alarm;
use super::backlog::{Jobs, Role, Turn};
use super::job::{Job, Step};
use super::manager::Manager;
use super::shared::{Error, Node, Permit, Shared};
use crate::pool::Wants;
use crate::upkeep::HAS_TIMERS;
use std::sync::Arc;
use std::task::Waker;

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
    /// That error ends the take, unless the pool turns out to have an object.
    may_be_final: bool,
    /// The take's own check, if it has given up on that.
    pub(super) abandoned: Option<Box<Job<M>>>,
    /// For the take's limit.
    pub(super) alarm: Option<Alarm>,
}

impl<M: Manager> Work<M> {
    pub(super) fn new() -> Box<Self> {
        let (connect, checks, permit, at_gate) = Default::default();
        let (error, may_be_final, abandoned, alarm) = Default::default();
        Box::new(Self { connect, checks, permit, at_gate, error, may_be_final, abandoned, alarm })
    }

    pub(super) fn is_connecting(&self) -> bool {
        self.connect.is_some()
    }

    pub(super) fn has_place(&self) -> bool {
        self.is_connecting() || self.permit.is_some()
    }

    /// Keeps the permit, unless it has adopted a connect since it asked for one.
    pub(super) fn accept(&mut self, permit: Permit<M>) {
        self.permit = Some(permit).filter(|_| !self.is_connecting());
    }

    pub(super) fn take_error(&mut self) -> Option<Error<M>> {
        self.error.take()
    }

    /// Leaves its jobs and its place to others.
    #[cold]
    pub(super) fn park(&mut self, shared: &Shared<M>) {
        shared.backlog.park(shared, self.connect.take().into_iter().chain(self.checks.drain(..)));
        (self.at_gate, self.permit, self.may_be_final) = (None, None, false);
    }

    /// Adopts what it can, and polls each job once.
    pub(super) fn advance(
        &mut self,
        shared: &Arc<Shared<M>>,
        waker: &Waker,
    ) -> Result<Option<Found<M>>, Error<M>> {
        // Before a connect, so that the pool does not grow beside checks that have passed.
        shared.backlog.adopt_checks(&mut self.checks);
        for _ in 0..self.checks.len() {
            match self.checks.pop_front().map(|job| job.attend(waker)) {
                Some(Step::Pending(job)) => self.checks.push_back(job),
                Some(Step::Done { node, is_stale, .. }) => {
                    return Ok(Some(Found::new(node, is_stale)));
                }
                _ => {}
            }
        }
        loop {
            let job = match self.connect.take().map_or_else(|| self.turn(shared, waker), Turn::Go) {
                Turn::Go(job) => job,
                Turn::Stop if self.may_be_final => {
                    return Err(self.error.take().expect("it was set with the flag"));
                }
                Turn::Stop | Turn::Wait(_) => return Ok(None),
            };
            match job.attend(waker) {
                Step::Pending(job) => return (self.connect = Some(job), Ok(None)).1,
                Step::Failed(permit, error) => {
                    self.permit = Some(permit);
                    self.may_be_final |= error.is_some();
                    self.error = error.or(self.error.take());
                }
                Step::Done { node, is_stale, .. } => return Ok(Some(Found::new(node, is_stale))),
                Step::Rejected(_) | Step::Abandoned(_) => unreachable!("it is a connect"),
            }
        }
    }

    /// `Stop` with `may_be_final` set fails the take.
    fn turn(&mut self, shared: &Arc<Shared<M>>, waker: &Waker) -> Turn<M> {
        let Self { permit, at_gate, may_be_final, .. } = self;
        let turn = shared.backlog.wait_for_turn(at_gate, waker, || {
            // With no timers, nothing could pace the next try.
            if *may_be_final && !HAS_TIMERS {
                return Turn::Stop;
            }
            // In this order, since a connect counts its object before it ends.
            let is_hopeless = *may_be_final && !shared.backlog.has_hope();
            *may_be_final = *may_be_final && shared.core.objects().counts.alive() == 0;
            if *may_be_final && is_hopeless {
                return Turn::Stop;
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
