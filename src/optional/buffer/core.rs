//! The classes, the ledger of bytes and the queue of waiters, joined up. It works as a `Pool`'s core does.
//!
//! A take tries the classes that will do. If they have nothing, it locks and asks the ledger for room.
//! Idle buffers give way to it, but only if that makes room enough. If not, it suspends every class, which
//! brings all idle buffers to light, and joins the queue.
//!
//! Two rules hold whenever the lock is free, and `unlock` restores them:
//!
//! 1. While the pool *needs bytes* (a take waits, or it is closed or above `max_bytes`), every class is
//!    suspended. So each return and each new take comes here. A class resumes at its first use afterwards.
//! 2. The oldest waiter could not be served even if all idle buffers went.
//!
//! Idle buffers are empty, so freeing one runs no user code.

use super::any_vec::AnyVec;
use super::classes::{Class, Classes};
use super::idle_room::IdleRoom;
use super::ledger::Ledger;
use super::sizes::{Ask, Sizes};
use crate::common::error::TakeError;
use crate::common::stats::Stats;
use crate::common::unwind::Deferred;
use crate::engine::cache::{self, Cache, Room};
use crate::engine::threads::ExitJob;
use crate::engine::wait::{Queue, Supply, Woken};
use crate::sync::{Arc, Mutex, MutexGuard};
use crate::upkeep::{Expiry, Upkeep};
use std::num::NonZeroUsize;
use std::time::Duration;

/// A buffer as the pool keeps it. One that is idle has the capacity of its class, and is counted so.
// Aligned, so that two threads' buffers never share a cache line.
#[repr(align(64))]
pub(super) struct Block {
    /// It is from the core's `new_vec`. Both are private, so that neither can be swapped for another pool's.
    vec: AnyVec,
    core: Core,
    /// The capacity that the ledger counts it with.
    pub(super) charged: usize,
}

impl Block {
    /// It has no capacity yet.
    pub(super) fn new(core: &Core) -> Box<Self> {
        Box::new(Self { vec: (core.0.new_vec)(), core: core.clone(), charged: 0 })
    }

    #[inline(always)]
    pub(super) fn core(&self) -> &Core {
        &self.core
    }

    #[inline(always)]
    pub(super) fn vec(&self) -> &AnyVec {
        &self.vec
    }

    /// See [`AnyVec::try_grow_to`].
    pub(super) fn try_grow_to(&mut self, capacity: usize) -> bool {
        self.vec.try_grow_to(capacity)
    }

    /// # Safety
    ///
    /// As for [`AnyVec::typed_mut`].
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(super) unsafe fn typed_mut<T>(&mut self) -> &mut Vec<T> {
        // SAFETY: as the caller promises.
        unsafe { self.vec.typed_mut() }
    }
}

pub(super) type BlockClass = Class<Box<Block>>;

/// A counted reference. Every buffer holds one, so it can outlive its pool.
#[derive(Clone)]
pub(super) struct Core(Arc<Shared>);

// In this order, so that a warm take reads nothing near the lock or the reference count.
#[repr(C, align(64))]
struct Shared {
    sizes: Sizes,
    classes: Classes<Box<Block>>,
    has_max_bytes: bool,
    /// Nothing expires while the pool has fewer bytes than this.
    floor: usize,
    upkeep: Upkeep,
    new_vec: fn() -> AnyVec,
    /// A pointer, so that the job's code is that of the pool's builder, and not of a plugin that may be unloaded.
    exit_job: fn(&Core) -> ExitJob,
    state: Mutex<State>,
}

pub(super) struct State {
    takers: Queue<Ask, Grant>,
    pub(super) ledger: Ledger,
    idle_room: Option<IdleRoom>,
    is_closed: bool,
    /// Whether it was above the floor at the last unlock.
    pub(super) can_expire: bool,
    /// How often idle buffers have given way.
    turn: usize,
}

/// What a take is given. Either is counted already.
pub(super) enum Grant {
    Buffer(Box<Block>),
    /// Room for a new buffer of this capacity.
    Room(usize),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Limits {
    pub(super) max_bytes: Option<usize>,
    pub(super) max_idle_bytes: Option<usize>,
    pub(super) overtaking: Option<Duration>,
    pub(super) expiry: Expiry,
}

impl State {
    fn has_surplus(&self) -> bool {
        self.is_closed || self.ledger.shortfall(0) > 0
    }

    fn needs_bytes(&self) -> bool {
        self.has_surplus() || !self.takers.is_empty()
    }

