//! A thread's stack of idle objects, which any other thread can steal from.
//!
//! ```text
//!           0       1       2       3      len
//! slots: [ ptr  | null  | ptr   | ptr   | garbage ...
//!                 stolen          top
//! ```
//!
//! Only the *owner* fills slots and moves `len`. A *visitor* may empty slots below `len`. Visitors
//! hold the cache's lock, so there is one at a time; the owner's push and pop never take it. The problem is to
//! keep the two from both getting one object, and there are two answers.
//!
//! In **shared** mode, the owner empties a slot by a swap, a visitor by a compare-and-swap, and one wins.
//! That is simple, but the swap can cost more than all the rest of a take and return.
//!
//! In **private** mode, the owner uses plain loads, and a visitor must first end that mode. This is
//! Dekker's handshake, in which each side writes, fences, and then reads what the other writes:
//!
//! | Owner | Visited |
//! |---|---|
//! | store `len` | store `mode` |
//! | light fence | heavy fence |
//! | load `mode` | load `len` |
//!
//! Either the owner sees the new mode and swaps after all, or the visitor sees the new `len` and
//! keeps off that slot. The light fence is free, because the heavy one has the system run a fence on
//! every thread. That is slow, so a magazine turns private only when visits have stopped.
//!
//! A visitor can also *revoke* a magazine's `limit`, after which it accepts nothing. That is the same
//! handshake with ordinary fences. The visitor zeroes `limit` and then steals; the owner pushes and
//! then reads `limit`. Either the visitor gets the object, or the owner takes it back. Only the owner raises
//! the limit, and it needs no lock for that.
//!
//! A type says who is calling, and has what that caller may do: [`Owner`], [`LockedOwner`] for the owner with the
//! lock, and [`Visited`] for any magazine in the hands of whoever has the lock.
//!
//! Dropping a magazine leaks what is in it.

use super::batch::Batch;
use crate::common::steps::step;
use crate::engine::pointer::Pointer;
use crate::engine::threads::{Entry, Local, Member, OwnLines, Roster, Thread, Value};
use crate::sync::{Acquire, AtomicBool, AtomicPtr, AtomicUsize, Barrier, HeavyFence, MODEL};
use crate::sync::{Relaxed, Release, SeqCst, capacity, check_exclusive, fence, load_own};
use crate::sync::{unlikely, update, wait_until};
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU8;
use std::{array, iter, mem};

/// Enough for most of what a thread holds at once, in 1.5 KiB.
pub(super) const SLOTS: usize = capacity(192, 2);

/// What a magazine starts with, in two cache lines. Most threads hold one or two objects of a pool, and a program can
/// have thousands of pools.
const FEW_SLOTS: usize = capacity(8, 1);

/// So many objects must arrive with no visit before a magazine turns private. A heavy fence takes
/// microseconds, and so do this many swaps, so visits cost at most a few times what private mode saves.
const QUIET_RETURNS: usize = capacity(1024, 2);

/// One look can meet a return by chance, however slow the load. So many in a row do not.
const BUSY_LOOKS: u8 = 3;

// A mode must not overlap `CHECKED`, nor two modes be equal.
const _: () =
    assert!(PRIVATE < SHARED && SHARED < LEAVING_PRIVATE && LEAVING_PRIVATE < OUT_OF_REACH);
const _: () = assert!(OUT_OF_REACH < CHECKED && CHECKED.is_power_of_two());

// The modes. They change only under the cache's lock.
const PRIVATE: usize = 0;
const SHARED: usize = 1;
/// A visitor is about to make the heavy fence. To the owner, it is the same as `SHARED`.
const LEAVING_PRIVATE: usize = 2;
/// A sandbox has denied the heavy fence, so the owner may still be using plain loads. No one visits
/// until the owner has called `LockedOwner::share`, or exited.
const OUT_OF_REACH: usize = 3;
/// Set for life beside the mode, in a pool whose takes have checks to run. It shares the word so that one
/// load tells a warm take that there is nothing more to do.
const CHECKED: usize = 4;

