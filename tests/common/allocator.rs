//! Makes the global allocator count, for each thread, its calls and its bytes.

#![allow(dead_code, reason = "each user needs only some of the counts")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
    static BYTES: Cell<isize> = const { Cell::new(0) };
    static FREED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        BYTES.set(BYTES.get() + layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size() as isize);
        FREED.set(FREED.get() + layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How many allocations this thread has made.
pub fn calls() -> u64 {
    CALLS.get()
}

/// How many bytes this thread has freed.
pub fn freed() -> usize {
    FREED.get()
}

/// What `f` gives, and the bytes that it leaves allocated.
pub fn bytes_kept<R>(f: impl FnOnce() -> R) -> (R, isize) {
    let before = BYTES.get();
    let result = f();
    (result, BYTES.get() - before)
}
