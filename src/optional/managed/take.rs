//! Taking from a managed pool.
//!
//! A take checks an idle object if there is one. Otherwise it connects if there is a place, and waits in the core's
//! queue meanwhile, since a return is often sooner than a login. It uses whichever object comes first, and leaves
//! its unfinished calls to the background. It never uses the result of another take's call without a check.
//!
//! A check that is slow may be on a connection that has gone silent, and the other idle ones have then likely gone
//! silent too. So the take keeps that check going, and becomes *wary*: it connects if it can, and turns to another
//! object only if there is no place or the connect is slow too.

use super::calls::typed_error;
use super::check::{Check, Checked, Node};
use super::deadline::Deadline;
use super::dialer::{Dialed, Dialer};
use super::guard::Managed;
use super::job::Job;
use super::manager::Manager;
use super::run::notice_runtime;
use super::shared::Shared;
use super::supplier::{Error, SLOW};
use crate::common::error::TakeError;
use crate::engine::core::Permit;
use crate::engine::core::request::Request;
use crate::engine::core::{Grant, Wants};
use crate::engine::wait::Caller;
use crate::upkeep::Moment;
use std::future::poll_fn;
use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// A take has at most this many checks under way. With more, each take from a server that is merely slow would
/// keep several connections from the others.
const MOST_CHECKS: usize = 2;

/// With `has_limit`, `wait_timeout` covers the whole take. The timer is for its wait alone.
///
/// This is the only part of the file that is compiled for each manager. A second future around it would make every
/// take slower.
///
/// # Safety
///
/// The pool is of that manager.
// Few values live across the await, since a task is as large as its largest future.
#[inline]
pub(super) async unsafe fn take<M: Manager>(
    shared: &Arc<Shared>,
    has_limit: bool,
    timer: impl Future,
    location: &'static Location<'static>,
) -> Result<Managed<M>, TakeError<M::Error>> {
    if shared.runtime.lacks_run() {
        notice_runtime(shared);
    }
    let mut first = None;
    if let Some(loan) = shared.core.take_warm() {
        match Check::begin(loan.into_node()) {
            // SAFETY: as the caller promises.
            Checked::Passed(node) => return Ok(unsafe { lend(shared, node, location) }),
            checked => first = Some(checked),
        }
    }
    let mut take = Take::new(shared, has_limit);
    let mut timer = pin!(timer);
    let poll = |context: &mut Context<'_>| {
        let poll = take.poll(first.take(), context.waker());
        // The timer never cuts short the take's own connect or check.
        let only_waits = poll.is_pending() && !take.has_own_call();
        if only_waits && timer.as_mut().poll(context).is_ready() {
            return Poll::Ready(Err(take.time_out()));
        }
        poll
    };
    let taken = poll_fn(poll).await;
    // SAFETY: as the caller promises.
    unsafe {
        match taken {
            Ok(node) => Ok(lend(take.shared, node, location)),
            Err(error) => Err(typed_error(error)),
        }
    }
}

/// # Safety
///
/// The node is of a `ManagedPool<M>`.
#[inline(always)]
unsafe fn lend<M: Manager>(
    shared: &Shared,
    mut node: Node,
    location: &'static Location<'static>,
) -> Managed<M> {
    if let Some(holders) = &shared.holders {
        node.holder = Some(holders.add(location));
    }
    // SAFETY: as the caller promises.
    unsafe { Managed::new(node) }
}

/// Each step of a take either ends it, with an object or an error, or lets it go on.
type Step<Next = ()> = ControlFlow<Result<Node, Error>, Next>;

struct Take<'a> {
    shared: &'a Arc<Shared>,
    request: Request<'a>,
    checks: [Option<Box<Check>>; MOST_CHECKS],
    /// Boxed, since most takes that wait need none.
    dialer: Option<Box<Dialer<'a>>>,
    deadline: Deadline<'a>,
    /// The pacer's count when it began.
    turnings_away: u64,
    is_wary: bool,
}

impl<'a> Take<'a> {
    #[inline]
    fn new(shared: &'a Arc<Shared>, has_limit: bool) -> Self {
        let limit = if has_limit { &shared.supplier.settings.wait_timeout } else { &Duration::MAX };
        Self {
            shared,
            request: Request::new(&shared.core, Wants::ObjectOrPermit),
            checks: [None, None],
            dialer: None,
            deadline: Deadline::new(limit),
            turnings_away: shared.pacer.turnings_away(),
            is_wary: false,
        }
    }

    /// `first` is what has come of checking an object from the thread's magazine.
    fn poll(&mut self, first: Option<Checked>, waker: &Waker) -> Poll<Result<Node, Error>> {
        let Break(result) = self.advance(first, waker) else { return Poll::Pending };
        self.request.ticket().withdraw();
        Poll::Ready(result)
    }

