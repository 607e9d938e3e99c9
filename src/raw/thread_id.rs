//! Small thread ids, handed out without a lock.
//!
//! An id has one holder at a time, and each holder's last use of it happens before the next one's
//! first. So state that belongs to an id has one owner, and passes on when that thread exits.
//!
//! A host and its plugin each have a copy of this module's statics, and each numbers threads from
//! zero. So an id is told by its address, and a container keeps to the [`Ids`] that it began with.

use super::OnceBox;
use crate::sync::{Acquire, AtomicBool, Hint, Relaxed, Release, capacity, global, local};
use std::cell::Cell;
use std::{array, iter, ptr};

const IDS_PER_PAGE: usize = capacity(64, 2);

#[derive(Clone, Copy)]
pub(super) struct Id {
    number: usize,
    held: &'static AtomicBool,
}

/// What a thread's values are looked up by.
#[derive(Clone, Copy)]
pub(super) struct Name {
    /// The id's number times `STRIDE`, which saves each lookup a shift.
    pub(super) offset: usize,
    /// Unique in the process, and never zero.
    pub(super) address: usize,
}

impl Name {
    /// The size of a directory's slot.
    pub(super) const STRIDE: usize = 16;

    /// Small, and unique within one copy of the crate.
    #[inline]
    pub(super) fn number(self) -> usize {
        self.offset / Self::STRIDE
    }

    #[inline]
    pub(super) fn has_id(self) -> bool {
        self.address != NAMELESS.address
    }
}

/// The name of a thread that holds no id. No id has this address.
const NAMELESS: Name = Name { offset: 0, address: 1 };

impl Id {
    pub(super) fn name(self) -> Name {
        Name { offset: self.number * Name::STRIDE, address: ptr::from_ref(self.held).addr() }
    }

    /// Holds the id, unless someone else does.
    pub(super) fn try_hold(self) -> Option<Hold> {
        // Acquire: pairs with the Release in `Hold::drop`; receives the last holder's state.
        self.held.compare_exchange(false, true, Acquire, Relaxed).ok().map(|_| Hold(self))
    }
}

pub(super) struct Hold(Id);

impl Drop for Hold {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Id::try_hold`; publishes this holder's state.
        self.0.held.store(false, Release);
    }
}

struct Page {
    held: [AtomicBool; IDS_PER_PAGE],
    next: OnceBox<Page>,
}

impl Page {
    fn new() -> Self {
        Self { held: array::from_fn(|_| AtomicBool::new(false)), next: OnceBox::new() }
    }
}

/// The ids of one copy of the crate.
pub(super) struct Ids {
    first: Page,
    exits: Hint,
    /// This thread's name, read by the copy that these ids belong to.
    pub(super) name: fn() -> Name,
    /// This thread's id, claimed on first use. `None` once the exiting thread has given it back.
    pub(super) claim: fn() -> Option<Id>,
}

// Leaked, because loom drops its statics before the last thread has exited.
global! {
    static IDS: &'static Ids =
        Box::leak(Box::new(Ids { first: Page::new(), exits: Hint::new(0), name, claim }));
}

// `NAME` has no destructor, which makes reading it a plain load. `LEASE` gives the id back.
local! { const NAME: Cell<Name> = Cell::new(NAMELESS); }
local! { static LEASE: Lease = Lease::lowest_free(); }

impl Ids {
    pub(super) fn of_this_copy() -> &'static Self {
        *IDS
    }

    /// How many threads have given their ids back. It orders nothing, and wraps.
    pub(super) fn exits(&self) -> usize {
        self.exits.load(Relaxed)
    }
}

struct Lease {
    /// `None` only during the drop.
    hold: Option<Hold>,
    ids: &'static Ids,
}

impl Lease {
    fn lowest_free() -> Self {
        let ids = Ids::of_this_copy();
        // Lazy on purpose: a page is added only when those before it are full.
        let mut last: Option<&Page> = None;
        let pages = iter::repeat_with(|| {
            *last.insert(last.map_or(&ids.first, |page| page.next.get_or_init(Page::new)))
        });
        let mut all = pages.flat_map(|page| &page.held).enumerate();
        Self { hold: all.find_map(|(number, held)| Id { number, held }.try_hold()), ids }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let hold = self.hold.take();
        // Only loom drops thread-locals during a panic, when a model has failed and its atomics
        // are gone. A second panic would abort the user's whole test run.
        if std::thread::panicking() {
            return std::mem::forget(hold);
        }
        let _ = NAME.try_with(|name| name.set(NAMELESS));
        drop(hold);
        self.ids.exits.fetch_add(1, Relaxed);
    }
}

/// This thread's name in this copy of the crate.
#[inline]
pub(super) fn name() -> Name {
    NAME.try_with(Cell::get).unwrap_or(NAMELESS)
}

/// Every lane, starting with one that tends to differ from other threads'.
#[inline]
pub(crate) fn own_first<L, const N: usize>(lanes: &[L; N]) -> impl Iterator<Item = &L> + Clone {
    let (before, from_own) = lanes.split_at(name().number() % N);
    from_own.iter().chain(before)
}

fn claim() -> Option<Id> {
    let claim = |name: &Cell<Name>| {
        let id = LEASE.try_with(|lease| Some(lease.hold.as_ref()?.0)).ok()??;
        name.set(id.name());
        Some(id)
    };
    NAME.try_with(claim).ok()?
}
