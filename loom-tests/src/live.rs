//! The exclusive view, and shrinking.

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
fn a_view_against_an_owned_guard() {
    for end in [drop, OwnedPooled::discard] {
        model(3, move |census| {
            let (mut pool, live, mut guard) = with_guard(census);
            let other = thread::spawn(move || (guard.work(), end(guard)).1);
            let mut met = Vec::new();
            pool.live_mut().retain(|handle, object| (object.work(), met.push(handle), false).2);
            other.join().unwrap();
            assert_eq!(met, [live]);
            census.assert_all_idle(&pool);
        });
    }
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

/// The parts share a page, which either may find empty.
#[test]
fn two_parts_release_at_once() {
    model(3, |census| {
        let pool = Box::into_raw(Box::new(census.builder().build()));
        // SAFETY: loom has no scoped threads. The box is freed only after the join.
        let borrowed = unsafe { &mut *pool };
        (0..2).for_each(|_| _ = Pooled::into_handle(borrowed.take()));
        let live = Box::into_raw(Box::new(borrowed.live_mut()));
        // SAFETY: as above.
        let parts = unsafe { &mut *live }.chunks(2).map(|mut part| {
            thread::spawn(move || {
                part.retain(|_, object| (object.work(), false).1);
                assert!(part.is_empty());
            })
        });
        parts.collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
        // SAFETY: nothing borrows either any more.
        let pool = unsafe { (drop(Box::from_raw(live)), Box::from_raw(pool)).1 };
        assert_eq!(pool.stats().idle, 2);
    });
}
