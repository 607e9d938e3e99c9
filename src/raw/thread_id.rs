//! Small thread ids, handed out without a lock.
//!
//! No two live threads hold the same id, and a thread's exit happens before the next use of its
//! id. So state that belongs to an id has one owner at a time, and passes on when that one exits.

use super::OnceBox;
use crate::sync::{Acquire, AtomicUsize, Relaxed, Release, capacity, global, local};
use std::cell::Cell;

/// Larger than any id.
const NONE: usize = usize::MAX;
const IDS_PER_WORD: usize = capacity(usize::BITS as usize, 2);

/// A set bit is an id in use.
struct Bitmap {
    word: AtomicUsize,
    next: OnceBox<Bitmap>,
}

impl Bitmap {
    fn new() -> Self {
        Self { word: AtomicUsize::new(0), next: OnceBox::new() }
    }

    fn words(&self) -> impl Iterator<Item = &AtomicUsize> {
        // Lazy on purpose: a word is added only when the caller asks for it.
        let mut last: Option<&Self> = None;
        std::iter::repeat_with(move || {
            &last.insert(last.map_or(self, |page| page.next.get_or_init(Self::new))).word
        })
    }
}

// Leaked, because loom drops its statics before the last thread has exited.
global! { static IDS: &'static Bitmap = Box::leak(Box::new(Bitmap::new())); }

// `ID` has no destructor, which makes reading it a single load. `LEASE` gives the id back.
local! { const ID: Cell<usize> = Cell::new(NONE); }
local! { static LEASE: Lease = Lease::lowest_free(); }

struct Lease {
    id: usize,
    ids: &'static Bitmap,
}

impl Lease {
    fn lowest_free() -> Self {
        let ids = *IDS;
        let set_lowest_clear = |bits: usize| {
            ((bits.trailing_ones() as usize) < IDS_PER_WORD).then(|| bits | (bits + 1))
        };
        let id = ids.words().enumerate().find_map(|(index, word)| {
            // Acquire: pairs with the Release in `Lease::drop`; receives the last owner's state.
            let before = word.fetch_update(Acquire, Relaxed, set_lowest_clear).ok()?;
            Some(index * IDS_PER_WORD + before.trailing_ones() as usize)
        });
        Self { id: id.expect("the bitmap is endless"), ids }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Only loom drops thread-locals during a panic, when a model has failed and its atomics
        // are gone. A second panic would abort the user's whole test run.
        if std::thread::panicking() {
            return;
        }
        let _ = ID.try_with(|id| id.set(NONE));
        let word = self.ids.words().nth(self.id / IDS_PER_WORD).expect("the bitmap is endless");
        // Release: pairs with the Acquire in `Lease::lowest_free`; publishes this thread's state.
        word.fetch_and(!(1 << (self.id % IDS_PER_WORD)), Release);
    }
}

/// Builds the bitmap, which may wait for another thread, so that `claim` never has to.
pub(super) fn prepare() {
    let _: &Bitmap = *IDS;
}

/// This thread's id if it has claimed one, and otherwise a number larger than any id.
#[inline]
pub(crate) fn peek() -> usize {
    ID.try_with(Cell::get).unwrap_or(NONE)
}

/// This thread's id, claimed on first use. `None` once the exiting thread has given it back.
pub(super) fn claim() -> Option<usize> {
    let lease = |id: &Cell<usize>| LEASE.try_with(|lease| id.set(lease.id)).map(|()| id.get());
    ID.try_with(lease).ok()?.ok()
}
