//! An object in its memory, and each step of its life that runs user code.

use super::cell::{Address, Shape};
use super::chunks::{Chunks, Place};
use super::hooks::{Destructor, Fused, Hooks, Rejected};
use super::lifetime::{Birth, Lifetimes};
use crate::common::stats::Counts;
use crate::common::unwind::{self, Deferred, Payload};
use crate::engine::pointer::Pointer;
use crate::sync::{AtomicU32, AtomicU64, Mutex, Relaxed};
use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::ptr::NonNull;
use std::time::{Duration, Instant};

/// What all of a pool's objects share. `P` is the kind of permit: a `Pool`'s, or a `KeyedPool`'s.
// In this order, so that the warm paths read only the end, which is a cache line away from all that changes often.
#[repr(C)]
pub(crate) struct Objects<P> {
    chunks: Mutex<Chunks>,
    /// The totals of objects that come and go change only under the lock of `chunks`. That spares each an atomic add.
    pub(crate) counts: Counts,
    destructor: Box<dyn Destructor<P>>,
    /// Whether there are any decides the shape of the cells.
    lifetimes: Option<Box<Lifetimes>>,
    has_checks: bool,
    checks: Fused,
}

impl<P> Objects<P> {
    #[inline]
    pub(crate) fn new(hooks: Hooks<P>, lifetimes: Option<Lifetimes>) -> Self {
        let header = match lifetimes {
            Some(_) => Layout::new::<Dated<P>>(),
            None => Layout::new::<Header<P>>(),
        };
        let shape = Shape::new(hooks.value(), header);
        let (checks, destructor) = hooks.fuse();
        Self {
            has_checks: checks.any_at_take() || lifetimes.is_some(),
            checks,
            destructor,
            lifetimes: lifetimes.map(Box::new),
            counts: Counts::new(),
            chunks: Mutex::new(Chunks::new(shape)),
        }
    }

    /// Whether an idle object needs `check_out` before it is lent.
    #[inline(always)]
    pub(crate) fn has_checks(&self) -> bool {
        self.has_checks
    }

    #[inline]
    pub(crate) fn validates(&self) -> bool {
        self.checks.validate.is_some()
    }

    pub(crate) fn shape(&self) -> Shape {
        self.chunks.lock().cell()
    }

    /// How long it is until any object is too old. `None` without `max_lifetime`.
    pub(crate) fn lifetime_left(&self) -> Option<Duration> {
        self.lifetimes.as_ref().map(|lifetimes| lifetimes.time_left())
    }

    /// The time, if any object is too old by then, idle or not.
    pub(crate) fn any_too_old(&self, now: impl FnOnce() -> Instant) -> Option<Instant> {
        let lifetimes = self.lifetimes.as_ref()?;
        Some(now()).filter(|&now| lifetimes.any_over(now))
    }
}

/// Says which of the handle table's slots a node has: the index plus one.
pub(crate) type Claim = NonZeroU32;

/// One unit of a pool's size. It keeps the pool's `Objects` alive, so a guard can outlive
/// its pool, and no take that reuses an object touches a reference count.
///
/// # Safety
///
/// `objects` always gives the same, wherever the permit moves.
pub(crate) unsafe trait Permit: Sized + Send + Sync {
    fn objects(&self) -> &Objects<Self>;

    /// # Safety
    ///
    /// The node at this address has had that claim, is not in its slot, and is about to end.
    unsafe fn give_up_slot(&self, _claim: Claim, _node: Address) {}

    /// Totals that its object is in besides the pool's.
    fn own_counts(&self) -> Option<&Counts> {
        None
    }

    /// Adds one to a total.
    fn count(&self, total: impl Fn(&Counts) -> &AtomicU64) {
        for counts in [&self.objects().counts].into_iter().chain(self.own_counts()) {
            total(counts).fetch_add(1, Relaxed);
        }
    }
}

