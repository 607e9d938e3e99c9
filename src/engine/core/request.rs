//! A take that its thread's magazine could not serve: it gets a grant, checks it, and tries again if
//! that fails.
//!
//! Every such take has a ticket, and not only one that must wait. The ticket first tries the rest of the cache,
//! through `Core::find`, and then the ledger, through `Core::claim`. Only after those does it join the queue.

use super::{Core, Grant, Permit, Wants};
use crate::common::error::TakeError;
use crate::engine::wait::{self, Caller, Ticket};
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Duration;

/// Dropping it passes on whatever it has been given.
pub(crate) struct Request<'a> {
    core: &'a Core,
    wants: Wants,
    ticket: Ticket<'a, Core>,
    /// The permit of an object that has failed a check. The take keeps it for `replace`, so that no later take gets ahead.
    spare: Option<Permit>,
}

impl<'a> Request<'a> {
    #[inline]
    pub(crate) fn new(core: &'a Core, wants: Wants) -> Self {
        Self { core, wants, ticket: Ticket::new(core, wants), spare: None }
    }

    /// Runs the whole take. With no timeout, it does not wait at all.
    #[inline(never)]
    pub(crate) fn run(
        core: &Core,
        wants: Wants,
        timeout: Option<Duration>,
    ) -> Result<Grant, TakeError> {
        let mut request = Request::new(core, wants);
        match timeout {
            Some(timeout) => request.block(timeout),
            None => wait::try_now(|caller| request.poll(caller)),
        }
    }

    /// Runs the whole take, as a task.
    pub(crate) async fn run_async(core: &Core, wants: Wants) -> Result<Grant, TakeError> {
        let mut request = Request::new(core, wants);
        poll_fn(|context| request.poll(Caller::Task(context.waker()))).await
    }

    fn block(&mut self, timeout: Duration) -> Result<Grant, TakeError> {
        wait::block_on(timeout, |caller| {
            // The time that checks take counts too.
            if self.core.objects().validates() {
                caller.start_clock();
            }
            self.poll(caller)
        })
    }

    /// Changes what it can use. If that differs, it leaves the queue, but keeps its turn for the next poll.
    #[inline]
    pub(crate) fn want(&mut self, wants: Wants) {
        if self.wants != wants {
            self.wants = wants;
            self.ticket.ask_for(wants);
        }
    }

    #[inline]
    pub(crate) fn ticket(&mut self) -> &mut Ticket<'a, Core> {
        &mut self.ticket
    }

    /// Gives an object that has passed its checks, or a permit to make one.
    pub(crate) fn poll(&mut self, caller: Caller<'_>) -> Poll<Result<Grant, TakeError>> {
        loop {
            let grant = match self.spare.take() {
                Some(spare) => self.replace(spare, caller),
                None => self.ticket.poll(caller),
            };
            if grant.is_pending() {
                // This thread may be about to wait for objects that only it can reach.
                self.core.prepare_magazine();
            }
            match ready!(grant)? {
                Grant::Object(node) => match node.check_out() {
                    Ok(node) => return Poll::Ready(Ok(Grant::Object(node))),
                    Err(permit) => self.spare = Some(permit),
                },
                permit => return Poll::Ready(Ok(permit)),
            }
        }
    }

    /// Another idle object, or else the spare permit, or else a place near the front of the queue.
    fn replace(&mut self, spare: Permit, caller: Caller<'_>) -> Poll<Result<Grant, TakeError>> {
        let is_late = caller.is_late();
        let traded = if is_late { Err(spare) } else { spare.trade() };
        let spare = match traded {
            Ok(node) => return Poll::Ready(Ok(Grant::Object(node))),
            Err(spare) => spare,
        };
        if self.core.may_make(self.wants, self.ticket.has_waited()) {
            return Poll::Ready(Ok(Grant::Permit(spare)));
        }
        if is_late {
            return Poll::Ready(Err(TakeError::TimedOut));
        }
        // A place beyond a lowered cap is kept until the take is in the queue, so that no later take gets ahead. Any
        // other is freed first, or the take could have two.
        let mut surplus = None;
        if self.core.is_over_limit() {
            surplus = Some(spare);
        } else {
            drop(spare);
        }
        self.ticket.keep_turn();
        let grant = self.ticket.poll(caller);
        // This can run a waker, and so panic. Left to the end of the function, that would leak the grant.
        drop(surplus);
        grant
    }
}
