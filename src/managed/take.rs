//! Taking from a managed pool.
//!
//! A take checks an idle object if it can get one, and does nothing else meanwhile. Otherwise it waits in the
//! core's queue, and *works* as it waits: on a connect, and on the checks that other takes have left
//! unfinished. It uses whichever object comes first, and parks the rest of its work in the backlog.

use super::alarm::Alarm;
use super::backlog::{Jobs, Role, Turn};
use super::guard::Managed;
use super::job::{Begun, Job, Step};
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
    let mut begun = match Pooled::take_warm(core).map(Pooled::into_node).map(Job::check) {
        Some(Begun::Passed(node)) => return Ok(lend(node)),
        begun => begun,
    };
    let mut take = Take {
        request: Request::new(core, Wants::ObjectOrPermit),
        hands: Hands { shared, check: None, work: None },
        limit: limit.unwrap_or(shared.settings.wait_timeout),
        began: None,
    };
    let mut timer = pin!(timer);
    loop {
        begun = match begun {
            Some(Begun::Passed(node)) => return Ok(lend(node)),
            Some(Begun::Pending(job)) => {
                let mut first = Some(job);
                poll_fn(|context| take.poll_check(first.take(), context.waker())).await?
            }
            Some(Begun::Rejected(node)) => take.reject(node),
            None => Some(poll_fn(|context| take.poll_seek(timer.as_mut(), context)).await?),
        };
    }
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
    /// A check of its own that it has given up on.
    abandoned: Option<Box<Job<M>>>,
    /// For the take's limit.
    alarm: Option<Alarm>,
    /// From its own last connect.
    error: Option<Error<M>>,
    /// That error ends the take, unless the pool turns out to have an object.
    may_be_final: bool,
}

/// An object, and whether it needs a check.
type Found<M> = (Node<M>, bool);

