//! Taking from a managed pool.
//!
//! A take checks an idle object if it can get one, and does nothing else meanwhile. Otherwise it waits in the
//! core's queue, and *works* as it waits: on a connect, and on the checks that other takes have left
//! unfinished. It uses whichever object comes first, and parks the rest of its work in the backlog.

use super::alarm::Alarm;
use super::backlog::{Jobs, Role, Turn};
use super::guard::Managed;
use super::job::{Job, Step};
use super::manager::Manager;
use super::shared::{Error, Node, Permit, Shared, Slot};
use super::{Owner, upkeep};
use crate::error::TakeError;
use crate::pool::{Grant, OwnedPooled, Pooled, Request, Wants};
use crate::unwind;
use crate::upkeep::{HAS_TIMERS, Moment};
use crate::wait::Caller;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// The limit is for the whole take, in place of `wait_timeout`. The timer is for its wait alone.
#[inline]
pub(super) async fn take<M: Manager>(
    owner: &Owner<M>,
    limit: Option<Duration>,
    timer: impl Future,
    location: &'static Location<'static>,
) -> Result<Managed<M>, Error<M>> {
    let (core, shared) = (&owner.pool.core, &owner.shared);
    let lend = |mut node: Node<M>| {
        if let Some(holders) = &shared.holders {
            node.value.holder = Some(holders.add(location));
        }
        Managed(OwnedPooled::new(node))
    };
    let mut step = match Pooled::take_warm(core).map(Pooled::into_node).map(Job::check) {
        Some(Step::Done { node, .. }) => return Ok(lend(node)),
        step => step,
    };
    let limit = limit.unwrap_or(shared.settings.wait_timeout);
    let hands = Hands { shared, check: None, work: None };
    let request = Request::new(core, Wants::ObjectOrPermit);
    let (mut take, mut timer) = (Take { request, hands, limit, began: None }, pin!(timer));
    poll_fn(move |context| take.poll(step.take(), timer.as_mut(), context)).await.map(lend)
}

// In this order, so that a take has left the queue before it nudges another.
struct Take<'a, M: Manager> {
    request: Request<'a, Slot<M>>,
    hands: Hands<'a, M>,
    limit: Duration,
    /// When it was first pending.
    began: Option<Moment>,
}

/// A take's jobs, which it parks when it ends.
struct Hands<'a, M: Manager> {
    shared: &'a Arc<Shared<M>>,
    check: Option<Box<Job<M>>>,
    /// Boxed, since most takes that wait have none.
    work: Option<Box<Work<M>>>,
}

struct Work<M: Manager> {
    connect: Option<Box<Job<M>>>,
    checks: Jobs<M>,
    /// A place in which it will connect once the gate lets it.
    permit: Option<Permit<M>>,
    at_gate: Option<Alarm>,
    /// For the take's limit.
    alarm: Option<Alarm>,
    /// From its own last connect.
    error: Option<Error<M>>,
    /// That error ends the take, unless the pool turns out to have an object.
    may_be_final: bool,
}

/// What a take does next.
enum Next<M: Manager> {
    Use(Step<M>),
    Wait,
    Fail(Error<M>),
}

