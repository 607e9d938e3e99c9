//! Starts and joins every thread of the crate's own. Each is a guest in someone else's process.
//!
//! A new thread inherits much from the one that starts it, which here is whichever happened to use a pool.
//! So a guest sheds that: it takes no signal that the program may be waiting for, and neither a worker's core
//! nor its priority. It can also be joined, so that a plugin's code is not unloaded from under it.

#[cfg_attr(
    not(all(target_os = "linux", not(miri), not(all(loom, feature = "loom")))),
    path = "not_linux.rs"
)]
#[allow(unsafe_code)]
mod linux;
#[cfg(all(unix, not(target_family = "wasm"), not(miri)))]
#[allow(unsafe_code)]
mod signals;
#[cfg(all(windows, not(all(loom, feature = "loom"))))]
#[allow(unsafe_code)]
mod windows;

use crate::sync::thread::{Builder, JoinHandle};
use crate::sync::{MODEL, capacity, local, wait_until};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{io, mem};

/// The longest wait for a thread that has only to begin or to end. It can take for ever if the waiter holds the
/// system's lock for loading libraries, as a library's constructor does, or `DllMain`.
const PATIENCE: Duration = Duration::from_secs(if cfg!(windows) { 1 } else { 5 });

/// What a main thread has as a rule, and so what destructors are written for.
const DESTRUCTOR_STACK: usize = 8 << 20;

/// An unoptimized build copies an object at each call on its way to a hook, up to ten times. The rest is for the
/// hook's own copies.
const COPIES: usize = 16;

/// Objects up to this size fit in any guest's stack, copies included.
const SMALL_OBJECT: usize = 32 << 10;

/// The size of the largest object of any pool, if that is not small. One pool's objects can hold another's
/// guards, so any guest may come to destroy it. Like the statics below, it publishes nothing.
static LARGEST_OBJECT: AtomicUsize = AtomicUsize::new(0);

/// How many guests have been started, and have yet to come out of std's own preparations.
static STARTING: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Upkeep,
    Timer,
    Sweeper,
    /// With the stack that its loaders need.
    Loader(usize),
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Upkeep => "magpool-upkeep",
            Self::Timer => "magpool-timer",
            Self::Sweeper => "magpool-sweeper",
            Self::Loader(_) => "magpool-loader",
        }
    }

    fn stack_size(self) -> usize {
        let base = if let Self::Loader(stack) = self { stack } else { DESTRUCTOR_STACK };
        let for_objects = LARGEST_OBJECT.load(Relaxed).saturating_mul(COPIES);
        capacity(base.saturating_add(for_objects), base)
    }
}

/// Has every guest from now on keep room on its stack for an object of this size.
pub(crate) fn expect_objects_of(bytes: usize) {
    if bytes > SMALL_OBJECT {
        LARGEST_OBJECT.fetch_max(bytes, Relaxed);
    }
}

/// Tells threads apart within one copy of the crate.
///
/// It stands in for std's. To ask std would leave a destructor on the user's thread, which crashes that thread's
/// exit once a plugin has been unloaded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadId(u64);

impl ThreadId {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Identity {
    pub(crate) id: ThreadId,
    /// `None` on a thread of the user's.
    kind: Option<Kind>,
}

impl Identity {
    /// Whether it is a thread that `manual_sweep` keeps from destroying anything. A `Sweeper`'s counts as the user's.
    pub(crate) fn is_background(self) -> bool {
        self.kind.is_some_and(|kind| kind != Kind::Sweeper)
    }
}

local! { const IDENTITY: Cell<Option<Identity>> = Cell::new(None); }

/// The calling thread, as this copy of the crate knows it.
pub(crate) fn current() -> Identity {
    let new = || Identity { id: ThreadId::new(), kind: None };
    let known = IDENTITY.try_with(|cell| {
        let identity = cell.get().unwrap_or_else(new);
        cell.set(Some(identity));
        identity
    });
    // Only loom destroys this thread-local.
    known.unwrap_or_else(|_| new())
}

/// Tells a process from the children that it forks, which have none of its other threads.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Process(u32);

impl Process {
    pub(crate) fn current() -> Self {
        Self(if cfg!(unix) { std::process::id() } else { 0 })
    }
}

/// A thread of the crate's own. Dropping this leaves it to run on.
pub(crate) struct Guest {
    /// `None` once it has been detached or joined.
    handle: Option<JoinHandle<()>>,
    /// For one that has detached itself: the kernel's id for it, and the wait that began then.
    detached: Option<(linux::KernelId, Patience)>,
    id: ThreadId,
    kind: Kind,
    stack_size: usize,
    process: Process,
    /// The function `current` in the copy of the crate which started it. A host and its plugin each have their own.
    current: fn() -> Identity,
}

impl Guest {
    /// `work` gets the thread's id. It must not end before this returns, so hold a lock that it takes.
    pub(crate) fn start(
        kind: Kind,
        work: impl FnOnce(ThreadId) + Send + 'static,
    ) -> io::Result<Self> {
        let (id, stack_size) = (ThreadId::new(), kind.stack_size());
        let begin = move || {
            STARTING.fetch_sub(1, Relaxed);
            IDENTITY.with(|cell| cell.set(Some(Identity { id, kind: Some(kind) })));
            linux::take_normal_priority();
            work(id);
        };

        #[cfg(all(unix, not(target_family = "wasm"), not(miri)))]
        let _blocked = signals::Blocked::new();
        STARTING.fetch_add(1, Relaxed);
        let builder = Builder::new().name(kind.name().to_owned()).stack_size(stack_size);
        let handle = match builder.spawn(begin) {
            Ok(handle) => handle,
            Err(error) => {
                STARTING.fetch_sub(1, Relaxed);
                return Err(error);
            }
        };
        linux::give_main_threads_cores(&handle);
        let process = Process::current();
        Ok(Self { handle: Some(handle), detached: None, id, kind, stack_size, process, current })
    }

