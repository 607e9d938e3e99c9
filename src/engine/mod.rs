//! A pool without its factory: hooks, `max_size`, waiters and the handle table, over the store.
//!
//! Every object holds its engine alive, so guards need neither the pool nor its error type.

mod closing;
mod hooks;
mod lifetime;
mod member;
#[allow(unsafe_code)]
mod node;
#[allow(unsafe_code)]
mod permit;
#[allow(unsafe_code)]
mod pin;
mod reclaim;
mod request;
mod resize;
mod returning;
mod serving;
mod size;
#[allow(unsafe_code)]
mod table;
mod take;
#[cfg(all(test, not(loom)))]
pub(crate) mod tests;
mod waiters;

pub(crate) use closing::Drained;
pub(crate) use hooks::{Action, Hooks, HooksBuilder};
pub(crate) use node::Node;
pub(crate) use permit::Permit;
pub(crate) use pin::Lease;
pub(crate) use reclaim::Expiry;
pub(crate) use request::{Deadline, Request};
pub(crate) use table::{Borrow, Denied, Exclusive, Id, Shared, View};
pub(crate) use take::Found;
pub(crate) use waiters::{Need, Stay, Waiters, Wake};

use crate::raw::{Chunks, Lists, OnceBox};
use crate::stats::{Counts, Stats};
use crate::store::{Room, Store};
use crate::sync::{AtomicUsize, MODEL, Mutex, MutexGuard, Relaxed, SeqCst, fence};
use lifetime::Lifetimes;
use size::Size;
use std::time::Duration;
use table::Table;

// The signal is zero or one of these.
/// Each object that comes free is wanted: by a waiter, to get down to a lowered `max_size`, or by
/// the group that has diverted the engine.
const WANTED: usize = 1;
const CLOSED: usize = 2;
const SIGNAL: usize = WANTED | CLOSED;

// These are set for life beside the signal, so that one load tests for both.
/// A take has checks to run.
const CHECKS: usize = 4;
/// A borrowed guard's return in shared mode must fence before it reads the signal. Where it need
/// not, only a close sets the signal, and `Drained` or the pool's drop finds what the close misses.
const FENCED: usize = 8;
/// A take may pass the waiters.
const OVERTAKING: usize = 16;

// In this order, so that the warm paths read only the first two cache lines, up to the start of the
// store, and the slow paths write only what follows.
#[repr(C, align(64))]
pub(crate) struct Engine<T> {
    /// The signal and the settings above. Written under the lock. While the signal is set, the store
    /// is frozen and, once the writer has searched the store, every magazine stays in shared mode.
    flags: AtomicUsize,
    hooks: Hooks<T>,
    table: OnceBox<Table<T>>,
    /// Whether there are any decides the layout of `chunks`.
    lifetimes: Option<Box<Lifetimes>>,
    store: Store<Node<T>>,
    size: Size,
    counts: Counts,
    chunks: Chunks,
    /// Gets each object that the engine cannot keep, under no lock.
    overflow: fn(Node<T>),
    _line: CacheLineStart,
    locked: Mutex<Locked<T>>,
}

#[repr(align(64))]
struct CacheLineStart;

// The waiters come first, beside the lock.
#[repr(C)]
struct Locked<T> {
    waiters: Waiters<Found<T>>,
    /// Those that wait for the pool to drain. `None` is one that has been woken.
    watchers: Lists<Option<Wake>, 1>,
    max_size: Option<usize>,
    /// The objects that are being destroyed to get down to `max_size`.
    condemned: usize,
    diverted: bool,
}

/// The limits that an engine keeps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) max_size: Option<usize>,
    pub(crate) max_idle: Option<usize>,
    pub(crate) max_lifetime: Option<Duration>,
    pub(crate) overtaking: Option<Duration>,
}

/// Where a pool's objects come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// A factory that cannot fail. Such a pool's takes wait only at `max_size`.
    Infallible,
    Fallible,
    /// Entries and `attach` alone.
    Manual,
}

impl<T> Engine<T> {
    pub(crate) fn new(hooks: Hooks<T>, limits: Limits, source: Source) -> Self {
        Self::with_room(Room::new(limits.max_idle), hooks, limits, source)
    }

    fn with_room(room: Room, hooks: Hooks<T>, limits: Limits, source: Source) -> Self {
        let Limits { max_size, max_idle, max_lifetime, overtaking } = limits;
        let store = Store::new(room);
        let checks = hooks.run_at_take() || max_lifetime.is_some();
        let may_wait = max_size.is_some() || source != Source::Infallible;
        // Where shared mode is only a passing state, the fence costs next to nothing.
        let fenced = may_wait || max_idle.is_some() || store.can_turn_private() || MODEL;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let flags =
            flag(checks, CHECKS) | flag(fenced, FENCED) | flag(overtaking.is_some(), OVERTAKING);
        Self {
            flags: AtomicUsize::new(flags),
            hooks,
            store,
            table: OnceBox::new(),
            lifetimes: max_lifetime.map(|max| Box::new(Lifetimes::new(max))),
            size: Size::new(max_size),
            counts: Counts::new(),
            chunks: Node::<T>::chunks(max_lifetime.is_some()),
            overflow: Node::destroy,
            _line: CacheLineStart,
            locked: Mutex::new(Locked {
                waiters: Waiters::new(overtaking),
                watchers: Lists::new(),
                max_size,
                condemned: 0,
                diverted: false,
            }),
        }
    }

    #[inline]
    fn signal(&self) -> usize {
        self.flags.load(Relaxed) & SIGNAL
    }

    #[inline(always)]
    fn has_any(&self, flags: usize) -> bool {
        self.flags.load(Relaxed) & flags != 0
    }

    /// If this reads zero, the search that follows the next signal sees all that came before it.
    #[inline]
    fn fenced_signal(&self) -> usize {
        // SeqCst: pairs with the fences in `Gate::shut` and `Visit::revoke_limit`.
        fence(SeqCst);
        self.signal()
    }

    fn set_signal(&self, _: &MutexGuard<'_, Locked<T>>, signal: usize) {
        self.flags.store(self.flags.load(Relaxed) & !SIGNAL | signal, Relaxed);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.signal() == CLOSED
    }

    pub(crate) fn idle(&self) -> usize {
        self.store.len()
    }

    pub(crate) fn max_idle(&self) -> Option<usize> {
        self.store.max_idle()
    }

    pub(crate) fn stats(&self) -> Stats {
        let waits = self.locked.lock().waiters.stats();
        self.counts.stats(self.size.get(), self.idle(), waits)
    }
}
