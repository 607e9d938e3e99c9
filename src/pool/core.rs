//! A pool without its factory: the cache, the ledger and the queue of waiters, joined up.
//!
//! A take tries the cache. If that has nothing, it locks and asks the ledger for a permit to make an
//! object. If there is none, it suspends the cache, which brings every idle object to light. If there is
//! still nothing, it joins the queue. A return goes to the cache, unless that is suspended. Then it
//! locks, and is offered to whoever needs it.
//!
//! Two rules hold whenever the lock is free, and `unlock` restores the second:
//!
//! 1. While the pool needs objects (a take waits, or it is closed or above `max_size`), the cache is
//!    suspended. What is left in it belongs to a call that is about to `settle`.
//! 2. No take waits for a permit that the ledger could give.
//!
//! This lock is taken before the cache's, and no user code runs under either.

use super::watchers::Watchers;
use crate::common::error::{ResizeError, TakeError};
use crate::common::stats::Stats;
use crate::common::unwind::{self, Deferred};
use crate::handle::Table;
use crate::raw::cache::{Age, Cache, Demand, Destination, Effort, Quota, Room};
use crate::raw::object::{self, Hooks, Ledger, Lifetimes, Objects, Origin};
use crate::raw::threads::ExitJob;
use crate::raw::wait::{self, Queue, Supply, Woken};
use crate::sync::{Arc, AtomicBool, Mutex, MutexGuard, OnceBox, Relaxed};
use crate::upkeep::{Expiry, Upkeep};
use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::ptr;
use std::time::Duration;

pub(crate) type Node<T> = object::Node<T, Permit<T>>;

/// A counted reference. Every object holds one, so guards need neither the pool nor its error type.
pub(crate) struct Core<T>(Arc<Shared<T>>);

// In this order, so that the warm paths read only the start of the first two, and aligned, so that
// changes to the reference count stay off those lines.
#[repr(C, align(64))]
struct Shared<T> {
    objects: Objects<T, Permit<T>>,
    cache: Cache<Node<T>>,
    state: CacheLine<Mutex<State<T>>>,
    watchers: Watchers,
    /// A copy of the ledger's, to read without the lock.
    is_closed: AtomicBool,
    handles: OnceBox<Table<T>>,
    max_idle: Option<usize>,
    keep_at_least: usize,
    /// Nothing can expire until the pool has more objects than this.
    floor: usize,
    upkeep: Upkeep,
    /// A pointer, because only the builder knows that `T` is `Send` and `'static`.
    exit_job: fn(&Core<T>) -> ExitJob,
}

#[repr(C)]
pub(crate) struct State<T> {
    takers: Queue<Wants, Grant<T>>,
    ledger: Ledger,
}

/// Begins a cache line.
#[repr(align(64))]
struct CacheLine<V>(V);

/// What is left to do once the lock has been released, because it runs user code.
struct Afterwards<T> {
    woken: Woken,
    condemned: Vec<Node<T>>,
}

impl<T> Default for Afterwards<T> {
    fn default() -> Self {
        Self { woken: Woken::default(), condemned: Vec::new() }
    }
}

/// The limits that a core keeps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) max_size: Option<usize>,
    pub(crate) max_idle: Option<usize>,
    pub(crate) max_lifetime: Option<Duration>,
    /// How much earlier a lifetime may end, at random.
    pub(crate) lifetime_spread: Duration,
    pub(crate) overtaking: Option<Duration>,
    pub(crate) keep_at_least: usize,
    pub(crate) expiry: Expiry,
}

impl Limits {
    /// Whether objects can expire.
    pub(crate) fn is_timed(&self) -> bool {
        self.expiry.timeout().or(self.max_lifetime).is_some()
    }
}

/// What a take can use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wants {
    ObjectOrPermit,
    /// A manual pool's take. A permit only makes it fail, so once it has waited, it gets one only when
    /// the pool has no object left.
    ObjectWhileAnyExist,
    Object,
}

/// What a take ends up with.
pub(crate) enum Grant<T> {
    Object(Node<T>),
    Permit(Permit<T>),
}

