//! What Linux's scheduler is told and asked about a guest.
//!
//! A new thread gets the main thread's cores and a normal priority, in place of its starter's. Each is set
//! only where it differs, since a sandbox may forbid the call. A refusal leaves it as it was.

use libc::{PRIO_PROCESS, SCHED_BATCH, SCHED_IDLE, SCHED_OTHER, c_int, c_long, c_ulong, pid_t};
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

/// A bit for each core, up to the 8,192 that Linux can be built for. libc's own set ends at 1,024.
type Cores = [c_ulong; WORDS];
const WORDS: usize = 8192 / c_ulong::BITS as usize;

/// The kernel's id for a thread.
pub(super) type KernelId = pid_t;

/// In these calls, zero is the calling thread.
const CALLER: pid_t = 0;

/// The main thread has the id of the process.
fn main_thread() -> pid_t {
    std::process::id().cast_signed()
}

pub(super) fn own_id() -> Option<KernelId> {
    // SAFETY: the call takes no argument.
    let id = unsafe { libc::syscall(libc::SYS_gettid) };
    (id > 0).then_some(id as pid_t)
}

/// Whether the kernel still has the thread. It is also false where a sandbox refuses the question.
pub(super) fn exists(thread: KernelId) -> bool {
    policy_of(thread).is_some()
}

fn cores_of(thread: pid_t) -> Option<Cores> {
    let mut cores: Cores = [0; WORDS];
    // SAFETY: the call writes no more than the size that it is given.
    let status =
        unsafe { libc::sched_getaffinity(thread, size_of::<Cores>(), cores.as_mut_ptr().cast()) };
    (status == 0).then_some(cores)
}

/// The starter does this. If it is a real-time thread that never leaves its core, the new one gets no turn there in
/// which to move itself.
///
/// The thread must not have ended, or the C library would move the caller in its place.
pub(super) fn give_main_threads_cores(thread: &JoinHandle<()>) {
    let Some(cores) = cores_of(main_thread()) else { return };
    if cores_of(CALLER) != Some(cores) {
        let thread = thread.as_pthread_t() as libc::pthread_t;
        // SAFETY: the handle keeps the thread's id valid, and the call reads no more than the size that it is given.
        unsafe { libc::pthread_setaffinity_np(thread, size_of::<Cores>(), cores.as_ptr().cast()) };
    }
}

/// A process that runs below normal priority as a whole, as under `nice`, keeps its guests there too.
pub(super) fn take_normal_priority() {
    let policy = match policy_of(main_thread()) {
        Some(low @ (SCHED_BATCH | SCHED_IDLE)) => low,
        _ => SCHED_OTHER,
    };
    if policy_of(CALLER).is_some_and(|own| own != policy) {
        let (thread, priority): (c_long, c_int) = (CALLER.into(), 0);
        // SAFETY: the kernel reads one integer through the pointer.
        unsafe {
            libc::syscall(
                libc::SYS_sched_setscheduler,
                thread,
                policy as c_long,
                &raw const priority,
            )
        };
    }

    let niceness = niceness_of(main_thread()).map_or(0, |main| main.max(0));
    if niceness_of(CALLER).is_some_and(|own| own != niceness) {
        // SAFETY: the call takes only integers.
        unsafe { libc::setpriority(PRIO_PROCESS, CALLER.cast_unsigned(), niceness) };
    }
}

/// It asks the kernel directly, since musl's functions for policies only return an error.
fn policy_of(thread: pid_t) -> Option<c_int> {
    // SAFETY: the call takes only an integer.
    let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, thread as c_long) };
    (policy >= 0).then_some(policy as c_int)
}

/// It asks the kernel directly, since the C library gives -1 both for an error and as an answer.
fn niceness_of(thread: pid_t) -> Option<c_int> {
    // SAFETY: the call takes only integers.
    let answer =
        unsafe { libc::syscall(libc::SYS_getpriority, PRIO_PROCESS as c_long, thread as c_long) };
    // The kernel gives 1 to 40 for a niceness of 19 to -20.
    (answer > 0).then(|| 20 - answer as c_int)
}
