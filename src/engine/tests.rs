//! Costs that no public method shows, counted in steps.

use super::Engine;
use crate::pool::{Pool, PoolBuilder, Pooled};
use crate::sync::HEAVY_FENCES;
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

const HOUR: Duration = Duration::from_secs(3600);

fn numbers() -> PoolBuilder<u8> {
    Pool::builder(|| 0, |_| ())
}

/// Long enough for this thread's magazine to turn private.
fn warm(pool: &Pool<u8>) {
    (0..3000).for_each(|_| drop(pool.take()));
}

/// Runs `first` on each of many threads, and `then` on this one while they are parked.
pub(crate) fn with_crowd(threads: usize, first: impl Fn() + Sync, then: impl FnOnce()) {
    let step = Barrier::new(threads + 1);
    let outcome = thread::scope(|scope| {
        let crowd: Vec<_> =
            (0..threads).map(|_| scope.spawn(|| (first(), step.wait(), step.wait()))).collect();
        step.wait();
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(then));
        step.wait();
        // Unlike the end of the scope, a join waits for thread-locals to drop.
        crowd.into_iter().for_each(|thread| _ = thread.join().unwrap());
        outcome
    });
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Whether a new thread's takes and returns come to need nothing but its magazine.
fn warms_up(pool: &Pool<u8>) -> bool {
    let engine: &Engine<u8> = pool.engine();
    let check = || {
        warm(pool);
        let Some(node) = engine.take_inline() else { return false };
        let pushed = engine.store.local_inline().unwrap().push(node);
        pushed.map_err(|node| node.destroy()).is_ok()
    };
    thread::scope(|scope| scope.spawn(check).join().unwrap())
}

#[test]
fn a_late_thread_gets_the_inline_paths() {
    let pool = numbers().build();
    with_crowd(300, || drop(pool.take()), || assert!(warms_up(&pool)));
}

#[test]
fn a_burst_does_not_keep_max_idle_from_other_threads() {
    for objects in [32, 64, 200] {
        let pool = numbers().max_idle(64).build();
        drop((0..objects).map(|_| pool.take()).collect::<Vec<_>>());
        assert!(warms_up(&pool));
    }
}

#[test]
fn reclaiming_room_ends_although_the_owner_keeps_getting_more() {
    let (pool, mut visits) = (numbers().max_idle(64).build(), 0);
    let mut held: Vec<_> = (0..4).map(|_| pool.take()).collect();
    held.pop();
    let is_enough = pool.engine().store.reclaim_room(|| {
        visits += 1;
        held.pop();
        false
    });
    assert_eq!((is_enough, visits), (false, 1));
}

#[test]
fn a_thread_that_only_takes_steals_many_at_once() {
    for builder in [numbers(), numbers().max_idle(200)] {
        let pool = builder.build();
        let stock = || drop((0..101).map(|_| pool.take()).collect::<Vec<_>>());
        with_crowd(1, stock, || {
            let _held = pool.take();
            assert_eq!(
                (pool.engine().store.local().unwrap().count(), pool.stats().idle),
                (50, 100)
            );
        });
    }
}

#[test]
fn the_magazines_of_threads_that_have_gone_are_freed() {
    let looks: [fn(&Pool<u8>); 3] = [
        |pool| _ = pool.stats(),
        |pool| _ = pool.trim(usize::MAX),
        |pool| drop(std::iter::from_fn(|| pool.take_idle()).collect::<Vec<_>>()),
    ];
    for look in looks {
        let (pool, all_hold) = (numbers().build(), Barrier::new(100));
        let magazines = || pool.engine().store.magazines().iter().count();
        with_crowd(100, || drop((pool.take(), all_hold.wait())), || assert!(magazines() > 0));
        // Other tests' threads may hold the same ids for a while.
        let start = Instant::now();
        while (look(&pool), magazines() > 10).1 {
            assert!(start.elapsed().as_secs() < 60, "{} magazines are left", magazines());
        }
        assert!(pool.stats().idle >= 100);
    }
}

#[test]
fn a_pass_makes_one_heavy_fence_and_none_for_its_own_magazine() {
    let passes: [fn(&Pool<u8>) -> usize; 4] = [
        |pool| pool.trim(0),
        |pool| pool.retain(|_| false),
        |pool| pool.sweep_at(Instant::now() + 2 * HOUR),
        |pool| pool.sweep() + pool.sweep(),
    ];
    for (pass, others) in passes.into_iter().flat_map(|pass| [(pass, 0), (pass, 6)]) {
        let pool = numbers().idle_timeout(Duration::ZERO).max_lifetime(HOUR).build();
        // No thread steals, since each has an object of its own.
        let settle = || (drop(pool.attach(0)), warm(&pool)).1;
        settle();
        with_crowd(others, settle, || {
            let before = HEAVY_FENCES.get();
            assert_eq!(pass(&pool), 1 + others);
            let needed = others > 0 && pool.engine().store.can_turn_private();
            assert_eq!(HEAVY_FENCES.get() - before, usize::from(needed));
        });
    }
}

#[test]
fn drained_finds_an_object_that_an_unfenced_return_hid_from_the_close() {
    let pool = numbers().build();
    warm(&pool);
    let (engine, node) = (pool.engine(), Pooled::into_node(pool.take()));
    engine.flags.fetch_and(!super::FENCED, crate::sync::Relaxed);
    pool.close();
    assert!(engine.store.local().unwrap().push(node).is_ok());
    assert!(pool.wait_drained(Duration::from_secs(60)));
}
