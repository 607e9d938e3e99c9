//! Where idle objects live: the magazines and the depot behind them.
//!
//! This layer runs no user code and waits for no lock. It keeps `max_idle`; `max_size` is the
//! engine's.

mod depot;
mod gate;
mod lane;
mod room;
mod upkeep;

use crate::raw::{BATCH, Local, Magazine, PerThread, Pointer, SLOTS, Scan};
use crate::sync::{HeavyFence, SeqCst, capacity, fence};
pub(crate) use depot::Age;
use depot::Depot;
pub(crate) use room::{Quota, Room};
use std::iter;

/// A look at every magazine first clears away those of threads that have gone, once so many have.
const EXITS_PER_PRUNE: usize = capacity(8, 2);

/// The fewest objects that a steal moves along with the one that it takes.
const WORTH_MOVING: usize = capacity(2, 1);

const _: () = assert!(SLOTS.div_ceil(2) <= BATCH);

// In this order, so that the warm paths read only the start.
#[repr(C)]
pub(crate) struct Store<N> {
    magazines: PerThread<Magazine<N>>,
    heavy_fence: Option<HeavyFence>,
    depot: Depot<N>,
}

/// Where an idle object should go.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// This thread's magazine, if possible.
    Magazine,
    Depot,
}

impl<N: Pointer> Store<N> {
    /// Asks the kernel for the heavy fence now, so that no take or return waits for the answer.
    pub(crate) fn new(room: Room) -> Self {
        let heavy_fence = HeavyFence::request();
        Self { magazines: PerThread::new(), heavy_fence, depot: Depot::new(room) }
    }

    pub(crate) fn max_idle(&self) -> Option<usize> {
        self.depot.room.max_idle()
    }

    /// Whether so many objects are sure of a place.
    pub(crate) fn always_holds(&self, objects: usize) -> bool {
        self.depot.room.always_holds(objects)
    }

    pub(crate) fn can_turn_private(&self) -> bool {
        self.heavy_fence.is_some()
    }

