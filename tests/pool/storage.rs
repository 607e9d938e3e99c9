//! Where objects lie.

use crate::common::*;
use magpool::{OwnedPooled, Pool};
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

fn address<T>(object: &T) -> usize {
    std::ptr::from_ref(object).addr()
}

/// Makes, replaces and checks enough objects to fill several chunks.
fn keeps_apart<T: PartialEq + Send + 'static>(make: fn(u8) -> T) {
    let dated = Pool::manual_builder(|_| ()).max_lifetime(Duration::MAX);
    for pool in [Pool::manual_builder(|_| ()).build(), dated.build()] {
        let attach = |n: usize| (n as u8, pool.attach(make(n as u8)).ok().unwrap());
        let mut held: Vec<_> = (0..700).map(attach).collect();
        held.extract_if(.., |(n, _)| *n % 3 == 0)
            .for_each(|(_, old)| magpool::Pooled::discard(old));
        held.extend((0..300).map(attach));
        assert!(held.iter().all(|(n, object)| **object == make(*n)));

        let starts: BTreeSet<_> = held.iter().map(|(_, object)| address(&**object)).collect();
        assert_eq!(starts.len(), held.len());
        assert!(starts.iter().all(|start| start % align_of::<T>().max(64) == 0));
        drop(held);
        assert_eq!(pool.sweep(), 0);
    }
}

#[test]
fn objects_of_any_layout_have_cache_lines_of_their_own() {
    #[derive(PartialEq)]
    #[repr(align(1024))]
    struct Aligned(u8);

    keeps_apart(|_| ());
    keeps_apart(|n| n);
    keeps_apart(|n| [n; 48]);
    keeps_apart(|n| [n; 49]);
    keeps_apart(|n| [n; 5000]);
    keeps_apart(|n| [n; 20_000]);
    keeps_apart(Aligned);
}

#[test]
fn threads_make_and_destroy_each_others_objects() {
    let census = Census::default();
    let pool = census.builder().build();
    let shelf = Mutex::new((0..2000).map(|_| pool.take_owned()).collect::<Vec<_>>());
    on_threads(32, |thread| {
        let mut rng = fastrand::Rng::with_seed(thread as u64);
        for _ in 0..100 {
            let mut ours: Vec<_> = (0..40).map(|_| pool.take_owned()).collect();
            ours.iter_mut().for_each(|object| object.work());
            shelf.lock().unwrap()[rng.usize(..1960)..][..40].swap_with_slice(&mut ours);
            ours.into_iter().for_each(OwnedPooled::discard);
        }
    });
    drop(pool);
    let left = shelf.into_inner().unwrap();
    assert_eq!(left.iter().map(|object| object.id).collect::<BTreeSet<_>>().len(), 2000);
    drop(left);
    assert_eq!(census.alive(), 0);
}
