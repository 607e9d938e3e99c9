//! Handles.

use crate::harness::{Census, Object, model, spawn};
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
        let pass = spawn(&pool, |pool| pool.for_each(RefMut::release));
        let _ = pool.release(handle);
        pass.join().unwrap();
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
