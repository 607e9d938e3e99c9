//! A take's time limit, and how its task is woken for that.
//!
//! Most takes that wait only stand in the queue, where one timer serves them all. Any other gets an alarm of its own.

use super::alarm::{Alarm, Group};
use crate::upkeep::{Moment, Timer, earlier};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

// A reference and a box keep it small, since every take's future has one.
pub(super) struct Deadline<'a> {
    limit: &'a Duration,
    /// When the take began, to within a tick. `None` until it has had to read the clock.
    began: Option<Moment>,
    alarm: Option<Box<Alarm>>,
}

impl<'a> Deadline<'a> {
    #[inline]
    pub(super) fn new(limit: &'a Duration) -> Self {
        Self { limit, began: None, alarm: None }
    }

    /// For a take that would have to wait. Its time counts from the first call of this or `is_past`.
    /// `queued_at` is when it joined the queue, if it is there.
    #[inline]
    pub(super) fn is_reached(&mut self, queued_at: Option<Moment>) -> bool {
        // A take that has just joined the queue has read the clock there.
        let now = queued_at.filter(|_| self.began.is_none()).unwrap_or_else(Moment::now);
        self.age(now) >= *self.limit
    }

    /// For a take that could go on at once, which even a limit of zero allows the first time.
    pub(super) fn is_past(&mut self) -> bool {
        self.age(Moment::now()) > *self.limit
    }

    #[inline]
    fn age(&mut self, now: Moment) -> Duration {
        now.since(*self.began.get_or_insert(now))
    }

    /// Follows `is_reached`, and says whether the queue's timer will wake the take in time. That is so only if the
    /// take has relied on it since it began.
    #[inline]
    pub(super) fn rely_on_queue(&self, queued_at: Option<Moment>, timer: &Timer) -> bool {
        if queued_at != self.began || self.alarm.is_some() {
            return false;
        }
        if *self.limit == Duration::MAX || timer.is_booked() {
            return true;
        }
        timer.book(*self.limit)
    }

    /// Follows `is_reached`, and has the task woken at the deadline, or at `also` if that comes first.
    #[cold]
    pub(super) fn set_alarm(&mut self, also: Option<Moment>, group: &Arc<Group>, waker: &Waker) {
        let at = earlier(self.began.and_then(|began| began.plus(*self.limit)), also);
        if at.is_some() {
            let alarm = self.alarm.get_or_insert_with(|| Box::new(Alarm::new(group)));
            // It is only for the time. The queue and the calls' own alarms report all else, so no ring is missed.
            alarm.reset();
            alarm.listen_until(waker, at);
        }
    }
}
