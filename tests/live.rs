//! The exclusive view.

mod common;

use common::*;
use magpool::{Handle, OwnedPooled, Pool, Pooled, RefMut, TakeError};
use std::collections::BTreeMap;
use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

fn stocked(census: &Census, count: usize) -> (Pool<Object>, Vec<Handle<Object>>) {
    let pool = census.builder().build();
    let handles = (0..count).map(|_| Pooled::into_handle(pool.take())).collect();
    (pool, handles)
}

#[test]
fn a_view_has_the_objects_with_handles_and_no_others() {
    let census = Census::default();
    let ((mut pool, all), (mut unused, _)) = (stocked(&census, 3), stocked(&census, 0));
    let foreign = stocked(&census, 1).1[0];
    let _guard = pool.take_owned();
    pool.release(all[1]).unwrap();

    let mut live = pool.live_mut();
    live.get_mut(all[2]).unwrap().work();
    assert!(live.get(all[1]).is_none() && live.get_mut(foreign).is_none());
    let met: Vec<_> = live.iter().map(|(handle, object)| (handle, object.dirty)).collect();
    assert_eq!(met, [(all[0], false), (all[2], true)]);
    assert_eq!((format!("{live:?}").as_str(), live.is_empty()), ("LiveMut { len: 2 }", false));

    let mut none = unused.live_mut();
    assert!(none.is_empty() && none.get(all[0]).is_none() && none.chunks(4).next().is_none());
}

#[test]
fn retain_releases_as_release_does() {
    let census = Census::default();
    let mut pool = census.builder().max_size(10).keep_if(|object| object.id != 0).build();
    let all: Vec<_> = (0..10).map(|_| Pooled::into_handle(pool.take())).collect();
    pool.live_mut().retain(|_, object| (object.work(), object.id >= 4).1);
    assert_eq!(pool.handles().collect::<Vec<_>>(), all[4..]);
    assert_eq!((pool.stats().idle, census.alive()), (3, 9));
    assert!(!pool.take().dirty);
}

#[test]
fn spawn_and_release_run_the_hooks_of_a_take_and_a_return() {
    let log = Log::default();
    let [taken, returned, checked] = [(); 3].map(|()| log.clone());
    let mut pool = (Census::default().builder())
        .on_take(move |object| taken.push(format!("take{}", object.id)))
        .on_return(move |object| returned.push(format!("return{}", object.id)))
        .validate(move |object| {
            checked.push(format!("check{}", object.id));
            object.id != 1
        })
        .build();
    let [first, second] = [(); 2].map(|()| {
        let (handle, object) = pool.spawn().unwrap();
        object.work();
        handle
    });
    let foreign = stocked(&Census::default(), 1).1[0];
    let released = [foreign, first, first, second].map(|handle| pool.live_mut().release(handle));
    assert_eq!(released, [false, true, false, true]);

    let (again, object) = pool.spawn().unwrap();
    assert!(!object.dirty && again != first && !pool.contains(first));
    assert_eq!(log.take(), "take0 take1 return0 return1 check1 check0 take0");
}

#[test]
fn spawn_fails_at_once_where_a_take_would_wait_or_fail() {
    let mut pool = Census::default().builder().max_size(300).build();
    let guard = pool.take_owned();
    (0..299).for_each(|_| _ = pool.spawn().unwrap());
    assert_eq!(pool.spawn().unwrap_err(), TakeError::Exhausted);
    with_parked_thread(|| drop(guard), || assert_eq!(pool.spawn().unwrap().1.id, 0));
    pool.close();
    assert_eq!(pool.spawn().unwrap_err(), TakeError::Closed);

    let mut failing = Pool::fallible_builder(|| Err::<u8, _>("no"), |_| ()).try_build().unwrap();
    assert_eq!((failing.spawn().unwrap_err(), failing.stats().size), (TakeError::Create("no"), 0));
}

