//! How a cache learns, without its lock, that the use of its assets has changed.
//!
//! An asset is entered once, however often it changes before the cache next looks. So a cache's work
//! follows the changes, and not the number of its assets.

use crate::sync::{Acquire, Arc, AtomicBool, AtomicU64, Mutex, RandomState, Relaxed, Release};
use crate::upkeep::Upkeep;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::mem;

/// One asset, as it was once loaded. It is a tick, so each is above its dependencies'.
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
    Changed(LoadId),
    /// It had unloaded by that tick, and has let go of its dependencies.
    Gone(LoadId, u64),
}

pub(super) struct Journal {
    /// Orders uses, and no memory.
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

    /// The oldest, up to `most`.
    pub(super) fn take_events(&self, most: usize) -> VecDeque<Event> {
        let mut events = self.events.lock();
        if events.len() <= most { mem::take(&mut events) } else { events.drain(..most).collect() }
    }
}

/// What a reference counts as. The value is its weight in `Holders::counts`.
#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
pub(super) enum Role {
    User = 1,
    /// A dependent may store the reference that its loader was given, and that must not make the
    /// dependency look used.
    Dependent = 1 << 32,
}

impl Role {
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
    /// Another has taken over the duty to say that the asset has gone.
    is_handed_over: bool,
    pub(super) journal: Arc<Journal>,
}

impl Holders {
    pub(super) fn new(journal: Arc<Journal>) -> Self {
        Self::with_id(journal.tick(), journal)
    }

    fn with_id(id: LoadId, journal: Arc<Journal>) -> Self {
        let [counts, used] = [0, 0].map(AtomicU64::new);
        Self {
            id,
            counts,
            used,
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
    pub(super) fn add(&self, role: Role) {
        if role.count_in(self.counts.fetch_add(role as u64, Relaxed)) == 0 && role == Role::User {
            self.enter(role);
        }
    }

    #[inline]
    pub(super) fn remove(&self, role: Role) {
        if role.count_in(self.counts.fetch_sub(role as u64, Relaxed)) == 1 {
            self.enter(role);
        }
    }

    fn enter(&self, role: Role) {
        if role == Role::User {
            self.used.fetch_max(self.journal.tick(), Relaxed);
        }
        // Release: pairs with the Acquire in `reopen`; publishes the change, if it gets no event.
        if !self.is_entered.swap(true, Release) {
            self.journal.push(Event::Changed(self.id));
        }
    }

    /// For a `Changed` event. A change that the next look misses will make another.
    pub(super) fn reopen(&self) {
        // Acquire: pairs with the Release in `enter`; receives the changes that got no event.
        self.is_entered.swap(false, Acquire);
    }

    /// Whether it is in use by itself. With no dependent, any reference at all is a use, since it has
    /// outlived its dependent.
    pub(super) fn is_held(&self, has_dependents: bool) -> bool {
        let counts = self.counts.load(Relaxed);
        if has_dependents { Role::User.count_in(counts) > 0 } else { counts > 0 }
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
