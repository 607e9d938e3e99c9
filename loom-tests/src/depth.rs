//! Magazines that deepen, are unloaded by a thief, and turn shallow again.

use crate::harness::{Mode, Object, cycle, in_both_modes, model, spawn, stock};
use magpool::{Pool, Pooled};

/// Leaves three objects in this thread's magazine, which one spill and one refill have deepened.
fn stock_deep(pool: &Pool<Object>, mode: Mode) {
    stock(pool, 3, Mode::Shared);
    stock(pool, 3, Mode::Private);
    if mode == Mode::Shared {
        visit_while_holding(pool, 1);
    }
}

/// A pass unloads a magazine with more than two objects, and only visits one with fewer.
fn visit_while_holding(pool: &Pool<Object>, count: usize) {
    let held: Vec<_> = (0..count).map(|_| pool.take()).collect();
    pool.retain(|_| true);
    drop(held);
}

fn steal_for_good(pool: &Pool<Object>) {
    if let Some(object) = pool.take_idle() {
        Pooled::detach(object).work();
    }
}

/// The thief can read the top before the move to the deep slots, and find the slots after it.
#[test]
fn deepening_against_a_thief() {
    in_both_modes(2, |census, mode| {
        let pool = census.pool();
        stock(&pool, 3, mode);
        let thief = spawn(&pool, |pool| pool.retain(|object| object.dirt() != 0));
        let mut held = [pool.take_idle(), pool.take_idle()];
        held.iter_mut().flatten().for_each(|object| object.work());
        drop(held);
        thief.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn unloading_against_a_take_and_return() {
    in_both_modes(1, |census, mode| {
        let pool = census.pool();
        stock_deep(&pool, mode);
        let thief = spawn(&pool, steal_for_good);
        cycle(&pool);
        thief.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn two_thieves_unload_one_magazine() {
    model(1, |census| {
        let pool = census.pool();
        stock_deep(&pool, Mode::Private);
        let thieves = [spawn(&pool, steal_for_good), spawn(&pool, steal_for_good)];
        thieves.into_iter().for_each(|thief| thief.join().unwrap());
        census.assert_all_idle(&pool);
    });
}

#[test]
fn an_unload_hides_nothing() {
    model(2, |census| {
        let pool = census.capped(3);
        stock_deep(&pool, Mode::Private);
        let thief = spawn(&pool, |pool| Pooled::into_owned(pool.try_take().unwrap()));
        let ours = [pool.try_take().unwrap(), pool.try_take().unwrap()];
        drop((thief.join().unwrap(), ours));
        census.assert_all_idle(&pool);
    });
}

/// The thief can hide the object that it takes, and one batch on the move.
#[test]
fn unloading_against_trim() {
    model(2, |census| {
        let pool = census.pool();
        let fourth = pool.attach(census.object()).unwrap();
        stock_deep(&pool, Mode::Private);
        drop(fourth);
        let thief = spawn(&pool, steal_for_good);
        assert!(pool.trim(0) >= 1);
        thief.join().unwrap();
        census.assert_all_idle(&pool);
    });
}

#[test]
fn unloading_against_close() {
    model(2, |census| {
        let pool = census.pool();
        stock_deep(&pool, Mode::Private);
        let thief = spawn(&pool, steal_for_good);
        pool.close();
        thief.join().unwrap();
        assert_eq!(census.alive(), 0);
    });
}

/// The owner has lost the deep limit, so its return spills what lies above the usual one.
#[test]
fn turning_shallow_against_a_thief() {
    model(2, |census| {
        let pool = census.pool();
        let mut fourth = pool.attach(census.object()).unwrap();
        stock_deep(&pool, Mode::Private);
        visit_while_holding(&pool, 2);
        let thief = spawn(&pool, steal_for_good);
        fourth.work();
        drop(fourth);
        thief.join().unwrap();
        census.assert_all_idle(&pool);
    });
}
