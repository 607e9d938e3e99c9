//! Where idle objects live. This part has no hooks, and knows nothing of `max_size` or waiters.
//!
//! The layout is from Bonwick and Adams, "Magazines and Vmem" (USENIX 2001). Each thread has a
//! *magazine*, a small stack that serves most takes and returns. A full one spills a batch to the
//! *depot*, which all threads share, and an empty one refills from there. Their magazines are their
//! owners' alone. Ours can be stolen from, so that caps, trims and expiry reach every object.
//!
//! # The lock
//!
//! One lock covers all that concerns other threads' magazines: the list of them, steals, and changes to
//! their limits. A spill or refill can do without it, but then hides a batch from other threads for a
//! moment, and one of them may make an object that it did not need. A pool with a cap cannot allow that,
//! so its cache is *exact*: there, objects move under the lock too.
//!
//! # Suspending
//!
//! At times the pool must get each object that comes free: for a waiter, or to destroy it. A check for
//! that would slow every return. Instead the pool *suspends* the cache, which moves all objects to the
//! depot and revokes every magazine's limit. Warm takes and returns then fail by themselves, as they
//! would at an empty or a full magazine, and no limit is granted until the pool resumes the cache.
//!
//! A `take` or `put` that is under way can still leave objects behind. So its caller asks
//! `was_suspended_meanwhile`, and if so, suspends the cache again to collect them.

mod depot;
#[allow(unsafe_code)]
mod magazine;
mod room;

pub(crate) use depot::Age;
pub(crate) use magazine::Pointer;
pub(crate) use room::{Quota, Room};

use crate::common::steps::step;
use crate::common::unwind;
use crate::raw::threads::{self, ExitJob, Local, Member, PerThread};
use crate::sync::{AtomicBool, HeavyFence, MODEL, Relaxed, SeqCst, capacity, fence};
use depot::{Depot, Generation};
use magazine::{BATCH, Magazine, SLOTS, Visit};
use std::iter;

/// Below this many, moving objects along with a stolen one would only make their owner steal them back.
const WORTH_MOVING: usize = capacity(2, 1);

type Roster<'a, N> = threads::Roster<'a, Magazine<N>>;

// In this order, so that a warm take reads only the start.
#[repr(C)]
pub(crate) struct Cache<N: Pointer> {
    magazines: PerThread<Magazine<N>>,
    depot: Depot<N>,
    room: Room,
    /// Set under the lock.
    suspended: AtomicBool,
    is_exact: bool,
    returns_fence: bool,
    is_checked: bool,
    heavy_fence: Option<HeavyFence>,
}

/// What the pool may have to suspend its cache for, besides its close.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Demand {
    None,
    /// A take may wait for an object.
    Waiters,
    /// A take must be able to tell for sure that nothing is idle.
    Exact,
}

/// Where an idle object should go.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Destination {
    /// The caller's magazine, if possible.
    Magazine,
    Depot,
}

/// How far to go for room under `max_idle`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effort {
    /// Take it from the magazines that seem to have some unfilled. With other threads quiet, that
    /// finds all there is.
    Usual,
    /// Then empty the others too, since busy threads can pass unfilled room among themselves.
    Utmost,
}

/// The way to the magazine that an object was taken from, which spares its return the lookup.
pub(crate) struct Shortcut<'a, N>(&'a threads::Entry<Magazine<N>>);

impl<N: Pointer> Shortcut<'_, N> {
    /// The warm take: an object, and whether it has checks to pass. `None` if it takes more than a pop.
    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<(N, bool)> {
        self.0.local()?.pop()
    }

    /// The warm return. Gives the object back if it takes more than a push, or if this is another thread.
    #[inline(always)]
    pub(crate) fn push(&self, object: N) -> Result<(), N> {
        match self.0.local() {
            Some(own) => own.push(object),
            None => Err(object),
        }
    }
}

impl<N: Pointer> Cache<N> {
    /// Asks the system for the heavy fence now, so that no take or return waits for the answer.
    /// `is_checked` is for `Shortcut::pop` to tell.
    pub(crate) fn new(room: Room, demand: Demand, is_checked: bool) -> Self {
        let heavy_fence = HeavyFence::request();
        let is_exact = demand == Demand::Exact || room.is_limited();
        Self {
            magazines: PerThread::new(),
            depot: Depot::new(),
            room,
            suspended: AtomicBool::new(false),
            is_exact,
            // With a heavy fence, shared mode is only a passing state, and its cost does not matter.
            returns_fence: is_exact || demand != Demand::None || heavy_fence.is_some() || MODEL,
            is_checked,
            heavy_fence,
        }
    }

