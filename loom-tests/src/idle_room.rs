//! `max_idle`, whose room magazines are granted and lose again.

use crate::harness::{Mode, in_both_modes, model, spawn, stock};
use loom::sync::Arc;
use loom::thread;
use magpool::Pooled;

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
        let pool = Arc::new(census.builder().max_idle(4).build());
        stock(&pool, 3, Mode::Shared);
        Pooled::discard(pool.take());
        let [second, third] = [(); 2].map(|()| pool.attach(census.object()).unwrap());
        let inspector = spawn(&pool, |pool| pool.retain(|_| true));
        let first = pool.take_idle();
        inspector.join().unwrap();
        drop((first, second, third, pool.attach(census.object())));
        assert_eq!(census.alive(), 4);
    });
}
