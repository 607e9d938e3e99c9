//! Handles and passes.

mod common;

use common::*;
use magpool::{Handle, HandleError::*, OwnedPooled, Pool, Pooled, Ref, RefMut};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

fn handles(pool: &Pool<Object>, count: usize) -> Vec<Handle<Object>> {
    (0..count).map(|_| Pooled::into_handle(pool.take())).collect()
}

#[test]
fn a_handle_is_a_small_plain_value_whatever_it_points_to() {
    fn plain<H: Copy + Ord + std::hash::Hash + Send + Sync + std::fmt::Debug>() {}
    plain::<Handle<std::rc::Rc<std::cell::Cell<f32>>>>();
    assert_eq!(size_of::<Option<Handle<String>>>(), 16);
}

#[test]
fn borrows_exclude_as_references_do() {
    let pool = Census::default().builder().build();
    let handle = handles(&pool, 1)[0];
    let readers = [pool.get(handle).unwrap(), pool.get(handle).unwrap()];
    assert_eq!((pool.get_mut(handle).unwrap_err(), Ref::handle(&readers[0])), (Busy, handle));
    drop(readers);
    let writer = pool.get_mut(handle).unwrap();
    assert_eq!((pool.get(handle).unwrap_err(), pool.get_mut(handle).unwrap_err()), (Busy, Busy));
    assert!(pool.contains(RefMut::handle(&writer)));
}

#[test]
fn a_borrowed_object_returns_after_its_last_borrow() {
    let pool = Census::default().builder().build();
    let handle = handles(&pool, 1)[0];
    pool.get_mut(handle).unwrap().work();
    let [first, last] = [pool.get(handle).unwrap(), pool.get(handle).unwrap()];
    pool.release(handle).unwrap();
    assert_eq!((pool.contains(handle), pool.release(handle)), (false, Err(Stale)));
    drop(first);
    assert!(last.dirty && pool.take_idle().is_none());
    drop(last);
    assert!(!pool.take_idle().unwrap().dirty);
}

#[test]
fn an_object_can_retire_itself_or_become_a_guard() {
    let pool = Census::default().builder().build();
    let [retired, kept, raced] = handles(&pool, 3)[..] else { unreachable!() };
    assert!(RefMut::release(pool.get_mut(retired).unwrap()));
    pool.get_mut(kept).unwrap().work();
    let guard = RefMut::into_pooled(pool.get_mut(kept).unwrap());
    let writer = pool.get_mut(raced).unwrap();
    pool.release(raced).unwrap();
    assert!(!RefMut::release(writer));
    assert!(guard.dirty);
    assert_eq!((pool.handles().count(), pool.stats().idle, pool.stats().in_use), (0, 2, 1));
}

// Promise: A released handle stays stale for ever.
#[test]
fn a_released_handle_stays_dead_through_reuse_and_trim() {
    let pool = Census::default().builder().build();
    let mut dead = Vec::new();
    for round in 0..20 {
        let live = handles(&pool, 50);
        assert!(dead.iter().all(|&handle| pool.release(handle) == Err(Stale)));
        assert_eq!(pool.release_all(), 50);
        dead.extend(live);
        if round % 2 == 0 {
            pool.trim(0);
        }
    }
    // The slots of destroyed objects were reused, though their handles were not.
    let slots: BTreeSet<_> = dead.iter().map(|handle| (handle.to_bits() >> 32) as u32).collect();
    assert_eq!(slots.len(), 50);
}

#[test]
fn forged_and_foreign_handles_change_nothing() {
    let census = Census::default();
    let (pool, other, unused) =
        (census.builder().build(), census.builder().build(), census.builder().build());
    let (ours, theirs) = (handles(&pool, 1)[0], handles(&other, 1)[0]);
    assert_eq!(Handle::from_bits(ours.to_bits()), ours);
    assert_eq!([pool.release(theirs), unused.release(ours)], [Err(WrongPool); 2]);

    let flipped = (0..128).map(|bit| ours.to_bits() ^ 1 << bit);
    for forged in flipped.chain([0, u128::MAX, ours.to_bits() >> 64 << 64]).map(Handle::from_bits) {
        assert!(
            pool.get(forged).is_err()
                && pool.get_mut(forged).is_err()
                && pool.release(forged).is_err()
        );
    }
    assert!(pool.contains(ours) && other.contains(theirs));
}

