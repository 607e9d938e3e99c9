//! Chains of dependencies that fork, and never end.

use futures::executor::block_on;
use magpool::{AssetCache, Dependencies, LoadError};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

type Cache = AssetCache<String, ()>;
type Include = fn(&mut Dependencies<'_, String, ()>, [String; 2]) -> Result<(), LoadError<String>>;

/// "level" needs "good", and goes on without "bad", which includes itself by two paths.
fn endless(include: Include) -> (Cache, Arc<AtomicUsize>) {
    let runs = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&runs);
    let cache = Cache::new(move |path, needs| {
        if count.fetch_add(1, SeqCst) > 20_000 {
            return Err(LoadError::Closed);
        }
        match path.as_str() {
            "level" => {
                _ = needs.load("bad");
                needs.load("good").map(drop)
            }
            "good" => needs.load("leaf").map(drop),
            "leaf" => Ok(()),
            _ => include(needs, [format!("./{path}"), format!("x/../{path}")]),
        }
    });
    (cache, runs)
}

#[test]
fn load_all_gives_up_as_too_deep() {
    let (cache, runs) = endless(|needs, paths| needs.load_all(&paths).map(drop));
    let error = block_on(cache.request("bad")).unwrap_err();
    assert!(matches!(*error, LoadError::TooDeep { .. }), "{error}");
    assert!(runs.load(SeqCst) < 5000, "{runs:?}");
}

#[test]
fn a_loader_that_ignores_errors_ends_too_and_its_siblings_load() {
    let (cache, runs) = endless(|needs, paths| {
        for path in paths {
            _ = needs.load(&path);
        }
        Ok(())
    });
    assert!(block_on(cache.request("level")).is_ok());
    assert!(runs.load(SeqCst) < 1000, "{runs:?}");
}

// Promise: `load_all` cannot deadlock.
#[test]
fn a_cycle_is_named_up_to_the_depth_limit_and_a_longer_one_is_too_deep() {
    let error_of_ring = |len: usize| {
        let ring = AssetCache::<usize, ()>::new(move |&key, needs| {
            needs.load(&((key + 1) % len)).map(drop)
        });
        block_on(ring.request(&0)).unwrap_err()
    };
    assert_eq!(*error_of_ring(Cache::MAX_DEPTH), LoadError::Cycle((0..Cache::MAX_DEPTH).collect()));
    assert!(matches!(*error_of_ring(Cache::MAX_DEPTH + 1), LoadError::TooDeep { .. }));
}
