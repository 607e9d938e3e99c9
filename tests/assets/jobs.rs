//! Loads that begin in rayon jobs, with a loader that uses rayon too.

use magpool::{AssetCache, LoadError};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use std::sync::{Arc, OnceLock, Weak, mpsc};

const SHARED: u64 = 4;

#[test]
fn a_level_loads_through_requests_on_any_rayon_pool() {
    for threads in [1, 2, 8] {
        let rayon = Arc::new(ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
        for _ in 0..10 {
            let theirs = rayon.clone();
            let assets = AssetCache::<u64, u64>::new(move |&key, needs| {
                let base = if key < SHARED { 0 } else { *needs.load(&(key % SHARED))? };
                Ok(base + theirs.install(|| (0..1000).into_par_iter().map(|_| key).sum::<u64>()))
            });
            let (send, results) = mpsc::channel();
            rayon.install(|| {
                (0..200).into_par_iter().for_each_with(send, |send, job| {
                    let (send, key) = (send.clone(), job % 50);
                    assets.request(&key).then(move |result| send.send((key, result)).unwrap());
                });
            });
            let check = |(key, result): (u64, Result<magpool::Asset<u64>, _>)| {
                let base = if key < SHARED { 0 } else { key % SHARED };
                assert_eq!(result.map(|asset| *asset), Ok(1000 * (base + key)));
            };
            assert_eq!((results.iter().map(check).count(), assets.stats().created), (200, 50));
        }
    }
}

#[test]
fn a_blocking_load_beneath_the_load_it_needs_says_so_and_names_no_cycle() {
    type Cache = AssetCache<&'static str, ()>;
    for wanted in ["atlas", "level"] {
        let (this, (send, results)) = (Arc::new(OnceLock::<Weak<Cache>>::new()), mpsc::channel());
        let link = this.clone();
        let assets = Arc::new(Cache::new(move |&key, needs| {
            if key == "level" {
                return needs.load(&"atlas").map(drop);
            }
            let (assets, send) = (link.get().unwrap().upgrade().unwrap(), send.clone());
            // On a pool of one thread, the job runs beneath this loader.
            rayon::scope(|scope| scope.spawn(move |_| send.send(assets.load(&wanted)).unwrap()));
            Ok(())
        }));
        this.set(Arc::downgrade(&assets)).unwrap();
        let rayon = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        rayon.install(|| assets.load(&"atlas")).unwrap();

        let error = results.recv().unwrap().unwrap_err();
        assert!(matches!(error, LoadError::WouldDeadlock { key: "atlas", .. }), "{error:?}");
        assert!(error.to_string().contains("use request") && !error.to_string().contains("cycle"));
    }
}