#[test]
fn a_pass_meets_each_unborrowed_object_once() {
    let pool = Census::default().builder().build();
    let all = handles(&pool, 1000);
    assert_eq!(pool.handles().collect::<BTreeSet<_>>(), all.iter().copied().collect());
    let borrowed = pool.get(all[7]).unwrap();
    let mut met = 0;
    let missed = pool.for_each(|mut object| {
        object.work();
        met += 1;
        if object.id == 0 {
            pool.release(all[999]).unwrap();
        }
    });
    assert_eq!((met, borrowed.dirty, missed), (998, false, vec![all[7]]));
    assert_eq!((pool.release_all(), pool.stats().in_use), (999, 1));
}

// Promise: A pass reaches or reports each handle that is live throughout it.
#[test]
fn a_pass_tries_again_at_its_end_and_reports_only_what_is_still_live_and_borrowed() {
    let pool = Census::default().builder().build();
    let all = handles(&pool, 4);
    let mut borrows: Vec<_> = all[..3].iter().map(|&handle| pool.get(handle).unwrap()).collect();
    let mut met = Vec::new();
    let missed = pool.for_each(|object| {
        met.push(object.id);
        borrows.truncate(2);
        let _ = pool.release(all[1]);
    });
    assert_eq!((met, missed), (vec![3, 2], vec![all[0]]));
}

#[test]
fn a_panic_in_a_pass_or_a_hook_loses_no_handle() {
    let census = Census::default();
    let pool = census.builder().on_return(|_| boom()).build();
    let all = handles(&pool, 10);
    assert!(booms(|| pool.for_each(|_| boom())));
    assert!(all.iter().all(|&handle| pool.get_mut(handle).is_ok()));
    assert!(booms(|| pool.release_all()));
    assert_eq!((pool.handles().count(), census.alive()), (0, 0));
}

#[test]
fn closing_and_dropping_destroy_handle_held_objects() {
    let census = Census::default();
    let pool = census.builder().build();
    let late = pool.take();
    let borrowed = pool.get(handles(&pool, 100)[0]).unwrap();
    pool.close();
    assert_eq!(census.alive(), 2);
    drop(borrowed);
    let _ = Pooled::into_handle(late);
    drop(pool);
    assert_eq!(census.alive(), 0);
}

// Promise: A released handle stays stale for ever.
#[test]
fn of_racing_releases_one_wins() {
    let pool = Census::default().builder().build();
    let (all, wins) = (handles(&pool, 50_000), AtomicUsize::new(0));
    thread::scope(|scope| {
        scope.spawn(|| {
            let writers = all.iter().filter_map(|&handle| pool.get_mut(handle).ok());
            wins.fetch_add(writers.map(RefMut::release).filter(|&won| won).count(), SeqCst);
        });
        for _ in 0..3 {
            scope.spawn(|| {
                for &handle in &all {
                    let _borrow = pool.get(handle);
                    wins.fetch_add(usize::from(pool.release(handle).is_ok()), SeqCst);
                }
            });
        }
    });
    assert_eq!((wins.into_inner(), pool.stats().idle), (50_000, 50_000));
}

#[test]
fn a_u64_stands_for_its_handle_and_any_other_for_none() {
    let (pool, unused) = (Census::default().builder().build(), Census::default().builder().build());
    let all = handles(&pool, 300);
    assert!(all.iter().all(|&handle| pool.handle_from_u64(handle.to_u64()) == handle));
    let issued: BTreeSet<_> = all.iter().map(|handle| handle.to_u64()).collect();
    assert!(issued.len() == 300 && !issued.contains(&0));

    let edges = [0, 1, 2, 63, 64, 511, 512, u32::MAX / 2, u32::MAX - 64, u32::MAX - 1, u32::MAX];
    let edges = edges.map(u64::from);
    let mut rng = fastrand::Rng::with_seed(1);
    let numbers = edges.into_iter().flat_map(|high| edges.map(|low| high << 32 | low));
    for number in numbers.chain((0..1000).map(|_| rng.u64(..))).filter(|n| !issued.contains(n)) {
        let forged = pool.handle_from_u64(number);
        assert_eq!((pool.get(forged).err(), pool.release(forged)), (Some(Stale), Err(Stale)));
        assert!(forged.to_u64() != 0 && !pool.contains(pool.handle_from_u64(forged.to_u64())));
        assert_eq!(unused.release(unused.handle_from_u64(number)), Err(Stale));
    }
    assert_eq!(pool.handles().count(), 300);
}

