//! Off the warm path: objects that are made and destroyed, and the other ways in and out of a pool.
//!
//! The objects are small, so that the allocator does not hide the pool.

use super::drivers::race;
use super::{Entrant, Role, entrant};
use magpool::{Entry, Pool, Pooled};
use std::hint::black_box;
use std::time::Duration;

const BURST: usize = 48;
const MAX_IDLE: usize = 12;
const NEW_POOLS_OBJECTS: usize = 300;

fn small() -> Vec<u8> {
    Vec::with_capacity(256)
}

struct Small;

impl opool::PoolAllocator<Vec<u8>> for Small {
    #[inline]
    fn allocate(&self) -> Vec<u8> {
        small()
    }

    #[inline]
    fn reset(&self, buffer: &mut Vec<u8>) {
        buffer.clear();
    }
}

fn bursts<G>(threads: usize, ops: u64, take: impl Fn() -> G + Sync) -> Duration {
    let take = &take;
    race(threads, ops, BURST, |_| {
        let mut held = Vec::with_capacity(BURST);
        move || {
            held.extend((0..BURST).map(|_| take()));
            black_box(&mut held).clear();
        }
    })
}

fn past_max_idle(threads: usize) -> Vec<Entrant> {
    let ours = move |ops| {
        let pool = Pool::builder(small, Vec::clear).max_idle(MAX_IDLE).build();
        bursts(threads, ops, || pool.take())
    };
    let opool = move |ops| {
        let pool = opool::Pool::new(MAX_IDLE, Small);
        bursts(threads, ops, || pool.get())
    };
    vec![entrant("magpool", Role::Ours, ours), entrant("opool", Role::Peer, opool)]
}

/// A time is for one object.
fn new_pool() -> Vec<Entrant> {
    fn fill<G>(take: impl Fn() -> G) {
        black_box((0..NEW_POOLS_OBJECTS).map(|_| take()).collect::<Vec<_>>());
    }
    let ours = || {
        let pool = Pool::new(small, Vec::clear);
        fill(|| pool.take());
    };
    let opool = || {
        let pool = opool::Pool::new(NEW_POOLS_OBJECTS, Small);
        fill(|| pool.get());
    };
    vec![
        entrant("magpool", Role::Ours, move |ops| race(1, ops, NEW_POOLS_OBJECTS, |_| ours)),
        entrant("opool", Role::Peer, move |ops| race(1, ops, NEW_POOLS_OBJECTS, |_| opool)),
    ]
}

fn on_our_pool(ops: u64, step: impl Fn(&Pool<Vec<u8>>) + Sync) -> Duration {
    let (pool, step) = (&Pool::new(small, Vec::clear), &step);
    race(1, ops, 1, |_| move || step(pool))
}

fn against_take(step: impl Fn(&Pool<Vec<u8>>) + Copy + Sync + 'static) -> Vec<Entrant> {
    let take = |ops| on_our_pool(ops, |pool| _ = black_box(&mut *pool.take()));
    vec![
        entrant("magpool", Role::Ours, move |ops| on_our_pool(ops, step)),
        entrant("Pool's take and return", Role::Peer, take),
    ]
}

fn by_value() -> Vec<Entrant> {
    let ours =
        |ops| on_our_pool(ops, |pool| drop(pool.attach(black_box(Pooled::detach(pool.take())))));
    let theirs = |ops| {
        let pool = &object_pool::Pool::new(1, small);
        race(1, ops, 1, |_| move || pool.attach(black_box(pool.pull(small).detach().1)))
    };
    vec![entrant("magpool", Role::Ours, ours), entrant("object-pool", Role::Peer, theirs)]
}

pub fn all() -> Vec<(&'static str, Vec<Entrant>)> {
    let try_entry = |pool: &Pool<_>| match pool.try_entry().expect("it has no cap") {
        Entry::Idle(mut buffer) => _ = black_box(&mut *buffer),
        Entry::Vacant(vacant) => drop(vacant.insert(small())),
    };
    let take_or_else =
        |pool: &Pool<_>| _ = black_box(&mut *pool.take_or_else(small).expect("it has no cap"));
    vec![
        ("bursts of 48 past max_idle(12), 1 thread", past_max_idle(1)),
        ("bursts of 48 past max_idle(12), 2 threads", past_max_idle(2)),
        ("make a pool, use it for 300 objects, drop it", new_pool()),
        ("take, detach, attach and return", by_value()),
        ("`try_entry`", against_take(try_entry)),
        ("`take_or_else`", against_take(take_or_else)),
    ]
}
