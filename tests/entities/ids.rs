//! Spawning, finding and releasing.

use crate::common::Census;
use crate::{fill, numbers, panic_message};
use magpool::{EntityId, EntityPool, TakeError};
use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

#[test]
fn an_id_is_a_small_plain_value_whatever_it_stands_for() {
    fn plain<I: Copy + Ord + std::hash::Hash + Send + Sync>() {}
    plain::<EntityId<Rc<Cell<f32>>>>();
    assert_eq!(size_of::<Option<EntityId<String>>>(), 8);

    let (id, hasher) = (fill(&mut numbers(), 4)[3], RandomState::new());
    assert_eq!(hasher.hash_one(id), hasher.hash_one(id.to_u64()));
    assert_eq!((id.index(), format!("{id:?}").as_str()), (3, "EntityId(3v1)"));
}

#[test]
fn objects_need_not_be_shared_or_have_a_size() {
    let mut local = EntityPool::new(|| Rc::new(Cell::new(0)), |cell| cell.set(0));
    let (id, _) = local.spawn().unwrap();
    local[id].set(5);
    assert_eq!(local[id].get(), 5);

    let mut tags = EntityPool::new(|| (), |()| ());
    let [first, second] = [(); 2].map(|()| tags.spawn().unwrap().0);
    assert!(tags.get_disjoint_mut([first, second]).is_some() && tags.release(first));
    assert_eq!(tags.iter().collect::<Vec<_>>(), [(second, &())]);
}

#[test]
fn a_release_resets_the_object_where_it_lies() {
    let mut pool = EntityPool::<Vec<u8>>::default();
    let (first, object) = pool.spawn().unwrap();
    object.push(1);
    let places = (std::ptr::from_ref(object), object.as_ptr());
    assert_eq!([pool.release(first), pool.release(first)], [true, false]);
    assert_eq!(format!("{pool:?}"), "EntityPool { len: 0, idle: 1 }");

    let (second, object) = pool.spawn().unwrap();
    assert_eq!((object.len(), (std::ptr::from_ref(object), object.as_ptr())), (0, places));
    assert!(pool.get(first).is_none() && pool.get_mut(first).is_none() && !pool.release(first));
    assert!(pool.contains(second) && !pool.is_empty());
}

// Promise: A released id stays stale.
#[test]
fn any_number_but_a_live_id_finds_nothing() {
    let mut pool = numbers();
    let ids = fill(&mut pool, 3);
    pool.release(ids[1]);
    pool.prewarm(5);
    let halves = (0..10).chain(u32::MAX - 3..=u32::MAX).map(u64::from);
    let all = halves.clone().flat_map(|high| halves.clone().map(move |low| high << 32 | low));
    let (live, others): (Vec<_>, Vec<_>) =
        all.map(EntityId::from_u64).partition(|&id| pool.contains(id));
    assert_eq!(live, [ids[0], ids[2]]);
    for id in others {
        assert!(pool.get_mut(id).is_none() && pool.get_disjoint_mut([id]).is_none());
        assert!(!pool.release(id) && id.to_u64() != 0 && EntityId::from_u64(id.to_u64()) == id);
    }
}

#[test]
fn indexing_with_a_stale_id_names_it() {
    let mut pool = numbers();
    let id = fill(&mut pool, 1)[0];
    pool.clear();
    let expected = "EntityId(0v1) has been released, or is not from this pool";
    assert_eq!([panic_message(|| pool[id]), panic_message(|| pool[id] = 1)], [expected; 2]);
}

#[test]
fn several_objects_are_lent_only_for_live_ids_that_differ() {
    let mut pool = numbers();
    let ids = fill(&mut pool, 4);
    pool.release(ids[3]);
    let reused = pool.spawn().unwrap().0;
    assert_eq!(pool.get_disjoint_mut([ids[2], ids[0], reused]), Some([&mut 3, &mut 1, &mut 0]));
    assert!(pool.get_disjoint_mut([]).is_some());
    for last in [ids[0], ids[1], ids[3]] {
        assert!(pool.get_disjoint_mut([ids[0], ids[1], last]).is_none());
    }
}

// Promise: A spawn fails only if `max_size` entities are live.
#[test]
fn the_cap_counts_idle_objects_and_refuses_no_spawn_early() {
    let census = Census::default();
    let factory = census.clone();
    let mut pool = EntityPool::new(move || factory.object(), |it| it.clean()).max_size(100);
    assert_eq!([pool.prewarm(30), pool.prewarm(10), pool.prewarm(usize::MAX)], [30, 0, 70]);
    for keep in [100, 40, 0] {
        assert_eq!(pool.trim(keep), 100 - keep);
        (0..100).for_each(|_| pool.spawn().unwrap().1.work());
        assert_eq!((pool.spawn().err(), pool.prewarm(1)), (Some(TakeError::Exhausted), 0));
        pool.clear();
    }
    let stats = pool.stats();
    assert_eq!((stats.size, stats.idle, stats.created, stats.destroyed), (100, 100, 260, 160));
    assert_eq!((census.peak(), pool.max_size(7).stats().size), (100, 7));
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_cap_that_cannot_hold_is_named() {
    let mut pool = numbers();
    fill(&mut pool, 3);
    assert!(panic_message(|| numbers().max_size(0)).contains("max_size(0)"));
    assert!(panic_message(|| pool.max_size(2)).contains("len(3) is above max_size(2)"));
}

// Promise: A released id stays stale.
#[test]
fn a_shrink_keeps_stale_ids_stale_and_packs_the_next_entities() {
    let mut pool = numbers();
    let mut issued = Vec::new();
    for survivor in [2500, 70, 0] {
        let burst = fill(&mut pool, 3000);
        assert!(burst.iter().enumerate().all(|(index, id)| id.index() == index));
        assert!(issued.iter().all(|&id| !pool.contains(id)));
        pool.retain(|id, _| id == burst[survivor]);
        pool.trim(100);
        pool.shrink_to_fit();
        assert_eq!((pool[burst[survivor]], pool.stats().idle), (survivor + 1, 100));
        pool.clear();
        pool.shrink_to_fit();
        issued.extend(burst);
    }
}
