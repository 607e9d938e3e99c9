//! The memory of an object, and each step of its life that runs user code.
//!
//! A function that holds a `T` by value needs a stack frame that large. So all such are kept out of
//! line, where a take that only reuses an object never enters them.

use super::chunks::{self, Chunks};
use super::hooks::{Hooks, Rejected};
use super::lifetime::{Birth, Lifetimes};
use crate::common::stats::Counts;
use crate::common::unwind::{self, Deferred, Payload};
use crate::raw::cache::Pointer;
use crate::sync::{AtomicU64, Mutex, Relaxed};
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::num::NonZeroU32;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::time::{Duration, Instant};

/// What all of a pool's objects share.
// In this order, so that the warm paths read only the start.
#[repr(C)]
pub(crate) struct Objects<T, P> {
    /// Whether an idle object needs `check_out` before it is lent.
    pub(crate) has_checks: bool,
    hooks: Hooks<T>,
    /// Whether there are any decides the layout of `chunks`.
    lifetimes: Option<Box<Lifetimes>>,
    pub(crate) counts: Counts,
    chunks: Mutex<Chunks>,
    permits: PhantomData<fn(P) -> P>,
}

impl<T, P> Objects<T, P> {
    pub(crate) fn new(hooks: Hooks<T>, lifetimes: Option<Lifetimes>) -> Self {
        let chunks = match lifetimes {
            Some(_) => Chunks::of::<Dated<T, P>>(),
            None => Chunks::of::<Parts<T, P>>(),
        };
        Self {
            has_checks: hooks.run_at_take() || lifetimes.is_some(),
            hooks,
            lifetimes: lifetimes.map(Box::new),
            counts: Counts::new(),
            chunks: Mutex::new(chunks),
            permits: PhantomData,
        }
    }

    pub(crate) fn validates(&self) -> bool {
        self.hooks.validate.is_some()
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

/// One unit of a pool's size. It keeps the pool's `Objects` alive, so a guard can outlive
/// its pool, and no take that reuses an object touches a reference count.
///
/// # Safety
///
/// `objects` always gives the same.
pub(crate) unsafe trait Permit<T>: Sized {
    fn objects(&self) -> &Objects<T, Self>;

    /// # Safety
    ///
    /// The node at this address has had that handle slot, is not in it, and is about to end.
    unsafe fn give_up_slot(&self, _slot: NonZeroU32, _node: *mut ()) {}

    /// Totals that its object is in besides the pool's.
    fn own_counts(&self) -> Option<&Counts> {
        None
    }

    /// Adds one to a total.
    fn count(&self, total: impl Fn(&Counts) -> &AtomicU64) {
        count(self, |counts| total(counts).fetch_add(1, Relaxed));
    }

    fn on_destroy<'a>(&'a self) -> Option<impl FnOnce(T)>
    where
        T: 'a,
    {
        self.objects().hooks.on_destroy.as_ref()
    }
}

fn count<T>(permit: &impl Permit<T>, change: impl Fn(&Counts) -> u64) {
    change(&permit.objects().counts);
    permit.own_counts().map(change);
}

/// Owns an object and its permit, in a cell of its pool's chunks.
pub(crate) struct Node<T, P: Permit<T>>(NonNull<()>, PhantomData<Box<Parts<T, P>>>);

// SAFETY: it owns its parts, as a `Box` does.
unsafe impl<T: Send, P: Permit<T> + Send> Send for Node<T, P> {}
// SAFETY: as above.
unsafe impl<T: Sync, P: Permit<T> + Sync> Sync for Node<T, P> {}

/// An object of up to 48 bytes fits in one cache line with the rest.
#[repr(C)]
pub(crate) struct Parts<T, P> {
    pub(crate) value: T,
    permit: P,
    /// Its place in the handle table, which it keeps between handles.
    pub(crate) slot: Option<NonZeroU32>,
    /// Prewarmed and never taken, so in no need of a reset.
    is_unused: bool,
}

/// What a cell holds in a pool with `max_lifetime`.
#[repr(C)]
struct Dated<T, P> {
    parts: Parts<T, P>,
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

/// Frees a cell when it drops, so also if the object's destructor panics.
struct FreeOnDrop<'a>(&'a Mutex<Chunks>, NonNull<u8>);

impl Drop for FreeOnDrop<'_> {
    fn drop(&mut self) {
        // SAFETY: `Node::end` makes one of these for its own cell, which it does not use afterwards.
        unsafe { self.0.lock().free(self.1) }
    }
}

