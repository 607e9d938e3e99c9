//! Ways to get a buffer of any size.

use magpool::{BufferPool, Pool};
use mimalloc::MiMalloc;
use std::alloc::{GlobalAlloc, Layout};
use zeropool::ZeroPool;

pub trait Source: Sync {
    /// A guard, and the start of its room for so many bytes, to which nothing has been written.
    fn lend(&self, bytes: usize) -> (impl Send, *mut u8);
}

impl Source for BufferPool {
    #[inline(always)]
    fn lend(&self, bytes: usize) -> (impl Send, *mut u8) {
        let mut buffer = self.take(bytes);
        let start = buffer.as_mut_ptr();
        (buffer, start)
    }
}

impl Source for Pool<Vec<u8>> {
    fn lend(&self, bytes: usize) -> (impl Send, *mut u8) {
        let mut buffer = self.take();
        buffer.reserve(bytes);
        let start = buffer.as_mut_ptr();
        (buffer, start)
    }
}

impl Source for ZeroPool {
    #[inline(always)]
    fn lend(&self, bytes: usize) -> (impl Send, *mut u8) {
        let mut buffer = self.alloc_uninit(bytes);
        let start = buffer.as_uninit_mut().as_mut_ptr().cast();
        (buffer, start)
    }
}

/// What `Vec::with_capacity` comes to in a program that runs on mimalloc.
struct Allocation(*mut u8, Layout);

// SAFETY: it owns its memory, which mimalloc can free on any thread.
unsafe impl Send for Allocation {}

impl Source for MiMalloc {
    #[inline(always)]
    fn lend(&self, bytes: usize) -> (impl Send, *mut u8) {
        let layout = Layout::array::<u8>(bytes.max(1)).unwrap();
        // SAFETY: the layout is not empty.
        let start = unsafe { self.alloc(layout) };
        assert!(!start.is_null());
        (Allocation(start, layout), start)
    }
}

impl Drop for Allocation {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the memory came from this allocator, with this layout.
        unsafe { MiMalloc.dealloc(self.0, self.1) }
    }
}
