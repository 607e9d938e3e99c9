//! Where idle objects live. This part runs no hook, and neither counts the pool's size nor keeps its waiters.
//!
//! The layout is from Bonwick and Adams, "Magazines and Vmem" (USENIX 2001). Each thread has a
//! *magazine*, a small stack that serves most takes and returns. A full one spills a batch to the
//! *depot*, which all threads share, and an empty one refills from there. Their magazines are their
//! owners' alone. Ours can be stolen from, so that caps, trims and expiry reach every object.
//!
//! A magazine's *limit* is how many objects it may hold. Without `max_idle` that is all of its slots. With it, a
//! magazine at its limit asks for more [`room`], and spills only once all of its slots are filled. [`magazine`]
//! explains its *shared* and *private* modes, and how a sandbox can put one *out of reach*.
//!
//! The `N` of a cache is a pointer to a node or to a buffer, and never the user's type.
//!
//! # The lock and the gate
//!
//! One lock covers the list of magazines, and each visit to another thread's. A `Roster` is that list, locked.
//!
//! A thread's dealings with the depot, and with its own limit, take no lock. So a thread that is paused holds up no
//! other there. They need a pass from the [`gate`] instead, of which any number can be out.
//!
//! # Suspending
//!
//! At times the pool must get each object that comes free: for a waiter, or to destroy it. A check for
//! that would slow every return. Instead the pool *suspends* the cache. That closes the gate, moves all objects to the
//! depot, and revokes every magazine's limit. Warm takes and returns then fail by themselves, as they
//! would at an empty or a full magazine, and the slow ones fail at the gate, until the pool resumes the cache.
//!
//! What works under the lock, such as a trim, can still bring an object to light then. So the pool looks again after that.

mod batch;
mod depot;
mod gate;
mod magazine;
mod room;
mod shelf;
#[cfg(all(test, not(loom)))]
mod tests;

pub(crate) use depot::Age;
pub(crate) use room::{Quota, Room};

use crate::common::steps::step;
use crate::engine::pointer::Pointer;
use crate::engine::threads::{self, ExitJob, PerThread};
use crate::sync::{HeavyFence, MODEL, Pause, capacity, stop_point};
use batch::{BATCH, Batch};
use depot::{Depot, Generation};
use gate::Gate;
use magazine::{LockedOwner, Magazine, Owner, SLOTS, Visited};
use std::iter;
use std::ops::ControlFlow;

/// Below this many, moving objects along with a stolen one would only make their owner steal them back.
const WORTH_MOVING: usize = capacity(2, 1);

/// A take gets at most one part in this many of the singles, so that other threads need not steal theirs.
const SINGLES_SHARE: usize = capacity(8, 1);

type Roster<'a, N> = threads::Roster<'a, Magazine<N>>;

// In this order, so that what changes off the warm path lies together, after the lock at the end of `magazines`.
#[repr(C)]
pub(crate) struct Cache<N: Pointer> {
    depot: Depot<N>,
    fences_each_return: bool,
    has_checks: bool,
    /// See `search`.
    is_frugal: bool,
    heavy_fence: Option<HeavyFence>,
    magazines: PerThread<Magazine<N>>,
    room: Room,
    /// Closed while the cache is suspended.
    gate: Gate,
}

/// What a cache needs to know of its pool.
pub(crate) struct Settings {
    pub(crate) room: Room,
    /// Whether a take may be refused, or wait, for want of an object.
    pub(crate) can_run_out: bool,
    /// For `Shortcut::pop` to tell.
    pub(crate) has_checks: bool,
    /// While the pool has no more objects than this, only a thread's first take or return allocates.
    pub(crate) prewarmed: usize,
}

/// Gives the pool's size, which says whether the reserve is enough. A cache with none never asks.
type PoolSize<'a> = &'a dyn Fn() -> usize;

/// Why the cache has given an object back.
pub(crate) enum Refused<N> {
    Suspended(N),
    /// Under `max_idle`.
    NoRoom(N),
}

