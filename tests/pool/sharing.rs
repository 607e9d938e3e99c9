//! `SharedPooled`, and the traits of guards.

use crate::common::*;
use magpool::{OwnedPooled, Pool, Pooled, Ref, RefMut, SharedPooled};
use std::cell::Cell;
use std::panic::{RefUnwindSafe, UnwindSafe};

#[test]
fn the_last_clone_returns_the_object_on_whichever_thread() {
    let census = Census::default();
    let pool = census.builder().build();
    for _ in 0..50 {
        let mut object = pool.take_owned();
        object.work();
        let shared = OwnedPooled::into_shared(object);
        let clones = on_threads(4, |_| shared.clone());
        drop(shared);
        assert_eq!(pool.stats().in_use, 1);
        std::thread::scope(|scope| {
            for clone in clones {
                scope.spawn(move || assert_eq!(clone.id, 0));
            }
        });
        assert_eq!((pool.stats().idle, census.created()), (1, 1));
    }
}

#[test]
fn the_last_clone_destroys_an_object_whose_pool_has_gone() {
    let census = Census::default();
    let first = Pooled::into_shared(census.builder().build().take());
    let second = first.clone();
    drop(first);
    assert_eq!((second.id, census.alive()), (0, 1));
    drop(second);
    assert_eq!(census.alive(), 0);
}

#[test]
fn an_object_keeps_its_slot_while_it_is_shared() {
    let pool = Pool::<String>::default();
    let slot_of_next_handle = || {
        let handle = Pooled::into_handle(pool.take());
        pool.release(handle).unwrap();
        // The rest is its generation.
        handle.to_u64() >> 32
    };
    let before = slot_of_next_handle();
    let shared = Pooled::into_shared(pool.take());
    drop([shared.clone(), shared.clone(), shared]);
    assert_eq!(slot_of_next_handle(), before);
}

#[test]
fn guards_display_their_objects() {
    let pool = Pool::new(|| 1.25, |_| ());
    let (borrowed, owned) = (pool.take(), pool.take_owned());
    let shared = Pooled::into_shared(pool.take());
    let handles = [(); 2].map(|()| Pooled::into_handle(pool.take()));
    let (read, written) = (pool.get(handles[0]).unwrap(), pool.get_mut(handles[1]).unwrap());
    assert_eq!(
        format!("{borrowed:.1} {owned:>5} {shared} {read} {written}"),
        "1.2  1.25 1.25 1.25 1.25"
    );
}

#[test]
fn guards_are_unwind_safe_as_a_box_or_an_arc_is() {
    fn both<G: UnwindSafe + RefUnwindSafe>() {}
    fn by_value<G: UnwindSafe>() {}
    both::<(Pooled<'_, u8>, OwnedPooled<u8>, SharedPooled<u8>, Ref<'_, u8>, RefMut<'_, u8>)>();
    by_value::<(Pooled<'_, Cell<u8>>, OwnedPooled<Cell<u8>>)>();
    #[cfg(feature = "buffers")]
    both::<magpool::Buffer<u8>>();
    #[cfg(feature = "keyed")]
    both::<magpool::KeyedPooled<u8, u8>>();
    #[cfg(feature = "assets")]
    both::<magpool::Asset<u8>>();

    let pool = Pool::<String>::default();
    let mut text = pool.take();
    let panicked = std::panic::catch_unwind(move || {
        text.push('a');
        boom()
    });
    assert!(panicked.is_err() && pool.stats().idle == 1 && pool.take().is_empty());
}
