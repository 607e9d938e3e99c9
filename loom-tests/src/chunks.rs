//! The memory that objects lie in.

use crate::harness::{Object, model, spawn};
use loom::thread;
use magpool::{OwnedPooled, Pool};

/// Three objects with an allocation each, and then so many in chunks.
fn fill(pool: &Pool<Object>, chunked: usize) -> [Vec<OwnedPooled<Object>>; 2] {
    [3, chunked].map(|count| (0..count).map(|_| pool.take_owned()).collect())
}

fn discard_elsewhere(object: OwnedPooled<Object>) -> thread::JoinHandle<()> {
    thread::spawn(move || OwnedPooled::discard(object))
}

/// Either may free the chunk, and either may be the last to use the pool.
#[test]
fn the_last_two_cells_of_a_chunk_are_freed_at_once() {
    model(3, |census| {
        let pool = census.pool();
        let [alone, chunked] = fill(&pool, 2);
        alone.into_iter().for_each(OwnedPooled::discard);
        drop(pool);
        let threads: Vec<_> = chunked.into_iter().map(discard_elsewhere).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_new_object_against_two_freed_cells() {
    model(2, |census| {
        let pool = census.pool();
        let [alone, chunked] = fill(&pool, 2);
        let threads: Vec<_> = chunked.into_iter().map(discard_elsewhere).collect();
        let mut new = pool.take_owned();
        new.work();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((new.dirt(), pool.stats().size), (1, 4));
        alone.into_iter().chain([new]).for_each(OwnedPooled::discard);
    });
}

#[test]
fn two_new_objects_get_different_cells() {
    model(3, |census| {
        let pool = census.pool();
        let held = fill(&pool, 1);
        let other = spawn(&pool, Pool::take_owned);
        let mut new = [pool.take_owned(), other.join().unwrap()];
        new.iter_mut().for_each(|object| object.work());
        held.into_iter().flatten().chain(new).for_each(OwnedPooled::discard);
    });
}
