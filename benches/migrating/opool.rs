use magpool::{OwnedPooled, Pool, PoolBuilder, Pooled};
use std::sync::Arc;

/// Each object is the count of its resets. One above 99 is not kept.
struct Resets;

impl opool::PoolAllocator<u32> for Resets {
    fn allocate(&self) -> u32 {
        0
    }

    fn reset(&self, resets: &mut u32) {
        *resets += 1;
    }

    fn is_valid(&self, resets: &u32) -> bool {
        *resets < 100
    }
}

fn builder(n: usize) -> PoolBuilder<u32> {
    Pool::builder(|| 0, |resets| *resets += 1).max_idle(n).lazy_reset().keep_if(|n| *n < 100)
}

#[test]
fn the_size_caps_only_idle_objects() {
    let (theirs, ours) = (opool::Pool::new(2, Resets), builder(2).build());
    assert!(theirs.try_get().is_none() && ours.take_idle().is_none());
    drop([(); 3].map(|()| (theirs.get(), ours.take())));
    assert_eq!((theirs.len(), ours.stats().idle), (2, 2));
}

#[test]
fn a_reuse_resets_and_a_return_tests() {
    let (theirs, ours) = (opool::Pool::new(1, Resets), builder(1).build());
    assert_eq!((*theirs.get(), *ours.take()), (0, 0));
    assert_eq!(ours.retain(|resets| *resets == 0), 0);
    assert_eq!((*theirs.try_get().unwrap(), *ours.take_idle().unwrap()), (1, 1));
    (*theirs.get(), *ours.take()) = (100, 100);
    assert_eq!((theirs.len(), ours.stats().idle), (0, 0));
}

#[test]
fn only_opool_resets_a_prefilled_object() {
    let (theirs, ours) = (opool::Pool::new_prefilled(2, Resets), builder(2).prewarm(2).build());
    assert_eq!((theirs.len(), ours.stats().idle), (2, 2));
    assert_eq!((theirs.get().into_inner(), Pooled::detach(ours.take())), (1, 0));
    assert_eq!((theirs.len(), ours.stats().idle), (1, 1));
}

#[test]
fn opool_reuses_the_longest_idle_and_magpool_the_last_returned() {
    let (theirs, ours) = (opool::Pool::new(2, Resets), builder(2).build());
    let held = [10, 20].map(|mark| (mark, theirs.get(), ours.take()));
    held.into_iter().for_each(|(mark, mut a, mut b)| (*a, *b) = (mark, mark));
    assert_eq!((*theirs.get(), *ours.take()), (11, 21));
}

#[test]
fn only_opools_owned_guard_keeps_the_pool_alive() {
    let (theirs, ours) = (opool::Pool::new(1, Resets).to_rc(), Arc::new(builder(1).build()));
    let (their_pool, our_pool) = (Arc::downgrade(&theirs), Arc::downgrade(&ours));
    let (a, b) = (theirs.get_rc(), ours.take_owned());
    drop(ours);
    assert_eq!((their_pool.strong_count(), our_pool.strong_count()), (1, 0));
    assert_eq!((a.into_inner(), OwnedPooled::detach(b)), (0, 0));
}