/// A model marks the pointers that plain loads leave behind, to check that no steal meets one.
const GARBAGE: *mut () = ptr::dangling_mut();

type Slot = AtomicPtr<()>;

/// `S` is an array only while it is being made. The slots lie within it, since a pointer to them would slow a warm
/// take and return by a tenth. So to grow, it is replaced by a larger one.
// In this order, so that a thread with few objects touches one cache line.
#[repr(C)]
pub(crate) struct Magazine<N, S: ?Sized = [Slot]> {
    /// Written by the owner. Never above the number of slots.
    len: AtomicUsize,
    /// How many slots the owner may fill, and never more than there are. The owner raises it, and a visitor revokes it.
    limit: AtomicUsize,
    /// The mode, and perhaps `CHECKED`.
    state: AtomicUsize,
    /// What is left of `QUIET_RETURNS`. Only the owner uses it.
    countdown: AtomicUsize,
    /// There has been a visit during this countdown. Used under the lock.
    visited: AtomicBool,
    /// The last visit emptied every slot. Used under the lock.
    emptied: AtomicBool,
    /// A visitor may have emptied a slot below `len`. Written under the lock.
    may_have_gaps: AtomicBool,
    /// The owner has an exit job for the case that this is out of reach. Used under the lock.
    has_exit_job: AtomicBool,
    /// See `Visited::note_look`. Used under the lock.
    busy_looks: AtomicU8,
    /// See `push_last`.
    pushing: AtomicBool,
    /// Whether `push` fences in shared mode. If not, a revocation can miss its object.
    fences: bool,
    /// The length of `slots`.
    capacity: u8,
    barrier: Barrier,
    /// Gives the bounds of a mutex: objects pass between threads, and are never shared.
    bounds: PhantomData<std::sync::Mutex<N>>,
    /// Below `len`, each is null or owns a pointer from `Pointer::into_raw`.
    slots: S,
}

impl<N> Value for Magazine<N> {
    #[inline(always)]
    unsafe fn at<'a>(address: NonNull<()>) -> &'a Self {
        let offset = mem::offset_of!(Magazine<N, [Slot; 0]>, capacity);
        // SAFETY: there is a magazine, and `repr(C)` puts that field at one offset however many slots follow. It never
        // changes, and is their number.
        unsafe {
            let capacity = address.byte_add(offset).cast::<u8>().read();
            &*(ptr::slice_from_raw_parts(address.as_ptr(), capacity.into()) as *const Self)
        }
    }
}

/// What anyone may do.
impl<N> Magazine<N> {
    /// It has at least so many slots, or else all that one can have. It is shared, and has a limit of zero.
    pub(super) fn new(slots: usize, fences: bool, has_checks: bool) -> Box<OwnLines<Self>> {
        if slots <= FEW_SLOTS {
            Self::with_slots::<FEW_SLOTS>(fences, has_checks)
        } else {
            Self::with_slots::<SLOTS>(fences, has_checks)
        }
    }

