//! The child of a `fork`. Each test gets a process.

use crate::common::*;
use crate::guests::STARTERS;
use crate::process::in_own_process;
use crate::{SHORT, Settings, TIMED, allocator, eventually, every_kind, outlast_a_visit};
use futures::executor::block_on;
use magpool::{AssetCache, Pool, Pooled};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Barrier, mpsc};
use std::thread;

/// Whether the child got through `test` with no panic, and within a minute.
fn passes_in_child(test: impl FnOnce()) -> bool {
    // SAFETY: the child needs no lock that another thread holds, and exits without returning.
    unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(test)).is_err().into());
        }
        libc::waitpid(child, &raw mut status, 0);
        status == 0
    }
}

// Promise: A forked child can build and use pools.
#[test]
fn a_fork_waits_for_the_sweep_and_the_child_starts_its_own_thread() {
    in_own_process(|| {
        let ((began, has_begun), census) = (mpsc::channel(), Census::default());
        let slow = move |_| _ = began.send(()).map(|()| thread::sleep(SHORT));
        let pool = census.builder().idle_timeout(SHORT).on_destroy(slow).prewarm(3).build();
        let untouched = Census::default();
        let _parents = untouched.builder().idle_timeout(SECOND).prewarm(1).build();
        let subjects = every_kind(Settings { timeout: SECOND, ..TIMED });
        subjects.iter().for_each(|subject| (subject.burst)(10));
        has_begun.recv().unwrap();
        drop(has_begun);
        assert!(passes_in_child(|| {
            let alive = untouched.alive();
            assert_eq!(census.alive(), 0);
            burst(&pool, 3);
            eventually(|| census.alive() == 0 && subjects.iter().all(|it| it.stats().size == 0));
            outlast_a_visit();
            assert_eq!(untouched.alive(), alive);
        }));
        eventually(|| untouched.alive() == 0);
    });
}

#[test]
fn a_child_is_lent_its_parents_objects_and_can_destroy_them() {
    in_own_process(|| {
        let census = Census::default();
        let pool = census.builder().idle_timeout(3600 * SECOND).prewarm(2).build();
        assert!(passes_in_child(|| {
            assert!(pool.take().id < 2);
            drop(pool);
            assert_eq!((census.created(), census.alive()), (2, 0));
        }));
    });
}

#[test]
fn the_handlers_neither_free_nor_allocate() {
    in_own_process(|| {
        let subjects = every_kind(Settings { timeout: 3600 * SECOND, ..TIMED });
        subjects.iter().for_each(|subject| (subject.burst)(10));
        let counts = || (allocator::calls(), allocator::freed());
        let before = counts();
        assert!(passes_in_child(|| assert_eq!(counts(), before)));
    });
}

#[test]
fn a_child_joins_no_thread_of_its_parents_and_can_start_its_own() {
    in_own_process(|| {
        let owners = STARTERS.map(|(_, start)| start(Box::new(|| ())));
        let cache = AssetCache::<u8, u8>::new(|&key, _| Ok(key));
        block_on(cache.request(&0)).unwrap();
        // By now the threads that a fork does not wait for have left their locks.
        outlast_a_visit();
        assert!(passes_in_child(|| {
            assert_eq!(*block_on(cache.request(&1)).unwrap(), 1);
            let [upkeep, timer, sweeper, loader] = owners;
            // The sweeper's registry may have been in the middle of a sweep.
            let (sweeper, registry) =
                *sweeper.downcast::<(magpool::Sweeper, magpool::Registry)>().unwrap();
            std::mem::forget(registry);
            drop((upkeep, timer, sweeper, loader, cache));
        }));
    });
}

#[test]
fn a_child_can_start_a_thread_while_its_parents_was_starting_or_ending() {
    in_own_process(|| {
        let timed = || Pool::builder(|| 0, |_| ()).idle_timeout(SECOND).prewarm(1).build();
        for round in 0..200 {
            let pool = timed();
            if round % 2 == 0 {
                pool.close();
            }
            assert!(passes_in_child(|| {
                let cache = AssetCache::<u8, ()>::new(|_, _| Ok(()));
                assert!(block_on(cache.request(&0)).is_ok());
            }));
        }
    });
}

// Promise: A forked child can build and use pools.
#[test]
fn a_child_can_build_a_pool_while_its_parent_was_building_its_first() {
    in_own_process(|| {
        let use_a_pool = || {
            let pool = Pool::builder(|| 0, |_| ()).idle_timeout(SECOND).manual_sweep().build();
            assert!(pool.contains(Pooled::into_handle(pool.take())));
        };
        let barrier = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                barrier.wait();
                use_a_pool();
            });
            barrier.wait();
            // The first pool of a process with threads takes some milliseconds.
            thread::sleep(SHORT / 100);
            assert!(passes_in_child(use_a_pool));
        });
    });
}
