//! `SharedPooled`.

use crate::harness::{Mode, Object, cycle, in_both_modes, model, stock};
use loom::thread;
use magpool::{Pool, Pooled, SharedPooled};

fn shared(pool: &Pool<Object>) -> SharedPooled<Object> {
    let mut object = pool.take();
    object.work();
    Pooled::into_shared(object)
}

fn read_and_drop(clone: SharedPooled<Object>) {
    assert_eq!(clone.dirt(), 1);
}

/// Any of the three can be the last to use the pool, and the reset must come after both reads.
#[test]
fn the_last_two_clones_against_the_pools_drop() {
    in_both_modes(2, |census, mode| {
        let pool = census.builder().build();
        stock(&pool, 1, mode);
        let ours = shared(&pool);
        let theirs = ours.clone();
        let threads = [thread::spawn(move || drop(pool)), thread::spawn(|| read_and_drop(theirs))];
        read_and_drop(ours);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_clone_against_a_drop_and_the_next_take() {
    model(3, |census| {
        let pool = census.capped(1);
        stock(&pool, 1, Mode::Shared);
        let ours = shared(&pool);
        let theirs = ours.clone();
        let reader = thread::spawn(move || read_and_drop(theirs.clone()));
        read_and_drop(ours);
        cycle(&pool);
        reader.join().unwrap();
        census.assert_all_idle(&pool);
    });
}
