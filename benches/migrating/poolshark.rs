use magpool::{OwnedPooled, Pool};
use poolshark::global::GPooled;

const MAX_CAPACITY: usize = 100;

fn pools(n: usize) -> (poolshark::global::Pool<Vec<u8>>, Pool<Vec<u8>>) {
    let ours = Pool::builder(Vec::new, Vec::clear).max_idle(n);
    let ours = ours.keep_if(|buffer| buffer.capacity() <= MAX_CAPACITY).build();
    (poolshark::global::Pool::new(n, MAX_CAPACITY), ours)
}

fn idle(theirs: &poolshark::global::Pool<Vec<u8>>, ours: &Pool<Vec<u8>>) -> (usize, usize) {
    let theirs: Vec<_> = std::iter::from_fn(|| theirs.try_take()).collect();
    let ours: Vec<_> = std::iter::from_fn(|| ours.take_idle()).collect();
    (theirs.len(), ours.len())
}

#[test]
fn both_clear_what_returns_and_keep_only_so_many_that_are_not_too_large() {
    let (theirs, ours) = pools(2);
    let fill = |len| {
        let (mut a, mut b) = (theirs.take(), ours.take_owned());
        a.resize(len, 1);
        b.resize(len, 1);
        (a, b)
    };
    drop(fill(2 * MAX_CAPACITY));
    assert_eq!(idle(&theirs, &ours), (0, 0));
    drop([10; 3].map(fill));
    assert_eq!(idle(&theirs, &ours), (2, 2));
    assert!(theirs.take().is_empty() && ours.take_owned().is_empty());
}

#[test]
fn only_poolshark_drops_a_collection_that_has_no_capacity() {
    let (theirs, ours) = pools(2);
    drop((theirs.take(), ours.take_owned()));
    assert_eq!(idle(&theirs, &ours), (0, 1));
}

#[test]
fn a_value_can_join_a_pool_and_leave_it() {
    let (theirs, ours) = pools(2);
    let mut orphan = GPooled::orphan(vec![1]);
    orphan.assign(&theirs);
    drop((orphan, ours.attach(vec![1]).unwrap()));
    assert_eq!(idle(&theirs, &ours), (1, 1));
    let values = (theirs.take().detach(), OwnedPooled::detach(ours.take_owned()));
    assert_eq!((values.0.capacity(), values.1.capacity()), (1, 1));
    assert_eq!(idle(&theirs, &ours), (0, 0));
}

#[test]
fn only_a_local_pool_keeps_an_object_from_other_threads() {
    let ours = Pool::<Vec<u8>>::default();
    poolshark::local::LPooled::<Vec<u8>>::take().push(1);
    ours.take().push(1);
    let elsewhere = || (poolshark::local::take::<Vec<u8>>().capacity(), ours.take().capacity());
    let capacities = std::thread::scope(|scope| scope.spawn(elsewhere).join().unwrap());
    assert!(capacities.0 == 0 && capacities.1 > 0);
}
