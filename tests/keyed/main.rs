//! Keyed pools.

#[path = "../common/allocator.rs"]
mod allocator;
#[path = "../common/mod.rs"]
mod common;
mod memory;
mod paused;
mod random;
mod recency;
mod taking;
mod upkeep;
mod waiting;

use common::*;
use magpool::{KeyedPool, KeyedPoolBuilder, KeyedPooled};

type Keyed = KeyedPool<String, Object>;

fn builder(log: &Log) -> KeyedPoolBuilder<String, Object> {
    let log = log.clone();
    Keyed::builder(Object::clean)
        .on_destroy(move |key, object| log.push(format!("{key}{}", object.id)))
}

fn take(pool: &Keyed, key: &str, census: &Census) -> KeyedPooled<String, Object> {
    let mut object = pool.take_with(key, || census.object()).unwrap();
    object.work();
    object
}

/// Enough takes and returns to put the key in this thread's front, if the pool has no cap.
fn heat(pool: &Keyed, key: &str, census: &Census) {
    (0..300).for_each(|_| drop(take(pool, key, census)));
}
