//! A pool without its factory: the cache, the ledger and the queue of waiters, joined up.
//!
//! The *ledger* counts the pool's size, and gives out one *permit* for each object that `max_size` allows. What a
//! slow take ends up with is a *grant*: an idle object, or a permit to make one.
//!
//! A take tries the cache, which includes a steal. If that has nothing, it locks and asks the ledger for a
//! permit, unless the pool needs only a [`tally`]. If there is none, it suspends the cache, which brings every
//! idle object to light. If there is still nothing, it joins the queue. A return goes to the cache, unless that is
//! suspended. Then it locks, and is offered to whoever needs it.
//!
//! Two rules hold whenever the lock is free, and `unlock` restores the second:
//!
//! 1. While the pool needs objects (a take waits, or it is closed or above `max_size`), the cache is
//!    suspended, and at no other time. What is left in it belongs to a call that is about to `serve_from_cache`.
//! 2. No take waits for a permit that the ledger could give.
//!
//! This lock is taken before the cache's, and no user code runs under either.

// `Core` is here. These three are parts of it.
mod ledger;
mod tally;
mod watchers;

// These are built on it.
pub(crate) mod handles;
pub(crate) mod loan;
pub(crate) mod request;
pub(crate) mod sweep;
#[cfg(all(test, not(loom)))]
pub(crate) mod tests;

use crate::common::error::{ResizeError, TakeError};
use crate::common::stats::Stats;
use crate::common::unwind::{self, Deferred};
use crate::engine::cache::{self, Age, Cache, Patience, Quota, Refused, Room};
use crate::engine::object::cell::Address;
use crate::engine::object::{self, Claim, Hooks, Lifetimes, Objects};
use crate::engine::slots::{Denied, Id, Table};
use crate::engine::threads::ExitJob;
use crate::engine::wait::{self, Caller, Queue, Supply, Woken};
use crate::sync::{Arc, AtomicBool, Mutex, MutexGuard, OnceBox, Relaxed};
use crate::sync::{Pause, SeqCst, fence};
use crate::upkeep::{Expiry, Upkeep};
use ledger::Ledger;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::ptr;
use std::task::Poll;
use std::time::Duration;
use tally::Tally;
use watchers::{Watch, Watchers};

pub(crate) type Node = object::Node<Permit>;

/// A counted reference. Every object holds one, so guards need neither the pool nor its error type.
#[derive(Clone)]
pub(crate) struct Core(Arc<Shared>);

// In this order, so that what changes as an object is made lies beside the reference count. The warm paths read from
// the end of `objects` to the start of `cache`, where nothing changes often. To align it would slow the making of a pool.
#[repr(C)]
struct Shared {
    tally: Tally,
    objects: Objects<Permit>,
    max_idle: Option<usize>,
    keep_at_least: usize,
    /// Nothing can expire until the pool has more objects than this.
    floor: usize,
    /// A pointer, so that the job's code is that of the pool's builder, and not of a plugin that may be unloaded.
    exit_job: fn(&Core) -> ExitJob,
    watchers: OnceBox<Watchers>,
    handles: OnceBox<Table>,
    /// A copy of the ledger's, to read without the lock.
    is_closed: AtomicBool,
    cache: Cache<Node>,
    /// Between these two, so that a hand-over's look at the cache's gate stays off the line of the lock.
    upkeep: Upkeep,
    state: Mutex<State>,
}

#[repr(C)]
pub(crate) struct State {
    takers: Queue<Wants, Grant>,
    ledger: Ledger,
}

/// What is left to do once the lock has been released, because it runs user code.
#[derive(Default)]
struct Afterwards {
    woken: Woken,
    condemned: Vec<Node>,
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
    pub(crate) prewarm: usize,
    pub(crate) expiry: Expiry,
}

