//! The takes that wait, and whose turn it is. Its owner keeps it under a lock.

use super::caller::Wake;
use crate::common::stats::Stats;
use crate::common::unwind::Deferred;
use crate::engine::line::Line;
use crate::sync::MODEL;
use crate::upkeep::{Moment, earlier};
use std::collections::BTreeMap;
use std::time::Duration;
use std::{iter, mem};

/// How long a waiter can be overtaken by default. It is Go's figure: long enough for many hand-overs,
/// and short next to the time that a busy system leaves a thread waiting for a core.
const PATIENCE: Duration = Duration::from_millis(1);

/// Takes that can use different things wait in different lines. A `Pool` has this many kinds. Lines
/// with higher numbers, such as a keyed pool's, exist only while they have a waiter.
const LINES: usize = 3;

/// A waiter that has been woken may not be polled soon, so `next_to_wake` goes on to the next. It looks at only this many,
/// to stay quick however long the line.
const FIRST_FEW: usize = 8;

/// Where a take stands. The earlier sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// Its order of arrival, over all lines. It is negative for a take that was served with no wait, and
    /// must wait after all. Among those, the latest comes first.
    turn: i64,
    line: usize,
}

impl Place {
    pub(super) fn in_line(self, line: usize) -> Self {
        Self { line, ..self }
    }
}

/// The first `LINES` are the *fixed* ones.
// In this order, so that a hand-over writes only the start.
#[repr(C)]
struct Lines<W> {
    len: usize,
    first: Line<i64, W>,
    /// The other fixed lines. They are made on first use, which keeps most pools small.
    rest: Box<[Line<i64, W>]>,
    others: BTreeMap<usize, Line<i64, W>>,
}

impl<W> Lines<W> {
    fn new() -> Self {
        Self { len: 0, first: Line::default(), rest: Box::default(), others: BTreeMap::new() }
    }

    fn fixed(&self) -> impl Iterator<Item = &Line<i64, W>> {
        iter::once(&self.first).chain(&self.rest)
    }

    fn fixed_mut(&mut self) -> impl Iterator<Item = &mut Line<i64, W>> {
        iter::once(&mut self.first).chain(&mut self.rest)
    }

    #[inline]
    fn get(&self, line: usize) -> Option<&Line<i64, W>> {
        match line {
            0 => Some(&self.first),
            1..LINES => self.rest.get(line - 1),
            _ => self.others.get(&line),
        }
    }

    #[inline]
    fn get_or_new(&mut self, line: usize) -> &mut Line<i64, W> {
        match line {
            0 => &mut self.first,
            1..LINES => {
                if self.rest.is_empty() {
                    self.rest = Box::new(<[Line<_, _>; LINES - 1]>::default());
                }
                &mut self.rest[line - 1]
            }
            _ => self.others.entry(line).or_default(),
        }
    }

    #[inline]
    fn get_mut(&mut self, line: usize) -> Option<&mut Line<i64, W>> {
        match line {
            0 => Some(&mut self.first),
            1..LINES => self.rest.get_mut(line - 1),
            _ => self.others.get_mut(&line),
        }
    }

    #[inline]
    fn insert(&mut self, Place { turn, line }: Place, waiter: W) {
        self.get_or_new(line).insert(turn, waiter);
        self.len += 1;
    }

    fn remove(&mut self, Place { turn, line: number }: Place) -> Option<W> {
        let line = self.get_mut(number)?;
        let waiter = line.remove(turn)?;
        if line.len() == 0 {
            self.others.remove(&number);
        }
        self.len -= 1;
        Some(waiter)
    }

    fn take_all(&mut self) -> impl Iterator<Item = W> + use<W> {
        let Self { first, rest, others, .. } = mem::replace(self, Self::new());
        let all = iter::once(first).chain(rest).chain(others.into_values());
        all.flat_map(|mut line| line.take_all()).map(|(_, waiter)| waiter)
    }
}

/// A waiter asks for an `A`.
struct Waiter<A> {
    ask: A,
    since: Moment,
    /// `None` once it has been woken.
    wake: Option<Wake>,
}

/// One that has been given a `G`, and has yet to collect it.
struct Served<A, G> {
    line: usize,
    ask: A,
    since: Moment,
    grant: G,
}