    #[inline(always)]
    pub(crate) fn shortcut(&self) -> Shortcut<'_, N> {
        Shortcut(self.magazines.entry())
    }

    /// The warm return for an object that may be all that keeps its cache alive.
    #[inline(always)]
    pub(crate) fn push_last(object: N, cache_of: impl FnOnce(&N) -> &Self) -> Result<(), N> {
        magazine::push_last(object, |object| cache_of(object).magazines.entry())
    }

    /// The slow part of a take: like `take`, unless the cache is suspended. `settle` is called if that
    /// cache may have been left with objects, and suspends it again.
    pub(crate) fn find(&self, settle: impl Fn()) -> Option<N> {
        if self.answer_visitor() {
            settle();
        }
        let object = (!self.is_suspended()).then(|| self.take())??;
        if self.was_suspended_meanwhile() {
            // Another object's hook or another take's waker must not cost this take its object.
            unwind::ignore(settle);
        }
        Some(object)
    }

    /// An object from the caller's magazine, or else the depot, or else another magazine. Unless the
    /// cache is exact, it can miss one that is on the move.
    pub(crate) fn take(&self) -> Option<N> {
        let without_lock = || (!self.is_exact).then(|| self.take_fresh(None))?;
        self.take_local().or_else(without_lock).or_else(|| self.take_locked())
    }

    /// An object from the caller's magazine, whatever has been stolen above it.
    fn take_local(&self) -> Option<N> {
        let own = self.magazines.local()?;
        self.review_mode(own);
        while own.height() > 0 && !own.is_out_of_reach() {
            if let Some((object, _)) = own.pop() {
                return Some(object);
            }
            own.skip_stolen();
        }
        None
    }

    fn take_locked(&self) -> Option<N> {
        let mut roster = self.magazines.lock();
        if self.is_suspended() {
            return None;
        }
        if self.depot.generation(Age::Fresh).is_some_and(Generation::has_batch) {
            self.local_or_new(&mut roster);
        }
        // The second look at the depot finds what has come during the steal. Stale objects come last and
        // one at a time, so that the load uses no more of them than it needs.
        (self.take_fresh(Some(&roster)))
            .or_else(|| self.steal(&mut roster))
            .or_else(|| self.pop(Age::Fresh))
            .or_else(|| self.pop(Age::Stale))
    }

    /// A fresh object from the depot. If it is from a batch, the rest refills the caller's magazine.
    fn take_fresh(&self, roster: Option<&Roster<'_, N>>) -> Option<N> {
        let fresh = self.depot.generation(Age::Fresh)?;
        if !fresh.has_batch() {
            return self.pop(Age::Fresh);
        }
        let own = self.magazines.local().filter(|own| own.height() == 0)?;
        fresh.pop_batch(|batch| {
            if let Some(roster) = roster.filter(|_| self.room.is_limited()) {
                // The batch's room comes with it.
                self.raise_limit(roster, batch.len());
            }
            (batch.pop(), own.push_batch(batch)).0
        })?
    }

    /// Takes an object from another magazine. If that has several, half of the rest come along: a
    /// thread that takes what another returns would otherwise pay for a visit each time.
    fn steal(&self, roster: &mut Roster<'_, N>) -> Option<N> {
        self.remove_exited(roster);
        let (object, half) = roster.iter().find_map(|other| {
            step();
            let count = Some(other.count()).filter(|&count| count > 0)?;
            let visit = visit(&other)?;
            let mut objects = visit.steal();
            let (object, half) = (objects.next()?, count / 2);
            if let Some(own) =
                roster.alone().filter(|own| half >= WORTH_MOVING && own.height() == 0)
            {
                while own.limit() < half && self.find_slots(roster) {}
                let moved = objects.take(half.min(own.limit())).map(|it| own.push_unchecked(it));
                own.count_down(moved.count());
            }
            Some((object, half))
        })?;
        if half >= WORTH_MOVING {
            // For next time.
            self.local_or_new(roster);
        }
        Some(object)
    }

    /// Makes the object idle, or gives it back if `max_idle` leaves no room.
    pub(crate) fn put(&self, object: N, to: Destination, effort: Effort) -> Result<(), N> {
        if to == Destination::Depot {
            return self.put_locked(object, to, effort);
        }
        let Some(own) = self.magazines.local() else {
            return self.put_locked(object, to, effort);
        };
        self.review_mode(own);
        // A return that came here only for the review, or from a plugin, must not wait for the lock.
        let Err(object) = own.push(object) else { return Ok(()) };
        // Unless the cache is exact, the limit is zero only in a new magazine, or one that was suspended.
        if self.is_exact || own.limit() != SLOTS {
            return self.put_locked(object, to, effort);
        }
        own.skip_stolen();
        if own.height() == SLOTS {
            // The lock only saves swaps, which a private magazine does not make anyway.
            let roster = (!own.is_private()).then(|| self.magazines.try_lock()).flatten();
            self.spill(own, roster.as_ref());
        }
        own.push_unchecked(object);
        Ok(())
    }

    fn put_locked(&self, object: N, to: Destination, effort: Effort) -> Result<(), N> {
        let mut roster = self.magazines.lock();
        let to_magazine = to == Destination::Magazine && !self.is_suspended();
        let own = to_magazine.then(|| self.local_or_new(&mut roster)).flatten();
        let find_room = || match own {
            Some(own) => {
                match roster.alone().filter(|_| self.room.is_limited()) {
                    // Stolen slots would otherwise use up the limit, and more and more room.
                    Some(own) => own.close_gaps(),
                    None => own.skip_stolen(),
                }
                if own.height() == SLOTS {
                    self.spill(own, Some(&roster));
                }
                own.height() < own.limit() || self.find_slots(&roster)
            }
            None => self.room.reserve(1).is_some(),
        };
        if !find_room() && !self.reclaim(&roster, effort, find_room) {
            return Err(object);
        }
        match own {
            Some(own) => own.push_unchecked(object),
            None => self.depot.fresh().push(object),
        }
        Ok(())
    }

    /// Moves the top half of the caller's full magazine to the depot.
    fn spill(&self, own: Local<'_, Magazine<N>>, roster: Option<&Roster<'_, N>>) {
        let moved = self
            .depot
            .fresh()
            .push_batch(|batch| own.pop_batch(roster.and_then(Roster::alone), batch));
        if let Some(own) = roster.filter(|_| self.room.is_limited()).and_then(Roster::alone) {
            // The batch's room goes with it.
            own.set_limit(SLOTS - BATCH);
            self.room.free(BATCH - moved);
        }
    }

    fn local_or_new<'a>(&self, roster: &mut Roster<'a, N>) -> Option<Local<'a, Magazine<N>>> {
        let new = || Magazine::new(self.returns_fence, self.is_checked);
        roster.local_or(new, |gone| self.unload(&gone, true))
    }

    /// Raises the limit of the caller's magazine, if there is any room. Limited room comes in doublings, so
    /// that a thread which needs one slot does not tie up many.
    fn find_slots(&self, roster: &Roster<'_, N>) -> bool {
        let limit = roster.alone().filter(|_| self.room.is_limited()).map(|own| own.limit());
        self.room
            .reserve(limit.map_or(SLOTS, |limit| limit.max(1)))
            .inspect(|&slots| self.raise_limit(roster, slots))
            .is_some()
    }

    /// Gives the caller's magazine room that has been reserved, and frees what it cannot use.
    fn raise_limit(&self, roster: &Roster<'_, N>, slots: usize) {
        let own = roster.alone().expect("the caller has a magazine");
        let wanted = own.limit() + slots;
        own.set_limit(wanted.min(SLOTS));
        self.room.free(wanted.saturating_sub(SLOTS));
    }

    /// Lets the caller's magazine turn private, if it is time to and the lock is free.
    fn review_mode(&self, own: Local<'_, Magazine<N>>) {
        if own.restart_countdown()
            && let Some(roster) = self.magazines.try_lock()
            && let Some(own) = roster.alone()
        {
            own.review_mode(self.heavy_fence);
        }
    }

    /// Moves a magazine's objects to the depot, unless it is out of reach. With limited room its limit
    /// is always revoked, since the objects take their room along.
    fn unload(&self, magazine: &Member<'_, Magazine<N>>, revoke: bool) {
        let Some(visit) = visit(magazine) else { return };
        let limit = (revoke || self.room.is_limited()).then(|| visit.revoke());
        // Beyond the limit there can only be an object that its owner is about to take back.
        let room = limit.filter(|_| self.room.is_limited());
        let objects = visit.steal().take(room.unwrap_or(SLOTS));
        let moved = objects.map(|object| self.depot.fresh().push(object)).count();
        self.room.free(room.map_or(0, |room| room - moved));
    }

    /// Unloads the magazines that are `wanted`, with one heavy fence at most.
    fn unload_all(
        &self,
        roster: &Roster<'_, N>,
        revoke: bool,
        wanted: fn(&Member<'_, Magazine<N>>) -> bool,
    ) {
        magazine::end_private(roster.iter(), wanted);
        let all = roster.iter().inspect(|_| step());
        all.filter(|magazine| wanted(magazine)).for_each(|magazine| self.unload(&magazine, revoke));
    }

    fn remove_exited(&self, roster: &mut Roster<'_, N>) {
        roster.remove_exited(|gone| self.unload(&gone, true));
    }

    /// Takes back the magazines' room, one at a time, until that is `enough`. False if it never is.
    fn reclaim(&self, roster: &Roster<'_, N>, effort: Effort, enough: impl Fn() -> bool) -> bool {
        let unfilled = roster.iter().filter(|magazine| magazine.limit() > magazine.count());
        let rest =
            roster.iter().filter(|magazine| effort == Effort::Utmost && magazine.limit() > 0);
        unfilled.chain(rest).map(|magazine| self.unload(&magazine, true)).any(|()| enough())
    }

    /// Like `reclaim`, for another cache that shares this one's quota.
    pub(crate) fn give_up_room(&self, enough: impl Fn() -> bool) {
        self.reclaim(&self.magazines.lock(), Effort::Usual, enough);
    }

    /// Moves all objects to the depot, and has the cache lend and keep no more until `resume`.
    ///
    /// If a magazine is out of reach, its owner is given `at_exit` to run, which should call this again.
    pub(crate) fn suspend(&self, at_exit: impl Fn() -> ExitJob) {
        let roster = self.magazines.lock();
        self.suspended.store(true, Relaxed);
        // SeqCst: pairs with the fence in `was_suspended_meanwhile`, and for a close, in `Marks::mark_around`.
        fence(SeqCst);
        self.unload_all(&roster, true, |magazine| magazine.limit() > 0 || !magazine.is_empty());
        for magazine in roster.iter().filter(Member::needs_watching) {
            magazine.thread().at_exit(at_exit());
            // It may have exited too early for that.
            self.unload(&magazine, true);
        }
    }

    pub(crate) fn resume(&self) {
        self.suspended.store(false, Relaxed);
    }

    #[inline]
    pub(crate) fn is_suspended(&self) -> bool {
        self.suspended.load(Relaxed)
    }

    /// Follows a slow path that may have left objects in the cache. If it says false, the next
    /// `suspend` finds them.
    pub(crate) fn was_suspended_meanwhile(&self) -> bool {
        // SeqCst: pairs with the fence in `suspend`.
        fence(SeqCst);
        self.is_suspended()
    }

    /// Brings the caller's magazine back into reach, if it was not. Slow paths begin with this. If it
    /// says true and the cache is suspended, the caller suspends it again to collect the objects.
    #[inline]
    pub(crate) fn answer_visitor(&self) -> bool {
        let is_out_of_reach = self.magazines.local().is_some_and(|own| own.is_out_of_reach());
        if !is_out_of_reach {
            return false;
        }
        let roster = self.magazines.lock();
        let Some(own) = roster.alone() else { return false };
        own.share();
        true
    }

    /// If not, `suspend` can miss an object that returns at the same moment.
    pub(crate) fn returns_fence(&self) -> bool {
        self.returns_fence
    }

    fn pop(&self, age: Age) -> Option<N> {
        self.depot.pop(age).inspect(|_| self.room.free(1))
    }

    /// Removes an object from the depot, trying these ages in turn.
    pub(crate) fn remove(&self, ages: &[Age]) -> Option<N> {
        let _roster = self.magazines.lock();
        ages.iter().find_map(|&age| self.pop(age))
    }

    /// Moves the objects of all magazines to the depot.
    pub(crate) fn gather(&self) {
        self.unload_all(&self.magazines.lock(), false, |magazine| !magazine.is_empty());
    }

    /// Ends an expiry period. Fresh objects become stale, and stale ones that the sweep spared become fresh.
    pub(crate) fn begin_period(&self) {
        let roster = self.magazines.lock();
        self.unload_all(&roster, false, |magazine| !magazine.is_empty());
        self.depot.swap_generations();
    }

    /// Tests up to `most` of the depot's objects of one age, each once if other threads are quiet. A later call
    /// carries on with the others. After each test, `done` gets the object if it failed, and says whether to go
    /// on. Neither may panic.
    ///
    /// A test that `is_user_code` runs under no lock. Any other has the lock, so no take misses its object.
    pub(crate) fn sift(
        &self,
        (age, most): (Age, usize),
        (mut keep, is_user_code): (impl FnMut(&N) -> bool, bool),
        mut done: impl FnMut(Option<N>) -> bool,
    ) {
        let Some(objects) = self.depot.generation(age) else { return };
        let enough = objects.singles().saturating_add(most);
        // Bounded, because other threads may keep adding batches and taking singles.
        for _ in 0..objects.len().min(most) {
            let _roster = self.magazines.lock();
            if objects.singles() >= enough || !objects.break_batch() {
                break;
            }
        }
        for _ in 0..objects.singles().min(most) {
            step();
            let roster = (!is_user_code).then(|| self.magazines.lock());
            let Some(object) = objects.pop() else { break };
            let failed = if keep(&object) {
                objects.push(object);
                None
            } else {
                self.room.free(1);
                Some(object)
            };
            drop(roster);
            if !done(failed) {
                break;
            }
        }
    }

    /// How many objects are idle. It is exact when the cache is quiet.
    pub(crate) fn len(&self) -> usize {
        let mut roster = self.magazines.lock();
        self.remove_exited(&mut roster);
        self.depot.len() + roster.iter().inspect(|_| step()).map(|it| it.count()).sum::<usize>()
    }

    /// Like `len`, and quicker if the cache is suspended, since its magazines are then as good as empty.
    pub(crate) fn len_in_reach(&self) -> usize {
        if self.is_suspended() { self.depot.len() } else { self.len() }
    }

    /// A guess at whether a take would have to steal.
    pub(crate) fn is_dry(&self) -> bool {
        self.magazines.local().is_none_or(|own| own.height() == 0) && self.depot.len() == 0
    }

    pub(crate) fn has_stale(&self) -> bool {
        self.depot.generation(Age::Stale).is_some_and(|stale| stale.len() > 0)
    }

    pub(crate) fn magazines(&self) -> usize {
        self.magazines.lock().iter().count()
    }

    /// Frees the bookkeeping of bursts that are over, and of threads that have gone.
    pub(crate) fn shrink(&self) {
        self.remove_exited(&mut self.magazines.lock());
        self.depot.free_spares();
    }
}

