//! Which pages of a group may have an object, so that a pass can skip the others.
//!
//! Whoever fills a slot marks its page. A release changes no mark: the
//! next pass to find the page empty unmarks it. Each of the two writes, fences, and then reads what
//! the other writes, so either the pass sees the slot or the filler sees the mark gone. While a pass
//! makes sure, the page is *in doubt*, and still counts as marked for other passes.

use crate::sync::{AtomicU64, Relaxed, SeqCst, capacity, fence, update};

/// Pages in a group.
pub(crate) const GROUP: usize = capacity(32, 2);

// A word has two bits for each page.
const _: () = assert!(GROUP <= 32);

/// A bit for each marked page, and above those a bit for each page in doubt.
#[repr(align(64))]
pub(super) struct Marks(AtomicU64);

impl Marks {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// How many pages a pass may skip from this one on, up to the end of the group.
    #[inline]
    pub(super) fn unmarked_from(&self, page: usize) -> usize {
        let bits = self.0.load(Relaxed);
        ((bits | bits >> 32 | 1 << GROUP) >> (page % GROUP)).trailing_zeros() as usize
    }

    /// Has the page marked when `fill` makes a handle live, and afterwards. It ends with a fence.
    #[inline(always)]
    pub(super) fn mark_around(&self, page: usize, fill: impl FnOnce()) {
        let marked = 1 << (page % GROUP);
        let is_marked = || self.0.load(Relaxed) & marked != 0;
        if !is_marked() {
            self.0.fetch_or(marked, Relaxed);
        }
        fill();
        loop {
            // SeqCst: pairs with the fence in `unmark_if`, and with the one in `Core::close`.
            fence(SeqCst);
            if is_marked() {
                return;
            }
            // A pass has unmarked the page meanwhile, and may have missed the handle.
            self.0.fetch_or(marked, Relaxed);
        }
    }

    #[cold]
    pub(super) fn unmark_if(&self, page: usize, is_empty: impl FnOnce() -> bool) {
        let (marked, in_doubt) = (1 << (page % GROUP), 1 << (page % GROUP + 32));
        let doubt =
            |bits| (bits & (marked | in_doubt) == marked).then_some(bits ^ (marked | in_doubt));
        let has_put_in_doubt = update!(self.0, Relaxed, doubt).is_some();
        if has_put_in_doubt {
            // SeqCst: pairs with the fence in `mark_around`.
            fence(SeqCst);
            if !is_empty() {
                self.0.fetch_or(marked, Relaxed);
            }
            self.0.fetch_and(!in_doubt, Relaxed);
        }
    }
}
