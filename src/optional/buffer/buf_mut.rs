//! `BufMut` for a buffer. The trait is unsafe to implement.

use super::Buffer;
use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut};

/// Needs the feature `bytes`.
// SAFETY: every method goes to `Vec`'s own implementation, and always on the same `Vec`.
unsafe impl BufMut for Buffer {
    #[inline]
    fn remaining_mut(&self) -> usize {
        (**self).remaining_mut()
    }

    #[inline]
    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller keeps the same contract.
        unsafe { (**self).advance_mut(count) }
    }

    #[inline]
    fn chunk_mut(&mut self) -> &mut UninitSlice {
        Self::with_room(self, 1).chunk_mut()
    }

    #[inline]
    fn put<B: Buf>(&mut self, source: B) {
        Self::with_room(self, source.remaining()).put(source);
    }

    #[inline]
    fn put_slice(&mut self, source: &[u8]) {
        Self::with_room(self, source.len()).put_slice(source);
    }

    #[inline]
    fn put_bytes(&mut self, value: u8, count: usize) {
        Self::with_room(self, count).put_bytes(value, count);
    }
}
