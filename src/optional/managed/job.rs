//! A connect or a check that no take owns. What it yields is an ordinary idle object.

use super::alarm::Alarm;
use super::check::{Check, Checked, Node};
use super::connect::{Connect, Connected};
use crate::engine::core::Destination;
use std::task::Waker;

pub(super) enum Job {
    Connect(Connect),
    Check(Box<Check>),
}

/// What has come of polling a job.
pub(super) enum Polled {
    Pending(Job),
    /// It has added an object to the pool.
    Made,
    Ended,
}

impl Job {
    pub(super) fn poll(self, waker: &Waker) -> Polled {
        match self {
            Self::Connect(connect) => match connect.poll(waker) {
                Connected::Pending(connect) => Polled::Pending(Self::Connect(connect)),
                Connected::Made(node) => {
                    make_idle(node);
                    Polled::Made
                }
                Connected::Failed(..) => Polled::Ended,
            },
            Self::Check(check) => match check.poll() {
                Checked::Pending(mut check) => {
                    check.listen(waker);
                    Polled::Pending(Self::Check(check))
                }
                Checked::Passed(node) => {
                    make_idle(node);
                    Polled::Ended
                }
                Checked::Failed(_) => Polled::Ended,
            },
        }
    }

    /// Ends a job that has reached its limit. That is no failure if it has had an answer, and only lacked a poll.
    pub(super) fn time_out(self) {
        match self {
            job if job.alarm().has_rung() => drop(job),
            Self::Connect(connect) => drop(connect.time_out()),
            Self::Check(check) => drop(check.time_out()),
        }
    }

    pub(super) fn alarm(&self) -> &Alarm {
        match self {
            Self::Connect(connect) => connect.alarm(),
            Self::Check(check) => check.alarm(),
        }
    }

    pub(super) fn is_wanted(&self) -> bool {
        match self {
            Self::Connect(connect) => connect.is_wanted(),
            Self::Check(check) => check.is_wanted(),
        }
    }
}

/// Gives the object to the oldest waiter, or else to the depot, where every thread finds it.
pub(super) fn make_idle(node: Node) {
    let node = node.into_untyped();
    let core = node.permit().core().clone();
    core.store_or_destroy(node, Destination::Depot);
}
