//! Taking from a managed pool.
//!
//! A take checks an idle object if it can get one, and does nothing else meanwhile. Otherwise it waits in the
//! core's queue, and *works* as it waits: on a connect, and on the checks that other takes have left
//! unfinished. It uses whichever object comes first, and parks the rest of its work in the backlog.

use super::alarm::Alarm;
use super::guard::Managed;
use super::job::{Begun, Job, Step};
use super::manager::Manager;
use super::shared::{Error, Node, Shared, Slot};
use super::work::{Found, Work};
use super::{Owner, upkeep};
use crate::error::TakeError;
use crate::pool::{Grant, OwnedPooled, Pooled, Request, Wants};
use crate::upkeep::Moment;
use crate::wait::Caller;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// With `has_limit`, `wait_timeout` covers the whole take. The timer is for its wait alone.
// Few values live across the awaits, since a task is as large as its largest future.
#[inline]
pub(super) async fn take<M: Manager>(
    owner: &Owner<M>,
    has_limit: bool,
    timer: impl Future,
    location: &'static Location<'static>,
) -> Result<Managed<M>, Error<M>> {
    let mut begun = match Pooled::take_warm(&owner.pool.core).map(Pooled::into_node).map(Job::check)
    {
        Some(Begun::Passed(node)) => return Ok(lend(&owner.shared, node, location)),
        begun => begun,
    };
    let mut take = Take {
        request: Request::new(&owner.pool.core, Wants::ObjectOrPermit),
        hands: Hands { shared: &owner.shared, check: None, work: None },
        limit: if has_limit { &owner.shared.settings.wait_timeout } else { &Duration::MAX },
        began: None,
    };
    let mut timer = pin!(timer);
    loop {
        begun = match begun {
            Some(Begun::Passed(node)) => return Ok(lend(take.hands.shared, node, location)),
            Some(Begun::Pending(job)) => {
                let mut first = Some(job);
                poll_fn(|context| take.poll_check(first.take(), context.waker())).await?
            }
            Some(Begun::Rejected(node)) => take.reject(node)?,
            None => Some(poll_fn(|context| take.poll_seek(timer.as_mut(), context)).await?),
        };
    }
}

#[inline(always)]
fn lend<M: Manager>(
    shared: &Shared<M>,
    mut node: Node<M>,
    location: &'static Location<'static>,
) -> Managed<M> {
    if let Some(holders) = &shared.holders {
        node.value.holder = Some(holders.add(location));
    }
    Managed(OwnedPooled::new(node))
}

// In this order, so that a take has left the queue before it nudges another.
struct Take<'a, M: Manager> {
    request: Request<'a, Slot<M>>,
    hands: Hands<'a, M>,
    limit: &'a Duration,
    /// When it was first pending, to within a tick.
    began: Option<Moment>,
}

/// A take's jobs, which it parks when it ends.
struct Hands<'a, M: Manager> {
    shared: &'a Arc<Shared<M>>,
    check: Option<Box<Job<M>>>,
    /// Boxed, since most takes that wait have none.
    work: Option<Box<Work<M>>>,
}

impl<M: Manager> Take<'_, M> {
    /// Gives what comes next, where `None` is to seek another object. `first` has just had its first poll.
    #[inline]
    fn poll_check(
        &mut self,
        first: Option<Box<Job<M>>>,
        waker: &Waker,
    ) -> Poll<Result<Option<Begun<M>>, Error<M>>> {
        let mut step = match first {
            Some(job) => {
                job.watch_first(waker);
                self.hands.check = Some(job);
                self.hands.pass_nudge_on();
                return Poll::Pending;
            }
            None => self.hands.check.take().expect("it is checking").poll(),
        };
        if let Step::Pending(mut job) = step {
            let now = Moment::now();
            let deadline = self.began.get_or_insert(job.began(now)).plus(*self.limit);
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
            Step::Rejected(node) => self.reject(node)?,
            Step::Abandoned(job) => {
                self.request.ticket().keep_turn();
                self.hands.work().abandoned = Some(job);
                None
            }
            Step::Pending(_) | Step::Failed(..) => unreachable!("a check has ended"),
        }))
    }

    #[cold]
    fn reject(&mut self, node: Node<M>) -> Result<Option<Begun<M>>, Error<M>> {
        self.request.ticket().keep_turn();
        self.request.reject(node);
        // Many checks that each fail within a tick must not add up to more than the limit.
        let now = Moment::now();
        let is_late = now.since(*self.began.get_or_insert(now)) > *self.limit;
        if is_late { Err(self.last_error()) } else { Ok(None) }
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
            Poll::Ready(Ok(Grant::Object(node))) if self.hands.work.is_none() => {
                Some(Found::Unchecked(node))
            }
            Poll::Pending if self.hands.work.is_none() && !shared.backlog.has_parked() => None,
            grant => self.work(grant, waker)?,
        };
        match found {
            Some(Found::Unchecked(node)) => return Poll::Ready(Ok(Job::check(node))),
            Some(Found::Sound(node)) => return Poll::Ready(Ok(Begun::Passed(node))),
            None => {}
        }
        let is_connecting = self.hands.work.as_ref().is_some_and(|work| work.has_own_connect());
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
                Poll::Ready(Grant::Object(node)) => {
                    return Ok(Some(self.stand_down(Found::Unchecked(node))));
                }
                Poll::Ready(Grant::Permit(permit)) => {
                    upkeep::spawn_run(shared);
                    work.accept(permit);
                }
                Poll::Pending => {}
            }
            // One with no place looks again once it is in the queue, or it could miss a job that is parked.
            let may_work = !has_place && (work.is_busy() || self.request.ticket().is_first());
            if may_work && let Some(found) = work.advance(shared, waker).transpose() {
                self.request.ticket().withdraw();
                return Ok(Some(self.stand_down(found?)));
            }
            has_place = work.has_place();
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
        let Some(began) = self.began.filter(|_| *self.limit != Duration::MAX) else { return false };
        // The queue's timer is right only for a take that has relied on it since it began.
        let has_alarm = self.hands.work.as_ref().is_some_and(|work| work.alarm.is_some());
        let book = || shared.queue_timer.is_booked() || shared.queue_timer.book(*self.limit);
        if self.began != queued_at || has_alarm || !book() {
            let alarm = self.hands.work().alarm.get_or_insert_with(|| Alarm::new(&shared.alarms));
            alarm.reset();
            alarm.set(waker, began.plus(*self.limit));
        }
        *self.limit <= if is_new { Duration::ZERO } else { began.elapsed() }
    }

    fn last_error(&mut self) -> Error<M> {
        self.hands.work.as_mut().and_then(|work| work.take_error()).unwrap_or(TakeError::TimedOut)
    }
}

impl<M: Manager> Hands<'_, M> {
    fn work(&mut self) -> &mut Work<M> {
        self.work.get_or_insert_with(Work::new)
    }

    #[inline]
    fn park_work(&mut self) {
        self.work.iter_mut().for_each(|work| work.park(self.shared));
    }

    #[inline]
    fn pass_nudge_on(&self) {
        if self.shared.backlog.has_parked() {
            self.shared.backlog.nudge(self.shared);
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
