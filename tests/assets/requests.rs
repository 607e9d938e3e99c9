//! Loads that no one blocks on.

use crate::common::*;
use crate::{Bundle, Cache, Gate, cache, cache_with, gated};
use futures::executor::block_on;
use magpool::{Asset, AssetCache, LoadError};
use std::collections::HashSet;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::task::Context;
use std::thread;

#[test]
fn one_load_reaches_a_poll_an_await_and_a_callback() {
    let log = Log::default();
    let (assets, gate) = gated("ab b", "a", &log);
    let (polled, (send, called)) = (assets.request(&'a'), mpsc::channel());
    let mut awaited = pending(assets.request(&'a'));
    assets.request(&'a').then(move |result| send.send(result).unwrap());
    assert!(polled.result().is_none() && called.try_recv().is_err());

    gate.open();
    let first = called.recv().unwrap().unwrap();
    for same in [polled.result().unwrap(), polled.result().unwrap(), ready(&mut awaited)] {
        assert!(Asset::ptr_eq(&first, &same.unwrap()));
    }
    for ended in [polled, assets.request(&'a')] {
        let log = log.clone();
        ended.then(move |_| log.push("at once"));
    }
    assert_eq!(log.take(), "+b +a at once at once");
}

#[test]
fn a_load_wakes_only_the_latest_wakers_of_its_own_key() {
    let (assets, gate) = gated("a b", "b", &Log::default());
    let ((old, old_wakes), (new, new_wakes)) = (counting_waker(), counting_waker());
    let mut slow = pin!(assets.request(&'b'));
    for waker in [&old, &new] {
        assert!(slow.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
    }
    assert!(pin!(assets.request(&'b')).poll(&mut Context::from_waker(&old)).is_pending());
    block_on(assets.request(&'a')).unwrap();
    assert_eq!(new_wakes.load(SeqCst), 0);
    gate.open();
    wait_until(|| new_wakes.load(SeqCst) == 1);
    assert_eq!(old_wakes.load(SeqCst), 0);
}

#[test]
fn a_request_keeps_its_asset_in_use_and_nothing_else_does() {
    let assets = cache("a", &Log::default());
    for _ in 0..300 {
        let request = assets.request(&'a');
        wait_until(|| request.result().is_some());
        assert_eq!(assets.trim(0), 0);
        drop(request);
        assert_eq!(assets.trim(0), 1);
    }
    assets.request(&'a');
    wait_until(|| assets.stats().idle == 1);
}

// Promise: Each request ends exactly once.
#[test]
fn requests_share_one_failure_and_a_later_one_tries_again() {
    let (assets, gate) = gated("", "x", &Log::default());
    let requests = on_threads(8, |_| assets.request(&'x'));
    gate.open();
    let errors: Vec<_> = requests.into_iter().map(|each| block_on(each).unwrap_err()).collect();
    assert!(errors.iter().all(|error| Arc::ptr_eq(error, &errors[0])));
    assert_eq!(
        (errors[0].to_string().as_str(), gate.arrivals()),
        ("could not load 'x': missing", 1)
    );
    assert_eq!((block_on(assets.request(&'x')).is_err(), gate.arrivals()), (true, 2));
}

#[test]
fn requests_join_a_blocking_load_and_share_one_more_try_if_it_fails() {
    for (graph, loads) in [("a", 1), ("", 2)] {
        let (assets, gate) = gated(graph, "a", &Log::default());
        thread::scope(|scope| {
            scope.spawn(|| assets.load(&'a'));
            gate.wait_for(1);
            let requests = [(); 4].map(|()| assets.request(&'a'));
            gate.open();
            assert_eq!(requests.map(|request| block_on(request).is_ok()), [loads == 1; 4]);
        });
        assert_eq!(gate.arrivals(), loads);
    }
}

#[test]
fn a_queued_request_is_answered_by_whatever_loads_its_key() {
    let gate = Gate::default();
    let theirs = gate.clone();
    let builder = Cache::builder(move |&key, _| {
        (key == 's').then(|| theirs.pass());
        Ok(Bundle(vec![]))
    });
    let assets = builder.loader_threads(1).build();
    let [slow, loaded, inserted] = ['s', 'a', 'b'].map(|key| assets.request(&key));
    drop((assets.load(&'a'), assets.insert('b', Bundle(vec![]), [])));
    assert!(loaded.result().is_some() && inserted.result().is_some() && slow.result().is_none());
    gate.open();
    drop((block_on(slow), block_on(assets.request(&'z'))));
    assert_eq!(assets.stats().created, 3);
}

#[test]
fn a_request_waits_for_its_keys_unload() {
    let (census, gate) = (Census::default(), Gate::default());
    let (maker, theirs) = (census.clone(), gate.clone());
    let builder = AssetCache::<(), Object>::builder(move |(), _| Ok(maker.object()));
    let assets = builder.on_unload(move |(), _| theirs.pass()).build();
    assets.load(&()).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| assets.trim(0));
        gate.wait_for(1);
        let request = assets.request(&());
        gate.open();
        assert_eq!((block_on(request).unwrap().id, census.peak()), (1, 1));
    });
}

