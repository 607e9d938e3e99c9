//! Returning an owned guard's object while the pool may be dropping.
//!
//! The returning thread has only the object to keep the engine alive, and a clone of that reference
//! would be a shared write. But once the object is pushed, another thread can destroy it, while this
//! one still has to read the signal. So the return *pins* its magazine: it sets a flag there before
//! the push, and clears it when it has finished or has taken a reference of its own.
//!
//! The engine outlives the pin. Whoever takes the pushed object also sees the flag, and is one of:
//!
//! - **A drain.** It holds a reference, and keeps that until every pin has ended.
//! - **A caller that holds the pool,** or that took the object under the lock or past the gate
//!   before the pool closed. Then the pool's drop comes later, and that drains.
//!
//! If no one takes the object, its own reference lasts. And it is never left in a dropped pool: in
//! private mode the drain's visit sees it, and in shared mode the return always fences.

use super::returning::Unfinished;
use super::{Engine, Node};
use crate::raw::Mode;
use crate::sync::{Acquire, Arc, Barrier, Relaxed, Release, thread};
use std::mem::ManuallyDrop;
use std::ptr;

/// An object in use, with an uncounted copy of its reference to the engine.
///
/// A guard that keeps the copy can look for its magazine before the object's memory has been read.
/// When takes go to many engines in turn, that saves a quarter of their time.
pub(crate) struct Lease<T> {
    node: Node<T>,
    engine: ManuallyDrop<Arc<Engine<T>>>,
}

#[inline(always)]
fn uncounted<T>(engine: &Arc<Engine<T>>) -> ManuallyDrop<Arc<Engine<T>>> {
    // SAFETY: the copy is never dropped. It goes into a lease of one of the engine's objects, and is
    // used only while the engine is alive: before the push, thanks to the object, and then until the
    // pin ends, as argued above.
    ManuallyDrop::new(unsafe { ptr::read(engine) })
}

impl<T> Lease<T> {
    #[inline(always)]
    pub(crate) fn new(node: Node<T>) -> Self {
        Self { engine: uncounted(&node.permit.engine), node }
    }

    /// See `Engine::take_inline`.
    #[inline(always)]
    pub(crate) fn take_inline(engine: &Arc<Engine<T>>) -> Option<Self> {
        let copy = uncounted(engine);
        Some(Self { node: copy.take_inline()?, engine: copy })
    }

    #[inline(always)]
    pub(crate) fn value(&self) -> &T {
        &self.node.value
    }

    #[inline(always)]
    pub(crate) fn value_mut(&mut self) -> &mut T {
        &mut self.node.value
    }

    #[inline(always)]
    pub(crate) fn into_node(self) -> Node<T> {
        self.node
    }

    /// Returns the object, and runs no hook. To be small enough to inline, this leaves all but the
    /// push to a single call.
    #[inline(always)]
    pub(crate) fn end(self) {
        let Self { node, engine } = self;
        let refused = match engine.store.local_inline() {
            Some(magazine) => {
                // Relaxed: the push publishes it.
                magazine.pinned.store(true, Relaxed);
                let is_finished = |mode| {
                    mode == Mode::Private
                        || (!Barrier::POSSIBLE && engine.is_finished_after_fence(magazine))
                };
                match magazine.push(node) {
                    // Release: pairs with the Acquire in `wait_for_pins`; this is done with it.
                    Ok(mode) if is_finished(mode) => return magazine.pinned.store(false, Release),
                    pushed => pushed.err(),
                }
            }
            None => Some(node),
        };
        Self::finish(engine, refused);
    }

    /// Gets the object, unless that has been pushed. It finds the magazine again, because a reference
    /// that it was given would have to outlast the pin.
    #[cold]
    #[inline(never)]
    fn finish(engine: ManuallyDrop<Arc<Engine<T>>>, refused: Option<Node<T>>) {
        let magazine = engine.store.local();
        // Where there is no private mode, `end` has made this check already.
        let is_finished = Barrier::POSSIBLE
            && refused.is_none()
            && magazine.is_some_and(|own| engine.is_finished_after_fence(own));
        let counted = (!is_finished).then(|| Arc::clone(&engine));
        if let Some(magazine) = magazine {
            // Release: pairs with the Acquire in `wait_for_pins`, as in `end`.
            magazine.pinned.store(false, Release);
        }
        if let Some(engine) = counted {
            engine.finish(refused.map_or(Unfinished::Pushed, Unfinished::Refused));
        }
    }
}

impl<T> Engine<T> {
    /// Returns an object, for a caller that has nothing else of the pool's.
    #[inline(always)]
    pub(crate) fn return_owned(node: Node<T>) {
        if let Some(node) = node.recycle() {
            Lease::new(node).end();
        }
    }

    /// Ends a drain. No user code runs during a pin, so the wait is short.
    pub(super) fn wait_for_pins(&self) {
        for magazine in self.store.magazines().iter() {
            // Acquire: pairs with the Release in `Lease::end` and `Lease::finish`; the owner is done with it.
            while magazine.pinned.load(Acquire) {
                thread::yield_now();
            }
        }
    }
}
