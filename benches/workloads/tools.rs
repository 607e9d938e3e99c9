//! The timed loops for handles, frame pools and rayon.

use super::contenders::buffer;
use super::drivers::race;
use super::worlds::Plain;
use magpool::par::PooledIterator;
use magpool::{FramePool, Pool, Pooled};
use rayon::prelude::*;
use std::hint::black_box;
use std::time::{Duration, Instant};

pub fn handles(threads: usize, ops: u64) -> Duration {
    let pool = &Pool::new(Plain::default, |entity| *entity = Plain::default());
    race(threads, ops, 1, |_| {
        move || {
            let handle = black_box(Pooled::into_handle(pool.take()));
            black_box(&*pool.get(handle).unwrap());
            pool.release(handle).unwrap();
        }
    })
}

pub fn slab(threads: usize, ops: u64) -> Duration {
    let slab = &sharded_slab::Slab::new();
    race(threads, ops, 1, |_| {
        move || {
            let key = black_box(slab.insert(Plain::default()).unwrap());
            black_box(&*slab.get(key).unwrap());
            assert!(slab.remove(key));
        }
    })
}

/// Frames of `takes` takes, each with its reset.
pub fn frames(takes: usize, ops: u64) -> Duration {
    race(1, ops, takes, |_| {
        let mut frame = FramePool::new(buffer, Vec::clear);
        move || {
            for _ in 0..takes {
                black_box(frame.take());
            }
            frame.reset();
        }
    })
}

/// About a microsecond of work on an empty scratch buffer.
#[inline(never)]
fn job(scratch: &mut Vec<u8>, seed: u64) -> u64 {
    let mut state = seed | 1;
    scratch.extend((0..400).map(|_| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state as u8
    }));
    black_box(scratch).len() as u64 + (state & 1)
}

fn timed(run: impl Fn(u64) -> u64, ops: u64) -> Duration {
    black_box(run(8192));
    let start = Instant::now();
    black_box(run(ops));
    start.elapsed()
}

pub fn map_pooled(ops: u64) -> Duration {
    let pool = Pool::new(buffer, Vec::clear);
    timed(|items| (0..items).into_par_iter().map_pooled(&pool, job).sum(), ops)
}

pub fn map_init(ops: u64) -> Duration {
    let clean_job = |scratch: &mut Vec<u8>, seed| {
        scratch.clear();
        job(scratch, seed)
    };
    timed(|items| (0..items).into_par_iter().map_init(buffer, clean_job).sum(), ops)
}
