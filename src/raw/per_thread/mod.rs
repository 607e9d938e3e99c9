//! One value per thread, owned by the container and visible to all threads.
//!
//! A thread finds its own value in the directory, and everyone's by a [`Scan`] of the roster. A
//! value outlives its thread. It passes to the next holder of the id, or [`PerThread::prune`]
//! removes it. Nothing here waits: a change that finds another under way is left for later.

mod directory;
mod roster;

pub(crate) use roster::Scan;

use super::thread_id::{self, Ids, Name};
use super::{OnceBox, unlikely};
use crate::sync::MODEL;
use directory::Directory;
use roster::{Entry, Roster};
use std::marker::PhantomData;
use std::ops::Deref;

pub(crate) struct PerThread<V> {
    directory: Directory,
    ids: &'static Ids,
    /// Owns the values, and the directory's memory.
    roster: OnceBox<Roster<V>>,
}

/// The value of an id that this thread holds. No other thread has a `Local` to it, since this is
/// not `Send`. The value never moves.
pub(crate) struct Local<'a, V>(&'a V, PhantomData<*const ()>);

impl<V> PerThread<V> {
    pub(crate) fn new() -> Self {
        Self { directory: Directory::new(), ids: Ids::of_this_copy(), roster: OnceBox::new() }
    }

    /// `name` is this thread's.
    #[inline]
    fn find(&self, name: Name) -> Option<Local<'_, V>> {
        // SAFETY: the roster keeps the tables until `self` drops. The pointer is to an entry that
        // `local_or` added, and `prune` cannot remove that while this thread holds its id.
        let entry = unsafe { self.directory.get(name)?.cast::<Entry<V>>().as_ref() };
        Some(Local(&entry.value, PhantomData))
    }

    /// Like `local`, in few enough instructions to inline anywhere. It can miss during another
    /// thread's first use, and always does in another copy of the crate than the one that made `self`.
    #[inline(always)]
    pub(crate) fn local_inline(&self) -> Option<Local<'_, V>> {
        let name = thread_id::name();
        // This look could find nothing, and would multiply a model's runs.
        if MODEL && !name.has_id() {
            return None;
        }
        // SAFETY: as in `find`.
        let Some(entry) = (unsafe { self.directory.guess(name) }) else {
            unlikely();
            return None;
        };
        // SAFETY: as in `find`.
        Some(Local(&unsafe { entry.cast::<Entry<V>>().as_ref() }.value, PhantomData))
    }

    /// This thread's value, if it has one. Wait-free.
    #[inline]
    pub(crate) fn local(&self) -> Option<Local<'_, V>> {
        self.local_inline()
            .or_else(|| self.find(Some((self.ids.name)()).filter(|name| name.has_id())?))
    }

    /// This thread's value, made on first use. `None` late in the thread's exit, or if another
    /// thread is changing the roster just then.
    #[inline]
    pub(crate) fn local_or(&self, make: impl FnOnce() -> V) -> Option<Local<'_, V>> {
        self.local().or_else(|| self.add(make))
    }

    #[cold]
    fn add(&self, make: impl FnOnce() -> V) -> Option<Local<'_, V>> {
        let id = (self.ids.claim)()?;
        self.find(id.name()).or_else(|| {
            let roster = self.roster.get_or_init(|| Roster::new(self.ids.exits()));
            roster.try_add(&self.directory, id, make);
            self.find(id.name())
        })
    }

    pub(crate) fn scan(&self) -> Scan<'_, V> {
        Scan::new(self.roster.get())
    }

    /// Removes the values of threads that have gone, if `exits` or more have since the last time.
    /// `vacate` sees each first, as its owner, and keeps it for now by saying false.
    #[inline]
    pub(crate) fn prune(&self, exits: usize, mut vacate: impl FnMut(Local<'_, V>) -> bool) {
        if let Some(roster) = self.roster.get()
            && let now = self.ids.exits()
            && roster.exits_since_pruned(now) >= exits
        {
            roster.try_prune(now, |value| vacate(Local(value, PhantomData)));
        }
    }
}

impl<'a, V> Local<'a, V> {
    #[inline]
    pub(crate) fn get(self) -> &'a V {
        self.0
    }
}

impl<V> Clone for Local<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Local<'_, V> {}

impl<V> Deref for Local<'_, V> {
    type Target = V;

    #[inline]
    fn deref(&self) -> &V {
        self.0
    }
}