    /// Room for a buffer that only saves time. It leaves half of each cap, so it never displaces another. It also
    /// stays within the bound, unless the user has said how much may be idle.
    fn reserve_extra(&mut self, class: &BlockClass) -> Option<Grant> {
        let total = self.ledger.bytes().checked_add(class.bytes)?;
        let caps = [self.ledger.max_bytes, self.idle_room.as_ref().map(|room| room.quota.max())];
        let leaves_half = caps.into_iter().flatten().all(|cap| total <= cap / 2);
        let passes_bound = self.idle_room.is_none() && self.ledger.would_pass_bound(class.bytes);
        if !leaves_half || passes_bound || self.needs_bytes() {
            return None;
        }
        self.ledger.add(class.bytes);
        Some(Grant::Room(class.capacity))
    }

    /// Whether idle buffers must give way to so many more bytes. A user who sets a cap has chosen how much to keep.
    fn is_held_to_bound(&self, more: usize) -> bool {
        let has_cap = self.ledger.max_bytes.is_some() || self.idle_room.is_some();
        !has_cap && self.ledger.would_pass_bound(more)
    }

    pub(super) fn take_clogged(&mut self) -> bool {
        self.idle_room.as_mut().is_some_and(IdleRoom::take_clogged)
    }
}

impl Core {
    pub(super) fn new(
        element_size: usize,
        new_vec: fn() -> AnyVec,
        limits: Limits,
        floor: usize,
    ) -> Self {
        Self(Arc::new(Shared {
            sizes: Sizes::new(element_size, limits.max_bytes),
            classes: Classes::new(),
            has_max_bytes: limits.max_bytes.is_some(),
            floor,
            upkeep: Upkeep::new(limits.expiry, 0),
            new_vec,
            exit_job: |core| {
                let core = core.clone();
                Box::new(move || core.serve_from_classes())
            },
            state: Mutex::new(State {
                takers: Queue::new(limits.overtaking),
                ledger: Ledger::new(limits.max_bytes),
                idle_room: limits.max_idle_bytes.map(IdleRoom::new),
                is_closed: false,
                can_expire: false,
                turn: 0,
            }),
        }))
    }

    #[inline(always)]
    pub(super) fn sizes(&self) -> &Sizes {
        &self.0.sizes
    }

    #[inline(always)]
    pub(super) fn classes(&self) -> &Classes<Box<Block>> {
        &self.0.classes
    }

    /// A guard takes the type of its elements from the pool that lent it.
    #[inline(always)]
    pub(super) fn assert_owns(&self, block: &Block) {
        assert!(Arc::ptr_eq(&self.0, &block.core.0), "the buffer is another pool's");
    }

    pub(super) fn upkeep(&self) -> &Upkeep {
        &self.0.upkeep
    }

    /// Runs `f` under the lock, and then serves the waiters that fit. A waker's panic can come out of that.
    pub(super) fn change<R>(&self, f: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.lock();
        let result = f(&mut state);
        self.unlock(state);
        result
    }

    fn open(&self, state: &State, class: usize) -> &BlockClass {
        self.classes().open(class, || {
            let capacity = self.sizes().capacity_of(class);
            let room = match (&state.idle_room, NonZeroUsize::new(self.sizes().bytes(capacity))) {
                (Some(room), Some(weight)) => Room::Shared(Arc::clone(&room.quota), weight),
                _ => Room::Unlimited,
            };
            let can_run_out = self.0.has_max_bytes;
            let settings = cache::Settings { room, can_run_out, has_checks: false, prewarmed: 0 };
            Class::new(Cache::new(settings), capacity, self.sizes().bytes(capacity))
        })
    }

    /// Something for the take that is first in line.
    fn supply(&self, state: &mut State, ask: Ask) -> Option<Grant> {
        if let Some(block) = self.classes().take_set_aside_for(ask) {
            return Some(Grant::Buffer(block));
        }
        let bytes = self.sizes().bytes(ask.capacity);
        let fits = self.make_room(state, bytes);
        if !fits {
            return None;
        }
        state.ledger.add(bytes);
        Some(Grant::Room(ask.capacity))
    }

    /// Frees idle buffers until so many more bytes fit, if they can. After false, every class is suspended.
    pub(super) fn make_room(&self, state: &mut State, bytes: usize) -> bool {
        if state.is_held_to_bound(bytes) {
            self.make_room_within_bound(state, bytes);
        }
        while let short @ 1.. = state.ledger.shortfall(bytes) {
            if self.classes().have_idle(short) {
                self.evict_while(state, |state| state.ledger.shortfall(bytes) > 0);
            }
            if state.ledger.shortfall(bytes) == 0 {
                break;
            }
            // Busy threads can hide buffers from the count, and from the eviction.
            let has_suspended_more = self.suspend();
            if !has_suspended_more {
                return false;
            }
        }
        true
    }

