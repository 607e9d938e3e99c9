//! An object's life: a permit, then a node, then destruction or detachment.
//!
//! A function that holds a `T` by value needs a stack frame that large. So all such are kept out of
//! line, where a take that only reuses an object never enters them.

use super::Engine;
use super::lifetime::Birth;
use super::table::OwnSlot;
use crate::sync::{Arc, Relaxed};
use crate::unwind::{self, Deferred, Payload};
use std::mem::ManuallyDrop;
use std::ptr;

/// One unit of a pool's size. Dropping it frees the capacity, and serves a waiter.
pub(crate) struct Permit<T> {
    pub(super) engine: Arc<Engine<T>>,
}

/// An object, and what the pool knows of it.
// A cache line of its own keeps two threads' objects from slowing each other.
#[repr(C, align(64))]
pub(crate) struct Node<T> {
    pub(crate) value: T,
    pub(super) permit: Permit<T>,
    /// Means something only in a pool with `max_lifetime`.
    pub(super) birth: Birth,
    /// Its place in the handle table, which it keeps between handles.
    pub(super) slot: Option<OwnSlot>,
    /// Prewarmed and never taken, so in no need of a reset.
    pub(super) unused: bool,
}

impl<T> Permit<T> {
    /// `None` at `max_size`, or once closed.
    pub(super) fn reserve(engine: &Arc<Engine<T>>) -> Option<Self> {
        engine.size.try_grow().then(|| Self { engine: Arc::clone(engine) })
    }

    /// Leaves it to the caller to take the permit off the pool's size.
    pub(super) fn into_engine(self) -> Arc<Engine<T>> {
        // SAFETY: `self` is never dropped, so the reference moves out of it.
        unsafe { ptr::read(&ManuallyDrop::new(self).engine) }
    }

    #[inline(never)]
    fn fill(self, value: T) -> Box<Node<T>> {
        let engine = &self.engine;
        let birth = engine.lifetimes.as_ref().map(|all| all.begin()).unwrap_or_default();
        let memory = engine.spares.next(engine.size.get());
        Box::write(memory, Node { value, permit: self, birth, slot: None, unused: false })
    }

    /// Spends the permit on an object that was made for it, and runs `on_take`.
    pub(crate) fn create(self, value: T) -> Box<Node<T>> {
        self.engine.counts.created.fetch_add(1, Relaxed);
        self.fill(value).activate()
    }

    /// Spends the permit on an object from outside. No hook runs.
    pub(crate) fn adopt(self, value: T) -> Box<Node<T>> {
        self.engine.counts.attached.fetch_add(1, Relaxed);
        self.fill(value)
    }

    /// Spends the permit on an object that is to be idle from the start.
    pub(crate) fn prewarm(self, value: T) -> Box<Node<T>> {
        self.engine.counts.created.fetch_add(1, Relaxed);
        let mut node = self.fill(value);
        node.unused = true;
        node
    }
}

impl<T> Drop for Permit<T> {
    fn drop(&mut self) {
        Engine::permit_ended(&self.engine, self.engine.size.shrink());
    }
}

#[allow(clippy::boxed_local, reason = "a node is always boxed, and may be large")]
impl<T> Node<T> {
    /// Runs `on_take`. A take has no other way to fail, so a panic goes on even while unwinding.
    pub(crate) fn activate(mut self: Box<Self>) -> Box<Self> {
        if let Some(on_take) = &self.permit.engine.hooks.on_take
            && let Err(payload) = unwind::catch(|| on_take(&mut self.value))
        {
            unwind::ignore(|| self.destroy());
            std::panic::resume_unwind(payload);
        }
        self
    }

    /// Takes the object off the pool's books, all but its permit.
    fn strike_off(&mut self) {
        let engine = &self.permit.engine;
        if let Some(slot) = self.slot.take() {
            engine.table().vacate(slot);
        }
        if let Some(lifetimes) = &engine.lifetimes {
            lifetimes.end(self.birth);
        }
    }

    #[inline(never)]
    pub(crate) fn detach(mut self: Box<Self>) -> T {
        self.strike_off();
        self.permit.engine.counts.detached.fetch_add(1, Relaxed);
        drop(self.permit);
        self.value
    }

    /// Destroys the object, and keeps its capacity.
    pub(super) fn empty(mut self: Box<Self>, panics: &mut Deferred) -> Permit<T> {
        self.strike_off();
        let engine = &self.permit.engine;
        engine.counts.destroyed.fetch_add(1, Relaxed);
        let end =
            if engine.hooks.on_destroy.is_some() { Self::pass_to_hook } else { Self::drop_value };
        let mut permit = None;
        panics.run(|| end(self, &mut permit));
        permit.expect("it is saved before any user code runs")
    }

    #[inline(never)]
    fn pass_to_hook(self: Box<Self>, save: &mut Option<Permit<T>>) {
        if let Some(on_destroy) = &save.insert(self.permit).engine.hooks.on_destroy {
            on_destroy(self.value);
        }
    }

    /// The value drops where it lies.
    fn drop_value(self: Box<Self>, save: &mut Option<Permit<T>>) {
        *save = Some(self.permit);
    }

    /// Destroys the object and frees its capacity. Never panics.
    pub(super) fn destroy_deferring(self: Box<Self>, panics: &mut Deferred) {
        let permit = self.empty(panics);
        panics.run(|| drop(permit));
    }

    pub(crate) fn destroy(self: Box<Self>) {
        self.reject(None);
    }

    /// Destroys an object that a hook has refused, or has panicked on.
    #[cold]
    #[inline(never)]
    pub(super) fn reject(self: Box<Self>, panic: Option<Payload>) {
        let mut panics = Deferred::of(panic);
        self.destroy_deferring(&mut panics);
        panics.resume();
    }
}
