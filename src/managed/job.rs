//! A connect or a check, as a value that any task can carry on.
//!
//! A job owns its place under the cap, and the manager's future. It begins as a connect, and then stays with
//! its object to run each check, so a check allocates nothing. Dropping it ends the call, and frees the place.
//!
//! The future is always polled with the waker of the job's alarm. So it never sees who is polling it, and the
//! pool can tell a job that hangs from one that only lacks someone to poll it.

use super::alarm::Alarm;
use super::backlog::Dial;
use super::manager::{History, Manager};
use super::shared::{Error, Node, Permit, Shared, Slot};
use crate::error::TakeError;
use crate::object::Permit as _;
use crate::sync::Relaxed;
use crate::upkeep::{HAS_TIMERS, Moment, earlier};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// An answer that has lain unread for this long says little about the connection now.
const STALE: Duration = Duration::from_secs(1);

pub(super) struct Job<M: Manager> {
    /// `None` once it has made its object.
    connect: Option<Connect<M>>,
    check: Box<dyn Check<M>>,
    alarm: Alarm,
    waker: Waker,
    shared: Arc<Shared<M>>,
    generation: u64,
    /// `None` until the present call has lasted long enough to be timed.
    began: Option<Moment>,
    /// Set from when it is parked until its next poll.
    parked_at: Option<Moment>,
    was_parked: bool,
    /// The present call has had an answer, and then no poll for `STALE`.
    was_neglected: bool,
}

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

// In this order, so that the server has lost the connection before anyone may open another.
struct Connect<M: Manager> {
    future: Boxed<Result<M::Object, M::Error>>,
    dial: Dial<M>,
    permit: Permit<M>,
}

/// What has come of the first poll of a check. It is the warm path's, and so fits in two registers.
pub(super) enum Begun<M: Manager> {
    Passed(Node<M>),
    Pending(Box<Job<M>>),
    Rejected(Node<M>),
}

/// What has come of polling a job.
pub(super) enum Step<M: Manager> {
    Pending(Box<Job<M>>),
    /// It has made this object, or found it sound. Drop the dial once the object is where it is going.
    Done {
        node: Node<M>,
        is_stale: bool,
        dial: Option<Dial<M>>,
    },
    /// The connect is over with no object. It has no error if it was ever parked, or is not wanted. The dial
    /// drops last, so that those whom it wakes find the place free.
    Failed(Permit<M>, Option<Error<M>>, Dial<M>),
    /// The object has failed its check, or is not wanted.
    Rejected(Node<M>),
    /// The check has not ended, and must. The job is only to be dropped.
    Abandoned(Box<Job<M>>),
}

impl<M: Manager> Job<M> {
    pub(super) fn connect(shared: &Arc<Shared<M>>, permit: Permit<M>, dial: Dial<M>) -> Box<Self> {
        let (alarm, owner) = (Alarm::new(&shared.alarms), Arc::clone(shared));
        let future = Box::pin(async move { owner.manager.create().await });
        Box::new(Self {
            connect: Some(Connect { future, dial, permit }),
            check: Box::new(Reused { future: Box::pin(None), begin: check }),
            waker: alarm.waker(),
            alarm,
            shared: Arc::clone(shared),
            generation: shared.generation(),
            began: None,
            parked_at: None,
            was_parked: false,
            was_neglected: false,
        })
    }

    /// Begins a check, and polls it once. If it is pending, call `watch_first`.
    #[inline(always)]
    pub(super) fn check(mut node: Node<M>) -> Begun<M> {
        let mut job = node.value.job().take().expect("an idle object has its job");
        if !job.is_wanted() {
            return Begun::Rejected(node);
        }
        match job.check.begin(node, &mut Context::from_waker(&job.waker)) {
            Poll::Ready((node, is_sound)) => {
                job.stow(node, is_sound).map_or_else(Begun::Rejected, Begun::Passed)
            }
            Poll::Pending => {
                job.began = None;
                Begun::Pending(job)
            }
        }
    }