impl Limits {
    /// The defaults of a pool of connections. Six processes with that cap fit in PostgreSQL's default of 100
    /// connections. The timeout is that of bb8 and r2d2.
    pub(crate) fn for_connections() -> Self {
        let mut limits = Self { max_size: Some(16), ..Self::default() };
        limits.expiry.default_to(Duration::from_secs(600));
        limits
    }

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

/// Where an idle object should go.
#[derive(Clone, Copy)]
pub(crate) enum Destination {
    /// The caller's magazine, if possible.
    Magazine,
    Depot,
}

/// What a take ends up with.
pub(crate) enum Grant {
    Object(Node),
    Permit(Permit),
}

impl State {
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
        let kinds = [Wants::ObjectOrPermit, Wants::ObjectWhileAnyExist].into_iter();
        let mut able = kinds.filter(|&wants| self.can_use_permit(wants, true));
        able.find_map(|wants| self.takers.oldest_in(wants as usize))
    }

    /// Has a surplus object destroyed once the lock is free.
    fn condemn(&mut self, node: Node, afterwards: &mut Afterwards) {
        self.ledger.condemn(1);
        afterwards.condemned.push(node);
    }

    /// Gives an object to a pool that `needs_objects`: to the oldest waiter, unless it is a surplus.
    fn offer(&mut self, node: Node, afterwards: &mut Afterwards) {
        if self.ledger.has_surplus() {
            self.condemn(node, afterwards);
        } else {
            let wake = self.takers.serve_oldest(Grant::Object(node));
            afterwards.woken.add(wake);
        }
    }
}

impl Core {
    /// `may_wait` says whether a take can wait even below `max_size`.
    pub(crate) fn new(hooks: Hooks<Permit>, limits: Limits, may_wait: bool) -> Self {
        let Limits { max_size, max_idle, max_lifetime, overtaking, keep_at_least, expiry, .. } =
            limits;
        let state = State { takers: Queue::new(overtaking), ledger: Ledger::new(max_size) };
        let value_size = hooks.value().size();
        let lifetimes = max_lifetime.map(|max| Lifetimes::new(max, limits.lifetime_spread));
        let objects = Objects::new(hooks, lifetimes);
        let can_run_out = max_size.is_some() || may_wait;
        let cache = Cache::new(cache::Settings {
            room: max_idle.map(Quota::new).map_or(Room::Unlimited, Room::Own),
            can_run_out,
            has_checks: objects.has_checks(),
            // A pool whose objects expire is meant to give its memory back.
            prewarmed: if limits.is_timed() { 0 } else { limits.prewarm },
        });
        Self(Arc::new(Shared {
            cache,
            objects,
            state: Mutex::new(state),
            watchers: OnceBox::new(),
            tally: Tally::new(!can_run_out && !limits.is_timed()),
            is_closed: AtomicBool::new(false),
            handles: OnceBox::new(),
            max_idle,
            keep_at_least,
            floor: if max_lifetime.is_some() { 0 } else { keep_at_least },
            upkeep: Upkeep::new(expiry, value_size),
            exit_job: |core| {
                let core = core.clone();
                Box::new(move || core.serve_from_cache())
            },
        }))
    }

    #[inline(always)]
    pub(crate) fn objects(&self) -> &Objects<Permit> {
        &self.0.objects
    }

    #[inline(always)]
    fn cache(&self) -> &Cache<Node> {
        &self.0.cache
    }

    #[inline(always)]
    pub(crate) fn table(&self) -> Option<&Table> {
        self.0.handles.get()
    }

    #[inline(always)]
    pub(crate) fn table_or_new(&self) -> &Table {
        self.table().unwrap_or_else(|| self.make_table())
    }

    #[cold]
    fn make_table(&self) -> &Table {
        self.0.handles.get_or_init(|| Table::new(self.objects().shape()))
    }

    #[inline]
    pub(crate) fn upkeep(&self) -> &Upkeep {
        &self.0.upkeep
    }

    fn keep_at_least(&self) -> usize {
        self.0.keep_at_least
    }

    fn can_expire(&self) -> bool {
        self.lock().ledger.size() > self.0.floor
    }

