use crate::server::BRIEF;
use deadpool::unmanaged::{self, Object, PoolConfig, PoolError};
use futures::FutureExt;
use magpool::{NoFactory, OwnedPooled, Pool, Pooled, TakeError};
use std::pin::pin;
use tokio::time::timeout;

fn manual(n: usize) -> Pool<u32, NoFactory> {
    Pool::manual_builder(|_| ()).max_size(n).build()
}

#[test]
fn only_deadpool_accepts_a_size_of_zero() {
    assert_eq!(unmanaged::Pool::<u32>::new(0).status().max_size, 0);
    assert!(Pool::<u32, _>::manual_builder(|_| ()).max_size(0).try_build().is_err());
}

#[tokio::test]
async fn a_take_waits_for_an_object_to_be_added() {
    let config = PoolConfig { runtime: Some(deadpool::Runtime::Tokio1), ..PoolConfig::new(1) };
    let (theirs, ours) = (unmanaged::Pool::from_config(&config), manual(1));
    assert!(matches!(theirs.try_get(), Err(PoolError::Timeout)) && ours.take_idle().is_none());
    assert!(matches!(theirs.timeout_get(Some(BRIEF)).await, Err(PoolError::Timeout)));
    assert!(timeout(BRIEF, ours.take_idle_async()).await.is_err());

    let (mut a, mut b) = (pin!(theirs.get()), pin!(ours.take_idle_async()));
    assert!((&mut a).now_or_never().is_none() && (&mut b).now_or_never().is_none());
    theirs.try_add(7).unwrap();
    drop(ours.attach(7).unwrap());
    assert_eq!((*a.await.unwrap(), *b.await.unwrap()), (7, 7));
}

#[tokio::test]
async fn a_pool_made_from_objects_is_full_until_one_is_removed() {
    let (theirs, ours) = (unmanaged::Pool::from([1, 2]), manual(2));
    [1, 2].into_iter().for_each(|object| drop(ours.attach(object).unwrap()));
    assert_eq!(
        (theirs.try_add(3).unwrap_err().0, ours.attach(3).unwrap_err().into_inner()),
        (3, 3)
    );

    let removed = Pooled::detach(ours.take_idle_async().await.unwrap());
    assert_eq!((theirs.remove().await.unwrap(), removed), (2, 2));
    let (a, b) = (theirs.status(), ours.stats());
    assert_eq!((Some(a.max_size), a.size, a.available), (ours.max_size(), b.size, b.idle));
    assert!(theirs.try_add(3).is_ok() && ours.attach(3).is_ok());
}

#[test]
fn an_owned_guard_outlives_its_pool() {
    let (theirs, ours) = (unmanaged::Pool::from([7]), manual(1));
    drop(ours.attach(7).unwrap());
    let (a, b) = (theirs.try_get().unwrap(), Pooled::into_owned(ours.take_idle().unwrap()));
    drop((theirs, ours));
    assert_eq!((Object::take(a), OwnedPooled::detach(b)), (7, 7));
}

#[tokio::test]
async fn take_idle_does_not_tell_closed_from_empty() {
    let (theirs, ours) = (unmanaged::Pool::from([7]), manual(1));
    drop(ours.attach(7).unwrap());
    theirs.close();
    ours.close();
    assert_eq!((theirs.status().size, ours.stats().size), (0, 0));
    assert!(matches!(theirs.try_get(), Err(PoolError::Closed)) && ours.take_idle().is_none());
    assert!(matches!(theirs.get().await, Err(PoolError::Closed)));
    assert!(matches!(ours.take_idle_async().await, Err(TakeError::Closed)));
}