    /// Ends a call, and puts the job into its object. The error is an object that must be destroyed.
    #[inline(always)]
    fn stow(self: Box<Self>, mut node: Node<M>, is_sound: bool) -> Result<Node<M>, Node<M>> {
        if !is_sound {
            node.permit().count(|counts| &counts.check_failures);
        }
        let is_usable = is_sound && self.is_wanted();
        *node.value.job() = Some(self);
        if is_usable { Ok(node) } else { Err(node) }
    }

    /// Polls the call. If it is still pending, `watch` it. A panic drops the job.
    pub(super) fn poll(mut self: Box<Self>) -> Step<M> {
        let has_stood = self.parked_at.take().is_some_and(|at| HAS_TIMERS && at.elapsed() >= STALE);
        self.was_neglected |= self.alarm.reset() && has_stood;
        if !self.is_wanted() {
            return self.give_up(false);
        }
        let context = &mut Context::from_waker(&self.waker);
        let Some(connect) = &mut self.connect else {
            return match self.check.poll(context) {
                Poll::Ready((node, is_sound)) => {
                    let is_stale = mem::take(&mut self.was_neglected);
                    let done = |node| Step::Done { node, is_stale, dial: None };
                    self.stow(node, is_sound).map_or_else(Step::Rejected, done)
                }
                Poll::Pending => Step::Pending(self),
            };
        };
        // A panic is paced like any other failure.
        connect.dial.has_succeeded = Some(false);
        let Poll::Ready(made) = connect.future.as_mut().poll(context) else {
            connect.dial.has_succeeded = None;
            return Step::Pending(self);
        };
        self.end_connect(made.map_err(TakeError::Create))
    }

    /// `poll`, and then `watch`.
    pub(super) fn attend(self: Box<Self>, waker: &Waker) -> Step<M> {
        match self.poll() {
            Step::Pending(job) => job.watch(waker, Moment::now(), None),
            ended => ended,
        }
    }

    fn end_connect(mut self: Box<Self>, made: Result<M::Object, Error<M>>) -> Step<M> {
        let Connect { future, mut dial, permit } = self.connect.take().expect("it is a connect");
        drop(future);
        let object = match made {
            Ok(object) => object,
            Err(error) => {
                dial.has_succeeded = Some(false);
                permit.count(|counts| &counts.create_failures);
                self.shared.on_create_error.as_ref().inspect(|hook| hook(&error));
                let is_own = !self.was_parked && self.is_wanted();
                return Step::Failed(permit, Some(error).filter(|_| is_own), dial);
            }
        };
        dial.has_succeeded = Some(true);
        let (shared, generation) = (Arc::clone(&self.shared), self.generation);
        let (history, job) = (History::new(), Mutex::new(None));
        let node = permit.create(Slot { object, shared, generation, history, holder: None, job });
        let is_stale = mem::take(&mut self.was_neglected);
        match self.stow(node, true) {
            Ok(node) => Step::Done { node, is_stale, dial: Some(dial) },
            Err(node) => Step::Failed(node.destroy_for_permit(None), None, dial),
        }
    }

    /// Follows a poll that was pending. It ends a call that is past its limit. Otherwise it has the
    /// task woken when the job needs a poll, or at `also` if that comes first.
    pub(super) fn watch(
        mut self: Box<Self>,
        waker: &Waker,
        now: Moment,
        also: Option<Moment>,
    ) -> Step<M> {
        self.began(now);
        let limit = self.limit();
        if limit.is_some_and(|limit| limit <= now) {
            let has_hung = !self.was_neglected;
            return self.give_up(has_hung);
        }
        self.alarm.set(waker, earlier(limit, also));
        Step::Pending(self)
    }