    /// A guard may assume that its object's core is the one that it has borrowed, so no other's may
    /// get into the cache or a guard.
    #[inline(always)]
    pub(crate) fn assert_owns(&self, permit: &Permit) {
        assert!(Arc::ptr_eq(&self.0, &permit.core().0), "the object is another pool's");
    }

    /// An idle object, with its checks run.
    pub(crate) fn take_idle(&self) -> Option<Node> {
        loop {
            let mut found = self.find_object();
            if found.is_none() {
                // The cache may have been suspended only for another take's search, which the lock outwaits.
                let _state = self.lock();
                found = self.cache().take(Patience::Endless);
            }
            if let Ok(node) = found?.check_out() {
                return Some(node);
            }
        }
    }

    /// An idle object, with no check run, unless a waiter has a prior claim.
    fn find_object(&self) -> Option<Node> {
        self.prepare_magazine();
        self.cache().take(Patience::Brief)
    }

    /// `None` at `max_size`, or once closed.
    pub(crate) fn reserve(&self) -> Option<Permit> {
        self.reserve_by_tally().or_else(|| self.reserve_in(&mut self.lock()))
    }

    #[inline]
    fn reserve_by_tally(&self) -> Option<Permit> {
        let is_counted = self.0.tally.add();
        if is_counted { Some(Permit(self.clone())) } else { None }
    }

    fn reserve_in(&self, state: &mut State) -> Option<Permit> {
        // The ledger must count nothing while the tally is open.
        if let Some(permit) = self.reserve_by_tally() {
            return Some(permit);
        }
        let is_reserved = state.ledger.reserve();
        self.0.tally.copy(state.ledger.size());
        self.book_sweep(state);
        if is_reserved { Some(Permit(self.clone())) } else { None }
    }

    fn book_sweep(&self, state: &State) {
        if state.ledger.size() > self.0.floor {
            self.upkeep().book();
        }
    }

