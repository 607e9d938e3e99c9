//! A thread's stack of idle objects, which any other thread can steal from.
//!
//! ```text
//!           0       1       2       3      len
//! slots: [ ptr  | null  | ptr   | ptr   | garbage ...
//!                 stolen          top
//! ```
//!
//! Only the *owner* fills slots and moves `len`. A *visitor* may empty slots below `len`. Visitors
//! hold the cache's lock, so there is one at a time; the owner never waits for it. The problem is to
//! keep the two from both getting one object, and there are two answers.
//!
//! In **shared** mode, the owner empties a slot by a swap, a visitor by a compare-and-swap, and one wins.
//! That is simple, but the swap can cost more than all the rest of a take and return.
//!
//! In **private** mode, the owner uses plain loads, and a visitor must first end that mode. This is
//! Dekker's handshake, in which each side writes, fences, and then reads what the other writes:
//!
//! | Owner | Visitor |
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
//! then reads `limit`. Either the visitor gets the object, or the owner takes it back.
//!
//! The types from `threads` say who is calling: `Local` is the owner, `Member` anyone with the lock, and
//! `Alone` the owner with the lock.
//!
//! Dropping a magazine or a batch leaks what is in it.

use crate::common::steps::step;
use crate::raw::threads::{Alone, Entry, Local, Member};
use crate::sync::{Acquire, AtomicBool, AtomicPtr, AtomicUsize, Barrier, HeavyFence, MODEL};
use crate::sync::{Relaxed, Release, SeqCst, capacity, check_exclusive, fence, load_own};
use crate::sync::{unlikely, update, wait_until};
use std::marker::PhantomData;
use std::{array, iter, mem, ptr};

/// Enough for most of what a thread holds at once, in 1.5 KiB.
pub(super) const SLOTS: usize = capacity(192, 2);

/// Half a magazine. After a batch has come or gone, it takes as many takes or returns to need the
/// depot again, so a load that hovers at the edge does not go back and forth.
pub(super) const BATCH: usize = capacity(96, 2);

/// So many objects must arrive with no visit before a magazine turns private. A heavy fence takes
/// microseconds, and so do this many swaps, so visits cost at most a few times what private mode saves.
const QUIET_RETURNS: usize = capacity(1024, 2);

// The modes. They change only under the cache's lock.
const PRIVATE: usize = 0;
const SHARED: usize = 1;
/// A visitor is about to make the heavy fence. To the owner, it is the same as `SHARED`.
const LEAVING_PRIVATE: usize = 2;
/// A sandbox has denied the heavy fence, so the owner may still be using plain loads. No one visits
/// until the owner has answered, or exited.
const OUT_OF_REACH: usize = 3;
/// Set for life beside the mode, in a pool whose takes have checks to run. It shares the word so that one
/// load tells a warm take that there is nothing more to do.
const CHECKED: usize = 4;

/// A model marks the pointers that plain loads leave behind, to check that no steal meets one.
const GARBAGE: *mut () = ptr::dangling_mut();

/// An owning pointer of one word, which can wait in an atomic.
///
/// # Safety
///
/// `into_raw` never gives null, runs no other code, and leaves the object where it is.
pub(crate) unsafe trait Pointer {
    fn into_raw(self) -> *mut ();

    /// # Safety
    ///
    /// The pointer is from `into_raw`, and only one copy of it is turned back.
    unsafe fn from_raw(pointer: *mut ()) -> Self;
}

// SAFETY: a box is never null.
unsafe impl<V> Pointer for Box<V> {
    #[inline(always)]
    fn into_raw(self) -> *mut () {
        Box::into_raw(self).cast()
    }

    #[inline(always)]
    unsafe fn from_raw(pointer: *mut ()) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Box::from_raw(pointer.cast()) }
    }
}

