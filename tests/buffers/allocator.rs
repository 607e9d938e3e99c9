//! A global allocator that tells buffers from bookkeeping by the alignment of their elements, counts
//! them over all threads, and refuses what is larger than `LIMIT`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

pub const LIMIT: usize = 90 << 20;
/// All the memory that there is for `Scarce`.
pub const SCARCE: usize = 1 << 20;

// Each belongs to one test, since tests run at the same time.
#[repr(align(256))]
pub struct InTurn(#[allow(dead_code, reason = "it gives the size")] u8);
#[repr(align(512))]
pub struct AtOnce(#[allow(dead_code, reason = "it gives the size")] u8);

#[repr(align(1024))]
pub struct Scarce(#[allow(dead_code, reason = "it gives the size")] u8);

pub struct Meter {
    live: AtomicUsize,
    peak: AtomicUsize,
}

static METERS: [Meter; 3] =
    [const { Meter { live: AtomicUsize::new(0), peak: AtomicUsize::new(0) } }; 3];

impl Meter {
    pub fn of<T>() -> &'static Self {
        Self::find(Layout::new::<T>()).unwrap()
    }

    fn find(layout: Layout) -> Option<&'static Self> {
        let at = [align_of::<InTurn>(), align_of::<AtOnce>(), align_of::<Scarce>()]
            .iter()
            .position(|&a| a == layout.align());
        Some(&METERS[at?])
    }

    pub fn live(&self) -> usize {
        self.live.load(SeqCst)
    }

    /// The most since the last call.
    pub fn take_peak(&self) -> usize {
        self.peak.swap(0, SeqCst)
    }
}

struct Metered;

#[global_allocator]
static ALLOCATOR: Metered = Metered;

// SAFETY: a request fails, or goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let is_scarce = layout.align() == align_of::<Scarce>();
        let most = if is_scarce { SCARCE - Meter::of::<Scarce>().live() } else { LIMIT };
        if layout.size() > most {
            return std::ptr::null_mut();
        }
        if let Some(Meter { live, peak }) = Meter::find(layout) {
            peak.fetch_max(live.fetch_add(layout.size(), SeqCst) + layout.size(), SeqCst);
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) };
        if let Some(meter) = Meter::find(layout) {
            meter.live.fetch_sub(layout.size(), SeqCst);
        }
    }
}
