//! Stands in for `linux.rs` on other systems, and under Miri and loom. A guest keeps the cores and the priority that
//! it inherits. It has no id by which to watch for its exit, so it never detaches itself.

use crate::sync::thread::JoinHandle;

pub(super) type KernelId = i32;

pub(super) fn own_id() -> Option<KernelId> {
    None
}

pub(super) fn exists(_: KernelId) -> bool {
    false
}

pub(super) fn give_main_threads_cores(_: &JoinHandle<()>) {}

pub(super) fn take_normal_priority() {}
