//! What needs a clock or threads.

use crate::plain::{Fragile, at_once, chain_of_assets};
use magpool::{BufferPool, KeyedPool, ManagedPool, Pool, Registry, TakeError};
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

const MOMENT: Duration = Duration::from_millis(1);

pub fn run() {
    let pools = Registry::new();
    let strings = Pool::builder(String::new, String::clear).max_size(1).idle_timeout(MOMENT);
    let strings = pools.register(strings.build()).unwrap();
    let buffers = BufferPool::<u8>::builder().max_bytes(4096).idle_timeout(MOMENT).build();
    let buffers = pools.insert("buffers", buffers).unwrap();
    let keyed = KeyedPool::<u8, u8>::builder(|_| ()).idle_timeout(MOMENT).build();
    let keyed = pools.insert("keyed", keyed).unwrap();
    let _sweeper = pools.spawn_sweeper(MOMENT).unwrap();

    let work = || {
        for key in (0..4).cycle().take(1000) {
            let (mut text, _buffer) = (strings.take(), buffers.take(4096));
            text.push('x');
            assert_eq!((text.len(), *keyed.take_with(&key, || key).unwrap()), (1, key));
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
    let start = Instant::now();
    while pools.stats().iter().any(|(_, stats)| stats.size > 0) {
        assert!(start.elapsed().as_secs() < 60, "nothing expires: {pools:?}");
        thread::sleep(MOMENT);
    }

    let managed = ManagedPool::builder(Fragile).max_size(1).wait_timeout(MOMENT).build();
    let context = &mut Context::from_waker(Waker::noop());
    assert!(pin!(managed.take()).poll(context).is_pending());
    let _only = at_once(managed.take()).unwrap();
    let mut late = pin!(managed.take());
    assert!(late.as_mut().poll(context).is_pending());
    thread::sleep(MOMENT);
    assert_eq!(at_once(late).unwrap_err(), TakeError::TimedOut);

    let (assets, (send, loaded)) = (chain_of_assets(), mpsc::channel());
    assets.request(&4).then(move |asset| send.send(*asset.unwrap()).unwrap());
    assert_eq!(loaded.recv(), Ok(10));
}
