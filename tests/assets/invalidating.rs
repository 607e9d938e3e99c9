//! Reloading while the program runs.

use crate::allocator::bytes_kept;
use crate::common::*;
use crate::{Bundle, Cache, Gate, cache, gated};
use futures::executor::block_on;
use magpool::{Asset, AssetCache, LoadError};
use std::sync::{Arc, LazyLock};
use std::thread;

#[test]
fn dependents_load_afresh_and_holders_keep_the_old_ones() {
    let log = Log::default();
    let assets = cache("abc bd cd d eb f", &log);
    let (old, other) = (assets.load(&'a').unwrap(), assets.load(&'f').unwrap());
    assets.load(&'e').unwrap();
    log.take();
    assert_eq!(
        (assets.invalidate(&'b'), assets.invalidate(&'b'), log.take().as_str()),
        (3, 0, "-e")
    );
    assert_eq!(
        [&old, &old.0[0], &old.0[1], &other].map(Asset::is_outdated),
        [true, true, false, false]
    );
    assert!(assets.get(&'a').is_none());

    let new = assets.load(&'a').unwrap();
    assert!(!Asset::is_outdated(&new) && Asset::ptr_eq(&old.0[1], &new.0[1]));
    drop(new);
    assert_eq!((assets.trim(0), assets.stats().in_use, log.take().as_str()), (2, 5, "+b +a -a -b"));
    drop(old);
    assert_eq!((log.take().as_str(), assets.trim(0), assets.stats().destroyed), ("-a -b", 2, 7));
}

#[test]
fn a_running_load_of_the_key_or_a_dependent_is_outdated_and_not_for_later_requests() {
    // The level has its atlas when it stops at `s`.
    for invalidated in ['l', 'a', 's'] {
        let (assets, gate) = gated("las a s", "s", &Log::default());
        let before = assets.request(&'l');
        gate.wait_for(1);
        assets.invalidate(&invalidated);
        let after = assets.request(&'l');
        gate.open();
        let [before, after] = [before, after].map(|request| block_on(request).unwrap());
        assert!(Asset::is_outdated(&before) && !Asset::is_outdated(&after));
        assert!(Asset::ptr_eq(&after, &assets.get(&'l').unwrap()));
    }
}

#[test]
fn another_keys_invalidation_costs_a_running_load_nothing() {
    let (assets, gate) = gated("a b", "a", &Log::default());
    let before = assets.request(&'a');
    gate.wait_for(1);
    assets.invalidate(&'b');
    let after = assets.request(&'a');
    gate.open();
    assert!(Asset::ptr_eq(&block_on(before).unwrap(), &block_on(after).unwrap()));
}

#[test]
fn a_blocking_load_is_outdated_too_and_its_waiter_loads_afresh() {
    let (assets, gate) = gated("a", "a", &Log::default());
    thread::scope(|scope| {
        let first = scope.spawn(|| assets.load(&'a').unwrap());
        gate.wait_for(1);
        assets.invalidate(&'a');
        let second = scope.spawn(|| assets.load(&'a').unwrap());
        wait_until(|| assets.stats().waiting == 1);
        gate.open();
        assert_eq!(
            [first, second].map(|load| Asset::is_outdated(&load.join().unwrap())),
            [true, false]
        );
    });
}

#[test]
fn a_request_after_an_invalidation_does_not_share_an_older_failure() {
    let gate = Gate::default();
    let theirs = gate.clone();
    let assets = Cache::new(move |_, needs| {
        theirs.pass();
        if theirs.arrivals() == 1 { Err(needs.fail("half written")) } else { Ok(Bundle(vec![])) }
    });
    let before = assets.request(&'a');
    gate.wait_for(1);
    assets.invalidate(&'a');
    let after = assets.request(&'a');
    gate.open();
    assert!(block_on(before).is_err() && block_on(after).is_ok());
}

