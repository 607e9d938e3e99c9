//! Asks Windows whether a thread has exited. A join would not do, since a thread whose work is over still needs the
//! loader lock to exit.

use std::os::windows::io::{AsRawHandle, RawHandle};
use std::thread::JoinHandle;

const WAIT_OBJECT_0: u32 = 0;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn WaitForSingleObject(handle: RawHandle, milliseconds: u32) -> u32;
}

pub(super) fn has_exited(thread: &JoinHandle<()>) -> bool {
    // SAFETY: the handle is open for as long as it is borrowed.
    unsafe { WaitForSingleObject(thread.as_raw_handle(), 0) == WAIT_OBJECT_0 }
}