impl<T> State<T> {
    fn needs_objects(&self) -> bool {
        self.ledger.has_surplus() || !self.takers.is_empty()
    }

    fn can_use_permit(&self, wants: Wants, has_waited: bool) -> bool {
        match wants {
            Wants::ObjectOrPermit => true,
            Wants::ObjectWhileAnyExist => !has_waited || self.ledger.size() == 0,
            Wants::Object => false,
        }
    }

    /// The oldest waiter that can make an object. A manual take comes after all of those, since a permit
    /// only makes it fail.
    fn next_for_permit(&self) -> Option<wait::Place> {
        let mut kinds = [Wants::ObjectOrPermit, Wants::ObjectWhileAnyExist].into_iter();
        kinds.find_map(|wants| {
            self.can_use_permit(wants, true).then(|| self.takers.oldest_in(wants as usize))?
        })
    }

    /// Gives an object to a pool that `needs_objects`: to the oldest waiter, unless it is a surplus.
    fn offer(&mut self, node: Node<T>, afterwards: &mut Afterwards<T>) {
        if self.ledger.has_surplus() {
            self.ledger.condemn();
            afterwards.condemned.push(node);
        } else {
            afterwards.woken.add(self.takers.serve_oldest(Grant::Object(node)));
        }
    }
}

impl<T: Send + 'static> Core<T> {
    /// `may_wait` says whether a take can wait even below `max_size`.
    pub(crate) fn new(hooks: Hooks<T>, limits: Limits, may_wait: bool) -> Self {
        let Limits { max_size, max_idle, max_lifetime, overtaking, keep_at_least, expiry, .. } =
            limits;
        let demand = match (max_size, may_wait) {
            (Some(_), _) => Demand::Exact,
            (None, true) => Demand::Waiters,
            (None, false) => Demand::None,
        };
        let room = max_idle.map(Quota::new).map_or(Room::Unlimited, Room::Own);
        let state = State { takers: Queue::new(overtaking), ledger: Ledger::new(max_size) };
        let objects = Objects::new(
            hooks,
            max_lifetime.map(|max| Lifetimes::new(max, limits.lifetime_spread)),
        );
        Self(Arc::new(Shared {
            cache: Cache::new(room, demand, objects.has_checks),
            objects,
            state: CacheLine(Mutex::new(state)),
            watchers: Watchers::new(),
            is_closed: AtomicBool::new(false),
            handles: OnceBox::new(),
            max_idle,
            keep_at_least,
            floor: if max_lifetime.is_some() { 0 } else { keep_at_least },
            upkeep: Upkeep::new(expiry, size_of::<T>()),
            exit_job: |core| {
                let core = core.clone();
                Box::new(move || core.settle())
            },
        }))
    }
}

impl<T> Core<T> {
    #[inline(always)]
    pub(crate) fn objects(&self) -> &Objects<T, Permit<T>> {
        &self.0.objects
    }

    #[inline(always)]
    pub(super) fn cache(&self) -> &Cache<Node<T>> {
        &self.0.cache
    }

    #[inline(always)]
    pub(crate) fn handles(&self) -> &OnceBox<Table<T>> {
        &self.0.handles
    }

    pub(super) fn watchers(&self) -> &Watchers {
        &self.0.watchers
    }

    pub(crate) fn upkeep(&self) -> &Upkeep {
        &self.0.upkeep
    }

    pub(super) fn keep_at_least(&self) -> usize {
        self.0.keep_at_least
    }

    pub(super) fn can_expire(&self) -> bool {
        self.lock().ledger.size() > self.0.floor
    }

    /// A guard may assume that its object's core is the one that it has borrowed, so no other's may
    /// get into the cache or a guard.
    #[inline(always)]
    pub(crate) fn assert_owns(&self, node: &Node<T>) {
        assert!(Arc::ptr_eq(&self.0, &node.permit().core().0), "the object is another pool's");
    }

    /// An idle object, with its checks run.
    pub(crate) fn take_idle(&self) -> Option<Node<T>> {
        let once_more = || {
            // The cache may have been suspended only for another take's search, which the lock outwaits.
            let _state = self.lock();
            self.cache().take()
        };
        let next = || self.find_object().or_else(once_more);
        std::iter::from_fn(next).find_map(|node| node.check_out().ok())
    }

