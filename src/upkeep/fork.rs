//! Keeps a `fork` from catching the upkeep thread inside a pool, whose locks would then stay locked in the
//! child.
//!
//! The child starts no thread here, since most children go straight on to `exec`. It also forgets the
//! parent's bookings, so that it never closes connections which only the parent uses.

use super::scheduler::{Paused, Scheduler};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

static WATCHED: OnceLock<fn() -> &'static Scheduler> = OnceLock::new();

// With no destructor, it is still there for a thread that forks as it exits.
thread_local!(static PAUSED: Cell<Option<ManuallyDrop<Paused<'static>>>> = const { Cell::new(None) });

extern "C" fn before() {
    PAUSED.set(WATCHED.get().map(|scheduler| ManuallyDrop::new(scheduler().pause())));
}

extern "C" fn in_parent() {
    PAUSED.take().map(ManuallyDrop::into_inner).into_iter().for_each(Paused::resume);
}

extern "C" fn in_child() {
    PAUSED.take().map(ManuallyDrop::into_inner).into_iter().for_each(Paused::forget_all);
}

/// Call it once.
pub(super) fn watch(scheduler: fn() -> &'static Scheduler) {
    WATCHED.get_or_init(|| scheduler);
    // SAFETY: the handlers take no argument, and stay for as long as this copy of the crate does.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