    fn with_slots<const COUNT: usize>(fences: bool, has_checks: bool) -> Box<OwnLines<Self>> {
        const { assert!(COUNT <= u8::MAX as usize) };
        Box::new(OwnLines(Magazine::<N, [Slot; COUNT]> {
            len: AtomicUsize::new(0),
            limit: AtomicUsize::new(0),
            state: AtomicUsize::new(SHARED | if has_checks { CHECKED } else { 0 }),
            countdown: AtomicUsize::new(QUIET_RETURNS),
            visited: AtomicBool::new(false),
            emptied: AtomicBool::new(false),
            may_have_gaps: AtomicBool::new(false),
            has_exit_job: AtomicBool::new(false),
            busy_looks: AtomicU8::new(0),
            pushing: AtomicBool::new(false),
            fences,
            capacity: COUNT as u8,
            barrier: Barrier::new(),
            bounds: PhantomData,
            slots: array::from_fn(|_| Slot::new(ptr::null_mut())),
        }))
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    pub(super) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    #[inline(always)]
    fn mode(&self) -> usize {
        self.state.load(Relaxed) & !CHECKED
    }

    /// # Safety
    ///
    /// The caller has the lock. Only the owner sets `PRIVATE`. Anyone else sets `SHARED` only after a heavy fence.
    unsafe fn set_mode(&self, mode: usize) {
        self.state.store(self.state.load(Relaxed) & CHECKED | mode, Relaxed);
    }

    /// Whether each slot has an object, from the top down.
    fn peek(&self) -> impl Iterator<Item = bool> {
        self.slots[..self.len.load(Relaxed)].iter().rev().map(|slot| !slot.load(Relaxed).is_null())
    }

    pub(super) fn may_have_gaps(&self) -> bool {
        self.may_have_gaps.load(Relaxed)
    }

    pub(super) fn is_private(&self) -> bool {
        Barrier::POSSIBLE && self.mode() == PRIVATE
    }

    #[inline]
    pub(super) fn is_out_of_reach(&self) -> bool {
        Barrier::POSSIBLE && self.mode() == OUT_OF_REACH
    }

    /// Precedes the drop of a magazine whose owner may live on. See `push_last`.
    pub(super) fn wait_for_owner(&self) {
        // Acquire: pairs with the Release in `push_last`; the owner is done with the magazine.
        wait_until(|| !self.pushing.load(Acquire));
    }
}

impl<N, S: ?Sized> Drop for Magazine<N, S> {
    fn drop(&mut self) {
        check_exclusive(&mut self.limit);
        check_exclusive(&mut self.state);
    }
}

/// The calling thread's own magazine. Nothing that it does waits for another thread.
pub(super) struct Owner<'a, N>(Local<'a, Magazine<N>>);

impl<'a, N: Pointer> Owner<'a, N> {
    #[inline(always)]
    pub(super) fn new(own: Local<'a, Magazine<N>>) -> Self {
        Self(own)
    }

    /// The slots in use, including those that visitors have emptied.
    #[inline(always)]
    pub(super) fn height(self) -> usize {
        load_own(&self.len)
    }

    /// The owner's half of the handshake. It gives the state. If that is private, no visit has begun, and
    /// any later one will see this `len`.
    ///
    /// # Safety
    ///
    /// There are that many slots, and each of them is null or owns an object.
    #[inline(always)]
    unsafe fn set_len(self, len: usize) -> usize {
        // Release: pairs with the Acquire in `Visit::steal`; publishes the slots below `len`, so
        // that a visitor never mistakes their old garbage for an object.
        self.len.store(len, Release);
        // Pairs with the heavy fence in `end_private`.
        self.barrier.light();
        if Barrier::POSSIBLE { self.state.load(Relaxed) } else { SHARED | load_own(&self.state) }
    }

    /// Pops the top slot, and says whether takes have checks to run. `None` if there is no slot, if a
    /// visitor has emptied it, or if the magazine is out of reach.
    #[inline(always)]
    pub(super) fn pop(self) -> Option<(N, bool)> {
        if let Some(top) = self.height().checked_sub(1) {
            // SAFETY: `top` is below `len`, so the slot exists.
            let slot = unsafe { self.slots.get_unchecked(top) };
            // SAFETY: it only lowers `len`.
            let state = unsafe { self.set_len(top) };
            let (pointer, has_checks) = if state == PRIVATE {
                // SAFETY: the magazine is private, so any visitor will see a `len` without this slot.
                (unsafe { load_plainly(slot) }, false)
            } else {
                if Barrier::POSSIBLE {
                    unlikely();
                }
                let pointer = match state & !CHECKED {
                    // SAFETY: as above.
                    PRIVATE => unsafe { load_plainly(slot) },
                    OUT_OF_REACH if Barrier::POSSIBLE => {
                        // Leave it to the slow path, which brings the magazine back into reach.
                        self.len.store(top + 1, Relaxed);
                        return None;
                    }
                    // Relaxed: the owner stored the pointer itself.
                    _ => slot.swap(ptr::null_mut(), Relaxed),
                };
                (pointer, state & CHECKED != 0)
            };
            if !pointer.is_null() {
                // SAFETY: the slot owned the object. In shared mode the swap took it from the slot.
                // In private mode no visitor is present, and a later one sees a `len` without it.
                return Some((unsafe { N::from_raw(pointer) }, has_checks));
            }
        }
        unlikely();
        None
    }

