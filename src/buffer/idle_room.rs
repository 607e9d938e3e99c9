//! `max_idle_bytes`, for the returns that their class has refused.

use super::class::Class;
use super::shelf::Shelf;
use crate::cache::Quota;
use crate::sync::Arc;

/// After a look at every magazine has found no room, one look is skipped for each this many. So a
/// pool that stays full pays no more for it on many threads than on a few.
const MAGAZINES_PER_SKIP: usize = 256;

/// The fewest setbacks between two purges, which visit every magazine.
const SETBACKS_PER_PURGE: usize = 64;

/// A reclaim frees one part in this many of the room if it can, so that the next returns need no lock.
const RECLAIMED_SHARE: usize = 4;

/// Moving room from one class to another costs about as much as making so many bytes.
const RECLAIM_COST: usize = 4096;

pub(super) struct IdleRoom {
    /// Covers the shelf, and each class's depot and magazine slots.
    pub(super) quota: Arc<Quota>,
    skips: usize,
    pressure: Pressure,
}

/// What the lack of room has cost since the last purge.
#[derive(Default)]
struct Pressure {
    /// A return has been freed, so each new buffer counts.
    has_refused: bool,
    setbacks: usize,
    bytes: usize,
}

impl Pressure {
    fn add(&mut self, bytes: usize) {
        self.setbacks = self.setbacks.saturating_add(1);
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// It is exact when the pool is quiet.
pub(super) fn count_idle_bytes<T>(classes: &[Arc<Class<T>>], shelf: &Shelf<T>) -> usize {
    classes.iter().map(|class| class.idle_bytes()).fold(shelf.bytes(), usize::saturating_add)
}

impl IdleRoom {
    pub(super) fn new(max_idle_bytes: usize) -> Self {
        Self {
            quota: Arc::new(Quota::new(max_idle_bytes)),
            skips: 0,
            pressure: Pressure::default(),
        }
    }

    /// For a return while no take waits.
    pub(super) fn reserve<T>(
        &mut self,
        bytes: usize,
        classes: &[Arc<Class<T>>],
        shelf: &Shelf<T>,
    ) -> bool {
        if bytes > self.quota.max() {
            return false;
        }
        let is_reserved = self.quota.reserve(bytes) || self.reclaim(bytes, classes, shelf);
        self.pressure.has_refused |= !is_reserved;
        is_reserved
    }

    /// Reserves room that magazines hold and do not fill.
    fn reclaim<T>(&mut self, bytes: usize, classes: &[Arc<Class<T>>], shelf: &Shelf<T>) -> bool {
        if self.skips > 0 {
            self.skips -= 1;
            return false;
        }
        // Counting first spares busy magazines a visit that could not help.
        let max = self.quota.max();
        if count_idle_bytes(classes, shelf) > max - bytes {
            let magazines: usize = classes.iter().map(|class| class.cache.magazines()).sum();
            self.skips = magazines / MAGAZINES_PER_SKIP;
            return false;
        }
        self.pressure.add(RECLAIM_COST);
        let is_enough = || self.quota.left() >= bytes.max(max / RECLAIMED_SHARE);
        for class in classes.iter().take_while(|_| !is_enough()) {
            class.cache.give_up_room(is_enough);
        }
        self.quota.reserve(bytes)
    }

    pub(super) fn note_made(&mut self, bytes: usize) {
        if self.pressure.has_refused && bytes <= self.quota.max() {
            self.pressure.add(bytes);
        }
    }

    /// True once for each time that the lack of room has cost as much as filling it anew would. The
    /// caller then purges the buffers that have gone unused, so that they cannot crowd out those in use.
    pub(super) fn claim_purge(&mut self) -> bool {
        let Pressure { setbacks, bytes, .. } = self.pressure;
        let is_due = setbacks >= SETBACKS_PER_PURGE && bytes >= self.quota.max();
        is_due.then(|| self.pressure = Pressure::default()).is_some()
    }
}
