//! nexus-pool, in the workloads where one thread does all the taking. Threads cannot share its pools, so each
//! is built on the thread that takes from it, and none can be a `Contender`.

use super::contenders::buffer;
use super::drivers::{IN_FLIGHT, race, relay};
use super::{Entrant, Role, entrant};
use nexus_pool::{local, sync};
use std::hint::black_box;
use std::time::Duration;

pub fn peer(run: impl Fn(u64) -> Duration + 'static) -> Entrant {
    entrant("nexus-pool", Role::Peer, run)
}

fn pool(peak: usize) -> local::Pool<Vec<u8>> {
    local::Pool::with_capacity(peak, buffer, Vec::clear)
}

#[inline(always)]
fn take_and_return(pool: &local::Pool<Vec<u8>>) {
    black_box(&mut *pool.acquire());
}

pub fn cycle(ops: u64) -> Duration {
    race(1, ops, 1, |_| {
        let pool = pool(1);
        move || take_and_return(&pool)
    })
}

/// Its very best case. It moves objects by value, so a `Box` suits it. And the type is used nowhere else, so the
/// compiler inlines the guard's one drop.
pub fn cycle_alone(ops: u64) -> Duration {
    race(1, ops, 1, |_| {
        let pool = local::BoundedPool::new(1, || Box::new(buffer()), |buffer| buffer.clear());
        move || _ = black_box(&mut **pool.try_acquire().expect("its one object is idle"))
    })
}

pub fn hold(held: usize, ops: u64) -> Duration {
    race(1, ops, held, |_| {
        let (pool, mut guards) = (pool(held), Vec::with_capacity(held));
        move || {
            guards.extend((0..held).map(|_| pool.acquire()));
            guards.iter_mut().for_each(|guard| _ = black_box(&mut **guard));
            guards.clear();
        }
    })
}

pub fn rotate(count: usize, ops: u64) -> Duration {
    race(1, ops, count, |_| {
        let pools: Vec<_> = (0..count).map(|_| pool(1)).collect();
        move || pools.iter().for_each(take_and_return)
    })
}

/// Its other pool, whose guards can go to another thread.
pub fn hand_over(batch: usize, ops: u64) -> Duration {
    relay(batch, ops, || {
        let pool = sync::Pool::new(IN_FLIGHT * batch, buffer, Vec::clear);
        move |guards: &mut Vec<_>| {
            guards.extend((0..batch).map(|_| pool.try_acquire().expect("it has room for all")));
            guards.iter_mut().for_each(|guard| _ = black_box(&mut **guard));
        }
    })
}
