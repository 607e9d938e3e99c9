//! Everything that neither blocks nor expires, and so must need no clock and no second thread.

use magpool::par::PooledIterator;
use magpool::{
    AssetCache, BufferPool, EntityPool, FramePool, HandleError, KeyedPool, ManagedPool, Manager,
    Pool, Pooled, RefMut, Registry, TakeError,
};
use rayon::prelude::*;
use std::convert::Infallible;
use std::future::{poll_fn, ready};
use std::mem::take;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// Enough to spill a magazine, and to make a key hot.
const MANY: usize = 2000;

pub fn run() {
    pools();
    handles_and_frames();
    entities();
    buffers();
    managed();
    keyed();
    assets();
    registry();
}

pub fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("it had nothing to wait for"),
    }
}

fn pools() {
    let strings = || Pool::builder(String::new, String::clear);
    let capped = || strings().max_size(MANY).max_idle(MANY);
    let checked = capped().validate(|_| true).lazy_reset().overtaking(Duration::from_millis(1));
    for pool in [strings().build(), capped().prewarm(8).build(), checked.build()] {
        for _ in 0..2 {
            let mut held: Vec<_> = (0..MANY).map(|_| pool.take_owned()).collect();
            assert!(held.iter().all(|text| text.is_empty()));
            held.iter_mut().for_each(|text| text.push('x'));
            if pool.max_size().is_some() {
                assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
                assert!(!pool.attach(String::new()).unwrap_err().is_closed());
                assert!(pool.take_idle().is_none());
            }
        }
        assert!(at_once(pool.take_async()).unwrap().is_empty());
        assert_eq!((pool.stats().idle, pool.sweep(), pool.retain(|_| true)), (MANY, 0, 0));
        assert_eq!(pool.trim(1), MANY - 1);
        assert_eq!(pool.set_max_size(1).is_ok(), pool.max_size().is_some());
        let lengths = (0..100).into_par_iter().map_pooled(&pool, |text, _| text.len());
        assert_eq!(lengths.sum::<usize>(), 0);
        pool.close();
        at_once(pool.drained());
        assert_eq!(pool.try_take().unwrap_err(), TakeError::Closed);
    }
}

fn handles_and_frames() {
    let mut pool = Pool::new(|| 0, |number| *number = 0);
    let mut scratch = FramePool::<Vec<u8>>::default();
    let handles: Vec<_> = (0..MANY).map(|_| Pooled::into_handle(pool.take())).collect();
    *pool.get_mut(handles[7]).unwrap() = 7;
    let missed = pool.par_for_each(|number| {
        scratch.take().push(*number);
        if *number != 7 {
            assert!(RefMut::release(number));
        }
    });
    assert_eq!(missed, []);
    assert_eq!(pool.get(handles[0]).unwrap_err(), HandleError::Stale);
    assert_eq!((pool.release_all(), pool.trim(0)), (1, MANY));
    pool.shrink_to_fit();
    scratch.reset();
    assert!(scratch.size() >= MANY && scratch.take().is_empty());
}

fn entities() {
    let mut units = EntityPool::new(|| 0, |number| *number = 0);
    let ids: Vec<_> = (0..MANY).map(|_| units.spawn().unwrap().0).collect();
    units[ids[7]] = 7;
    let saved = units.clone();
    units.par_retain(|_, number| *number == 7);
    assert!(units.len() == 1 && !units.contains(ids[0]));
    units.clone_from(&saved);
    assert!(units.iter().eq(saved.iter()));
}

fn buffers() {
    let pool = BufferPool::<u8>::builder().max_bytes(1 << 20).max_idle_bytes(1 << 16).build();
    for length in (0..MANY).map(|step| 64 << (step % 12)) {
        pool.take(length).resize(length + length % 3, 1);
    }
    let all = at_once(pool.take_async(1 << 20)).unwrap();
    assert_eq!(pool.try_take(1).unwrap_err(), TakeError::Exhausted);
    assert_eq!(pool.try_take(2 << 20).unwrap_err(), TakeError::TooLarge);
    drop(all);
    assert_eq!((pool.sweep(), pool.trim(0), pool.total_bytes()), (0, 0, 0));
}

/// Its connects take two polls, and its connections die once they have been used.
pub struct Fragile;

impl Manager for Fragile {
    type Object = bool;
    type Error = Infallible;

    async fn create(&self) -> Result<bool, Infallible> {
        let mut is_first = true;
        poll_fn(|_| if take(&mut is_first) { Poll::Pending } else { Poll::Ready(Ok(true)) }).await
    }

    async fn check(&self, is_alive: &mut bool) -> bool {
        *is_alive
    }
}

fn managed() {
    let pool = ManagedPool::builder(Fragile).max_size(1).min_idle(1).build();
    let context = &mut Context::from_waker(Waker::noop());
    assert!(pin!(pool.maintain()).poll(context).is_pending());
    let mut held = at_once(pool.take()).unwrap();
    assert_eq!(at_once(pool.take_until(ready(()))).unwrap_err(), TakeError::TimedOut);

    let mut waiter = pin!(pool.take());
    assert!(waiter.as_mut().poll(context).is_pending());
    *held = false;
    drop(held);
    assert!(waiter.as_mut().poll(context).is_pending());
    assert!(*at_once(waiter).unwrap());
    pool.close();
    at_once(pool.drained());
    assert_eq!(pool.stats().destroyed, 2);
}

fn keyed() {
    let pool = KeyedPool::<usize, usize>::builder(|_| ()).max_size(8).build();
    for key in (0..MANY).flat_map(|key| [0, key]) {
        assert_eq!(*pool.take_with(&key, || key).unwrap(), key);
    }
    assert_eq!((pool.sweep(), pool.remove(&0), pool.trim(0), pool.key_count()), (0, 1, 7, 0));
}

pub fn chain_of_assets() -> AssetCache<u32, u32> {
    AssetCache::new(|&key, needs| Ok(if key == 0 { 0 } else { *needs.load(&(key - 1))? + key }))
}

fn assets() {
    let cache = chain_of_assets();
    assert_eq!(*cache.load(&4).unwrap(), 10);
    assert_eq!(*at_once(cache.request(&3)).unwrap(), 6);
    assert_eq!((cache.sweep(), cache.invalidate(&3), cache.trim(0)), (0, 2, 3));
    #[cfg(target_family = "wasm")]
    assert!(matches!(*at_once(cache.request(&1)).unwrap_err(), magpool::LoadError::NoThread(_)));
}

fn registry() {
    let pools = Registry::new();
    pools.take::<String>().push('x');
    drop(pools.insert("buffers", BufferPool::<u8>::new()).unwrap().take(100));
    drop(pools.insert("assets", chain_of_assets()).unwrap().load(&0).unwrap());
    assert_eq!((pools.sweep(), pools.stats().len(), pools.trim(0)), (0, 3, 3));
}
