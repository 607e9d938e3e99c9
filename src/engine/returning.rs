//! Returning an object.
//!
//! Whoever makes an object idle first publishes it, then fences, then reads the signal. Whoever
//! sets the signal then fences, and then searches. So one of the two finds the other. A private
//! magazine needs no fence, because the search would have made it shared.

use super::hooks::Rejected;
use super::{CLOSED, Engine, FENCED, Node, SIGNAL, WANTED};
use crate::raw::{Local, Magazine, Mode, unlikely};
use crate::store::{Place, Store};
use crate::sync::{Barrier, thread};
use crate::unwind::Deferred;
use std::mem::ManuallyDrop;

/// What is left of a return that a push could not finish.
pub(super) enum Unfinished<T> {
    /// The magazine has no room for the object.
    Refused(Node<T>),
    /// The object is in the magazine, but the signal, the limit or the countdown needs attention.
    Pushed,
}

impl<T> Node<T> {
    /// Runs the hooks of a return. Destroys the object, and gives `None`, if it fails them.
    #[inline(always)]
    pub(crate) fn recycle(mut self) -> Option<Self> {
        let parts = &mut *self;
        let Some(rejected) = (parts.permit.engine.hooks.recycle)(&mut parts.value) else {
            return Some(self);
        };
        self.reject(*rejected.0);
        None
    }
}

impl<T> Engine<T> {
    /// Returns an object, for a caller that keeps the engine alive.
    ///
    /// This is all that callers inline, so it leaves all but the push to a single call.
    #[inline(always)]
    pub(crate) fn return_borrowed(&self, node: Node<T>) {
        // Nothing here unwinds. `ManuallyDrop` keeps out the code for that, which would make this
        // too large to inline.
        let mut node = ManuallyDrop::new(node);
        let rejected = ManuallyDrop::new((self.hooks.recycle)(&mut node.value));
        let node = if rejected.is_none()
            && let Some(magazine) = self.store.local_inline()
        {
            match magazine.push(ManuallyDrop::into_inner(node)) {
                Ok(mode) if self.is_finished(magazine, mode) => return,
                Ok(_) => None,
                Err(node) => Some(node),
            }
        } else {
            unlikely();
            Some(ManuallyDrop::into_inner(node))
        };
        self.finish_borrowed(node, ManuallyDrop::into_inner(rejected));
    }

    /// Gets the object, unless that has been pushed.
    #[cold]
    #[inline(never)]
    fn finish_borrowed(&self, node: Option<Node<T>>, rejected: Option<Rejected>) {
        match (node, rejected) {
            (Some(node), Some(rejected)) => node.reject(*rejected.0),
            (Some(node), None) => self.finish(Unfinished::Refused(node)),
            (None, _) => {
                // Where there is no private mode, `is_finished` has made this check already.
                let check =
                    || self.store.local().is_some_and(|own| self.is_finished_after_fence(own));
                if !(Barrier::POSSIBLE && check()) {
                    self.finish(Unfinished::Pushed);
                }
            }
        }
    }

    /// Whether a borrowed guard's push leaves nothing to do.
    #[inline(always)]
    fn is_finished(&self, magazine: Local<'_, Magazine<Node<T>>>, mode: Mode) -> bool {
        // Beside a private mode, the fence would make a return too large to inline.
        mode == Mode::Private
            || !self.has_any(SIGNAL | FENCED)
            || (!Barrier::POSSIBLE && self.is_finished_after_fence(magazine))
    }

    #[inline(always)]
    pub(super) fn is_finished_after_fence(&self, magazine: Local<'_, Magazine<Node<T>>>) -> bool {
        self.fenced_signal() == 0 && !magazine.is_over_limit() && !magazine.count_down(1)
    }

    /// The slow part of a return. The hooks have run.
    #[cold]
    #[inline(never)]
    pub(super) fn finish(&self, unfinished: Unfinished<T>) {
        let node = match unfinished {
            Unfinished::Refused(node) => Some(node),
            Unfinished::Pushed => self.store.local().and_then(|magazine| {
                self.store.end_countdown(magazine);
                Store::take_back(magazine)
            }),
        };
        match (node, self.signal()) {
            (Some(node), _) => self.store_or_overflow(node),
            (None, WANTED) => self.pass_on_idle(),
            (None, CLOSED) => Deferred::scope(|panics| {
                while let Some(node) = self.store.take_local() {
                    node.destroy_deferring(panics);
                }
            }),
            (None, _) => {}
        }
    }

    pub(super) fn store_or_overflow(&self, node: Node<T>) {
        self.try_store(node, Place::Magazine).unwrap_or_else(self.overflow);
    }

    /// Makes an object idle or passes it on, unless the pool is closed or at `max_idle`.
    pub(crate) fn try_store(&self, mut node: Node<T>, place: Place) -> Result<(), Node<T>> {
        loop {
            if self.signal() == WANTED {
                let Some(unwanted) = self.pass_on(node) else { return Ok(()) };
                node = unwanted;
            }
            if self.is_closed() {
                return Err(node);
            }
            let Err(refused) = self.store.put(node, place) else { break };
            if !self.store.always_holds(self.size.get()) {
                return Err(refused);
            }
            // There is room for every object, so another thread is in the middle of freeing some.
            node = refused;
            thread::yield_now();
        }
        self.published();
        Ok(())
    }

    /// Follows any slow path that has made an object idle.
    pub(super) fn published(&self) {
        match self.fenced_signal() {
            WANTED => self.pass_on_idle(),
            CLOSED => self.drain(),
            _ => {}
        }
    }
}
