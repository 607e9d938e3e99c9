//! A take that may have to wait.

use super::serving::Joined;
use super::waiters::{Stay, Turn};
use super::{Engine, Found, Need, Node, Permit, WANTED, Wake};
use crate::error::TakeError;
use crate::sync::{Arc, Sleeper};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub(crate) enum Deadline {
    /// The clock has not been read yet.
    After(Duration),
    At(Option<Instant>),
}

impl Deadline {
    /// Starts the clock, unless that has been done. Gives the deadline, if there is one.
    #[inline]
    pub(super) fn start(&mut self) -> Option<Instant> {
        let at = match *self {
            Self::After(Duration::MAX) => None,
            Self::After(timeout) => Instant::now().checked_add(timeout),
            Self::At(at) => at,
        };
        *self = Self::At(at);
        at
    }

    fn has_passed(self) -> bool {
        matches!(self, Self::At(Some(at)) if Instant::now() >= at)
    }

    /// Polls a take, and sleeps between polls, until it is ready or the deadline has passed.
    #[inline]
    pub(crate) fn block_on<R>(
        mut self,
        mut poll: impl FnMut(Self, &mut dyn FnMut() -> Option<Wake>) -> Poll<Result<R, TakeError>>,
    ) -> Result<R, TakeError> {
        // It is not made unless the take has to wait.
        let mut sleeper = None;
        let mut in_time = true;
        loop {
            let mut wake = || Some(Wake::Thread(sleeper.get_or_insert_with(Sleeper::new).clone()));
            match poll(self, &mut wake) {
                Poll::Ready(result) => return result,
                Poll::Pending if !in_time => return Err(TakeError::TimedOut),
                Poll::Pending => {}
            }
            in_time = sleeper.get_or_insert_with(Sleeper::new).sleep(self.start());
        }
    }
}

/// Dropping it passes on whatever it has been given.
pub(crate) struct Request<'a, T> {
    engine: &'a Arc<Engine<T>>,
    need: Need,
    pub(super) deadline: Deadline,
    /// Set while it is in the queue.
    stay: Option<Stay>,
    /// Set once it has had to wait.
    turn: Option<Turn>,
}

impl<'a, T> Request<'a, T> {
    pub(super) fn new(engine: &'a Arc<Engine<T>>, need: Need, deadline: Deadline) -> Self {
        Self { engine, need, deadline, stay: None, turn: None }
    }

    #[inline]
    pub(crate) fn untimed(engine: &'a Arc<Engine<T>>, need: Need) -> Self {
        Self::new(engine, need, Deadline::At(None))
    }

    /// Takes, waiting until the timer resolves.
    pub(crate) async fn find(
        &mut self,
        mut timer: Pin<&mut impl Future>,
    ) -> Result<Found<T>, TakeError> {
        if let Some(node) = self.engine.take_from_magazine() {
            return Ok(Found::Object(node));
        }
        poll_fn(|context| self.poll_task(context, timer.as_mut())).await
    }

    /// Destroys an object that has failed the caller's own check, and takes again. The object's
    /// capacity is kept until the take has something else or is in the queue, so it loses no turn.
    pub(crate) async fn replace(
        &mut self,
        failed: Node<T>,
        mut timer: Pin<&mut impl Future>,
    ) -> Result<Found<T>, TakeError> {
        let (engine, permit) = (self.engine, failed.vacate(None));
        if let Some(node) = engine.take_idle() {
            // It can run a waker. If that panics after the `return`, the object leaks.
            drop(permit);
            return Ok(Found::Object(node));
        }
        if engine.is_closed() {
            return Err(TakeError::Closed);
        }
        if engine.size.excess() == 0 {
            return Ok(Found::Capacity(permit));
        }
        // A pool that is shrinking makes nothing.
        let first = |now| engine.locked.lock().waiters.turn_before_all(now);
        self.turn.get_or_insert_with(|| first(Instant::now()));
        let mut permit = Some(permit);
        poll_fn(|context| (self.poll_task(context, timer.as_mut()), drop(permit.take())).0).await
    }

    fn poll_task(
        &mut self,
        context: &mut Context<'_>,
        timer: Pin<&mut impl Future>,
    ) -> Poll<Result<Found<T>, TakeError>> {
        match self.poll(|| Some(Wake::Task(context.waker().clone()))) {
            Poll::Pending => timer.poll(context).map(|_| Err(TakeError::TimedOut)),
            ready => ready,
        }
    }

    /// Gives an object with its checks run, or capacity. When it is pending, the request is in the
    /// queue if `wake` gave a way to wake it.
    pub(super) fn poll(
        &mut self,
        mut wake: impl FnMut() -> Option<Wake>,
    ) -> Poll<Result<Found<T>, TakeError>> {
        let engine = self.engine;
        loop {
            let joined = match self.stay {
                Some(_) => engine.collect(&mut self.stay, wake()),
                None => match self.find_unlocked() {
                    Some(found) => Joined::Served(found),
                    None => Engine::join(engine, self.need, &mut self.turn, &mut self.stay, wake()),
                },
            };
            let found = match joined {
                Joined::Waiting => return Poll::Pending,
                Joined::Closed => return Poll::Ready(Err(TakeError::Closed)),
                Joined::Served(found) => found,
            };
            let permit = match found {
                Found::Capacity(permit) => Some(permit),
                Found::Object(node) => match engine.revive(node) {
                    Ok(node) => return Poll::Ready(Ok(Found::Object(node))),
                    Err(permit) => Some(permit).filter(|_| self.replaces_failed_object()),
                },
            };
            // A pool that is shrinking makes nothing.
            if let Some(permit) = permit.filter(|_| engine.size.excess() == 0) {
                return Poll::Ready(Ok(Found::Capacity(permit)));
            }
            if self.deadline.has_passed() {
                return Poll::Ready(Err(TakeError::TimedOut));
            }
        }
    }

    fn find_unlocked(&self) -> Option<Found<T>> {
        let engine = self.engine;
        let may_reserve = || engine.signal() == 0 && engine.can_use_capacity(self.need, self.turn);
        let capacity = || may_reserve().then(|| Permit::reserve(engine))?;
        engine.take_unchecked().map(Found::Object).or_else(|| capacity().map(Found::Capacity))
    }

    /// Whether to make an object in the place of one that has failed its checks, rather than look
    /// for another. Doing so keeps this take ahead of later ones, and within its time.
    fn replaces_failed_object(&self) -> bool {
        self.engine.can_use_capacity(self.need, self.turn)
            && (self.turn.is_some() || self.engine.signal() == WANTED || self.deadline.has_passed())
    }
}

impl<T> Drop for Request<'_, T> {
    fn drop(&mut self) {
        if let Some(stay) = self.stay {
            self.engine.leave(stay);
        }
    }
}
