//! An engine as one member of a group, whose caps someone else keeps.
//!
//! A member has no hooks and no waiters. What it cannot keep goes to its `overflow`: an object that
//! finds no room and, while the member is *diverted*, each that comes free. Diverting sets `WANTED`,
//! so it misses an object no more than a waiter does.

use super::{Engine, HooksBuilder, Limits, Node, Source, WANTED};
use crate::store::{Age, Room, Store};

impl<T: 'static> Engine<T> {
    pub(crate) fn member(room: Room, overflow: fn(Node<T>)) -> Self {
        let hooks = HooksBuilder::new(|_| ()).build();
        Self { overflow, ..Self::with_room(room, hooks, Limits::default(), Source::Manual) }
    }
}

impl<T> Engine<T> {
    /// Gives the idle objects. Until `resume`, no take finds one. The engine must be open.
    pub(crate) fn divert(&self) -> Vec<Node<T>> {
        let (mut locked, mut idle) = (self.locked.lock(), Vec::new());
        locked.diverted = true;
        self.raise(&locked, WANTED);
        self.store.search(Age::Fresh, |node| {
            idle.push(node);
            None::<()>
        });
        idle
    }

    pub(crate) fn resume(&self) {
        let mut locked = self.locked.lock();
        locked.diverted = false;
        self.unlock(locked);
    }

    /// See `Store::reclaim_room`. A diverted engine frees none.
    pub(crate) fn reclaim_room(&self, enough: impl FnMut() -> bool) -> bool {
        self.store.reclaim_room(enough)
    }

    pub(crate) fn magazines(&self) -> usize {
        self.store.magazines().iter().count()
    }

    /// Runs `f`, in which the engines then make no heavy fence, after one for them all.
    pub(crate) fn visit_together<'a, R>(
        engines: impl Iterator<Item = &'a Self>,
        f: impl FnOnce() -> R,
    ) -> R
    where
        T: 'a,
    {
        Store::visit_together(engines.map(|engine| &engine.store), f)
    }
}
