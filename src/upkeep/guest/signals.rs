//! Keeps signals away from a new thread.
//!
//! The system gives a signal to any thread that does not block it. A program that blocks SIGTERM in order to wait
//! for it would be killed through a guest that did not.

use libc::{SIG_SETMASK, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, c_int, sigset_t};
use std::{mem, ptr};

/// These go to the thread that caused them. Blocking one would kill the process, and bypass its handler.
const FAULTS: [c_int; 6] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS];

/// While this lives, the calling thread blocks all other signals. A thread that it starts inherits that, and so
/// has no moment in which to receive one.
pub(super) struct Blocked {
    before: sigset_t,
}

impl Blocked {
    pub(super) fn new() -> Self {
        // SAFETY: a set is plain numbers, and each call gets pointers to sets that are there.
        unsafe {
            let (mut blocked, mut before): (sigset_t, sigset_t) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&raw mut blocked);
            for signal in FAULTS {
                libc::sigdelset(&raw mut blocked, signal);
            }
            libc::pthread_sigmask(SIG_SETMASK, &raw const blocked, &raw mut before);
            Self { before }
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set is there to be read.
        unsafe { libc::pthread_sigmask(SIG_SETMASK, &raw const self.before, ptr::null_mut()) };
    }
}
