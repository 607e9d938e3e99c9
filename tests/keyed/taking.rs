//! Takes, returns, hooks and caps.

use crate::common::*;
use crate::{Keyed, builder, heat, take};
use magpool::{KeyedEntry, KeyedPool, KeyedPoolBuilder, KeyedPooled, TakeError};
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Instant;

#[test]
fn objects_return_to_their_own_key() {
    let (census, pool) = (Census::default(), Keyed::new(Object::clean));
    let held = [take(&pool, "a", &census), take(&pool, "b", &census)];
    on_dead_thread(|| drop(held));
    assert_eq!(["b", "a", "c"].map(|key| take(&pool, key, &census).id), [1, 0, 2]);
    assert!(pool.take_idle("d").is_none());
    assert_eq!((pool.key_count(), pool.stats().idle, pool.stats().created), (3, 3, 3));
}

// Promise: A reused object is clean.
#[test]
fn an_object_whose_holder_panicked_is_reset() {
    let log = Log::default();
    for builder in [builder(&log), builder(&log).lazy_reset(), builder(&log).max_size(1)] {
        let (census, pool) = (Census::default(), builder.build());
        heat(&pool, "a", &census);
        assert!(booms(|| {
            let _held = take(&pool, "a", &census);
            boom()
        }));
        assert!(pool.take_idle("a").is_some_and(|object| !object.dirty));
    }
}

#[test]
fn hooks_run_in_the_pools_order() {
    for lazy in [false, true] {
        let log = Log::default();
        let say = |event: &'static str| {
            let log = log.clone();
            move || (log.push(event), true).1
        };
        let [reset, keep, validate, took, returned] =
            ["reset", "keep_if", "validate", "on_take", "on_return"].map(say);
        let builder = KeyedPool::<u8, ()>::builder(move |()| _ = reset())
            .keep_if(move |()| keep())
            .validate(move |()| validate())
            .on_take(move |()| _ = took())
            .on_return(move |()| _ = returned());
        let pool = if lazy { builder.lazy_reset() } else { builder }.build();
        pool.put(0, ()).unwrap();
        KeyedPooled::detach(pool.take_idle(&0).unwrap());
        let middle = if lazy { "validate reset" } else { "reset validate" };
        assert_eq!(log.take(), format!("on_return keep_if {middle} on_take"));
        assert_eq!((pool.stats().attached, pool.stats().detached, pool.key_count()), (1, 1, 0));
    }
}

#[test]
fn a_key_goes_with_its_last_object_and_a_failed_load_leaves_none() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).max_size(1).build();
    KeyedPooled::discard(take(&pool, "a", &census));
    assert_eq!(pool.try_take_with("b", || Err("no")).unwrap_err(), TakeError::Create("no"));
    assert!(booms(|| pool.take_with("c", || boom())));
    assert_eq!((log.take().as_str(), pool.key_count(), pool.stats().size), ("a0", 0, 0));
}

// Promise: Idle objects of other keys make room before a take is refused.
#[test]
fn at_the_overall_cap_another_keys_idle_object_makes_room() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).max_size(2).build();
    let _held = take(&pool, "a", &census);
    with_parked_thread(
        || drop(take(&pool, "b", &census)),
        || {
            let Ok(KeyedEntry::Vacant(vacant)) = pool.try_entry("c") else { panic!("b was idle") };
            assert_eq!((log.take().as_str(), pool.key_count()), ("b1", 2));
            assert_eq!(pool.take_with("d", || unreachable!()).unwrap_err(), TakeError::Exhausted);
            drop(vacant.insert(census.object()));
        },
    );
    pool.put("e".to_owned(), census.object()).unwrap();
    assert_eq!(log.take(), "c2");
}

