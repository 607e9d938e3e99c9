//! Where the two parts of a node lie in its *cell* of memory.
//!
//! ```text
//! | value | header | padding |
//!         ▲
//!         the node's address
//! ```
//!
//! The engine passes the address of the header, which is the same for every type. Typed code finds the value a
//! constant distance before that. The value comes first so that it begins a cache line, and so that a large
//! alignment costs no gap.

use std::alloc::Layout;
use std::ptr::NonNull;

/// That of a node's header.
pub(crate) type Address = NonNull<u8>;

/// Each cell begins a cache line, so that two threads' values never share one.
pub(super) const LINE: usize = 64;

/// Enough for a pointer and a time, on any target. [`Shape::new`] checks it.
const HEADER_ALIGN: usize = 8;

/// How far a header is from the start of its value.
#[inline(always)]
pub(crate) const fn header_offset(value_size: usize) -> usize {
    value_size.next_multiple_of(HEADER_ALIGN)
}

/// That of each of a pool's cells.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    layout: Layout,
    header_offset: usize,
}

impl Shape {
    pub(super) fn new(value: Layout, header: Layout) -> Self {
        let header_offset = header_offset(value.size());
        let (size, align) = (header_offset + header.size(), value.align().max(LINE));
        let is_header_aligned =
            header_offset.is_multiple_of(header.align()) && header.align() <= align;
        assert!(is_header_aligned && header.size() > 0);
        let layout =
            Layout::from_size_align(size, align).expect("a type is far below the size limit");
        Self { layout: layout.pad_to_align(), header_offset }
    }

    /// It is never zero, and is how far apart the cells of a chunk are.
    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        self.layout.size()
    }

    pub(super) fn align(self) -> usize {
        self.layout.align()
    }

    #[inline(always)]
    pub(crate) fn header_offset(self) -> usize {
        self.header_offset
    }
}
