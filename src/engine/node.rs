//! The memory of an object, and of what the pool knows of it.
//!
//! A function that holds a `T` by value needs a stack frame that large. So all such are kept out of
//! line, where a take that only reuses an object never enters them.

use super::Engine;
use super::lifetime::Birth;
use super::permit::Permit;
use super::table::Claim;
use crate::raw::{Cell, Chunks, Offset, Pointer, Unique};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// Owns an object, in a cell of its engine's chunks.
pub(crate) struct Node<T>(Unique<Parts<T>>);

/// An object of up to 48 bytes fits in one cache line with the rest.
#[repr(C)]
pub(crate) struct Parts<T> {
    pub(crate) value: T,
    pub(super) permit: Permit<T>,
    /// Its place in the handle table, which it keeps between handles.
    pub(super) claim: Option<Claim>,
    /// Prewarmed and never taken, so in no need of a reset.
    pub(super) unused: bool,
    offset: Offset,
}

/// What a cell holds in a pool with `max_lifetime`.
#[repr(C)]
struct Dated<T> {
    parts: Parts<T>,
    birth: Birth,
}

/// Frees a cell when it drops, so also if the object's destructor panics.
struct Vacated<'a>(&'a Chunks, Cell);

impl Drop for Vacated<'_> {
    fn drop(&mut self) {
        // SAFETY: `Node::end` makes one of these for its own cell, which it does not use afterwards.
        unsafe { self.0.free(self.1) }
    }
}

impl<T> Node<T> {
    /// How far apart the nodes of a chunk usually are.
    pub(super) const SPACING: usize = size_of::<Parts<T>>().next_multiple_of(Chunks::LINE);

    /// The chunks for an engine that does or does not have `lifetimes`.
    pub(super) fn chunks(has_lifetimes: bool) -> Chunks {
        if has_lifetimes { Chunks::of::<Dated<T>>() } else { Chunks::of::<Parts<T>>() }
    }

    #[inline(never)]
    pub(super) fn new(permit: Permit<T>, value: T) -> Self {
        let engine = &permit.engine;
        let birth = engine.lifetimes.as_ref().map(|all| all.begin());
        let Cell { start, offset } = engine.chunks.allocate(engine.size.get());
        // SAFETY: the cell is new, and has the layout that `chunks` chose.
        unsafe {
            if let Some(birth) = birth {
                (&raw mut (*start.cast::<Dated<T>>().as_ptr()).birth).write(birth);
            }
            start.cast().write(Parts { value, permit, claim: None, unused: false, offset });
        }
        Self(Unique::new(start.cast()))
    }

    /// `None` without `max_lifetime`.
    #[inline]
    pub(super) fn birth(&self) -> Option<Birth> {
        // SAFETY: with `lifetimes`, `new` wrote it.
        let read = |_| unsafe { (*self.0.get().cast::<Dated<T>>().as_ptr()).birth };
        self.permit.engine.lifetimes.as_ref().map(read)
    }

    /// What `into_raw` would give.
    #[inline(always)]
    pub(super) fn address(&self) -> *mut () {
        self.0.get().as_ptr().cast()
    }

    /// The object of a node that `into_raw` gave up. It is valid until that is a node again.
    #[inline(always)]
    pub(super) fn value_at(address: *mut ()) -> *mut T {
        // It is the first field.
        address.cast()
    }

    /// Moves the permit to `save`, has `finish` move or drop the object, and frees the cell.
    #[inline(always)]
    fn end<R>(
        self,
        save: &mut Option<Permit<T>>,
        finish: impl FnOnce(&Engine<T>, NonNull<T>) -> R,
    ) -> R {
        let node = ManuallyDrop::new(self);
        let cell = Cell { start: node.0.get().cast(), offset: node.offset };
        // SAFETY: the node is never dropped, so the permit moves out of it.
        let engine = &save.insert(unsafe { (&raw const node.permit).read() }).engine;
        let _vacated = Vacated(&engine.chunks, cell);
        finish(engine, cell.start.cast())
    }

    #[inline(never)]
    pub(super) fn into_value(self, save: &mut Option<Permit<T>>) -> T {
        // SAFETY: `end` leaves the object to this closure.
        self.end(save, |_, value| unsafe { value.read() })
    }

    /// Gives the object to `on_destroy`, or drops it where it lies. The permit is in `save` before
    /// any user code runs.
    pub(super) fn dispose(self, save: &mut Option<Permit<T>>) {
        self.end(save, |engine, value| match &engine.hooks.on_destroy {
            // SAFETY: `end` leaves the object to this closure.
            Some(on_destroy) => unsafe { pass_to(on_destroy, value) },
            // SAFETY: as above.
            None => unsafe { value.drop_in_place() },
        });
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

impl<T> Pointer for Node<T> {
    #[inline(always)]
    fn into_raw(self) -> *mut () {
        ManuallyDrop::new(self).address()
    }

    #[inline(always)]
    unsafe fn from_raw(pointer: *mut ()) -> Self {
        // SAFETY: `into_raw` gives no null.
        Self(Unique::new(unsafe { NonNull::new_unchecked(pointer) }.cast()))
    }
}

impl<T> Deref for Node<T> {
    type Target = Parts<T>;

    #[inline(always)]
    fn deref(&self) -> &Parts<T> {
        // SAFETY: the node owns the parts, which `new` wrote.
        unsafe { self.0.get().as_ref() }
    }
}

impl<T> DerefMut for Node<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Parts<T> {
        // SAFETY: as in `deref`.
        unsafe { self.0.get().as_mut() }
    }
}

/// Only unwinding gets here, and a managed take that is cancelled or finds its pool closed.
impl<T> Drop for Node<T> {
    #[inline(always)]
    fn drop(&mut self) {
        Self(Unique::new(self.0.get())).destroy();
    }
}
