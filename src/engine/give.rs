//! Returning an object.
//!
//! Whoever makes an object idle first publishes it, then fences, then reads the signal. A waiter
//! or closer sets the signal, then fences, then searches. So one of the two finds the other. A
//! private magazine needs no fence, because the search would have made it shared.

use super::hooks::Rejected;
use super::{CLOSED, Engine, Node, WAITING};
use crate::raw::{Local, Magazine, Mode, unlikely};
use crate::sync::{Arc, SeqCst, fence};
use crate::unwind::Deferred;
use std::mem::ManuallyDrop;

/// What is left to do when the warm return cannot finish.
pub(crate) enum Next<T> {
    /// The object needs a place other than the magazine as it is.
    Store(Box<Node<T>>),
    /// The object is in the magazine, and the signal is set.
    Answer,
}

impl<T> Node<T> {
    /// Runs the hooks of a return. Destroys the object, and gives `None`, if it fails them.
    #[inline(always)]
    pub(crate) fn recycle(mut self: Box<Self>) -> Option<Box<Self>> {
        let Some(rejected) = (self.permit.engine.hooks.recycle)(&mut self.value) else {
            return Some(self);
        };
        self.reject(*rejected.0);
        None
    }
}

impl<T> Engine<T> {
    /// Returns an object, for a caller that keeps the engine alive.
    ///
    /// This is all that callers inline, so it leaves all but a private push to a single call.
    #[inline(always)]
    pub(crate) fn give(this: &Arc<Self>, node: Box<Node<T>>) {
        // Nothing here unwinds. `ManuallyDrop` keeps out the code for that, which would make this
        // too large to inline.
        let (engine, mut node) = (&**this, ManuallyDrop::new(node));
        let rejected = ManuallyDrop::new((engine.hooks.recycle)(&mut node.value));
        let node = if rejected.is_none()
            && let Some(magazine) = engine.store.local_if_near()
        {
            match magazine.push(ManuallyDrop::into_inner(node)) {
                Ok(Mode::Private) => return,
                Ok(Mode::Shared) => None,
                Err(node) => Some(node),
            }
        } else {
            unlikely();
            Some(ManuallyDrop::into_inner(node))
        };
        Self::finish_give(this, node, ManuallyDrop::into_inner(rejected));
    }

    /// Gets the object, unless that has been pushed in shared mode.
    #[cold]
    #[inline(never)]
    fn finish_give(this: &Arc<Self>, node: Option<Box<Node<T>>>, rejected: Option<Rejected>) {
        let next = match (node, rejected, this.magazine()) {
            (Some(node), Some(rejected), _) => return node.reject(*rejected.0),
            (Some(node), None, Some(magazine)) => this.push(magazine, node, false),
            (Some(node), None, None) => Some(Next::Store(node)),
            (None, _, magazine) => {
                magazine.is_some_and(|own| this.pushed_shared(own, false)).then_some(Next::Answer)
            }
        };
        if let Some(next) = next {
            Self::follow(this, next);
        }
    }

    #[inline(always)]
    pub(crate) fn magazine(&self) -> Option<Local<'_, Magazine<Node<T>>>> {
        self.store.local()
    }

    /// The warm return. It runs no user code. `owned` says that the pool may be gone.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        magazine: Local<'_, Magazine<Node<T>>>,
        node: Box<Node<T>>,
        owned: bool,
    ) -> Option<Next<T>> {
        match magazine.push(node) {
            Ok(Mode::Private) => None,
            Ok(Mode::Shared) => self.pushed_shared(magazine, owned).then_some(Next::Answer),
            Err(node) => Some(Next::Store(node)),
        }
    }

    /// Whether the signal is set.
    #[inline]
    fn pushed_shared(&self, magazine: Local<'_, Magazine<Node<T>>>, owned: bool) -> bool {
        // An uncapped pool has no waiters, and its drop will find a borrowed guard's object even
        // if a racing `close` misses it. That is not worth a fence on every return.
        let signal =
            if owned || self.max_size.is_some() { self.fenced_signal() } else { self.signal() };
        self.tick(magazine);
        signal != 0
    }

    /// Counts towards making the magazine private, which a set signal forbids.
    #[inline]
    pub(super) fn tick(&self, magazine: Local<'_, Magazine<Node<T>>>) {
        magazine.tick(|| self.fenced_signal() == 0);
    }

    pub(super) fn fenced_signal(&self) -> usize {
        // SeqCst: pairs with the fence in `Engine::raise`.
        fence(SeqCst);
        self.signal()
    }

    /// The slow part of a return. The hooks have run.
    #[cold]
    #[inline(never)]
    pub(crate) fn follow(this: &Arc<Self>, next: Next<T>) {
        match next {
            Next::Store(node) => Self::try_store(this, node).unwrap_or_else(Node::destroy),
            Next::Answer if this.is_closed() => Deferred::scope(|panics| {
                while let Some((node, _)) = this.store.take_local() {
                    node.destroy_deferring(panics);
                }
            }),
            Next::Answer => Self::serve(this),
        }
    }

    /// Makes an object idle, unless the pool is closed or at `max_idle`.
    pub(crate) fn try_store(this: &Arc<Self>, node: Box<Node<T>>) -> Result<(), Box<Node<T>>> {
        if this.is_closed() {
            return Err(node);
        }
        this.store.put(node)?;
        Self::published(this);
        Ok(())
    }

    /// Follows any slow path that has made an object idle.
    pub(super) fn published(this: &Arc<Self>) {
        match this.fenced_signal() {
            WAITING => Self::serve(this),
            CLOSED => this.drain(),
            _ => {}
        }
    }

    pub(super) fn serve_after_freeing(this: &Arc<Self>) {
        if this.fenced_signal() == WAITING {
            Self::serve(this);
        }
    }
}