impl<N> Refused<N> {
    pub(crate) fn into_object(self) -> N {
        let (Self::Suspended(object) | Self::NoRoom(object)) = self;
        object
    }
}

/// How long a take waits for the lock, which it needs in order to steal.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    /// For a take that has something else to try.
    Brief,
    Endless,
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
    #[inline]
    pub(crate) fn new(Settings { room, can_run_out, has_checks, prewarmed }: Settings) -> Self {
        let heavy_fence = HeavyFence::request();
        // With a heavy fence, shared mode is only a passing state, and its cost does not matter.
        let fences_each_return = can_run_out || room.is_limited() || heavy_fence.is_some() || MODEL;
        let is_frugal = can_run_out || room.is_limited() || prewarmed > 0;
        // A take can make a few objects while a paused thread hides the idle ones. The margin keeps that from costing
        // a return an allocation.
        let reserve = if prewarmed > 0 { prewarmed.saturating_add(SLOTS) } else { 0 };
        Self {
            magazines: PerThread::new(),
            depot: Depot::new(reserve),
            room,
            gate: Gate::new(),
            fences_each_return,
            has_checks,
            is_frugal,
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

    /// The caller's magazine, with at least so many slots. It locks only if there is none, or to grow it, after which
    /// any earlier `Owner` is of no use. `None` late in the thread's exit.
    fn own_with(&self, slots: usize) -> Option<Owner<'_, N>> {
        let own = self.own().filter(|own| own.capacity() >= slots);
        own.or_else(|| self.provide_own(&mut self.magazines.lock(), slots))
    }

    /// Like `own_with`, under the lock.
    fn provide_own<'a>(&self, roster: &mut Roster<'a, N>, slots: usize) -> Option<Owner<'a, N>> {
        let slots = if self.has_reserve() { SLOTS } else { slots };
        let new = || Magazine::new(slots, self.fences_each_return, self.has_checks);
        let own = roster.local_or(new, |gone| self.unload_and_revoke(Visited::new(gone)))?;
        if own.capacity() < slots {
            let larger = locked_own(roster).outgrow();
            roster.replace_local(larger);
        }
        let own = roster.local().map(Owner::new)?;
        // Room that costs nothing comes at once, which spares the thread a pass.
        if !self.room.is_limited() && !self.is_suspended() {
            self.reserve_slots(own);
        }
        Some(own)
    }

    fn has_reserve(&self) -> bool {
        self.depot.reserve() > 0
    }

    /// Slow takes and returns begin with this. In a prewarmed pool, a thread's first makes the magazine that a later
    /// one may need, so that no later one allocates.
    ///
    /// It also lets visitors into the magazine again, if a sandbox has put it out of their reach, and then says true.
    /// If the cache is suspended, the caller must then suspend it again, to collect the objects.
    #[must_use]
    pub(crate) fn prepare_own(&self) -> bool {
        let own = if self.has_reserve() { self.own_with(1) } else { self.own() };
        let is_out_of_reach = own.is_some_and(|own| own.is_out_of_reach());
        if is_out_of_reach {
            locked_own(&self.magazines.lock()).share();
        }
        is_out_of_reach
    }

    /// Lets the caller's magazine turn private, if it is time to and the lock is free.
    fn review_mode(&self, own: Owner<'_, N>) {
        let is_due = own.restart_countdown();
        if is_due && let Some(roster) = self.magazines.try_lock() {
            locked_own(&roster).review_mode(self.heavy_fence);
        }
    }

    // Taking.

    /// An object from the caller's magazine, or else the depot, or else another magazine. It can miss one that is on
    /// the move, and finds none while the cache is suspended.
    pub(crate) fn take(&self, patience: Patience) -> Option<N> {
        if self.is_suspended() {
            return None;
        }
        let own = self.own();
        if let Some(object) = own.and_then(|own| self.take_from_own(own)) {
            return Some(object);
        }
        if let Some(object) = self.take_fresh() {
            return Some(object);
        }
        let is_alone = self.magazines.len() == usize::from(own.is_some());
        if !is_alone && let Some(object) = self.search(patience) {
            return Some(object);
        }
        // Stale objects come last and one at a time, so that the load uses no more of them than it needs.
        if self.has_stale() { self.take_one(Age::Stale) } else { None }
    }

    /// Steals, and looks at the depot again for what has come meanwhile.
    ///
    /// While another thread has the lock, it keeps trying for a moment. A take that gave up at once would often make an
    /// object while others are idle, and those would keep a busy pool from ever shrinking.
    ///
    /// A *frugal* cache, which has a reserve or a cap or can run out, gives a batch on the move that moment too. In any other a take is
    /// *hasty*: it makes an object rather than wait for a batch, or chase a thread that is returning at full speed.
    /// With a magazine's worth more, the two threads trade batches, which is up to twice as fast as stealing.
    fn search(&self, patience: Patience) -> Option<N> {
        // A model must not depend on speed.
        let is_hasty = !self.is_frugal && patience == Patience::Brief && !MODEL;
        let pause = Pause::new();
        loop {
            let was_moving = self.gate.is_in_use();
            let roster = match patience {
                Patience::Brief => self.magazines.try_lock(),
                Patience::Endless => Some(self.magazines.lock()),
            };
            let was_busy = roster.is_none();
            if let Some(object) = roster.and_then(|roster| self.steal(roster, is_hasty)) {
                return Some(object);
            }
            let was_moving = was_moving || self.gate.is_in_use();
            let may_have_missed = was_busy || (was_moving && !is_hasty);
            if let Some(object) = self.take_fresh() {
                return Some(object);
            }
            if !may_have_missed || pause.has_lasted() {
                return None;
            }
            pause.wait();
        }
    }

    /// An object from the caller's magazine, whatever has been stolen above it.
    fn take_from_own(&self, own: Owner<'_, N>) -> Option<N> {
        self.review_mode(own);
        while own.height() > 0 && !own.is_out_of_reach() {
            if let Some((object, _)) = own.pop() {
                return Some(object);
            }
            own.skip_stolen();
        }
        None
    }

    fn take_fresh(&self) -> Option<N> {
        let fresh = self.depot.generation(Age::Fresh)?;
        let refilled = if fresh.has_batch() {
            self.take_batch(fresh)
        } else {
            match fresh.singles() {
                0 => return None,
                singles => self.take_singles(fresh, singles / SINGLES_SHARE),
            }
        };
        refilled.or_else(|| self.take_one(Age::Fresh))
    }

    /// Gives one object of a batch, and moves the rest to the caller's magazine, if that is empty.
    fn take_batch(&self, from: &Generation<N>) -> Option<N> {
        let own = self.own_with(BATCH).filter(|own| own.height() == 0)?;
        let _pass = self.gate.enter()?;
        from.pop_batch(|batch| self.refill(own, batch))?
    }

    /// Like `take_batch`, for a share of the singles, if they are many. One slow take then serves several.
    fn take_singles(&self, from: &Generation<N>, share: usize) -> Option<N> {
        if share <= WORTH_MOVING {
            return None;
        }
        let own = self.own().filter(|own| own.height() == 0)?;
        let _pass = self.gate.enter()?;
        let singles = iter::from_fn(|| from.pop()).take(share.min(own.capacity()));
        self.refill(own, &mut Batch::of(singles))
    }

    /// The caller has a pass, and its magazine is empty and has the slots.
    fn refill(&self, own: Owner<'_, N>, batch: &mut Batch<N>) -> Option<N> {
        let room = batch.len();
        let object = batch.pop();
        own.place_batch(batch);
        // The batch's room comes with it, and comes last. A visitor that revoked it any sooner would free it, and
        // leave the objects.
        if self.room.is_limited() || own.limit() < room {
            self.raise_limit(own, room);
        }
        object
    }

    fn take_one(&self, age: Age) -> Option<N> {
        let _pass = self.gate.enter()?;
        self.pop_one(age)
    }

    /// One object from the depot, which gives up its room. The caller has a pass or the lock.
    fn pop_one(&self, age: Age) -> Option<N> {
        let object = self.depot.pop(age)?;
        self.room.free(1);
        Some(object)
    }

    /// Takes an object from the first magazine that has one. That magazine keeps its limit.
    fn steal(&self, mut roster: Roster<'_, N>, is_hasty: bool) -> Option<N> {
        if self.is_suspended() {
            return None;
        }
        if self.has_reserve() {
            // This take must free nothing.
            roster.retire_exited(|gone| self.unload_and_revoke(Visited::new(gone)));
        } else {
            self.remove_exited(&mut roster);
        }
        let mut stolen = None;
        let mut to_move = 0;
        for victim in all_magazines(&roster) {
            step();
            let height = if is_hasty { Some(victim.height()) } else { None };
            let count = victim.count();
            if count == 0 {
                continue;
            }
            if let Some(height) = height {
                let is_busy = victim.note_look(height);
                if is_busy {
                    continue;
                }
            }
            // A thread that takes what another returns would otherwise pay for a visit each time.
            to_move = if count / 2 >= WORTH_MOVING { count / 2 } else { 0 };
            stolen = self.steal_from(victim, to_move, &roster);
            if stolen.is_some() {
                break;
            }
        }
        if stolen.is_some() && to_move > 0 {
            // If the caller lacked the slots to move them to, it will have them next time.
            self.provide_own(&mut roster, to_move);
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
        stop_point();

        if to_move > 0
            && let Some(own) = LockedOwner::new(roster).filter(|own| own.height() == 0)
        {
            while own.limit() < to_move.min(own.capacity()) {
                let has_more_slots = self.reserve_slots(*own);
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

    // Returning.

    /// Makes the object idle, in the caller's magazine if that can be done.
    pub(crate) fn put(&self, mut object: N, pool_size: PoolSize<'_>) -> Result<(), Refused<N>> {
        if self.is_suspended() {
            return Err(Refused::Suspended(object));
        }
        if let Some(mut own) = self.own_with(1) {
            // A plugin's returns all come here, since its own copy of this crate always misses the warm path.
            own.count_arrivals(1);
            self.review_mode(own);
            if own.height() >= own.limit() {
                own = self.make_space(own, pool_size);
            }
            let Err(refused) = own.push_slowly(object) else { return Ok(()) };
            object = refused;
            // The only magazine has no room to give back, so there is no need to lock. A limit of zero may mean
            // that a suspension has begun, and then a take may want this object.
            let is_filled = (1..=own.height()).contains(&own.limit()) && !own.may_have_gaps();
            if is_filled && self.room.is_used_up() && self.magazines.len() == 1 {
                return Err(Refused::NoRoom(object));
            }
        }
        self.put_in_depot(object)
    }

    /// Tries to give the caller's magazine a free slot within its limit. That may replace it with a larger one.
    fn make_space<'a>(&'a self, own: Owner<'a, N>, pool_size: PoolSize<'_>) -> Owner<'a, N> {
        own.skip_stolen();
        // Stolen slots would otherwise use up the limit, and more and more room.
        let gaps_cost_room = self.room.is_limited() && own.may_have_gaps();
        if gaps_cost_room && let Some(roster) = self.magazines.try_lock() {
            locked_own(&roster).close_gaps();
        }
        if own.height() < own.limit() || self.room.is_used_up() {
            return own;
        }
        let own = self.own_with(SLOTS.min(own.height() + 1)).expect("the caller has a magazine");
        let Some(_pass) = self.gate.enter() else { return own };
        if own.height() == SLOTS {
            self.spill(own, pool_size);
        } else {
            self.reserve_slots(own);
        }
        own
    }

    /// Moves a batch from the top of the caller's full magazine to the depot, or as much of one as there is room for.
    /// The magazine keeps its limit. The caller has a pass.
    fn spill(&self, own: Owner<'_, N>, pool_size: PoolSize<'_>) {
        let Some(room) = self.room.reserve(BATCH) else { return };
        let fill = |batch: &mut _| {
            // The lock only saves swaps, which a private magazine does not make anyway.
            let roster = if own.is_private() { None } else { self.magazines.try_lock() };
            let locked = roster.as_ref().map(locked_own);
            // A constant count has its loops unrolled.
            match room {
                BATCH => own.pop_batch(BATCH, locked, batch),
                fewer => own.pop_batch(fewer, locked, batch),
            }
        };
        let may_allocate = !self.has_reserve() || pool_size() > self.depot.reserve();
        let spilled = self.depot.fresh().push_batch(may_allocate, fill);
        self.room.free(room - spilled);
    }

    /// Makes the object idle in the depot. If no room is free, it takes some back from a magazine.
    pub(crate) fn put_in_depot(&self, mut object: N) -> Result<(), Refused<N>> {
        if !self.room.is_used_up() {
            let Some(_pass) = self.gate.enter() else { return Err(Refused::Suspended(object)) };
            let Err(refused) = self.set_aside(object) else { return Ok(()) };
            object = refused;
        }
        let roster = self.magazines.lock();
        if self.is_suspended() {
            return Err(Refused::Suspended(object));
        }
        self.reclaim_room(&roster, || !self.room.is_used_up());
        self.set_aside(object).map_err(Refused::NoRoom)
    }

    /// Moves the object to the depot if there is room, even while the cache is suspended. The caller must keep anyone
    /// from suspending it meanwhile, as a pass, the lock and the pool's own lock each do.
    pub(crate) fn set_aside(&self, object: N) -> Result<(), N> {
        if self.room.reserve(1).is_none() {
            return Err(object);
        }
        self.depot.fresh().push(object);
        Ok(())
    }

    // The limits of magazines. Raising one needs a pass or the lock.

    /// Raises the limit of the caller's magazine, and says whether there was any room for that. Limited room
    /// comes in doublings, so that a thread which needs one slot does not tie up many.
    fn reserve_slots(&self, own: Owner<'_, N>) -> bool {
        let wanted = if self.room.is_limited() { own.limit().max(1) } else { SLOTS };
        let Some(slots) = self.room.reserve_slots(wanted) else { return false };
        self.raise_limit(own, slots);
        true
    }

    /// Gives the caller's magazine room that has been reserved, and frees what it cannot use.
    fn raise_limit(&self, own: Owner<'_, N>, slots: usize) {
        debug_assert!(self.own().is_some_and(|newest| newest.capacity() == own.capacity()));
        let left_over = own.raise_limit(slots);
        self.room.free(left_over);
    }

    /// Takes back the room of magazines that have not filled theirs, one at a time, until there is enough. With other
    /// threads quiet, that finds all there is.
    fn reclaim_room(&self, roster: &Roster<'_, N>, is_enough: impl Fn() -> bool) {
        for magazine in all_magazines(roster) {
            if is_enough() {
                return;
            }
            if magazine.limit() > magazine.count() {
                self.unload_and_revoke(magazine);
            }
        }
    }

    /// Like `reclaim_room`, for another cache that shares this one's quota.
    pub(crate) fn give_up_room(&self, is_enough: impl Fn() -> bool) {
        self.reclaim_room(&self.magazines.lock(), is_enough);
    }

    /// Whether a sandbox keeps any magazine's objects and room from other threads.
    pub(crate) fn is_any_out_of_reach(&self) -> bool {
        all_magazines(&self.magazines.lock()).any(Visited::is_kept_from_visitors)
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
        self.revoke(magazine, None);
    }

    /// Like `unload_and_revoke`. If there is a list, the objects go there and leave the cache.
    fn revoke(&self, magazine: Visited<'_, N>, mut list: Option<&mut Vec<N>>) {
        // SAFETY: nothing here lowers a `len`.
        let Some(visit) = (unsafe { magazine.visit() }) else { return };
        let limit = visit.revoke();
        // An object beyond the limit has no room to take along. Its owner is about to take it back, or to bring room.
        let mut room_left = if self.room.is_limited() { limit } else { SLOTS };
        for object in visit.steal().take(room_left) {
            if let Some(list) = &mut list {
                list.push(object);
            } else {
                self.depot.fresh().push(object);
                room_left -= 1;
            }
        }
        self.room.free(room_left);
    }

    /// Calls `unload` on the magazines that are `wanted`, with one heavy fence at most.
    fn unload_each(
        roster: &Roster<'_, N>,
        wanted: fn(Visited<'_, N>) -> bool,
        mut unload: impl FnMut(Visited<'_, N>),
    ) {
        magazine::end_private(all_magazines(roster), wanted);
        for magazine in all_magazines(roster) {
            step();
            if wanted(magazine) {
                unload(magazine);
            }
        }
    }

    fn unload_all(&self, roster: &Roster<'_, N>) {
        Self::unload_each(roster, |magazine| !magazine.is_empty(), |it| self.unload(it));
    }

    fn remove_exited(&self, roster: &mut Roster<'_, N>) {
        roster.remove_exited(|gone| self.unload_and_revoke(Visited::new(gone)));
    }

    /// Moves the objects of all magazines to the depot.
    pub(crate) fn gather(&self) {
        self.unload_all(&self.magazines.lock());
    }

    // Suspending. The caller of `suspend` and `resume` holds the pool's own lock.

    /// Moves all objects to the depot. Until `resume`, `take` and `put` fail, and only the pool gets objects, with
    /// `remove`. A pool that will only destroy them gives a list, and they all go there instead.
    ///
    /// If a magazine is out of reach, its owner is given `at_exit` to run, which should call this again.
    pub(crate) fn suspend(&self, mut list: Option<&mut Vec<N>>, at_exit: impl Fn() -> ExitJob) {
        // Before the lock, so that whoever has that after this call sees that the cache is suspended.
        self.gate.close();
        let roster = self.magazines.lock();
        let is_open = |magazine: Visited<'_, N>| magazine.limit() > 0 || !magazine.is_empty();
        Self::unload_each(&roster, is_open, |magazine| self.revoke(magazine, list.as_deref_mut()));
        for magazine in all_magazines(&roster) {
            if let Some(owner) = magazine.owner_in_need_of_exit_job() {
                owner.at_exit(at_exit());
                // It may have exited too early for that.
                self.revoke(magazine, list.as_deref_mut());
            }
        }
        if let Some(list) = list {
            let removed = self.depot.remove_all(list);
            self.room.free(removed);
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
        self.gate.open();
    }

    #[inline]
    pub(crate) fn is_suspended(&self) -> bool {
        self.gate.is_closed()
    }

    /// If not, `suspend` can miss an object that returns at the same moment.
    pub(crate) fn fences_each_return(&self) -> bool {
        self.fences_each_return
    }

    // Upkeep.

    /// Ends an expiry period. Fresh objects become stale, and stale ones that the sweep spared become fresh.
    pub(crate) fn begin_period(&self) {
        let roster = self.magazines.lock();
        self.unload_all(&roster);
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
                // Under the lock, so either a suspension finds the object or `done` finds the cache suspended.
                let _roster = roster.unwrap_or_else(|| self.magazines.lock());
                objects.push_in_order(object);
                None
            } else {
                self.room.free(1);
                drop(roster);
                Some(object)
            };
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
        self.magazines.len()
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
        for magazine in self.magazines.values() {
            magazine.wait_for_owner();
        }
    }
}
