//! Linux's `membarrier(2)`.

use std::ffi::c_long;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

pub(super) const POSSIBLE: bool = true;

const SYS_MEMBARRIER: c_long = if cfg!(target_arch = "x86_64") { 324 } else { 283 };
const FENCE: c_long = 1 << 3; // MEMBARRIER_CMD_PRIVATE_EXPEDITED
const REGISTER: c_long = 1 << 4; // MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED

#[derive(PartialEq)]
enum Status {
    Avoided,
    Refused,
    Registered,
}

static STATUS: OnceLock<Status> = OnceLock::new();

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

fn membarrier(command: c_long) -> io::Result<()> {
    let (flags, cpu): (c_long, c_long) = (0, 0);
    // SAFETY: membarrier(2) takes three integers and touches none of the process's memory.
    match unsafe { syscall(SYS_MEMBARRIER, command, flags, cpu) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub(super) fn register() -> bool {
    let ask = || match membarrier(REGISTER).and_then(|()| membarrier(FENCE)) {
        Ok(()) => Status::Registered,
        Err(_) => Status::Refused,
    };
    *STATUS.get_or_init(ask) == Status::Registered
}

pub(super) fn avoid() -> bool {
    *STATUS.get_or_init(|| Status::Avoided) == Status::Avoided
}

pub(super) fn fence_all_threads() {
    if let Err(error) = fence_with_retries(membarrier) {
        // A seccomp filter has been installed since `register`. Going on without the fence could
        // lend one object twice.
        let _ = writeln!(
            io::stderr(),
            "magpool: membarrier(2) stopped working ({error}); allow it in the sandbox, \
             or call magpool::avoid_membarrier() before the first pool is built"
        );
        std::process::abort();
    }
}

/// Waits out a shortage of memory, and registers again, which some kernels need after a `fork`.
fn fence_with_retries(mut call: impl FnMut(c_long) -> io::Result<()>) -> io::Result<()> {
    let mut patiently = |command| loop {
        match call(command) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => std::thread::yield_now(),
            result => return result,
        }
    };
    patiently(FENCE).or_else(|_| patiently(REGISTER).and_then(|()| patiently(FENCE)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use ErrorKind::{OutOfMemory, PermissionDenied};

    /// Runs a fence against a kernel that expects these commands, and gives these errors.
    fn succeeds(script: &[(c_long, Option<ErrorKind>)]) -> bool {
        let mut script = script.iter();
        let result = fence_with_retries(|command| {
            let &(expected, error) = script.next().expect("one call too many");
            assert_eq!(command, expected);
            error.map_or(Ok(()), |kind| Err(kind.into()))
        });
        assert_eq!(script.len(), 0);
        result.is_ok()
    }

    #[test]
    fn a_fence_fails_only_where_no_retry_helps() {
        let (denied, short) = (Some(PermissionDenied), Some(OutOfMemory));
        assert!(succeeds(&[(FENCE, short), (FENCE, short), (FENCE, None)]));
        assert!(succeeds(&[(FENCE, denied), (REGISTER, short), (REGISTER, None), (FENCE, None)]));
        assert!(!succeeds(&[(FENCE, denied), (REGISTER, denied)]));
        assert!(!succeeds(&[(FENCE, denied), (REGISTER, None), (FENCE, denied)]));
    }
}
