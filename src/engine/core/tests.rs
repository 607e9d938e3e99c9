//! Costs that no public method shows, counted in steps.

use crate::common::steps::steps_of;
use crate::engine::wait::{self, Caller};
use crate::pool::{Pool, PoolBuilder};
use crate::sync::{HEAVY_FENCES, HeavyFence};
use std::sync::Barrier;
use std::task::{Context, Waker};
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
    let check = || {
        warm(pool);
        pool.core()
            .cache()
            .shortcut()
            .pop()
            .is_some_and(|(node, _)| pool.core().cache().shortcut().push(node).is_ok())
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
fn a_thread_that_only_takes_steals_many_at_once() {
    for builder in [numbers(), numbers().max_idle(200)] {
        let pool = builder.build();
        let stock = || drop((0..101).map(|_| pool.take()).collect::<Vec<_>>());
        with_crowd(1, stock, || {
            // The first steal only gives this thread a magazine.
            let _held = [pool.take(), pool.take()];
            let own: Vec<_> = std::iter::from_fn(|| pool.core().take_warm()).collect();
            assert_eq!((own.len(), pool.stats().idle), (50, 49));
        });
    }
}

// Promise: Threads may come and go.
#[test]
fn the_magazines_of_threads_that_have_gone_are_freed() {
    let looks: [fn(&Pool<u8>); 3] = [
        |pool| _ = pool.stats(),
        |pool| _ = pool.trim(usize::MAX),
        |pool| drop(std::iter::from_fn(|| pool.take_idle()).collect::<Vec<_>>()),
    ];
    for look in looks {
        let (pool, all_hold) = (numbers().build(), Barrier::new(100));
        let magazines = || pool.core().cache().magazines();
        with_crowd(100, || drop((pool.take(), all_hold.wait())), || assert!(magazines() > 0));
        look(&pool);
        assert!(magazines() <= 1, "{} magazines are left", magazines());
        assert!(pool.stats().idle >= 100);
    }
}

/// Such a destructor runs after those of Rust's thread-locals.
#[cfg(unix)]
#[test]
fn threads_that_first_use_a_pool_in_a_c_destructor_leave_no_magazine() {
    unsafe extern "C" fn take_and_return(pool: *mut libc::c_void) {
        // SAFETY: the key's value is the pool below, which outlives the thread.
        drop(unsafe { &*pool.cast::<Pool<u8>>() }.take());
    }
    let (pool, mut key) = (numbers().build(), 0);
    // SAFETY: `key` is there to be written.
    assert_eq!(unsafe { libc::pthread_key_create(&raw mut key, Some(take_and_return)) }, 0);
    // SAFETY: the key is never deleted.
    let set = || unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(&pool).cast()) };
    (0..50).for_each(|_| assert_eq!(thread::scope(|scope| scope.spawn(set).join().unwrap()), 0));
    assert_eq!((pool.stats().idle, pool.core().cache().magazines()), (1, 0));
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
        let pool = numbers().manual_sweep().idle_timeout(Duration::ZERO).max_lifetime(HOUR).build();
        // No thread steals, since each has an object of its own.
        let settle = || (drop(pool.attach(0)), warm(&pool)).1;
        settle();
        with_crowd(others, settle, || {
            let before = HEAVY_FENCES.get();
            assert_eq!(pass(&pool), 1 + others);
            let needed = others > 0 && HeavyFence::request().is_some();
            assert_eq!(HEAVY_FENCES.get() - before, usize::from(needed));
        });
    }
}

#[test]
fn drained_finds_an_object_that_an_unfenced_return_hid_from_the_close() {
    let pool = numbers().build();
    let node = pool.take().0.into_node().into_untyped();
    pool.close();
    assert!(pool.core().cache().set_aside(node).is_ok());
    let mut watch = pool.core().watch();
    let poll = |caller: Caller<'_>| {
        watch.poll(caller, || pool.stats().size == 0, || true, || pool.core().serve_from_cache())
    };
    assert_eq!(wait::block_on(Duration::from_secs(60), poll), Ok(()));
}

#[test]
fn raising_and_lowering_the_cap_takes_a_few_steps_for_each_waiter() {
    let [few, many] = [200, 20_000].map(|count| {
        let pool = numbers().max_size(1).build();
        let _held = pool.take();
        let mut waiters: Vec<_> = (0..count).map(|_| Box::pin(pool.take_async())).collect();
        let mut poll_all = || {
            let context = &mut Context::from_waker(Waker::noop());
            assert!(waiters.iter_mut().all(|waiter| waiter.as_mut().poll(context).is_pending()));
        };
        poll_all();
        let resize = || [count + 1, 1].map(|cap| pool.set_max_size(cap).unwrap());
        steps_of(|| (resize(), poll_all())) / count
    });
    assert!(few > 0 && many <= few, "{few} and {many}");
}

#[test]
fn sweep_limit_bounds_a_sweep_whether_all_objects_are_too_old_or_only_one_in_use() {
    for (all_are_old, in_batches) in [(true, false), (true, true), (false, false), (false, true)] {
        let [few, many] = [1000, 100_000].map(|objects| {
            let pool = numbers().max_lifetime(HOUR).sweep_limit(10).build();
            let _oldest = pool.take();
            thread::sleep(Duration::from_millis(2));
            let between = Instant::now();
            thread::sleep(Duration::from_millis(2));
            pool.prewarm(objects).unwrap();
            if in_batches {
                drop((0..objects).map(|_| pool.take()).collect::<Vec<_>>());
            }
            let (now, due) =
                if all_are_old { (between + 2 * HOUR, 10) } else { (between + HOUR, 0) };
            steps_of(|| assert_eq!(pool.sweep_at(now), due))
        });
        assert!(few > 0 && many <= few + 96, "{few} and {many}");
    }
}

#[test]
fn a_take_does_not_search_the_slots_that_a_burst_has_left_in_parked_threads() {
    let (pool, all_hold) = (numbers().build(), Barrier::new(20));
    let burst = || drop(((0..150).map(|_| pool.take()).collect::<Vec<_>>(), all_hold.wait()));
    with_crowd(20, burst, || {
        assert_eq!(pool.trim(0), 3000);
        let steps = steps_of(|| pool.take());
        assert!((20..=3 * 20).contains(&steps), "{steps}");
    });
}

#[test]
fn a_hand_over_looks_at_no_magazine_while_takes_still_wait() {
    let pool = numbers().max_size(1).build();
    with_crowd(
        200,
        || drop(pool.take()),
        || {
            let held = pool.take();
            let mut waiters = [(); 2].map(|()| Box::pin(pool.take_async()));
            let context = &mut Context::from_waker(Waker::noop());
            assert!(waiters[0].as_mut().poll(context).is_pending());
            let steps =
                steps_of(|| (assert!(waiters[1].as_mut().poll(context).is_pending()), drop(held)));
            assert!(steps < 20, "{steps}");
        },
    );
}