#[test]
fn a_refused_put_names_the_cap_and_loses_nothing() {
    let (census, log) = (Census::default(), Log::default());
    let pools = [
        (builder(&log).max_size(2), "max_size"),
        (builder(&log).max_size_per_key(2), "max_size_per_key"),
        (builder(&log).max_idle_per_key(2), "max_idle_per_key"),
    ];
    for (builder, cap) in pools {
        let pool = builder.build();
        let put = || {
            let mut object = census.object();
            object.work();
            pool.put("a".to_owned(), object)
        };
        let full = [put(), put(), put()].into_iter().find_map(Result::err).unwrap();
        assert!(full.to_string().ends_with(cap) && !full.is_closed() && full.into_inner().dirty);
        assert_eq!((pool.stats().idle, pool.stats().attached, pool.stats().destroyed), (2, 2, 0));
    }
}

#[test]
fn zero_caps_are_named() {
    let log = Log::default();
    let error = |builder: KeyedPoolBuilder<_, _>| builder.try_build().unwrap_err().to_string();
    assert!(error(builder(&log).max_size(0)).starts_with("max_size(0)"));
    assert!(error(builder(&log).max_size_per_key(0)).starts_with("max_size_per_key(0)"));
}

#[test]
fn unused_keys_expire_and_trim_counts_all_keys() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).manual_sweep().idle_timeout(SECOND).build();
    drop(["a", "a", "b", "c"].map(|key| take(&pool, key, &census)));
    let start = Instant::now();
    assert_eq!(pool.sweep_at(start), 0);
    drop(["a", "b"].map(|key| take(&pool, key, &census)));
    assert_eq!((pool.sweep_at(start + SECOND), pool.key_count()), (2, 2));
    assert_eq!((pool.trim(1), pool.key_count(), census.alive()), (1, 1, 1));
}

#[test]
fn guards_and_entries_outlive_the_pool() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).build();
    let held = take(&pool, "a", &census);
    drop(take(&pool, "b", &census));
    let Ok(KeyedEntry::Vacant(vacant)) = pool.try_entry("c") else { panic!("c is new") };
    drop(pool);
    drop((held, vacant.insert(census.object())));
    assert_eq!((log.take().as_str(), census.alive()), ("b1 a0 c2", 0));
}

#[test]
fn a_destroy_hook_may_panic_or_call_the_pool() {
    let this = Arc::new(OnceLock::<Weak<KeyedPool<u8, ()>>>::new());
    let link = this.clone();
    let on_destroy = move |&key: &u8, ()| {
        if let Some(pool) = link.get().and_then(Weak::upgrade) {
            assert_eq!(pool.take_with(&(key + 10), || ()).unwrap_err(), TakeError::Exhausted);
            boom();
        }
    };
    let pool = Arc::new(KeyedPool::builder(|()| ()).max_size(1).on_destroy(on_destroy).build());
    this.set(Arc::downgrade(&pool)).unwrap();
    pool.put(0, ()).unwrap();
    assert!(booms(|| pool.take_with(&1, || ())));
    assert_eq!((pool.key_count(), pool.stats().size), (0, 0));
}

#[test]
fn it_works_in_a_thread_locals_destructor() {
    let (census, pool) = (Census::default(), Arc::new(Keyed::new(Object::clean)));
    let (late, maker) = (pool.clone(), census.clone());
    at_thread_exit(
        || drop(take(&pool, "early", &census)),
        move || {
            KeyedPooled::discard(take(&late, "late", &maker));
        },
    );
    assert_eq!((pool.stats().destroyed, pool.key_count()), (3, 1));
}

