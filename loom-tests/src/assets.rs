//! The asset cache.

use crate::harness::{Census, Object, model, spawn};
use loom::future::block_on;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU8, Ordering::Relaxed};
use loom::thread;
use magpool::{Asset, AssetCache, Dependencies, LoadError};
use std::time::Duration;

fn cache(census: &Census) -> Arc<AssetCache<u8, Object>> {
    let census = census.clone();
    Arc::new(
        AssetCache::builder(move |_, _| Ok(census.object())).idle_timeout(Duration::ZERO).build(),
    )
}

#[test]
fn two_loads_of_one_key() {
    model(3, |census| {
        let assets = cache(census);
        let other = spawn(&assets, |assets| assets.load(&0).unwrap());
        assert!(Asset::ptr_eq(&assets.load(&0).unwrap(), &other.join().unwrap()));
        assert_eq!(census.created(), 1);
    });
}

#[test]
fn the_last_drop_against_a_load_and_a_sweep() {
    model(3, |census| {
        let assets = cache(census);
        let last = assets.load(&0).unwrap();
        let loader = spawn(&assets, |assets| assets.load(&0).unwrap());
        let sweeper = spawn(&assets, |assets| assets.sweep());
        assert_eq!(last.dirt(), 0);
        drop(last);
        let (loaded, unloads) = (loader.join().unwrap(), sweeper.join().unwrap());
        assert_eq!((loaded.dirt(), census.created(), census.peak()), (0, 1 + unloads, 1));
    });
}

#[test]
fn a_cycle_across_threads() {
    model(3, |_| {
        let assets = Arc::new(AssetCache::<u8, u8>::new(|key, needs| Ok(*needs.load(&(1 - key))?)));
        let other = spawn(&assets, |assets| assets.load(&1).unwrap_err());
        for error in [assets.load(&0).unwrap_err(), other.join().unwrap()] {
            let LoadError::Cycle(mut keys) = error else { panic!("{error}") };
            keys.sort_unstable();
            assert_eq!(keys, [0, 1]);
        }
    });
}

/// Asset 0 is a file's version, and asset 1 has that of asset 0.
fn versions(file: &Arc<AtomicU8>) -> Arc<AssetCache<u8, u8>> {
    let file = file.clone();
    Arc::new(AssetCache::new(move |&key, needs| match key {
        0 => Ok(file.load(Relaxed)),
        _ => Ok(*needs.load(&0)?),
    }))
}

#[test]
fn invalidate_against_a_load_of_the_key_or_a_dependent() {
    for key in [0, 1] {
        model(3, move |_| {
            let file = Arc::new(AtomicU8::new(0));
            let assets = versions(&file);
            let loader = spawn(&assets, move |assets| assets.load(&key).unwrap());
            file.store(1, Relaxed);
            assets.invalidate(&0);
            let (new, raced) = (assets.load(&key).unwrap(), loader.join().unwrap());
            assert!(*new == 1 && !Asset::is_outdated(&new));
            assert_ne!(Asset::ptr_eq(&new, &raced), Asset::is_outdated(&raced));
            drop(raced);
            assert_eq!(assets.stats().size, usize::from(key) + 1);
        });
    }
}

#[test]
fn a_request_after_invalidate_gets_the_new_asset() {
    for key in [0, 1] {
        model(2, move |_| {
            let file = Arc::new(AtomicU8::new(0));
            let assets = versions(&file);
            let before = assets.request(&key);
            file.store(1, Relaxed);
            assets.invalidate(&0);
            let (new, raced) = (block_on(assets.request(&key)).unwrap(), block_on(before).unwrap());
            assert!(*new == 1 && !Asset::is_outdated(&new));
            assert_ne!(Asset::ptr_eq(&new, &raced), Asset::is_outdated(&raced));
        });
    }
}

#[test]
fn invalidate_against_the_last_drop() {
    model(3, |census| {
        let assets = cache(census);
        let last = assets.load(&0).unwrap();
        let dropper = thread::spawn(move || last.dirt());
        assert_eq!(assets.invalidate(&0), 1);
        dropper.join().unwrap();
        assert_eq!((census.alive(), assets.stats().size, assets.stats().destroyed), (0, 0, 1));
    });
}

/// The asset is in the journal already, so its last drop may make no entry.
#[test]
fn the_last_drop_is_never_lost_to_a_look() {
    model(3, |census| {
        let assets = cache(census);
        let last = assets.load(&0).unwrap();
        let dropper = thread::spawn(move || drop(last));
        assert_eq!(assets.stats().size, 1);
        dropper.join().unwrap();
        assert_eq!((assets.stats().idle, assets.sweep()), (1, 1));
    });
}

#[test]
fn a_request_and_a_load_share_one_load() {
    model(3, |_| {
        let assets = AssetCache::<u8, u8>::new(|&key, _| Ok(key));
        let request = assets.request(&0);
        assert!(Asset::ptr_eq(&assets.load(&0).unwrap(), &block_on(request).unwrap()));
        assert_eq!(assets.stats().created, 1);
    });
}

