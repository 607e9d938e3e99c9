//! The timed loops for handles, frame pools, rayon and keyed pools.

use super::contenders::buffer;
use super::drivers::race;
use super::entities::Entity;
use magpool::par::PooledIterator;
use magpool::{FramePool, KeyedPool, Pool, Pooled};
use rayon::prelude::*;
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub fn handles(threads: usize, ops: u64) -> Duration {
    let pool = &Pool::new(Entity::default, |entity| *entity = Entity::default());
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
            let key = black_box(slab.insert(Entity::default()).unwrap());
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

/// Two threads each go round all the keys.
fn over_keys(keys: usize, ops: u64, cycle: impl Fn(&str) + Sync) -> Duration {
    let names: Vec<_> = (0..keys).map(|n| format!("prefab-{n}")).collect();
    race(2, ops, keys, |_| || names.iter().for_each(|name| cycle(name)))
}

pub fn keyed(keys: usize, ops: u64) -> Duration {
    let pool = KeyedPool::<String, Vec<u8>>::new(Vec::clear);
    over_keys(keys, ops, |name| {
        black_box(&mut *pool.take_with(name, buffer).unwrap());
    })
}

pub fn locked_map(keys: usize, ops: u64) -> Duration {
    let map = Mutex::new(HashMap::<String, Vec<Vec<u8>>>::new());
    over_keys(keys, ops, |name| {
        let idle = map.lock().unwrap().get_mut(name).and_then(Vec::pop);
        let mut object = idle.unwrap_or_else(buffer);
        black_box(&mut object).clear();
        let mut map = map.lock().unwrap();
        match map.get_mut(name) {
            Some(idle) => idle.push(object),
            None => drop(map.insert(name.to_owned(), vec![object])),
        }
    })
}