    /// An idle object, with no check run, unless a waiter has a prior claim.
    pub(super) fn find_object(&self) -> Option<Node<T>> {
        self.cache().find(|| self.settle())
    }

    /// `None` at `max_size`, or once closed.
    pub(crate) fn reserve(&self) -> Option<Permit<T>> {
        self.reserve_in(&mut self.lock())
    }

    fn reserve_in(&self, state: &mut State<T>) -> Option<Permit<T>> {
        let permit = state.ledger.reserve().then(|| Permit(self.clone()));
        self.book_sweep(state);
        permit
    }

    fn book_sweep(&self, state: &State<T>) {
        if state.ledger.size() > self.0.floor {
            self.upkeep().book();
        }
    }

    /// Follows the end of a permit.
    fn unlock_smaller(&self, state: MutexGuard<'_, State<T>>) {
        if state.ledger.size() == self.0.floor {
            self.upkeep().hurry();
        }
        self.unlock(state);
    }

    /// Whether it has more objects and permits than a lowered `max_size` allows, or is closed and has any.
    pub(crate) fn is_over_limit(&self) -> bool {
        self.lock().ledger.is_over_limit()
    }

    /// Whether a take waits that could make an object if there were room.
    pub(crate) fn is_place_awaited(&self) -> bool {
        self.lock().next_for_permit().is_some()
    }

    /// Whether a take that has a permit in hand may make an object with it.
    pub(super) fn may_make(&self, wants: Wants, has_waited: bool) -> bool {
        let state = self.lock();
        !state.ledger.is_over_limit() && state.can_use_permit(wants, has_waited)
    }

    /// Makes an object idle, or hands it over, or destroys it as a surplus. Gives it back if `max_idle`
    /// leaves no room. No hook runs.
    pub(crate) fn store(&self, node: Node<T>, to: Destination) -> Result<(), Node<T>> {
        self.assert_owns(&node);
        self.answer_visitor();
        if self.cache().is_suspended()
            && let mut state = self.lock()
            && state.needs_objects()
        {
            if state.ledger.has_surplus() {
                let mut afterwards = Afterwards::default();
                state.offer(node, &mut afterwards);
                self.unlock_and_finish(state, afterwards);
            } else {
                // A hand-over frees no permit, so `unlock` wakes no one else, and cannot panic.
                let wake = state.takers.serve_oldest(Grant::Object(node));
                self.unlock(state);
                wake.into_iter().for_each(|wake| unwind::guarded(|| wake.wake()));
            }
            return Ok(());
        }
        let stored = self.cache().put(node, to, Effort::Usual).or_else(|node| {
            let all_fit = self.0.max_idle.is_some_and(|max| self.lock().ledger.size() <= max);
            if all_fit { self.cache().put(node, to, Effort::Utmost) } else { Err(node) }
        });
        self.settle_if_suspended();
        stored
    }

    /// The slow part of a return. The hooks have run.
    #[cold]
    #[inline(never)]
    pub(super) fn store_or_destroy(&self, node: Node<T>) {
        self.store(node, Destination::Magazine).unwrap_or_else(Node::destroy);
    }

    /// Lets go of what a sandbox has kept out of reach in the caller's magazine.
    #[inline]
    pub(super) fn answer_visitor(&self) {
        if self.cache().answer_visitor() {
            self.settle();
        }
    }

    /// Follows any call to the cache that may have moved objects into it, or within it.
    pub(super) fn settle_if_suspended(&self) {
        if self.cache().was_suspended_meanwhile() {
            self.settle();
        }
    }

    /// Gives the cache's objects to whoever needs them.
    #[cold]
    pub(super) fn settle(&self) {
        self.settle_and_unlock(self.lock(), Afterwards::default());
    }

