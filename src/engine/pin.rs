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
use crate::sync::{Acquire, Arc, Relaxed, Release, thread};
use std::mem::ManuallyDrop;
use std::ptr;

impl<T> Engine<T> {
    /// Returns an object, for a caller that has nothing else of the pool's.
    #[inline(always)]
    pub(crate) fn return_owned(node: Node<T>) {
        let Some(node) = node.recycle() else { return };
        // SAFETY: the copy is never dropped, and is used only while the engine is alive: before the
        // push, thanks to the node, and then until the pin ends, as argued above.
        let engine = ManuallyDrop::new(unsafe { ptr::read(&node.permit.engine) });
        let Some(magazine) = engine.store.local_inline() else {
            return Arc::clone(&engine).finish(Unfinished::Refused(node));
        };
        // Relaxed: the push publishes it.
        magazine.pinned.store(true, Relaxed);
        let unfinished = match magazine.push(node) {
            Ok(Mode::Private) => None,
            Ok(Mode::Shared) if engine.is_finished_after_fence(magazine) => None,
            Ok(Mode::Shared) => Some((Arc::clone(&engine), Unfinished::Pushed)),
            Err(node) => Some((Arc::clone(&engine), Unfinished::Refused(node))),
        };
        // Release: pairs with the Acquire in `wait_for_pins`; this is done with the magazine.
        magazine.pinned.store(false, Release);
        if let Some((engine, unfinished)) = unfinished {
            engine.finish(unfinished);
        }
    }

    /// Ends a drain. No user code runs during a pin, so the wait is short.
    pub(super) fn wait_for_pins(&self) {
        for magazine in self.store.magazines().iter() {
            // Acquire: pairs with the Release in `return_owned`; the owner is done with it.
            while magazine.pinned.load(Acquire) {
                thread::yield_now();
            }
        }
    }
}
