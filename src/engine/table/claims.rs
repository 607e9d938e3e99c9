//! Which node may fill which slot.
//!
//! A node keeps its claim between handles, so a warm handle needs no free list. A page's `claimed`
//! bits decide who gets a slot. The rest only says where to look. Each thread fills a page of its own,
//! so that two threads' slots seldom share a cache line, and then takes the page at the *frontier*.
//! That starts a new *lap* from the first page once an eighth of the slots behind it are free. So the
//! table stays dense, and a search takes one step on average.

use super::pages::{PAGE, Page, Pages};
use super::slot::Slot;
use crate::engine::Node;
use crate::raw::PerThread;
use crate::sync::{Acquire, Hint, Relaxed, Release};
use std::num::NonZeroU32;

/// A slot's index plus one. A shrink can revoke it: it holds only while the slot has the address of
/// the node that has it.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Claim(NonZeroU32);

impl Claim {
    fn new(page: usize, at: usize) -> Self {
        let number = u32::try_from(page as u64 * PAGE as u64 + at as u64 + 1).ok();
        Self(
            number
                .and_then(NonZeroU32::new)
                .expect("the pool has used all of its 2^32 - 1 handle slots"),
        )
    }

    #[inline]
    pub(super) fn index(self) -> u32 {
        self.0.get() - 1
    }
}

/// The page that a thread is filling, and the lap in which it got that.
#[derive(Default)]
struct Cursor {
    page: Hint,
    lap: Hint,
}

pub(super) struct Claims {
    cursors: PerThread<Cursor>,
    frontier: Hint,
    lap: Hint,
    /// How many claims have been given up in this lap.
    given_up: Hint,
}

impl Claims {
    pub(super) fn new() -> Self {
        let [frontier, lap, given_up] = [0, 1, 0].map(Hint::new);
        Self { cursors: PerThread::new(), frontier, lap, given_up }
    }

    /// A free slot that has a generation left. The caller must fill it.
    pub(super) fn claim<T>(&self, pages: &Pages<T>) -> Claim {
        let (cursor, lap) = (self.cursors.local_or(Cursor::default), self.lap.load(Relaxed));
        let next_page = || self.frontier.fetch_add(1, Relaxed);
        let mut page = match cursor {
            Some(cursor) if cursor.lap.load(Relaxed) == lap => cursor.page.load(Relaxed),
            Some(_) => next_page(),
            // Late in its exit, a thread shares the newest page.
            None => self.frontier.load(Relaxed).saturating_sub(1),
        };
        loop {
            if let Some(at) = pages.page_or_new(page).and_then(Page::claim) {
                if let Some(cursor) = cursor {
                    cursor.page.store(page, Relaxed);
                    cursor.lap.store(lap, Relaxed);
                }
                return Claim::new(page, at);
            }
            page = next_page();
        }
    }

    /// Frees the node's slot, if it has one.
    pub(super) fn give_up<T>(&self, pages: &Pages<T>, node: &Node<T>) {
        let Some(index) = node.claim.map(|claim| claim.index() as usize) else { return };
        let Some(page) = pages.directory().page(index / PAGE) else { return };
        if page.slots[index % PAGE].address() != node.address() {
            return;
        }
        // Release: pairs with the Acquire in `Page::claim`; publishes the slot's last generation.
        page.claimed.fetch_and(!(1 << (index % PAGE)), Release);
        if self.given_up.fetch_add(1, Relaxed) + 1 >= self.frontier.load(Relaxed) * PAGE / 8 {
            self.given_up.store(0, Relaxed);
            self.frontier.store(0, Relaxed);
            self.lap.fetch_add(1, Relaxed);
        }
    }

    /// Revokes the claim of every node that is not in its slot, and frees the pages that are then
    /// unclaimed.
    pub(super) fn shrink<T>(&mut self, pages: &mut Pages<T>) {
        pages.retain(|page| {
            page.slots.iter().filter(|slot| !slot.owns_object()).for_each(Slot::clear_address);
            let owners =
                page.slots.iter().rfold(0, |bits, slot| bits * 2 + u64::from(slot.owns_object()));
            page.claimed.store(owners, Relaxed);
            owners != 0
        });
        *self = Self::new();
    }
}

impl<T> Page<T> {
    /// The place of the first free slot that has a generation left.
    fn claim(&self) -> Option<usize> {
        let first_free =
            |claimed: u64| Some(claimed.trailing_ones() as usize).filter(|&at| at < PAGE);
        let take = |claimed| Some(claimed | 1 << first_free(claimed)?);
        loop {
            // Acquire: pairs with the Release in `give_up`; receives the slot's last generation.
            let at = first_free(self.claimed.fetch_update(Acquire, Relaxed, take).ok()?)?;
            if self.slots[at].generation() < u32::MAX {
                return Some(at);
            }
        }
    }
}
