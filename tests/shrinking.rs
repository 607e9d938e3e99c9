//! Freeing the slots of released handles, beside all else that uses them.

mod common;

use common::*;
use magpool::{Handle, OwnedPooled, Pool, Pooled, RefMut};
use std::collections::BTreeMap;
use std::mem::forget;
use std::sync::Mutex;
use std::thread;

fn stocked(census: &Census, count: usize) -> (Pool<Object>, Vec<Handle<Object>>) {
    let pool = census.builder().build();
    let handles = (0..count).map(|_| Pooled::into_handle(pool.take())).collect();
    (pool, handles)
}

#[test]
fn an_object_that_was_released_under_a_forgotten_borrow_is_in_no_pass() {
    let (mut pool, all) = stocked(&Census::default(), 1);
    forget(pool.get(all[0]));
    pool.release(all[0]).unwrap();
    assert_eq!(pool.handles().count(), 0);
    pool.shrink_to_fit();
    let new = Pooled::into_handle(pool.take());
    assert_eq!(pool.get(new).unwrap().id, 1);
    assert!(!pool.contains(all[0]));
    // Its object has leaked, which a leak check would report if the pool were out of reach.
    static LEAKED: Mutex<Option<Pool<Object>>> = Mutex::new(None);
    *LEAKED.lock().unwrap() = Some(pool);
}

#[test]
fn owned_guards_return_and_die_beside_passes_and_shrinks() {
    let census = Census::default();
    let mut pool = census.builder().max_idle(500).build();
    for _ in 0..10 {
        let all: Vec<_> = (0..4000).map(|_| Pooled::into_handle(pool.take())).collect();
        let own = |&handle| Pooled::into_owned(RefMut::into_pooled(pool.get_mut(handle).unwrap()));
        let guards: Vec<_> = all[1000..].iter().map(own).collect();
        let returner = thread::spawn(|| {
            for mut guard in guards {
                guard.work();
                if guard.id % 3 == 0 {
                    OwnedPooled::detach(guard);
                }
            }
        });
        for left in (1..=10).rev().map(|tenths| tenths * 100) {
            let mut met = 0;
            let missed = pool.for_each(|object| {
                met += 1;
                assert!(!object.dirty);
                if met <= 100 {
                    assert!(RefMut::release(object));
                }
            });
            assert_eq!((met, missed.len()), (left, 0));
            pool.shrink_to_fit();
        }
        returner.join().unwrap();
    }
    drop(pool);
    assert_eq!(census.alive(), 0);
}

/// Every way to make, end and find a handle, against a map.
#[test]
fn random_operations_agree_with_a_map() {
    for seed in 0..20 {
        let (mut rng, census) = (fastrand::Rng::with_seed(seed), Census::default());
        let mut pool = census.builder().max_idle(rng.usize(..2000)).build();
        let (mut model, mut issued) = (BTreeMap::new(), std::collections::BTreeSet::new());
        let mut guards = Vec::new();
        for _ in 0..100 {
            let (count, kept_in_8) = (rng.usize(..500), rng.u8(..8));
            let doomed: Vec<_> =
                model.keys().copied().filter(|_| rng.u8(..8) >= kept_in_8).collect();
            let release_if_doomed = |object| {
                if doomed.binary_search(&RefMut::handle(&object)).is_ok() {
                    assert!(RefMut::release(object));
                }
            };
            let step = rng.u8(..11);
            match step {
                0 => doomed.iter().for_each(|&handle| pool.release(handle).unwrap()),
                1 | 2 => assert_eq!(pool.for_each(release_if_doomed), []),
                3 => guards.extend(doomed.iter().map(|&handle| {
                    Pooled::into_owned(RefMut::into_pooled(pool.get_mut(handle).unwrap()))
                })),
                4 => guards.drain(..).step_by(2).for_each(OwnedPooled::discard),
                5 => _ = pool.trim(count),
                6 => pool.shrink_to_fit(),
                _ => {
                    let issue = |_| {
                        let object = pool.take();
                        (object.id, Pooled::into_handle(object))
                    };
                    let make = || (0..count).map(issue).collect::<Vec<_>>();
                    for (id, handle) in if step == 7 { on_dead_thread(make) } else { make() } {
                        assert!(issued.insert(handle), "seed {seed} gave a handle twice");
                        model.insert(handle, id);
                    }
                }
            }
            if step <= 3 {
                doomed.iter().for_each(|handle| _ = model.remove(handle));
            }
            assert!(pool.handles().eq(model.keys().copied()), "seed {seed}");
            assert!(model.iter().all(|(&handle, &id)| pool.get(handle).unwrap().id == id));
        }
        assert!(issued.iter().all(|handle| pool.contains(*handle) == model.contains_key(handle)));
        drop((pool, guards));
        assert_eq!(census.alive(), 0);
    }
}
