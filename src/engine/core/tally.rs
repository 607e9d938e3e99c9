//! The pool's size, in a word that needs no lock.
//!
//! Most pools have no `max_size`, no waiters and no expiry, so their ledger has nothing to decide until they close.
//! Their tally is *open*: permits are counted here alone, and making or destroying an object spares a lock. Any other
//! pool's tally is *sealed*, and is only a copy of the ledger's size.

use crate::sync::{AtomicUsize, Relaxed, Release, update};

const SEALED: usize = 1;
const ONE: usize = 2;

pub(super) struct Tally {
    /// The size, and perhaps `SEALED`. They share a word, so a change comes either before the seal, which then reports
    /// it, or after it, and is refused.
    word: AtomicUsize,
    /// If not, there is no need to look at the word, which loom would try with each of its old values.
    began_open: bool,
}

impl Tally {
    pub(super) fn new(is_open: bool) -> Self {
        Self { word: AtomicUsize::new(if is_open { 0 } else { SEALED }), began_open: is_open }
    }

    pub(super) fn size(&self) -> usize {
        self.word.load(Relaxed) / ONE
    }

    /// False if it is sealed.
    #[inline]
    pub(super) fn add(&self) -> bool {
        if !self.began_open {
            return false;
        }
        let one_more = |word| if word & SEALED == 0 { Some(word + ONE) } else { None };
        update!(self.word, Relaxed, one_more).is_some()
    }

    /// False if it is sealed.
    #[inline]
    pub(super) fn remove(&self) -> bool {
        if !self.began_open {
            return false;
        }
        let one_less = |word| if word & SEALED == 0 { Some(word - ONE) } else { None };
        // Release: pairs with the fence in `Core::close`; publishes the object's end to whoever finds the pool drained.
        update!(self.word, Release, one_less).is_some()
    }

    /// Gives the size that the ledger must take over, unless it was sealed already. The caller has the ledger's lock,
    /// and fences afterwards.
    pub(super) fn seal(&self) -> Option<usize> {
        let word = self.word.fetch_or(SEALED, Relaxed);
        if word & SEALED == 0 { Some(word / ONE) } else { None }
    }

    /// For a sealed tally. The caller has the ledger's lock.
    #[inline]
    pub(super) fn copy(&self, size: usize) {
        self.word.store(size * ONE + SEALED, Relaxed);
    }
}