    #[inline]
    fn advance(&mut self, first: Option<Checked>, waker: &Waker) -> Step {
        // First, since that may yield an object and spare a connect.
        self.shared.background.tend_if_summoned();
        if let Some(checked) = first {
            self.follow_check(checked, waker)?;
        } else {
            for index in 0..MOST_CHECKS {
                if let Some(check) = self.checks[index].take() {
                    self.follow_check(check.poll(), waker)?;
                }
            }
        }
        // The usual case, for which all the rest would do nothing.
        if self.dialer.is_none() && self.has_brief_check() {
            return Continue(());
        }
        self.seek(waker)?;
        // Both follow its joining the queue, as `summons` and `pacer` explain. A connect may also give way to it.
        if self.shared.background.has_jobs() {
            self.shared.background.tend();
        }
        self.end_if_turned_away()?;
        if self.has_brief_check() { Continue(()) } else { self.watch_the_time(waker) }
    }

    /// Goes on from the poll of a check.
    #[inline]
    fn follow_check(&mut self, checked: Checked, waker: &Waker) -> Step {
        match checked {
            Checked::Passed(node) => Break(Ok(node)),
            Checked::Pending(check) => self.keep_check(check, waker),
            Checked::Failed(place) => self.replace_object(place, waker),
        }
    }

    /// Keeps a pending check, unless it has reached `check_timeout`.
    #[inline]
    fn keep_check(&mut self, mut check: Box<Check>, waker: &Waker) -> Step {
        check.listen(waker);
        if let Some(began) = check.began() {
            let age = began.elapsed();
            let has_hung = age >= self.shared.supplier.settings.check_timeout;
            if has_hung || age >= SLOW {
                self.is_wary = true;
                self.keep_turn();
            }
            if has_hung {
                self.give_up(check);
                return Continue(());
            }
        }
        let free = self.checks.iter_mut().find(|slot| slot.is_none());
        *free.expect("it gets an object only when it has room") = Some(check);
        Continue(())
    }

    #[cold]
    fn give_up(&mut self, check: Box<Check>) {
        let may_end = self.shared.background.allow_ending_a_check();
        if may_end {
            let place = check.time_out();
            self.dialer_or_new().accept(place);
        } else {
            self.shared.background.add(Job::Check(check));
        }
    }

    /// Follows a failed check: tries the other idle objects, and then keeps the last one's place for a connect.
    #[cold]
    fn replace_object(&mut self, mut place: Permit, waker: &Waker) -> Step {
        self.keep_turn();
        loop {
            // Many checks that each fail within a tick must not add up to more than the limit.
            if self.deadline.is_past() {
                return Break(Err(self.time_out()));
            }
            let next = if self.is_wary { None } else { self.shared.core.take_idle() };
            let Some(node) = next else {
                self.dialer_or_new().accept(place);
                return Continue(());
            };
            drop(place);
            match Check::begin(self.shared.core.give_type(node)) {
                Checked::Failed(next_place) => place = next_place,
                checked => return self.follow_check(checked, waker),
            }
        }
    }

    /// A take that got an object with no wait arrived before everyone in the queue. So if it must wait after all,
    /// it joins at the front.
    fn keep_turn(&mut self) {
        self.request.ticket().keep_turn();
    }

    /// Connects, and asks the core for an object or a place, until it can only wait.
    #[inline]
    fn seek(&mut self, waker: &Waker) -> Step {
        if self.is_queued() {
            self.ask(waker)?;
        }
        loop {
            // A place beyond a lowered cap is kept until the take is in the queue, so that no later take gets ahead.
            let may_dial = self.dialer.is_some() || self.is_wary;
            let _surplus = if may_dial { self.dial(waker)? } else { None };
            if !self.wants_another_object() {
                self.request.ticket().withdraw();
                return Continue(());
            }
            let wants = if self.has_place() { Wants::Object } else { Wants::ObjectOrPermit };
            self.request.want(wants);
            if !self.is_queued() {
                self.ask(waker)?;
            }
            if self.is_queued() {
                return Continue(());
            }
        }
    }

    /// Joins the queue, or collects what it has been served there.
    #[inline]
    fn ask(&mut self, waker: &Waker) -> Step {
        match self.request.poll(Caller::Task(waker)) {
            Poll::Pending => Continue(()),
            Poll::Ready(Err(error)) => Break(Err(error.widen())),
            Poll::Ready(Ok(Grant::Permit(place))) => {
                self.dialer_or_new().accept(place);
                Continue(())
            }
            Poll::Ready(Ok(Grant::Object(node))) => {
                if let Some(dialer) = &mut self.dialer {
                    dialer.release_unused_place();
                }
                self.follow_check(Check::begin(self.shared.core.give_type(node)), waker)
            }
        }
    }