    /// Lowers the top past the slots that visitors have emptied.
    pub(super) fn skip_stolen(self) {
        let stolen = self.peek().take_while(|is_filled| !is_filled).count();
        if stolen > 0 {
            // SAFETY: it only lowers `len`.
            unsafe { self.set_len(self.height() - stolen) };
        }
    }

    /// The warm push. Gives the object back if the return needs the slow path: at the limit, and in the cases
    /// that `check_shared_push` lists.
    #[inline(always)]
    pub(super) fn push(self, object: N) -> Result<(), N> {
        self.push_fencing_if(|| self.fences, object)
    }

    #[inline(always)]
    fn push_fencing_if(self, fences: impl FnOnce() -> bool, object: N) -> Result<(), N> {
        let mode = self.push_unconfirmed(object)?;
        // SAFETY: this has just pushed.
        unsafe {
            match mode {
                PRIVATE => Ok(()),
                // Beside a private mode, the check would make a return too large to inline.
                _ if Barrier::POSSIBLE => self.check_shared_push_out_of_line(mode, fences()),
                _ => self.check_shared_push(mode, fences()),
            }
        }
    }

    /// The slow path's push. It always fences in shared mode, and leaves the countdown to its caller.
    pub(super) fn push_slowly(self, object: N) -> Result<(), N> {
        let mode = self.push_unconfirmed(object)?;
        if mode == PRIVATE || self.may_keep_top(mode) {
            return Ok(());
        }
        // SAFETY: this has just pushed.
        unsafe { self.take_back() }
    }

    /// Gives the mode. Unless that is private, a visitor may have revoked the limit, and missed this object.
    #[inline(always)]
    fn push_unconfirmed(self, object: N) -> Result<usize, N> {
        let len = self.height();
        if len >= self.limit() {
            unlikely();
            return Err(object);
        }
        // SAFETY: `len` is below `limit`, so the slot exists, and it then owns the object.
        let state = unsafe {
            fill(self.slots.get_unchecked(len), object.into_raw());
            self.set_len(len + 1)
        };
        Ok(state & !CHECKED)
    }

    /// Follows a push in shared mode. False if the limit has been revoked, or the magazine is out of reach.
    #[inline(always)]
    fn may_keep_top(self, mode: usize) -> bool {
        // SeqCst: pairs with the fence in `Visit::revoke`.
        fence(SeqCst);
        let is_out_of_reach = Barrier::POSSIBLE && mode == OUT_OF_REACH;
        self.height() <= self.limit() && !is_out_of_reach
    }

    /// # Safety
    ///
    /// As for `take_back`.
    #[cold]
    #[inline(never)]
    unsafe fn check_shared_push_out_of_line(self, mode: usize, fences: bool) -> Result<(), N> {
        // SAFETY: as the caller promises.
        unsafe { self.check_shared_push(mode, fences) }
    }

    /// Takes the pushed object back if the magazine may not keep it, or if it is time to turn private. Each needs
    /// the cache, and a return that holds its object can be sure that the cache is still there.
    ///
    /// # Safety
    ///
    /// As for `take_back`.
    #[inline(always)]
    unsafe fn check_shared_push(self, mode: usize, fences: bool) -> Result<(), N> {
        if !fences {
            return Ok(());
        }
        if self.may_keep_top(mode) {
            let is_time_to_turn_private = self.count_arrivals(1);
            if !is_time_to_turn_private {
                return Ok(());
            }
        }
        unlikely();
        // SAFETY: as the caller promises.
        unsafe { self.take_back() }
    }

    /// Undoes a push, unless a visitor has the object already.
    ///
    /// # Safety
    ///
    /// It follows a push, so `len` is not zero.
    #[inline(always)]
    unsafe fn take_back(self) -> Result<(), N> {
        let top = self.height() - 1;
        // SAFETY: `top` is below `len`, so the slot exists.
        let pointer = unsafe {
            self.set_len(top);
            self.slots.get_unchecked(top).swap(ptr::null_mut(), Relaxed)
        };
        if pointer.is_null() {
            return Ok(());
        }
        // SAFETY: the slot owned the object, and the swap took it from there.
        Err(unsafe { N::from_raw(pointer) })
    }