impl<A, G> Served<A, G> {
    /// Has it wait in its old place again. It has been woken already.
    fn take_back(self, turn: i64, waiting: &mut Lines<Waiter<A>>) -> G {
        let Self { line, ask, since, grant } = self;
        waiting.insert(Place { turn, line }, Waiter { ask, since, wake: None });
        grant
    }
}

// In this order, so that a hand-over writes to few cache lines, the first of them shared with the lock.
#[repr(C)]
pub(crate) struct Queue<A, G> {
    waits: u64,
    served: Line<i64, Served<A, G>>,
    wait_time: Duration,
    waiting: Lines<Waiter<A>>,
    /// The user's setting, which applies to every kind of take.
    overtaking: Option<Duration>,
    timeouts: u64,
}

pub(super) enum Collected<G> {
    NotYet,
    Grant(G),
    Dismissed,
}

impl<A: Copy, G> Queue<A, G> {
    pub(crate) fn new(overtaking: Option<Duration>) -> Self {
        Self {
            waits: 0,
            served: Line::default(),
            wait_time: Duration::ZERO,
            waiting: Lines::new(),
            overtaking,
            timeouts: 0,
        }
    }

    pub(crate) fn len_of(&self, line: usize) -> usize {
        self.waiting.get(line).map_or(0, Line::len)
    }

