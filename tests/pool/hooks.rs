//! The order of the hooks, and panics and re-entry in each.

use crate::common::*;
use magpool::{Pool, Pooled};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

const CLOSURES: [&str; 8] =
    ["create", "validate", "reset", "on_take", "on_return", "keep_if", "on_destroy", "drop"];

type Spy = Arc<dyn Fn(&'static str) + Send + Sync>;

struct Spied(Spy);

impl Drop for Spied {
    fn drop(&mut self) {
        (self.0)("drop");
    }
}

/// A pool that reports each piece of user code that it runs.
fn spied(
    lazy: bool,
    spy: impl Fn(&'static str) + Send + Sync + 'static,
) -> magpool::PoolBuilder<Spied> {
    let spy: Spy = Arc::new(spy);
    let create = move || {
        spy("create");
        Spied(spy.clone())
    };
    let builder = Pool::builder(create, |object| (object.0)("reset"))
        .validate(|object| ((object.0)("validate"), true).1)
        .keep_if(|object| ((object.0)("keep_if"), true).1)
        .on_take(|object| (object.0)("on_take"))
        .on_return(|object| (object.0)("on_return"))
        .on_destroy(|object| (object.0)("on_destroy"));
    if lazy { builder.lazy_reset() } else { builder }
}

fn logged(lazy: bool, prewarm: usize) -> (Pool<Spied>, Log) {
    let log = Log::default();
    let theirs = log.clone();
    (spied(lazy, move |event| theirs.push(event)).prewarm(prewarm).build(), log)
}

#[test]
fn eager_order() {
    let (pool, log) = logged(false, 0);
    drop(pool.take());
    assert_eq!(log.take(), "create on_take on_return keep_if reset");
    let object = Pooled::detach(pool.take());
    assert_eq!(log.take(), "validate on_take");
    Pooled::discard(pool.attach(object).unwrap());
    assert_eq!(log.take(), "on_take on_destroy drop");
}

// Promise: A reused object is clean.
#[test]
fn lazy_order_in_both_modes() {
    let (pool, log) = logged(true, 1);
    drop(pool.take());
    assert_eq!(log.take(), "create validate on_take on_return keep_if");
    for _ in 0..WARM {
        drop(pool.take_owned());
        assert_eq!(log.take(), "validate reset on_take on_return keep_if");
    }
}

#[test]
fn failed_tests_destroy_and_the_take_goes_on() {
    let census = Census::default();
    let pool =
        census.builder().keep_if(|object| object.id != 0).validate(|object| object.id > 2).build();
    burst(&pool, 4);
    assert_eq!(census.alive(), 3);
    let taken = [pool.take(), pool.take()];
    assert_eq!((taken.each_ref().map(|object| object.id), census.alive()), ([3, 4], 2));
}

// Promise: A reused object is clean.
#[test]
fn an_object_is_reset_after_its_holder_panics() {
    let census = Census::default();
    for pool in [census.builder().build(), census.builder().lazy_reset().build()] {
        assert!(booms(|| {
            let mut object = pool.take();
            object.work();
            boom()
        }));
        assert!(!pool.take_idle().unwrap().dirty);
    }
}

/// A pool of one, whose `victim` closure panics once.
fn booby_trapped(lazy: bool, victim: &'static str) -> Pool<Spied> {
    let armed = AtomicBool::new(true);
    let spy = move |event| {
        if event == victim && armed.swap(false, SeqCst) {
            boom();
        }
    };
    spied(lazy, spy).max_size(1).build()
}

// Promise: A panic in your code costs only its object.
#[test]
fn a_panic_anywhere_destroys_the_object_and_frees_its_capacity() {
    for (victim, lazy, owned) in
        CLOSURES.into_iter().flat_map(|v| [(v, false, false), (v, true, false), (v, false, true)])
    {
        let pool = booby_trapped(lazy, victim);
        let life = || {
            if owned {
                drop(pool.take_owned())
            } else {
                drop(pool.take())
            }
            Pooled::discard(pool.take());
        };
        assert!(booms(life), "{victim}");
        let stats = pool.stats();
        assert_eq!((stats.size, stats.created), (0, stats.destroyed), "{victim}");
        assert!(!booms(life), "{victim}");
    }
}

#[test]
fn a_second_panic_while_unwinding_does_not_abort() {
    for victim in ["reset", "on_return", "keep_if", "on_destroy", "drop"] {
        let pool = booby_trapped(false, victim);
        assert!(booms(|| {
            let _held = pool.take_owned();
            pool.close();
            boom()
        }));
        assert_eq!(pool.stats().size, 0, "{victim}");
    }
}

#[test]
fn upkeep_finishes_before_a_panic_resumes() {
    type Job<'a> = &'a dyn Fn(&Pool<Object>);
    let start = Instant::now();
    let jobs: [Job<'_>; 5] = [
        &|pool| _ = pool.trim(0),
        &|pool| _ = pool.retain(|_| false),
        &|pool| _ = pool.retain(|_| boom()),
        &|pool| _ = pool.sweep_at(start) + pool.sweep_at(start + SECOND),
        &Pool::close,
    ];
    for job in jobs {
        let census = Census::default();
        let pool =
            census.builder().manual_sweep().idle_timeout(SECOND).on_destroy(|_| boom()).build();
        burst(&pool, 200);
        assert!(booms(|| job(&pool)));
        assert_eq!((census.alive(), pool.stats().size), (0, 0));
    }
}

// Promise: Your code runs under no lock of the pool's.
#[test]
fn every_closure_may_call_the_pool() {
    for (victim, max_size) in CLOSURES.into_iter().flat_map(|victim| [(victim, 1), (victim, 400)]) {
        let this = Arc::new(OnceLock::<Weak<Pool<Spied>>>::new());
        let (link, inside, entered) = (this.clone(), AtomicBool::new(false), Log::default());
        let log = entered.clone();
        let spy = move |event| {
            let Some(pool) = link.get().and_then(Weak::upgrade) else { return };
            if event == victim && !inside.swap(true, SeqCst) {
                drop((0..200).map(|_| pool.try_take()).collect::<Vec<_>>());
                drop((pool.take_idle(), pool.try_entry()));
                pool.retain(|_| pool.stats().size > 100);
                let _ = (pool.sweep(), pool.trim(1), pool.release_all());
                log.push(event);
                inside.store(false, SeqCst);
            }
        };
        let pool = Arc::new(
            spied(false, spy)
                .max_size(max_size)
                .manual_sweep()
                .idle_timeout(Duration::ZERO)
                .build(),
        );
        this.set(Arc::downgrade(&pool)).unwrap();
        drop(pool.take());
        drop(pool.take_owned());
        Pooled::discard(pool.take());
        let stats = pool.stats();
        assert_eq!(
            (stats.in_use, stats.size as u64),
            (0, stats.created - stats.destroyed),
            "{victim}"
        );
        assert!(entered.take().starts_with(victim));
    }
}

#[test]
fn a_panic_whose_payload_panics_does_not_cut_upkeep_short() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            boom();
        }
    }

    let census = Census::default();
    let on_destroy = |object: Object| {
        if object.id == 0 { boom() } else { std::panic::resume_unwind(Box::new(Bomb)) }
    };
    let pool = census.builder().prewarm(4).on_destroy(on_destroy).build();
    assert!(booms(|| pool.close()));
    assert_eq!(census.alive(), 0);
}

#[test]
fn on_destroy_may_begin_another_pass_for_each_of_very_many_objects() {
    const OBJECTS: usize = 20_000;
    let passes: [fn(&Pool<u8>); 5] = [
        |pool| pool.close(),
        |pool| _ = pool.trim(0),
        |pool| _ = pool.retain(|_| false),
        |pool| _ = pool.release_all(),
        |pool| _ = pool.sweep_at(Instant::now() + 7200 * SECOND),
    ];
    for (index, pass) in passes.into_iter().enumerate() {
        let pool = Arc::new_cyclic(|pool: &Weak<Pool<u8>>| {
            let pool = pool.clone();
            let builder = Pool::builder(|| 0, |_| ()).max_lifetime(3600 * SECOND);
            let builder = if index == 3 { builder.keep_if(|_| false) } else { builder };
            builder.on_destroy(move |_| pool.upgrade().iter().for_each(|pool| pass(pool))).build()
        });
        match index {
            3 => (0..OBJECTS).for_each(|_| _ = Pooled::into_handle(pool.take())),
            _ => burst(&pool, OBJECTS),
        }
        pass(&pool);
        assert_eq!((pool.stats().destroyed, pool.stats().size), (OBJECTS as u64, 0), "{index}");
    }
}