#[test]
fn a_panic_in_a_loader_or_a_callback_stops_nothing_else() {
    let (gate, armed) = (Gate::default(), AtomicBool::new(true));
    let theirs = gate.clone();
    let builder = AssetCache::<u8, ()>::builder(move |_, _| {
        theirs.pass();
        if armed.swap(false, SeqCst) { boom() } else { Ok(()) }
    });
    let (assets, (send, called)) = (builder.loader_threads(1).build(), mpsc::channel());
    let request = assets.request(&7);
    request.then(|_| boom());
    request.then(move |result| send.send(result).unwrap());
    gate.open();
    assert_eq!(
        called.recv().unwrap().unwrap_err().to_string(),
        "a loader panicked while loading 7"
    );
    assert!(block_on(assets.request(&7)).is_ok());
}

#[test]
fn loader_threads_start_on_demand_up_to_their_cap_and_end_with_the_cache() {
    let (gate, threads) = (Gate::default(), Arc::new(Mutex::new(HashSet::new())));
    let (theirs, seen) = (gate.clone(), threads.clone());
    let builder = AssetCache::<u32, ()>::builder(move |&key, _| {
        seen.lock().unwrap().insert(thread::current().id());
        (key >= 10).then(|| theirs.pass());
        Ok(())
    });
    let assets = builder.loader_threads(3).build();
    (0..10).for_each(|key| drop(block_on(assets.request(&key))));
    let requests: Vec<_> = (10..3000).map(|key| assets.request(&key)).collect();
    gate.wait_for(3);
    gate.open();
    assert!(requests.into_iter().all(|request| block_on(request).is_ok()));
    assert_eq!(threads.lock().unwrap().len(), 3);
    drop(assets);
    wait_until(|| Arc::strong_count(&threads) == 1);
}

#[test]
fn no_loader_threads_is_named() {
    let builder = AssetCache::<u8, ()>::builder(|_, _| Ok(())).loader_threads(0);
    assert!(builder.try_build().unwrap_err().to_string().starts_with("loader_threads(0)"));
}

// Promise: Each request ends exactly once.
#[test]
fn dropping_the_cache_ends_every_request_without_waiting_for_its_loader() {
    let log = Log::default();
    let (assets, gate) = gated("a b c d e f", "abcde", &log);
    let (done, ended) = (block_on(assets.request(&'f')), log.clone());
    let requests = ['a', 'b', 'c', 'd', 'e'].map(|key| assets.request(&key));
    requests[4].then(move |result| ended.push(result.unwrap_err().to_string()));
    gate.wait_for(4);
    drop((done, assets));
    assert!(requests.iter().all(|each| *each.result().unwrap().unwrap_err() == LoadError::Closed));
    assert_eq!(log.take(), "+f the asset cache has been closed or dropped -f");

    gate.open();
    let events = Mutex::new(String::new());
    wait_until(|| {
        events.lock().map(|mut all| (*all += &log.take(), all.matches('-').count()).1).unwrap() == 4
    });
    assert_eq!(gate.arrivals(), 4);
}

#[test]
fn a_callback_may_use_the_cache_and_drop_it() {
    let (log, gate) = (Log::default(), Gate::default());
    let theirs = gate.clone();
    let assets = Arc::new(cache_with("a b", &log, move |_| theirs.pass()));
    let (request, (send, called)) = (assets.request(&'a'), mpsc::channel());
    request.then(move |_| {
        let is_ok = assets.load(&'b').is_ok();
        drop(assets);
        send.send(is_ok).unwrap();
    });
    gate.open();
    assert_eq!((called.recv().unwrap(), log.take().as_str()), (true, "+a +b -b"));
}

#[test]
fn a_slow_callback_holds_up_no_request_while_there_are_threads_to_spare() {
    let ((assets, loading), calling) = (gated("a b", "a", &Log::default()), Gate::default());
    let theirs = calling.clone();
    assets.request(&'a').then(move |_| theirs.pass());
    loading.open();
    calling.wait_for(1);
    let request = assets.request(&'b');
    wait_until(|| request.result().is_some());
    calling.open();
}

#[test]
fn a_panic_in_a_keys_clone_stops_no_thread_and_unloads_nothing_under_the_lock() {
    static IS_ARMED: AtomicBool = AtomicBool::new(false);
    static ASSETS: LazyLock<AssetCache<Key, ()>> = LazyLock::new(|| {
        let builder = AssetCache::builder(|_, _| Ok(())).loader_threads(1);
        builder.on_unload(|_, ()| _ = ASSETS.stats()).build()
    });
    #[derive(Debug, PartialEq, Eq, Hash)]
    struct Key(u8);
    impl Clone for Key {
        fn clone(&self) -> Self {
            let is_loader = thread::current().name() == Some("magpool-loader");
            if (self.0 == 0 && is_loader) || IS_ARMED.swap(false, SeqCst) {
                boom();
            }
            Self(self.0)
        }
    }
    let error = block_on(ASSETS.request(&Key(0))).unwrap_err();
    assert!(matches!(*error, LoadError::Panicked { key: Key(0), .. }));
    assert!(block_on(ASSETS.request(&Key(1))).is_ok());
    IS_ARMED.store(true, SeqCst);
    assert!(booms(|| ASSETS.trim(0)));
    assert_eq!(ASSETS.stats().size, 0);
}
