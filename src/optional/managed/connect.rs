//! One call of the manager's `create`, with the place that it will fill.
//!
//! Like a check, it is a value that a take can leave to the background, and is polled with its own alarm's waker.
//! To drop it ends the call and frees the place.

use super::alarm::Alarm;
use super::check::{Node, Permit, Slot};
use super::manager::Manager;
use super::pacer::{Attempt, Outcome};
use super::supplier::{Error, Supplier};
use crate::common::error::TakeError;
use crate::raw::object::Permit as _;
use crate::upkeep::Moment;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

type Create<M> = dyn Future<Output = Result<<M as Manager>::Object, <M as Manager>::Error>> + Send;

// In this order, so that the server has lost the connection, and any pause has begun, before the place is free.
pub(super) struct Connect<M: Manager> {
    future: Pin<Box<Create<M>>>,
    attempt: Attempt,
    place: Permit<M>,
    alarm: Alarm,
    supplier: Arc<Supplier<M>>,
    generation: u64,
}

/// What has come of polling a connect.
pub(super) enum Connected<M: Manager> {
    Made(Node<M>),
    Pending(Connect<M>),
    /// There is no error if the pool has closed, or has retired the connect.
    Failed(Permit<M>, Option<Error<M>>),
}

impl<M: Manager> Connect<M> {
    /// The manager is called at the first poll.
    pub(super) fn new(supplier: &Arc<Supplier<M>>, place: Permit<M>, attempt: Attempt) -> Self {
        let owner = Arc::clone(supplier);
        Self {
            future: Box::pin(async move { owner.manager.create().await }),
            attempt,
            place,
            alarm: Alarm::new(&supplier.alarms),
            supplier: Arc::clone(supplier),
            generation: supplier.generation(),
        }
    }

    /// Polls the call, and ends it if it has reached `create_timeout`. If it is pending, the task is woken when it
    /// needs a poll, but the caller must see to a poll at `limit`. A panic drops the connect.
    pub(super) fn poll(mut self, waker: &Waker) -> Connected<M> {
        self.alarm.reset();
        if !self.is_wanted() {
            return Connected::Failed(self.end(), None);
        }
        match self.future.as_mut().poll(&mut Context::from_waker(self.alarm.waker())) {
            Poll::Ready(Ok(object)) => self.succeed(object),
            Poll::Ready(Err(error)) => self.fail(TakeError::Create(error)),
            Poll::Pending if self.limit().is_some_and(Moment::has_come) => self.time_out(),
            Poll::Pending => {
                self.alarm.listen(waker);
                Connected::Pending(self)
            }
        }
    }

    fn succeed(self, object: M::Object) -> Connected<M> {
        let is_wanted = self.is_wanted();
        let slot = Slot::new(object, self.place.core(), &self.supplier, self.generation);
        let node = self.place.create(slot);
        drop(self.future);
        self.attempt.end(Outcome::Success);
        if is_wanted {
            Connected::Made(node)
        } else {
            Connected::Failed(node.destroy_for_permit(None), None)
        }
    }

    fn fail(self, error: Error<M>) -> Connected<M> {
        drop(self.future);
        self.attempt.end(Outcome::Failure);
        self.place.count(|counts| &counts.create_failures);
        if let Some(hook) = &self.supplier.on_create_error {
            hook(&error);
        }
        Connected::Failed(self.place, Some(error))
    }

    /// Ends a call that has hung, as a failure.
    pub(super) fn time_out(self) -> Connected<M> {
        self.fail(TakeError::TimedOut)
    }

    fn end(self) -> Permit<M> {
        drop(self.future);
        self.place
    }

    pub(super) fn began(&self) -> Moment {
        self.attempt.began()
    }

    /// `None` if it never comes.
    pub(super) fn limit(&self) -> Option<Moment> {
        self.began().plus(self.supplier.settings.create_timeout)
    }

    pub(super) fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.generation == self.supplier.generation() && !self.place.core().is_closed()
    }
}
