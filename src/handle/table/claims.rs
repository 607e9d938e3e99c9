//! Which node may fill which slot. The table keeps this under a lock.
//!
//! A node keeps its claim between handles, so a warm handle needs neither a free list nor the lock. Each
//! thread fills a page of its own, so that two threads' slots seldom share a cache line.

use super::pages::{PAGE, Pages};
use crate::raw::threads::thread_number;
use std::collections::BTreeSet;
use std::num::NonZeroU32;

/// A slot's index plus one. A shrink can revoke it: it holds only while the slot has the address of the
/// node that has it.
pub(super) type Claim = NonZeroU32;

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
    pub(super) fn claim<T>(&mut self, pages: &Pages<T>) -> Claim {
        let caller = thread_number();
        self.filling.resize(self.filling.len().max(caller + 1), None);
        loop {
            if let Some(page) = self.filling[caller]
                && let Some(at) = pages.page_or_new(page).and_then(|page| page.claim())
            {
                let number = u32::try_from(page as u64 * PAGE as u64 + at as u64 + 1).ok();
                let claim = number.and_then(Claim::new);
                return claim.expect("the pool has used all of its 2^32 - 1 handle slots");
            }
            let next = self.with_space.pop_first().unwrap_or(self.frontier);
            self.frontier += usize::from(next == self.frontier);
            self.filling[caller] = Some(next);
        }
    }

    /// Frees the slot, if the claim of the node at that address still holds.
    pub(super) fn give_up<T>(&mut self, pages: &Pages<T>, claim: Claim, node: *mut ()) {
        let index = claim.get() as usize - 1;
        if let Some(page) = pages.directory().page(index / PAGE)
            && page.slots[index % PAGE].address() == node
            && page.unclaim(index % PAGE)
        {
            self.with_space.insert(index / PAGE);
        }
    }
}