impl<M: Manager> Take<'_, M> {
    /// Gives what comes next, where `None` is to seek another object. `first` has just had its first poll.
    #[inline]
    fn poll_check(
        &mut self,
        first: Option<Box<Job<M>>>,
        waker: &Waker,
    ) -> Poll<Result<Option<Begun<M>>, Error<M>>> {
        let mut step = match first {
            Some(job) => Step::Pending(job),
            None => self.hands.check.take().expect("it is checking").poll(),
        };
        if let Step::Pending(job) = step {
            let now = Moment::now();
            let deadline = self.began.get_or_insert(now).plus(self.limit);
            step = job.watch(waker, now, deadline);
            if let Step::Pending(job) = step {
                self.hands.check = Some(job);
                self.hands.pass_nudge_on();
                let is_late = deadline.is_some_and(|deadline| deadline <= now);
                return if is_late { Poll::Ready(Err(self.last_error())) } else { Poll::Pending };
            }
        }
        Poll::Ready(Ok(match step {
            Step::Done { node, .. } => Some(Begun::Passed(node)),
            Step::Rejected(node) => self.reject(node),
            Step::Abandoned(job) => {
                self.request.ticket().keep_turn();
                self.hands.work().abandoned = Some(job);
                None
            }
            Step::Pending(_) | Step::Failed(..) => unreachable!("a check has ended"),
        }))
    }

    fn reject(&mut self, node: Node<M>) -> Option<Begun<M>> {
        self.request.ticket().keep_turn();
        self.request.reject(node);
        None
    }

    /// Waits and works for an object, and begins its check if it needs one.
    #[inline]
    fn poll_seek(
        &mut self,
        timer: Pin<&mut impl Future>,
        context: &mut Context<'_>,
    ) -> Poll<Result<Begun<M>, Error<M>>> {
        let (shared, waker, is_new) = (self.hands.shared, context.waker(), self.began.is_none());
        let found = match self.request.poll(Caller::Task(waker)) {
            // The usual cases in a busy pool, which is at its cap with nothing parked.
            Poll::Ready(Ok(Grant::Object(node))) if self.hands.work.is_none() => Some((node, true)),
            Poll::Pending if self.hands.work.is_none() && !shared.backlog.has_parked() => None,
            grant => self.work(grant, waker)?,
        };
        if let Some((node, needs_check)) = found {
            return Poll::Ready(Ok(if needs_check {
                Job::check(node)
            } else {
                Begun::Passed(node)
            }));
        }
        let is_connecting = self.hands.work.as_ref().is_some_and(|work| work.connect.is_some());
        if self.is_late(is_new, waker) || (!is_connecting && timer.poll(context).is_ready()) {
            return Poll::Ready(Err(self.last_error()));
        }
        Poll::Pending
    }

    /// Goes on from what the queue has said. After `None`, the take is in the queue.
    #[cold]
    fn work(
        &mut self,
        mut grant: Poll<Result<Grant<Slot<M>>, TakeError>>,
        waker: &Waker,
    ) -> Result<Option<Found<M>>, Error<M>> {
        let (shared, mut has_place) = (self.hands.shared, false);
        // Only now that it has asked, so that no later take gets the place.
        self.hands.work().abandoned = None;
        loop {
            let (work, is_queued) = (self.hands.work(), grant.is_pending());
            match grant.map_err(TakeError::widen)? {
                Poll::Ready(Grant::Object(node)) => return Ok(Some(self.stand_down((node, true)))),
                Poll::Ready(Grant::Permit(permit)) => {
                    upkeep::spawn_run(shared);
                    work.permit = Some(permit).filter(|_| work.connect.is_none());
                }
                Poll::Pending => {}
            }
            // One with no place looks again once it is in the queue, or it could miss a job that is parked.
            if !has_place && let Some(found) = work.advance(shared, waker).transpose() {
                self.request.ticket().withdraw();
                return Ok(Some(self.stand_down(found?)));
            }
            has_place = work.connect.is_some() || work.permit.is_some();
            self.request.want(if has_place { Wants::Object } else { Wants::ObjectOrPermit });
            if is_queued {
                self.hands.pass_nudge_on();
                return Ok(None);
            }
            grant = self.request.poll(Caller::Task(waker));
        }
    }

    /// Gives up its work, for an object that may yet fail its check.
    fn stand_down(&mut self, found: Found<M>) -> Found<M> {
        self.request.want(Wants::ObjectOrPermit);
        self.hands.park_work();
        found
    }

    /// For a take in the queue. If it is not late, this has the task woken when it is.
    #[inline]
    fn is_late(&mut self, is_new: bool, waker: &Waker) -> bool {
        let (shared, queued_at) = (self.hands.shared, self.request.ticket().queued_at());
        self.began = self.began.or(queued_at);
        let Some(began) = self.began.filter(|_| self.limit != Duration::MAX) else { return false };
        if self.began == queued_at {
            _ = shared.queue_timer.is_booked() || shared.queue_timer.book(self.limit);
        } else {
            let alarm = self.hands.work().alarm.get_or_insert_with(|| Alarm::new(&shared.alarms));
            alarm.reset();
            alarm.set(waker, began.plus(self.limit));
        }
        self.limit <= if is_new { Duration::ZERO } else { began.elapsed() }
    }

    fn last_error(&mut self) -> Error<M> {
        self.hands.work.as_mut().and_then(|work| work.error.take()).unwrap_or(TakeError::TimedOut)
    }
}

impl<M: Manager> Hands<'_, M> {
    fn work(&mut self) -> &mut Work<M> {
        self.work.get_or_insert_with(|| {
            let (connect, checks, permit, at_gate) = Default::default();
            let (abandoned, alarm, error, may_be_final) = Default::default();
            Box::new(Work {
                connect,
                checks,
                permit,
                at_gate,
                abandoned,
                alarm,
                error,
                may_be_final,
            })
        })
    }

    #[cold]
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
        if self.work.is_some() {
            self.park_work();
        }
        self.pass_nudge_on();
    }
}

impl<M: Manager> Work<M> {
    /// Adopts what it can, and polls each job once.
    fn advance(
        &mut self,
        shared: &Arc<Shared<M>>,
        waker: &Waker,
    ) -> Result<Option<Found<M>>, Error<M>> {
        // Before a connect, so that the pool does not grow beside checks that have passed.
        shared.backlog.adopt_checks(&mut self.checks);
        for _ in 0..self.checks.len() {
            match self.checks.pop_front().map(|job| job.attend(waker)) {
                Some(Step::Pending(job)) => self.checks.push_back(job),
                Some(Step::Done { node, is_stale, .. }) => return Ok(Some((node, is_stale))),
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
                Step::Done { node, is_stale, .. } => return Ok(Some((node, is_stale))),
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