impl<T, P: Permit<T>> Node<T, P> {
    /// How far apart the nodes of a chunk usually are.
    pub(crate) const SPACING: usize = size_of::<Parts<T, P>>().next_multiple_of(chunks::LINE);

    /// Runs no hook.
    #[inline(never)]
    pub(crate) fn new(permit: P, value: T, origin: Origin) -> Self {
        let Objects { lifetimes, chunks, .. } = permit.objects();
        permit.count(|it| if origin == Origin::Attached { &it.attached } else { &it.created });
        let birth = lifetimes.as_ref().map(|all| all.begin());
        let cell = chunks.lock().allocate();
        // SAFETY: the cell is new. It has the layout that `Objects::new` chose.
        unsafe {
            if let Some(birth) = birth {
                (&raw mut (*cell.cast::<Dated<T, P>>().as_ptr()).birth).write(birth);
            }
            let is_unused = origin == Origin::Prewarmed;
            cell.cast().write(Parts { value, permit, slot: None, is_unused });
        }
        Self(cell.cast(), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn permit(&self) -> &P {
        &self.permit
    }

    /// What `into_raw` would give. The object is at the same address, since it is the first field.
    #[inline(always)]
    pub(crate) fn address(&self) -> *mut () {
        self.0.as_ptr()
    }

    /// `None` without `max_lifetime`.
    #[inline]
    fn birth(&self) -> Option<(&Lifetimes, Birth)> {
        let lifetimes = self.permit.objects().lifetimes.as_ref()?;
        // SAFETY: with `lifetimes`, `new` wrote it.
        Some((lifetimes, unsafe { (*self.0.cast::<Dated<T, P>>().as_ptr()).birth }))
    }

    #[inline(never)]
    pub(crate) fn is_too_old(&self, now: impl FnOnce() -> Instant) -> bool {
        self.birth().is_some_and(|(lifetimes, birth)| lifetimes.is_over(birth, now()))
    }

    /// Runs the checks and hooks of a take on an idle object. If it fails them, it is destroyed, and its
    /// permit is the error.
    pub(crate) fn check_out(mut self) -> Result<Self, P> {
        match self.run_checks() {
            None => Ok(self.run_on_take()),
            Some(rejected) => Err(self.destroy_for_permit(*rejected.0)),
        }
    }

    /// Like `check_out`, for a warm take, which has no use for the permit.
    #[inline(never)]
    pub(crate) fn check_out_or_destroy(self) -> Option<Self> {
        // The checks do not unwind. `ManuallyDrop` keeps out the code for that.
        let mut node = ManuallyDrop::new(self);
        let (rejected, node) = (node.run_checks(), ManuallyDrop::into_inner(node));
        let Some(rejected) = rejected else { return Some(node.run_on_take()) };
        node.reject(rejected);
        None
    }

    #[inline(always)]
    fn run_checks(&mut self) -> Option<Rejected> {
        if self.permit.objects().lifetimes.is_some() && self.is_too_old(Instant::now) {
            self.permit.count(|counts| &counts.expired);
            return Some(Rejected(Box::new(None)));
        }
        let Parts { value, permit, is_unused, .. } = &mut **self;
        let Hooks { validate, lazy_reset, .. } = &permit.objects().hooks;
        let mut reset = |value| lazy_reset.as_ref().filter(|_| !mem::take(is_unused))?.run(value);
        let failed = validate.as_ref().and_then(|validate| validate.run(value));
        failed.inspect(|_| permit.count(|counts| &counts.check_failures)).or_else(|| reset(value))
    }

    /// A take has no other way to fail, so a panic here goes on even while the thread is unwinding.
    #[inline(always)]
    pub(crate) fn run_on_take(self) -> Self {
        if self.permit.objects().hooks.on_take.is_some() { self.call_on_take() } else { self }
    }

    #[inline(never)]
    fn call_on_take(mut self) -> Self {
        let Parts { value, permit, .. } = &mut *self;
        if let Some(on_take) = &permit.objects().hooks.on_take
            && let Err(payload) = unwind::catch(|| on_take(value))
        {
            unwind::ignore(|| self.destroy());
            std::panic::resume_unwind(payload);
        }
        self
    }

    /// Runs the hooks of a return, and never unwinds. If the object fails them, `reject` it.
    #[inline(always)]
    pub(crate) fn run_return_hooks(&mut self) -> Option<Rejected> {
        let Parts { value, permit, .. } = &mut **self;
        permit.objects().hooks.recycle.run(value)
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
        let mut panics = Deferred::of(*rejected.0);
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
        self.permit.count(|counts| &counts.expired);
        self.destroy_deferring(panics);
    }

    /// Destroys an object that has failed a check, perhaps by this panic, so that another can be made.
    #[cold]
    pub(crate) fn destroy_for_permit(self, panic: Option<Payload>) -> P {
        let mut panics = Deferred::of(panic);
        let permit = self.destroy_value(&mut panics);
        panics.resume();
        permit
    }

    /// Gives the object to `on_destroy`, or drops it where it lies. Never panics.
    pub(crate) fn destroy_value(self, panics: &mut Deferred) -> P {
        self.permit.count(|counts| &counts.destroyed);
        let dispose = |permit: &P, value: NonNull<T>| match permit.on_destroy() {
            // SAFETY: `end` leaves the object to this closure.
            Some(on_destroy) => unsafe { pass_to(on_destroy, value) },
            // SAFETY: as above.
            None => unsafe { value.drop_in_place() },
        };
        let mut permit = None;
        panics.run(|| self.end(&mut permit, dispose));
        permit.expect("it is saved before any user code runs")
    }

    pub(crate) fn detach(self) -> T {
        self.permit.count(|counts| &counts.detached);
        self.into_value()
    }

    /// Undoes a `new` for an attached object.
    pub(crate) fn disown(self) -> T {
        count(&self.permit, |counts| counts.attached.fetch_sub(1, Relaxed));
        self.into_value()
    }

    #[inline(never)]
    fn into_value(self) -> T {
        let mut permit = None;
        // SAFETY: `end` leaves the object to this closure.
        let value = self.end(&mut permit, |_, value| unsafe { value.read() });
        // It can run a waker. If that panics after the `return`, the value leaks.
        drop(permit);
        value
    }

    /// Moves the permit to `save`, has `finish` move or drop the object, and frees the cell.
    #[inline(always)]
    fn end<R>(self, save: &mut Option<P>, finish: impl FnOnce(&P, NonNull<T>) -> R) -> R {
        let node = ManuallyDrop::new(self);
        // SAFETY: this owns the node, so no slot does.
        node.slot.inspect(|&slot| unsafe { node.permit.give_up_slot(slot, node.address()) });
        node.birth().inspect(|(lifetimes, birth)| lifetimes.end(*birth));
        // SAFETY: the node is never dropped, so the permit moves out of it.
        let permit = &*save.insert(unsafe { (&raw const node.permit).read() });
        let _cell = FreeOnDrop(&permit.objects().chunks, node.0.cast());
        finish(permit, node.0.cast())
    }
}

/// # Safety
///
/// The value is the caller's to move.
#[inline(never)]
unsafe fn pass_to<T>(hook: impl FnOnce(T), value: NonNull<T>) {
    // SAFETY: as the caller promises.
    hook(unsafe { value.read() });
}

// SAFETY: a cell's address is not null.
unsafe impl<T, P: Permit<T>> Pointer for Node<T, P> {
    #[inline(always)]
    fn into_raw(self) -> *mut () {
        ManuallyDrop::new(self).address()
    }

    #[inline(always)]
    unsafe fn from_raw(pointer: *mut ()) -> Self {
        // SAFETY: `into_raw` gives no null.
        Self(unsafe { NonNull::new_unchecked(pointer) }, PhantomData)
    }
}

impl<T, P: Permit<T>> Deref for Node<T, P> {
    type Target = Parts<T, P>;

    #[inline(always)]
    fn deref(&self) -> &Parts<T, P> {
        // SAFETY: the node owns the parts, which `new` wrote.
        unsafe { self.0.cast().as_ref() }
    }
}

impl<T, P: Permit<T>> DerefMut for Node<T, P> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Parts<T, P> {
        // SAFETY: as in `deref`.
        unsafe { self.0.cast().as_mut() }
    }
}

/// Only unwinding gets here, a take that is cancelled, and what a closed pool's waiters and handles had.
impl<T, P: Permit<T>> Drop for Node<T, P> {
    #[inline(always)]
    fn drop(&mut self) {
        Self(self.0, PhantomData).destroy();
    }
}
