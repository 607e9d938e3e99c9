//! A prewarmed pool needs no allocator.

#[path = "../common/allocator.rs"]
mod allocator;
mod audio;
#[path = "../common/mod.rs"]
mod common;

use common::*;
use magpool::{OwnedPooled, Pool, PoolBuilder, Pooled};
use std::sync::mpsc;
use std::thread;

type Block = [f32; 64];

/// How often this thread allocates, and how many bytes it frees.
fn allocator_use(work: impl FnOnce()) -> (u64, usize) {
    let before = (allocator::calls(), allocator::freed());
    work();
    (allocator::calls() - before.0, allocator::freed() - before.1)
}

fn builders(objects: usize) -> [PoolBuilder<Block>; 3] {
    let plain = || Pool::builder(|| [0.0; 64], |_| ()).prewarm(objects);
    [plain(), plain().max_size(objects), plain().max_idle(objects)]
}

// Promise: A prewarmed `Pool` needs no allocator.
#[test]
fn takes_and_returns_in_any_pattern() {
    for objects in [1, 16, 200, 1024, 10_000] {
        for builder in builders(objects) {
            let (pool, mut held) = (builder.build(), Vec::with_capacity(objects));
            let mut rng = fastrand::Rng::with_seed(1);
            // A first use that returns nothing.
            held.push(pool.take());
            let used = allocator_use(|| {
                for _ in 0..40 {
                    held.resize_with(rng.usize(..=objects), || pool.take());
                    rng.shuffle(&mut held);
                    held.resize_with(if rng.bool() { objects } else { 0 }, || pool.take());
                }
            });
            assert_eq!((used, pool.stats().created), ((0, 0), objects as u64));
        }
    }
}

// Promise: A prewarmed `Pool` needs no allocator.
#[test]
fn every_kind_of_take_with_hooks_that_pass() {
    for builder in builders(500) {
        let builder = builder.lazy_reset().validate(|_| true).keep_if(|_| true);
        let pool = builder.on_take(|_| ()).on_return(|_| ()).build();
        let mut held = Vec::with_capacity(500);
        drop(pool.take());
        let used = allocator_use(|| {
            for _ in 0..3 {
                for _ in 0..100 {
                    held.push(pool.take());
                    held.extend(pool.try_take());
                    held.extend(pool.take_timeout(SECOND));
                    held.extend(pool.take_idle());
                    held.extend(pool.take_or_else(|| boom()));
                }
                assert_eq!(held.len(), 500);
                held.clear();
            }
        });
        assert_eq!(used, (0, 0));
    }
}

#[test]
fn a_thread_that_only_returns() {
    for objects in [64, 1024] {
        for builder in builders(objects) {
            let pool = builder.build();
            let (send, filled) = mpsc::sync_channel::<OwnedPooled<_>>(objects / 2);
            let returner = thread::spawn(move || {
                drop(filled.recv());
                filled.iter().map(|block| allocator_use(|| drop(block))).max()
            });
            (0..20_000).for_each(|_| send.send(pool.take_owned()).unwrap());
            drop(send);
            assert_eq!(returner.join().unwrap(), Some((0, 0)));
        }
    }
}

#[test]
fn steals_from_threads_that_are_parked_or_have_gone() {
    for builder in builders(300) {
        let (pool, mut held) = (builder.build(), Vec::with_capacity(300));
        drop(pool.take());
        with_parked_thread(
            || burst(&pool, 300),
            || {
                on_dead_thread(|| burst(&pool, 150));
                assert_eq!(allocator_use(|| held.resize_with(300, || pool.take())), (0, 0));
            },
        );
        assert_eq!(pool.stats().created, 300);
    }
}

#[test]
fn a_refusal_a_trim_and_shared_guards_change_nothing() {
    let [_, capped, _] = builders(1000);
    let (pool, mut held) = (capped.build(), Vec::with_capacity(1000));
    drop(pool.take());
    assert_eq!(pool.trim(1000), 0);
    let used = allocator_use(|| {
        for _ in 0..3 {
            while let Ok(block) = pool.try_take() {
                held.push(Pooled::into_shared(block).clone());
            }
            assert_eq!(held.len(), 1000);
            held.clear();
        }
    });
    assert_eq!(used, (0, 0));
}

#[test]
fn a_pool_that_is_trimmed_back_after_a_burst() {
    for objects in [1000, 10_000] {
        let [plain, ..] = builders(objects);
        let (pool, mut held) = (plain.build(), Vec::with_capacity(objects));
        burst(&pool, 20 * objects);
        pool.trim(objects);
        let mut swing = |count| {
            held.resize_with(count, || pool.take());
            held.clear();
        };
        // The first few may still empty the queue that the burst overflowed into.
        (0..5).for_each(|_| swing(300));
        assert_eq!(allocator_use(|| (0..200).for_each(|_| swing(300))), (0, 0));
    }
}

#[test]
fn a_pool_that_is_not_prewarmed_does_allocate() {
    let pool = Pool::new(|| [0.0_f32; 64], |_| ());
    drop(pool.take());
    assert_ne!(allocator_use(|| burst(&pool, 1000)), (0, 0));
}

#[test]
fn the_recipe_for_an_audio_thread() {
    const BLOCKS: u16 = 20_000;
    let recipes = include_str!("../../docs/recipes.md");
    assert!(recipes.contains(include_str!("audio.rs")), "the manual has other code");
    let stream = audio::Stream::new();
    let play_all = || {
        let mut output = [0.0; 256];
        for number in 1..=BLOCKS {
            stream.play(&mut output);
            while output[0] == 0.0 {
                thread::yield_now();
                stream.play(&mut output);
            }
            assert_eq!((output[0], output[1]), (number.into(), 0.0));
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 1..=BLOCKS {
                while !stream.decode(|block| block[0] += f32::from(number)) {
                    thread::yield_now();
                }
            }
        });
        stream.join();
        assert_eq!(allocator_use(play_all), (0, 0));
    });
}
