//! The registry and its sweeper.

mod common;

use common::*;
use magpool::{Pool, Registry};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

#[test]
fn racing_first_takes_share_one_pool() {
    static POOLS: LazyLock<Registry> = LazyLock::new(Registry::new);
    assert!(POOLS.pool::<String>().is_none());
    let _held = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| POOLS.take::<String>())).map(|t| t.join().unwrap())
    });
    assert_eq!(POOLS.pool::<String>().unwrap().stats().in_use, 8);
}

#[test]
fn a_registered_pool_serves_its_type() {
    let pools = Registry::new();
    let prototype = || Pool::builder(|| "prototype".to_owned(), |_| ()).prewarm(2).build();
    pools.register(prototype()).unwrap();
    assert_eq!(*pools.take::<String>(), "prototype");
    assert_eq!(pools.register(prototype()).unwrap_err().into_inner().stats().idle, 2);
}

#[test]
fn a_duplicate_name_or_a_wrong_type_loses_nothing() {
    let (census, pools) = (Census::default(), Registry::new());
    let first = pools.insert("a", census.builder().prewarm(1).build()).unwrap();
    let refused = pools.insert("a", census.builder().prewarm(2).build()).unwrap_err();
    assert_eq!(census.alive(), 3);
    assert!(refused.into_inner().take_idle().is_some());

    assert!(pools.get::<Pool<String>>("a").is_none() && pools.get::<Pool<Object>>("b").is_none());
    let wrong = pools
        .get_or_insert_with("a", || -> Pool<String> { unreachable!() })
        .unwrap_err()
        .to_string();
    assert!(["\"a\"", "Object", "String"].iter().all(|word| wrong.contains(word)), "{wrong}");
    assert!(Arc::ptr_eq(&first, &pools.get_or_insert_with("a", || unreachable!()).unwrap()));
    drop((first, pools));
    assert_eq!(census.alive(), 0);
}

#[test]
fn each_pool_keeps_its_own_timeout() {
    let (census, pools) = (Census::default(), Registry::new());
    pools
        .insert("slow", census.builder().prewarm(2).manual_sweep().idle_timeout(5 * SECOND).build())
        .unwrap();
    pools
        .register(census.builder().prewarm(1).manual_sweep().idle_timeout(SECOND).build())
        .unwrap();
    drop(pools.take::<String>());
    let start = Instant::now();
    assert_eq!([0, 1, 4, 5].map(|time| pools.sweep_at(start + time * SECOND)), [0, 1, 0, 2]);
    let table: Vec<_> =
        pools.stats().into_iter().map(|(name, stats)| (name, stats.destroyed)).collect();
    let expected = [("alloc::string::String", 0), ("registry::common::Object", 1), ("slow", 2)];
    assert_eq!(table, expected.map(|(name, destroyed)| (name.to_owned(), destroyed)));
}

#[cfg(all(feature = "assets", feature = "keyed"))]
#[test]
fn one_trim_frees_instances_and_then_their_assets() {
    let pools = Registry::new();
    let assets = pools.insert("a", magpool::AssetCache::<u8, u8>::new(|&key, _| Ok(key))).unwrap();
    let instances =
        pools.insert("z", magpool::KeyedPool::<u8, magpool::Asset<u8>>::new(|_| ())).unwrap();
    drop(instances.try_take_with(&1, || assets.load(&1)).unwrap());
    assert_eq!(pools.trim(0), 2);
}

#[test]
fn it_works_in_a_thread_locals_destructor() {
    let pools = Arc::new(Registry::new());
    let late = pools.clone();
    at_thread_exit(
        || drop(pools.take::<String>()),
        move || drop(magpool::OwnedPooled::detach(late.take::<Vec<u8>>())),
    );
    assert_eq!(pools.pool::<Vec<u8>>().unwrap().stats().detached, 3);
}

#[test]
fn the_sweeper_survives_a_panicking_hook() {
    let (census, pools) = (Census::default(), Registry::new());
    let fragile = || {
        census.builder().manual_sweep().idle_timeout(Duration::ZERO).on_destroy(|_| boom()).build()
    };
    let both = ["a", "b"].map(|name| pools.insert(name, fragile()).unwrap());
    let _sweeper = pools.spawn_sweeper(Duration::from_millis(1)).unwrap();
    for _ in 0..3 {
        both.iter().for_each(|pool| burst(pool, 2));
        wait_until(|| census.alive() == 0);
    }
}

#[test]
fn the_sweeper_stops_without_waiting_out_its_interval() {
    let pools = Registry::new();
    assert!(pools.spawn_sweeper(Duration::ZERO).unwrap_err().to_string().contains("interval"));
    let sweeper = pools.spawn_sweeper(Duration::MAX).unwrap();
    let dropper = thread::spawn(move || drop(sweeper));
    wait_until(|| dropper.is_finished());
}

