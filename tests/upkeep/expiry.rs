//! What expires with no call from the user, and what the thread leaves alone.

use crate::common::*;
use crate::{SHORT, Settings, TIMED, eventually, every_kind, managed, outlast_a_visit};
use futures::executor::block_on;
use magpool::{AssetCache, Pool};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

// Promise: Objects expire with no call from you, whichever thread returned them.
#[test]
fn every_kind_of_pool_gives_each_burst_back_whatever_its_sweep_limit() {
    let subjects = every_kind(Settings { sweep_limit: 1, ..TIMED });
    for bursts in 1..=2 {
        subjects.iter().for_each(|subject| (subject.burst)(5000));
        for subject in &subjects {
            eventually(|| subject.stats().size == 0);
            eventually(|| subject.stats().expired == 5000 * bursts);
            assert_eq!(subject.stats().destroyed, 5000 * bursts, "{}", subject.name);
        }
    }
}

#[test]
fn nothing_expires_early() {
    let subjects = every_kind(Settings { timeout: 3600 * SECOND, ..TIMED });
    subjects.iter().for_each(|subject| (subject.burst)(10));
    outlast_a_visit();
    subjects.iter().for_each(|subject| assert_eq!(subject.stats().idle, 10, "{}", subject.name));
}

// Promise: With `manual_sweep`, nothing expires or unloads on the upkeep or loader threads.
#[test]
fn a_manual_pool_and_one_that_its_owner_has_swept_are_left_alone() {
    let kinds = [Settings { is_manual: true, ..TIMED }, TIMED, TIMED].map(every_kind);
    kinds[1].iter().for_each(|subject| _ = (subject.sweep_at)(Instant::now()));
    kinds[2].iter().for_each(|subject| _ = subject.registry.sweep());
    kinds.iter().flatten().for_each(|subject| (subject.burst)(10));
    outlast_a_visit();
    for subject in kinds.iter().flatten() {
        assert_eq!(subject.stats().idle, 10, "{}", subject.name);
        let swept = [1, 2].map(|time| (subject.sweep_at)(Instant::now() + time * SECOND));
        assert_eq!(swept[0] + swept[1], 10, "{}", subject.name);
    }
}

#[test]
fn trim_and_maintain_leave_the_pool_to_the_thread() {
    let subjects = every_kind(TIMED);
    subjects.iter().for_each(|subject| _ = ((subject.burst)(10), subject.registry.trim(5)));
    let pools = [managed().manual_sweep().build(), managed().build()];
    for pool in &pools {
        assert_eq!(block_on(pool.maintain()), Ok(1));
        drop([(); 5].map(|()| block_on(pool.take())));
    }
    eventually(|| pools[1].stats().size == 1 && subjects.iter().all(|it| it.stats().size == 0));
    assert_eq!(pools[0].stats().size, 5);
}

#[test]
fn an_object_that_outlives_its_lifetime_in_use_goes_once_it_has_returned() {
    let pool = Pool::builder(|| 0, |_| ()).max_lifetime(SHORT).keep_at_least(1).build();
    let held = pool.take();
    outlast_a_visit();
    drop(held);
    eventually(|| pool.stats().size == 0);
}

#[test]
fn assets_keep_to_their_weight_and_expire_whenever_they_are_let_go() {
    let builder = || AssetCache::<u32, ()>::builder(|_, _| Ok(()));
    let weighed = builder().max_idle_weight(10, |()| 1).build();
    // Its hook does the counting, since a look at the cache could be what books the visit.
    let unloaded = Arc::new(AtomicUsize::new(0));
    let count = unloaded.clone();
    let timed = builder()
        .idle_timeout(SHORT)
        .on_unload(move |_, ()| _ = count.fetch_add(1, SeqCst))
        .build();
    let held: Vec<_> = (0..1000).map(|key| (weighed.load(&key), timed.load(&key))).collect();
    outlast_a_visit();
    drop(held);
    eventually(|| unloaded.load(SeqCst) == 1000 && weighed.stats().size == 10);
    assert!(weighed.get(&990).is_some());
}

#[test]
fn an_asset_cache_takes_any_error_type() {
    let builder = AssetCache::<u32, (), std::rc::Rc<str>>::builder(|_, _| Ok(()));
    let cache = builder.idle_timeout(SHORT).build();
    drop(cache.load(&0));
    eventually(|| cache.stats().size == 0);
}

