//! Costs that no public method shows, counted in steps.

use super::BufferPool;
use crate::engine::core::tests::with_crowd;
use crate::sync::{HEAVY_FENCES, HeavyFence};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

const LENGTHS: [usize; 4] = [64, 1000, 4096, 5000];

fn capped() -> BufferPool {
    let builder = BufferPool::builder().max_bytes(1 << 20).max_idle_bytes(1 << 20);
    builder.idle_timeout(Duration::ZERO).manual_sweep().build()
}

/// Long enough for this thread's magazines to turn private.
fn warm(pool: &BufferPool) {
    (0..3000).for_each(|_| drop(LENGTHS.map(|len| pool.take(len))));
}

#[test]
fn warm_takes_and_returns_need_only_their_magazines_also_after_an_exhaustion() {
    let pool = &capped();
    let ((go, may_go), (done, is_done)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            warm(pool);
            let held = pool.take(1);
            assert!(pool.try_take(1 << 20).is_err());
            drop(held);
            warm(pool);
            done.send(true).unwrap();
            may_go.recv().unwrap();
            let mut lengths = LENGTHS.iter().cycle().take(1000);
            done.send(lengths.all(|&len| pool.take_warm(len).is_some())).unwrap();
        });
        is_done.recv().unwrap();
        let while_locked = pool.core.change(|_| {
            go.send(()).unwrap();
            is_done.recv_timeout(Duration::from_secs(60))
        });
        assert_eq!(while_locked, Ok(true));
    });
}

#[test]
fn a_pass_makes_at_most_one_heavy_fence_for_each_class() {
    let passes: [fn(&BufferPool); 3] =
        [|pool| _ = pool.trim(0), |pool| _ = pool.sweep() + pool.sweep(), BufferPool::close];
    for pass in passes {
        let (pool, turn) = (capped(), Mutex::new(()));
        // They warm up in turn, so that the last one's magazines stay private.
        let settle = || {
            let _turn = turn.lock().unwrap();
            warm(&pool);
        };
        with_crowd(3, settle, || {
            let before = HEAVY_FENCES.get();
            pass(&pool);
            let needed = LENGTHS.len() * usize::from(HeavyFence::request().is_some());
            assert_eq!((HEAVY_FENCES.get() - before, pool.stats().idle), (needed, 0));
        });
    }
}

#[test]
fn a_return_that_cannot_fit_visits_no_magazine() {
    let pool = BufferPool::builder().max_idle_bytes(1 << 20).build();
    let large = pool.take(1 << 20);
    with_crowd(
        1,
        || warm(&pool),
        || {
            let before = HEAVY_FENCES.get();
            drop(large);
            assert_eq!((HEAVY_FENCES.get() - before, pool.stats().destroyed), (0, 1));
        },
    );
}

#[test]
fn a_load_comes_back_to_its_magazines_after_a_burst_has_filled_the_idle_room() {
    let pool = BufferPool::<u8>::builder().max_idle_bytes(256 << 10).build();
    drop((0..1000).map(|_| pool.take(512)).collect::<Vec<_>>());
    // Each size in turn has all that is in use, so between them they need room for more than that.
    let round = || {
        let misses_of = |len| {
            let take = |_| pool.take_warm(len).ok_or_else(|| pool.take(len));
            let held: Vec<_> = (0..(32 << 10) / len).map(take).collect();
            held.iter().filter(|taken| taken.is_err()).count()
        };
        misses_of(1024) + misses_of(2048) + misses_of(4096)
    };
    let misses: Vec<_> = (0..200).map(|_| round()).collect();
    assert!(misses[1] > 0 && misses[100..] == [0; 100], "{misses:?}");
}
