//! Destroying idle objects: trim, retain, expiry and closing.
//!
//! Each finishes its work even if user code panics, and then resumes the first panic.

use super::{Engine, Next, Node};
use crate::raw::Which;
use crate::sync::Arc;
use crate::unwind::Deferred;
use std::cell::RefCell;

impl<T> Engine<T> {
    fn destroy_idle(&self, which: Which, limit: usize, panics: &mut Deferred) -> usize {
        self.store.remove(which, limit, |node| node.destroy_deferring(panics))
    }

    /// Readies the idle objects for `shed`, and counts them.
    pub(crate) fn idle_to_shed(&self) -> usize {
        self.store.level();
        self.idle()
    }

    /// Destroys up to `limit` idle objects.
    pub(crate) fn shed(&self, limit: usize, panics: &mut Deferred) -> usize {
        self.destroy_idle(Which::Any, limit, panics)
    }

    /// Destroys the stale objects, down to `keep` idle ones, and marks the rest.
    pub(crate) fn turn_period(&self, keep: usize, panics: &mut Deferred) -> usize {
        let destroyed = self.destroy_idle(Which::Stale, self.idle().saturating_sub(keep), panics);
        self.store.mark();
        destroyed
    }

    pub(crate) fn retain(this: &Arc<Self>, mut keep: impl FnMut(&T) -> bool) -> usize {
        let (panics, mut destroyed) = (RefCell::new(Deferred::default()), 0);
        let test = |node: &Node<T>| panics.borrow_mut().run(|| keep(&node.value)) == Some(true);
        this.store.inspect(test, |kept, node| {
            destroyed += usize::from(!kept);
            panics.borrow_mut().run(|| match node {
                None => Self::published(this),
                Some(node) if kept => Self::follow(this, Next::Store(node)),
                Some(node) => node.destroy(),
            });
        });
        panics.into_inner().resume();
        destroyed
    }

    /// Dismisses the waiters, and destroys the idle and handle-held objects.
    pub(crate) fn close(&self) {
        Deferred::scope(|panics| {
            self.dismiss_waiters(panics);
            self.release_all(|node| node.destroy_deferring(panics));
            panics.run(|| self.drain());
        });
    }

    /// Destroys the idle objects of a closed pool.
    pub(super) fn drain(&self) {
        Deferred::scope(|panics| {
            self.store.search(|node| {
                node.destroy_deferring(panics);
                None::<()>
            });
            // A thread that is returning an owned guard relies on its object to keep the engine
            // alive. If that object is now gone, the caller's reference has to stand in for it.
            self.store.wait_until_unpinned();
        });
    }
}
