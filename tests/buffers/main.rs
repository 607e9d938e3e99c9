//! `BufferPool`.

mod allocator;
mod bound;
#[path = "../common/mod.rs"]
mod common;
mod growth;
mod guard;
mod idle_cap;
mod random;
mod sizes;
mod upkeep;
mod waiting;

use magpool::BufferPool;

const KIB: usize = 1024;
const MIB: usize = KIB * KIB;

/// Takes `count` buffers, and then returns them.
fn burst(pool: &BufferPool, count: usize, len: usize) {
    drop((0..count).map(|_| pool.take(len)).collect::<Vec<_>>());
}

/// Idle and total bytes.
fn bytes<T>(pool: &BufferPool<T>) -> (usize, usize) {
    (pool.idle_bytes(), pool.total_bytes())
}
