//! An asymmetric fence: free for a magazine's owner, and a system call for its rare visitors.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// A [`light`](Self::light) and a [`heavy`](Self::heavy) fence order memory as two `SeqCst` fences
/// would. Two light fences order nothing.
pub(crate) struct Barrier;

impl Barrier {
    pub(crate) fn new() -> Self {
        Self
    }

    /// Whether `heavy` may be called. The first call asks the kernel, which can take milliseconds.
    pub(crate) fn available() -> bool {
        os::available()
    }

    #[inline(always)]
    pub(crate) fn light(&self) {
        compiler_fence(SeqCst);
    }

    pub(crate) fn heavy(&self) {
        compiler_fence(SeqCst);
        os::fence_all_threads();
        compiler_fence(SeqCst);
    }
}

#[cfg(all(
    feature = "membarrier",
    target_os = "linux",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(miri),
))]
mod os {
    use std::ffi::c_long;
    use std::io::{self, ErrorKind, Write};
    use std::sync::OnceLock;

    const SYS_MEMBARRIER: c_long = if cfg!(target_arch = "x86_64") { 324 } else { 283 };
    const PRIVATE_EXPEDITED: c_long = 1 << 3;
    const REGISTER_PRIVATE_EXPEDITED: c_long = 1 << 4;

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

    pub(super) fn available() -> bool {
        static AVAILABLE: OnceLock<bool> = OnceLock::new();
        *AVAILABLE.get_or_init(|| {
            membarrier(REGISTER_PRIVATE_EXPEDITED).is_ok() && membarrier(PRIVATE_EXPEDITED).is_ok()
        })
    }

    pub(super) fn fence_all_threads() {
        while let Err(error) = membarrier(PRIVATE_EXPEDITED) {
            if error.kind() != ErrorKind::OutOfMemory {
                // A seccomp filter has been installed since `available`. Going on without the
                // fence could lend one object twice.
                let _ = writeln!(
                    io::stderr(),
                    "magpool: membarrier(2) stopped working ({error}); \
                     allow it in the sandbox, or turn the `membarrier` feature off"
                );
                std::process::abort();
            }
            std::thread::yield_now();
        }
    }
}

#[cfg(not(all(
    feature = "membarrier",
    target_os = "linux",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(miri),
)))]
mod os {
    pub(super) fn available() -> bool {
        false
    }

    pub(super) fn fence_all_threads() {
        unreachable!("no magazine turns private where the heavy fence is unavailable");
    }
}
