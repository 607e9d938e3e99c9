//! Handles.

use crate::caps::Sole;
use crate::harness::{Census, Mode, Object, model, spawn, stock};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use magpool::{Handle, HandleError, Pool, Pooled, RefMut};

fn with_handle(census: &Census) -> (Arc<Pool<Object>>, Handle<Object>) {
    let pool = census.pool();
    let handle = Pooled::into_handle(pool.take());
    (pool, handle)
}

#[test]
fn two_releases_of_one_handle() {
    model(3, |census| {
        let (pool, handle) = with_handle(census);
        let other = spawn(&pool, move |pool| pool.release(handle));
        let results = [pool.release(handle), other.join().unwrap()];
        assert!(results.contains(&Ok(())) && results.contains(&Err(HandleError::Stale)));
        census.assert_all_idle(&pool);
    });
}

#[test]
fn release_against_two_gets() {
    model(3, |census| {
        let (pool, handle) = with_handle(census);
        let read = move |pool: &Pool<Object>| pool.get(handle).map(|object| object.dirt());
        let readers = [spawn(&pool, read), spawn(&pool, read)];
        pool.release(handle).unwrap();
        for reader in readers {
            assert!(matches!(reader.join().unwrap(), Ok(0) | Err(HandleError::Stale)));
        }
        census.assert_all_idle(&pool);
    });
}

#[test]
fn release_against_get_mut() {
    model(3, |census| {
        let (pool, handle) = with_handle(census);
        let writer = spawn(&pool, move |pool| pool.get_mut(handle).map(|mut object| object.work()));
        pool.release(handle).unwrap();
        assert_ne!(writer.join().unwrap(), Err(HandleError::Busy));
        assert_eq!(pool.take_idle().map(|object| object.dirt()), Some(0));
    });
}

#[test]
fn release_against_self_release() {
    model(3, |census| {
        let (pool, handle) = with_handle(census);
        let pass = spawn(&pool, |pool| {
            let mut has_released = false;
            assert_eq!(pool.for_each(|object| has_released = RefMut::release(object)), []);
            has_released
        });
        assert_ne!(pool.release(handle).is_ok(), pass.join().unwrap());
        assert!(!pool.contains(handle));
        census.assert_all_idle(&pool);
    });
}

#[test]
fn get_against_get_mut() {
    model(3, |census| {
        let (pool, handle) = with_handle(census);
        let writer = spawn(&pool, move |pool| pool.get_mut(handle).map(|mut object| object.work()));
        let read = pool.get(handle).map(|object| object.dirt());
        assert!(writer.join().unwrap().is_ok() || read == Ok(0));
    });
}

#[test]
fn a_stale_handle_against_its_slots_reuse() {
    for same_object in [true, false] {
        model(3, move |census| {
            let (pool, stale) = with_handle(census);
            let user = spawn(&pool, move |pool| pool.get(stale).map(|object| object.dirt()));
            pool.release(stale).unwrap();
            if !same_object {
                pool.trim(0);
            }
            let mut object = pool.take();
            object.work();
            let fresh = Pooled::into_handle(object);
            assert!(matches!(user.join().unwrap(), Ok(0) | Err(HandleError::Stale)));
            assert_eq!(pool.release(stale), Err(HandleError::Stale));
            assert!(pool.contains(fresh));
        });
    }
}

/// A pass learns of a handle through the table alone.
#[test]
fn a_pass_against_a_new_handle() {
    model(3, |census| {
        let (pool, first) = with_handle(census);
        pool.release(first).unwrap();
        let pass = spawn(&pool, |pool| pool.for_each(|object| assert_eq!(object.dirt(), 1)));
        let mut object = pool.take();
        object.work();
        let _ = Pooled::into_handle(object);
        pass.join().unwrap();
    });
}

/// The pass finds the page empty, and would have later passes skip it.
#[test]
fn a_new_handle_is_met_although_a_pass_unmarks_its_page() {
    model(3, |census| {
        let (pool, first) = with_handle(census);
        let object = RefMut::into_pooled(pool.get_mut(first).unwrap());
        let pass = spawn(&pool, |pool| pool.handles().count());
        let new = Pooled::into_handle(object);
        assert!(pool.handles().eq([new]));
        pass.join().unwrap();
        assert!(pool.handles().eq([new]));
    });
}

