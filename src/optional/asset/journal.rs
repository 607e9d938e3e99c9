//! How a cache learns, without its lock, that the use of its assets has changed.
//!
//! An asset is entered once, however often it changes before the cache next looks. So a cache's work
//! follows the changes, and not the number of its assets.

use crate::sync::{Acquire, Arc, AtomicBool, AtomicU64, Mutex, RandomState, Relaxed, Release};
use crate::upkeep::Upkeep;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::mem;

/// Names one load of one asset. It is a tick of the journal's clock, so an asset's id is above those of its
/// dependencies.
pub(super) type LoadId = u64;

pub(super) type Ids = BTreeSet<u64>;

/// Under loom its order is the same in each run, as it must be where dropping a value takes a step.
pub(super) type ByKey<K, V> = HashMap<K, V, RandomState>;

/// Frees a table's memory once a burst is over.
pub(super) fn shrink<K: Hash + Eq, V>(table: &mut ByKey<K, V>) {
    if table.capacity() > 8 + 8 * table.len() {
        table.shrink_to(2 * table.len());
    }
}

pub(super) enum Event {
    /// The asset's holders have changed, so it may have come into use or gone out of use.
    Changed(LoadId),
    /// It had unloaded by that tick, and has let go of its dependencies.
    Gone(LoadId, u64),
}

pub(super) struct Journal {
    /// Counts *ticks*, which say in what order assets were used. Relaxed: it guards no data.
    clock: AtomicU64,
    /// No other lock is taken under this one.
    events: Mutex<VecDeque<Event>>,
    /// It is here because each event can make a sweep due.
    pub(super) upkeep: Upkeep,
}

impl Journal {
    pub(super) fn new(upkeep: Upkeep) -> Self {
        Self { clock: AtomicU64::new(1), events: Mutex::new(VecDeque::new()), upkeep }
    }

    pub(super) fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    /// The next tick, which it does not take.
    pub(super) fn now(&self) -> u64 {
        self.clock.load(Relaxed)
    }

    fn push(&self, event: Event) {
        self.events.lock().push_back(event);
        self.upkeep.hurry();
    }

    /// Removes the oldest events, up to `most` of them.
    pub(super) fn take_events(&self, most: usize) -> VecDeque<Event> {
        let mut events = self.events.lock();
        if events.len() <= most { mem::take(&mut events) } else { events.drain(..most).collect() }
    }
}

/// What a reference counts as. The value is its weight in `Holders::counts`.
#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub(super) enum HolderKind {
    User = 1,
    /// A dependent may store the reference that its loader was given, and that must not make the
    /// dependency look used.
    Dependent = 1 << 32,
}

impl HolderKind {
    fn count_in(self, counts: u64) -> u32 {
        (counts / self as u64) as u32
    }
}

/// The references to one asset. It drops after the asset and its hold on its dependencies.
pub(super) struct Holders {
    pub(super) id: LoadId,
    /// Relaxed: it guards no data, and leaves zero only under the cache's lock.
    counts: AtomicU64,
    /// The tick at which its first user last came, or its last user went.
    used: AtomicU64,
    /// Whether the journal has a `Changed` for it, or is about to.
    is_entered: AtomicBool,
    /// The asset has moved to the leftovers, and its `Holders` there will say when it has gone.
    is_handed_over: bool,
    pub(super) journal: Arc<Journal>,
}

impl Holders {
    pub(super) fn new(journal: Arc<Journal>) -> Self {
        Self::with_id(journal.tick(), journal)
    }

    fn with_id(id: LoadId, journal: Arc<Journal>) -> Self {
        Self {
            id,
            counts: AtomicU64::new(0),
            used: AtomicU64::new(0),
            is_entered: AtomicBool::new(false),
            is_handed_over: false,
            journal,
        }
    }

    /// For an asset that has no reference left, and unloads later.
    pub(super) fn hand_over(&mut self) -> Self {
        self.is_handed_over = true;
        Self::with_id(self.id, self.journal.clone())
    }

    #[inline]
    pub(super) fn add(&self, kind: HolderKind) {
        let before = self.counts.fetch_add(kind as u64, Relaxed);
        if kind.count_in(before) == 0 && kind == HolderKind::User {
            self.enter(kind);
        }
    }

    #[inline]
    pub(super) fn remove(&self, kind: HolderKind) {
        let before = self.counts.fetch_sub(kind as u64, Relaxed);
        if kind.count_in(before) == 1 {
            self.enter(kind);
        }
    }

    /// Tells the journal that the holders have changed, unless it has an event for that already.
    fn enter(&self, kind: HolderKind) {
        if kind == HolderKind::User {
            self.used.fetch_max(self.journal.tick(), Relaxed);
        }
        // Release: pairs with the Acquire in `reopen`; publishes the change, if it gets no event.
        let was_entered = self.is_entered.swap(true, Release);
        if !was_entered {
            self.journal.push(Event::Changed(self.id));
        }
    }

    /// The cache calls this for a `Changed` event, before it looks at the holders. A change that the look misses
    /// then makes another event.
    pub(super) fn reopen(&self) {
        // Acquire: pairs with the Release in `enter`; receives the changes that got no event.
        self.is_entered.swap(false, Acquire);
    }

    /// Whether it is in use by itself. With no dependent, any reference at all is a use, since it has
    /// outlived its dependent.
    pub(super) fn is_held(&self, has_dependents: bool) -> bool {
        let counts = self.counts.load(Relaxed);
        if has_dependents { HolderKind::User.count_in(counts) > 0 } else { counts > 0 }
    }

    pub(super) fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}

impl Drop for Holders {
    fn drop(&mut self) {
        if !self.is_handed_over {
            self.journal.push(Event::Gone(self.id, self.journal.tick()));
        }
    }
}