    /// It never refuses: if too little is idle, then the load has raised the bound.
    fn make_room_within_bound(&self, state: &mut State, bytes: usize) {
        let in_use = state.ledger.bytes().saturating_sub(self.classes().idle_bytes());
        state.ledger.note_in_use(in_use.saturating_add(bytes));
        self.evict_while(state, |state| state.ledger.would_pass_bound(bytes));
    }

    fn evict_while(&self, state: &mut State, is_short: impl Fn(&State) -> bool) {
        state.turn = state.turn.wrapping_add(1);
        let mut victims = self.classes().victims(state.turn);
        while is_short(state) {
            let Some(victim) = victims.next() else { return };
            state.ledger.destroy(self.sizes().bytes(victim.charged));
            // Under the lock, so that its memory has gone before another take can use its bytes.
            drop(victim);
        }
    }

    fn suspend(&self) -> bool {
        self.classes().suspend(|| (self.0.exit_job)(self))
    }

    /// Lets go of what a sandbox has kept out of reach in this thread's magazines.
    fn bring_magazines_into_reach(&self) {
        let mut was_any_out_of_reach = false;
        for class in self.classes().iter() {
            was_any_out_of_reach |= class.cache.prepare_own();
        }
        if was_any_out_of_reach {
            self.classes().suspend_again(|| (self.0.exit_job)(self));
        }
    }

    /// Gives what has been left in suspended classes to whoever needs it.
    #[cold]
    fn serve_from_classes(&self) {
        self.change(|_| self.classes().suspend_again(|| (self.0.exit_job)(self)));
    }

    /// Follows any call that has moved buffers within a cache, under that cache's lock.
    pub(super) fn serve_if_suspended(&self, class: &BlockClass) {
        if class.cache.is_suspended() {
            self.serve_from_classes();
        }
    }

    /// The slow part of the return of an empty buffer that is fit for this class, and counted so.
    pub(super) fn store(&self, block: Box<Block>, class: &BlockClass) {
        let was_out_of_reach = class.cache.prepare_own();
        let refused = class.put(block).err();
        Deferred::scope(|panics| {
            if was_out_of_reach {
                panics.run(|| self.serve_if_suspended(class));
            }
            if let Some(block) = refused {
                self.keep_or_free(self.lock(), block, Some(class));
            }
        });
    }

    /// The return of an empty buffer that has grown or shrunk. Nothing that asked for its class has made it,
    /// so it is kept only as the class's one idle buffer. Otherwise such buffers would pile up.
    pub(super) fn store_changed(&self, mut block: Box<Block>) {
        let (mut state, capacity) = (self.lock(), block.vec.capacity());
        let (from, to) = (self.sizes().bytes(block.charged), self.sizes().bytes(capacity));
        let more = to.saturating_sub(from);
        let fits = state.ledger.shortfall(more) == 0 && !state.is_held_to_bound(more);
        let mut home = None;
        if fits && let Some(class) = self.sizes().class_with(capacity) {
            let class = self.open(&state, class);
            if class.cache.len() == 0 {
                state.ledger.recount(from, to);
                block.charged = capacity;
                home = Some(class);
            }
        }
        self.keep_or_free(state, block, home);
    }

    fn keep_or_free(
        &self,
        mut state: MutexGuard<'_, State>,
        block: Box<Block>,
        class: Option<&BlockClass>,
    ) {
        let refused = match class.filter(|_| !state.has_surplus()) {
            Some(class) => self.keep(&mut state, block, class).err(),
            None => Some(block),
        };
        match refused {
            Some(block) => {
                // To free it can be a system call, which no other thread should wait for.
                drop(state);
                self.destroy(block);
            }
            None => self.unlock(state),
        }
    }

    fn keep(
        &self,
        state: &mut State,
        block: Box<Block>,
        class: &BlockClass,
    ) -> Result<(), Box<Block>> {
        if !state.needs_bytes() {
            class.cache.resume();
        }
        let put = |block| {
            if class.cache.is_suspended() { class.cache.set_aside(block) } else { class.put(block) }
        };
        let Err(block) = put(block) else { return Ok(()) };
        let Some(room) = &mut state.idle_room else { return Err(block) };
        let may_have_room = room.reclaim(class.bytes, self.classes());
        if may_have_room { put(block) } else { Err(block) }
    }

