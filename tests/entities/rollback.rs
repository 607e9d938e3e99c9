//! Clones, snapshots and rollbacks.

use crate::{fill, numbers};
use magpool::{EntityPool, TakeError};

#[test]
fn a_rollback_brings_back_the_ids_and_issues_the_later_ones_again() {
    let mut pool = numbers();
    let old = fill(&mut pool, 200);
    pool.retain(|id, _| id.index() % 5 != 0);
    let saved = pool.clone();

    let play = |pool: &mut EntityPool<usize>| {
        pool.retain(|id, _| id.index() % 2 == 0 && id.index() < 100);
        pool.shrink_to_fit();
        fill(pool, 500)
    };
    let new = play(&mut pool);
    pool.clone_from(&saved);
    assert!(pool.iter().eq(saved.iter()) && new.iter().all(|&id| !pool.contains(id)));
    assert!(old.iter().all(|&id| pool.contains(id) == (id.index() % 5 != 0)));

    let created = pool.stats().created;
    assert_eq!((play(&mut pool), pool.stats().created), (new, created));
}

#[test]
fn a_copy_uses_idle_objects_before_it_makes_any() {
    let mut source = numbers();
    fill(&mut source, 1000);
    let mut copy = source.clone();
    copy.retain(|id, _| id.index() < 100);
    copy.trim(0);
    source.retain(|id, _| id.index() >= 900);

    let created = copy.stats().created;
    copy.clone_from(&source);
    assert!(copy.iter().eq(source.iter()));
    assert_eq!((copy.stats().size, copy.stats().created), (100, created));
}

#[test]
fn a_copy_keeps_no_more_idle_objects_than_its_new_cap_allows() {
    let mut copy = numbers();
    let source = copy.clone().max_size(3);
    fill(&mut copy, 10);
    copy.clone_from(&source);
    assert_eq!((copy.len(), copy.stats().idle), (0, 3));
}

#[test]
fn a_copy_takes_on_the_factory_reset_and_cap_of_its_source() {
    let mut source = numbers().max_size(3);
    fill(&mut source, 1);
    let mut copy = EntityPool::new(|| 7, |number| *number = 7);
    (0..10).for_each(|_| _ = copy.spawn());
    copy.clear();

    copy.clone_from(&source);
    assert_eq!((copy.stats().size, copy.stats().created), (1, 10));
    assert_eq!(fill(&mut copy, 2), fill(&mut source, 2));
    assert_eq!(copy.spawn().err(), Some(TakeError::Exhausted));
}
