//! Which node may fill which slot.
//!
//! A node keeps its claim between handles, so a warm handle needs no free list. A page's `claimed`
//! bits decide who gets a slot. The rest only says where to look: each thread searches a block of its
//! own, and takes the next at the *frontier*. That goes back to the start once an eighth of the slots
//! behind it are free, so searches cost a few steps a claim on average, and the table stays dense.

use super::pages::{PAGE, Pages};
use super::slot::Slot;
use crate::engine::Node;
use crate::raw::PerThread;
use crate::sync::{Acquire, AtomicUsize, Hint, Relaxed, Release, capacity, load_own};
use std::num::NonZeroU32;

/// Large enough that two threads' slots seldom share a cache line.
const BLOCK: usize = capacity(16, 2);

/// A slot's index plus one. A shrink can revoke it: it holds only while the slot has the address of
/// the node that has it.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Claim(NonZeroU32);

impl Claim {
    #[inline]
    pub(super) fn index(self) -> u32 {
        self.0.get() - 1
    }
}

pub(super) struct Claims {
    /// The block that each thread is searching.
    blocks: PerThread<AtomicUsize>,
    /// The next block to search.
    frontier: Hint,
    /// How many claims have been given up since the frontier last went back.
    given_up: Hint,
    /// No slot from here on has been claimed.
    end: AtomicUsize,
}

impl Claims {
    pub(super) fn new() -> Self {
        Self::below(0)
    }

    fn below(end: usize) -> Self {
        let (frontier, given_up) = (Hint::new(0), Hint::new(0));
        Self { blocks: PerThread::new(), frontier, given_up, end: AtomicUsize::new(end) }
    }

    #[inline]
    pub(super) fn end(&self) -> usize {
        self.end.load(Relaxed)
    }

    /// A free slot that has a generation left. The caller must fill it.
    #[cold]
    pub(super) fn claim<T>(&self, pages: &Pages<T>) -> Claim {
        let own = self.blocks.local_or(|| AtomicUsize::new(usize::MAX));
        let behind_frontier = |block: &usize| *block < self.frontier.load(Relaxed);
        let next_block = || self.frontier.fetch_add(1, Relaxed);
        let mut block =
            own.map(|own| load_own(&own)).filter(behind_frontier).unwrap_or_else(next_block);
        loop {
            if let Some(claim) = claim_in(pages, block) {
                own.inspect(|own| own.store(block, Relaxed));
                self.end.fetch_max(claim.0.get() as usize, Relaxed);
                return claim;
            }
            block = next_block();
        }
    }

    /// Frees the node's slot, if it has one.
    pub(super) fn give_up<T>(&self, pages: &Pages<T>, node: &Node<T>) {
        let Some(index) = node.claim.map(|claim| claim.index() as usize) else { return };
        let Some((_, page)) = pages.group_and_page(index / PAGE) else { return };
        if page.slots[index % PAGE].address() != node.address() {
            return;
        }
        // Release: pairs with the Acquire in `claim_in`; publishes the slot's last generation.
        page.claimed.fetch_and(!(1 << (index % PAGE)), Release);
        if self.given_up.fetch_add(1, Relaxed) + 1 >= self.frontier.load(Relaxed) * BLOCK / 8 {
            self.given_up.store(0, Relaxed);
            self.frontier.store(0, Relaxed);
        }
    }

    /// Revokes the claim of every node that is not in its slot, and frees the pages that are then
    /// unclaimed.
    pub(super) fn shrink<T>(&mut self, pages: &mut Pages<T>) {
        let end = pages.retain(|page| {
            page.slots.iter().filter(|slot| !slot.owns_object()).for_each(Slot::clear_address);
            let owners =
                page.slots.iter().rfold(0, |bits, slot| bits * 2 + u64::from(slot.owns_object()));
            page.claimed.store(owners, Relaxed);
            owners != 0
        });
        *self = Self::below(end * PAGE);
    }
}

fn claim_in<T>(pages: &Pages<T>, block: usize) -> Option<Claim> {
    let claim_of = |index: usize| {
        let number = u32::try_from(index + 1).ok().and_then(NonZeroU32::new);
        Claim(number.expect("the pool has used all of its 2^32 - 1 handle slots"))
    };
    let start = claim_of(block * BLOCK).index() as usize;
    let page = pages.page_or_new(start / PAGE)?;
    let first_free = |claimed: u64| {
        let free = !claimed & ((1 << BLOCK) - 1) << (start % PAGE);
        (free != 0).then(|| free.trailing_zeros() as usize)
    };
    loop {
        let take = |claimed| Some(claimed | 1 << first_free(claimed)?);
        // Acquire: pairs with the Release in `give_up`; receives the slot's last generation.
        let at = first_free(page.claimed.fetch_update(Acquire, Relaxed, take).ok()?)?;
        if page.slots[at].generation() < u32::MAX {
            return Some(claim_of(start / PAGE * PAGE + at));
        }
    }
}