    /// Adds to the limit, as far as there are slots, and says how much of it was left over.
    pub(super) fn raise_limit(self, more: usize) -> usize {
        let raised = |limit: usize| (limit + more).min(self.capacity());
        // Release: pairs with the fence in `Visit::revoke`; publishes a batch to the visitor that gets its room.
        let old = update!(self.limit, Release, |limit| Some(raised(limit)));
        let old = old.expect("the change is never refused");
        old + more - raised(old)
    }

    /// Pushes all of a batch, whatever the limit. The caller raises that afterwards.
    pub(super) fn place_batch(self, batch: &mut Batch<N>) {
        let (len, count) = (self.height(), batch.len());
        let slots = &self.slots[len..][..count];
        // SAFETY: the slots exist, and each gets an object that the batch has given up.
        unsafe {
            pair_up(slots, batch.give_up_all(), |slot, pointer| fill(slot, *pointer));
            self.set_len(len + count);
        }
        self.count_arrivals(count);
    }

    /// Moves so many slots from the top into an empty batch. With the lock, that takes no swaps.
    #[inline(always)]
    pub(super) fn pop_batch(
        self,
        count: usize,
        locked: Option<LockedOwner<'_, N>>,
        batch: &mut Batch<N>,
    ) {
        let base = self.height() - count;
        let (slots, to) = (&self.slots[base..][..count], batch.room_for(count));
        // SAFETY: it only lowers `len`.
        let state = unsafe { self.set_len(base) };
        let is_private = state & !CHECKED == PRIVATE;
        let has_lock = locked.is_some_and(|locked| ptr::eq(locked.0.0.get(), self.0.get()));
        if is_private || has_lock {
            // SAFETY: no visitor is present, and a later one will see a `len` without these slots.
            pair_up(slots, to, |slot, to| *to = unsafe { load_plainly(slot) });
        } else {
            pair_up(slots, to, |slot, to| *to = slot.swap(ptr::null_mut(), Relaxed));
        }
        // SAFETY: each pointer that is not null has become the batch's, for the reasons given in `pop`.
        unsafe { batch.take_over(count) };
    }

    /// Whether it is time for `LockedOwner::review_mode`. If so, this starts another countdown.
    pub(super) fn restart_countdown(self) -> bool {
        let has_run_out = Barrier::POSSIBLE && load_own(&self.countdown) == 0;
        let is_due = has_run_out && !self.is_private();
        if is_due {
            self.countdown.store(QUIET_RETURNS, Relaxed);
        }
        is_due
    }

    /// Counts objects that have arrived. True once the countdown has run out.
    #[inline(always)]
    pub(super) fn count_arrivals(self, objects: usize) -> bool {
        if !Barrier::POSSIBLE {
            return false;
        }
        let left = load_own(&self.countdown).saturating_sub(objects);
        self.countdown.store(left, Relaxed);
        left == 0
    }
}

impl<N> Clone for Owner<'_, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<N> Copy for Owner<'_, N> {}

impl<N> Deref for Owner<'_, N> {
    type Target = Magazine<N>;

    #[inline(always)]
    fn deref(&self) -> &Magazine<N> {
        self.0.get()
    }
}

