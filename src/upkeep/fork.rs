//! Keeps a `fork` from catching the upkeep or timer thread inside a pool, whose locks would then stay
//! locked in the child.
//!
//! The child starts no thread here, since most children go straight on to `exec`. It also forgets the
//! parent's bookings, so that it never closes connections which only the parent uses.

use super::scheduler::{Paused, Scheduler};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};

type Schedulers = [Arc<Scheduler>; 2];

static WATCHED: OnceLock<fn() -> &'static Schedulers> = OnceLock::new();

// With no destructor, it is still there for a thread that forks as it exits.
thread_local!(static PAUSED: Cell<Option<ManuallyDrop<[Paused<'static>; 2]>>> = const { Cell::new(None) });

extern "C" fn before() {
    let Some(schedulers) = WATCHED.get().map(|schedulers| schedulers()) else { return };
    // Both before either is held, since a task of one may be waiting for a thread that books with the other.
    schedulers.iter().for_each(|scheduler| scheduler.pause());
    PAUSED.set(Some(ManuallyDrop::new(schedulers.each_ref().map(|scheduler| scheduler.hold()))));
}

extern "C" fn in_parent() {
    PAUSED.take().into_iter().flat_map(ManuallyDrop::into_inner).for_each(Paused::resume);
}

extern "C" fn in_child() {
    PAUSED.take().into_iter().flat_map(ManuallyDrop::into_inner).for_each(Paused::forget_all);
}

/// Call it once.
pub(super) fn watch(schedulers: fn() -> &'static Schedulers) {
    WATCHED.get_or_init(|| schedulers);
    // SAFETY: the handlers take no argument, and stay for as long as this copy of the crate does.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
