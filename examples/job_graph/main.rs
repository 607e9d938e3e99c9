//! A job system on crossbeam's deques. Each frame runs 4,096 jobs, and each job's output has three readers. It runs
//! twice: with its records, outputs and command lists from pools, and with `Box`, `Arc` and `Vec`.
//!
//! `cargo run --release --example job_graph`

mod graph;
mod memory;
mod timing;

fn main() {
    print!("{}", timing::table("the system allocator"));
}

#[cfg(test)]
#[path = "../../tests/common/allocator.rs"]
mod allocator;

#[cfg(test)]
mod tests {
    use crate::graph::{self, JOBS};
    use crate::memory::{Allocated, Memory, Pooled};

    fn checksums<M: Memory>(workers: usize) -> Vec<u64> {
        let mut checksums = Vec::new();
        graph::run::<M>(workers, 3, |_| (), |checksum| checksums.push(checksum));
        checksums
    }

    #[test]
    fn the_result_is_the_same_with_any_memory_and_any_number_of_workers() {
        let expected = checksums::<Allocated>(1);
        assert!(expected[0] != expected[1] && expected[1] != expected[2]);
        for workers in [1, 2, 3, 16] {
            assert_eq!(checksums::<Pooled>(workers), expected);
        }
    }

    /// How often all workers together allocate, in the frames after the first.
    fn allocations<M: Memory>(workers: usize) -> u64 {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        const FRAMES: u32 = 12;
        let [before, after] = [0, 0].map(AtomicU64::new);
        let count = |frame| match frame {
            1 => _ = before.fetch_add(crate::allocator::calls(), Relaxed),
            FRAMES => _ = after.fetch_add(crate::allocator::calls(), Relaxed),
            _ => {}
        };
        graph::run::<M>(workers, FRAMES + 1, count, |_| ());
        after.into_inner() - before.into_inner()
    }

    #[test]
    fn a_warm_frame_allocates_nothing() {
        assert_eq!([1, 2, 8].map(allocations::<Pooled>), [0; 3]);
        assert!(allocations::<Allocated>(2) > 4 * JOBS as u64);
    }
}