#[test]
fn a_hook_may_drop_the_sweeper() {
    let (pools, slot, log) = (Registry::new(), Arc::new(Mutex::new(None)), Log::default());
    *slot.lock().unwrap() = Some(pools.spawn_sweeper(Duration::from_millis(1)).unwrap());
    let theirs = log.clone();
    let stop = move |_| (drop(slot.lock().unwrap().take()), theirs.push("stopped")).0;
    pools
        .register(
            Census::default()
                .builder()
                .prewarm(1)
                .manual_sweep()
                .idle_timeout(Duration::ZERO)
                .on_destroy(stop)
                .build(),
        )
        .unwrap();
    wait_until(|| log.take() == "stopped");
}

/// Two caches, in which each asset but the last stores one from the other cache.
#[cfg(feature = "assets")]
fn zigzag(pools: &Registry, names: [&str; 2], length: u8) {
    struct Link(#[allow(dead_code, reason = "it is only held")] Option<magpool::Asset<Link>>);
    let caches = names.map(|name| {
        let cache = magpool::AssetCache::<u8, Link>::builder(|_, _| unreachable!())
            .manual_sweep()
            .idle_timeout(SECOND);
        pools.insert(name, cache.build()).unwrap()
    });
    let link = |next, key: u8| caches[usize::from(key % 2)].insert(key, Link(next), []).ok();
    (0..length).fold(None, link);
}

#[cfg(feature = "assets")]
#[test]
fn upkeep_does_not_depend_on_the_names_or_on_which_came_first() {
    for (names, length) in [(["a", "b"], 5), (["b", "a"], 5), (["a", "b"], 6)] {
        let (pools, start) = (Registry::new(), Instant::now());
        zigzag(&pools, names, length);
        assert_eq!([0, 1, 2].map(|time| pools.sweep_at(start + time * SECOND)), [0, 1, 1]);
        assert_eq!(pools.trim(0), usize::from(length) - 2);
    }
}

#[cfg(feature = "assets")]
#[test]
fn a_trim_reaches_an_object_that_an_asset_held() {
    let (census, pools) = (Census::default(), Registry::new());
    let objects = pools.insert("objects", census.builder().build()).unwrap();
    let cache = magpool::AssetCache::<(), _>::new(move |(), _| Ok(objects.take_owned()));
    pools.insert("assets", cache).unwrap().load(&()).unwrap();
    assert_eq!((pools.trim(0), census.alive()), (2, 0));
}

#[cfg(feature = "keyed")]
#[test]
fn a_trim_ends_although_a_hook_keeps_adding_objects() {
    static POOLS: LazyLock<Registry> = LazyLock::new(Registry::new);
    let refill = |()| POOLS.get::<magpool::KeyedPool<(), ()>>("a").unwrap().put((), ()).unwrap();
    let pool =
        magpool::KeyedPool::builder(|()| ()).on_destroy(move |(), object| refill(object)).build();
    POOLS.insert("a", pool).unwrap().put((), ()).unwrap();
    assert_eq!(POOLS.trim(0), 2);
}

#[test]
fn remove_frees_the_name_and_drops_the_pool_under_no_lock() {
    let (pools, log) = (Arc::new(Registry::new()), Log::default());
    let (link, seen) = (Arc::downgrade(&pools), log.clone());
    let look = move |_| seen.push(format!("{} left", link.upgrade().unwrap().stats().len()));
    pools.insert("a", Census::default().builder().prewarm(1).on_destroy(look).build()).unwrap();
    assert_eq!(
        (pools.remove("a"), pools.remove("a"), log.take().as_str()),
        (true, false, "0 left")
    );

    let kept = pools.insert("a", Pool::<String>::default()).unwrap();
    drop((kept.take(), pools.remove("a")));
    assert_eq!((pools.trim(0), kept.stats().idle), (0, 1));
    assert!(pools.get::<Pool<String>>("a").is_none());
}

#[test]
fn each_of_many_types_has_its_own_pool() {
    macro_rules! check {
        ($pools:ident: $($len:literal)+) => {
            $($pools.register(Pool::new(|| [0_u8; $len], |_| ())).unwrap().prewarm($len).unwrap();)+
            $(assert_eq!($pools.pool::<[u8; $len]>().unwrap().stats().idle, $len);)+
        };
    }
    let pools = Registry::new();
    check!(pools: 1 2 3 4 5 6 7 8 9 10 11 12);
    assert!(pools.pool::<[u8; 13]>().is_none());
}
