//! Passes over all idle objects, and freeing bookkeeping. Each makes one heavy fence at most.

use super::Store;
use super::depot::Age;
use crate::raw::{Magazine, Pointer, Visit};
use std::{iter, ptr};

impl<N: Pointer> Store<N> {
    /// Visits, all at once, the magazines that hold an object.
    fn visit_stocked<R>(&self, f: impl FnOnce(&[Visit<'_, N>]) -> R) -> R {
        let magazines = self.magazines();
        let stocked = magazines.iter().filter(|magazine| !magazine.is_empty());
        f(&Magazine::visit_all(stocked, self.local()))
    }

    /// Runs `f` while visiting every other thread's magazine in all the stores.
    pub(crate) fn visit_together<'a, R>(
        stores: impl Iterator<Item = &'a Self>,
        f: impl FnOnce() -> R,
    ) -> R
    where
        N: 'a,
    {
        let scans: Vec<_> = stores.map(|store| (store.magazines(), store.local())).collect();
        let others = scans.iter().flat_map(|(magazines, own)| {
            magazines.iter().filter(|&other| own.is_none_or(|own| !ptr::eq(own.get(), other)))
        });
        let _visits = Magazine::visit_all(others, None);
        f()
    }

    fn pop_all(&self, age: Age) -> impl Iterator<Item = N> {
        let side = self.depot.side(age);
        iter::from_fn(move || self.depot.pop(side))
    }

    /// Removes up to `limit` objects, one at a time and the least used first. Says how many.
    pub(crate) fn remove(&self, limit: usize, mut f: impl FnMut(N)) -> usize {
        let in_depot = || [Age::Stale, Age::Fresh].into_iter().flat_map(|age| self.pop_all(age));
        let removed = in_depot().take(limit).map(&mut f).count();
        if removed == limit {
            return removed;
        }
        self.visit_stocked(|visits| {
            // Another thread may unload a magazine meanwhile.
            let rest = visits.iter().flat_map(Visit::steal).chain(in_depot());
            removed + rest.take(limit - removed).map(f).count()
        })
    }

    /// Removes up to `limit` stale objects, one at a time. Says how many.
    pub(crate) fn remove_stale(&self, limit: usize, f: impl FnMut(N)) -> usize {
        self.pop_all(Age::Stale).take(limit).map(f).count()
    }

    pub(crate) fn stale(&self) -> usize {
        self.depot.len(self.depot.side(Age::Stale))
    }

    /// Moves the objects of all magazines into the depot.
    pub(crate) fn gather(&self) {
        self.visit_stocked(|visits| visits.iter().for_each(|visit| _ = self.depot.unload(visit)));
    }

    /// Makes the depot's fresh objects stale. Those that were stale count as fresh again.
    pub(crate) fn age_depot(&self) {
        self.depot.age();
    }

    /// Tests each of the depot's objects with `keep`, which must not panic. After each test `done`
    /// gets the object, if it failed.
    pub(crate) fn retain_in_depot(
        &self,
        keep: impl FnMut(&N) -> bool,
        done: impl FnMut(Option<N>),
    ) {
        self.depot.retain(keep, done);
    }

    /// Unloads and frees the magazines of threads that have gone, if `exits` or more have.
    #[inline]
    pub(super) fn prune(&self, exits: usize) {
        self.magazines.prune(exits, |magazine| {
            let holds_room = self.depot.room.is_limited() && magazine.limit() > 0;
            let unload = || self.depot.unload(&magazine.visit(Some(magazine)));
            // A racing unload that has taken the room may have yet to move the objects.
            (!holds_room && magazine.is_empty()) || (unload() && magazine.is_empty())
        });
    }

    /// Frees the bookkeeping that a pool of so many objects, on today's threads, does not need.
    pub(crate) fn shrink(&self, objects: usize) {
        self.prune(1);
        self.depot.shrink(objects);
    }
}
