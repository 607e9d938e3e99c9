//! Which node may fill which slot. The table keeps this under a lock.
//!
//! A node keeps its claim between handles, so a warm handle needs neither a free list nor the lock. Each
//! thread fills a page of its own, so that two threads' slots seldom share a cache line.
//!
//! A shrink can revoke a claim, so one holds only while its slot has the address of the node that has it.

use super::pages::{PAGE, Pages};
use crate::engine::object::Claim;
use crate::engine::object::cell::Address;
use crate::engine::threads::thread_number;
use std::collections::BTreeSet;

#[derive(Default)]
pub(super) struct Claims {
    /// The page that each thread is filling, by its number.
    filling: Vec<Option<usize>>,
    /// The pages that were full, and have had a claim given up since.
    with_space: BTreeSet<usize>,
    /// The first page that no thread has begun to fill.
    frontier: usize,
}

impl Claims {
    /// A free slot that has a generation left. The caller must fill it.
    pub(super) fn claim(&mut self, pages: &Pages) -> Claim {
        let caller = thread_number();
        self.filling.resize(self.filling.len().max(caller + 1), None);
        loop {
            if let Some(page) = self.filling[caller]
                // SAFETY: `&mut self` is the lock of the claims.
                && let Some(at) = pages.page_or_new(page).and_then(|page| unsafe { page.claim() })
            {
                let number = u32::try_from(page as u64 * PAGE as u64 + at as u64 + 1).ok();
                let claim = number.and_then(Claim::new);
                return claim.expect("the pool has used all of its 2^32 - 1 handle slots");
            }
            let next = self.with_space.pop_first().unwrap_or(self.frontier);
            if next == self.frontier {
                self.frontier += 1;
            }
            self.filling[caller] = Some(next);
        }
    }

    /// Frees the slot, if the claim of the node at that address still holds.
    ///
    /// # Safety
    ///
    /// That node is in no slot, and never will be again.
    pub(super) unsafe fn give_up(&mut self, pages: &Pages, claim: Claim, node: Address) {
        let index = claim.get() as usize - 1;
        let Some(page) = pages.directory().page(index / PAGE) else { return };
        if page.slots[index % PAGE].address() != Some(node) {
            return;
        }
        // SAFETY: the claim was that node's, which has no more use for it.
        let was_full = unsafe { page.unclaim(index % PAGE) };
        if was_full {
            self.with_space.insert(index / PAGE);
        }
    }
}
