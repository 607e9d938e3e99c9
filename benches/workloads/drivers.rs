//! The loops that are timed. Each builds a fresh pool, warms it, and gives the wall time that all
//! its threads together need for `ops` takes and returns.

use super::contenders::Contender;
use crossbeam::queue::ArrayQueue;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

/// Takes and returns on each thread before the clock starts.
const WARM_UP: u64 = 8192;

/// Gives each thread a step, which does `per_step` operations, and times `ops` of them in all.
pub fn race<S: FnMut()>(
    threads: usize,
    ops: u64,
    per_step: usize,
    step_for: impl Fn(usize) -> S + Sync,
) -> Duration {
    let steps = ops.div_ceil((threads * per_step) as u64);
    let (warm, ready) = (Barrier::new(threads), AtomicUsize::new(0));
    let run = |index| {
        let mut step = step_for(index);
        repeat(WARM_UP.div_ceil(per_step as u64), &mut step);
        warm.wait();
        // Waking from the barrier takes long enough to stagger the start.
        ready.fetch_add(1, Relaxed);
        while ready.load(Relaxed) < threads {
            thread::yield_now();
        }
        let start = Instant::now();
        repeat(steps, &mut step);
        (start, Instant::now())
    };
    let spans: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|index| scope.spawn(move || run(index))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    let start = spans.iter().map(|span| span.0).min().unwrap();
    let end = spans.iter().map(|span| span.1).max().unwrap();
    (end - start).mul_f64(ops as f64 / (steps * (threads * per_step) as u64) as f64)
}

#[inline(never)]
fn repeat(times: u64, step: &mut impl FnMut()) {
    for _ in 0..times {
        step();
    }
}

#[inline(always)]
pub fn take_and_return<C: Contender>(pool: &C) {
    C::touch(&mut pool.take());
}

#[inline(always)]
fn take_many<'a, C: Contender>(pool: &'a C, count: usize, guards: &mut Vec<C::Guard<'a>>) {
    guards.extend((0..count).map(|_| pool.take()));
    guards.iter_mut().for_each(C::touch);
}

/// Each thread takes an object and returns it, from a pool with room for `peak`.
pub fn cycle<C: Contender>(threads: usize, peak: usize, ops: u64) -> Duration {
    let pool = &C::new(peak);
    race(threads, ops, 1, |_| move || take_and_return(pool))
}

/// Like `cycle`, and runs several times as long, so that each of many threads does more than start.
pub fn crowd<C: Contender>(threads: usize, ops: u64) -> Duration {
    const STRETCH: u32 = 5;
    cycle::<C>(threads, threads, ops * u64::from(STRETCH)) / STRETCH
}

/// Each thread takes `held` objects, and then returns them all.
pub fn hold<C: Contender>(threads: usize, held: usize, ops: u64) -> Duration {
    let pool = &C::new(threads * held);
    race(threads, ops, held, |_| {
        let mut guards = Vec::with_capacity(held);
        move || {
            take_many(pool, held, &mut guards);
            guards.clear();
        }
    })
}

/// One thread uses `count` pools in turn.
pub fn rotate<C: Contender>(count: usize, ops: u64) -> Duration {
    let pools: &Vec<C> = &(0..count).map(|_| C::new(1)).collect();
    race(1, ops, count, |_| move || pools.iter().for_each(take_and_return))
}

/// Makes a pool, takes and returns `uses` times, and drops it.
pub fn make<C: Contender>(uses: usize, ops: u64) -> Duration {
    race(1, ops, 1, |_| {
        move || {
            let pool = std::hint::black_box(C::new(0));
            (0..uses).for_each(|_| take_and_return(&pool));
        }
    })
}

/// Each thread gives up its core while it holds an object, so that the others find none.
pub fn starve<C: Contender>(threads: usize, cap: usize, ops: u64) -> Duration {
    let pool = &C::new(cap);
    race(threads, ops, 1, |_| {
        move || {
            let mut held = pool.take();
            C::touch(&mut held);
            thread::yield_now();
        }
    })
}

pub const IN_FLIGHT: usize = 4;

/// One thread takes `batch` objects at a time, and passes them to another, which returns them.
pub fn hand_over<C: Contender>(batch: usize, ops: u64) -> Duration {
    let pool = &C::new(IN_FLIGHT * batch);
    relay(batch, ops, || |guards: &mut _| take_many(pool, batch, guards))
}

/// One thread fills a list with `batch` guards, and passes it to another, which empties it.
pub fn relay<G: Send, F: FnMut(&mut Vec<G>)>(
    batch: usize,
    ops: u64,
    filler: impl Fn() -> F + Sync,
) -> Duration {
    relay_to(batch, ops, filler, Vec::clear)
}

/// Like `relay`, with a function to empty each list.
pub fn relay_to<G: Send, F: FnMut(&mut Vec<G>)>(
    batch: usize,
    ops: u64,
    filler: impl Fn() -> F + Sync,
    empty: impl Fn(&mut Vec<G>) + Sync,
) -> Duration {
    let empty = &empty;
    let queues = &[ArrayQueue::new(IN_FLIGHT), ArrayQueue::new(IN_FLIGHT)];
    for _ in 0..IN_FLIGHT {
        assert!(queues[0].push(Vec::with_capacity(batch)).is_ok());
    }
    // Each thread's step is half of `batch` takes and returns.
    race(2, ops, batch / 2, |side| {
        let mut fill = filler();
        move || {
            let mut guards = loop {
                match queues[side].pop() {
                    Some(guards) => break guards,
                    None => thread::yield_now(),
                }
            };
            match side {
                0 => fill(&mut guards),
                _ => empty(&mut guards),
            }
            assert!(queues[1 - side].push(guards).is_ok());
        }
    })
}
