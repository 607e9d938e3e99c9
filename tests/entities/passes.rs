//! Loops over the entities, whole and in shares.

use crate::{fill, numbers, panic_message};
use magpool::{EntityId, EntityPool};

type Entities = Vec<(EntityId<usize>, usize)>;

/// Pools that are full, patchy and all but empty, each with what a pass should meet.
fn pools() -> impl Iterator<Item = (EntityPool<usize>, Entities)> {
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes = [0, 1, 2, 63, 64, 65, 128, 5000].into_iter();
    sizes.flat_map(|size| [1, 2, 9, 300].map(|one_in| (size, one_in))).map(move |(size, one_in)| {
        let mut pool = numbers();
        let mut live: Entities = fill(&mut pool, size).into_iter().zip(1..).collect();
        live.retain(|&(id, _)| rng.usize(..one_in) == 0 || !pool.release(id));
        pool.trim(size / 3);
        pool.prewarm(rng.usize(..200));
        (pool, live)
    })
}

#[test]
fn each_kind_of_pass_meets_the_live_entities_in_the_order_of_their_ids() {
    for (mut pool, live) in pools() {
        assert!(live.is_sorted() && pool.len() == live.len());
        assert_eq!(pool.iter().map(|(id, number)| (id, *number)).collect::<Vec<_>>(), live);
        assert_eq!(pool.iter_mut().map(|(id, number)| (id, *number)).collect::<Vec<_>>(), live);

        let mut met = Vec::new();
        pool.retain(|id, number| {
            met.push((id, *number));
            number.is_multiple_of(3)
        });
        assert_eq!(met, live);
        assert!(live.iter().all(|&(id, number)| pool.contains(id) == (number.is_multiple_of(3))));

        let (len, mut pass) = (pool.len(), pool.iter());
        pass.next();
        assert_eq!((pass.len(), pass.count()), (len.saturating_sub(1), len.saturating_sub(1)));
    }
}

#[test]
fn chunks_are_disjoint_even_and_complete() {
    for (mut pool, live) in pools() {
        for wanted in [1, 2, 3, 7, 64, 500, usize::MAX] {
            let (mut met, mut lengths) = (Vec::new(), Vec::new());
            for mut chunk in pool.chunks(wanted).collect::<Vec<_>>() {
                assert_eq!(chunk.iter_mut().count(), chunk.len());
                lengths.push(chunk.len());
                met.extend(chunk.map(|(id, number)| (id, *number)));
            }
            assert_eq!((lengths.len(), &met), (wanted.min(live.len()), &live));
            assert!(lengths.iter().all(|&len| len > 0 && len.abs_diff(lengths[0]) <= 1));
        }
    }
    assert_eq!(panic_message(|| numbers().chunks(0).count()), "chunks needs at least one part");
}

// Promise: Ids replay.
#[cfg(feature = "rayon")]
#[test]
fn parallel_passes_do_what_the_others_do_with_any_number_of_workers() {
    use rayon::prelude::*;
    for workers in [1, 2, 3, 8, 200] {
        let workers = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
        for (mut pool, live) in pools() {
            let mut twin = pool.clone();
            let keep = |_, number: &mut usize| {
                *number += 1;
                number.is_multiple_of(3)
            };
            workers.install(|| {
                let read: Vec<_> = pool.par_iter().map(|(id, number)| (id, *number)).collect();
                let lent: Vec<_> = pool.par_iter_mut().map(|(id, number)| (id, *number)).collect();
                assert!(read == live && lent == live);
                pool.par_retain(keep);
            });
            twin.retain(keep);
            assert_eq!(fill(&mut pool, live.len() + 1), fill(&mut twin, live.len() + 1));
            assert!(pool.iter().eq(twin.iter()));
        }
    }
}

/// Each waits for the other, so this ends only if two workers get one each.
#[cfg(feature = "rayon")]
#[test]
fn two_neighbours_that_survive_a_burst_go_to_two_workers() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    let (mut pool, arrived) = (numbers(), AtomicUsize::new(0));
    fill(&mut pool, 10_000);
    pool.retain(|id, _| id.index() < 2);
    rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap().install(|| {
        pool.par_retain(|_, _| {
            arrived.fetch_add(1, SeqCst);
            crate::common::wait_until(|| arrived.load(SeqCst) == 2);
            false
        });
    });
    assert!(pool.is_empty());
}
