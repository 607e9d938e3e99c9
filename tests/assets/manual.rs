//! With `manual_sweep`, only the user's threads unload.

use crate::Gate;
use crate::common::*;
use magpool::{AssetCache, Pool};
use std::sync::mpsc;
use std::thread::{self, ThreadId};
use std::time::Duration;

type Cache = AssetCache<u8, ()>;

/// Asset 1 needs asset 0, and then passes the gate. The receiver gets each unload, with its thread.
fn cache(gate: &Gate) -> (Cache, mpsc::Receiver<(u8, ThreadId)>) {
    let ((unloaded, unloads), gate) = (mpsc::channel(), gate.clone());
    let builder = Cache::builder(move |&key, needs| {
        if key == 1 {
            needs.load(&0)?;
            gate.pass();
        }
        Ok(())
    });
    let hook = move |&key: &u8, ()| _ = unloaded.send((key, thread::current().id()));
    (builder.manual_sweep().loader_threads(1).on_unload(hook).build(), unloads)
}

// Promise: With `manual_sweep`, nothing expires or unloads on the upkeep or loader threads.
#[test]
fn what_a_loader_thread_lets_go_waits_for_a_sweep_a_trim_or_the_end() {
    let ways: [fn(Cache) -> Option<Cache>; 4] = [
        |cache| (cache.sweep() == 1).then_some(cache),
        |cache| (cache.trim(9) == 1).then_some(cache),
        |cache| {
            cache.close();
            Some(cache)
        },
        |_| None,
    ];
    for (index, unload) in ways.into_iter().enumerate() {
        let gate = Gate::default();
        let (cache, unloads) = cache(&gate);
        let request = cache.request(&1);
        gate.wait_for(1);
        cache.invalidate(&0);
        request.cancel();
        gate.open();
        // The one thread has finished with the first request once it has answered the next.
        let _next = futures::executor::block_on(cache.request(&2));
        assert_eq!((unloads.try_recv().ok(), cache.stats().size), (None, 3));

        let cache = unload(cache);
        assert_eq!(cache.is_some(), index < 3);
        let here = thread::current().id();
        assert_eq!(unloads.try_iter().collect::<Vec<_>>(), [(1, here), (0, here)]);
    }
}

#[test]
fn so_does_what_the_upkeep_thread_lets_go_with_another_pools_object() {
    let (cache, unloads) = cache(&Gate::default());
    let pool = Pool::builder(|| None, |_| ()).idle_timeout(Duration::from_millis(10)).build();
    *pool.take() = cache.load(&0).ok();
    cache.invalidate(&0);
    wait_until(|| pool.stats().size == 0);
    assert_eq!((unloads.try_recv().ok(), cache.sweep()), (None, 1));
    assert_eq!(unloads.try_recv(), Ok((0, thread::current().id())));
}