    /// Like `watch`, after a check's first poll. Most checks end at their second, so this leaves the clock to
    /// the timer thread: if the check lasts a tick, that thread notes the time, and wakes the task.
    #[inline]
    pub(super) fn watch_first(&self, waker: &Waker) {
        match self.shared.tick {
            Some(tick) => self.alarm.set_soon(waker, tick),
            None => self.alarm.set(waker, None),
        }
    }

    /// When the present call began, to within a tick.
    pub(super) fn began(&mut self, now: Moment) -> Moment {
        *self.began.get_or_insert_with(|| self.alarm.came_at().unwrap_or(now))
    }

    /// Prepares it to stand with no one polling it. The waker is woken when it needs a poll.
    pub(super) fn park(&mut self, waker: &Waker) {
        let now = Moment::now();
        self.began(now);
        self.parked_at.get_or_insert(now);
        self.was_parked = true;
        self.alarm.try_set(waker, self.limit());
    }

    pub(super) fn needs_poll(&self, now: Moment) -> bool {
        self.alarm.has_rung() || self.limit().is_some_and(|limit| limit <= now)
    }

    /// When a sweep may end a parked job. One that has had an answer is as good as an idle object.
    pub(super) fn expires_at(&self) -> Option<Moment> {
        let limit = self.limit()?;
        if self.alarm.has_rung() {
            return Some(self.parked_at?.plus(self.shared.settings.expiry.timeout()?)?.max(limit));
        }
        Some(limit)
    }

    /// Ends it with no poll, which could need a runtime.
    pub(super) fn expire(self: Box<Self>) {
        let has_hung = !self.alarm.has_rung();
        drop(self.give_up(has_hung));
    }

    /// Ends an unfinished call.
    fn give_up(mut self: Box<Self>, is_failure: bool) -> Step<M> {
        if is_failure && self.connect.is_some() {
            return self.end_connect(Err(TakeError::TimedOut));
        }
        let failures = &self.shared.core.objects().counts.check_failures;
        failures.fetch_add(u64::from(is_failure), Relaxed);
        match self.connect.take() {
            Some(Connect { future, dial, permit }) => {
                drop(future);
                Step::Failed(permit, None, dial)
            }
            None => Step::Abandoned(self),
        }
    }

    /// `None` if it never comes, or the call has not begun.
    fn limit(&self) -> Option<Moment> {
        let settings = &self.shared.settings;
        let limit =
            if self.is_connect() { settings.create_timeout } else { settings.check_timeout };
        self.began?.plus(limit)
    }

    #[inline]
    pub(super) fn is_wanted(&self) -> bool {
        self.shared.wants(self.generation)
    }

    pub(super) fn is_connect(&self) -> bool {
        self.connect.is_some()
    }

    pub(super) fn dial(&mut self) -> Option<&mut Dial<M>> {
        self.connect.as_mut().map(|connect| &mut connect.dial)
    }
}

/// Room for one `check` after another. The trait hides the type of its future, which has no name.
trait Check<M: Manager>: Send {
    fn begin(&mut self, node: Node<M>, context: &mut Context<'_>) -> Poll<(Node<M>, bool)>;
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<(Node<M>, bool)>;
}

struct Reused<F, B> {
    future: Pin<Box<Option<F>>>,
    begin: B,
}

impl<M: Manager, F, B> Check<M> for Reused<F, B>
where
    F: Future<Output = (Node<M>, bool)> + Send,
    B: Fn(Node<M>) -> F + Send,
{
    fn begin(&mut self, node: Node<M>, context: &mut Context<'_>) -> Poll<(Node<M>, bool)> {
        self.future.set(Some((self.begin)(node)));
        self.poll(context)
    }

    #[inline]
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<(Node<M>, bool)> {
        self.future.as_mut().as_pin_mut().expect("a check has begun").poll(context)
    }
}

async fn check<M: Manager>(mut node: Node<M>) -> (Node<M>, bool) {
    let Slot { object, shared, history, .. } = &mut node.value;
    let is_sound = shared.manager.check_with_history(object, history).await;
    (node, is_sound)
}