    /// Whether no one waits to be served.
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.len == 0
    }

    /// The fields that are about waiting.
    pub(crate) fn stats(&self) -> Stats {
        let Self { waits, wait_time, timeouts, .. } = *self;
        Stats { waiting: self.waiting.len, waits, wait_time, timeouts, ..Stats::default() }
    }

    pub(crate) fn oldest_in(&self, line: usize) -> Option<Place> {
        self.waiting.get(line)?.first().map(|(turn, _)| Place { line, turn })
    }

    #[inline]
    fn oldest_place(&self) -> Option<Place> {
        // Usually they are all in the first line.
        if self.waiting.first.len() == self.waiting.len {
            return self.oldest_in(0);
        }
        (0..LINES).filter_map(|line| self.oldest_in(line)).min()
    }

    /// The oldest waiter in the fixed lines, and what it asks for.
    pub(crate) fn oldest(&self) -> Option<(Place, A)> {
        let place = self.oldest_place()?;
        Some((place, self.waiting.get(place.line)?.first()?.1.ask))
    }

    /// Counts a take that has had to wait, and gives it a place at the back, or at the front.
    pub(super) fn new_place(&mut self, line: usize, is_ahead: bool) -> Place {
        self.waits += 1;
        Place { line, turn: if is_ahead { -1 } else { 1 } * self.waits as i64 }
    }

    #[inline]
    pub(super) fn add(&mut self, place: Place, ask: A, wake: Wake, since: Moment) {
        self.waiting.insert(place, Waiter { ask, since, wake: Some(wake) });
    }

    /// The place is that of a waiter.
    pub(crate) fn serve(&mut self, place: Place, grant: G, woken: &mut Woken) {
        let waiter = self.waiting.remove(place).expect("the place is a waiter's");
        let wake = self.hand(place, waiter, grant);
        woken.add(wake);
    }

    /// Serves the oldest waiter in the fixed lines, which must have one.
    #[inline]
    pub(crate) fn serve_oldest(&mut self, grant: G) -> Option<Wake> {
        let place = self.oldest_place().expect("a take waits");
        let waiter =
            self.waiting.get_or_new(place.line).remove(place.turn).expect("that is its place");
        self.waiting.len -= 1;
        self.hand(place, waiter, grant)
    }

    #[inline]
    fn hand(&mut self, Place { line, turn }: Place, waiter: Waiter<A>, grant: G) -> Option<Wake> {
        let Waiter { ask, since, wake } = waiter;
        self.served.insert(turn, Served { line, ask, since, grant });
        wake
    }

    /// Picks one waiter of the fixed lines to wake without serving it, unless the first few of each line are awake already.
    pub(crate) fn next_to_wake(&mut self) -> Option<Wake> {
        let mut firsts =
            self.waiting.fixed_mut().flat_map(|line| line.values_mut().take(FIRST_FEW));
        let asleep = firsts.find(|waiter| waiter.wake.is_some())?;
        asleep.wake.take()
    }

    /// Wakes those in the fixed lines that have waited so long, and says how soon the next will have.
    pub(crate) fn wake_overdue(&mut self, limit: Duration, woken: &mut Woken) -> Option<Duration> {
        let (now, mut next) = (Moment::now(), None);
        for waiter in self.waiting.fixed_mut().flat_map(Line::values_mut) {
            match limit.saturating_sub(now.since(waiter.since)) {
                Duration::ZERO => woken.add(waiter.wake.take()),
                left => next = earlier(next, Some(left)),
            }
        }
        next
    }

    /// Ends every wait, and gives what had yet to be collected.
    pub(crate) fn dismiss_all(&mut self, woken: &mut Woken) -> Vec<G> {
        // Every pool that drops comes here, and nearly always has none.
        if self.is_empty() && self.served.len() == 0 {
            return Vec::new();
        }
        for waiter in self.waiting.take_all() {
            woken.add(waiter.wake);
        }
        self.served.take_all().map(|(_, served)| served.grant).collect()
    }

    /// Takes back the uncollected grants that `which` picks. Their waiters get their old places again.
    pub(crate) fn take_back_all(&mut self, which: impl Fn(&G) -> bool) -> Vec<G> {
        let mut grants = Vec::new();
        for (turn, served) in self.served.take_all().rev() {
            if which(&served.grant) {
                grants.push(served.take_back(turn, &mut self.waiting));
            } else {
                self.served.insert(turn, served);
            }
        }
        grants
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
        let (turn, youngest) = self.served.last().filter(|(_, served)| will_do(&served.grant))?;
        let passed = self.waiting.fixed().chain(self.waiting.others.get(&youngest.line));
        let firsts = passed.filter_map(Line::first).map(|(_, waiter)| waiter.since);
        let since = firsts.fold(youngest.since, Moment::min);
        if since.elapsed() >= patience {
            return None;
        }
        let served = self.served.remove(turn)?;
        Some(served.take_back(turn, &mut self.waiting))
    }

    /// If the take must go on waiting, this swaps `wake`, if there is one, with its old one.
    #[inline]
    pub(super) fn collect(
        &mut self,
        place: Place,
        wake: &mut Option<Wake>,
        waited: Duration,
    ) -> Collected<G> {
        let served = self.served.remove(place.turn);
        if served.is_none()
            && let Some(waiter) =
                self.waiting.get_mut(place.line).and_then(|line| line.get_mut(place.turn))
        {
            if wake.is_some() {
                mem::swap(&mut waiter.wake, wake);
            }
            return Collected::NotYet;
        }
        self.wait_time = self.wait_time.saturating_add(waited);
        served.map_or(Collected::Dismissed, |served| Collected::Grant(served.grant))
    }

    pub(super) fn count_timeout(&mut self) {
        self.timeouts += 1;
    }

    /// Removes a take, and gives what it had.
    pub(super) fn cancel(
        &mut self,
        place: Place,
        waited: Duration,
        has_given_up: bool,
    ) -> (Option<Wake>, Option<G>) {
        self.wait_time = self.wait_time.saturating_add(waited);
        let waiter = self.waiting.remove(place);
        let served = self.served.remove(place.turn);
        let was_here = waiter.is_some() || served.is_some();
        if has_given_up && was_here {
            self.timeouts += 1;
        }
        (waiter.and_then(|waiter| waiter.wake), served.map(|served| served.grant))
    }
}

/// Those to wake once the lock has been released, since a waker is user code. One needs no allocation.
#[derive(Default)]
#[must_use]
pub(crate) struct Woken {
    first: Option<Wake>,
    rest: Vec<Wake>,
}

impl Woken {
    pub(crate) fn add(&mut self, wake: Option<Wake>) {
        match self.first {
            None => self.first = wake,
            Some(_) => self.rest.extend(wake),
        }
    }

    /// Wakes them all, even if one panics.
    #[inline]
    pub(crate) fn wake(self, panics: &mut Deferred) {
        let Some(first) = self.first else { return };
        panics.run(|| first.wake());
        for wake in self.rest {
            panics.run(|| wake.wake());
        }
    }
}