#[test]
fn requests_share_a_failure_and_keep_nothing_however_often_keys_are_invalidated() {
    for (invalidated, loads) in [('b', 1), ('a', 2)] {
        let (assets, gate) = gated("", "a", &Log::default());
        let first = assets.request(&'a');
        gate.wait_for(1);
        let ask = |_| {
            assets.invalidate(&invalidated);
            assets.request(&'a')
        };
        let (last, kept) = bytes_kept(|| (0..5000).map(ask).reduce(|_, next| next).unwrap());
        gate.open();
        let [first, last] = [first, last].map(|request| block_on(request).unwrap_err());
        assert_eq!((Arc::ptr_eq(&first, &last), gate.arrivals()), (loads == 1, loads));
        assert!(kept < 2048, "{kept} bytes");
    }
}

/// Key 0 is a dependency of the others, so its unload has yet to begin while theirs are held up.
#[test]
fn a_load_waits_for_the_unloads_of_an_invalidation() {
    let (log, gate) = (Log::default(), Gate::default());
    let (loads, unloads, theirs) = (log.clone(), log.clone(), gate.clone());
    let builder = AssetCache::<u32, ()>::builder(move |&key, needs| {
        (key > 0).then(|| needs.load(&0)).transpose()?;
        (key == 0).then(|| loads.push("+0"));
        Ok(())
    });
    let unload = move |&key: &u32, ()| if key == 0 { unloads.push("-0") } else { theirs.pass() };
    let assets = builder.on_unload(unload).build();
    (1..1000).for_each(|key| drop(assets.load(&key)));
    thread::scope(|scope| {
        scope.spawn(|| assets.invalidate(&0));
        gate.wait_for(1);
        let (request, _) = (assets.request(&999), scope.spawn(|| assets.load(&0)));
        wait_until(|| assets.stats().waiting == 1);
        assert!(request.result().is_none());
        gate.open();
        assert!(block_on(request).is_ok());
    });
    assert_eq!(log.take(), "+0 -0 +0");
}

#[test]
fn a_load_does_not_wait_for_an_invalidation_if_its_key_is_still_held() {
    let gate = Gate::default();
    let theirs = gate.clone();
    let builder = AssetCache::<u32, ()>::builder(|&key, needs| match key {
        0 => Ok(()),
        _ => needs.load(&0).map(drop),
    });
    let assets = builder.on_unload(move |_, ()| theirs.pass()).build();
    let (old, _) = (assets.load(&0).unwrap(), assets.load(&1).is_ok());
    thread::scope(|scope| {
        scope.spawn(|| assets.invalidate(&0));
        gate.wait_for(1);
        let new = assets.request(&0);
        wait_until(|| new.result().is_some());
        gate.open();
        assert!(!Asset::ptr_eq(&old, &block_on(new).unwrap()));
    });
}

#[test]
fn an_unload_hook_can_load_any_key_but_those_that_are_unloading() {
    static ASSETS: LazyLock<AssetCache<u32, ()>> = LazyLock::new(|| {
        let builder = AssetCache::builder(|&key, needs| match key {
            1..1000 => needs.load(&0).map(drop),
            _ => Ok(()),
        });
        let hook = |&key: &u32, ()| {
            assert!(ASSETS.load(&(key + 1000)).is_ok());
            assert!(matches!(ASSETS.load(&0), Err(LoadError::WouldDeadlock { key: 0, .. })));
        };
        builder.on_unload(hook).build()
    });
    (1..1000).for_each(|key| drop(ASSETS.load(&key)));
    assert_eq!((ASSETS.invalidate(&0), ASSETS.stats().size), (1000, 1000));
}

#[test]
fn an_insert_on_an_outdated_dependency_is_outdated() {
    let assets = cache("b", &Log::default());
    let old = assets.load(&'b').unwrap();
    assets.invalidate(&'b');
    assert!(Asset::is_outdated(&assets.insert('a', Bundle(vec![]), [old]).unwrap()));
    assert_eq!((assets.get(&'a').is_none(), assets.stats().size), (true, 0));
}

#[test]
fn an_unload_that_panics_does_not_stop_the_others() {
    let builder = AssetCache::<u32, ()>::builder(|&key, needs| match key {
        0 => Ok(()),
        _ => needs.load(&0).map(drop),
    });
    let assets = builder.on_unload(|_, ()| boom()).build();
    (1..1000).for_each(|key| drop(assets.load(&key)));
    assert!(booms(|| assets.invalidate(&0)));
    assert_eq!((assets.stats().size, assets.stats().destroyed), (0, 1000));
}