#[test]
fn both_caps_hold_while_keys_come_and_go() {
    const THREADS: usize = 4;
    let by_key: [Census; 6] = Default::default();
    let all = Census::default();
    let pool = KeyedPool::<usize, (Object, Object)>::builder(|(object, _)| object.clean());
    let pool = pool.max_size(THREADS + 1).max_size_per_key(THREADS).build();
    thread::scope(|scope| {
        for seed in 0..THREADS {
            let (pool, by_key, all) = (&pool, &by_key, &all);
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(seed as u64);
                for _ in 0..5000 {
                    let key = rng.usize(..by_key.len());
                    let mut held =
                        pool.take_with(&key, || (by_key[key].object(), all.object())).unwrap();
                    held.0.work();
                    assert_eq!(*KeyedPooled::key(&held), key);
                    match rng.u8(..8) {
                        0 => KeyedPooled::discard(held),
                        1 => _ = (drop(held), pool.trim(1)),
                        _ => {}
                    }
                }
            });
        }
    });
    assert!(all.peak() <= THREADS + 1 && by_key.iter().all(|census| census.peak() <= THREADS));
    assert_eq!(all.alive(), pool.trim(0));
    assert_eq!((all.alive(), pool.key_count()), (0, 0));
}

#[test]
fn a_hot_key_works_in_a_thread_locals_destructor() {
    let (census, pool) = (Census::default(), Arc::new(Keyed::new(Object::clean)));
    let (late, maker) = (pool.clone(), census.clone());
    at_thread_exit(|| heat(&pool, "a", &census), move || heat(&late, "a", &maker));
    assert_eq!((census.created(), pool.trim(0), pool.key_count()), (1, 1, 0));
}

#[test]
fn a_hot_keys_object_is_found_on_a_parked_or_dead_thread() {
    let (census, pool) = (Census::default(), Keyed::new(Object::clean));
    with_parked_thread(|| heat(&pool, "a", &census), || assert!(pool.take_idle("a").is_some()));
    on_dead_thread(|| heat(&pool, "a", &census));
    assert_eq!((take(&pool, "a", &census).id, census.created()), (0, 1));
}

#[test]
fn a_hot_key_runs_its_checks() {
    let (census, log) = (Census::default(), Log::default());
    let is_valid = Arc::new(AtomicBool::new(true));
    let verdict = is_valid.clone();
    let builder = builder(&log).lazy_reset().validate(move |_| verdict.swap(true, SeqCst));
    let pool = builder.max_size(1).build();
    heat(&pool, "a", &census);
    is_valid.store(false, SeqCst);
    assert_eq!((take(&pool, "a", &census).id, log.take().as_str()), (1, "a0"));
}

#[test]
fn max_idle_per_key_counts_what_every_thread_has_returned() {
    let (census, log) = (Census::default(), Log::default());
    let pool = builder(&log).max_idle_per_key(1).build();
    heat(&pool, "a", &census);
    let ours = take(&pool, "a", &census);
    on_dead_thread(|| drop(take(&pool, "a", &census)));
    assert_eq!((log.take().as_str(), pool.stats().idle), ("", 1));
    drop(ours);
    assert_eq!((log.take().as_str(), pool.stats().idle), ("a0", 1));
}

#[test]
fn a_put_passes_over_its_own_keys_objects() {
    let (census, log) = (Census::default(), Log::default());
    for other in 0..40 {
        let pool = builder(&log).max_size(4).build();
        pool.prewarm("a", 3, || census.object());
        heat(&pool, "a", &census);
        heat(&pool, &other.to_string(), &census);
        pool.put("a".to_owned(), census.object()).unwrap();
        assert_eq!((pool.keys(), pool.stats().idle), (vec!["a".to_owned()], 4));
        assert!(pool.put("a".to_owned(), census.object()).is_err());
    }
}

#[test]
fn keys_whose_hashes_are_all_equal_stay_apart() {
    #[derive(Clone, PartialEq, Eq)]
    struct Clashing(u8);

    impl Hash for Clashing {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    let pool = KeyedPool::<Clashing, u8>::builder(|_| ()).max_size(5).build();
    for key in (0..2000).map(|turn| if turn % 50 == 0 { 5 + turn / 50 } else { turn % 4 }) {
        let key = key as u8;
        assert_eq!(*pool.take_with(&Clashing(key), || key).unwrap(), key);
    }
    assert_eq!((pool.put(Clashing(0), 0).is_ok(), pool.trim(0)), (true, 5));
}
