use magpool::{OwnedPooled, Pool, Pooled};
use std::sync::Arc;

fn pools(n: usize) -> (Arc<object_pool::Pool<&'static str>>, Pool<&'static str>) {
    let ours = Pool::builder(|| "init", |text| *text = "reset").prewarm(n).build();
    (Arc::new(object_pool::Pool::new(n, || "init")), ours)
}

#[test]
fn an_empty_pool_grows_from_the_fallback_or_the_factory() {
    let (theirs, ours) = pools(1);
    let first = (theirs.try_pull().unwrap(), ours.take_idle().unwrap());
    assert_eq!((*first.0, *first.1), ("init", "init"));
    assert!(theirs.try_pull().is_none() && ours.take_idle().is_none());
    assert_eq!((*theirs.pull(|| "fallback"), *ours.take()), ("fallback", "init"));
    let second = (theirs.try_pull().unwrap(), ours.take_idle().unwrap());
    assert_eq!((*theirs.pull(|| "own"), *ours.take_or_else(|| "own").unwrap()), ("own", "own"));
    drop((first, second));
    assert_eq!((theirs.len(), ours.stats().idle), (3, 3));
}

#[test]
fn only_magpool_resets_what_is_returned_or_attached() {
    let (theirs, ours) = pools(1);
    (*theirs.pull(|| ""), *ours.take()) = ("used", "used");
    let held = (theirs.pull(|| ""), ours.take());
    assert_eq!((*held.0, *held.1), ("used", "reset"));

    theirs.attach("added");
    drop(ours.attach("added").unwrap());
    assert_eq!((*theirs.try_pull().unwrap(), *ours.take_idle().unwrap()), ("added", "reset"));
}

#[test]
fn only_object_pools_detach_gives_the_pool_too() {
    let (theirs, ours) = pools(2);
    let (pool, value) = theirs.pull(|| "").detach();
    assert!(std::ptr::eq(pool, &*theirs));
    assert_eq!(Pooled::detach(ours.take()), value);

    let (pool, value) = theirs.pull_owned(|| "").detach();
    assert!(Arc::ptr_eq(&pool, &theirs));
    assert_eq!(OwnedPooled::detach(ours.take_owned()), value);
    assert_eq!((theirs.len(), ours.stats().size), (0, 0));
}