/// Changes one of the totals of objects that come and go. The chunks are the proof of their lock.
#[inline(always)]
fn count_under_lock(permit: &impl Permit, _: &mut Chunks, change: Change) {
    for counts in [&permit.objects().counts].into_iter().chain(permit.own_counts()) {
        let (total, step) = match change {
            Change::Created => (&counts.created, 1),
            Change::Attached => (&counts.attached, 1),
            Change::Destroyed => (&counts.destroyed, 1),
            Change::Detached => (&counts.detached, 1),
            Change::NeverAttached => (&counts.attached, -1),
        };
        total.store(total.load(Relaxed).wrapping_add_signed(step), Relaxed);
    }
}

/// How an object has come or gone.
#[derive(Clone, Copy)]
pub(crate) enum Change {
    Created,
    Attached,
    Destroyed,
    /// Its holder has taken it out of the pool.
    Detached,
    /// It was attached, and must be handed back after all.
    NeverAttached,
}

/// Owns a value and its permit, in a [cell](super::cell) of its pool's chunks.
pub(crate) struct Node<P: Permit>(NonNull<Header<P>>, PhantomData<Box<P>>);

// SAFETY: it owns a permit, and a value that `Hooks::new` requires to be `Send`.
unsafe impl<P: Permit> Send for Node<P> {}
// SAFETY: `&Node` reaches only the header.
unsafe impl<P: Permit> Sync for Node<P> {}

/// In a `Pool` it is 16 bytes, so a value of up to 48 shares its cache line.
#[repr(C)]
pub(super) struct Header<P> {
    permit: P,
    pub(super) claim_or_count: ClaimOrCount,
    /// Prewarmed and never taken, so in no need of a reset.
    is_unused: bool,
    place: Place,
}

pub(super) union ClaimOrCount {
    /// What a `Node` has: its place in the handle table, which it keeps between handles.
    pub(super) claim: Option<Claim>,
    /// What the node of a [`Share`](super::Share) has.
    pub(super) count: ManuallyDrop<AtomicU32>,
}

/// The header in a pool with `max_lifetime`.
#[repr(C)]
struct Dated<P> {
    header: Header<P>,
    birth: Birth,
}

/// Where an object comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Created,
    /// Created to be idle from the start.
    Prewarmed,
    Attached,
}

impl<P: Permit> Node<P> {
    /// Makes a node that lacks its value. Runs no hook.
    ///
    /// # Safety
    ///
    /// The caller writes a value of the pool's type to the cell, before anything else uses or drops the node.
    #[inline(never)]
    pub(crate) unsafe fn allocate(permit: P, origin: Origin) -> Self {
        let Objects { lifetimes, chunks, .. } = permit.objects();
        let change = if origin == Origin::Attached { Change::Attached } else { Change::Created };
        let birth = lifetimes.as_ref().map(|lifetimes| lifetimes.begin());
        let mut chunks = chunks.lock();
        let (cell, place) = chunks.allocate();
        let shape = chunks.cell();
        count_under_lock(&permit, &mut chunks, change);
        drop(chunks);
        // SAFETY: the cell is new. It has the shape that `Objects::new` chose, with room for a birth if there is one.
        unsafe {
            let address = cell.add(shape.header_offset());
            let is_unused = origin == Origin::Prewarmed;
            let claim_or_count = ClaimOrCount { claim: None };
            let header = Header { permit, claim_or_count, is_unused, place };
            match birth {
                Some(birth) => address.cast().write(Dated { header, birth }),
                None => address.cast().write(header),
            }
            Self(address.cast(), PhantomData)
        }
    }

    #[inline(always)]
    fn header(&self) -> &Header<P> {
        // SAFETY: the node owns the header, which `allocate` wrote.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn header_mut(&mut self) -> &mut Header<P> {
        // SAFETY: as in `header`.
        unsafe { self.0.as_mut() }
    }

    #[inline(always)]
    pub(crate) fn permit(&self) -> &P {
        &self.header().permit
    }

