//! Where idle objects live: the magazines and the depot behind them.
//!
//! This layer runs no user code and takes no lock. It keeps `max_idle`; `max_size` is the pool's.

mod depot;
mod gate;
mod lane;
mod room;

use crate::raw::{BATCH, Local, Magazine, Mode, PerThread, SLOTS, Visit, Which};
use crate::sync::Barrier;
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
        self.magazines.local_or(|| Magazine::new(self.depot.room.first_limit()))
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
        self.magazines.find_map(&mut |magazine| {
            magazine.peek(which).next()?;
            magazine.visit().steal(which).next()
        })
    }

    fn refill(&self) -> Option<Box<N>> {
        let local = self.depot.has_batch().then(|| self.local_or_new())??;
        (local.limit() - local.len() >= BATCH).then(|| self.depot.refill(local))?
    }

    /// Makes the object idle, or refuses it if `max_idle` leaves no room.
    pub(crate) fn put(&self, object: Box<N>) -> Result<(), Box<N>> {
        let Some(local) = self.local_or_new() else { return self.put_in_depot(object) };
        if local.len() == SLOTS {
            self.depot.spill(local);
        } else if local.len() == local.limit() && self.depot.room.grant_slot() {
            local.raise_limit();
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
