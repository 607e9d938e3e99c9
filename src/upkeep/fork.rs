//! Keeps a `fork` from catching the upkeep or timer thread inside a pool, whose locks would then stay
//! locked in the child.
//!
//! The child starts no thread here, since most children go straight on to `exec`. It neither frees nor allocates,
//! since the allocator's lock may be held by a thread that it lacks. And it forgets the parent's bookings, so that it
//! never closes connections which only the parent uses.

use super::guest;
use super::scheduler::Paused;
use super::shared::schedulers;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

// With no destructor, it is still there for a thread that forks as it exits.
thread_local!(static PAUSED: Cell<Option<ManuallyDrop<[Paused<'static>; 2]>>> = const { Cell::new(None) });

extern "C" fn before() {
    let paused = match PAUSED.take() {
        // The handler is registered more than once, and has already run for this `fork`.
        Some(paused) => paused,
        None => ManuallyDrop::new(pause()),
    };
    PAUSED.set(Some(paused));
}

fn pause() -> [Paused<'static>; 2] {
    let both = [&schedulers().upkeep, &schedulers().timers];
    // Both are paused before either is held, since a task of one may be waiting for a thread that books with the other.
    for scheduler in both {
        scheduler.pause();
    }
    let paused = [both[0].hold(), both[1].hold()];
    guest::wait_for_starts();
    paused
}

extern "C" fn in_parent() {
    let Some(both) = PAUSED.take() else { return };
    for paused in ManuallyDrop::into_inner(both) {
        paused.resume();
    }
}

extern "C" fn in_child() {
    let Some(both) = PAUSED.take() else { return };
    guest::forget_starts();
    for paused in ManuallyDrop::into_inner(both) {
        paused.forget_all();
    }
}

/// Registers the handlers. Racing callers may each do so, which is harmless: a handler that has already run for this
/// `fork` does nothing. To wait for the first caller instead would hang a child that was forked meanwhile.
pub(super) fn watch() {
    // It publishes nothing: the C library locks its own list.
    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHED.load(Relaxed) {
        // Made now, so that no handler has to.
        schedulers();
        // SAFETY: the handlers take no argument, and the C library drops them if this copy of the crate is unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        IS_WATCHED.store(true, Relaxed);
    }
}
