//! A factory, reset, closure, clone or destructor that panics.

use crate::common::{boom, booms};
use crate::{fill, numbers};
use magpool::EntityPool;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[test]
fn a_factory_that_panics_changes_no_id_and_uses_no_place() {
    let is_broken = Arc::new(AtomicBool::new(true));
    let flag = is_broken.clone();
    let create = move || if flag.load(SeqCst) { boom() } else { 0 };
    let mut pool = EntityPool::new(create, |number| *number = 0).max_size(2);
    assert!(booms(|| pool.spawn().is_ok()) && booms(|| pool.prewarm(2)));
    assert_eq!((pool.len(), pool.stats().size), (0, 0));
    is_broken.store(false, SeqCst);
    assert_eq!(fill(&mut pool, 2), fill(&mut numbers(), 2));
}

#[test]
fn a_reset_that_panics_costs_its_object_and_nothing_else() {
    let ways: &[fn(&mut EntityPool<usize>)] = &[
        |pool| pool.clear(),
        |pool| {
            let ids: Vec<_> = pool.iter().map(|(id, _)| id).collect();
            let panics = ids.into_iter().filter(|&id| booms(|| pool.release(id))).count();
            assert_eq!(panics, 10);
            boom()
        },
        #[cfg(feature = "rayon")]
        |pool| pool.par_retain(|_, _| false),
    ];
    for release_all in ways {
        let reset =
            |number: &mut usize| *number = if number.is_multiple_of(10) { boom() } else { 0 };
        let (mut pool, mut twin) = (EntityPool::new(|| 0, reset).max_size(100), numbers());
        assert_eq!(fill(&mut pool, 100), fill(&mut twin, 100));
        assert!(booms(|| release_all(&mut pool)));
        assert_eq!((pool.len(), pool.stats().idle, pool.stats().destroyed), (0, 90, 10));
        twin.clear();
        assert_eq!(fill(&mut pool, 100), fill(&mut twin, 100));
        assert_eq!(pool.stats().created, 110);
    }
}

#[test]
fn a_closure_that_panics_ends_retain_there() {
    let mut pool = numbers();
    let ids = fill(&mut pool, 10);
    assert!(booms(|| pool.retain(|_, number| *number == 3 && boom())));
    assert!(pool.iter().map(|(id, _)| id).eq(ids[2..].iter().copied()));
    assert_eq!(pool.stats().idle, 2);
}

#[cfg(feature = "rayon")]
#[test]
fn a_panic_in_par_retain_releases_what_was_refused_and_nothing_later() {
    let (mut pool, refused) = (numbers(), std::sync::Mutex::new(Vec::new()));
    let ids = fill(&mut pool, 1000);
    let keep = |id, number: &mut usize| {
        if *number == 700 {
            boom();
        }
        refused.lock().unwrap().push(id);
        false
    };
    assert!(booms(|| pool.par_retain(keep)));
    let refused = refused.into_inner().unwrap();
    assert!(ids.iter().all(|id| pool.contains(*id) != refused.contains(id)));
    fill(&mut pool, refused.len());
    pool.par_retain(|_, _| true);
    assert_eq!((pool.len(), pool.stats().size), (1000, 1000));
}

#[derive(Default)]
struct Touchy {
    breaks_clone: bool,
    breaks_drop: bool,
}

impl Clone for Touchy {
    fn clone(&self) -> Self {
        if self.breaks_clone { boom() } else { Self::default() }
    }
}

impl Drop for Touchy {
    fn drop(&mut self) {
        if self.breaks_drop {
            boom();
        }
    }
}

#[test]
fn a_clone_that_panics_costs_the_copy_that_entity() {
    let mut source = EntityPool::new(Touchy::default, |_| ());
    let mut ids = Vec::from([(); 2].map(|()| source.spawn().unwrap().0));
    let mut copy = source.clone();
    ids.extend([(); 2].map(|()| source.spawn().unwrap().0));
    // The copy has an object for the one, and none for the other.
    source[ids[0]].breaks_clone = true;
    source[ids[2]].breaks_clone = true;

    assert!(booms(|| copy.clone_from(&source)) && booms(|| source.clone()));
    assert!(copy.iter().map(|(id, _)| id).eq([ids[1], ids[3]]));
    assert_eq!((copy.len(), copy.stats().size), (2, 2));
    assert!((0..3).all(|_| !ids.contains(&copy.spawn().unwrap().0)));

    source.iter_mut().for_each(|(_, object)| object.breaks_clone = false);
    copy.clone_from(&source);
    assert!(copy.iter().map(|(id, _)| id).eq(ids));
}

#[test]
fn a_trim_goes_on_past_destructors_that_panic() {
    let mut pool = EntityPool::new(Touchy::default, |_| ());
    (0..5).for_each(|_| pool.spawn().unwrap().1.breaks_drop = true);
    pool.clear();
    assert!(booms(|| pool.trim(0)));
    assert_eq!((pool.stats().size, pool.stats().destroyed), (0, 5));
}
