//! The heavy fence on Linux: `membarrier(2)`.

use crate::sync::wait_until;
use libc::{MEMBARRIER_CMD_PRIVATE_EXPEDITED as FENCE, MEMBARRIER_CMD_QUERY as QUERY};
use libc::{MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED as REGISTER, c_int, c_long};
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub(super) const POSSIBLE: bool = true;

// What the process has done about `membarrier`.
const UNASKED: u8 = 0;
const AVOIDED: u8 = 1;
const ASKING: u8 = 2;
const REFUSED: u8 = 3;
const REGISTERED: u8 = 4;

/// It publishes nothing: the kernel keeps the registration.
static STATUS: AtomicU8 = AtomicU8::new(UNASKED);

/// Moves the status on, if it is still `from`. Gives what it is then.
fn advance(from: u8, to: u8) -> u8 {
    match STATUS.compare_exchange(from, to, Relaxed, Relaxed) {
        Ok(_) => to,
        Err(found) => found,
    }
}

fn membarrier(command: c_int) -> Result<c_long, ErrorKind> {
    let (flags, cpu): (c_long, c_long) = (0, 0);
    // SAFETY: membarrier(2) takes three integers and touches none of the process's memory.
    match unsafe { libc::syscall(libc::SYS_membarrier, c_long::from(command), flags, cpu) } {
        -1 => Err(io::Error::last_os_error().kind()),
        answer => Ok(answer),
    }
}

/// Each thread that finds no answer asks for itself. That takes milliseconds, and to wait for another thread would
/// hang a child that was forked meanwhile.
pub(super) fn register() -> bool {
    let mut status = STATUS.load(Relaxed);
    if status == UNASKED {
        status = advance(UNASKED, ASKING);
    }
    if status == ASKING {
        let answer = if fence_all_threads() { REGISTERED } else { REFUSED };
        status = advance(ASKING, answer);
    }
    status == REGISTERED
}

pub(super) fn avoid() -> bool {
    advance(UNASKED, AVOIDED) == AVOIDED
}

pub(super) fn fence_all_threads() -> bool {
    fence_through(membarrier)
}

fn fence_through(mut call: impl FnMut(c_int) -> Result<c_long, ErrorKind>) -> bool {
    // The kernel can be short of memory for a moment, so a call that fails for that reason is tried again.
    let mut patiently = |command| {
        let mut answer = Ok(0);
        wait_until(|| {
            answer = call(command);
            answer != Err(ErrorKind::OutOfMemory)
        });
        answer
    };
    if patiently(FENCE).is_err() {
        // A process must register before its first fence, and on some kernels again after a `fork`.
        let Ok(_) = patiently(REGISTER) else { return false };
        let Ok(_) = patiently(FENCE) else { return false };
    }
    // Some sandboxes answer 0 to everything, and one can begin at any time. Filters are never removed,
    // so a true answer to this shows that the calls before it were real too.
    let Ok(commands) = patiently(QUERY) else { return false };
    commands & c_long::from(FENCE) != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a fence against a kernel that expects these commands, and gives these answers.
    fn succeeds(script: &[(c_int, Result<c_long, ErrorKind>)]) -> bool {
        let mut script = script.iter();
        let is_fenced = fence_through(|command| {
            let &(expected, answer) = script.next().expect("one call too many");
            assert_eq!(command, expected);
            answer
        });
        assert_eq!(script.len(), 0);
        is_fenced
    }

    #[test]
    fn a_fence_fails_only_where_no_retry_helps() {
        let (denied, short) = (Err(ErrorKind::PermissionDenied), Err(ErrorKind::OutOfMemory));
        let (fence, listed) = ((FENCE, Ok(0)), (QUERY, Ok(c_long::from(FENCE | REGISTER))));
        assert!(succeeds(&[(FENCE, short), (FENCE, short), fence, listed]));
        assert!(succeeds(&[(FENCE, denied), (REGISTER, short), (REGISTER, Ok(0)), fence, listed]));
        assert!(!succeeds(&[(FENCE, denied), (REGISTER, denied)]));
        assert!(!succeeds(&[(FENCE, denied), (REGISTER, Ok(0)), (FENCE, denied)]));
    }

    #[test]
    fn a_sandbox_that_answers_zero_to_everything_is_not_trusted() {
        assert!(!succeeds(&[(FENCE, Ok(0)), (QUERY, Ok(0))]));
    }
}