    /// This thread's magazine, if it has one.
    #[inline]
    pub(crate) fn local(&self) -> Option<Local<'_, Magazine<N>>> {
        self.magazines.local()
    }

    /// Like `local`, and smaller, but it can miss.
    #[inline(always)]
    pub(crate) fn local_inline(&self) -> Option<Local<'_, Magazine<N>>> {
        self.magazines.local_inline()
    }

    fn local_or_new(&self) -> Option<Local<'_, Magazine<N>>> {
        let limit = || if self.depot.room.is_limited() { 0 } else { SLOTS };
        self.magazines.local_or(|| Magazine::new(limit()))
    }

    pub(crate) fn magazines(&self) -> Scan<'_, Magazine<N>> {
        self.magazines.scan()
    }

    /// Lets the magazine turn private if it is time to, and the store is not frozen.
    pub(crate) fn end_countdown(&self, magazine: Local<'_, Magazine<N>>) {
        magazine.end_countdown(|| self.heavy_fence.filter(|_| self.depot.gate.is_open()));
    }

    /// An object from this thread's magazine. After `None`, no slot of that is in use.
    #[inline]
    pub(crate) fn take_local(&self) -> Option<N> {
        let local = self.local()?;
        while local.height() > 0 {
            if let Some(object) = local.pop() {
                return Some(object);
            }
            local.skip_stolen();
        }
        None
    }

    /// An object from this thread's magazine, or else the depot, or else another magazine. It can
    /// miss one that is on the move.
    pub(crate) fn take(&self) -> Option<N> {
        self.take_local().or_else(|| {
            let [fresh, stale] = self.depot.sides();
            let fresh_object = self.refill(fresh).or_else(|| self.depot.pop(fresh));
            // A magazine may have been unloaded since the first try of the depot. Stale objects come
            // last and one at a time, so that no more of them are used than the load needs.
            let rest = || self.depot.pop(fresh).or_else(|| self.depot.pop(stale));
            fresh_object.or_else(|| self.steal()).or_else(rest)
        })
    }

    fn refill(&self, side: lane::Side) -> Option<N> {
        let local = self.depot.has_batch(side).then(|| self.local_or_new())??;
        // A magazine that this thread has only now inherited may not be empty.
        let object = self.take_local().or_else(|| self.depot.refill(side, local))?;
        self.count_arrivals(local, BATCH);
        Some(object)
    }

    fn count_arrivals(&self, local: Local<'_, Magazine<N>>, objects: usize) {
        if local.count_down(objects) {
            self.end_countdown(local);
        }
    }

    /// From a magazine that has several, this also moves half of the rest into its own. A thread that
    /// takes what another returns would otherwise pay for a visit each time.
    fn steal(&self) -> Option<N> {
        self.prune(EXITS_PER_PRUNE);
        let magazines = self.magazines();
        let mut stocked = magazines.iter().filter(|magazine| !magazine.is_empty());
        stocked.find_map(|magazine| {
            let visit = magazine.visit(self.local());
            let mut objects = visit.steal();
            let object = objects.next()?;
            let half = magazine.count().div_ceil(2);
            // A magazine that this thread has only now inherited may not be empty.
            if half >= WORTH_MOVING
                && let Some(local) = self.local_or_new().filter(|local| local.height() == 0)
            {
                self.count_arrivals(local, self.depot.transfer(objects, half, local));
            }
            Some(object)
        })
    }

    /// Makes the object idle, or refuses it if `max_idle` leaves no room. With other threads quiet,
    /// that means that `max_idle` objects are idle.
    pub(crate) fn put(&self, mut object: N, place: Place) -> Result<(), N> {
        loop {
            let refused = match place {
                Place::Magazine => self.put_local(object),
                Place::Depot => Err(object),
            };
            match refused.or_else(|object| self.depot.push(object)) {
                Err(refused) if self.reclaim_room(|| true) => object = refused,
                result => return result,
            }
        }
    }

    fn put_local(&self, object: N) -> Result<(), N> {
        let Some(local) = self.local_or_new() else { return Err(object) };
        local.skip_stolen();
        let (len, limit, room) = (local.height(), local.limit(), &self.depot.room);
        if len == SLOTS {
            self.depot.spill(local);
        } else if len >= limit
            && let Some(slots) = room.reserve_some(len + 1 - limit..=SLOTS - limit)
        {
            room.free(slots - local.raise_limit(slots));
        }
        local.push(object)?;
        if !room.is_limited() {
            return Ok(());
        }
        // SeqCst: pairs with the fence in `Visit::revoke_limit`.
        fence(SeqCst);
        Self::take_back(local).map_or(Ok(()), Err)
    }

    /// Follows a push and a fence. Gives the object back if its room has been revoked meanwhile.
    pub(crate) fn take_back(magazine: Local<'_, Magazine<N>>) -> Option<N> {
        magazine.is_over_limit().then(|| magazine.pop())?
    }

    /// Frees the room that magazines hold and do not fill, one magazine at a time and each once, until
    /// that is `enough`. False if it never is, and while the store is frozen.
    pub(crate) fn reclaim_room(&self, mut enough: impl FnMut() -> bool) -> bool {
        let magazines = self.magazines();
        let slack = magazines.iter().filter(|magazine| magazine.limit() > magazine.count());
        slack
            .take_while(|magazine| self.depot.unload(&magazine.visit(self.local())))
            .any(|_| enough())
    }

    /// Stops objects from moving in bulk and magazines from turning private, waits for the objects
    /// that are moving, and fences. Until `thaw`, each call in progress hides one object at most
    /// from `search`.
    pub(crate) fn freeze(&self) {
        self.depot.freeze();
    }

    pub(crate) fn thaw(&self) {
        self.depot.gate.open();
    }

    /// Removes each object of a frozen store and gives it to `found`, until that says `Some`.
    /// In the depot it begins with those of the `first` age.
    ///
    /// If it never does, every magazine has been visited and so is in shared mode.
    pub(crate) fn search<R>(&self, first: Age, mut found: impl FnMut(N) -> Option<R>) -> Option<R> {
        let in_depot = |side| iter::from_fn(move || self.depot.pop_frozen(side));
        let [fresh, stale] = self.depot.sides();
        let sides = match first {
            Age::Fresh => [fresh, stale],
            Age::Stale => [stale, fresh],
        };
        sides.into_iter().flat_map(in_depot).find_map(&mut found).or_else(|| {
            let magazines = self.magazines();
            let visits = Magazine::visit_all(magazines.iter(), self.local());
            visits.iter().flat_map(|visit| visit.steal()).find_map(found)
        })
    }

    /// How many objects are idle. It is exact when the store is quiet.
    pub(crate) fn len(&self) -> usize {
        self.prune(EXITS_PER_PRUNE);
        let in_depot: usize = self.depot.sides().map(|side| self.depot.len(side)).iter().sum();
        in_depot + self.magazines().iter().map(Magazine::count).sum::<usize>()
    }
}
