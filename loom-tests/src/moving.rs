//! A batch on the move, against all who must find every object, and a magazine that grows.

use crate::harness::{Census, Mode, Object, cycle, in_both_modes, model, spawn, stock};
use loom::sync::Arc;
use loom::thread::{self, JoinHandle};
use magpool::{OwnedPooled, Pool, Pooled, TakeError};

/// What the main thread is about to do.
#[derive(Clone, Copy)]
enum Move {
    Spill,
    Refill,
}

/// Races a move with `other`, in a full pool of three. The main thread holds one object when the race begins. The
/// result has what it holds afterwards: nothing after a spill, and up to two after a refill.
fn against<R: 'static>(
    check: fn(&Census, &Pool<Object>, Vec<OwnedPooled<Object>>, R),
    other: fn(&Pool<Object>) -> R,
) {
    for kind in [Move::Spill, Move::Refill] {
        for mode in [Mode::Shared, Mode::Private] {
            model(2, move |census| {
                let pool = census.capped(3);
                let (held, other) = start(census, &pool, kind, mode, other);
                let result = other.join().unwrap();
                check(census, &pool, held, result);
            });
        }
    }
}

fn start<R: 'static>(
    census: &Census,
    pool: &Arc<Pool<Object>>,
    kind: Move,
    mode: Mode,
    other: fn(&Pool<Object>) -> R,
) -> (Vec<OwnedPooled<Object>>, JoinHandle<R>) {
    match kind {
        Move::Spill => {
            let third = pool.attach(census.object()).unwrap();
            stock(pool, 2, mode);
            let other = spawn(pool, other);
            drop(third);
            (Vec::new(), other)
        }
        Move::Refill => {
            stock(pool, 3, mode);
            let mut held = vec![pool.take_owned()];
            let other = spawn(pool, other);
            held.extend(pool.try_take().ok().map(Pooled::into_owned));
            (held, other)
        }
    }
}

#[test]
fn a_move_against_a_refusal() {
    against(
        |census, pool, held, taken: Result<_, TakeError>| {
            assert!(taken.is_ok(), "refused although an object was idle");
            drop((held, taken));
            census.assert_all_idle(pool);
        },
        |pool| pool.try_take().map(Pooled::into_owned),
    );
}

/// Nothing returns after the move, so a waiter that missed the batch would wait for ever.
#[test]
fn a_move_against_a_waiter() {
    against(
        |census, pool, held, taken| {
            drop((held, taken));
            census.assert_all_idle(pool);
        },
        Pool::take_owned,
    );
}

#[test]
fn a_move_against_a_lowered_cap() {
    against(
        |census, pool, held, ()| {
            assert_eq!(census.alive(), held.len().max(1));
            drop(held);
            assert_eq!(census.alive(), 1);
            census.assert_all_idle(pool);
        },
        |pool| pool.set_max_size(1).unwrap(),
    );
}

#[test]
fn a_move_against_a_close() {
    against(|census, _, held, ()| assert_eq!(census.alive(), held.len()), Pool::close);
}

/// An earlier refusal has revoked the limit, so nothing but the gate tells the waiter of the new one.
#[test]
fn a_raised_limit_against_a_waiter() {
    model(3, |census| {
        let pool = census.capped(1);
        cycle(&pool);
        let held = pool.take();
        assert!(pool.try_take().is_err());
        let waiter = spawn(&pool, cycle);
        drop(held);
        waiter.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

/// Counts how many objects the pool keeps when a thread with no magazine returns more than `max_idle`.
fn idle_when_full(census: &Census, pool: &Pool<Object>, in_use: usize) -> usize {
    let more = [(); 4].map(|()| Pooled::into_owned(pool.attach(census.object()).unwrap()));
    thread::spawn(|| drop(more)).join().unwrap();
    census.alive() - in_use
}

/// The other return finds no room, and takes back that of the magazine which is being refilled.
#[test]
fn a_refill_against_a_return_that_needs_its_room() {
    model(2, |census| {
        // That keeps the magazine shared. A heavy fence would show the batch to the visitor anyway.
        magpool::deny_heavy_fence(true);
        let pool = census.builder().max_idle(4).build();
        let theirs = pool.take_owned();
        stock(&pool, 3, Mode::Shared);
        let first = pool.take();
        let returner = thread::spawn(move || drop(theirs));
        let second = pool.take();
        returner.join().unwrap();
        assert_eq!(idle_when_full(census, &pool, 2), 4);
        drop((first, second));
    });
}

#[test]
fn a_spill_against_a_return_that_needs_its_room() {
    in_both_modes(2, |census, mode| {
        let pool = census.builder().max_idle(4).build();
        let [ours, theirs] = [(); 2].map(|()| pool.take_owned());
        stock(&pool, 2, mode);
        let returner = thread::spawn(move || drop(theirs));
        drop(ours);
        returner.join().unwrap();
        assert_eq!(census.alive(), 4, "there was room for all");
        assert_eq!(idle_when_full(census, &pool, 0), 4);
    });
}

#[test]
fn a_magazine_grows_against_a_steal() {
    in_both_modes(2, |census, mode| {
        let pool = census.pool();
        let mut second = pool.attach(census.object()).unwrap();
        stock(&pool, 1, mode);
        let thief = spawn(&pool, |pool| pool.take_idle().unwrap().work());
        second.work();
        drop(second);
        cycle(&pool);
        thief.join().unwrap();
        census.assert_all_idle(&pool);
    });
}