#[test]
fn ten_thousand_pools_expire_on_one_thread() {
    let threads = Arc::new(Mutex::new(Vec::new()));
    let pool = |number: u32| {
        let threads = threads.clone();
        let note = move |_| threads.lock().unwrap().push(thread::current().id());
        Pool::builder(|| 0, |_| ())
            .idle_timeout(SHORT * (number % 5))
            .on_destroy(note)
            .prewarm(1)
            .build()
    };
    let _pools: Vec<_> = (0..10_000).map(pool).collect();
    eventually(|| threads.lock().unwrap().len() == 10_000);
    let threads = threads.lock().unwrap().clone();
    assert!(threads.iter().all(|&id| id == threads[0]) && threads[0] != thread::current().id());
}

#[test]
fn a_new_pool_has_a_second_and_then_a_tenth_between_visits() {
    let (times, start) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
    let seen = times.clone();
    // Each visit finds one object, and its hook leaves another for the next. The hook is slow, and its time
    // must not count as part of the pause.
    let pool = Arc::new_cyclic(|pool: &std::sync::Weak<Pool<u8>>| {
        let pool = pool.clone();
        let again = move |_| {
            seen.lock().unwrap().push(Instant::now());
            thread::sleep(SHORT / 2);
            pool.upgrade().inspect(|pool| drop(pool.attach(0)));
        };
        Pool::builder(|| 0, |_| ())
            .idle_timeout(Duration::ZERO)
            .on_destroy(again)
            .prewarm(1)
            .build()
    });
    eventually(|| times.lock().unwrap().len() >= 5);
    let times = times.lock().unwrap().clone();
    assert!(times[0] - start >= SECOND);
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= SHORT / 2 + SHORT), "{times:?}");
    pool.close();
}

#[test]
fn a_hook_that_panics_stops_neither_its_pool_nor_the_thread() {
    let census = Census::default();
    let pool = census.builder().idle_timeout(SHORT).on_destroy(|_| boom()).build();
    for _ in 0..2 {
        burst(&pool, 3);
        eventually(|| pool.stats().size == 0);
    }
    assert_eq!((census.created(), census.alive()), (6, 0));
}

#[test]
fn a_drop_waits_for_its_own_pools_sweep_and_no_other() {
    let ((began, has_begun), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel::<()>());
    let (census, may_go_on) = (Census::default(), Mutex::new(may_go_on));
    let slow = move |_| _ = (began.send(()), may_go_on.lock().unwrap().recv());
    let mut pool =
        Arc::new(census.builder().idle_timeout(SHORT).on_destroy(slow).prewarm(1).build());
    has_begun.recv().unwrap();
    assert!(Arc::get_mut(&mut pool).is_some());
    every_kind(TIMED).into_iter().for_each(|other| (other.burst)(1));

    let dropper = thread::spawn(move || (drop(pool), census.alive()).1);
    thread::sleep(SHORT);
    assert!(!dropper.is_finished());
    drop(go_on);
    assert_eq!(dropper.join().unwrap(), 0);
}

#[test]
fn a_hook_may_sweep_or_drop_its_own_pool() {
    let (census, home) = (Census::default(), Arc::new(Mutex::new(None::<Pool<Object>>)));
    let same = home.clone();
    let end = move |_| {
        let pool = same.lock().unwrap().take();
        pool.inspect(|pool| _ = pool.sweep());
    };
    let mut place = home.lock().unwrap();
    *place = Some(census.builder().idle_timeout(SHORT).on_destroy(end).prewarm(3).build());
    drop(place);
    // The hooks go too, once the sweep has let go of them.
    eventually(|| census.alive() == 0 && Arc::strong_count(&home) == 1);
}

#[test]
fn a_sweep_leaves_a_managed_pool_with_the_default_timeout_to_the_thread() {
    let [default, chosen] = [None, Some(600 * SECOND)].map(|timeout| {
        let builder = magpool::ManagedPool::builder(crate::Units).max_lifetime(5 * SHORT);
        let pool =
            timeout.into_iter().fold(builder, |it, timeout| it.idle_timeout(timeout)).build();
        pool.sweep();
        drop(futures::executor::block_on(pool.take()));
        pool
    });
    eventually(|| default.stats().size == 0);
    outlast_a_visit();
    assert_eq!(chosen.stats().size, 1);
}