    /// Follows the end of a permit.
    fn unlock_after_release(&self, state: MutexGuard<'_, State>) {
        self.0.tally.copy(state.ledger.size());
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
    fn may_make(&self, wants: Wants, has_waited: bool) -> bool {
        let state = self.lock();
        !state.ledger.is_over_limit() && state.can_use_permit(wants, has_waited)
    }

    /// Makes an object idle, or hands it over, or destroys it as a surplus. Gives it back if `max_idle`
    /// leaves no room. No hook runs.
    fn store(&self, mut node: Node, to: Destination) -> Result<(), Node> {
        self.assert_owns(node.permit());
        let pause = Pause::new();
        loop {
            let Err(refused) = self.try_store(node, to) else { return Ok(()) };
            node = refused;
            // If there is room somewhere, then another thread is moving it, and will soon be done.
            let could_all_be_idle = self.0.max_idle.is_some_and(|max| self.size() <= max);
            if !could_all_be_idle || self.cache().is_any_out_of_reach() {
                return Err(node);
            }
            pause.wait();
        }
    }

    /// Like `store`, but it can miss room that is on the move.
    fn try_store(&self, node: Node, to: Destination) -> Result<(), Node> {
        let put = |node| match to {
            Destination::Magazine => self.cache().put(node, &|| self.size()),
            Destination::Depot => self.cache().put_in_depot(node),
        };
        self.prepare_magazine();
        let node = match put(node) {
            Ok(()) => return Ok(()),
            Err(Refused::NoRoom(node)) => return Err(node),
            Err(Refused::Suspended(node)) => node,
        };
        let mut state = self.lock();
        if state.ledger.has_surplus() {
            let mut afterwards = Afterwards::default();
            state.condemn(node, &mut afterwards);
            self.unlock_and_finish(state, afterwards);
            return Ok(());
        }
        if state.takers.is_empty() {
            // The cache has resumed since, and the lock keeps it so.
            return put(node).map_err(Refused::into_object);
        }
        let wake = state.takers.serve_oldest(Grant::Object(node));
        // If that was the last waiter, this resumes the cache. A hand-over frees no permit, so it wakes no
        // one else, and cannot panic.
        self.unlock(state);
        if let Some(wake) = wake {
            unwind::guarded(|| wake.wake());
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.0.tally.size()
    }

    /// Like `store`, and destroys an object that has no room. Says whether it had.
    #[cold]
    #[inline(never)]
    pub(crate) fn store_or_destroy(&self, node: Node, to: Destination) -> bool {
        let Err(refused) = self.store(node, to) else { return true };
        refused.destroy();
        false
    }

    /// See [`Cache::prepare_own`].
    #[inline]
    fn prepare_magazine(&self) {
        let was_out_of_reach = self.cache().prepare_own();
        if was_out_of_reach {
            self.serve_from_cache();
        }
    }

    /// Follows any call that has moved objects within the cache, under the cache's lock.
    fn serve_if_suspended(&self) {
        if self.cache().is_suspended() {
            self.serve_from_cache();
        }
    }

    /// Gives the cache's objects to whoever needs them.
    #[cold]
    fn serve_from_cache(&self) {
        self.serve_from_cache_and_unlock(self.lock(), Woken::default());
    }

    fn serve_from_cache_and_unlock(&self, mut state: MutexGuard<'_, State>, woken: Woken) {
        let mut afterwards = Afterwards { woken, condemned: Vec::new() };
        if self.is_closed() {
            self.suspend_cache(Some(&mut afterwards.condemned));
            state.ledger.condemn(afterwards.condemned.len());
        } else if state.needs_objects() {
            self.suspend_cache(None);
            // Stale first, since those are the ones to destroy.
            while state.needs_objects()
                && let Some(node) = self.cache().remove(&[Age::Stale, Age::Fresh])
            {
                state.offer(node, &mut afterwards);
            }
        }
        self.unlock_and_finish(state, afterwards);
    }

    /// See [`Cache::suspend`].
    fn suspend_cache(&self, list: Option<&mut Vec<Node>>) {
        self.cache().suspend(list, || (self.0.exit_job)(self));
    }

    /// Restores the second rule, unlocks, and does what was left. If user code panics, the rest is done first.
    fn unlock_and_finish(
        &self,
        mut state: MutexGuard<'_, State>,
        Afterwards { mut woken, condemned }: Afterwards,
    ) {
        while !state.takers.is_empty()
            && let Some(place) = state.next_for_permit()
        {
            let Some(permit) = self.reserve_in(&mut state) else { break };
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
                self.wake_watchers(panics);
            }
            for node in condemned {
                let permit = node.destroy_value(panics);
                panics.run(|| permit.release_condemned());
            }
        });
    }

