//! The memory that a server's buffers come to, when their sizes have a heavy tail.

use crate::allocator::{bytes_kept, calls};
use crate::process::{resident_bytes, run_again};
use crate::sources::Source;
use magpool::{BufferPool, Pool};
use std::hint::black_box;
use std::io;
use zeropool::ZeroPool;

const TAKES: usize = 100_000;
const IN_FLIGHT: usize = 256;
const MIB: f64 = (1 << 20) as f64;

/// A Pareto distribution with an index of 0.7, from 4 KiB, without what is above 16 MiB.
fn size(rng: &mut fastrand::Rng) -> usize {
    let mut sizes = std::iter::repeat_with(|| 4096.0 / rng.f64().powf(1.0 / 0.7));
    sizes.find(|&bytes| bytes <= 16.0 * MIB).unwrap() as usize
}

/// Each take replaces a random one of those in flight, and fills its buffer. Gives the peak demand.
fn replay(source: &impl Source) -> usize {
    let (mut rng, mut demand, mut peak) = (fastrand::Rng::with_seed(1), 0, 0);
    let mut in_flight = [(); IN_FLIGHT].map(|()| None);
    for _ in 0..TAKES {
        let (place, bytes) = (&mut in_flight[rng.usize(..IN_FLIGHT)], size(&mut rng));
        demand -= place.take().map_or(0, |(_, bytes)| bytes);
        let (guard, start) = source.lend(bytes);
        // SAFETY: the guard owns that much room at `start`.
        unsafe { black_box(start).write_bytes(1, bytes) };
        *place = Some((guard, bytes));
        demand += bytes;
        peak = peak.max(demand);
    }
    peak
}

fn cells(source: impl Source) -> io::Result<String> {
    let (resident, allocations) = (resident_bytes("VmRSS")?, calls());
    let (demand, kept) = bytes_kept(|| replay(&source));
    let (allocations, resident) = (calls() - allocations, resident_bytes("VmHWM")? - resident);
    let cell = |bytes: f64| format!("{:.0} ({:.2}x)", bytes / MIB, bytes / demand as f64);
    // mimalloc is called past the counting allocator.
    let counted = |cell: String| if allocations == 0 { String::new() } else { cell };
    let [kept, allocations] = [cell(kept as f64), allocations.to_string()].map(counted);
    let (demand, resident) = (demand as f64 / MIB, cell(resident as f64));
    Ok(format!("{demand:.0} | {kept} | {resident} | {allocations}"))
}

type Measure = fn() -> io::Result<String>;

pub const SOURCES: [(&str, Measure); 5] = [
    ("`BufferPool`", || cells(BufferPool::new())),
    ("`BufferPool`, `max_idle_bytes` 32 MiB", || {
        // Only this thread's frees are counted.
        cells(BufferPool::builder().max_idle_bytes(32 << 20).manual_sweep().build())
    }),
    ("zeropool", || cells(ZeroPool::new())),
    ("mimalloc", || cells(mimalloc::MiMalloc)),
    ("`Pool<Vec<u8>>`", || cells(Pool::<Vec<u8>>::default())),
];

pub fn table() -> io::Result<String> {
    let head = "| MiB | Peak demand | Kept at the end | Peak resident | Allocations |\n\
                |---|--:|--:|--:|--:|\n";
    let row = |(name, _)| Ok(format!("| {name} | {} |\n", run_again(&[name])?));
    Ok(head.to_owned() + &SOURCES.map(row).into_iter().collect::<io::Result<String>>()?)
}

pub const AFTERWARDS: &str = "afterwards";

/// What a default `BufferPool` has left once the load has ended, with no call from its user.
pub fn measure_afterwards() -> io::Result<String> {
    let (pool, before) = (BufferPool::new(), resident_bytes("VmRSS")?);
    replay(&pool);
    let mut table =
        "| Seconds after the load | Kept, MiB | Resident, MiB |\n|--:|--:|--:|".to_owned();
    for (seconds, wait) in [(0, 0), (10, 10), (20, 10), (40, 20)] {
        std::thread::sleep(std::time::Duration::from_secs(wait));
        let resident = resident_bytes("VmRSS")?.saturating_sub(before) as f64 / MIB;
        table +=
            &format!("\n| {seconds} | {:.1} | {resident:.1} |", pool.total_bytes() as f64 / MIB);
    }
    Ok(table)
}
