//! A pool without its factory: hooks, `max_size`, waiters and the handle table, over the store.
//!
//! Every object holds its engine alive, so guards need neither the pool nor its error type.

mod give;
mod hooks;
mod node;
mod reclaim;
mod spares;
#[allow(unsafe_code)]
mod table;
mod take;
mod waiters;

pub(crate) use give::Next;
pub(crate) use hooks::{Action, Hooks, HooksBuilder, Test};
pub(crate) use node::{Node, Permit};
pub(crate) use table::{Borrow, Denied, Exclusive, Id, Shared};
pub(crate) use take::{Found, Request};
pub(crate) use waiters::Wake;

use crate::Stats;
use crate::raw::OnceBox;
use crate::stats::Counts;
use crate::store::Store;
use crate::sync::{AtomicUsize, Mutex, Relaxed};
use crossbeam::utils::CachePadded;
use spares::Spares;
use table::Table;
use waiters::Waiters;

// `Engine::signal` is zero or one of these.
/// Some take has found the pool exhausted. Whoever frees an object or capacity must serve it.
const WAITING: usize = 1;
const CLOSED: usize = 2;

// In this order, so that the hooks start on a cache line, and the signal is close by.
#[repr(C)]
pub(crate) struct Engine<T> {
    hooks: Hooks<T>,
    max_size: Option<usize>,
    /// Written under the `waiters` lock. While it is not zero, the store is frozen and, once the
    /// writer has searched the store, every magazine stays in shared mode.
    signal: AtomicUsize,
    table: OnceBox<Table<T>>,
    store: Store<Node<T>>,
    ledger: CachePadded<Ledger<T>>,
}

/// What the slow paths write, kept off the cache lines that the warm paths read.
struct Ledger<T> {
    /// The number of [`Permit`]s.
    size: AtomicUsize,
    counts: Counts,
    spares: Spares<Node<T>>,
    waiters: Mutex<Waiters<T>>,
}

/// The limits that an engine keeps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Caps {
    pub(crate) max_size: Option<usize>,
    pub(crate) max_idle: Option<usize>,
}

impl<T> Engine<T> {
    pub(crate) fn new(hooks: Hooks<T>, caps: Caps, expires: bool) -> Self {
        // A `max_idle` that `max_size` already implies needs no counting.
        let max_idle = caps.max_idle.filter(|&idle| idle < caps.max_size.unwrap_or(usize::MAX));
        Self {
            store: Store::new(max_idle, expires),
            hooks,
            max_size: caps.max_size,
            signal: AtomicUsize::new(0),
            table: OnceBox::new(),
            ledger: CachePadded::new(Ledger {
                size: AtomicUsize::new(0),
                counts: Counts::new(),
                spares: Spares::new(),
                waiters: Mutex::new(Waiters::new()),
            }),
        }
    }

    #[inline]
    fn signal(&self) -> usize {
        self.signal.load(Relaxed)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.signal() == CLOSED
    }

    pub(crate) fn idle(&self) -> usize {
        self.store.len()
    }

    /// Whether `max_idle` would let this thread return an object now.
    pub(crate) fn has_idle_room(&self) -> bool {
        self.store.has_room()
    }

    pub(crate) fn stats(&self) -> Stats {
        let ledger = &*self.ledger;
        let waiting = if self.signal() == WAITING { ledger.waiters.lock().unserved() } else { 0 };
        ledger.counts.stats(ledger.size.load(Relaxed), self.idle(), waiting)
    }
}