    /// Frees an empty buffer. That can be a system call, so it comes before the lock.
    pub(super) fn destroy(&self, block: Box<Block>) {
        let charged = self.sizes().bytes(block.charged);
        drop(block);
        self.change(|state| state.ledger.destroy(charged));
    }

    pub(super) fn close(&self) {
        self.upkeep().close();
        let (mut state, mut woken) = (self.lock(), Woken::default());
        state.is_closed = true;
        for grant in state.takers.dismiss_all(&mut woken) {
            match grant {
                Grant::Buffer(block) => state.ledger.destroy(self.sizes().bytes(block.charged)),
                Grant::Room(capacity) => state.ledger.remove(self.sizes().bytes(capacity)),
            }
        }
        self.bring_magazines_into_reach();
        self.unlock(state);
        Deferred::scope(|panics| woken.wake(panics));
    }

    /// For a pool that drops: like `close`, and it first waits for the upkeep thread to be done with the pool.
    pub(super) fn leave_and_close(&self) {
        self.upkeep().leave();
        self.close();
    }

    /// Like `stats`, it goes through `unlock`, which asks again for an upkeep thread that could not be had.
    pub(super) fn total_bytes(&self) -> usize {
        self.change(|state| state.ledger.bytes())
    }

    pub(super) fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    /// A busy pool can have one buffer counted in two places, which the limits here make up for.
    pub(super) fn idle_bytes(&self) -> usize {
        let state = self.lock();
        let most = state.idle_room.as_ref().map_or(usize::MAX, |room| room.quota.max());
        self.classes().idle_bytes().min(most).min(state.ledger.bytes())
    }

    pub(super) fn stats(&self) -> Stats {
        let idle = self.classes().iter().map(|class| class.cache.len()).sum();
        self.change(|state| {
            let Stats { waiting, waits, wait_time, timeouts, .. } = state.takers.stats();
            Stats { waiting, waits, wait_time, timeouts, ..state.ledger.counts }.with_idle(idle)
        })
    }
}

impl Supply for Core {
    type Ask = Ask;
    type Grant = Grant;
    type State = State;

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    fn queue(state: &mut State) -> &mut Queue<Ask, Grant> {
        &mut state.takers
    }

    fn unlock(&self, mut state: MutexGuard<'_, State>) {
        let mut woken = Woken::default();
        if state.needs_bytes() {
            self.suspend();
        }
        if state.has_surplus() {
            self.evict_while(&mut state, State::has_surplus);
        }
        while let Some((place, ask)) = state.takers.oldest()
            && let Some(grant) = self.supply(&mut state, ask)
        {
            state.takers.serve(place, grant, &mut woken);
        }
        let can_expire = state.ledger.counts.size > 0 && state.ledger.bytes() >= self.0.floor;
        if can_expire {
            self.upkeep().book();
        } else if state.can_expire {
            // The next visit will be the last, and the thread can then end.
            self.upkeep().hurry();
        }
        state.can_expire = can_expire;
        drop(state);
        Deferred::scope(|panics| woken.wake(panics));
    }

    fn find(&self, ask: Ask) -> Option<Grant> {
        let class = match self.classes().get(ask.class) {
            Some(class) => class,
            None => self.change(|state| self.open(state, ask.class)),
        };
        let is_short = class.count_miss();
        if is_short {
            let extra = self.lock().reserve_extra(class);
            if extra.is_some() {
                return extra;
            }
        }
        self.classes().find(ask, || self.serve_from_classes()).map(Grant::Buffer)
    }

    fn claim(&self, state: &mut State, ask: Ask, _: bool) -> Result<Option<Grant>, TakeError> {
        if state.is_closed {
            return Err(TakeError::Closed);
        }
        // This thread must not wait for buffers that only it can reach.
        self.bring_magazines_into_reach();
        if state.needs_bytes() {
            return Ok(None);
        }
        let grant = self.supply(state, ask);
        if grant.is_some() {
            self.classes().resume_for(ask);
        }
        Ok(grant)
    }

    fn will_do(ask: Ask, grant: &Grant) -> bool {
        match grant {
            Grant::Buffer(block) => ask.will_do(block.charged),
            Grant::Room(capacity) => *capacity == ask.capacity,
        }
    }

    fn give_back(&self, grant: Grant) {
        match grant {
            Grant::Buffer(block) => {
                let class = self.sizes().class_of(block.charged);
                self.keep_or_free(self.lock(), block, class.and_then(|it| self.classes().get(it)));
            }
            Grant::Room(capacity) => {
                self.change(|state| state.ledger.remove(self.sizes().bytes(capacity)))
            }
        }
    }
}
