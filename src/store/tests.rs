//! When magazines deepen, which no count outside this layer shows.

use super::{SLOTS, Store, Which};
use std::thread;

const HELD: usize = 1000;

fn stocked(max_idle: Option<usize>, expires: bool) -> Store<usize> {
    let store = Store::new(max_idle, expires);
    (0..HELD).for_each(|id| store.put(Box::new(id)).unwrap());
    store
}

/// Takes every object, checks that each came once, and returns them. Counts operations as the
/// engine does.
fn frame(store: &Store<usize>) {
    let mut held: Vec<_> = std::iter::from_fn(|| store.take()).collect();
    held.sort_unstable();
    assert!(held.iter().map(|id| **id).eq(0..HELD));
    for object in held {
        store.put(object).unwrap();
        store.local().unwrap().tick(|| true);
    }
}

/// Empties the store, and says how many slots this thread was using.
fn finish(store: Store<usize>) -> usize {
    let slots = store.local().unwrap().len();
    assert_eq!(store.remove(Which::Any, usize::MAX, drop), HELD);
    slots
}

fn deepened() -> Store<usize> {
    let store = stocked(None, false);
    (0..40).for_each(|_| frame(&store));
    store
}

#[test]
fn a_thread_that_reuses_its_own_spills_keeps_them() {
    assert_eq!(finish(deepened()), HELD);
}

#[test]
fn a_few_frames_earn_nothing() {
    let store = stocked(None, false);
    (0..10).for_each(|_| frame(&store));
    assert!(finish(store) <= SLOTS);
}

#[test]
fn max_idle_and_expiry_keep_magazines_shallow() {
    for store in [stocked(Some(10 * HELD), false), stocked(None, true)] {
        (0..40).for_each(|_| frame(&store));
        assert!(finish(store) <= SLOTS);
    }
}

#[test]
fn one_steal_unloads_a_deep_magazine() {
    let store = deepened();
    let stolen = thread::scope(|scope| scope.spawn(|| store.take()).join().unwrap()).unwrap();
    assert_eq!(store.local().unwrap().peek(Which::Any).count(), 0);
    assert_eq!(store.len(), HELD - 1);
    store.put(stolen).unwrap();
    frame(&store);
    finish(store);
}

#[test]
fn a_steal_during_an_inspection_hides_one_object() {
    let store = Store::new(None, false);
    // Gives this thread its id now, so that it does not inherit the deep magazine.
    store.local_or_new().unwrap();
    let deepen = || {
        (0..HELD).for_each(|id| store.put(Box::new(id)).unwrap());
        (0..40).for_each(|_| frame(&store));
    };
    thread::scope(|scope| scope.spawn(deepen).join().unwrap());
    store.put_in_depot(Box::new(HELD)).unwrap();

    let (mut stolen, mut tested) = (None, 0);
    let reject = |_: &usize| {
        stolen.get_or_insert_with(|| store.take().unwrap());
        false
    };
    store.inspect(reject, |_, _| tested += 1);
    assert_eq!((tested, store.len()), (HELD, 0));
}

#[test]
fn a_visit_takes_the_deep_limit_back_until_it_is_earned_again() {
    let store = deepened();
    let local = store.local().unwrap();
    let last = store.take().unwrap();
    drop(local.visit());
    (0..1024).for_each(|_| local.tick(|| true));
    store.put(last).unwrap();
    assert!(local.len() <= SLOTS);

    (0..10).for_each(|_| frame(&store));
    assert!(local.len() <= SLOTS);
    (0..30).for_each(|_| frame(&store));
    assert_eq!(finish(store), HELD);
}