#[test]
fn what_a_view_has_released_is_in_reach_of_takes_caps_trims_and_the_drop() {
    let census = Census::default();
    let used = |builder: magpool::PoolBuilder<Object>| {
        let mut pool = builder.build();
        for _ in 0..WARM / 10 {
            (0..10).for_each(|_| _ = pool.spawn().unwrap());
            pool.live_mut().retain(|_, _| false);
        }
        pool
    };
    let capped = used(census.builder().max_size(10));
    on_dead_thread(|| drop([(); 10].map(|()| capped.try_take().unwrap())));
    assert_eq!((census.created(), used(census.builder()).trim(0)), (10, 10));

    let roomless = used(census.builder().max_idle(4));
    burst(&roomless, 9);
    assert_eq!(roomless.stats().idle, 4);
    let timed = used(census.builder().idle_timeout(SECOND / 100));
    wait_until(|| timed.stats().size == 0);
    drop((capped, roomless, used(census.builder())));
    assert_eq!(census.alive(), 0);
}

#[test]
fn several_objects_are_lent_only_for_live_handles_that_differ() {
    let (mut pool, all) = stocked(&Census::default(), 4);
    let (foreign, mut live) = (stocked(&Census::default(), 1).1[0], pool.live_mut());
    assert!(live.release(all[3]));
    let ids = live.get_disjoint_mut([all[2], all[0], all[1]]).unwrap().map(|object| object.id);
    assert_eq!((ids, live.get_disjoint_mut([]).is_some()), ([2, 0, 1], true));
    for last in [all[0], all[1], all[3], foreign] {
        assert!(live.get_disjoint_mut([all[0], all[1], last]).is_none());
    }

    let mut units = Pool::new(|| (), |()| ());
    let pair = [(); 2].map(|()| units.spawn().unwrap().0);
    assert!(units.live_mut().get_disjoint_mut(pair).is_some());
}

#[cfg(feature = "rayon")]
#[test]
fn a_panic_in_par_retain_releases_what_was_refused_and_nothing_later() {
    let (mut pool, all) = stocked(&Census::default(), 1000);
    let refused = Mutex::new(Vec::new());
    let keep = |handle, object: &mut Object| {
        (object.id == 700).then(|| boom());
        refused.lock().unwrap().push(handle);
        false
    };
    assert!(booms(|| pool.live_mut().par_retain(keep)));
    let refused = refused.into_inner().unwrap();
    assert!(all.iter().all(|handle| pool.contains(*handle) != refused.contains(handle)));
    refused.iter().for_each(|_| _ = pool.spawn().unwrap());
    pool.live_mut().par_retain(|_, _| true);
    assert_eq!((pool.live_mut().len(), pool.stats().size), (1000, 1000));
}

#[test]
fn a_view_meets_objects_whose_borrows_were_forgotten() {
    let census = Census::default();
    let (mut pool, all) = stocked(&census, 2);
    forget((pool.get(all[0]), pool.get(all[0]), pool.get_mut(all[1])));
    pool.shrink_to_fit();
    let mut live = pool.live_mut();
    assert!(live.get_mut(all[0]).is_some() && live.get(all[1]).is_some());
    assert_eq!(live.iter_mut().map(|(_, object)| object.work()).count(), 2);
    live.retain(|_, _| false);

    let again = [(); 2].map(|()| Pooled::into_handle(pool.take()));
    again.iter().for_each(|&handle| pool.get_mut(handle).unwrap().work());
    drop(pool);
    assert_eq!((census.created(), census.alive()), (2, 0));
}

#[test]
fn an_object_that_was_released_under_a_forgotten_borrow_is_in_no_view() {
    let (mut pool, all) = stocked(&Census::default(), 1);
    forget(pool.get(all[0]));
    pool.release(all[0]).unwrap();
    assert!(pool.live_mut().is_empty());
    pool.shrink_to_fit();
    let new = Pooled::into_handle(pool.take());
    assert_eq!(pool.live_mut().get(new).map(|object| object.id), Some(1));
    assert!(!pool.contains(all[0]));
    // Its object has leaked, which a leak check would report if the pool were out of reach.
    static LEAKED: Mutex<Option<Pool<Object>>> = Mutex::new(None);
    *LEAKED.lock().unwrap() = Some(pool);
}