impl<N: Pointer> Drop for Cache<N> {
    fn drop(&mut self) {
        // A failed model has taken loom's objects with it.
        if !(MODEL && std::thread::panicking()) {
            self.magazines.lock().iter().for_each(|magazine| magazine.wait_for_owner());
        }
    }
}

/// Begins a visit to one magazine. `None` if it is out of reach.
fn visit<'a, N>(magazine: &Member<'a, Magazine<N>>) -> Option<Visit<'a, N>> {
    magazine::end_private(iter::once(*magazine), |_| true);
    magazine.visit()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;
    use std::time::Duration;

    #[test]
    fn slots_that_steals_have_emptied_use_up_no_room() {
        let quota = crate::sync::Arc::new(Quota::new(1000));
        let room = Room::Shared(quota.clone(), std::num::NonZeroUsize::MIN);
        let cache = Cache::new(room, Demand::None, false);
        let put = |object| cache.put(object, Destination::Magazine, Effort::Usual).unwrap();
        let steal = || cache.steal(&mut cache.magazines.lock()).unwrap();
        (0..3).for_each(|number| put(Box::new(number)));
        // Each steal leaves a gap, which the next return covers.
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let stolen: Vec<_> = iter::repeat_with(steal).take(rng.usize(1..3)).collect();
            stolen.into_iter().for_each(|object| cache.shortcut().push(object).unwrap_or_else(put));
        }
        assert!(quota.left() >= 990, "{} left", quota.left());
        assert_eq!(iter::from_fn(|| cache.take()).count(), 3);
    }

    #[test]
    fn returns_to_an_exact_cache_do_not_wait_for_a_visitor() {
        let cache = Cache::new(Room::Unlimited, Demand::Exact, false);
        let put = |object| cache.put(object, Destination::Magazine, Effort::Usual).unwrap();
        let ((report, reports), (go, may_go)) = (mpsc::channel(), mpsc::channel());
        std::thread::scope(|scope| {
            let (cache, report) = (&cache, report);
            scope.spawn(move || {
                put(Box::new(0));
                report.send(()).unwrap();
                may_go.recv().unwrap();
                for _ in 0..5000 {
                    let (object, _) = cache.shortcut().pop().unwrap();
                    cache.shortcut().push(object).unwrap_or_else(put);
                }
                report.send(()).unwrap();
            });
            reports.recv().unwrap();
            let _visitor = cache.magazines.lock();
            go.send(()).unwrap();
            assert!(reports.recv_timeout(Duration::from_secs(60)).is_ok());
        });
        assert!(cache.take().is_some());
    }
}
