//! Times the graph on each kind of memory, in alternating rounds.

use crate::graph;
use crate::memory::{Allocated, Memory, Pooled};
use std::thread::available_parallelism;
use std::time::Instant;

const ROUNDS: usize = 21;
const FRAMES: u32 = 50;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median frame in microseconds, and the last checksum.
fn time<M: Memory>(workers: usize) -> (f64, u64) {
    let (mut ends, mut last) = (Vec::with_capacity(FRAMES as usize), 0);
    let end = |checksum| {
        ends.push(Instant::now());
        last = checksum;
    };
    graph::run::<M>(workers, FRAMES, |_| (), end);
    let frames = ends.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64() * 1e6);
    (median(frames.collect()), last)
}

/// It has a row for one worker, and one for all cores. `allocator` names the program's.
pub fn table(allocator: &str) -> String {
    let mut table = format!(
        "| Workers | Pools, µs a frame | `Arc` and {allocator} | Ratio |\n|--:|--:|--:|--:|\n"
    );
    for workers in [1, available_parallelism().map_or(2, usize::from)] {
        let round = |_| {
            let (pooled, allocated) = (time::<Pooled>(workers), time::<Allocated>(workers));
            assert_eq!(pooled.1, allocated.1, "the two results differ");
            [pooled.0, allocated.0, allocated.0 / pooled.0]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let [pooled, allocated, ratio] =
            [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column]).collect()));
        table += &format!("| {workers} | {pooled:.0} | {allocated:.0} | {ratio:.2} |\n");
    }
    table
}