#[test]
fn a_shrink_keeps_live_handles_live_and_stale_ones_stale() {
    let mut pool = Census::default().builder().build();
    pool.shrink_to_fit();
    let (mut live, mut dead) = (Vec::new(), Vec::new());
    for round in 0..8 {
        for (at, handle) in handles(&pool, 3000).into_iter().enumerate() {
            if at % 701 == round { &mut live } else { &mut dead }.push(handle);
        }
        assert_eq!(dead.iter().filter(|&&handle| pool.release(handle).is_ok()).count(), 2995);
        if round % 2 == 0 {
            pool.trim(1000);
        }
        let before = pool.stats();
        pool.shrink_to_fit();
        assert_eq!(pool.stats(), before);
        assert_eq!(pool.handles().collect::<BTreeSet<_>>(), live.iter().copied().collect());
    }
    assert_eq!(dead.iter().chain(&live).collect::<BTreeSet<_>>().len(), 8 * 3000);
}

/// Their old slots have gone to other objects by the time that they need or free one.
#[test]
fn objects_that_were_out_during_a_shrink_get_slots_of_their_own() {
    for page_stays in [false, true] {
        let mut pool = Census::default().builder().build();
        let mut live = handles(&pool, usize::from(page_stays));
        handles(&pool, 2).into_iter().for_each(|handle| pool.release(handle).unwrap());
        let [discarded, returned] = [pool.take_owned(), pool.take_owned()];
        pool.shrink_to_fit();
        let first = handles(&pool, 2);
        first.iter().for_each(|&handle| pool.release(handle).unwrap());
        let idle = [pool.take(), pool.take()];
        OwnedPooled::discard(discarded);
        drop(returned);
        live.extend(handles(&pool, 3));
        live.extend(idle.map(Pooled::into_handle));
        let objects: BTreeSet<_> = live.iter().map(|&h| pool.get(h).unwrap().id).collect();
        assert_eq!(objects.len(), live.len());
        assert!(!first.iter().any(|&handle| pool.contains(handle)));
    }
}

#[test]
fn a_pass_that_makes_handles_ends() {
    let pool = Census::default().builder().build();
    let first = handles(&pool, 100);
    let mut met = BTreeSet::new();
    let _ = pool.for_each(|object| {
        assert!(met.insert(RefMut::handle(&object)) && met.len() < 1000);
        handles(&pool, 2);
    });
    assert!(first.iter().all(|handle| met.contains(handle)));
}

/// Each thread's page keeps emptying, while other threads' passes look for empty ones to skip.
#[test]
fn a_pass_meets_its_threads_new_handle_whatever_other_passes_do() {
    let pool = Census::default().builder().build();
    on_threads(8, |_| {
        for _ in 0..5000 {
            let handle = handles(&pool, 1)[0];
            assert_eq!(pool.handles().filter(|&met| met == handle).count(), 1);
            pool.release(handle).unwrap();
        }
    });
}

#[test]
fn a_closed_pool_gives_out_no_live_handle() {
    let census = Census::default();
    let pool = census.builder().build();
    // One object has had a slot, and the other has not.
    pool.release(Pooled::into_handle(pool.take())).unwrap();
    let held = [pool.take(), pool.take()];
    pool.close();
    for handle in held.map(Pooled::into_handle) {
        assert_eq!((pool.contains(handle), pool.release(handle)), (false, Err(Stale)));
    }
    assert_eq!((census.alive(), pool.wait_drained(std::time::Duration::ZERO)), (0, true));
}

#[test]
fn a_handle_hashes_as_its_number_does() {
    use std::hash::{BuildHasher, RandomState};
    let (pool, hasher) = (Pool::<String>::default(), RandomState::new());
    let handle = Pooled::into_handle(pool.take());
    assert_eq!(hasher.hash_one(handle), hasher.hash_one(handle.to_u64()));
}
