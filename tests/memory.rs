//! What allocates, and how much.

#[path = "common/allocator.rs"]
mod allocator;
mod common;

use allocator::bytes_kept;
use common::*;
use magpool::{FramePool, Pool, PoolBuilder, Pooled, RefMut};
use std::sync::Barrier;
use std::time::Duration;

fn buffers() -> PoolBuilder<Vec<u8>> {
    Pool::builder(|| Vec::with_capacity(64), Vec::clear)
}

#[track_caller]
fn assert_free_once_warm(mut round: impl FnMut()) {
    let mut allocations = |rounds| {
        let before = allocator::calls();
        (0..rounds).for_each(|_| round());
        allocator::calls() - before
    };
    assert!(allocations(2) > 0, "a cold pool must allocate, or the counter is broken");
    assert_eq!(allocations(20), 0);
}

#[test]
fn a_warm_pool_allocates_nothing() {
    let settings: [fn(PoolBuilder<_>) -> PoolBuilder<_>; 4] = [
        |b| b,
        |b| b.max_size(5000),
        |b| b.max_idle(10_000),
        |b| b.lazy_reset().validate(|_| true).idle_timeout(SECOND).manual_sweep(),
    ];
    for (set, count) in
        settings.into_iter().flat_map(|set| [1, 16, 200, 2000, 5000].map(|count| (set, count)))
    {
        let pool = set(buffers()).build();
        let mut held = Vec::with_capacity(count);
        assert_free_once_warm(|| {
            held.extend((0..count).map(|_| pool.take()));
            held.clear();
            (0..200).for_each(|_| pool.take_owned().push(1));
            drop((pool.try_take(), pool.stats()));
        });
    }
}

#[test]
fn warm_handles_allocate_nothing() {
    let pool = buffers().build();
    assert_free_once_warm(|| {
        (0..1000).for_each(|_| _ = Pooled::into_handle(pool.take()));
        assert_eq!(pool.for_each(|mut buffer| buffer.push(1)), []);
        pool.release_all();
    });
}

fn entities() -> Pool<[u64; 4]> {
    drop(buffers().build().take());
    Pool::new(Default::default, |_| ())
}

#[test]
fn objects_are_dense_and_their_memory_goes_when_they_do() {
    let pool = Pool::new(|| [0_u64; 6], |_| ());
    let mut held = Vec::with_capacity(100_000);
    let calls = allocator::calls();
    let ((), used) = bytes_kept(|| held.extend((0..100_000).map(|_| pool.take_owned())));
    assert!(used / 100_000 <= 65, "{used} bytes");
    // A chunk has a cell for each bit of a word.
    assert!(allocator::calls() - calls < 128_000 / u64::from(usize::BITS));
    drop(pool);
    let ((), half) = bytes_kept(|| held.truncate(50_000));
    fastrand::Rng::with_seed(1).shuffle(&mut held);
    let ((), rest) = bytes_kept(|| held.clear());
    assert!(-half > used * 49 / 100 && used + half + rest <= 0, "{used} {half} {rest}");
}

#[test]
fn new_objects_fill_the_gaps_that_others_left() {
    let pool = entities();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut all: Vec<_> = (0..20_000).map(|_| Pooled::into_handle(pool.take())).collect();
    let ((), grown) = bytes_kept(|| {
        for _ in 0..200_000 {
            let handle = &mut all[rng.usize(..20_000)];
            Pooled::discard(RefMut::into_pooled(pool.get_mut(*handle).unwrap()));
            *handle = Pooled::into_handle(pool.take());
        }
    });
    assert!(grown < 20_000 * 4, "{grown} bytes");
}

#[test]
fn three_objects_take_little_memory() {
    let pool = entities();
    let (held, objects) = bytes_kept(|| [(); 3].map(|()| pool.take()));
    let (_, slots) = bytes_kept(|| held.map(Pooled::into_handle));
    assert!(objects <= 3 * 160 && slots <= 2560, "{objects} and {slots} bytes");
}

#[test]
fn a_shrink_frees_the_slots_of_a_burst() {
    const BURST: usize = 200_000;
    // Each survivor keeps a chunk of 4 KiB and a page of 1, and the last one 60 KiB of directory.
    for (survivors, most) in [(0, 16 << 10), (20, (16 + 20 * 5 + 60) << 10)] {
        let mut pool = entities();
        let ((), used) =
            bytes_kept(|| (0..BURST).for_each(|_| _ = Pooled::into_handle(pool.take())));
        assert!(used <= BURST as isize * 84, "{used} bytes");
        let ((), freed) = bytes_kept(|| {
            for (number, handle) in pool.handles().enumerate() {
                if survivors == 0 || number % 10_000 != 9000 {
                    pool.release(handle).unwrap();
                }
            }
            pool.trim(0);
            pool.shrink_to_fit();
        });
        assert_eq!(pool.handles().count(), survivors);
        assert!(used + freed < most, "{} bytes are left", used + freed);
    }
}

#[test]
fn a_shrink_frees_the_slots_of_idle_objects() {
    let mut pool = entities();
    (0..100_000).for_each(|_| _ = Pooled::into_handle(pool.take()));
    pool.release_all();
    let ((), kept) = bytes_kept(|| pool.shrink_to_fit());
    assert!(kept <= -16 * 100_000 && pool.stats().idle == 100_000, "{kept} bytes");
}

#[test]
fn warm_frame_takes_allocate_nothing() {
    let mut frame = FramePool::<Vec<u8>>::default();
    assert_free_once_warm(|| {
        (0..1000).for_each(|_| frame.take().push(1));
        assert_eq!(frame.iter_mut().count(), 1000);
        frame.reset();
    });
}

