//! A take's tries to fill a place with a new object: one connect after another, as the pacer allows.

use super::alarm::Alarm;
use super::check::Node;
use super::connect::{Connect, Connected};
use super::job::Job;
use super::pacer::Outlook;
use super::shared::Shared;
use super::supplier::{Error, SLOW};
use crate::engine::core::Permit;
use crate::upkeep::{HAS_TIMERS, Moment};
use std::task::Waker;
use std::time::Duration;

/// Dropping it leaves its connect to the background.
pub(super) struct Dialer<'a> {
    shared: &'a Shared,
    stage: Stage,
    /// From its last connect that failed.
    error: Option<Error>,
}

enum Stage {
    NoPlace,
    /// It connects as soon as any pause allows. The alarm is its turn among those who wait for that.
    Ready(Permit, Option<Alarm>),
    Connecting(Connect),
    /// In a pool that has never connected, it waits here to see whether another connect succeeds. A server at its
    /// limit refuses one login sooner than it completes the others.
    Failed(Permit, Failure),
}

struct Failure {
    at: Moment,
    /// The pacer's count at that time.
    turnings_away: u64,
    news: Option<Alarm>,
}

/// What has come of polling a dialer.
pub(super) enum Dialed {
    Made(Node),
    Pending,
    /// The pool has shrunk or closed, so this place may not be filled.
    Surplus(Permit),
    /// The take must fail with this.
    Refused(Error),
}

impl<'a> Dialer<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, stage: Stage::NoPlace, error: None }
    }

    /// Keeps the place, unless it has one.
    pub(super) fn accept(&mut self, place: Permit) {
        if !self.has_place() {
            self.stage = Stage::Ready(place, None);
        }
    }

    /// Frees a place in which no connect has begun.
    pub(super) fn release_unused_place(&mut self) {
        if self.connecting_since().is_none() {
            self.stage = Stage::NoPlace;
        }
    }

    /// Goes through its stages until it has to wait. The caller must see to a poll at `poll_at`.
    pub(super) fn poll(&mut self, waker: &Waker) -> Dialed {
        let Shared { core, pacer, factory, .. } = self.shared;
        loop {
            // The stage is out during each step, so that a panic drops it.
            match std::mem::replace(&mut self.stage, Stage::NoPlace) {
                Stage::NoPlace => return Dialed::Pending,
                Stage::Ready(place, _) if core.is_over_limit() => {
                    return Dialed::Surplus(place);
                }
                Stage::Ready(place, mut turn) => {
                    let Some(attempt) = pacer.start(&mut turn, waker) else {
                        self.stage = Stage::Ready(place, turn);
                        return Dialed::Pending;
                    };
                    self.stage = Stage::Connecting(Connect::new(factory, place, attempt));
                }
                Stage::Connecting(connect) => match connect.poll(waker) {
                    Connected::Made(node) => return Dialed::Made(node),
                    Connected::Pending(connect) => {
                        self.stage = Stage::Connecting(connect);
                        return Dialed::Pending;
                    }
                    Connected::Failed(place, None) => self.stage = Stage::Ready(place, None),
                    Connected::Failed(place, Some(error)) => {
                        self.error = Some(error);
                        let (at, turnings_away) = (Moment::now(), pacer.turnings_away());
                        self.stage =
                            Stage::Failed(place, Failure { at, turnings_away, news: None });
                    }
                },
                Stage::Failed(place, failure) => return self.follow_failure(place, failure, waker),
            }
        }
    }

    /// With no timers, nothing could pace the next try or end a wait, so a failure always ends the take.
    fn follow_failure(&mut self, place: Permit, mut failure: Failure, waker: &Waker) -> Dialed {
        let Shared { core, pacer, .. } = self.shared;
        match pacer.outlook(&mut failure.news, waker) {
            Outlook::Retry if HAS_TIMERS => {
                // It tries at its next poll. After a slow failure the pause is over already, and the take would
                // otherwise never come to look at its limits.
                self.stage = Stage::Ready(place, None);
                waker.wake_by_ref();
                return Dialed::Pending;
            }
            Outlook::Hope if HAS_TIMERS && failure.at.elapsed() < SLOW => {
                self.stage = Stage::Failed(place, failure);
                return Dialed::Pending;
            }
            Outlook::Retry => {}
            Outlook::Hope | Outlook::Hopeless => {
                let has_turned_away = pacer.turn_away(failure.turnings_away);
                if has_turned_away {
                    core.wake_overdue(Duration::ZERO);
                }
            }
        }
        Dialed::Refused(self.error.take().expect("a connect has failed"))
    }

    /// When it needs a poll, even if nothing wakes it.
    pub(super) fn poll_at(&self) -> Option<Moment> {
        match &self.stage {
            Stage::NoPlace | Stage::Ready(..) => None,
            Stage::Connecting(connect) => connect.limit(),
            Stage::Failed(_, failure) => failure.at.plus(SLOW),
        }
    }

    pub(super) fn has_place(&self) -> bool {
        !matches!(self.stage, Stage::NoPlace)
    }

    /// Whether it is connecting, or has yet to say what its failure means.
    pub(super) fn has_own_outcome(&self) -> bool {
        matches!(self.stage, Stage::Connecting(_) | Stage::Failed(..))
    }

    pub(super) fn connecting_since(&self) -> Option<Moment> {
        if let Stage::Connecting(connect) = &self.stage { Some(connect.began()) } else { None }
    }

    pub(super) fn take_error(&mut self) -> Option<Error> {
        self.error.take()
    }
}

impl Drop for Dialer<'_> {
    fn drop(&mut self) {
        if let Stage::Connecting(connect) = std::mem::replace(&mut self.stage, Stage::NoPlace) {
            self.shared.background.add(Job::Connect(connect));
        }
    }
}