/// Like `Owner::push`, where the object may be all that keeps its magazine alive.
///
/// Once the object is in its slot, another thread can steal it, destroy it and drop the cache, while the
/// owner has yet to read `state` and `limit`. So the owner sets `pushing` first. Whoever gets the object
/// sees that flag too, and so does the cache's drop, which calls `wait_for_owner`.
///
/// In shared mode it fences whatever `fences` says, because an object that a revocation missed might never
/// be looked for again.
///
/// # Safety
///
/// The entry is of a cache that the object keeps alive wherever it moves, and whose drop calls `wait_for_owner`.
#[inline(always)]
pub(super) unsafe fn push_last<N: Pointer>(
    object: N,
    entry: *const Entry<Magazine<N>>,
) -> Result<(), N> {
    // SAFETY: the object holds the cache, and so the entry and the magazine, until it is pushed. From then
    // on `pushing` holds them, and clearing that is their last use.
    let Some(own) = unsafe { &*entry }.local() else { return Err(object) };
    let pushing = &own.get().pushing;
    // Relaxed: the push publishes it.
    pushing.store(true, Relaxed);
    let pushed = Owner(own).push_fencing_if(|| true, object);
    // Release: pairs with the Acquire in `wait_for_owner`; this is done with the magazine.
    pushing.store(false, Release);
    pushed
}

/// The calling thread's own magazine, while it holds the lock. So there is no visitor.
pub(super) struct LockedOwner<'a, N>(Owner<'a, N>);

impl<'a, N: Pointer> LockedOwner<'a, N> {
    /// `None` if the thread has no magazine.
    pub(super) fn new(roster: &'a Roster<'_, Magazine<N>>) -> Option<Self> {
        roster.local().map(|own| Self(Owner(own)))
    }

    /// Moves its objects, its limit and its mode to a new magazine of the full size, which must take its place.
    pub(super) fn outgrow(&self) -> Box<OwnLines<Magazine<N>>> {
        // The state below says whether there are checks.
        let larger = Magazine::new(SLOTS, self.fences, false);
        let OwnLines(to) = &*larger;
        // Relaxed: the lock publishes all of this.
        for (from, to) in self.slots[..self.height()].iter().zip(&to.slots) {
            to.store(from.load(Relaxed), Relaxed);
        }
        to.len.store(self.len.swap(0, Relaxed), Relaxed);
        to.limit.store(self.limit.swap(0, Relaxed), Relaxed);
        to.state.store(load_own(&self.state), Relaxed);
        to.countdown.store(load_own(&self.countdown), Relaxed);
        to.visited.store(self.visited.load(Relaxed), Relaxed);
        to.may_have_gaps.store(self.may_have_gaps(), Relaxed);
        to.has_exit_job.store(self.has_exit_job.load(Relaxed), Relaxed);
        larger
    }

    /// Pushes an object that there is a slot for. No visitor can be revoking the limit.
    pub(super) fn place(&self, object: N) {
        let len = self.height();
        let slot = &self.slots[len];
        // SAFETY: the slot exists, and owns the object.
        unsafe {
            fill(slot, object.into_raw());
            self.set_len(len + 1);
        }
    }

    /// Moves the objects down over the slots that visitors have emptied.
    pub(super) fn close_gaps(&self) {
        let (slots, mut len) = (&self.slots, 0);
        for slot in &slots[..self.height()] {
            let pointer = slot.load(Relaxed);
            if !pointer.is_null() {
                // SAFETY: the object only moves, and its old slot is overwritten or left above `len`.
                unsafe { fill(&slots[len], pointer) };
                len += 1;
            }
        }
        // SAFETY: the first `len` slots have the objects, each once.
        unsafe { self.set_len(len) };
        self.may_have_gaps.store(false, Relaxed);
    }

    /// Turns private if there has been no visit since the last call.
    pub(super) fn review_mode(&self, heavy_fence: Option<HeavyFence>) {
        let was_visited = self.visited.swap(false, Relaxed);
        let may_turn = !was_visited && self.mode() == SHARED;
        if may_turn && heavy_fence.is_some_and(HeavyFence::still_works) {
            // SAFETY: this is the owner, with the lock.
            unsafe { self.set_mode(PRIVATE) };
        }
    }

    /// Lets visitors in. The lock orders the owner's plain loads before them, so it needs no fence.
    pub(super) fn share(&self) {
        // SAFETY: this is the owner, with the lock.
        unsafe { self.set_mode(SHARED) };
    }
}

impl<'a, N> Deref for LockedOwner<'a, N> {
    type Target = Owner<'a, N>;

    fn deref(&self) -> &Owner<'a, N> {
        &self.0
    }
}

