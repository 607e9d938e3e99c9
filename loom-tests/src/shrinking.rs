//! Freeing the slots of released handles.

use crate::harness::{Census, Object, model};
use loom::thread;
use magpool::{Handle, OwnedPooled, Pool, Pooled, RefMut};

/// A pool with a live handle, and a guard whose object has had one.
fn with_guard(census: &Census) -> (Pool<Object>, Handle<Object>, OwnedPooled<Object>) {
    let pool = census.builder().build();
    let [live, past] = [(); 2].map(|()| Pooled::into_handle(pool.take()));
    let guard = Pooled::into_owned(RefMut::into_pooled(pool.get_mut(past).unwrap()));
    (pool, live, guard)
}

#[test]
fn a_shrink_against_the_end_of_an_object_that_had_a_slot() {
    for page_stays in [false, true] {
        model(3, move |census| {
            let (mut pool, first, guard) = with_guard(census);
            if !page_stays {
                pool.release(first).unwrap();
            }
            let other = thread::spawn(move || OwnedPooled::discard(guard));
            pool.shrink_to_fit();
            // If the old claim were given up after all, two of these would share a slot.
            let new = Pooled::into_handle(pool.take());
            pool.release(new).unwrap();
            let held = pool.take();
            other.join().unwrap();
            let [newer, newest] = [pool.take(), held].map(Pooled::into_handle);
            assert!(pool.contains(newer) && pool.contains(newest) && !pool.contains(new));
            assert_eq!(pool.contains(first), page_stays);
        });
    }
}