// In this order, so that a thread with few objects touches one cache line.
#[repr(C)]
pub(crate) struct Magazine<N> {
    /// Written by the owner. Never above `SLOTS`.
    len: AtomicUsize,
    /// How many slots the owner may fill. Written under the lock, and never above `SLOTS`.
    limit: AtomicUsize,
    /// The mode, and perhaps `CHECKED`.
    state: AtomicUsize,
    /// What is left of `QUIET_RETURNS`. Only the owner uses it.
    countdown: AtomicUsize,
    /// There has been a visit during this countdown. Used under the lock.
    visited: AtomicBool,
    /// The last visit emptied every slot. Used under the lock.
    emptied: AtomicBool,
    /// The owner has an exit job for the case that this is out of reach. Used under the lock.
    watched: AtomicBool,
    /// See `push_last`.
    pushing: AtomicBool,
    /// Whether `push` fences in shared mode. If not, a revocation can miss its object.
    fences: bool,
    barrier: Barrier,
    /// Below `len`, each is null or owns a pointer from `Pointer::into_raw`.
    slots: [AtomicPtr<()>; SLOTS],
    /// Gives the bounds of a mutex: objects pass between threads, and are never shared.
    bounds: PhantomData<std::sync::Mutex<N>>,
}

/// What anyone may do.
impl<N> Magazine<N> {
    /// It is shared, and has a limit of zero.
    pub(super) fn new(fences: bool, is_checked: bool) -> Self {
        Self {
            len: AtomicUsize::new(0),
            limit: AtomicUsize::new(0),
            state: AtomicUsize::new(SHARED | if is_checked { CHECKED } else { 0 }),
            countdown: AtomicUsize::new(QUIET_RETURNS),
            visited: AtomicBool::new(false),
            emptied: AtomicBool::new(false),
            watched: AtomicBool::new(false),
            pushing: AtomicBool::new(false),
            fences,
            barrier: Barrier::new(),
            slots: array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            bounds: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    #[inline(always)]
    fn mode(&self) -> usize {
        self.state.load(Relaxed) & !CHECKED
    }

    fn set_mode(&self, mode: usize) {
        self.state.store(self.state.load(Relaxed) & CHECKED | mode, Relaxed);
    }

    /// Whether each slot has an object, from the top down.
    fn peek(&self) -> impl Iterator<Item = bool> {
        self.slots[..self.len.load(Relaxed)].iter().rev().map(|slot| !slot.load(Relaxed).is_null())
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

impl<N> Drop for Magazine<N> {
    fn drop(&mut self) {
        check_exclusive(&mut self.limit);
        check_exclusive(&mut self.state);
    }
}

/// What the owner may do. All of it is wait-free.
impl<N: Pointer> Local<'_, Magazine<N>> {
    /// The slots in use, including those that visitors have emptied.
    #[inline(always)]
    pub(super) fn height(self) -> usize {
        load_own(&self.len)
    }

    /// The owner's half of the handshake. It gives the state. If that is private, no visit has begun, and
    /// any later one will see this `len`.
    #[inline(always)]
    fn set_len(self, len: usize) -> usize {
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
            // SAFETY: `len` is never above `SLOTS`.
            let slot = unsafe { self.slots.get_unchecked(top) };
            let state = self.set_len(top);
            let (pointer, is_checked) = if state == PRIVATE {
                (load_plainly(slot), false)
            } else {
                if Barrier::POSSIBLE {
                    unlikely();
                }
                let pointer = match state & !CHECKED {
                    PRIVATE => load_plainly(slot),
                    OUT_OF_REACH if Barrier::POSSIBLE => {
                        // Leave it to the slow path, which answers the visitor.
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
                return Some((unsafe { N::from_raw(pointer) }, is_checked));
            }
        }
        unlikely();
        None
    }

    /// Lowers the top past the slots that visitors have emptied.
    pub(super) fn skip_stolen(self) {
        let stolen = self.peek().take_while(|is_filled| !is_filled).count();
        if stolen > 0 {
            self.set_len(self.height() - stolen);
        }
    }

    /// Pushes the object. Gives it back if the return needs the slow path: at the limit, and in the cases
    /// that `check_shared_push` lists.
    #[inline(always)]
    pub(super) fn push(self, object: N) -> Result<(), N> {
        self.push_fencing_if(|| self.fences, object)
    }

    #[inline(always)]
    fn push_fencing_if(self, fences: impl FnOnce() -> bool, object: N) -> Result<(), N> {
        let len = self.height();
        if len >= self.limit() {
            unlikely();
            return Err(object);
        }
        // SAFETY: `limit` is never above `SLOTS`.
        fill(unsafe { self.slots.get_unchecked(len) }, object.into_raw());
        match self.set_len(len + 1) & !CHECKED {
            PRIVATE => Ok(()),
            // Beside a private mode, the check would make a return too large to inline.
            mode if Barrier::POSSIBLE => self.check_shared_push_out_of_line(mode, fences()),
            mode => self.check_shared_push(mode, fences()),
        }
    }

    #[cold]
    #[inline(never)]
    fn check_shared_push_out_of_line(self, mode: usize, fences: bool) -> Result<(), N> {
        self.check_shared_push(mode, fences)
    }

    /// Takes the pushed object back, unless a visitor has it already, in three cases: the limit has been
    /// revoked, a visitor waits for an answer, or it is time to turn private. Each needs the cache, and
    /// a return that holds its object can be sure that the cache is still there.
    #[inline(always)]
    fn check_shared_push(self, mode: usize, fences: bool) -> Result<(), N> {
        if !fences {
            return Ok(());
        }
        // SeqCst: pairs with the fence in `Visit::revoke`.
        fence(SeqCst);
        let needs_answer = Barrier::POSSIBLE && mode == OUT_OF_REACH;
        if self.height() <= self.limit() && !needs_answer && !self.count_down(1) {
            return Ok(());
        }
        unlikely();
        let top = self.height() - 1;
        self.set_len(top);
        // SAFETY: `len` is never above `SLOTS`.
        let pointer = unsafe { self.slots.get_unchecked(top) }.swap(ptr::null_mut(), Relaxed);
        // SAFETY: the slot owned the object, and the swap took it from there.
        (!pointer.is_null()).then(|| unsafe { N::from_raw(pointer) }).map_or(Ok(()), Err)
    }

    /// Pushes into a slot that the caller knows to be there, and checks nothing afterwards.
    pub(super) fn push_unchecked(self, object: N) {
        fill(&self.slots[self.height()], object.into_raw());
        self.set_len(self.height() + 1);
    }

    /// Like `push_unchecked`, for all of a batch.
    pub(super) fn push_batch(self, batch: &mut Batch<N>) {
        let (len, count) = (self.height(), mem::take(&mut batch.len));
        let (slots, pointers) = (&self.slots[len..][..count], &mut batch.pointers[..count]);
        pair_up(slots, pointers, |slot, pointer| fill(slot, *pointer));
        self.set_len(len + count);
        self.count_down(count);
    }

    /// Moves the top `BATCH` slots, which there must be, into an empty batch. With the lock, that
    /// takes no swaps.
    pub(super) fn pop_batch(self, alone: Option<Alone<'_, Magazine<N>>>, batch: &mut Batch<N>) {
        let base = self.height() - BATCH;
        let (slots, to) = (&self.slots[base..][..BATCH], &mut batch.pointers);
        // Each pointer becomes the batch's, for the reasons given in `pop`.
        if self.set_len(base) & !CHECKED == PRIVATE
            || alone.is_some_and(|alone| ptr::eq(alone.get(), self.get()))
        {
            pair_up(slots, to, |slot, to| *to = load_plainly(slot));
        } else {
            pair_up(slots, to, |slot, to| *to = slot.swap(ptr::null_mut(), Relaxed));
        }
        batch.close_gaps();
    }

    /// Whether it is time for `Alone::review_mode`. If so, this starts another countdown.
    pub(super) fn restart_countdown(self) -> bool {
        let is_due = self.count_down(0) && !self.is_private();
        is_due.then(|| self.countdown.store(QUIET_RETURNS, Relaxed)).is_some()
    }

    /// Counts objects that have arrived. True once the countdown has run out.
    #[inline(always)]
    pub(super) fn count_down(self, objects: usize) -> bool {
        Barrier::POSSIBLE && {
            let left = load_own(&self.countdown).saturating_sub(objects);
            self.countdown.store(left, Relaxed);
            left == 0
        }
    }
}

/// Like `push`, where the object may be all that keeps its magazine alive.
///
/// Once the object is in its slot, another thread can steal it, destroy it and drop the cache, while the
/// owner has yet to read `state` and `limit`. So the owner sets `pushing` first. Whoever gets the object
/// sees that flag too, and so does the cache's drop, which calls `wait_for_owner`.
///
/// In shared mode it fences whatever `fences` says, because an object that a revocation missed might never be looked for again.
#[inline(always)]
pub(super) fn push_last<N: Pointer>(
    object: N,
    entry_of: impl FnOnce(&N) -> &Entry<Magazine<N>>,
) -> Result<(), N> {
    let entry = ptr::from_ref(entry_of(&object));
    // SAFETY: the object holds the cache, and so the entry and the magazine, until it is pushed. From then
    // on `pushing` holds them, and clearing that is their last use.
    let Some(own) = unsafe { &*entry }.local() else { return Err(object) };
    let pushing = &own.get().pushing;
    // Relaxed: the push publishes it.
    pushing.store(true, Relaxed);
    let pushed = own.push_fencing_if(|| true, object);
    // Release: pairs with the Acquire in `wait_for_owner`; this is done with the magazine.
    pushing.store(false, Release);
    pushed
}

/// What the owner may do under the lock.
impl<N: Pointer> Alone<'_, Magazine<N>> {
    /// Moves the objects down over the slots that visitors have emptied.
    pub(super) fn close_gaps(&self) {
        let pointers = self.slots[..self.height()].iter().map(|slot| slot.load(Relaxed));
        let objects = pointers.filter(|pointer| !pointer.is_null()).zip(&self.slots);
        self.set_len(objects.map(|(pointer, slot)| fill(slot, pointer)).count());
    }

    pub(super) fn set_limit(&self, slots: usize) {
        assert!(slots <= SLOTS);
        self.limit.store(slots, Relaxed);
    }

    /// Turns private if there has been no visit since the last call.
    pub(super) fn review_mode(&self, heavy_fence: Option<HeavyFence>) {
        let is_quiet = !self.visited.swap(false, Relaxed) && self.mode() == SHARED;
        if is_quiet && heavy_fence.is_some_and(HeavyFence::still_works) {
            self.set_mode(PRIVATE);
        }
    }

    /// Lets visitors in. The lock orders the owner's plain loads before them, so it needs no fence.
    pub(super) fn share(&self) {
        self.set_mode(SHARED);
    }
}

#[inline(always)]
fn fill(slot: &AtomicPtr<()>, pointer: *mut ()) {
    // Release: pairs with the Acquire on the slot in `Visit::steal`; publishes the object to a
    // visitor whose `len` dates from before this slot was last emptied.
    slot.store(pointer, Release);
}

/// For a slot that is above `len` before any visitor looks.
#[inline(always)]
fn load_plainly(slot: &AtomicPtr<()>) -> *mut () {
    let pointer = slot.load(Relaxed);
    if MODEL {
        slot.store(GARBAGE, Relaxed);
    }
    pointer
}

/// Zips two slices of one length, unrolled: the compiler does not unroll loops over atomics.
#[inline(always)]
fn pair_up<A, B>(left: &[A], right: &mut [B], f: impl Fn(&A, &mut B)) {
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<8>(), right.as_chunks_mut::<8>());
    for (left, right) in left.iter().zip(right) {
        left.iter().zip(right).for_each(|(a, b)| f(a, b));
    }
    left_rest.iter().zip(right_rest).for_each(|(a, b)| f(a, b));
}

/// The visitor's half of the handshake, for those of the magazines that are `wanted`. They share one
/// heavy fence, and need none unless one is private.
pub(super) fn end_private<'a, N: 'a>(
    magazines: impl Iterator<Item = Member<'a, Magazine<N>>> + Clone,
    wanted: impl Fn(&Member<'a, Magazine<N>>) -> bool,
) {
    if !Barrier::POSSIBLE {
        return;
    }
    let in_mode = |mode| magazines.clone().filter(move |it| it.mode() == mode);
    let private = in_mode(PRIVATE).filter(|it| wanted(it) && it.may_be_in_use());
    if private.map(|it| it.set_mode(LEAVING_PRIVATE)).count() > 0 {
        // Pairs with the light fence in `set_len`.
        let is_fenced = Barrier::heavy(in_mode(LEAVING_PRIVATE).map(|it| &it.get().barrier));
        let mode = if is_fenced { SHARED } else { OUT_OF_REACH };
        in_mode(LEAVING_PRIVATE).for_each(|it| it.set_mode(mode));
    }
}

/// What anyone may do under the lock.
impl<'a, N> Member<'a, Magazine<N>> {
    /// Exact if the magazine is quiet.
    pub(super) fn count(&self) -> usize {
        self.objects().count()
    }

    /// Exact if the magazine is quiet.
    pub(super) fn is_empty(&self) -> bool {
        self.objects().next().is_none()
    }

    /// A visitor cannot lower `len`, so a parked thread's magazine can be all nulls for good. If the last
    /// visit emptied it, whatever has come since lies on top, and a null there ends the search.
    fn objects(&self) -> impl Iterator<Item = bool> {
        let was_emptied = self.emptied.load(Relaxed);
        let slots = self.get().peek().inspect(|_| step());
        slots.take_while(move |&is_filled| is_filled || !was_emptied).filter(|&is_filled| is_filled)
    }

    /// `None` if the owner may be using plain loads. `end_private` ends that, unless a sandbox forbids.
    pub(super) fn visit(&self) -> Option<Visit<'a, N>> {
        let is_shared = self.mode() == SHARED;
        if is_shared {
            self.visited.store(true, Relaxed);
        }
        (is_shared || !self.may_be_in_use()).then(|| Visit(self.get(), PhantomData))
    }

    /// True the first time that it is called on a magazine that is out of reach.
    pub(super) fn needs_watching(&self) -> bool {
        self.is_out_of_reach() && !self.watched.swap(true, Relaxed)
    }
}

/// Proof that this thread has the lock, and that the owner leaves no garbage meanwhile: it empties slots
/// only by swaps, or cannot be using the magazine.
pub(super) struct Visit<'a, N>(&'a Magazine<N>, PhantomData<*const ()>);

impl<N: Pointer> Visit<'_, N> {
    /// Removes objects one at a time, from the top.
    pub(super) fn steal(&self) -> impl Iterator<Item = N> {
        // Acquire: pairs with the Release in `set_len`; receives the slots below `len`.
        let slots = self.0.slots[..self.0.len.load(Acquire)].iter().rev();
        self.0.emptied.store(false, Relaxed);
        let objects = slots.filter_map(|slot| {
            let empty = |pointer: *mut ()| {
                assert!(!MODEL || pointer != GARBAGE);
                (!pointer.is_null()).then(ptr::null_mut)
            };
            // Acquire: pairs with the Release in `fill`; receives the object.
            let pointer = update!(slot, Acquire, empty)?;
            // SAFETY: the slot was below `len` during this visit, and the owner has left no garbage
            // since. The exchange took the object from it.
            Some(unsafe { N::from_raw(pointer) })
        });
        objects.chain(iter::from_fn(|| (self.0.emptied.store(true, Relaxed), None).1))
    }

