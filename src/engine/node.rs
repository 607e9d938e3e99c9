//! An object's life: a permit, then a node, then destruction or detachment.

use super::Engine;
use super::table::Seat;
use crate::sync::{Acquire, Arc, Relaxed, Release};
use crate::unwind::{self, Deferred, Payload};

/// One unit of a pool's size. Dropping it frees the capacity, and serves a waiter.
pub(crate) struct Permit<T> {
    pub(crate) engine: Arc<Engine<T>>,
}

/// An object, and what the pool knows of it.
// A cache line of its own keeps two threads' objects from slowing each other.
#[repr(C, align(64))]
pub(crate) struct Node<T> {
    pub(crate) value: T,
    pub(crate) permit: Permit<T>,
    /// Its place in the handle table, which it keeps between handles.
    pub(super) seat: Option<Seat>,
    /// Prewarmed and never taken, so in no need of `validate` or a reset.
    pub(super) unused: bool,
}

impl<T> Permit<T> {
    /// `None` at `max_size`.
    pub(super) fn reserve(engine: &Arc<Engine<T>>) -> Option<Self> {
        let max = engine.max_size.unwrap_or(usize::MAX);
        let grow = |size| (size < max).then(|| size + 1);
        // Acquire: pairs with the Release in `Permit::drop`; the old object is gone.
        engine.ledger.size.fetch_update(Acquire, Relaxed, grow).ok()?;
        Some(Self { engine: Arc::clone(engine) })
    }

    fn fill(self, value: T, unused: bool) -> Box<Node<T>> {
        let ledger = &self.engine.ledger;
        let memory = ledger.spares.next(ledger.size.load(Relaxed));
        Box::write(memory, Node { value, permit: self, seat: None, unused })
    }

    /// Spends the permit on an object that was made for it, and runs `on_take`.
    pub(crate) fn create(self, value: T) -> Box<Node<T>> {
        self.engine.ledger.counts.created.fetch_add(1, Relaxed);
        self.fill(value, false).activate()
    }

    /// Spends the permit on an object from outside. No hook runs.
    pub(crate) fn adopt(self, value: T) -> Box<Node<T>> {
        self.engine.ledger.counts.attached.fetch_add(1, Relaxed);
        self.fill(value, false)
    }

    /// Spends the permit on an object that goes straight to the depot.
    pub(crate) fn prewarm(self, value: T) {
        let engine = Arc::clone(&self.engine);
        engine.ledger.counts.created.fetch_add(1, Relaxed);
        if let Err(node) = engine.store.put_in_depot(self.fill(value, true)) {
            node.destroy();
        }
    }
}

impl<T> Drop for Permit<T> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Permit::reserve`; publishes the object's destruction.
        self.engine.ledger.size.fetch_sub(1, Release);
        if self.engine.max_size.is_some() {
            Engine::serve_after_freeing(&self.engine);
        }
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

    fn into_parts(self: Box<Self>) -> (T, Permit<T>) {
        let Self { value, permit, seat, .. } = *self;
        if let Some(seat) = seat {
            permit.engine.table().vacate(seat);
        }
        (value, permit)
    }

    pub(crate) fn detach(self: Box<Self>) -> T {
        let (value, permit) = self.into_parts();
        permit.engine.ledger.counts.detached.fetch_add(1, Relaxed);
        drop(permit);
        value
    }

    /// Destroys the object, and keeps its capacity.
    pub(super) fn empty(self: Box<Self>, panics: &mut Deferred) -> Permit<T> {
        let (value, permit) = self.into_parts();
        permit.engine.ledger.counts.destroyed.fetch_add(1, Relaxed);
        panics.run(|| match &permit.engine.hooks.on_destroy {
            Some(on_destroy) => on_destroy(value),
            None => drop(value),
        });
        permit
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
