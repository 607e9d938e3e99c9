//! An object's life: a permit, then a node, then destruction or detachment.

use super::{Engine, Node};
use crate::sync::{Arc, Relaxed};
use crate::unwind::{self, Deferred, Payload};
use std::mem::ManuallyDrop;
use std::ptr;

/// One unit of a pool's size. Dropping it frees the capacity, and serves a waiter.
pub(crate) struct Permit<T> {
    pub(super) engine: Arc<Engine<T>>,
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

    /// Spends the permit on an object that was made for it, and runs `on_take`.
    pub(crate) fn create(self, value: T) -> Node<T> {
        self.engine.counts.created.fetch_add(1, Relaxed);
        Node::new(self, value).activate()
    }

    /// Spends the permit on an object from outside. No hook runs.
    pub(crate) fn adopt(self, value: T) -> Node<T> {
        self.engine.counts.attached.fetch_add(1, Relaxed);
        Node::new(self, value)
    }

    /// Spends the permit on an object that is to be idle from the start.
    pub(crate) fn prewarm(self, value: T) -> Node<T> {
        self.engine.counts.created.fetch_add(1, Relaxed);
        let mut node = Node::new(self, value);
        node.unused = true;
        node
    }
}

impl<T> Drop for Permit<T> {
    fn drop(&mut self) {
        Engine::permit_ended(&self.engine, self.engine.size.shrink());
    }
}

impl<T> Node<T> {
    /// Runs `on_take`. A take has no other way to fail, so a panic goes on even while unwinding.
    pub(crate) fn activate(mut self) -> Self {
        let parts = &mut *self;
        if let Some(on_take) = &parts.permit.engine.hooks.on_take
            && let Err(payload) = unwind::catch(|| on_take(&mut parts.value))
        {
            unwind::ignore(|| self.destroy());
            std::panic::resume_unwind(payload);
        }
        self
    }

    /// Takes the object off the pool's books, all but its permit.
    fn strike_off(&self) {
        let engine = &self.permit.engine;
        engine.give_up_slot(self);
        if let (Some(lifetimes), Some(birth)) = (&engine.lifetimes, self.birth()) {
            lifetimes.end(birth);
        }
    }

    pub(crate) fn detach(self) -> T {
        self.permit.engine.counts.detached.fetch_add(1, Relaxed);
        self.leave()
    }

    /// Undoes `adopt`.
    pub(crate) fn disown(self) -> T {
        self.permit.engine.counts.attached.fetch_sub(1, Relaxed);
        self.leave()
    }

    #[inline(never)]
    fn leave(self) -> T {
        self.strike_off();
        let mut permit = None;
        let value = self.into_value(&mut permit);
        // It can run a waker. If that panics after the `return`, the value leaks.
        drop(permit);
        value
    }

    /// Destroys the object, and keeps its capacity.
    pub(super) fn empty(self, panics: &mut Deferred) -> Permit<T> {
        self.strike_off();
        self.permit.engine.counts.destroyed.fetch_add(1, Relaxed);
        let mut permit = None;
        panics.run(|| self.dispose(&mut permit));
        permit.expect("it is saved before any user code runs")
    }

    /// Like `empty`, for an object that has failed a check, perhaps by this panic.
    pub(crate) fn vacate(self, panic: Option<Payload>) -> Permit<T> {
        let mut panics = Deferred::of(panic);
        let permit = self.empty(&mut panics);
        panics.resume();
        permit
    }

    /// Destroys the object and frees its capacity. Never panics.
    pub(crate) fn destroy_deferring(self, panics: &mut Deferred) {
        let permit = self.empty(panics);
        panics.run(|| drop(permit));
    }

    pub(crate) fn destroy(self) {
        self.reject(None);
    }

    /// Destroys an object that a hook has refused, or has panicked on.
    #[cold]
    #[inline(never)]
    pub(super) fn reject(self, panic: Option<Payload>) {
        let mut panics = Deferred::of(panic);
        self.destroy_deferring(&mut panics);
        panics.resume();
    }
}