    /// Polls its connect, or begins one. Gives a place that may not be filled.
    #[cold]
    fn dial(&mut self, waker: &Waker) -> Step<Option<Permit>> {
        self.end_if_turned_away()?;
        // The queue would give it an idle object first.
        if self.is_wary
            && !self.has_place()
            && let Some(place) = self.shared.core.reserve()
        {
            self.dialer_or_new().accept(place);
        }
        match self.dialer_or_new().poll(waker) {
            Dialed::Made(node) => Break(Ok(node)),
            Dialed::Refused(error) => Break(Err(error)),
            Dialed::Surplus(place) => Continue(Some(place)),
            Dialed::Pending => Continue(None),
        }
    }

    fn dialer_or_new(&mut self) -> &mut Dialer<'a> {
        let shared = self.shared;
        self.dialer.get_or_insert_with(|| {
            // An object may need the runtime in which it was made.
            notice_runtime(shared);
            Box::new(Dialer::new(shared))
        })
    }

    #[inline]
    fn wants_another_object(&self) -> bool {
        let is_patient =
            self.has_brief_check() || self.patience_ends().is_some_and(|at| !at.has_come());
        self.has_room_for_a_check() && !is_patient
    }

    #[inline]
    fn has_room_for_a_check(&self) -> bool {
        self.checks.iter().any(Option::is_none)
    }

    /// When the youngest call that it would rather wait for turns slow.
    #[inline]
    fn patience_ends(&self) -> Option<Moment> {
        let checks = self.checks.iter().flatten().filter_map(|check| check.began());
        let connect = if self.is_wary { self.connecting_since() } else { None };
        checks.chain(connect).max()?.plus(SLOW)
    }

    /// A brief check has yet to last a tick. It has the task woken within a tick, so no other time needs watching.
    #[inline]
    fn has_brief_check(&self) -> bool {
        self.checks.iter().flatten().any(|check| check.began().is_none())
    }

    #[inline]
    fn has_own_call(&self) -> bool {
        self.connecting_since().is_some() || self.checks.iter().any(Option::is_some)
    }

    #[inline]
    fn connecting_since(&self) -> Option<Moment> {
        self.dialer.as_ref()?.connecting_since()
    }

    #[inline]
    fn has_place(&self) -> bool {
        self.dialer.as_ref().is_some_and(|dialer| dialer.has_place())
    }

    #[inline]
    fn is_queued(&mut self) -> bool {
        self.request.ticket().queued_at().is_some()
    }

    #[inline]
    fn end_if_turned_away(&self) -> Step {
        let has_own_outcome = self.dialer.as_ref().is_some_and(|dialer| dialer.has_own_outcome());
        if !has_own_outcome && self.shared.pacer.has_turned_away(self.turnings_away) {
            return Break(Err(TakeError::Unavailable));
        }
        Continue(())
    }

    /// Ends a take that is late. Otherwise it has the task woken at the next time that matters.
    #[inline]
    fn watch_the_time(&mut self, waker: &Waker) -> Step {
        let queued_at = self.request.ticket().queued_at();
        if self.deadline.is_reached(queued_at) {
            return Break(Err(self.time_out()));
        }
        let only_queues = self.dialer.is_none() && !self.has_own_call();
        if only_queues {
            let will_be_woken = self.deadline.rely_on_queue(queued_at, &self.shared.queue_timer);
            if will_be_woken {
                return Continue(());
            }
        }
        let also = self.next_time_for_calls();
        self.deadline.set_alarm(also, &self.shared.supplier.alarms, waker);
        Continue(())
    }

    /// When one of its calls next turns slow or reaches its limit.
    #[cold]
    fn next_time_for_calls(&mut self) -> Option<Moment> {
        let check_timeout = self.shared.supplier.settings.check_timeout;
        let oldest_check = self.checks.iter().flatten().filter_map(|check| check.began()).min();
        let seeks_again_at = if self.is_queued() {
            None
        } else if self.has_room_for_a_check() {
            self.patience_ends()
        } else {
            // It cannot join the queue, so it has to look for a free place itself.
            Moment::now().plus(SLOW)
        };
        let times = [
            oldest_check.and_then(|began| began.plus(check_timeout)),
            self.dialer.as_ref().and_then(|dialer| dialer.poll_at()),
            seeks_again_at,
        ];
        times.into_iter().flatten().min()
    }

    /// Counts the take as timed out, and gives the error that says most about why.
    #[cold]
    fn time_out(&mut self) -> Error {
        self.request.ticket().time_out();
        match self.dialer.as_mut().and_then(|dialer| dialer.take_error()) {
            Some(own) => own,
            None if self.shared.pacer.is_failing() => TakeError::Unavailable,
            None => TakeError::TimedOut,
        }
    }
}

impl Drop for Take<'_> {
    fn drop(&mut self) {
        // First, so that each summons goes to a take that is staying.
        self.request.ticket().cancel();
        let background = &self.shared.background;
        if background.has_jobs() {
            background.summons.pass_on();
        }
        for check in self.checks.iter_mut().filter_map(Option::take) {
            background.add(Job::Check(check));
        }
    }
}