    /// Wakes a take near the front of the queue, so that it looks for other work. It never panics.
    pub(crate) fn wake_one(&self) {
        let wake = self.lock().takers.next_to_wake();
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

    pub(crate) fn max_idle(&self) -> Option<usize> {
        self.0.max_idle
    }

    pub(crate) fn set_max_size(&self, objects: usize) -> Result<(), ResizeError> {
        let mut state = self.lock();
        state.ledger.set_max_size(objects)?;
        // A permit that has yet to be collected must not begin an object above the new cap.
        let mut permits = Vec::new();
        if state.ledger.is_over_limit() {
            permits = state.takers.take_back_all(|grant| matches!(grant, Grant::Permit(_)));
        }
        Deferred::scope(|panics| {
            panics.run(|| self.serve_from_cache_and_unlock(state, Woken::default()));
            for permit in permits {
                panics.run(|| drop(permit));
            }
        });
        self.cache().shrink();
        Ok(())
    }

    /// Dismisses the waiters, and destroys the idle and handle-held objects. It takes each lot out of the
    /// pool before destroying any, so a hook that closes the pool again finds nothing to do.
    pub(crate) fn close(&self) {
        self.upkeep().close();
        let mut state = self.lock();
        if let Some(size) = self.0.tally.seal() {
            state.ledger.take_over(size);
        }
        state.ledger.close();
        self.0.is_closed.store(true, Relaxed);
        // SeqCst: pairs with the fence in `Marks::mark_around`. Either a new handle's maker sees the close, or the
        // pass below sees the handle. It also pairs with the Release in `Tally::remove`; receives the ends of objects.
        fence(SeqCst);
        let mut woken = Woken::default();
        let uncollected = state.takers.dismiss_all(&mut woken);
        Deferred::scope(|panics| {
            panics.run(|| self.serve_from_cache_and_unlock(state, woken));
            let mut held = Vec::new();
            for id in self.live_handles() {
                if let Ok(Some(node)) = self.release_handle(id) {
                    held.push(Grant::Object(node));
                }
            }
            for grant in held.into_iter().chain(uncollected) {
                panics.run(|| drop(grant));
            }
            self.wake_watchers(panics);
        });
    }

    /// For a pool that drops: like `close`, and it first waits for the upkeep thread to be done with the pool.
    pub(crate) fn leave_and_close(&self) {
        self.upkeep().leave();
        self.close();
    }

    /// Waits until it has been closed, and its last object has gone.
    pub(crate) async fn drained(&self) {
        let mut watch = self.watch();
        _ = poll_fn(|context| self.poll_drained(&mut watch, Caller::Task(context.waker()))).await;
    }

    /// Like `drained`, and says whether that was in time.
    pub(crate) fn wait_drained(&self, timeout: Duration) -> bool {
        let mut watch = self.watch();
        wait::block_on(timeout, |caller| self.poll_drained(&mut watch, caller)).is_ok()
    }

    fn watch(&self) -> Watch<'_> {
        self.0.watchers.get_or_init(Watchers::new).watch()
    }

    fn wake_watchers(&self, panics: &mut Deferred) {
        if let Some(watchers) = self.0.watchers.get() {
            watchers.wake_all(panics);
        }
    }

    fn poll_drained(
        &self,
        watch: &mut Watch<'_>,
        caller: Caller<'_>,
    ) -> Poll<Result<(), TakeError>> {
        let may_miss = || !self.cache().fences_each_return() && self.is_closed();
        let is_drained = || self.lock().ledger.is_drained();
        watch.poll(caller, is_drained, may_miss, || self.serve_from_cache())
    }

    /// Each handle that is live at its turn.
    #[inline]
    pub(crate) fn live_handles(&self) -> impl Iterator<Item = Id> {
        let passes = self.table().map(|table| table.pass(table.range()));
        passes.into_iter().flatten().map(|(id, _)| id)
    }

    /// Makes the handle stale. Gives its object, unless that is borrowed.
    #[inline(always)]
    fn release_handle(&self, id: Id) -> Result<Option<Node>, Denied> {
        let slot = self.table().ok_or(Denied::WrongPool)?.slot(id)?;
        let address = slot.release(id.generation())?;
        // SAFETY: the table holds only this pool's nodes, and gives each back once.
        Ok(address.map(|address| unsafe { Node::from_address(address) }))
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
        // If the system has refused the upkeep thread, or a `fork` has lost it, this asks again.
        self.book_sweep(&state);
        let (size, waits) = (self.size(), state.takers.stats());
        drop(state);
        self.objects().counts.stats(size, self.idle(), waits)
    }
}

impl Supply for Core {
    type Ask = Wants;
    type Grant = Grant;
    type State = State;

    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    #[inline]
    fn queue(state: &mut State) -> &mut Queue<Wants, Grant> {
        &mut state.takers
    }

    #[inline]
    fn unlock(&self, state: MutexGuard<'_, State>) {
        let is_unchanged = if state.takers.is_empty() {
            // There is no cache to resume, and no watcher to wake.
            self.cache().is_suspended() == state.ledger.has_surplus() && !state.ledger.is_drained()
        } else {
            // There is no permit to give, and the cache stays suspended.
            !state.ledger.is_below_cap()
        };
        if is_unchanged {
            drop(state);
        } else {
            self.unlock_and_finish(state, Afterwards::default());
        }
    }

