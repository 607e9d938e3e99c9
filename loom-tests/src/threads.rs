//! A thread's first use, and its exit.

use crate::harness::{Mode, Object, cycle, model, on_dead_thread, spawn, stock};
use loom::sync::{Arc, mpsc};
use magpool::{FramePool, OwnedPooled, Pooled};
use std::cell::RefCell;

/// The workers race for a number, and the one that gets the third needs a longer table.
#[test]
fn first_use_by_two_threads() {
    model(2, |census| {
        let pool = census.pool();
        stock(&pool, 1, Mode::Shared);
        let workers = [spawn(&pool, cycle), spawn(&pool, cycle)];
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        census.assert_all_idle(&pool);
    });
}

/// Both find that the pool has no table of handles yet.
#[test]
fn first_handles_on_two_threads() {
    model(3, |census| {
        let pool = census.pool();
        let into_handle = |pool: &magpool::Pool<Object>| Pooled::into_handle(pool.take());
        let worker = spawn(&pool, into_handle);
        let handles = [into_handle(&pool), worker.join().unwrap()];
        assert_ne!(handles[0], handles[1]);
        assert_eq!(pool.release_all(), 2);
    });
}

/// The second thread can get the first one's number, and must then unload its private magazine.
#[test]
fn exit_against_first_use() {
    model(1, |census| {
        let pool = census.pool();
        let first = spawn(&pool, |pool| stock(pool, 1, Mode::Private));
        let mut object = census.object();
        object.work();
        let second = spawn(&pool, |pool| {
            drop(pool.attach(object));
            cycle(pool);
        });
        first.join().unwrap();
        second.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn return_from_a_thread_local_destructor_against_a_waiter() {
    loom::thread_local!(static KEPT: RefCell<Option<(OwnedPooled<Object>, Done)>> = RefCell::new(None));

    /// Loom's `join` does not wait for thread-local destructors.
    struct Done(mpsc::Sender<()>);

    impl Drop for Done {
        fn drop(&mut self) {
            self.0.send(()).unwrap();
        }
    }

    model(3, |census| {
        let pool = census.capped(1);
        let (done, finished) = mpsc::channel();
        let mut held = pool.take_owned();
        let worker = spawn(&pool, move |pool| {
            // Loom can only refuse a destructor a thread-local that was touched before.
            drop(pool.take_idle());
            held.work();
            KEPT.with(|kept| *kept.borrow_mut() = Some((held, Done(done))));
        });
        cycle(&pool);
        worker.join().unwrap();
        finished.recv().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn two_threads_take_from_a_frame_pool() {
    model(2, |census| {
        let maker = census.clone();
        let mut frame = Arc::new(FramePool::new(move || maker.object(), Object::clean));
        let take_three = |frame: &FramePool<Object>| (0..3).for_each(|_| frame.take().work());
        let worker = spawn(&frame, take_three);
        take_three(&frame);
        worker.join().unwrap();
        assert_eq!(frame.size(), 6);

        Arc::get_mut(&mut frame).unwrap().reset();
        let worker = spawn(&frame, |frame| frame.take().work());
        frame.take().work();
        worker.join().unwrap();
        assert_eq!(frame.size(), census.created());
    });
}

/// The worker has a number from another pool, so it looks into a table that is only now being made.
#[test]
fn a_lookup_against_the_first_table() {
    model(2, |census| {
        let pools = Arc::new([census.builder().build(), census.builder().build()]);
        cycle(&pools[0]);
        let held = pools[1].take();
        let worker = spawn(&pools, |[used, new]| {
            cycle(used);
            drop(new.take_idle());
        });
        drop(held);
        worker.join().unwrap();
    });
}

/// The third number needs a longer table.
#[test]
fn takes_and_returns_against_a_longer_table() {
    model(1, |census| {
        let (pool, other) = (census.pool(), census.pool());
        let theirs = pool.take_owned();
        drop(pool.attach(census.object()));
        let ((has_id, ready), (release, parked)) = (mpsc::channel(), mpsc::channel());
        let second = spawn(&other, move |other| {
            cycle(other);
            has_id.send(()).unwrap();
            parked.recv().unwrap()
        });
        ready.recv().unwrap();
        let third = loom::thread::spawn(move || drop(theirs));
        cycle(&pool);
        third.join().unwrap();
        release.send(()).unwrap();
        second.join().unwrap();
        assert_eq!(pool.stats().idle, 2);
    });
}

/// A trim frees the magazine of a thread that has gone, while another thread is counting it.
#[test]
fn freeing_a_magazine_against_a_count() {
    model(2, |census| {
        let pool = census.pool();
        on_dead_thread(&pool, cycle);
        let counter = spawn(&pool, |pool| pool.stats().size);
        assert_eq!((pool.trim(1), counter.join().unwrap()), (0, 1));
        census.assert_all_idle(&pool);
    });
}

#[test]
fn freeing_a_magazine_hides_nothing() {
    model(2, |census| {
        let pool = census.capped(1);
        on_dead_thread(&pool, cycle);
        let taker = spawn(&pool, |pool| pool.try_take().map(Pooled::into_owned));
        assert_eq!(pool.trim(1), 0);
        taker.join().unwrap().unwrap().work();
        assert_eq!(census.created(), 1);
    });
}

#[test]
fn freeing_a_magazine_against_the_next_holder_of_its_number() {
    model(2, |census| {
        let pool = census.pool();
        let held = pool.take_owned();
        on_dead_thread(&pool, |pool| stock(pool, 1, Mode::Private));
        let heir = loom::thread::spawn(move || drop(held));
        assert_eq!(pool.trim(2), 0);
        heir.join().unwrap();
        assert_eq!(census.alive(), 2);
        census.assert_all_idle(&pool);
    });
}

/// Only the exit itself orders the owner's plain loads before the visit, which makes no heavy fence.
#[test]
fn a_visit_against_an_exit_that_no_one_has_joined() {
    model(2, |census| {
        let pool = census.pool();
        let owner = spawn(&pool, |pool| {
            stock(pool, 1, Mode::Private);
            cycle(pool);
        });
        loom::thread::yield_now();
        pool.trim(0);
        owner.join().unwrap();
        census.assert_all_idle(&pool);
    });
}