    pub(crate) fn id(&self) -> ThreadId {
        self.id
    }

    pub(crate) fn is_caller(&self) -> bool {
        (self.current)().id == self.id
    }

    /// Whether this is a forked child, in which the thread does not exist.
    pub(crate) fn is_left_behind(&self) -> bool {
        self.process != Process::current()
    }

    /// Whether a pool of larger objects has been built since it started.
    pub(crate) fn needs_more_stack(&self) -> bool {
        self.stack_size < self.kind.stack_size()
    }

    /// Whether the caller may wait for it to end. No guest may, since the two could be waiting for each other.
    pub(crate) fn may_be_awaited(&self) -> bool {
        let is_on_guest = current().kind.is_some() || (self.current)().kind.is_some();
        !is_on_guest && !self.is_left_behind()
    }

    /// The thread calls this as its work ends. A join may never come, as for a pool in a `static`. The thread would then
    /// keep its stack, and ThreadSanitizer would report it as leaked. So where the kernel can say when it has exited,
    /// it detaches itself.
    pub(crate) fn retire(&mut self) {
        if let Some(thread) = linux::own_id().filter(|&thread| linux::exists(thread)) {
            self.handle = None;
            self.detached = Some((thread, Patience::new()));
        }
    }

    pub(crate) fn unpark(&self) {
        if let Some(handle) = &self.handle {
            handle.thread().unpark();
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        if self.is_left_behind() {
            // The system may have given its handle to another thread, which a drop would detach.
            mem::forget(self.handle.take());
        }
    }
}

/// Waits until they have run their last instruction. Each must be about to end, and none may be the caller.
pub(crate) fn join(guests: Vec<Guest>, patience: &Patience) {
    for mut guest in guests {
        if guest.is_left_behind() {
            continue;
        }
        if let Some(handle) = guest.handle.take() {
            join_one(handle, patience);
        }
        // This wait counts from when the thread detached itself, since after long enough another thread can
        // have its id.
        if let Some((thread, patience)) = &guest.detached {
            patience.wait_until(|| !linux::exists(*thread));
        }
    }
}

#[cfg(not(any(windows, all(loom, feature = "loom"))))]
fn join_one(handle: JoinHandle<()>, patience: &Patience) {
    if patience.wait_until(|| handle.is_finished()) {
        // The panic hook has reported any panic.
        _ = handle.join();
    }
}

#[cfg(all(windows, not(all(loom, feature = "loom"))))]
fn join_one(handle: JoinHandle<()>, patience: &Patience) {
    patience.wait_until(|| windows::has_exited(&handle));
}

#[cfg(all(loom, feature = "loom"))]
fn join_one(handle: JoinHandle<()>, _: &Patience) {
    // A failed model has taken its threads with it.
    if !std::thread::panicking() {
        _ = handle.join();
    }
}

/// One limit for several waits on guests.
pub(crate) struct Patience(Instant);

impl Patience {
    pub(crate) fn new() -> Self {
        Self(Instant::now())
    }

    /// Says whether the condition came true in time.
    pub(crate) fn wait_until(&self, is_done: impl FnMut() -> bool) -> bool {
        self.wait_at_most(PATIENCE, is_done)
    }

    /// Like `wait_until`, with a shorter limit.
    pub(crate) fn wait_at_most(&self, limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
        let mut was_done = false;
        wait_until(|| {
            was_done = is_done();
            // A model must not depend on the clock.
            was_done || (!MODEL && self.0.elapsed() >= limit)
        });
        was_done
    }
}

/// For a `fork`. std holds a global lock while it prepares a thread, and no thread could begin in a child that
/// had inherited it locked.
#[cfg(all(unix, not(target_family = "wasm")))]
pub(super) fn wait_for_starts() {
    if STARTING.load(Relaxed) > 0 {
        Patience::new().wait_until(|| STARTING.load(Relaxed) == 0);
    }
}

/// For the child of a `fork`, where no start that was under way will finish.
#[cfg(all(unix, not(target_family = "wasm")))]
pub(super) fn forget_starts() {
    STARTING.store(0, Relaxed);
}
