//! `max_idle`, whose room magazines are granted and lose again.

use crate::harness::{Mode, in_both_modes, model, on_dead_thread, spawn, stock};
use loom::sync::Arc;
use loom::thread;
use magpool::Pooled;
use std::time::Duration;

#[test]
fn racing_returns_keep_max_idle() {
    model(2, |census| {
        let pool = Arc::new(census.builder().max_idle(1).build());
        let [ours, theirs] = [(); 2].map(|()| pool.take_owned());
        let returner = thread::spawn(move || drop(theirs));
        drop(ours);
        returner.join().unwrap();
        assert!(census.alive() <= 1);
        drop(pool.attach(census.object()));
        assert_eq!(census.alive(), 1);
        census.assert_all_idle(&pool);
    });
}

/// All the room is this thread's, and unfilled. It fills it while the other takes it back.
#[test]
fn a_return_against_the_loss_of_its_room() {
    in_both_modes(2, |census, mode| {
        let pool = Arc::new(census.builder().max_idle(1).build());
        let theirs = pool.take_owned();
        stock(&pool, 1, mode);
        let ours = pool.take();
        let returner = thread::spawn(move || drop(theirs));
        drop(ours);
        returner.join().unwrap();
        assert_eq!(census.alive(), 1);
        census.assert_all_idle(&pool);
    });
}

// Promise: `max_idle` is exact.
#[test]
fn room_for_every_object_refuses_none() {
    in_both_modes(2, |census, mode| {
        let pool = Arc::new(census.builder().max_idle(2).build());
        stock(&pool, 2, mode);
        let [ours, theirs] = [(); 2].map(|()| pool.take_owned());
        let returner = thread::spawn(move || drop(theirs));
        drop(ours);
        returner.join().unwrap();
        assert_eq!(census.alive(), 2);
        census.assert_all_idle(&pool);
    });
}

/// A batch brings its room along, and an unload must move the objects whose room it takes.
#[test]
fn a_refill_against_the_loss_of_its_room() {
    model(2, |census| {
        let pool = Arc::new(census.builder().max_idle(4).idle_timeout(Duration::MAX).build());
        let ours = pool.take();
        // That leaves a batch in the depot, and then a magazine of one slot here.
        on_dead_thread(&pool, |pool| {
            stock(pool, 3, Mode::Shared);
            Pooled::discard(pool.take());
        });
        pool.trim(2);
        drop(ours);
        let sweeper = spawn(&pool, |pool| pool.sweep());
        thread::yield_now();
        let held = [pool.take_idle(), pool.take_idle()];
        sweeper.join().unwrap();
        // Another thread fills what room there is, since this one would notice its lost limit.
        let more = [(); 4].map(|()| Pooled::into_owned(pool.attach(census.object()).unwrap()));
        thread::spawn(|| drop(more)).join().unwrap();
        assert_eq!(census.alive() - held.iter().flatten().count(), 4);
    });
}

/// The waiter revokes the only magazine's limit, which must not look like a magazine that is full.
#[test]
fn a_return_with_room_against_a_waiter() {
    in_both_modes(2, |census, mode| {
        let pool = Arc::new(magpool::Pool::manual_builder(|_| ()).max_idle(1).build());
        let [_kept, first] = [(); 2].map(|()| pool.attach(census.object()).unwrap());
        drop(first);
        // Each leaves the countdown elsewhere, and so one of the two returns takes the slow path.
        if mode == Mode::Private {
            drop(pool.take_idle());
        }
        let returned = pool.take_idle().unwrap();
        let waiter = spawn(&pool, |pool| pool.take_idle_timeout(Duration::MAX).map(Pooled::detach));
        drop(returned);
        assert!(waiter.join().unwrap().is_ok());
    });
}