/// # Safety
///
/// The caller is the magazine's owner, and gives the slot an object that no other slot will have.
#[inline(always)]
unsafe fn fill(slot: &Slot, pointer: *mut ()) {
    // Release: pairs with the Acquire in `Stolen::next`; publishes the object to a
    // visitor whose `len` dates from before this slot was last emptied.
    slot.store(pointer, Release);
}

/// Gives a slot's pointer, and leaves garbage there.
///
/// # Safety
///
/// The slot is above `len` before any visitor looks.
#[inline(always)]
unsafe fn load_plainly(slot: &Slot) -> *mut () {
    let pointer = slot.load(Relaxed);
    if MODEL {
        slot.store(GARBAGE, Relaxed);
    }
    pointer
}

/// Zips two slices of one length, unrolled: the compiler does not unroll loops over atomics.
#[inline(always)]
fn pair_up<A, B>(left: &[A], right: &mut [B], f: impl Fn(&A, &mut B)) {
    let (left_eights, left_rest) = left.as_chunks::<8>();
    let (right_eights, right_rest) = right.as_chunks_mut::<8>();
    for (left, right) in left_eights.iter().zip(right_eights) {
        for (a, b) in left.iter().zip(right) {
            f(a, b);
        }
    }
    for (a, b) in left_rest.iter().zip(right_rest) {
        f(a, b);
    }
}

/// The visitor's half of the handshake, for those of the magazines that are `wanted`. They share one
/// heavy fence, and need none unless one is private.
pub(super) fn end_private<'a, N: 'a>(
    magazines: impl Iterator<Item = Visited<'a, N>> + Clone,
    wanted: impl Fn(Visited<'a, N>) -> bool,
) {
    if !Barrier::POSSIBLE {
        return;
    }
    let mut needs_fence = false;
    for magazine in magazines.clone() {
        let may_load_plainly = magazine.is_private() && magazine.0.may_be_in_use();
        if may_load_plainly && wanted(magazine) {
            // SAFETY: a visitor has the lock, and this mode lets no one in.
            unsafe { magazine.set_mode(LEAVING_PRIVATE) };
            needs_fence = true;
        }
    }
    if !needs_fence {
        return;
    }
    let leaving = magazines.filter(|magazine| magazine.mode() == LEAVING_PRIVATE);
    // Pairs with the light fence in `set_len`.
    let is_fenced = Barrier::heavy(leaving.clone().map(|magazine| &magazine.0.get().barrier));
    for magazine in leaving {
        // SAFETY: a visitor has the lock, and sets `SHARED` only after the fence.
        unsafe { magazine.set_mode(if is_fenced { SHARED } else { OUT_OF_REACH }) };
    }
}

/// Any thread's magazine, while the calling thread holds the lock.
pub(super) struct Visited<'a, N>(Member<'a, Magazine<N>>);

impl<'a, N> Visited<'a, N> {
    pub(super) fn new(magazine: Member<'a, Magazine<N>>) -> Self {
        Self(magazine)
    }

    /// Exact unless the owner is changing it.
    pub(super) fn count(self) -> usize {
        self.count_up_to(SLOTS)
    }

    /// Exact unless the owner is changing it.
    pub(super) fn is_empty(self) -> bool {
        self.count_up_to(1) == 0
    }

    fn count_up_to(self, most: usize) -> usize {
        if !self.may_have_gaps() {
            return self.len.load(Relaxed).min(most);
        }
        // A visitor cannot lower `len`, so a parked thread's magazine can be all nulls for good. If the last
        // visit emptied it, whatever has come since lies on top, and a null there ends the search.
        let was_emptied = self.emptied.load(Relaxed);
        let mut count = 0;
        for is_filled in self.peek() {
            step();
            count += usize::from(is_filled);
            if count == most || (was_emptied && !is_filled) {
                break;
            }
        }
        count
    }