    fn find(&self, wants: Wants) -> Option<Grant> {
        if let Some(node) = self.find_object() {
            return Some(Grant::Object(node));
        }
        if wants == Wants::ObjectOrPermit {
            self.reserve_by_tally().map(Grant::Permit)
        } else {
            None
        }
    }

    fn seems_exhausted(&self) -> bool {
        self.cache().is_suspended() && !self.is_closed()
    }

    /// If it gives `None`, the cache is suspended, so every return comes to `store`.
    #[inline]
    fn claim(
        &self,
        state: &mut State,
        wants: Wants,
        has_waited: bool,
    ) -> Result<Option<Grant>, TakeError> {
        if self.is_closed() {
            return Err(TakeError::Closed);
        }
        // To suspend the cache can disturb every thread, so it is only for takes that cannot make an object.
        let is_below_cap = state.ledger.is_below_cap();
        if is_below_cap
            && wants == Wants::ObjectOrPermit
            && let Some(permit) = self.reserve_in(state)
        {
            return Ok(Some(Grant::Permit(permit)));
        }
        if !state.needs_objects() {
            self.suspend_cache(None);
            if let Some(node) = self.cache().remove(&[Age::Fresh, Age::Stale]) {
                return Ok(Some(Grant::Object(node)));
            }
        }
        if is_below_cap && state.can_use_permit(wants, has_waited) {
            return Ok(self.reserve_in(state).map(Grant::Permit));
        }
        Ok(None)
    }

    fn will_do(wants: Wants, grant: &Grant) -> bool {
        wants == Wants::ObjectOrPermit || matches!(grant, Grant::Object(_))
    }

    fn give_back(&self, grant: Grant) {
        if let Grant::Object(node) = grant {
            self.store_or_destroy(node, Destination::Magazine);
        }
    }

    fn line(wants: Wants) -> usize {
        wants as usize
    }
}

/// One unit of a pool's size. Dropping it frees that unit, which may serve a waiter.
pub(crate) struct Permit(Core);

impl Permit {
    #[inline(always)]
    pub(crate) fn core(&self) -> &Core {
        &self.0
    }

    /// Gives the permit up for an idle object, if there is one that no waiter has a prior claim to. Both change hands
    /// under one lock, or another take could be refused while this one had two places.
    fn trade(self) -> Result<Node, Self> {
        let core = self.0.clone();
        core.prepare_magazine();
        let mut state = core.lock();
        let Some(node) = core.cache().take(Patience::Brief) else { return Err(self) };
        drop(self.into_core());
        let is_counted = core.0.tally.remove();
        if !is_counted {
            state.ledger.release();
            core.unlock_after_release(state);
        }
        Ok(node)
    }

    /// Lowers both counts in one step, or a return in between would misjudge the surplus.
    fn release_condemned(self) {
        let core = self.into_core();
        let mut state = core.lock();
        state.ledger.release_condemned();
        core.unlock_after_release(state);
    }

    /// Ends the permit, and leaves it to the caller to free its place.
    fn into_core(self) -> Core {
        // SAFETY: `self` is never dropped, so the reference moves out of it.
        unsafe { ptr::read(&ManuallyDrop::new(self).0) }
    }
}

// SAFETY: a permit never changes its core.
unsafe impl object::Permit for Permit {
    #[inline(always)]
    fn objects(&self) -> &Objects<Permit> {
        self.0.objects()
    }

    unsafe fn give_up_slot(&self, claim: Claim, node: Address) {
        if let Some(table) = self.0.table() {
            // SAFETY: as the caller promises.
            unsafe { table.give_up(claim, node) };
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let is_counted = self.0.0.tally.remove();
        if is_counted {
            return;
        }
        let mut state = self.0.lock();
        state.ledger.release();
        self.0.unlock_after_release(state);
    }
}
