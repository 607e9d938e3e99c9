//! Takes, returns, steals and the depot.

use crate::harness::{Mode, cycle, in_both_modes, model, spawn, stock};
use loom::sync::{Arc, mpsc};
use magpool::Pooled;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[test]
fn take_against_return() {
    in_both_modes(3, |census, mode| {
        let pool = census.pool();
        stock(&pool, 1, mode);
        let mut held = pool.take();
        let taker = spawn(&pool, cycle);
        held.work();
        drop(held);
        taker.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn steal_against_take() {
    in_both_modes(3, |census, mode| {
        let pool = census.pool();
        stock(&pool, 1, mode);
        let thief = spawn(&pool, |pool| pool.take_idle().map(Pooled::into_owned));
        let mut ours = pool.take_idle().map(Pooled::into_owned);
        let mut theirs = thief.join().unwrap();
        assert_eq!(ours.iter_mut().chain(&mut theirs).map(|object| object.work()).count(), 1);
    });
}

/// The thief's view of the top can date from before the slot was emptied and filled again.
#[test]
fn steal_against_takes_and_returns() {
    in_both_modes(2, |census, mode| {
        let pool = census.pool();
        stock(&pool, 1, mode);
        let thief =
            spawn(&pool, |pool| pool.take_idle().map(|object| Pooled::detach(object).work()));
        cycle(&pool);
        cycle(&pool);
        thief.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

/// A private take leaves its pointer behind in the slot, where no thief may find it.
#[test]
fn steal_against_a_push_over_garbage() {
    model(2, |census| {
        let pool = census.pool();
        let (first, second) =
            (pool.attach(census.object()).unwrap(), pool.attach(census.object()).unwrap());
        stock(&pool, 1, Mode::Private);
        let mut held = pool.take();
        let thief = spawn(&pool, |pool| pool.trim(0));
        drop((first, second));
        drop(pool.take_idle().map(Pooled::detach));
        thief.join().unwrap();
        held.work();
        drop(held);
        census.assert_all_idle(&pool);
    });
}

/// The thief is already visiting when the garbage is overwritten.
#[test]
fn a_visit_against_a_push_over_garbage() {
    model(2, |census| {
        let pool = census.pool();
        stock(&pool, 2, Mode::Private);
        let held = pool.take();
        let thief = spawn(&pool, |pool| pool.take_idle().map(Pooled::detach));
        loom::thread::yield_now();
        drop(held);
        assert!(thief.join().unwrap().is_some());
        assert_eq!(pool.stats().idle, 1);
    });
}

/// The second thief relies on the first one's heavy fence.
#[test]
fn two_thieves_against_a_private_take() {
    model(2, |census| {
        let pool = census.pool();
        stock(&pool, 1, Mode::Private);
        let steal = |pool: &magpool::Pool<_>| pool.take_idle().map(Pooled::detach);
        let thieves = [spawn(&pool, steal), spawn(&pool, steal)];
        let mut found = Vec::from_iter(steal(&pool));
        found.extend(thieves.into_iter().filter_map(|thief| thief.join().unwrap()));
        assert_eq!(found.len() + pool.stats().idle, 1);
        found.iter_mut().for_each(crate::harness::Object::work);
    });
}

/// A visit lasts through one countdown and ends in the next. The owner turns private, and meets
/// the gap.
#[test]
fn a_long_visit_against_turning_private() {
    model(2, |census| {
        // Neither tells the owner anything that loom can see.
        let stolen = std::sync::Arc::new(AtomicBool::new(false));
        let (resume, paused) = mpsc::channel();
        let (flag, paused) = (stolen.clone(), std::sync::Mutex::new(Some(paused)));
        let pause_once = move |_| {
            let paused = paused.lock().unwrap().take();
            flag.store(true, Relaxed);
            paused.into_iter().for_each(|paused| paused.recv().unwrap());
        };
        let pool = Arc::new(census.builder().on_destroy(pause_once).build());
        let spare = pool.attach(census.object()).unwrap();
        stock(&pool, 1, Mode::Shared);
        let visitor = spawn(&pool, |pool| pool.trim(0));
        // Loom gives no stale value to a thread that has yielded since it saw that value.
        let await_steal = move || {
            while !stolen.load(Relaxed) {
                loom::thread::yield_now();
            }
        };
        loom::thread::spawn(await_steal).join().unwrap();
        drop(spare);
        (0..2).for_each(|_| cycle(&pool));
        let held = pool.take();
        resume.send(()).unwrap();
        drop(held);
        let held = [pool.take_idle(), pool.take_idle()];
        assert_eq!((held.iter().flatten().count(), visitor.join().unwrap()), (1, 1));
    });
}

#[test]
fn overflow_against_steal_and_refill() {
    in_both_modes(2, |census, mode| {
        let pool = census.pool();
        let mut third = pool.attach(census.object()).unwrap();
        stock(&pool, 2, mode);
        let taker = spawn(&pool, |pool| {
            [pool.take(), pool.take()].iter_mut().for_each(|object| object.work())
        });
        third.work();
        drop(third);
        taker.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn two_threads_refill_from_one_batch() {
    model(2, |census| {
        let pool = census.pool();
        stock(&pool, 3, Mode::Shared);
        let workers = [spawn(&pool, cycle), spawn(&pool, cycle)];
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        census.assert_all_idle(&pool);
    });
}

/// A refill puts a third thread's objects into slots that a thief is already watching.
#[test]
fn refill_against_a_slow_thief() {
    model(1, |census| {
        let pool = census.pool();
        let overflow = [(); 3].map(|()| pool.take_owned());
        stock(&pool, 1, Mode::Shared);
        let thief =
            spawn(&pool, |pool| pool.take_idle().map(|object| Pooled::detach(object).work()));
        loom::thread::spawn(|| drop(overflow)).join().unwrap();
        let held = [pool.take_idle(), pool.take_idle()];
        thief.join().unwrap();
        drop(held);
    });
}

#[test]
fn three_workers_share_a_prewarmed_object() {
    model(1, |census| {
        let pool = Arc::new(census.builder().prewarm(1).build());
        let workers = [spawn(&pool, cycle), spawn(&pool, cycle)];
        cycle(&pool);
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        assert!(census.created() <= 3);
        census.assert_all_idle(&pool);
    });
}