    fn settle_and_unlock(
        &self,
        mut state: MutexGuard<'_, State<T>>,
        mut afterwards: Afterwards<T>,
    ) {
        if state.needs_objects() {
            self.suspend_cache();
        }
        // Stale first, since those are the ones to destroy.
        while state.needs_objects()
            && let Some(node) = self.cache().remove(&[Age::Stale, Age::Fresh])
        {
            state.offer(node, &mut afterwards);
        }
        self.unlock_and_finish(state, afterwards);
    }

    fn suspend_cache(&self) {
        self.cache().suspend(|| (self.0.exit_job)(self));
    }

    /// Restores the second rule, unlocks, and does what was left. If user code panics, the rest is done first.
    fn unlock_and_finish(
        &self,
        mut state: MutexGuard<'_, State<T>>,
        Afterwards { mut woken, condemned }: Afterwards<T>,
    ) {
        while !state.takers.is_empty()
            && let Some(place) = state.next_for_permit()
            && let Some(permit) = self.reserve_in(&mut state)
        {
            state.takers.serve(place, Grant::Permit(permit), &mut woken);
        }
        if self.cache().is_suspended() && !state.needs_objects() {
            self.cache().resume();
        }
        let is_drained = state.ledger.is_drained();
        drop(state);
        Deferred::scope(|panics| {
            woken.wake(panics);
            if is_drained {
                self.watchers().wake_all(true, panics);
            }
            for node in condemned {
                let permit = node.destroy_value(panics);
                panics.run(|| permit.release_condemned());
            }
        });
    }

    /// Wakes a take near the front of the queue, so that it looks for other work. It never panics.
    pub(crate) fn wake_one(&self) {
        let wake = self.lock().takers.wake_one();
        if let Some(wake) = wake {
            unwind::ignore(|| wake.wake());
        }
    }

    /// Wakes the takes that have waited so long, and says how soon the next will have. It never panics.
    pub(crate) fn wake_overdue(&self, limit: Duration) -> Option<Duration> {
        let mut woken = Woken::default();
        let next = self.lock().takers.wake_overdue(limit, &mut woken);
        unwind::ignore(|| Deferred::scope(|panics| woken.wake(panics)));
        next
    }

    pub(crate) fn max_size(&self) -> Option<usize> {
        self.lock().ledger.max_size()
    }

    pub(super) fn max_idle(&self) -> Option<usize> {
        self.0.max_idle
    }

    pub(super) fn set_max_size(&self, objects: usize) -> Result<(), ResizeError> {
        let mut state = self.lock();
        state.ledger.set_max_size(objects)?;
        // A permit that has yet to be collected must not begin an object above the new cap.
        let is_over = state.ledger.is_over_limit();
        let permits =
            is_over.then(|| state.takers.take_back_all(|it| matches!(it, Grant::Permit(_))));
        Deferred::scope(|panics| {
            panics.run(|| self.settle_and_unlock(state, Afterwards::default()));
            permits.into_iter().flatten().for_each(|permit| _ = panics.run(|| drop(permit)));
        });
        self.cache().shrink();
        Ok(())
    }

    /// Dismisses the waiters, and destroys the idle and handle-held objects. It takes each lot out of the
    /// pool before destroying any, so a hook that closes the pool again finds nothing to do.
    pub(crate) fn close(&self) {
        self.upkeep().close();
        let mut state = self.lock();
        state.ledger.close();
        self.0.is_closed.store(true, Relaxed);
        let mut afterwards = Afterwards::default();
        let uncollected = state.takers.dismiss_all(&mut afterwards.woken);
        Deferred::scope(|panics| {
            panics.run(|| self.settle_and_unlock(state, afterwards));
            let held = self.handles().get().into_iter().flat_map(Table::release_all).flatten();
            for grant in held.map(Grant::Object).chain(uncollected).collect::<Vec<_>>() {
                panics.run(|| drop(grant));
            }
            self.watchers().wake_all(false, panics);
        });
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_closed.load(Relaxed)
    }

    pub(crate) fn idle(&self) -> usize {
        self.cache().len()
    }

    pub(crate) fn stats(&self) -> Stats {
        let state = self.lock();
        self.book_sweep(&state);
        let (size, waits) = (state.ledger.size(), state.takers.stats());
        drop(state);
        self.objects().counts.stats(size, self.idle(), waits)
    }
}