/// Both add a page, and one of them a larger directory.
#[test]
fn two_threads_make_their_first_handles() {
    model(3, |census| {
        let pool = census.pool();
        assert!(!pool.contains(pool.handle_from_u64(1)));
        let issue =
            |pool: &Pool<Object>| Pooled::into_handle(pool.attach(census.object()).unwrap());
        let object = census.object();
        let other = spawn(&pool, |pool| Pooled::into_handle(pool.attach(object).unwrap()));
        let mut both = [issue(&pool), other.join().unwrap()];
        both.sort();
        assert!(pool.handles().eq(both));
    });
}

/// The number is a guess, so nothing but the table orders the two threads.
#[test]
fn a_made_up_handle_against_a_new_page() {
    model(3, |census| {
        let pool = census.pool();
        let made_up = pool.handle_from_u64(1);
        let user = spawn(&pool, move |pool| pool.get(made_up).map(|object| object.dirt()));
        let mut object = pool.take();
        object.work();
        assert_eq!(Pooled::into_handle(object), made_up);
        assert!(matches!(user.join().unwrap(), Ok(1) | Err(HandleError::Stale)));
    });
}

#[test]
fn a_slot_passes_from_a_dying_object_with_its_generation() {
    model(3, |census| {
        let (pool, old) = with_handle(census);
        let object = pool.take();
        let other = spawn(&pool, move |pool| {
            let object = RefMut::into_pooled(pool.get_mut(old).unwrap());
            let last = Pooled::into_handle(object);
            Pooled::discard(RefMut::into_pooled(pool.get_mut(last).unwrap()));
            last
        });
        let new = Pooled::into_handle(object);
        let last = other.join().unwrap();
        assert!(pool.contains(new) && !pool.contains(old) && !pool.contains(last));
    });
}

/// The handle is seen before `into_handle` has returned it.
#[test]
fn a_handle_that_is_seen_to_be_live_is_met() {
    model(3, |census| {
        let pool = census.pool();
        let made_up = pool.handle_from_u64(1);
        let user =
            spawn(&pool, move |pool| !pool.contains(made_up) || pool.handles().eq([made_up]));
        assert_eq!(Pooled::into_handle(pool.take()), made_up);
        assert!(user.join().unwrap());
    });
}

type Job = fn(&Pool<Object>, Handle<Object>, &dyn Fn());
type Way = fn(&Pool<Object>, Handle<Object>) -> bool;

// Promise: Whoever finds a handle stale sees all that its releaser wrote before.
/// A job writes its result outside the pool, and releases its handle. Each way to find that stale may then read it.
#[test]
fn whoever_finds_a_handle_stale_sees_the_releasers_writes() {
    let releases: [Job; 2] = [
        |pool, handle, write| {
            write();
            _ = pool.release(handle);
        },
        |pool, handle, write| {
            let object = pool.get_mut(handle);
            write();
            _ = object.map(RefMut::release);
        },
    ];
    let finds_it_stale: [Way; 4] = [
        |pool, handle| !pool.contains(handle),
        |pool, handle| pool.get(handle).is_err_and(|error| error == HandleError::Stale),
        |pool, handle| pool.release(handle).is_err(),
        |pool, handle| pool.get_mut(handle).is_ok_and(|object| !RefMut::release(object)),
    ];
    for (release, is_stale) in
        releases.into_iter().flat_map(|it| finds_it_stale.map(|way| (it, way)))
    {
        model(3, move |census| {
            let pool = census.pool();
            // The fence of a return to a shared magazine would hide a missing Acquire.
            stock(&pool, 1, Mode::Private);
            let handle = Pooled::into_handle(pool.take());
            let result = std::sync::Arc::new(Sole(UnsafeCell::new(())));
            let same = result.clone();
            let job = spawn(&pool, move |pool| release(pool, handle, &|| same.0.with_mut(|_| ())));
            if is_stale(&pool, handle) {
                result.0.with(|_| ());
            }
            job.join().unwrap();
        });
    }
}