    /// Makes the limit zero, and gives what it was. Steal afterwards.
    pub(super) fn revoke(&self) -> usize {
        let limit = self.0.limit();
        self.0.limit.store(0, Relaxed);
        // SeqCst: pairs with the fence in `check_shared_push`.
        fence(SeqCst);
        limit
    }
}

/// Objects on their way between a magazine and the depot.
pub(super) struct Batch<N> {
    len: usize,
    /// The first `len` are owned pointers from `Pointer::into_raw`.
    pointers: [*mut (); BATCH],
    objects: PhantomData<N>,
}

// SAFETY: a batch owns its objects as a `Vec<N>` would.
unsafe impl<N: Send> Send for Batch<N> {}

impl<N: Pointer> Batch<N> {
    pub(super) fn new() -> Self {
        Self { len: 0, pointers: [ptr::null_mut(); BATCH], objects: PhantomData }
    }

    /// Takes over a freshly written array, in which nulls stand for stolen objects.
    #[inline]
    fn close_gaps(&mut self) {
        self.len = BATCH;
        // A fold has no early exit, and so vectorizes.
        if self.pointers.iter().fold(false, |gap, pointer| gap | pointer.is_null()) {
            self.len = 0;
            for at in 0..BATCH {
                self.pointers[self.len] = self.pointers[at];
                self.len += usize::from(!self.pointers[at].is_null());
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn pop(&mut self) -> Option<N> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the batch owned this pointer, and gave it up by lowering `len`.
        Some(unsafe { N::from_raw(self.pointers[self.len]) })
    }
}