#[test]
fn a_request_ends_once_although_the_cache_drops() {
    model(3, |_| {
        let assets = AssetCache::<u8, u8>::new(|&key, _| Ok(key));
        let (request, (send, calls)) = (assets.request(&7), loom::sync::mpsc::channel());
        request.then(move |result| send.send(result.is_ok()).unwrap());
        drop(assets);
        let result = block_on(request);
        assert_eq!(calls.recv(), Ok(result.is_ok()));
        assert!(result.map_or_else(|error| *error == LoadError::Closed, |asset| *asset == 7));
    });
}

#[test]
fn close_against_two_loads_of_one_key() {
    model(2, |census| {
        let assets = cache(census);
        let loads = [(); 2].map(|()| spawn(&assets, |assets| assets.load(&0).map(drop)));
        assets.close();
        for result in loads.map(|load| load.join().unwrap()) {
            assert!(matches!(result, Ok(()) | Err(LoadError::Closed)));
        }
        assert_eq!((census.alive(), assets.stats().size), (0, 0));
    });
}

#[test]
fn a_load_against_the_unload_of_an_invalidation() {
    model(3, |census| {
        let assets = cache(census);
        drop(assets.load(&0));
        let other = spawn(&assets, |assets| assets.load(&0).unwrap());
        assets.invalidate(&0);
        let is_old = Asset::is_outdated(&other.join().unwrap());
        assert_eq!((census.created(), census.peak()), (if is_old { 1 } else { 2 }, 1));
    });
}

#[test]
fn a_mend_against_a_load_that_survives_the_failure() {
    model(3, |_| {
        let file = Arc::new(AtomicU8::new(0));
        let disk = file.clone();
        let assets = Arc::new(AssetCache::<u8, u8, ()>::new(move |&key, needs| match key {
            0 => Some(disk.load(Relaxed)).filter(|&version| version > 0).ok_or(needs.fail(())),
            _ => Ok(needs.load(&0).map_or(0, |asset| *asset)),
        }));
        let loader = spawn(&assets, |assets| assets.load(&1).unwrap());
        file.store(1, Relaxed);
        assets.invalidate(&0);
        let raced = loader.join().unwrap();
        assert!(*raced == 1 || Asset::is_outdated(&raced));
        assert_eq!(*assets.load(&1).unwrap(), 1);
    });
}

#[test]
fn a_cancel_against_the_start_of_its_load() {
    model(3, |_| {
        let assets = AssetCache::<u8, u8>::new(|&key, _| Ok(key));
        let (request, (send, calls)) = (assets.request(&7), loom::sync::mpsc::channel());
        request.then(move |result| send.send(result.is_ok()).unwrap());
        request.prioritize();
        request.cancel();
        assert_eq!(calls.recv(), Ok(assets.get(&7).is_some()));
        assert_eq!(*block_on(assets.request(&7)).unwrap(), 7);
        assert_eq!(assets.stats().created, 1);
    });
}

type Leaf = fn(&mut Dependencies<'_, u8, (), ()>) -> Result<(), LoadError<u8, ()>>;

/// Asset 0 needs 1 and 2 side by side, and `leaf` loads 2.
fn level(leaf: Leaf) -> AssetCache<u8, (), ()> {
    AssetCache::new(move |&key, needs| match key {
        0 => needs.load_all(&[1, 2]).map(drop),
        1 => Ok(()),
        _ => leaf(needs),
    })
}

#[test]
fn a_loader_thread_that_has_helped_keeps_nothing_in_use() {
    model(3, |_| {
        let assets = level(|_| Ok(()));
        assert!(assets.load(&0).is_ok());
        assert_eq!((assets.trim(0), assets.stats().created), (3, 3));
    });
}

#[test]
fn a_failure_on_a_loader_thread_reaches_the_load_that_it_helps() {
    model(3, |_| {
        let assets = level(|needs| Err(needs.fail(())));
        assert_eq!(assets.load(&0).unwrap_err(), LoadError::Failed { key: 2, source: () });
        assert_eq!(assets.stats().create_failures, 2);
    });
}

#[test]
fn a_cycle_through_a_loader_thread_that_helps() {
    model(3, |_| {
        let error = level(|needs| needs.load(&0).map(drop)).load(&0).unwrap_err();
        assert!(matches!(error, LoadError::Cycle(keys) if keys == [0, 2] || keys == [2, 0]));
    });
}

#[test]
fn with_manual_sweep_the_last_drop_on_a_loader_thread_is_left_to_a_trim() {
    model(2, |census| {
        let (census, user) = (census.clone(), thread::current().id());
        let builder = AssetCache::<u8, Object>::builder(move |_, _| Ok(census.object()));
        let hook = move |&key: &u8, _| assert!(key == 1 || thread::current().id() == user);
        let assets = builder.manual_sweep().on_unload(hook).build();
        drop(assets.request(&0));
        assets.invalidate(&0);
        assets.trim(0);
        // The one thread has finished with the first request once it has answered the next.
        let _next = block_on(assets.request(&1));
        assets.trim(0);
        assert_eq!(assets.stats().size, 1);
    });
}
