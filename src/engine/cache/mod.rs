//! Where idle objects live. This part runs no hook, and neither counts the pool's size nor keeps its waiters.
//!
//! The layout is from Bonwick and Adams, "Magazines and Vmem" (USENIX 2001). Each thread has a
//! *magazine*, a small stack that serves most takes and returns. A full one spills a batch to the
//! *depot*, which all threads share, and an empty one refills from there. Their magazines are their
//! owners' alone. Ours can be stolen from, so that caps, trims and expiry reach every object.
//!
//! A magazine's *limit* is how many objects it may hold. Without `max_idle` that is all of its slots. With it, a
//! magazine at its limit asks for more [room](room), and spills only once all of its slots are filled. [`magazine`]
//! explains its *shared* and *private* modes, and how a sandbox can put one *out of reach*.
//!
//! The `N` of a cache is a pointer to a node or to a buffer, and never the user's type.
//!
//! # The lock
//!
//! One lock covers the list of magazines, each steal, and each change of a limit. A `Roster` is that list, locked.
//!
//! A spill or refill can do without the lock, but then hides a batch from other threads for a moment, and one of
//! them may make an object that it did not need. A pool with `max_size` or `max_idle` cannot allow that, so its cache
//! is *exact*: there, objects move under the lock too.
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
mod magazine;
mod room;

pub(crate) use depot::Age;
pub(crate) use room::{Quota, Room};

use crate::common::steps::step;
use crate::common::unwind;
use crate::engine::pointer::Pointer;
use crate::engine::threads::{self, ExitJob, PerThread};
use crate::sync::{AtomicBool, HeavyFence, MODEL, Relaxed, SeqCst, capacity, fence};
use depot::{Depot, Generation};
use magazine::{BATCH, LockedOwner, Magazine, Owner, SLOTS, Visited};
use std::ops::ControlFlow;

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
    fences_each_return: bool,
    has_checks: bool,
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

/// What a test in [`Cache::sift`] runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tester {
    /// The test runs under the lock, so no take misses its object.
    Crate,
    /// The test runs under no lock, as all user code does.
    User,
}

/// The way to the magazine that an object was taken from, which spares its return the lookup.
pub(crate) struct Shortcut<'a, N>(&'a threads::Entry<Magazine<N>>);

impl<N: Pointer> Shortcut<'_, N> {
    /// The warm take: an object, and whether it has checks to pass. `None` if it takes more than a pop.
    #[inline(always)]
    pub(crate) fn pop(&self) -> Option<(N, bool)> {
        Owner::new(self.0.local()?).pop()
    }

    /// The warm return. Gives the object back if it takes more than a push, or if this is another thread.
    #[inline(always)]
    pub(crate) fn push(&self, object: N) -> Result<(), N> {
        match self.0.local() {
            Some(own) => Owner::new(own).push(object),
            None => Err(object),
        }
    }
}

fn all_magazines<'a, N>(roster: &'a Roster<'_, N>) -> impl Iterator<Item = Visited<'a, N>> + Clone {
    roster.iter().map(Visited::new)
}

impl<N: Pointer> Cache<N> {
    /// Asks the system for the heavy fence now, so that no take or return waits for the answer.
    /// `has_checks` is for `Shortcut::pop` to tell.
    pub(crate) fn new(room: Room, demand: Demand, has_checks: bool) -> Self {
        let heavy_fence = HeavyFence::request();
        let is_exact = demand == Demand::Exact || room.is_limited();
        Self {
            magazines: PerThread::new(),
            depot: Depot::new(),
            room,
            suspended: AtomicBool::new(false),
            is_exact,
            // With a heavy fence, shared mode is only a passing state, and its cost does not matter.
            fences_each_return: is_exact
                || demand != Demand::None
                || heavy_fence.is_some()
                || MODEL,
            has_checks,
            heavy_fence,
        }
    }

