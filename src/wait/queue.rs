//! The takes that wait, and whose turn it is. Its owner keeps it under a lock.
//!
//! Waiters are kept in ordered maps. So one can leave, or come back to its old place, in a few steps
//! however many there are, and memory follows their number.

use super::caller::Wake;
use crate::stats::Stats;
use crate::steps::step;
use crate::sync::MODEL;
use crate::unwind::Deferred;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{iter, mem};

/// How long a waiter can be overtaken by default. It is Go's figure: long enough for many hand-overs,
/// and short next to the time that a busy system leaves a thread waiting for a core.
const PATIENCE: Duration = Duration::from_millis(1);

/// Where a take stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    line: u8,
    /// Its order of arrival, over all lines.
    turn: i64,
}

/// A waiter asks for an `A`, and is given a `G`.
struct Waiter<A, G> {
    ask: A,
    since: Instant,
    /// `None` once it has been woken.
    wake: Option<Wake>,
    grant: Option<G>,
}

pub(crate) struct Queue<A, G> {
    waiting: BTreeMap<Place, Box<Waiter<A, G>>>,
    /// Those that have yet to collect their grant.
    served: BTreeMap<Place, Box<Waiter<A, G>>>,
    woken: Woken,
    /// The user's setting, which applies to every kind of take.
    overtaking: Option<Duration>,
    waits: u64,
    wait_time: Duration,
    timeouts: u64,
}

pub(super) enum Collected<G> {
    NotYet,
    Grant(G),
    Dismissed,
}

impl<A: Copy, G> Queue<A, G> {
    pub(crate) fn new(overtaking: Option<Duration>) -> Self {
        let (waiting, served, woken, waits, wait_time, timeouts) = Default::default();
        Self { waiting, served, woken, overtaking, waits, wait_time, timeouts }
    }

    /// Whether no one waits to be served.
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The fields that are about waiting.
    pub(crate) fn stats(&self) -> Stats {
        let Self { waits, wait_time, timeouts, .. } = *self;
        Stats { waiting: self.waiting.len(), waits, wait_time, timeouts, ..Stats::default() }
    }

    fn first_from(&self, line: u8) -> Option<(Place, A)> {
        step();
        let (&place, waiter) = self.waiting.range(Place { line, turn: i64::MIN }..).next()?;
        Some((place, waiter.ask))
    }

    pub(crate) fn oldest_in(&self, line: u8) -> Option<Place> {
        self.first_from(line).map(|(place, _)| place).filter(|place| place.line == line)
    }

    /// The oldest waiter of all, and what it asks for.
    pub(crate) fn oldest(&self) -> Option<(Place, A)> {
        let next_line = |(place, _): &(Place, A)| self.first_from(place.line + 1);
        iter::successors(self.first_from(0), next_line).min_by_key(|(place, _)| place.turn)
    }

    /// A place at the back, or at the front.
    pub(super) fn new_place(&mut self, line: u8, is_ahead: bool) -> Place {
        self.waits += 1;
        Place { line, turn: if is_ahead { -1 } else { 1 } * self.waits as i64 }
    }

    pub(super) fn add(&mut self, place: Place, ask: A, wake: Wake, since: Instant) {
        step();
        self.waiting.insert(place, Box::new(Waiter { ask, since, wake: Some(wake), grant: None }));
    }

    /// The place is that of a waiter. Wake it through `take_woken`.
    pub(crate) fn serve(&mut self, place: Place, grant: G) {
        let mut waiter = self.waiting.remove(&place).expect("the place is a waiter's");
        waiter.grant = Some(grant);
        self.woken.add(waiter.wake.take());
        self.served.insert(place, waiter);
    }

    /// Ends every wait, and gives what had yet to be collected. Wake the waiters through `take_woken`.
    pub(crate) fn dismiss_all(&mut self) -> Vec<G> {
        let all = [&mut self.served, &mut self.waiting].map(mem::take).into_iter().flatten();
        let dismiss = |(_, waiter): (_, Box<Waiter<A, G>>)| {
            self.woken.add(waiter.wake);
            waiter.grant
        };
        all.filter_map(dismiss).collect()
    }

    /// Takes back the uncollected grants that `which` picks. Their waiters get their old places again.
    pub(crate) fn take_back_all(&mut self, which: impl Fn(&G) -> bool) -> Vec<G> {
        let mut grants = Vec::new();
        for (place, mut waiter) in mem::take(&mut self.served) {
            step();
            grants.extend(waiter.grant.take_if(|grant| which(grant)));
            let list = if waiter.grant.is_some() { &mut self.served } else { &mut self.waiting };
            list.insert(place, waiter);
        }
        grants
    }

    #[inline]
    pub(crate) fn take_woken(&mut self) -> Woken {
        mem::take(&mut self.woken)
    }

    /// For how long a take may overtake, if at all. A model must not depend on the clock.
    pub(super) fn patience(&self, would_sleep: bool) -> Option<Duration> {
        let default = (would_sleep && !MODEL).then_some(PATIENCE);
        self.overtaking.or(default).filter(|patience| !patience.is_zero())
    }

    /// Takes back what the youngest served waiter has yet to collect, if it `will_do` and no one who is
    /// passed has run out of patience. That waiter is then first in its line again.
    pub(super) fn overtake(
        &mut self,
        patience: Duration,
        will_do: impl Fn(&G) -> bool,
    ) -> Option<G> {
        self.served.last_key_value()?;
        let oldest = self.oldest().map(|(place, _)| self.waiting[&place].since);
        let mut youngest = self.served.last_entry()?;
        let Waiter { since, grant, .. } = &mut **youngest.get_mut();
        let since = oldest.map_or(*since, |oldest| oldest.min(*since));
        let grant = grant.take_if(|grant| will_do(grant) && since.elapsed() < patience)?;
        let (place, waiter) = youngest.remove_entry();
        self.waiting.insert(place, waiter);
        Some(grant)
    }

    /// If the take must go on waiting, this swaps `wake` with its old one.
    pub(super) fn collect(
        &mut self,
        place: Place,
        wake: &mut Option<Wake>,
        waited: Duration,
    ) -> Collected<G> {
        let grant = self.served.remove(&place).and_then(|waiter| waiter.grant);
        if grant.is_none()
            && let Some(waiter) = self.waiting.get_mut(&place)
        {
            mem::swap(&mut waiter.wake, wake);
            return Collected::NotYet;
        }
        self.wait_time = self.wait_time.saturating_add(waited);
        grant.map_or(Collected::Dismissed, Collected::Grant)
    }

    /// Removes a take that gives up, and gives what it had.
    pub(super) fn cancel(&mut self, place: Place, waited: Duration) -> (Option<Wake>, Option<G>) {
        self.wait_time = self.wait_time.saturating_add(waited);
        let waiter = self.waiting.remove(&place).or_else(|| self.served.remove(&place));
        self.timeouts += u64::from(waiter.is_some());
        waiter.map_or((None, None), |waiter| (waiter.wake, waiter.grant))
    }
}

/// Those to wake once the lock has been released, since a waker is user code. One needs no allocation.
#[derive(Default)]
#[must_use]
pub(crate) struct Woken(Option<Wake>, Vec<Wake>);

impl Woken {
    fn add(&mut self, wake: Option<Wake>) {
        match self.0 {
            None => self.0 = wake,
            Some(_) => self.1.extend(wake),
        }
    }

    /// Wakes them all, even if one panics.
    #[inline]
    pub(crate) fn wake(self, panics: &mut Deferred) {
        self.0.into_iter().chain(self.1).for_each(|wake| _ = panics.run(|| wake.wake()));
    }
}
