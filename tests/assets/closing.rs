//! Closing a cache.

use super::*;
use magpool::{InsertError, LoadError};
use std::thread;

#[test]
fn unused_assets_unload_now_and_the_others_with_their_last_reference() {
    let log = Log::default();
    let assets = cache("ab b cd d", &log);
    let held = assets.load(&'a').unwrap();
    drop(assets.load(&'c'));
    assert_eq!((log.take().as_str(), assets.is_closed()), ("+b +a +d +c", false));

    assets.close();
    let stats = assets.stats();
    assert_eq!((log.take().as_str(), assets.is_closed()), ("-c -d", true));
    assert_eq!((stats.size, stats.in_use, stats.destroyed), (2, 2, 2));

    drop(held);
    let stats = assets.stats();
    assert_eq!((log.take().as_str(), stats.size, stats.destroyed), ("-a -b", 0, 4));
}

#[test]
fn a_closed_cache_gives_and_keeps_nothing() {
    let log = Log::default();
    let assets = cache("a", &log);
    let _held = assets.load(&'a');
    assets.close();

    assert!(assets.get(&'a').is_none());
    assert_eq!(assets.load(&'a').unwrap_err(), LoadError::Closed);
    assert_eq!(*assets.request(&'a').result().unwrap().unwrap_err(), LoadError::Closed);
    assert!(matches!(assets.insert('b', Bundle(Vec::new()), []), Err(InsertError::Closed(_))));
    assert_eq!((assets.invalidate(&'a'), assets.trim(0), assets.sweep()), (0, 0, 0));
    assert_eq!((log.take().as_str(), assets.stats().size), ("+a", 1));
}

#[test]
fn a_waiting_load_ends_at_once_and_a_running_one_finishes() {
    let log = Log::default();
    let (assets, gate) = gated("a", "a", &log);
    thread::scope(|scope| {
        let running = scope.spawn(|| assets.load(&'a'));
        gate.wait_for(1);
        let waiting = scope.spawn(|| assets.load(&'a'));
        wait_until(|| assets.stats().waiting == 1);

        assets.close();
        assert_eq!(waiting.join().unwrap().unwrap_err(), LoadError::Closed);
        gate.open();
        assert!(running.join().unwrap().is_ok());
    });
    assert_eq!((log.take().as_str(), assets.stats().size), ("+a -a", 0));
}
