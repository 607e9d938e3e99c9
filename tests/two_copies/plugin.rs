//! Built twice: into the test, and into a library that has its own copy of magpool's statics.

use magpool::{Handle, KeyedPool, Pool, Pooled};
use std::thread;

/// What the host's copy has made.
#[derive(Debug)]
pub struct Shared {
    /// Its reset writes zero.
    pub pool: Pool<u64>,
    /// So does this one's.
    pub keyed: KeyedPool<u64, u64>,
}

/// Says whether each object was this thread's alone. `mark` is not zero.
#[unsafe(no_mangle)]
pub fn work(shared: &Shared, mark: u64) -> bool {
    let is_mine = |object: &mut u64, round: u64| {
        let was = std::mem::replace(object, mark);
        if round.is_multiple_of(1024) {
            thread::yield_now();
        }
        was == 0 && *std::hint::black_box(object) == mark
    };
    (0..100_000).all(|round| {
        is_mine(&mut shared.pool.take(), round)
            && is_mine(&mut shared.pool.take_owned(), round)
            && shared.keyed.take_with(&(round % 7), || 0).is_ok_and(|mut o| is_mine(&mut o, round))
    })
}

/// The first handle of a new pool.
#[unsafe(no_mangle)]
pub fn first_handle() -> (Pool<u64>, Handle<u64>) {
    let pool = Pool::new(|| 0, |_| ());
    let handle = Pooled::into_handle(pool.take());
    (pool, handle)
}
