//! What a pool allocates, and what it keeps.

use crate::allocator::{self, bytes_kept};
use magpool::EntityPool;

fn plain() -> EntityPool<[u64; 4]> {
    EntityPool::new(Default::default, |object| *object = [0; 4])
}

fn allocations(f: impl FnOnce()) -> u64 {
    let before = allocator::calls();
    f();
    allocator::calls() - before
}

#[test]
fn a_prewarmed_pool_is_dense_and_allocates_no_more() {
    const ENTITIES: usize = 100_000;
    let mut pool = plain();
    let (_, bytes) = bytes_kept(|| pool.prewarm(ENTITIES));
    assert!(bytes <= 45 * ENTITIES as isize, "{bytes} bytes");
    let fill_and_clear = || {
        (0..ENTITIES).for_each(|_| _ = pool.spawn().unwrap());
        pool.clear();
    };
    assert_eq!(allocations(fill_and_clear), 0);
}

#[test]
fn a_release_never_allocates() {
    let mut pool = plain();
    (0..1000).for_each(|_| _ = pool.spawn().unwrap());
    let mut copy = pool.clone();
    assert_eq!(allocations(|| [&mut pool, &mut copy].into_iter().for_each(EntityPool::clear)), 0);
}

// Promise: A warm frame allocates nothing.
#[test]
fn a_warm_frame_with_a_snapshot_or_a_rollback_allocates_nothing() {
    let mut pool = EntityPool::<Vec<u32>>::default();
    let mut snapshots = vec![pool.clone(); 8];
    let mut rng = fastrand::Rng::with_seed(1);
    let mut frame = |number: usize| {
        while pool.len() < 1000 {
            pool.spawn().unwrap().1.extend([1, 2, 3]);
        }
        let mut doomed = if number < 8 { 0 } else { 100 };
        pool.retain(|_, _| {
            let dies = doomed > 0 && rng.u8(..8) == 0;
            doomed -= usize::from(dies);
            !dies
        });
        pool.chunks(4).flatten().for_each(|(_, path)| path[0] += 1);
        if number % 10 == 9 {
            pool.clone_from(&snapshots[number % 8]);
        }
        snapshots[number % 8].clone_from(&pool);
    };
    (0..8).for_each(&mut frame);
    assert_eq!(allocations(|| (8..200).for_each(frame)), 0);
}

// Promise: A warm frame allocates nothing.
#[cfg(feature = "rayon")]
#[test]
fn a_warm_par_retain_allocates_nothing() {
    // With one worker, the count of that thread covers all of it.
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        let mut pool = plain();
        let mut frame = || {
            (0..1000).for_each(|_| _ = pool.spawn().unwrap());
            pool.par_retain(|_, _| false);
        };
        frame();
        assert_eq!(allocations(frame), 0);
    });
}

#[test]
fn a_shrink_frees_the_slots_of_a_burst_and_keeps_the_idle_objects() {
    let mut pool = plain();
    let ((), bytes) = bytes_kept(|| {
        (0..200_000).for_each(|_| _ = pool.spawn().unwrap());
        pool.retain(|id, _| id.index() < 10);
        pool.trim(90);
        pool.shrink_to_fit();
    });
    assert!(bytes < 6000, "{bytes} bytes");
    assert_eq!((pool.len(), pool.stats().idle), (10, 90));
}
