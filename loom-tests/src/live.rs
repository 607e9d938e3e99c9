//! The exclusive view, and shrinking.

use crate::harness::{Census, Mode, Object, cycle, in_both_modes, model, spawn};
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

fn respawn(pool: &mut Pool<Object>) {
    let (handle, object) = pool.spawn().unwrap();
    object.work();
    assert!(pool.live_mut().release(handle));
}

/// Leaves one object in the exclusive magazine, and that in `mode`.
fn stock_exclusive(pool: &mut Pool<Object>, mode: Mode) {
    (0..if mode == Mode::Private { 3 } else { 1 }).for_each(|_| respawn(pool));
}

/// The return finds no room, and visits the exclusive magazine for some.
#[test]
fn spawn_and_release_against_an_owned_guard_that_needs_room() {
    in_both_modes(3, |census, mode| {
        let mut pool = census.builder().max_idle(2).build();
        let mut guard = pool.take_owned();
        let both = [(); 2].map(|()| pool.spawn().unwrap().0);
        assert!(both.into_iter().all(|handle| pool.live_mut().release(handle)));
        let _kept = pool.spawn().unwrap();
        stock_exclusive(&mut pool, mode);
        let other = thread::spawn(move || guard.work());
        respawn(&mut pool);
        other.join().unwrap();
        pool.release_all();
        assert_eq!(pool.stats().idle, 2);
        census.assert_all_idle(&pool);
    });
}

#[test]
fn spawn_at_the_cap_against_an_owned_guard() {
    model(3, |census| {
        let mut pool = census.builder().max_size(1).build();
        let mut guard = pool.take_owned();
        let other = thread::spawn(move || guard.work());
        let early = pool.spawn().map(|(_, object)| object.work());
        other.join().unwrap();
        assert_ne!(early.is_ok(), pool.spawn().is_ok());
        assert_eq!(census.created(), 1);
    });
}

/// Takes steal from the exclusive magazine with no fence, even while it is private.
#[test]
fn takes_race_for_what_a_view_has_released_and_the_next_frame_runs_elsewhere() {
    in_both_modes(2, |census, mode| {
        let mut pool = census.builder().max_size(1).build();
        stock_exclusive(&mut pool, mode);
        magpool::deny_heavy_fence(true);
        let mut pool = loom::sync::Arc::new(pool);
        let other = spawn(&pool, cycle);
        cycle(&pool);
        other.join().unwrap();
        let frame = move || respawn(loom::sync::Arc::get_mut(&mut pool).unwrap());
        thread::spawn(frame).join().unwrap();
        assert_eq!(census.created(), 1);
    });
}
