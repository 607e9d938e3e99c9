//! The timed loops for keyed pools.

use super::contenders::buffer;
use super::drivers::race;
use magpool::KeyedPool;
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Load {
    threads: usize,
    keys: usize,
    /// If it is below `keys`, they are drawn by Zipf's law. If not, each thread goes round them all.
    max_size: Option<usize>,
}

const fn load(threads: usize, keys: usize, max_size: Option<usize>) -> Load {
    Load { threads, keys, max_size }
}

pub const LOADS: [(&str, Load); 9] = [
    ("keyed, one hot key, 1 thread", load(1, 1, None)),
    ("keyed, one hot key, 2 threads", load(2, 1, None)),
    ("keyed, 100 keys, 1 thread", load(1, 100, None)),
    ("keyed, 100 keys, 2 threads", load(2, 100, None)),
    ("keyed, 20,000 keys in turn, 1 thread", load(1, 20_000, None)),
    ("keyed, one key, max_size 1,000, 1 thread", load(1, 1, Some(1000))),
    ("keyed, 100 keys, max_size 1,000, 2 threads", load(2, 100, Some(1000))),
    ("keyed, 20,000 skewed keys, max_size 10,000, 2 threads", load(2, 20_000, Some(10_000))),
    ("keyed, 20,000 skewed keys, max_size 2,000, 2 threads", load(2, 20_000, Some(2000))),
];

/// A thread's keys, in order.
fn script(load: Load, thread: usize) -> Vec<usize> {
    if load.max_size.is_none_or(|max| max >= load.keys) {
        return (0..load.keys).collect();
    }
    let mut rng = fastrand::Rng::with_seed(thread as u64);
    let end = load.keys as f64 + 1.0;
    (0..1 << 18).map(|_| end.powf(rng.f64()) as usize - 1).collect()
}

fn run(load: Load, ops: u64, cycle: impl Fn(&str) + Sync) -> Duration {
    const STEP: usize = 100;
    let names: Vec<_> = (0..load.keys).map(|n| format!("prefab-{n}")).collect();
    let (names, cycle) = (&names, &cycle);
    race(load.threads, ops, STEP, |thread| {
        let script = script(load, thread);
        script.iter().for_each(|&key| cycle(&names[key]));
        let mut turns = (0..script.len()).cycle();
        move || turns.by_ref().take(STEP).for_each(|turn| cycle(&names[script[turn]]))
    })
}

pub fn keyed(load: Load, ops: u64) -> Duration {
    let builder = KeyedPool::<String, Vec<u8>>::builder(Vec::clear);
    let pool = load.max_size.into_iter().fold(builder, |pool, max| pool.max_size(max)).build();
    run(load, ops, |name| {
        black_box(&mut *pool.take_with(name, buffer).unwrap());
    })
}

/// It keeps no cap, so once warm it makes and destroys nothing.
pub fn locked_map(load: Load, ops: u64) -> Duration {
    let map = Mutex::new(HashMap::<String, Vec<Vec<u8>>>::new());
    run(load, ops, |name| {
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