impl<T> Supply for Core<T> {
    type Ask = Wants;
    type Grant = Grant<T>;
    type State = State<T>;

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.0.state.0.lock()
    }

    fn queue(state: &mut State<T>) -> &mut Queue<Wants, Grant<T>> {
        &mut state.takers
    }

    #[inline]
    fn unlock(&self, state: MutexGuard<'_, State<T>>) {
        // While takes wait at the cap, there is no permit to give, and the cache stays suspended.
        if state.ledger.has_room() || state.takers.is_empty() {
            self.unlock_and_finish(state, Afterwards::default());
        }
    }

    fn find(&self, _: Wants) -> Option<Grant<T>> {
        self.find_object().map(Grant::Object)
    }

    fn seems_exhausted(&self) -> bool {
        self.cache().is_suspended() && !self.is_closed()
    }

    #[inline]
    fn claim(
        &self,
        state: &mut State<T>,
        wants: Wants,
        has_waited: bool,
    ) -> Result<Option<Grant<T>>, TakeError> {
        if self.is_closed() {
            return Err(TakeError::Closed);
        }
        // The search can disturb every thread, so it is only for takes that cannot make an object.
        let has_room = state.ledger.has_room();
        if has_room
            && wants == Wants::ObjectOrPermit
            && let Some(permit) = self.reserve_in(state)
        {
            return Ok(Some(Grant::Permit(permit)));
        }
        if !state.needs_objects() {
            self.suspend_cache();
            if let Some(node) = self.cache().remove(&[Age::Fresh, Age::Stale]) {
                return Ok(Some(Grant::Object(node)));
            }
        }
        let permit =
            (has_room && state.can_use_permit(wants, has_waited)).then(|| self.reserve_in(state));
        Ok(permit.flatten().map(Grant::Permit))
    }

    fn will_do(wants: Wants, grant: &Grant<T>) -> bool {
        wants == Wants::ObjectOrPermit || matches!(grant, Grant::Object(_))
    }

    fn give_back(&self, grant: Grant<T>) {
        if let Grant::Object(node) = grant {
            self.store_or_destroy(node);
        }
    }

    fn line(wants: Wants) -> usize {
        wants as usize
    }
}

impl<T> Clone for Core<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// One unit of a pool's size. Dropping it frees that unit, which may serve a waiter.
pub(crate) struct Permit<T>(Core<T>);

impl<T> Permit<T> {
    #[inline(always)]
    pub(crate) fn core(&self) -> &Core<T> {
        &self.0
    }

    /// Spends the permit on an object that a take has made, and runs `on_take`.
    pub(crate) fn create(self, value: T) -> Node<T> {
        Node::new(self, value, Origin::Created).run_on_take()
    }

    /// Spends the permit on an object that is to be idle from the start.
    pub(crate) fn prewarm(self, value: T) -> Node<T> {
        Node::new(self, value, Origin::Prewarmed)
    }

    /// Spends the permit on an object from outside. No hook runs.
    pub(crate) fn attach(self, value: T) -> Node<T> {
        Node::new(self, value, Origin::Attached)
    }

    /// Lowers both counts in one step, or a return in between would misjudge the surplus.
    fn release_condemned(self) {
        // SAFETY: `self` is never dropped, so the reference moves out of it.
        let core = unsafe { ptr::read(&ManuallyDrop::new(self).0) };
        let mut state = core.lock();
        state.ledger.release_condemned();
        core.unlock_smaller(state);
    }
}

// SAFETY: a permit never changes its core.
unsafe impl<T> object::Permit<T> for Permit<T> {
    #[inline(always)]
    fn objects(&self) -> &Objects<T, Permit<T>> {
        self.0.objects()
    }

    unsafe fn give_up_slot(&self, slot: NonZeroU32, node: *mut ()) {
        // SAFETY: as the caller promises.
        self.0.handles().get().inspect(|table| unsafe { table.give_up(slot, node) });
    }
}

impl<T> Drop for Permit<T> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.ledger.release();
        self.0.unlock_smaller(state);
    }
}