impl<M: Manager> Take<'_, M> {
    /// `step` is from a check that has just begun.
    fn poll(
        &mut self,
        step: Option<Step<M>>,
        timer: Pin<&mut impl Future>,
        context: &mut Context<'_>,
    ) -> Poll<Result<Node<M>, Error<M>>> {
        let (waker, mut now) = (context.waker(), None);
        let mut step = step.or_else(|| self.hands.check.take().map(Job::poll));
        loop {
            let (has_checked, mut abandoned) = (step.is_some(), None);
            match step.take() {
                Some(Step::Done { node, is_stale: false, .. }) => return Poll::Ready(Ok(node)),
                Some(Step::Done { node, .. }) => step = Some(Job::check(node)),
                Some(Step::Pending(job)) => {
                    let now = *now.insert(Moment::now());
                    let deadline = self.began.get_or_insert(now).plus(self.limit);
                    match job.watch(waker, now, deadline) {
                        Step::Pending(job) => break self.hands.check = Some(job),
                        ended => step = Some(ended),
                    }
                }
                Some(Step::Rejected(node)) => self.request.reject(node),
                Some(Step::Abandoned(job)) => abandoned = Some(job),
                Some(Step::Failed(..)) | None => {}
            }
            if step.is_none() {
                if has_checked {
                    self.request.ticket().keep_turn();
                }
                match self.seek(abandoned, waker, &mut now) {
                    Next::Use(next) => step = Some(next),
                    Next::Wait => break,
                    Next::Fail(error) => return Poll::Ready(Err(error)),
                }
            }
        }
        self.hands.pass_nudge_on();
        let work = self.hands.work.as_ref();
        let is_waiting = self.hands.check.is_none() && work.is_none_or(|it| it.connect.is_none());
        if self.is_late(now, waker) || (is_waiting && timer.poll(context).is_ready()) {
            let error = self.hands.work.as_mut().and_then(|work| work.error.take());
            return Poll::Ready(Err(error.unwrap_or(TakeError::TimedOut)));
        }
        Poll::Pending
    }

    /// Looks for an object in the queue, and then in its work. After `Wait`, it is in the queue.
    fn seek(
        &mut self,
        mut abandoned: Option<Box<Job<M>>>,
        waker: &Waker,
        now: &mut Option<Moment>,
    ) -> Next<M> {
        let (shared, mut has_worked) = (self.hands.shared, false);
        loop {
            let was_queued = self.request.ticket().queued_at().is_some();
            let grant = self.request.poll(Caller::Task(waker));
            // Only now, so that no later take gets its place.
            drop(abandoned.take());
            let queued_at = self.request.ticket().queued_at();
            self.began = self.began.or(queued_at);
            match grant {
                Poll::Ready(Ok(Grant::Object(node))) => {
                    self.stand_down();
                    return Next::Use(Job::check(node));
                }
                Poll::Ready(Ok(Grant::Permit(permit))) => {
                    upkeep::spawn_run(shared);
                    let work = self.hands.work();
                    work.permit = Some(permit).filter(|_| work.connect.is_none());
                }
                Poll::Ready(Err(error)) => return Next::Fail(error.widen()),
                Poll::Pending if was_queued => {}
                Poll::Pending => *now = queued_at,
            }
            if !has_worked && (self.hands.work.is_some() || shared.backlog.has_parked()) {
                let next = self.hands.work().advance(shared, waker);
                if !matches!(next, Next::Wait) {
                    self.request.ticket().withdraw();
                    self.stand_down();
                    return next;
                }
            }
            // Until it is in the queue, it can miss a job that is parked.
            let has_place = self.hands.work.as_ref().is_some_and(|work| work.has_place());
            has_worked = has_place;
            self.request.want(if has_place { Wants::Object } else { Wants::ObjectOrPermit });
            if queued_at.is_some() {
                return Next::Wait;
            }
        }
    }

    /// Gives up its work, for an object that may yet fail its check.
    fn stand_down(&mut self) {
        self.request.want(Wants::ObjectOrPermit);
        self.hands.park_work();
    }

    /// If not, it has the task woken when it is.
    fn is_late(&mut self, now: Option<Moment>, waker: &Waker) -> bool {
        let Some(deadline) = self.began.and_then(|began| began.plus(self.limit)) else {
            return false;
        };
        let shared = self.hands.shared;
        match self.request.ticket().queued_at() {
            // Its check's alarm is set.
            None => {}
            since if since == self.began => {
                _ = shared.queue_timer.is_booked() || shared.queue_timer.book(self.limit);
            }
            Some(_) => {
                let alarm =
                    self.hands.work().alarm.get_or_insert_with(|| Alarm::new(&shared.alarms));
                alarm.reset();
                alarm.set(waker, Some(deadline));
            }
        }
        deadline <= now.unwrap_or_else(Moment::now)
    }
}

impl<M: Manager> Hands<'_, M> {
    fn work(&mut self) -> &mut Work<M> {
        self.work.get_or_insert_with(|| {
            let (connect, checks, permit, at_gate, alarm, error, may_be_final) = Default::default();
            Box::new(Work { connect, checks, permit, at_gate, alarm, error, may_be_final })
        })
    }

    fn park_work(&mut self) {
        if let Some(work) = &mut self.work {
            let jobs = work.connect.take().into_iter().chain(work.checks.drain(..));
            self.shared.backlog.park(self.shared, jobs);
            (work.at_gate, work.permit, work.may_be_final) = (None, None, false);
        }
    }

    #[inline]
    fn pass_nudge_on(&self) {
        if self.shared.backlog.has_parked() {
            unwind::ignore(|| self.shared.core.nudge());
        }
    }
}

impl<M: Manager> Drop for Hands<'_, M> {
    #[inline]
    fn drop(&mut self) {
        if let Some(check) = self.check.take() {
            self.shared.backlog.park(self.shared, [check]);
        }
        self.park_work();
        self.pass_nudge_on();
    }
}

impl<M: Manager> Work<M> {
    fn has_place(&self) -> bool {
        self.connect.is_some() || self.permit.is_some()
    }

    /// Adopts what it can, and polls each job once.
    fn advance(&mut self, shared: &Arc<Shared<M>>, waker: &Waker) -> Next<M> {
        // Before a connect, so that the pool does not grow beside checks that have passed.
        shared.backlog.adopt_checks(&mut self.checks);
        for _ in 0..self.checks.len() {
            match self.checks.pop_front().map(|job| job.attend(waker)) {
                Some(Step::Pending(job)) => self.checks.push_back(job),
                Some(done @ Step::Done { .. }) => return Next::Use(done),
                _ => {}
            }
        }
        loop {
            let job = match self.connect.take().map_or_else(|| self.turn(shared, waker), Turn::Go) {
                Turn::Go(job) => job,
                Turn::Stop if self.may_be_final => {
                    return Next::Fail(self.error.take().expect("it was set with the flag"));
                }
                Turn::Stop | Turn::Wait(_) => return Next::Wait,
            };
            match job.attend(waker) {
                Step::Pending(job) => return (self.connect = Some(job), Next::Wait).1,
                Step::Failed(permit, error) => {
                    self.permit = Some(permit);
                    self.may_be_final |= error.is_some();
                    self.error = error.or(self.error.take());
                }
                done => return Next::Use(done),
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
