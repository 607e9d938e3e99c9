//! `max_idle_bytes`, for the returns that their class has refused. Its owner keeps it under a lock.
//!
//! All classes draw on one quota. A class takes back the unfilled slots of its own magazines; this takes
//! back those of the others.

use super::classes::Classes;
use crate::engine::cache::Quota;
use crate::engine::pointer::Pointer;
use crate::sync::Arc;

/// After a look at every magazine has found no room, one look is skipped for each this many. So a
/// pool that stays full pays no more for it on many threads than on a few.
const MAGAZINES_PER_SKIP: usize = 256;

/// The fewest setbacks between two early ends of a period, each of which visits every magazine.
const SETBACKS: usize = 64;

/// A reclaim frees one part in this many of the room if it can, so that the next returns need no lock.
const RECLAIMED_SHARE: usize = 4;

/// Moving room from one class to another costs about as much as making so many bytes.
const RECLAIM_COST: usize = 4096;

pub(super) struct IdleRoom {
    /// Covers each class's depot and magazine slots.
    pub(super) quota: Arc<Quota>,
    skips: usize,
    /// The returns that have found no room since `take_clogged` said true.
    setbacks: usize,
    /// What those have cost, in bytes.
    cost: usize,
}

impl IdleRoom {
    pub(super) fn new(max_idle_bytes: usize) -> Self {
        Self { quota: Arc::new(Quota::new(max_idle_bytes)), skips: 0, setbacks: 0, cost: 0 }
    }

    /// Takes back room that magazines hold and do not fill. Says whether it has tried, and so whether the return
    /// should try again.
    pub(super) fn reclaim<N: Pointer>(&mut self, bytes: usize, classes: &Classes<N>) -> bool {
        let Some(others) = self.quota.max().checked_sub(bytes) else { return false };
        let may_help = if self.skips > 0 {
            self.skips -= 1;
            false
        } else if classes.idle_bytes() > others {
            // Counting first spares busy magazines a visit that could not help.
            let magazines: usize = classes.iter().map(|class| class.cache.magazines()).sum();
            self.skips = magazines / MAGAZINES_PER_SKIP;
            false
        } else {
            let is_enough = || self.quota.left() >= bytes.max(self.quota.max() / RECLAIMED_SHARE);
            for class in classes.iter() {
                if is_enough() {
                    break;
                }
                class.cache.give_up_room(is_enough);
            }
            true
        };
        self.setbacks = self.setbacks.saturating_add(1);
        self.cost = self.cost.saturating_add(if may_help { RECLAIM_COST } else { bytes });
        may_help
    }

    /// True once for each time that the lack of room has cost as much as filling it anew would. The caller
    /// then frees the buffers that have gone unused, so that they cannot crowd out those in use.
    pub(super) fn take_clogged(&mut self) -> bool {
        let is_due = self.setbacks >= SETBACKS && self.cost >= self.quota.max();
        if is_due {
            self.setbacks = 0;
            self.cost = 0;
        }
        is_due
    }
}
