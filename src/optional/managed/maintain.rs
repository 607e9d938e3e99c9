//! One call of `maintain`. Its connects are its own, so that it can report their errors.

use super::alarm::Alarm;
use super::connect::{Connect, Connected};
use super::job::{Job, make_idle};
use super::orders::Order;
use super::run::notice_runtime;
use super::shared::Shared;
use super::supplier::Error;
use crate::common::error::TakeError;
use crate::upkeep::Clock;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

pub(super) async fn maintain(shared: &Arc<Shared>) -> Result<usize, Error> {
    let mut call = Maintain::new(shared);
    notice_runtime(shared);
    // Before the sweep, which would end a job whose answer had come in time.
    call.made = shared.background.tend();
    shared.sweep(Clock::System, usize::MAX);
    call.most = call.made + call.missing();
    poll_fn(|context| call.poll(context.waker())).await
}

struct Maintain<'a> {
    shared: &'a Shared,
    alarm: Alarm,
    /// Its place among those who wait for a pause to end.
    turn: Option<Alarm>,
    /// Oldest first.
    connects: VecDeque<(Connect, Order<'a>)>,
    made: usize,
    /// Set at the start, so that it does not chase takes.
    most: usize,
    error: Option<Error>,
}

impl<'a> Maintain<'a> {
    fn new(shared: &'a Shared) -> Self {
        shared.orders.maintain_begins();
        Self {
            shared,
            alarm: Alarm::new(&shared.background.summons.helpers),
            turn: None,
            connects: VecDeque::new(),
            made: 0,
            most: 0,
            error: None,
        }
    }

    fn poll(&mut self, waker: &Waker) -> Poll<Result<usize, Error>> {
        let shared = self.shared;
        self.alarm.reset();
        self.made += shared.background.tend();
        for _ in 0..self.connects.len() {
            let (connect, order) = self.connects.pop_front().expect("it was counted");
            self.poll_connect(connect, order, waker);
        }
        // Read first, or a connect could fail just after `begin_connects` had counted on it.
        let had_others = shared.background.connects() > 0;
        let is_paused = self.begin_connects(waker).is_pending();
        if !is_paused {
            self.turn = None;
        }

        if shared.core.is_closed() {
            return Poll::Ready(Err(TakeError::Closed));
        }
        let awaits_others = had_others && self.may_make_more() && self.missing() > 0;
        if self.connects.is_empty() && !is_paused && !awaits_others {
            return Poll::Ready(self.error.take().map_or(Ok(self.made), Err));
        }
        let limit = self.connects.front().and_then(|(oldest, _)| oldest.limit());
        self.alarm.listen_until(waker, limit);
        Poll::Pending
    }

    /// It is pending if a pause holds up the next one.
    fn begin_connects(&mut self, waker: &Waker) -> Poll<()> {
        let shared = self.shared;
        while self.may_make_more()
            && let Some((order, place)) = shared.order_one()
        {
            let Some(attempt) = shared.pacer.start(&mut self.turn, waker) else {
                return Poll::Pending;
            };
            self.poll_connect(Connect::new(&shared.factory, place, attempt), order, waker);
        }
        Poll::Ready(())
    }

    fn poll_connect(&mut self, connect: Connect, order: Order<'a>, waker: &Waker) {
        match connect.poll(waker) {
            Connected::Pending(connect) => self.connects.push_back((connect, order)),
            Connected::Made(node) => {
                make_idle(node);
                self.made += 1;
            }
            Connected::Failed(_, error) => self.error = self.error.take().or(error),
        }
    }

    fn may_make_more(&self) -> bool {
        self.error.is_none() && self.made + self.connects.len() < self.most
    }

    fn missing(&self) -> usize {
        self.shared.supplier.settings.min_idle.saturating_sub(self.shared.core.idle())
    }
}

impl Drop for Maintain<'_> {
    fn drop(&mut self) {
        for (connect, order) in self.connects.drain(..) {
            self.shared.background.add(Job::Connect(connect));
            drop(order);
        }
        self.shared.orders.maintain_ends();
    }
}
