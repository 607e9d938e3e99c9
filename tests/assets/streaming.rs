//! Requests that are cancelled or prioritized, and the threads that serve them.

use crate::Gate;
use crate::allocator::bytes_kept;
use crate::common::*;
use futures::executor::block_on;
use magpool::{AssetCache, AssetRequest};
use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;

type Tiles = AssetCache<u32, ()>;

/// Its one thread is held up in the load of key 0, whose request comes with it.
fn stalled(log: &Log) -> (Tiles, Gate, AssetRequest<u32, ()>) {
    let (log, gate) = (log.clone(), Gate::default());
    let theirs = gate.clone();
    let builder = Tiles::builder(move |key, _| {
        theirs.pass();
        log.push(key.to_string());
        Ok(())
    });
    let tiles = builder.loader_threads(1).build();
    let first = tiles.request(&0);
    gate.wait_for(1);
    (tiles, gate, first)
}

#[test]
fn a_load_is_dropped_only_if_it_has_not_begun_and_all_its_requests_are_cancelled() {
    let log = Log::default();
    let (tiles, gate, begun) = stalled(&log);
    let [alone, shared, _other, both, twin, prefetched, renewed] =
        [1, 2, 2, 3, 3, 4, 5].map(|key| tiles.request(&key));
    drop(tiles.request(&4));
    [begun, alone, shared, both, twin, prefetched, renewed]
        .into_iter()
        .for_each(AssetRequest::cancel);
    let [_, last] = [6, 5].map(|key| tiles.request(&key));
    gate.open();
    block_on(last).unwrap();
    tiles.request(&5).cancel();
    assert_eq!((log.take().as_str(), tiles.get(&5).is_some()), ("0 2 4 6 5", true));
}

#[test]
fn a_cancelled_requests_callback_runs_once() {
    let log = Log::default();
    let (tiles, gate, begun) = stalled(&Log::default());
    for request in [begun, tiles.request(&1)] {
        let log = log.clone();
        request
            .then(move |result| log.push(result.map_or_else(|it| it.to_string(), |_| "ok".into())));
        request.cancel();
    }
    assert_eq!(log.take(), "the request was cancelled");
    gate.open();
    block_on(tiles.request(&2)).unwrap();
    assert_eq!(log.take(), "ok");
}

#[test]
fn an_ended_request_has_no_say_in_its_keys_next_load() {
    let log = Log::default();
    let (tiles, gate, _first) = stalled(&log);
    let old = tiles.request(&1);
    drop(tiles.insert(1, (), []));
    tiles.invalidate(&1);
    let [_, new] = [2, 1].map(|key| tiles.request(&key));
    old.prioritize();
    old.cancel();
    gate.open();
    assert_eq!((block_on(new).is_ok(), log.take().as_str()), (true, "0 2 1"));
}

#[test]
fn the_latest_to_be_prioritized_loads_first() {
    let log = Log::default();
    let (tiles, gate, begun) = stalled(&log);
    let requests = [1, 2, 3, 4, 5].map(|key| tiles.request(&key));
    [&requests[3], &requests[1], &requests[2], &requests[3], &begun]
        .into_iter()
        .for_each(AssetRequest::prioritize);
    let [_, _, cancelled, _, last] = requests;
    cancelled.cancel();
    gate.open();
    assert_eq!((block_on(last).is_ok(), log.take().as_str()), (true, "0 4 2 1 5"));
}

#[test]
fn a_cancelled_burst_leaves_nothing_behind_while_the_threads_are_busy() {
    let (tiles, gate, _first) = stalled(&Log::default());
    let ((), kept) = bytes_kept(|| {
        let requests: Vec<_> = (1..20_000).map(|key| tiles.request(&key)).collect();
        requests.iter().for_each(AssetRequest::prioritize);
        requests.into_iter().for_each(AssetRequest::cancel);
    });
    gate.open();
    assert!(kept < 4096, "{kept} bytes");
}

#[test]
fn a_request_that_outlives_its_cache_keeps_no_closure_and_can_be_cancelled() {
    let marker = Arc::new(());
    let theirs = marker.clone();
    let request =
        AssetCache::<u32, usize>::new(move |_, _| Ok(Arc::strong_count(&theirs))).request(&0);
    wait_until(|| Arc::strong_count(&marker) == 1);
    request.prioritize();
    request.cancel();
}

#[test]
fn a_request_that_was_held_up_does_not_wait_behind_an_unrelated_load() {
    let ([blocking, slow], is_first) = ([(); 2].map(|()| Gate::default()), AtomicBool::new(true));
    let gates = [blocking.clone(), slow.clone()];
    let assets = AssetCache::<u32, (), ()>::new(move |&key, needs| {
        gates[key as usize].pass();
        if is_first.swap(false, SeqCst) { Err(needs.fail(())) } else { Ok(()) }
    });
    thread::scope(|scope| {
        scope.spawn(|| assets.load(&0));
        blocking.wait_for(1);
        let [held_up, _] = [0, 1].map(|key| assets.request(&key));
        slow.wait_for(1);
        blocking.open();
        wait_until(|| held_up.result().is_some());
        slow.open();
    });
}

#[test]
fn idle_loader_threads_end_and_new_ones_start() {
    thread_local!(static ALIVE: OnceCell<Arc<()>> = const { OnceCell::new() });
    let (alive, together) = (Arc::new(()), Barrier::new(4));
    let theirs = Arc::downgrade(&alive);
    let tiles = Tiles::new(move |_, _| {
        ALIVE.with(|mark| _ = mark.get_or_init(|| theirs.upgrade().unwrap()));
        together.wait();
        Ok(())
    });
    let load =
        |keys: [u32; 4]| keys.map(|key| tiles.request(&key)).map(block_on).map(Result::unwrap);
    load([0, 1, 2, 3]);
    assert_eq!(Arc::strong_count(&alive), 5);
    wait_until(|| {
        thread::sleep(SECOND / 10);
        Arc::strong_count(&alive) == 1
    });
    load([4, 5, 6, 7]);
}
