//! The takes that wait, and whose turn it is. All but `collect` runs under a lock, so callers read
//! the clock beforehand.
//!
//! A waiter is given an `F`. In a pool whose objects differ, `A` says what it asks for.

use crate::raw::{Key, Lists};
use crate::stats::Stats;
use crate::sync::{Mutex, Sleeper};
use crate::unwind;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{iter, mem};

/// Cloning, waking or dropping a `Waker` runs user code, so none of that happens under the lock.
pub(crate) enum Wake {
    Thread(Sleeper),
    Task(Waker),
}

impl Wake {
    pub(crate) fn wake(self) {
        match self {
            Self::Thread(sleeper) => sleeper.wake(),
            Self::Task(waker) => waker.wake(),
        }
    }
}

/// What a take can use. Each kind waits in a list of its own, in arrival order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    ObjectOrCapacity = 0,
    /// A manual pool's take. Capacity only makes it fail, so once it has waited it gets that only
    /// when the pool has no object left.
    ObjectWhileAnyExist = 2,
    Object = 3,
}

const UNSERVED: [usize; 3] =
    [Need::ObjectOrCapacity as usize, Need::ObjectWhileAnyExist as usize, Need::Object as usize];
/// Those that have yet to collect what they were given, in the order of serving.
const SERVED: usize = 1;
const DISMISSED: usize = 4;

/// A take's place in the order. It keeps this if it has to wait again.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    number: u64,
    since: Instant,
}

/// One stretch in the queue.
#[derive(Clone, Copy)]
pub(crate) struct Stay {
    pub(crate) key: Key,
    pub(crate) began: Instant,
}

pub(crate) struct Waiter<F, A> {
    need: Need,
    ask: A,
    turn: Turn,
    /// `None` once it has been woken.
    pub(crate) wake: Option<Wake>,
    pub(crate) found: Option<F>,
}

// In this order, and with the two busiest lists first, so that what a hand-over writes here shares
// one cache line with the lock.
#[repr(C)]
pub(crate) struct Waiters<F, A = ()> {
    waits: u64,
    wait_time: Duration,
    lists: Lists<Waiter<F, A>, 5>,
    overtaking: Option<Duration>,
    timeouts: u64,
}

impl<F, A> Waiters<F, A> {
    pub(crate) fn new(overtaking: Option<Duration>) -> Self {
        Self { lists: Lists::new(), overtaking, waits: 0, wait_time: Duration::ZERO, timeouts: 0 }
    }

    pub(crate) fn unserved(&self) -> usize {
        UNSERVED.iter().map(|&list| self.lists.len(list)).sum()
    }

    /// The fields that are about waiting.
    pub(crate) fn stats(&self) -> Stats {
        let Self { waits, wait_time, timeouts, .. } = *self;
        Stats { waiting: self.unserved(), waits, wait_time, timeouts, ..Stats::default() }
    }

    pub(crate) fn oldest(&self) -> Option<Key> {
        let fronts = UNSERVED.iter().filter_map(|&list| self.lists.front(list));
        fronts.min_by_key(|&key| self.lists[key].turn.number)
    }

    pub(super) fn oldest_with(&self, need: Need) -> Option<Key> {
        self.lists.front(need as usize)
    }

    pub(crate) fn ask(&self, key: Key) -> &A {
        &self.lists[key].ask
    }

    fn next_turn(&mut self, since: Instant) -> Turn {
        self.waits += 1;
        Turn { number: self.waits, since }
    }

    /// For a take that was served without a wait, and so before all that wait now, and must wait
    /// after all.
    pub(super) fn turn_before_all(&mut self, now: Instant) -> Turn {
        Turn { number: 0, ..self.next_turn(now) }
    }

    /// Gives the take a turn, unless it has one.
    pub(crate) fn add(
        &mut self,
        need: Need,
        ask: A,
        turn: &mut Option<Turn>,
        wake: Wake,
        now: Instant,
    ) -> Stay {
        let has_waited = turn.is_some();
        let turn = *turn.get_or_insert_with(|| self.next_turn(now));
        let waiter = Waiter { need, ask, turn, wake: Some(wake), found: None };
        let key = self.lists.push_back(need as usize, waiter);
        if has_waited {
            self.restore_turn(key);
        }
        Stay { key, began: now }
    }

    /// Puts a waiter that was served back among the unserved. Few if any are ahead of it.
    fn restore_turn(&mut self, key: Key) {
        let (list, number) = (self.lists[key].need as usize, self.lists[key].turn.number);
        let mut others = iter::successors(self.lists.front(list), |&other| self.lists.next(other));
        let later = others.find(|&other| self.lists[other].turn.number > number);
        self.lists.relink(key, list, later);
    }

    pub(crate) fn serve(&mut self, key: Key, found: F) -> Option<Wake> {
        self.lists.relink(key, SERVED, None);
        self.lists[key].found = Some(found);
        self.lists[key].wake.take()
    }

    /// Takes back what the last waiter to be served has yet to collect, if `overtaking` allows
    /// and `may_take` agrees.
    pub(super) fn overtake(&mut self, may_take: impl Fn(Need, &F) -> bool) -> Option<F> {
        let (patience, key) = (self.overtaking?, self.lists.back(SERVED)?);
        let passed = self.oldest().into_iter().chain([key]);
        let since = passed.map(|key| self.lists[key].turn.since).min()?;
        let Waiter { need, found, .. } = &mut self.lists[key];
        let found = found.take_if(|found| may_take(*need, found) && since.elapsed() < patience)?;
        self.restore_turn(key);
        Some(found)
    }

    /// Collects what the waiter has been given, which is `None` if it has been dismissed, or else
    /// renews the way to wake it. `stay` is cleared if the waiter leaves the queue.
    #[inline]
    pub(crate) fn collect<L>(
        lock: &Mutex<L>,
        waiters_in: impl FnOnce(&mut L) -> &mut Self,
        stay: &mut Option<Stay>,
        mut wake: Option<Wake>,
    ) -> Poll<Option<F>> {
        let Stay { key, began } = stay.expect("the take is in the queue");
        let waited = began.elapsed();
        let mut locked = lock.lock();
        let waiters = waiters_in(&mut locked);
        if UNSERVED.contains(&waiters.lists.list_of(key)) {
            mem::swap(&mut waiters.lists[key].wake, &mut wake);
            return Poll::Pending;
        }
        let waiter = waiters.remove(key, waited);
        *stay = None;
        drop(locked);
        // A panic here would lose what the take has found.
        [wake, waiter.wake].into_iter().for_each(|wake| unwind::ignore(|| drop(wake)));
        Poll::Ready(waiter.found)
    }

    fn remove(&mut self, key: Key, waited: Duration) -> Waiter<F, A> {
        self.wait_time = self.wait_time.saturating_add(waited);
        self.lists.remove(key)
    }

    /// Removes a take that gives up.
    pub(crate) fn cancel(&mut self, key: Key, waited: Duration) -> Waiter<F, A> {
        self.timeouts += u64::from(self.lists.list_of(key) != DISMISSED);
        self.remove(key, waited)
    }

    /// Ends every wait. Gives each waiter's way to be woken, and what it had yet to collect.
    pub(crate) fn dismiss_all(&mut self) -> Vec<(Option<Wake>, Option<F>)> {
        let next = || {
            let key = self.lists.front(SERVED).or_else(|| self.oldest())?;
            self.lists.relink(key, DISMISSED, None);
            Some((self.lists[key].wake.take(), self.lists[key].found.take()))
        };
        iter::from_fn(next).collect()
    }
}
