//! `max_idle_bytes`, for the returns that their class has refused.

use super::class::Class;
use super::shelf::Shelf;
use crate::store::Quota;
use crate::sync::Arc;

/// After a look at every magazine has found no room, one look is skipped for each this many. So a
/// pool that stays full pays no more for it on many threads than on a few.
const MAGAZINES_PER_SKIP: usize = 256;

/// The fewest misses between two purges, which visit every magazine.
const MISSES_PER_PURGE: usize = 64;

pub(super) struct IdleRoom {
    /// Covers the shelf, and each class's depot and magazine slots.
    pub(super) quota: Arc<Quota>,
    skips: usize,
    /// What has been made since the first refusal after the last purge.
    missed: Option<Missed>,
}

#[derive(Default)]
struct Missed {
    buffers: usize,
    bytes: usize,
}

/// It is exact when the pool is quiet.
pub(super) fn count_idle_bytes<T>(classes: &[Class<T>], shelf: &Shelf<T>) -> usize {
    classes.iter().map(Class::idle_bytes).fold(shelf.bytes(), usize::saturating_add)
}

impl IdleRoom {
    pub(super) fn new(max_idle_bytes: usize) -> Self {
        Self { quota: Arc::new(Quota::new(max_idle_bytes)), skips: 0, missed: None }
    }

    /// For a return while no take waits.
    pub(super) fn reserve<T>(
        &mut self,
        bytes: usize,
        classes: &mut [Class<T>],
        shelf: &Shelf<T>,
    ) -> bool {
        if bytes > self.quota.max() {
            return false;
        }
        let is_reserved = self.quota.reserve(bytes) || self.reclaim(bytes, classes, shelf);
        if !is_reserved {
            self.missed.get_or_insert_default();
        }
        is_reserved
    }

    /// Reserves room that magazines hold and do not fill.
    fn reclaim<T>(&mut self, bytes: usize, classes: &mut [Class<T>], shelf: &Shelf<T>) -> bool {
        if self.skips > 0 {
            self.skips -= 1;
            return false;
        }
        // Counting first spares busy magazines a visit that could not help.
        let idle = count_idle_bytes(classes, shelf);
        let reclaim = |class: &mut Class<T>| {
            class.resume();
            class.engine.reclaim_room(|| self.quota.reserve(bytes))
        };
        let is_reserved = idle <= self.quota.max() - bytes && classes.iter_mut().any(reclaim);
        if !is_reserved {
            let magazines: usize = classes.iter().map(|class| class.engine.magazines()).sum();
            self.skips = magazines / MAGAZINES_PER_SKIP;
        }
        is_reserved
    }

    /// Counts a new buffer. True if it is time to purge those that have gone unused: since the pool
    /// was found full, takes have had to make as many bytes as it may keep. So sizes that have gone
    /// out of use cannot keep the room for ever, and those in use are not disturbed.
    pub(super) fn note_made(&mut self, bytes: usize) -> bool {
        let max = self.quota.max();
        let is_due = |missed: &mut Missed| {
            missed.buffers = missed.buffers.saturating_add(1);
            missed.bytes = missed.bytes.saturating_add(bytes);
            missed.buffers >= MISSES_PER_PURGE && missed.bytes >= max
        };
        bytes <= max && self.missed.take_if(is_due).is_some()
    }
}