#[cfg(feature = "keyed")]
#[test]
fn warm_keyed_takes_allocate_nothing() {
    let keyed = magpool::KeyedPool::<String, Vec<u8>>::new(Vec::clear);
    let cycle = |_| keyed.take_with("menu", Vec::new).unwrap().push(1);
    assert_free_once_warm(|| (0..100).for_each(cycle));
}

#[cfg(feature = "registry")]
#[test]
fn warm_registry_takes_allocate_nothing() {
    let pools = magpool::Registry::new();
    assert_free_once_warm(|| pools.take::<String>().push('x'));
}

#[test]
fn a_huge_cap_costs_nothing_up_front() {
    drop(buffers().build());
    let (_plain, plain) = bytes_kept(|| buffers().build());
    let (_capped, capped) =
        bytes_kept(|| buffers().max_size(usize::MAX).max_idle(usize::MAX - 1).build());
    assert_eq!(capped, plain);
}

#[test]
fn an_unused_pool_is_small() {
    drop(buffers().build());
    let before = allocator::calls();
    let (_pool, bytes) = bytes_kept(|| buffers().build());
    assert_eq!(allocator::calls() - before, 1);
    assert!(bytes <= 1024, "{bytes} bytes");
}

#[test]
fn an_emptied_pool_gives_its_bookkeeping_back() {
    type Empty = fn(&Pool<Vec<u8>>) -> usize;
    let ways: [Empty; 4] = [
        |pool| pool.trim(1),
        |pool| pool.retain(|_| false),
        |pool| pool.sweep() + pool.sweep(),
        |pool| (pool.set_max_size(1), 99_999).1,
    ];
    for (index, empty) in ways.into_iter().enumerate() {
        let pool =
            buffers().max_size(usize::MAX).idle_timeout(Duration::ZERO).manual_sweep().build();
        let (destroyed, kept) = bytes_kept(|| (burst(&pool, 100_000), empty(&pool)).1);
        assert!(destroyed >= 99_999 && kept < 16 << 10, "way {index} kept {kept} bytes");
    }
}

#[test]
fn a_queue_that_has_gone_gives_its_memory_back() {
    let pool = buffers().max_size(1).build();
    let _held = pool.take();
    let queue = || (0..10_000).map(|_| pending(pool.take_async())).collect::<Vec<_>>();
    let ((), kept) = bytes_kept(|| drop(queue()));
    assert!(kept < 16 << 10, "{kept} bytes");
}

#[test]
fn the_oldest_and_youngest_of_a_burst_of_waiters_keep_none_of_its_memory() {
    let pool = buffers().max_size(1).build();
    let _held = pool.take();
    let (_ends, kept) = bytes_kept(|| {
        let mut all: Vec<_> = (0..50_000).map(|_| pending(pool.take_async())).collect();
        [all.pop().unwrap(), all.swap_remove(0)]
    });
    assert!(kept < 32 << 10 && pool.stats().waiting == 2, "{kept} bytes");
}

/// A thread frees only what it allocated in a race that it lost.
#[test]
fn threads_that_race_to_grow_waste_little() {
    let (frame, start) = (FramePool::new(|| [0_u64; 8], |_| ()), Barrier::new(16));
    let counts = on_threads(16, |_| {
        start.wait();
        let freed = allocator::freed();
        let ((), kept) = bytes_kept(|| (0..20_000).for_each(|_| frame.take()[0] = 1));
        [kept as usize, allocator::freed() - freed]
    });
    let [kept, wasted] = [0, 1].map(|at| counts.iter().map(|count| count[at]).sum::<usize>());
    assert!(wasted < kept / 4, "{wasted} bytes wasted for {kept}");
}

#[cfg(feature = "buffers")]
#[test]
fn warm_buffers_of_mixed_sizes_allocate_nothing() {
    // The end of a period moves buffers to the depot, which allocates.
    let builder = || magpool::BufferPool::<u8>::builder().manual_sweep();
    for pool in [builder().build(), builder().max_bytes(64 << 20).max_idle_bytes(32 << 20).build()]
    {
        let mut held = Vec::with_capacity(3000);
        assert_free_once_warm(|| {
            held.extend((0..3000).map(|len| pool.take(len)));
            held.clear();
        });
    }
}

#[cfg(feature = "buffers")]
#[test]
fn a_buffer_pool_gives_back_the_bookkeeping_of_a_burst() {
    // What the upkeep thread frees would be missing from this thread's count.
    let pool = magpool::BufferPool::<u8>::builder().manual_sweep().build();
    drop(pool.take(0));
    let ((), left) = bytes_kept(|| {
        let mut held: Vec<_> = (0..50_000).map(|_| pool.take(0)).collect();
        held.iter_mut().step_by(2).for_each(|buffer| buffer.reserve_exact(100));
        drop(held);
        assert_eq!(pool.trim(0), 25_000);
    });
    assert!(left < 8192, "{left} bytes");
}

#[test]
fn a_pool_stays_small_however_many_threads_have_used_it() {
    let used_once = |pool: &Pool<u8>| bytes_kept(|| drop(pool.take())).1;
    let new = || Pool::new(|| 0, |_| ());
    used_once(&new());
    let (pool, empty) = bytes_kept(new);
    let one = empty + used_once(&pool);
    let (all_here, turn) = (Barrier::new(64), std::sync::Mutex::new(()));
    let many = on_threads(64, |_| {
        // A thread's own record is for all pools.
        used_once(&new());
        let turn = turn.lock();
        let bytes = used_once(&pool);
        drop(turn);
        all_here.wait();
        bytes
    });
    let many: isize = many.into_iter().sum();
    assert!(one <= 1400 && many <= 64 * 320, "{one} and {many} bytes");
}