#[test]
fn a_panic_in_retain_loses_no_object() {
    let census = Census::default();
    let mut pool = census.builder().keep_if(|object| object.id != 5 || boom()).build();
    (0..10).for_each(|_| _ = Pooled::into_handle(pool.take()));
    assert!(booms(|| pool.live_mut().retain(|_, object| object.id == 2 && boom())));
    assert_eq!((pool.live_mut().len(), pool.stats().idle), (8, 2));
    assert!(booms(|| pool.live_mut().retain(|_, _| false)));
    assert_eq!((pool.live_mut().len(), pool.stats().idle, census.alive()), (0, 9, 9));
}

#[test]
fn parts_are_disjoint_even_and_complete() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (count, kept_in) in
        [(1, 1), (5, 1), (64, 1), (65, 1), (1000, 2), (900, 30), (10_000, 1), (10_000, 9)]
    {
        let (mut pool, _) = stocked(&Census::default(), count);
        let mut live = pool.live_mut();
        live.retain(|_, _| rng.usize(..kept_in) == 0);
        let all: Vec<_> = live.iter().map(|(handle, _)| handle).collect();
        for wanted in [1, 2, 3, 7, 64, 500, usize::MAX] {
            let parts: Vec<Vec<_>> =
                live.chunks(wanted).map(|part| part.iter().map(|(h, _)| h).collect()).collect();
            assert_eq!((parts.len(), parts.concat()), (wanted.min(all.len()), all.clone()));
            let share = all.len() / parts.len();
            let slack = if count / parts.len() < 1000 { 1 } else { share / 4 };
            assert!(
                parts.iter().all(|part| !part.is_empty() && part.len().abs_diff(share) <= slack)
            );
        }
    }
}

#[test]
fn no_parts_is_an_error() {
    let (mut pool, _) = stocked(&Census::default(), 1);
    let panic = catch_unwind(AssertUnwindSafe(|| pool.live_mut().chunks(0).count())).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"chunks needs at least one part"));
}

#[test]
fn parts_release_on_their_own_threads_while_more_are_cut() {
    let (mut pool, _) = stocked(&Census::default(), 20_000);
    let mut live = pool.live_mut();
    thread::scope(|scope| {
        for mut part in live.chunks(200) {
            scope.spawn(move || part.retain(|_, object| (object.work(), object.id % 500 == 0).1));
        }
    });
    assert!(live.iter().all(|(_, object)| object.dirty && object.id % 500 == 0));
    assert_eq!((live.len(), pool.stats().idle), (40, 19_960));
}

#[cfg(feature = "rayon")]
#[test]
fn par_retain_meets_each_object_once() {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    for count in [0, 1, 2, 63, 64, 65, 200, 20_000] {
        let (mut pool, all) = stocked(&Census::default(), count);
        let keep = |handle, object: &mut Object| {
            assert_eq!(handle, all[object.id]);
            object.work();
            object.id.is_multiple_of(3)
        };
        threads.install(|| pool.live_mut().par_retain(keep));
        assert!(pool.handles().eq(all.iter().copied().step_by(3)));
        assert!(pool.live_mut().iter().all(|(_, object)| object.dirty));
    }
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
            pool.live_mut().retain(|_, object| {
                met += 1;
                assert!(!object.dirty);
                met > 100
            });
            assert_eq!(met, left);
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
            let keep = |handle, _: &mut Object| doomed.binary_search(&handle).is_err();
            let step = rng.u8(..11);
            match step {
                0 => doomed.iter().for_each(|&handle| pool.release(handle).unwrap()),
                1 => pool.live_mut().retain(keep),
                2 => pool.live_mut().chunks(count + 1).for_each(|mut part| part.retain(keep)),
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
            let live = pool.live_mut();
            assert!(live.iter().map(|(_, object)| &object.id).eq(model.values()), "seed {seed}");
            assert_eq!(live.len(), model.len());
        }
        assert!(issued.iter().all(|handle| pool.contains(*handle) == model.contains_key(handle)));
        drop((pool, guards));
        assert_eq!(census.alive(), 0);
    }
}