    #[inline(always)]
    fn checks(&self) -> &Fused {
        &self.permit().objects().checks
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> Address {
        self.0.cast()
    }

    /// Gives the node up, to whoever calls `from_address`.
    #[inline(always)]
    pub(crate) fn into_address(self) -> Address {
        ManuallyDrop::new(self).address()
    }

    /// # Safety
    ///
    /// The address is from `into_address`, and only one copy of it is turned back.
    #[inline(always)]
    pub(crate) unsafe fn from_address(address: Address) -> Self {
        Self(address.cast(), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn claim(&self) -> Option<Claim> {
        // SAFETY: only a `Share` has a count there.
        unsafe { self.header().claim_or_count.claim }
    }

    /// # Safety
    ///
    /// Its pool's handle table has just given out the claim, for this node.
    pub(crate) unsafe fn set_claim(&mut self, claim: Claim) {
        self.header_mut().claim_or_count.claim = Some(claim);
    }

    /// `None` without `max_lifetime`.
    #[inline]
    fn birth(&self) -> Option<(&Lifetimes, Birth)> {
        let lifetimes = self.permit().objects().lifetimes.as_ref()?;
        // SAFETY: with `lifetimes`, `allocate` wrote it.
        Some((lifetimes, unsafe { self.0.cast::<Dated<P>>().as_ref() }.birth))
    }

    pub(crate) fn is_too_old(&self, now: impl FnOnce() -> Instant) -> bool {
        self.birth().is_some_and(|(lifetimes, birth)| lifetimes.is_over(birth, now()))
    }

    /// Runs the checks and hooks of a take on an idle object. If it fails them, it is destroyed, and its
    /// permit is the error.
    pub(crate) fn check_out(mut self) -> Result<Self, P> {
        match self.run_take_checks() {
            None => Ok(self.run_on_take()),
            Some(rejected) => Err(self.destroy_for_permit(rejected.into_panic())),
        }
    }

    /// Like `check_out`, for a warm take, which has no use for the permit.
    #[inline(never)]
    pub(crate) fn check_out_or_destroy(self) -> Option<Self> {
        // The checks do not unwind. `ManuallyDrop` keeps out the code for that.
        let mut node = ManuallyDrop::new(self);
        let rejected = node.run_take_checks();
        let node = ManuallyDrop::into_inner(node);
        let Some(rejected) = rejected else { return Some(node.run_on_take()) };
        node.reject(rejected);
        None
    }

    #[inline(always)]
    fn run_take_checks(&mut self) -> Option<Rejected> {
        if self.permit().objects().lifetimes.is_some() && self.is_too_old_now() {
            self.permit().count(|counts| &counts.expired);
            return Some(Rejected::new(None));
        }
        if let Some(validate) = &self.checks().validate
            // SAFETY: this owns the node, and the check is its own pool's.
            && let Some(rejected) = unsafe { validate.run(self.address()) }
        {
            self.permit().count(|counts| &counts.check_failures);
            return Some(rejected);
        }
        if self.header().is_unused {
            self.header_mut().is_unused = false;
            return None;
        }
        // SAFETY: as above.
        unsafe { self.checks().lazy_reset.as_ref()?.run(self.address()) }
    }

    #[inline(never)]
    fn is_too_old_now(&self) -> bool {
        self.is_too_old(Instant::now)
    }

    /// A take has no other way to fail, so a panic here goes on even while the thread is unwinding.
    #[inline(always)]
    pub(crate) fn run_on_take(self) -> Self {
        if self.checks().on_take.is_some() { self.call_on_take() } else { self }
    }

    #[inline(never)]
    fn call_on_take(self) -> Self {
        if let Some(on_take) = &self.checks().on_take
            // SAFETY: this owns the node, and the hook is its own pool's.
            && let Some(rejected) = unsafe { on_take.run(self.address()) }
            && let Some(panic) = rejected.into_panic()
        {
            unwind::ignore(|| self.destroy());
            std::panic::resume_unwind(panic);
        }
        self
    }

    /// Runs the hooks of a return, and never unwinds. If the object fails them, `reject` it.
    #[inline(always)]
    pub(crate) fn run_return_hooks(&mut self) -> Option<Rejected> {
        // SAFETY: this owns the node, and the hooks are its own pool's.
        unsafe { self.checks().at_return.run(self.address()) }
    }

    /// Runs the hooks of a return. Destroys the object, and gives `None`, if it fails them.
    #[inline(always)]
    pub(crate) fn check_in(mut self) -> Option<Self> {
        let Some(rejected) = self.run_return_hooks() else { return Some(self) };
        self.reject(rejected);
        None
    }

    /// Destroys an object that a hook has refused, and passes on the hook's panic if there was one.
    #[cold]
    #[inline(never)]
    pub(crate) fn reject(self, rejected: Rejected) {
        let mut panics = Deferred::of(rejected.into_panic());
        self.destroy_deferring(&mut panics);
        panics.resume();
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn destroy(self) {
        Deferred::scope(|panics| self.destroy_deferring(panics));
    }

    /// Destroys the object and drops its permit. Never panics.
    pub(crate) fn destroy_deferring(self, panics: &mut Deferred) {
        let permit = self.destroy_value(panics);
        panics.run(|| drop(permit));
    }

    /// Like `destroy_deferring`, for an object whose time is up.
    pub(crate) fn expire(self, panics: &mut Deferred) {
        self.permit().count(|counts| &counts.expired);
        self.destroy_deferring(panics);
    }

    /// Destroys an object that has failed a check, perhaps by this panic, so that another can be made.
    #[cold]
    #[inline(never)]
    pub(crate) fn destroy_for_permit(self, panic: Option<Payload>) -> P {
        let mut panics = Deferred::of(panic);
        let permit = self.destroy_value(&mut panics);
        panics.resume();
        permit
    }

    /// Gives the value to `on_destroy`, or drops it where it lies. Never panics.
    pub(crate) fn destroy_value(self, panics: &mut Deferred) -> P {
        // First, so that no sweep finds the object too old while a slow destructor runs.
        // SAFETY: the node is about to end.
        unsafe { self.leave_lists() };
        let destructor = &self.permit().objects().destructor;
        // SAFETY: this owns the node, and the destructor is its own pool's. Only `free_cell` follows.
        panics.run(|| unsafe { destructor.run(self.permit(), self.address()) });
        // SAFETY: the value has gone.
        unsafe { self.free_cell(Change::Destroyed) }
    }

    /// Ends a node that has no value, and gives its permit.
    ///
    /// # Safety
    ///
    /// The value has been moved out.
    #[inline(never)]
    pub(crate) unsafe fn free(self, change: Change) -> P {
        // SAFETY: as the caller promises.
        unsafe {
            self.leave_lists();
            self.free_cell(change)
        }
    }

    /// Gives back the node's slot, and its place among the lifetimes.
    ///
    /// # Safety
    ///
    /// The node is about to end.
    unsafe fn leave_lists(&self) {
        if let Some(claim) = self.claim() {
            // SAFETY: this owns the node, so no slot does.
            unsafe { self.permit().give_up_slot(claim, self.address()) };
        }
        if let Some((lifetimes, birth)) = self.birth() {
            lifetimes.end(birth);
        }
    }

    /// # Safety
    ///
    /// The value has been dropped or moved out.
    unsafe fn free_cell(self, change: Change) -> P {
        let node = ManuallyDrop::new(self);
        // SAFETY: the node is never dropped, so the permit moves out of it.
        let permit = unsafe { std::ptr::read(node.permit()) };
        let mut chunks = permit.objects().chunks.lock();
        let (header_offset, place) = (chunks.cell().header_offset(), node.header().place);
        // SAFETY: that is the cell which `allocate` got from these chunks, and it is not used again.
        unsafe { chunks.free(node.address().sub(header_offset), place) };
        count_under_lock(&permit, &mut chunks, change);
        drop(chunks);
        permit
    }
}

// SAFETY: a header's address is not null.
unsafe impl<P: Permit> Pointer for Node<P> {
    #[inline(always)]
    fn into_raw(self) -> *mut () {
        self.into_address().as_ptr().cast()
    }

    #[inline(always)]
    unsafe fn from_raw(pointer: *mut ()) -> Self {
        // SAFETY: `into_raw` has made it from an address.
        unsafe { Self::from_address(Address::new_unchecked(pointer.cast())) }
    }
}

/// A node is normally returned or destroyed by name. It is simply dropped during a panic, when a take is cancelled,
/// and when the pool closes.
impl<P: Permit> Drop for Node<P> {
    #[inline(always)]
    fn drop(&mut self) {
        Self(self.0, PhantomData).destroy();
    }
}