    /// Ends private mode if need be, and begins a visit. `None` if the magazine is out of reach.
    ///
    /// # Safety
    ///
    /// If the magazine is the caller's own, the caller does not lower its `len` during the visit.
    pub(super) unsafe fn visit(self) -> Option<Visit<'a, N>> {
        end_private(iter::once(self), |_| true);
        if self.mode() == SHARED {
            self.visited.store(true, Relaxed);
        } else if self.0.may_be_in_use() {
            return None;
        }
        Some(Visit(self, PhantomData))
    }

    /// It can be out of date.
    pub(super) fn height(self) -> usize {
        self.len.load(Relaxed)
    }

    /// Notes whether the height has changed since the caller read it a moment ago. True if it has at several looks in a
    /// row, which takes an owner who is using the magazine at full speed.
    pub(super) fn note_look(self, height: usize) -> bool {
        let has_changed = self.height() != height;
        let before = self.busy_looks.load(Relaxed);
        let looks = if has_changed { BUSY_LOOKS.min(before + 1) } else { 0 };
        // A write would take the cache line from the owner.
        if looks != before {
            self.busy_looks.store(looks, Relaxed);
        }
        looks == BUSY_LOOKS
    }

    /// Whether it is out of reach, and its owner may be using it.
    pub(super) fn is_kept_from_visitors(self) -> bool {
        self.is_out_of_reach() && self.0.may_be_in_use()
    }

    /// The owner, if the magazine is out of reach and this has not given it before. The caller must give it a job
    /// for its exit, since it may never use the pool again.
    pub(super) fn owner_in_need_of_exit_job(self) -> Option<&'a Thread> {
        if !self.is_out_of_reach() {
            return None;
        }
        let has_one = self.has_exit_job.swap(true, Relaxed);
        if has_one { None } else { Some(self.0.thread()) }
    }
}

impl<N> Clone for Visited<'_, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<N> Copy for Visited<'_, N> {}

impl<N> Deref for Visited<'_, N> {
    type Target = Magazine<N>;

    fn deref(&self) -> &Magazine<N> {
        self.0.get()
    }
}

/// Proof that this thread has the lock, and that the owner leaves no garbage meanwhile: it empties slots
/// only by swaps, or cannot be using the magazine.
pub(super) struct Visit<'a, N>(Visited<'a, N>, PhantomData<*const ()>);

impl<N> Visit<'_, N> {
    /// Removes objects one at a time, from the top, for as long as the caller iterates.
    pub(super) fn steal(&self) -> Stolen<'_, N> {
        // Acquire: pairs with the Release in `set_len`; receives the slots below `len`.
        let len = self.0.len.load(Acquire);
        self.0.emptied.store(false, Relaxed);
        self.0.may_have_gaps.store(true, Relaxed);
        Stolen { visit: self, slots: &self.0.slots[..len] }
    }

    /// Makes the limit zero, and gives what it was. Steal afterwards.
    pub(super) fn revoke(&self) -> usize {
        // There is no handshake with an owner that is this thread, or has exited.
        if !self.0.0.may_be_in_use() {
            let limit = self.0.limit();
            self.0.limit.store(0, Relaxed);
            return limit;
        }
        let limit = self.0.limit.swap(0, Relaxed);
        // SeqCst: pairs with the fence in `may_keep_top`, and with the Release in `raise_limit`.
        fence(SeqCst);
        limit
    }
}

pub(super) struct Stolen<'a, N> {
    visit: &'a Visit<'a, N>,
    /// Those that it has yet to look at.
    slots: &'a [Slot],
}

impl<N: Pointer> Iterator for Stolen<'_, N> {
    type Item = N;

    fn next(&mut self) -> Option<N> {
        let null_unless_empty = |pointer: *mut ()| {
            assert!(!MODEL || pointer != GARBAGE);
            if pointer.is_null() { None } else { Some(ptr::null_mut()) }
        };
        while let Some(slot) = self.slots.split_off_last() {
            // Acquire: pairs with the Release in `fill`; receives the object.
            if let Some(pointer) = update!(slot, Acquire, null_unless_empty) {
                // SAFETY: the slot was below `len` during this visit, and the owner has left no garbage
                // since. The exchange took the object from it.
                return Some(unsafe { N::from_raw(pointer) });
            }
        }
        self.visit.0.emptied.store(true, Relaxed);
        None
    }
}
