//! Where idle objects live: the magazines and the depot behind them.
//!
//! This layer runs no user code and takes no lock. It keeps `max_idle`; `max_size` is the pool's.

mod depot;
mod gate;
mod lane;
mod room;
#[cfg(test)]
mod tests;

use crate::raw::{BATCH, Local, Magazine, Mode, PerThread, SLOTS, Visit, Which};
use crate::sync::{Barrier, SeqCst, fence};
use depot::Depot;
use lane::Lane;
use std::iter;

pub(crate) struct Store<N> {
    magazines: PerThread<Magazine<N>>,
    depot: Depot<N>,
    expires: bool,
}

/// Asks the kernel for the heavy fence now, so that no take or return waits for the answer.
pub(crate) fn prepare() {
    Barrier::available();
}

impl<N> Store<N> {
    pub(crate) fn new(max_idle: Option<usize>, expires: bool) -> Self {
        prepare();
        Self { magazines: PerThread::new(), depot: Depot::new(max_idle, expires), expires }
    }

    /// This thread's magazine, if it has one.
    #[inline]
    pub(crate) fn local(&self) -> Option<Local<'_, Magazine<N>>> {
        self.magazines.local()
    }

    /// Like `local`, and smaller, but `None` for a thread with a high id.
    #[inline(always)]
    pub(crate) fn local_if_near(&self) -> Option<Local<'_, Magazine<N>>> {
        self.magazines.local_if_near()
    }

    fn local_or_new(&self) -> Option<Local<'_, Magazine<N>>> {
        let local = self.magazines.local_or(Magazine::new)?;
        if local.limit() == 0 && !self.depot.room.is_limited() {
            local.set_limit(SLOTS);
        }
        Some(local)
    }

    /// An object from this thread's magazine, passing over slots that visitors have emptied.
    pub(crate) fn take_local(&self) -> Option<(Box<N>, Mode)> {
        let local = self.local()?;
        (0..local.len()).find_map(|_| local.pop())
    }

    /// An object from this thread's magazine, or else the depot, or else another magazine. It can
    /// miss one that is on the move.
    pub(crate) fn take(&self) -> Option<Box<N>> {
        let local = self.take_local().map(|(object, _)| object);
        // If stale objects came first, a load that crosses threads would use them all in turn while
        // fresh ones sat in the returner's magazine, and nothing would ever expire.
        let order = if self.expires { &[Which::Fresh, Which::Any][..] } else { &[Which::Any] };
        local.or_else(|| self.refill()).or_else(|| {
            order.iter().find_map(|&which| self.depot.pop(which).or_else(|| self.steal(which)))
        })
    }

    fn steal(&self, which: Which) -> Option<Box<N>> {
        // Deep magazines come last, because one that has been unloaded is slow to look through.
        let mut any_deep = false;
        let stolen = self.magazines.find_map(&mut |magazine| {
            if magazine.is_deep() {
                any_deep = true;
                return None;
            }
            magazine.peek(which).next()?;
            magazine.visit().steal(which).next()
        });
        // Another thief may have unloaded it since this take tried the depot.
        stolen.or_else(|| any_deep.then(|| self.steal_all().or_else(|| self.depot.pop(which)))?)
    }

    /// Steals one object, and moves the rest of its magazine to the depot. Stealing thousands one
    /// at a time would be slow.
    fn steal_all(&self) -> Option<Box<N>> {
        self.magazines.find_map(&mut |magazine| {
            magazine.peek(Which::Any).next()?;
            let visit = magazine.visit();
            let object = visit.steal(Which::Any).next()?;
            self.depot.unload(&visit);
            Some(object)
        })
    }

    fn refill(&self) -> Option<Box<N>> {
        let local = self.depot.has_batch().then(|| self.local_or_new())??;
        // A deep magazine would need grants under `max_idle`, and would make expiry later.
        if !self.expires && !self.depot.room.is_limited() {
            local.adapt();
        }
        (local.len() + BATCH <= local.limit()).then(|| self.depot.refill(local))?
    }

    /// Makes the object idle, or refuses it if `max_idle` leaves no room.
    pub(crate) fn put(&self, object: Box<N>) -> Result<(), Box<N>> {
        let Some(local) = self.local_or_new() else { return self.put_in_depot(object) };
        if local.limit() >= SLOTS {
            while local.len() >= local.limit() && self.depot.spill(local) {}
        } else if local.len() == local.limit() && self.depot.room.grant_slot() {
            local.set_limit(local.limit() + 1);
        }
        local.push(object).map(drop).or_else(|object| self.put_in_depot(object))
    }

    pub(crate) fn put_in_depot(&self, object: Box<N>) -> Result<(), Box<N>> {
        self.depot.push(object)
    }

    /// Whether a `put` now would succeed.
    pub(crate) fn has_room(&self) -> bool {
        self.local().is_some_and(|local| local.len() < local.limit()) || self.depot.room.has_room()
    }

    /// Stops batches from moving, and waits for those that are. After a fence and until `thaw`,
    /// each call in progress hides one object at most from `search`.
    pub(crate) fn freeze(&self) {
        self.depot.lanes().for_each(|lane| lane.gate.shut());
    }

    pub(crate) fn thaw(&self) {
        self.depot.lanes().for_each(|lane| lane.gate.open());
    }

    /// Removes each object of a frozen store and gives it to `found`, until that says `Some`.
    ///
    /// If it never does, every magazine has been visited and so is in shared mode.
    pub(crate) fn search<R>(&self, mut found: impl FnMut(Box<N>) -> Option<R>) -> Option<R> {
        iter::from_fn(|| self.depot.pop_frozen()).find_map(&mut found).or_else(|| {
            self.magazines
                .find_map(&mut |magazine| magazine.visit().steal(Which::Any).find_map(&mut found))
        })
    }

    pub(crate) fn wait_until_unpinned(&self) {
        self.magazines.for_each(Magazine::wait_until_unpinned);
    }

    /// Unloads the deep magazines. A pass over all objects starts with this, or a thief could move
    /// thousands from ahead of it to behind it.
    pub(crate) fn level(&self) {
        self.magazines.for_each(|magazine| {
            if !magazine.is_deep() {
                return;
            }
            if magazine.peek(Which::Any).next().is_some() {
                self.depot.unload(&magazine.visit());
            }
            // SeqCst: pairs with the fence in `Lane::extend`; receives what a thief has unloaded.
            fence(SeqCst);
        });
    }

    /// Visits each magazine that holds an object, for as long as `f` says true.
    fn visit_stocked(&self, mut f: impl FnMut(&Visit<'_, N>) -> bool) {
        self.magazines.find_map(&mut |magazine| {
            magazine.peek(Which::Any).next()?;
            (!f(&magazine.visit())).then_some(())
        });
    }

    /// Removes up to `limit` objects, one at a time and the depot's first. Says how many.
    pub(crate) fn remove(&self, which: Which, limit: usize, mut f: impl FnMut(Box<N>)) -> usize {
        let mut removed = iter::from_fn(|| self.depot.pop(which)).take(limit).map(&mut f).count();
        if removed < limit {
            self.visit_stocked(|visit| {
                removed += visit.steal(which).take(limit - removed).map(&mut f).count();
                removed < limit
            });
        }
        removed
    }

    /// Marks every idle object as stale.
    pub(crate) fn mark(&self) {
        self.depot.lanes().for_each(Lane::mark);
        self.visit_stocked(|visit| {
            visit.mark();
            true
        });
    }

    /// Tests each object, one at a time, with `keep`, which must not panic. After each test `done`
    /// gets the verdict, and the object unless it is idle again.
    pub(crate) fn inspect(
        &self,
        mut keep: impl FnMut(&N) -> bool,
        mut done: impl FnMut(bool, Option<Box<N>>),
    ) {
        self.level();
        for lane in self.depot.lanes() {
            lane.inspect(&mut keep, |rejected| {
                self.depot.room.free(usize::from(rejected.is_some()));
                done(rejected.is_none(), rejected);
            });
        }
        self.visit_stocked(|visit| {
            visit.inspect(&mut keep, &mut done);
            true
        });
    }

    /// How many objects are idle. It is exact when the store is quiet.
    pub(crate) fn len(&self) -> usize {
        let mut len = self.depot.lanes().map(Lane::len).sum();
        self.magazines.for_each(|magazine| len += magazine.peek(Which::Any).count());
        len
    }
}
