//! One call of the manager's `create`, with the place that it will fill.
//!
//! Like a check, it is a value that a take can leave to the background, and is polled with its own alarm's waker.
//! To drop it ends the call and frees the place.

use super::alarm::Alarm;
use super::check::{self, CheckFuture, Node, Slot};
use super::pacer::{Attempt, Outcome};
use super::supplier::{AnyError, Error, Supplier};
use crate::common::error::TakeError;
use crate::engine::core::Permit;
use crate::engine::erased::Erased;
use crate::engine::object::{Origin, Permit as _};
use crate::typed::TypedCore;
use crate::upkeep::Moment;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

/// What a connect yields.
pub(super) struct Made {
    pub(super) object: Erased,
    pub(super) check_future: Box<dyn CheckFuture>,
}

type Creating = Pin<Box<dyn Future<Output = Result<Made, AnyError>> + Send>>;
pub(super) type Create = Box<dyn Fn() -> Creating + Send + Sync>;

/// What it takes to begin a connect, and to put its object into the pool.
pub(super) struct Factory {
    create: Create,
    core: TypedCore<Slot>,
    supplier: Arc<Supplier>,
}

impl Factory {
    /// # Safety
    ///
    /// `create`, the core's hooks and the supplier's `on_create_error` are all for one manager.
    pub(super) unsafe fn new(
        create: Create,
        core: TypedCore<Slot>,
        supplier: Arc<Supplier>,
    ) -> Self {
        Self { create, core, supplier }
    }

    pub(super) fn core(&self) -> &TypedCore<Slot> {
        &self.core
    }

    pub(super) fn supplier(&self) -> &Arc<Supplier> {
        &self.supplier
    }
}

// In this order, so that the server has lost the connection, and any pause has begun, before the place is free.
pub(super) struct Connect {
    future: Creating,
    attempt: Attempt,
    place: Permit,
    alarm: Alarm,
    factory: Arc<Factory>,
    generation: u64,
}

/// What has come of polling a connect.
pub(super) enum Connected {
    Made(Node),
    Pending(Connect),
    /// There is no error if the pool has closed, or has retired the connect.
    Failed(Permit, Option<Error>),
}

impl Connect {
    /// The manager is called at the first poll.
    pub(super) fn new(factory: &Arc<Factory>, place: Permit, attempt: Attempt) -> Self {
        Self {
            future: (factory.create)(),
            attempt,
            place,
            alarm: Alarm::new(&factory.supplier.alarms),
            factory: Arc::clone(factory),
            generation: factory.supplier.generation(),
        }
    }

    /// Polls the call, and ends it if it has reached `create_timeout`. If it is pending, the task is woken when it
    /// needs a poll, but the caller must see to a poll at `limit`. A panic drops the connect.
    pub(super) fn poll(mut self, waker: &Waker) -> Connected {
        self.alarm.reset();
        if !self.is_wanted() {
            return Connected::Failed(self.end(), None);
        }
        match self.future.as_mut().poll(&mut Context::from_waker(self.alarm.waker())) {
            Poll::Ready(Ok(made)) => self.succeed(made),
            Poll::Ready(Err(error)) => self.fail(TakeError::Create(error)),
            Poll::Pending if self.limit().is_some_and(Moment::has_come) => self.time_out(),
            Poll::Pending => {
                self.alarm.listen(waker);
                Connected::Pending(self)
            }
        }
    }

    fn succeed(self, made: Made) -> Connected {
        let is_wanted = self.is_wanted();
        let Factory { core, supplier, .. } = &*self.factory;
        // SAFETY: a factory's parts are all for one manager.
        let slot =
            unsafe { Slot::new(made.object, made.check_future, core, supplier, self.generation) };
        let node = core.give_type(core.create(self.place, slot, Origin::Created));
        drop(self.future);
        self.attempt.end(Outcome::Success);
        if is_wanted {
            Connected::Made(node)
        } else {
            Connected::Failed(check::destroy(node), None)
        }
    }

    fn fail(self, mut error: Error) -> Connected {
        drop(self.future);
        self.attempt.end(Outcome::Failure);
        self.place.count(|counts| &counts.create_failures);
        if let Some(hook) = &self.factory.supplier.on_create_error {
            // SAFETY: a factory's parts are all for one manager.
            error = unsafe { hook.show(error) };
        }
        Connected::Failed(self.place, Some(error))
    }

    /// Ends a call that has hung, as a failure.
    pub(super) fn time_out(self) -> Connected {
        self.fail(TakeError::TimedOut)
    }

    fn end(self) -> Permit {
        drop(self.future);
        self.place
    }

    pub(super) fn began(&self) -> Moment {
        self.attempt.began()
    }

    /// `None` if it never comes.
    pub(super) fn limit(&self) -> Option<Moment> {
        self.began().plus(self.factory.supplier.settings.create_timeout)
    }

    pub(super) fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.generation == self.factory.supplier.generation() && !self.place.core().is_closed()
    }
}
