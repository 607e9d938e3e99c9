//! A thread that is paused in the middle of a warm take, here by its key's `Eq`.

use magpool::KeyedPool;
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

thread_local!(static PAUSE: Cell<Option<(Sender<()>, Receiver<()>)>> = const { Cell::new(None) });

#[derive(Clone, Debug)]
struct Key(u8);

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        if let Some((paused, resume)) = PAUSE.take() {
            paused.send(()).unwrap();
            resume.recv_timeout(Duration::from_secs(20)).expect("the other thread is held up");
        }
        self.0 == other.0
    }
}

impl Eq for Key {}

/// Runs `meanwhile` while a thread with slots for keys 0 and 1 is paused in that of key 0.
fn while_paused(meanwhile: impl FnOnce(&KeyedPool<Key, ()>)) {
    let pool = &KeyedPool::builder(|()| ()).idle_timeout(Duration::ZERO).manual_sweep().build();
    let touch = |key| drop(pool.take_with(&Key(key), || ()).unwrap());
    let ((paused, is_paused), (resume, may_resume)) = (mpsc::channel(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            (0..1000).for_each(|turn| touch(turn as u8 % 2));
            PAUSE.set(Some((paused, may_resume)));
            touch(0);
            (0..1000).for_each(|turn| touch(turn as u8 % 2));
        });
        is_paused.recv().unwrap();
        meanwhile(pool);
        resume.send(()).unwrap();
    });
    let size = pool.stats().size;
    assert_eq!((pool.trim(0), pool.key_count()), (size, 0));
}

#[test]
fn counts_and_takes_do_not_wait_for_it() {
    while_paused(|pool| {
        assert_eq!((pool.stats().size, pool.stats_of(&Key(0)).unwrap().size), (2, 1));
        assert!(pool.take_idle(&Key(1)).is_some());
        assert!(pool.take_with(&Key(0), || ()).is_ok());
        assert!((20..60).all(|newcomer| pool.take_with(&Key(newcomer), || ()).is_ok()));
    });
}

#[test]
fn upkeep_reaches_its_other_slots() {
    while_paused(|pool| {
        assert_eq!(pool.sweep() + pool.sweep(), 1);
        assert_eq!(pool.keys(), [Key(0)]);
    });
}