    #[inline(always)]
    pub(crate) fn shortcut(&self) -> Shortcut<'_, N> {
        Shortcut(self.magazines.entry())
    }

    /// The warm return for an object that may be all that keeps its cache alive.
    ///
    /// # Safety
    ///
    /// The object keeps that cache alive, wherever the object moves.
    #[inline(always)]
    pub(crate) unsafe fn push_last(cache: *const Self, object: N) -> Result<(), N> {
        // SAFETY: as the caller promises, and a cache's drop calls `wait_for_owner`.
        unsafe { magazine::push_last(object, (*cache).magazines.entry()) }
    }

    fn own(&self) -> Option<Owner<'_, N>> {
        self.magazines.local().map(Owner::new)
    }

    /// `None` late in the thread's exit.
    fn own_or_new<'a>(&self, roster: &mut Roster<'a, N>) -> Option<Owner<'a, N>> {
        let new = || Magazine::new(self.fences_each_return, self.has_checks);
        roster.local_or(new, |gone| self.unload_and_revoke(Visited::new(gone))).map(Owner::new)
    }

    // Taking.

    /// The slow part of a take: like `take`, unless the cache is suspended. If a suspended cache may have been
    /// left with objects, it calls `suspend_again`.
    pub(crate) fn take_unless_suspended(&self, suspend_again: impl Fn()) -> Option<N> {
        let was_out_of_reach = self.bring_own_into_reach();
        if was_out_of_reach {
            suspend_again();
        }
        if self.is_suspended() {
            return None;
        }
        let object = self.take()?;
        if self.was_suspended_meanwhile() {
            // Another object's hook or another take's waker must not cost this take its object.
            unwind::ignore(suspend_again);
        }
        Some(object)
    }

    /// An object from the caller's magazine, or else the depot, or else another magazine. Unless the
    /// cache is exact, it can miss one that is on the move.
    pub(crate) fn take(&self) -> Option<N> {
        if let Some(object) = self.take_from_own() {
            return Some(object);
        }
        if !self.is_exact
            && let Some(object) = self.take_from_depot(None)
        {
            return Some(object);
        }
        self.search_under_lock()
    }

    /// An object from the caller's magazine, whatever has been stolen above it.
    fn take_from_own(&self) -> Option<N> {
        let own = self.own()?;
        self.review_mode(own);
        while own.height() > 0 && !own.is_out_of_reach() {
            if let Some((object, _)) = own.pop() {
                return Some(object);
            }
            own.skip_stolen();
        }
        None
    }

    /// A fresh object from the depot. If it is from a batch, the rest refills the caller's magazine, which must
    /// be empty. `roster` is the lock, if the caller has it.
    fn take_from_depot(&self, roster: Option<&Roster<'_, N>>) -> Option<N> {
        let fresh = self.depot.generation(Age::Fresh)?;
        if !fresh.has_batch() {
            return self.pop_one(Age::Fresh);
        }
        let own = self.own().filter(|own| own.height() == 0)?;
        fresh.pop_batch(|batch| {
            if self.room.is_limited()
                && let Some(roster) = roster
            {
                // The batch's room comes with it.
                self.raise_limit(roster, batch.len());
            }
            let object = batch.pop();
            own.place_batch(batch);
            object
        })?
    }

    fn search_under_lock(&self) -> Option<N> {
        let mut roster = self.magazines.lock();
        if self.is_suspended() {
            return None;
        }
        if self.depot.generation(Age::Fresh).is_some_and(Generation::has_batch) {
            // The rest of the batch needs somewhere to go.
            self.own_or_new(&mut roster);
        }
        if let Some(object) = self.take_from_depot(Some(&roster)) {
            return Some(object);
        }
        if let Some(object) = self.steal(&mut roster) {
            return Some(object);
        }
        // This second look at the depot finds what has come during the steal.
        if let Some(object) = self.pop_one(Age::Fresh) {
            return Some(object);
        }
        // Stale objects come last and one at a time, so that the load uses no more of them than it needs.
        self.pop_one(Age::Stale)
    }

    /// Takes an object from the first magazine that has one. That magazine keeps its limit.
    fn steal(&self, roster: &mut Roster<'_, N>) -> Option<N> {
        self.remove_exited(roster);
        let mut stolen = None;
        let mut had_several = false;
        for victim in all_magazines(roster) {
            step();
            let count = victim.count();
            if count == 0 {
                continue;
            }
            // A thread that takes what another returns would otherwise pay for a visit each time.
            had_several = count / 2 >= WORTH_MOVING;
            let to_move = if had_several { count / 2 } else { 0 };
            stolen = self.steal_from(victim, to_move, roster);
            if stolen.is_some() {
                break;
            }
        }
        if stolen.is_some() && had_several {
            // If the caller lacked a magazine to move them to, it will have one next time.
            self.own_or_new(roster);
        }
        stolen
    }

    /// Gives one object, and moves up to `to_move` more to the caller's magazine, if it has an empty one.
    fn steal_from(
        &self,
        victim: Visited<'_, N>,
        to_move: usize,
        roster: &Roster<'_, N>,
    ) -> Option<N> {
        // SAFETY: nothing here lowers a `len`.
        let visit = unsafe { victim.visit() }?;
        let mut stolen = visit.steal();
        let object = stolen.next()?;

        if to_move > 0
            && let Some(own) = LockedOwner::new(roster).filter(|own| own.height() == 0)
        {
            while own.limit() < to_move {
                let has_more_slots = self.reserve_slots(roster);
                if !has_more_slots {
                    break;
                }
            }
            for object in stolen.take(to_move.min(own.limit())) {
                own.place(object);
            }
            own.count_arrivals(own.height());
        }
        Some(object)
    }

    /// One object from the depot, which gives up its room.
    fn pop_one(&self, age: Age) -> Option<N> {
        let object = self.depot.pop(age)?;
        self.room.free(1);
        Some(object)
    }

    // Returning.

    /// Makes the object idle, or gives it back if `max_idle` leaves no room.
    pub(crate) fn put(&self, object: N, to: Destination, effort: Effort) -> Result<(), N> {
        if to == Destination::Depot {
            return self.put_under_lock(object, to, effort);
        }
        let Some(own) = self.own() else {
            return self.put_under_lock(object, to, effort);
        };
        self.review_mode(own);
        // A return that came here only for the review, must not wait for the lock. Nor must one from a plugin,
        // whose own copy of this crate always misses the warm path.
        let Err(object) = own.push(object) else { return Ok(()) };
        // Unless the cache is exact, the limit is zero only in a new magazine, or one that was suspended.
        if self.is_exact || own.limit() != SLOTS {
            return self.put_under_lock(object, to, effort);
        }
        own.skip_stolen();
        if own.height() == SLOTS {
            // The lock only saves swaps, which a private magazine does not make anyway.
            let roster = if own.is_private() { None } else { self.magazines.try_lock() };
            self.spill(own, roster.as_ref());
        }
        own.place(object);
        Ok(())
    }

    fn put_under_lock(&self, object: N, to: Destination, effort: Effort) -> Result<(), N> {
        let mut roster = self.magazines.lock();
        let to_magazine = to == Destination::Magazine && !self.is_suspended();
        let own = if to_magazine { self.own_or_new(&mut roster) } else { None };

        let make_room = || match own {
            Some(own) => self.make_room_in_own(own, &roster),
            None => self.make_room_in_depot(),
        };
        let mut has_room = make_room();
        if !has_room {
            has_room = self.reclaim_room(&roster, effort, make_room);
        }
        if !has_room {
            return Err(object);
        }
        match own {
            Some(own) => own.place(object),
            None => self.depot.fresh().push(object),
        }
        Ok(())
    }

    /// Reserves room for one object, and says whether there was any.
    fn make_room_in_depot(&self) -> bool {
        self.room.reserve(1).is_some()
    }

    /// Tries to give the caller's magazine a free slot within its limit, and says whether it has one.
    fn make_room_in_own(&self, own: Owner<'_, N>, roster: &Roster<'_, N>) -> bool {
        if self.room.is_limited() {
            // Stolen slots would otherwise use up the limit, and more and more room.
            locked_own(roster).close_gaps();
        } else {
            own.skip_stolen();
        }
        if own.height() == SLOTS {
            self.spill(own, Some(roster));
        }
        // With limited room, a spill lowers the limit as much as the height, so the object still needs room.
        if own.height() < own.limit() {
            return true;
        }
        self.reserve_slots(roster)
    }

    /// Moves a batch from the top of the caller's full magazine to the depot. `roster` is the lock, if the caller
    /// has it, as it always does where room is limited.
    fn spill(&self, own: Owner<'_, N>, roster: Option<&Roster<'_, N>>) {
        let fill_batch = |batch: &mut _| own.pop_batch(roster.map(locked_own), batch);
        self.depot.fresh().push_batch(fill_batch);
        if self.room.is_limited()
            && let Some(roster) = roster
        {
            // The room of these slots passes to the objects in the depot, so the quota does not change. Each
            // slot had one, since the caller has closed any gaps.
            locked_own(roster).set_limit(SLOTS - BATCH);
        }
    }

    // The limits of magazines.

    /// Raises the limit of the caller's magazine, and says whether there was any room for that. Limited room
    /// comes in doublings, so that a thread which needs one slot does not tie up many.
    fn reserve_slots(&self, roster: &Roster<'_, N>) -> bool {
        let wanted = if self.room.is_limited() { locked_own(roster).limit().max(1) } else { SLOTS };
        let Some(slots) = self.room.reserve(wanted) else { return false };
        self.raise_limit(roster, slots);
        true
    }

    /// Gives the caller's magazine room that has been reserved, and frees what it cannot use.
    fn raise_limit(&self, roster: &Roster<'_, N>, slots: usize) {
        let own = locked_own(roster);
        let wanted = own.limit() + slots;
        own.set_limit(wanted.min(SLOTS));
        self.room.free(wanted.saturating_sub(SLOTS));
    }

    /// Takes back the magazines' room, one at a time, until `try_again` succeeds. False if it never does.
    fn reclaim_room(
        &self,
        roster: &Roster<'_, N>,
        effort: Effort,
        try_again: impl Fn() -> bool,
    ) -> bool {
        let unfilled = all_magazines(roster).filter(|magazine| magazine.limit() > magazine.count());
        let rest = all_magazines(roster)
            .filter(|magazine| effort == Effort::Utmost && magazine.limit() > 0);
        for magazine in unfilled.chain(rest) {
            self.unload_and_revoke(magazine);
            let has_succeeded = try_again();
            if has_succeeded {
                return true;
            }
        }
        false
    }

    /// Like `reclaim_room`, for another cache that shares this one's quota.
    pub(crate) fn give_up_room(&self, enough: impl Fn() -> bool) {
        self.reclaim_room(&self.magazines.lock(), Effort::Usual, enough);
    }

    // Emptying magazines.

    /// Moves a magazine's objects to the depot, unless it is out of reach.
    fn unload(&self, magazine: Visited<'_, N>) {
        if self.room.is_limited() {
            // The objects take their room along, so the magazine cannot keep its limit.
            return self.unload_and_revoke(magazine);
        }
        // SAFETY: nothing here lowers a `len`.
        let Some(visit) = (unsafe { magazine.visit() }) else { return };
        for object in visit.steal() {
            self.depot.fresh().push(object);
        }
    }

    /// Like `unload`, and makes the magazine's limit zero.
    fn unload_and_revoke(&self, magazine: Visited<'_, N>) {
        // SAFETY: nothing here lowers a `len`.
        let Some(visit) = (unsafe { magazine.visit() }) else { return };
        let limit = visit.revoke();
        // An object beyond the limit has no room to take along. Its owner is about to take it back.
        let mut room_left = if self.room.is_limited() { limit } else { SLOTS };
        for object in visit.steal().take(room_left) {
            self.depot.fresh().push(object);
            room_left -= 1;
        }
        self.room.free(room_left);
    }

    /// Calls `unload` on the magazines that are `wanted`, with one heavy fence at most.
    fn unload_each(
        &self,
        roster: &Roster<'_, N>,
        wanted: fn(Visited<'_, N>) -> bool,
        unload: fn(&Self, Visited<'_, N>),
    ) {
        magazine::end_private(all_magazines(roster), wanted);
        for magazine in all_magazines(roster) {
            step();
            if wanted(magazine) {
                unload(self, magazine);
            }
        }
    }

    fn remove_exited(&self, roster: &mut Roster<'_, N>) {
        roster.remove_exited(|gone| self.unload_and_revoke(Visited::new(gone)));
    }

    /// Moves the objects of all magazines to the depot.
    pub(crate) fn gather(&self) {
        self.unload_each(&self.magazines.lock(), |magazine| !magazine.is_empty(), Self::unload);
    }

    // Modes.

    /// Lets the caller's magazine turn private, if it is time to and the lock is free.
    fn review_mode(&self, own: Owner<'_, N>) {
        let is_due = own.restart_countdown();
        if is_due && let Some(roster) = self.magazines.try_lock() {
            locked_own(&roster).review_mode(self.heavy_fence);
        }
    }

    /// Lets visitors into the caller's magazine again, if a sandbox has put it out of their reach. Slow paths
    /// begin with this. If it says true and the cache is suspended, the caller suspends it again to collect
    /// the objects.
    #[inline]
    pub(crate) fn bring_own_into_reach(&self) -> bool {
        let is_out_of_reach = self.own().is_some_and(|own| own.is_out_of_reach());
        if is_out_of_reach {
            locked_own(&self.magazines.lock()).share();
        }
        is_out_of_reach
    }

    // Suspending.

    /// Moves all objects to the depot. Until `resume`, `put` goes there too, a take finds nothing, and only the pool
    /// gets objects, with `remove`.
    ///
    /// If a magazine is out of reach, its owner is given `at_exit` to run, which should call this again.
    pub(crate) fn suspend(&self, at_exit: impl Fn() -> ExitJob) {
        let roster = self.magazines.lock();
        self.suspended.store(true, Relaxed);
        // SeqCst: pairs with the fence in `was_suspended_meanwhile`, and for a close, in `Marks::mark_around`.
        fence(SeqCst);
        let is_open = |magazine: Visited<'_, N>| magazine.limit() > 0 || !magazine.is_empty();
        self.unload_each(&roster, is_open, Self::unload_and_revoke);
        for magazine in all_magazines(&roster) {
            if let Some(owner) = magazine.owner_in_need_of_exit_job() {
                owner.at_exit(at_exit());
                // It may have exited too early for that.
                self.unload_and_revoke(magazine);
            }
        }
    }

    /// Removes an object from the depot, trying these ages in turn. It works even if the cache is suspended.
    pub(crate) fn remove(&self, ages: &[Age]) -> Option<N> {
        let _roster = self.magazines.lock();
        for &age in ages {
            if let Some(object) = self.pop_one(age) {
                return Some(object);
            }
        }
        None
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

    /// If not, `suspend` can miss an object that returns at the same moment.
    pub(crate) fn fences_each_return(&self) -> bool {
        self.fences_each_return
    }

    // Upkeep.

    /// Ends an expiry period. Fresh objects become stale, and stale ones that the sweep spared become fresh.
    pub(crate) fn begin_period(&self) {
        let roster = self.magazines.lock();
        self.unload_each(&roster, |magazine| !magazine.is_empty(), Self::unload);
        self.depot.swap_generations();
    }

    /// Tests up to `most` of the depot's objects of one age, each once if other threads are quiet. A later call
    /// carries on with the others. After each test, `done` gets the object if it failed, and says whether to go
    /// on. Neither may panic.
    pub(crate) fn sift(
        &self,
        age: Age,
        most: usize,
        tester: Tester,
        mut keep: impl FnMut(&N) -> bool,
        mut done: impl FnMut(Option<N>) -> ControlFlow<()>,
    ) {
        let Some(objects) = self.depot.generation(age) else { return };
        self.break_batches(objects, most);
        for _ in 0..objects.singles().min(most) {
            step();
            let roster = if tester == Tester::Crate { Some(self.magazines.lock()) } else { None };
            let Some(object) = objects.pop() else { break };
            let failed = if keep(&object) {
                objects.push(object);
                None
            } else {
                self.room.free(1);
                Some(object)
            };
            drop(roster);
            if done(failed).is_break() {
                break;
            }
        }
    }

    /// Turns batches into singles, until there are so many more of those or no batch is left.
    fn break_batches(&self, objects: &Generation<N>, more: usize) {
        let enough = objects.singles().saturating_add(more);
        // Bounded, because other threads may keep adding batches and taking singles.
        for _ in 0..objects.len().min(more) {
            let _roster = self.magazines.lock();
            if objects.singles() >= enough {
                break;
            }
            let has_broken_one = objects.break_batch();
            if !has_broken_one {
                break;
            }
        }
    }

    /// How many objects are idle, which is exact unless other threads are moving some. It first frees the magazines of
    /// threads that have gone, so that its cost follows those that are left.
    pub(crate) fn len(&self) -> usize {
        let mut roster = self.magazines.lock();
        self.remove_exited(&mut roster);
        let mut len = self.depot.len();
        for magazine in all_magazines(&roster) {
            step();
            len += magazine.count();
        }
        len
    }

    /// Like `len`, and quicker if the cache is suspended, since its magazines are then as good as empty.
    pub(crate) fn len_in_reach(&self) -> usize {
        if self.is_suspended() { self.depot.len() } else { self.len() }
    }

    /// A guess at whether a take would have to steal.
    pub(crate) fn is_dry(&self) -> bool {
        self.own().is_none_or(|own| own.height() == 0) && self.depot.len() == 0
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

fn locked_own<'a, N: Pointer>(roster: &'a Roster<'_, N>) -> LockedOwner<'a, N> {
    LockedOwner::new(roster).expect("the caller has a magazine")
}

impl<N: Pointer> Drop for Cache<N> {
    fn drop(&mut self) {
        // A failed model has taken loom's objects with it.
        if MODEL && std::thread::panicking() {
            return;
        }
        for magazine in self.magazines.lock().iter() {
            magazine.wait_for_owner();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::iter;
    use std::sync::mpsc;
    use std::time::Duration;

    #[test]
    fn slots_that_steals_have_emptied_use_up_no_room() {
        let quota = crate::sync::Arc::new(Quota::new(1000));
        let room = Room::Shared(quota.clone(), std::num::NonZeroUsize::MIN);
        let cache = Cache::new(room, Demand::None, false);
        let put = |object| cache.put(object, Destination::Magazine, Effort::Usual).unwrap();
        let steal = || cache.steal(&mut cache.magazines.lock()).unwrap();
        for number in 0..3 {
            put(Box::new(number));
        }
        // Each steal leaves a gap, which the next return covers.
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let stolen: Vec<_> = iter::repeat_with(steal).take(rng.usize(1..3)).collect();
            for object in stolen {
                cache.shortcut().push(object).unwrap_or_else(put);
            }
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
