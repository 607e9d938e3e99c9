//! Dependencies that fail.

use crate::Gate;
use crate::allocator::bytes_kept;
use crate::common::*;
use fastrand::Rng;
use futures::executor::block_on;
use magpool::{Asset, AssetCache, LoadError};
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// A file names what its asset needs. The asset is its key, and then those of its dependencies. A capital
/// asset survives a failure, and shows a `?` for it. A file's `!` is a syntax error, and its `*` a panic.
#[derive(Clone, Default)]
struct Disk(Arc<Mutex<HashMap<char, String>>>);

type Cache = AssetCache<char, String, ()>;

impl Disk {
    fn with(files: &str) -> Self {
        let disk = Self::default();
        files.split(' ').for_each(|file| disk.save(file));
        disk
    }

    fn save(&self, file: &str) {
        self.0.lock().unwrap().insert(file.chars().next().unwrap(), file[1..].to_owned());
    }

    /// `on_need` runs before each dependency. With `side_by_side`, each goes through `load_all`.
    fn cache(&self, side_by_side: bool, on_need: impl Fn(char) + Send + Sync + 'static) -> Cache {
        let disk = self.clone();
        Cache::new(move |&key, needs| {
            let file = disk.0.lock().unwrap().get(&key).cloned().ok_or_else(|| needs.fail(()))?;
            let mut text = key.to_string();
            for need in file.chars().inspect(|&need| on_need(need)) {
                let part = match need {
                    '!' => return Err(needs.fail(())),
                    '*' => boom(),
                    _ if side_by_side => needs.load_all([&need]).map(|mut one| one.remove(0)),
                    _ => needs.load(&need),
                };
                match part {
                    Err(_) if key.is_uppercase() => text += "?",
                    part => text += &part?,
                }
            }
            Ok(text)
        })
    }
}

// Promise: No call that begins after `invalidate` gets the old asset.
#[test]
fn mending_whatever_made_a_dependency_fail_reloads_the_survivor() {
    let cases = [
        ("LO Os", "s", "LO?", "LOs"),
        ("LO Om mt", "t", "LO?", "LOmt"),
        ("LO Om m!", "m", "LO?", "LOm"),
        ("LO Om mt t*", "t", "LO?", "LOmt"),
        ("LO Om mt tm", "t", "LO?", "LOmt"),
        ("LO OcP c Pm mO", "m", "LOcP?", "LOcPm"),
        ("LOP Om Pm mt", "t", "LO?P?", "LOmtPmt"),
    ];
    for (files, mended, before, after) in cases {
        let disk = Disk::with(files);
        let assets = disk.cache(files.contains('*'), |_| ());
        let level = assets.load(&'L').unwrap();
        assert_eq!((level.as_str(), assets.invalidate(&'x')), (before, 0), "{files}");
        disk.save(mended);
        assets.invalidate(&mended.parse().unwrap());
        assert!(Asset::is_outdated(&level), "{files}");
        assert_eq!(*assets.load(&'L').unwrap(), after);
    }
}

#[test]
fn what_a_failed_load_had_read_counts_even_after_it_has_unloaded() {
    let assets = Disk::with("Lm mi! ij j").cache(false, |_| ());
    let level = assets.load(&'L').unwrap();
    assert_eq!((assets.trim(0), assets.stats().size), (2, 1));
    assert_eq!((assets.invalidate(&'j'), Asset::is_outdated(&level)), (1, true));
}

/// Which dependencies `a` has is in its `c`, so that is what mends the cycle.
#[test]
fn a_survivor_of_a_cycle_depends_on_all_that_the_cycle_had_read() {
    let assets = Disk::with("acB! c Ba x").cache(false, |_| ());
    assert!(assets.load(&'a').is_err());
    let survivor = assets.get(&'B').unwrap();
    assert_eq!((assets.trim(0), assets.invalidate(&'x')), (1, 0));
    assert_eq!((assets.invalidate(&'c'), Asset::is_outdated(&survivor)), (1, true));
}

#[test]
fn a_mend_during_a_load_makes_it_try_once_more_and_not_once_for_each_path() {
    let (runs, gate) = (Arc::new(AtomicUsize::new(0)), Gate::default());
    let (count, theirs) = (runs.clone(), gate.clone());
    let assets = AssetCache::<u32, (), ()>::new(move |&key, needs| {
        count.fetch_add(1, SeqCst);
        match key {
            99 => Err(needs.fail(())),
            16 => needs.load(&99).map(drop).or(Ok(())),
            _ => {
                (key == 0).then(|| (needs.load(&99), theirs.pass()));
                needs.load_all(&[key + 1]).map(drop)
            }
        }
    });
    let level = assets.request(&0);
    gate.wait_for(1);
    assets.invalidate(&99);
    gate.open();
    assert_eq!((block_on(level).is_ok(), runs.load(SeqCst)), (true, 19));
}

/// A level has many parts. Each survives a failure that had read a large library, or a cycle through the level.
#[test]
fn the_memory_for_failures_follows_their_number() {
    let [few, many] = [100, 1000].map(|parts| {
        let assets = AssetCache::<(char, u32), (), ()>::new(move |&(kind, number), needs| {
            match kind {
                'l' => (0..parts).try_for_each(|part| needs.load(&('p', part)).map(drop))?,
                'p' => drop((needs.load(&('f', number)), needs.load(&('l', 0)))),
                'f' => needs.load(&('b', 0)).and(Err(needs.fail(())))?,
                'b' => (0..parts).try_for_each(|book| needs.load(&('.', book)).map(drop))?,
                _ => {}
            }
            Ok(())
        });
        let (level, kept) = bytes_kept(|| assets.load(&('l', 0)).unwrap());
        let (_, freed) = bytes_kept(|| (drop(level), assets.trim(0), assets.stats()));
        assert!(kept + freed < 8192, "{} bytes are left", kept + freed);
        kept
    });
    assert!(many < 15 * few, "{few} and {many} bytes");
}

/// The level stops at `w`, by when `m` has failed.
#[test]
fn a_mend_during_the_survivors_load_outdates_it() {
    for files in ["Lmw mt w", "LmwP Pm mt w"] {
        let (disk, gate) = (Disk::with(files), Gate::default());
        let theirs = gate.clone();
        let assets = disk.cache(false, move |need| _ = (need == 'w').then(|| theirs.pass()));
        let before = assets.request(&'L');
        gate.wait_for(1);
        disk.save("t");
        assets.invalidate(&'t');
        let after = assets.request(&'L');
        gate.open();
        assert!(Asset::is_outdated(&block_on(before).unwrap()));
        assert!(!block_on(after).unwrap().contains('?'));
    }
}

/// Each file needs only later ones, so a cache with nothing loaded gives the one right answer.
#[test]
fn after_any_edits_a_cache_agrees_with_a_new_one() {
    const KEYS: [char; 8] = ['A', 'b', 'C', 'd', 'E', 'f', 'g', 'h'];
    for seed in 0..60 {
        let (disk, mut rng) = (Disk::default(), Rng::with_seed(seed));
        let (assets, mut held) = (disk.cache(seed % 4 == 0, |_| ()), Vec::new());
        for _ in 0..60 {
            let at = rng.usize(..KEYS.len());
            let needs = KEYS[at + 1..].iter().chain(&['!']).filter(|_| rng.u8(..4) == 0);
            disk.save(&[KEYS[at]].iter().chain(needs).collect::<String>());
            assets.invalidate(&KEYS[at]);
            let key = rng.choice(KEYS).unwrap();
            let [got, right] = [&assets, &disk.cache(false, |_| ())].map(|it| it.load(&key).ok());
            assert_eq!(got.as_deref(), right.as_deref(), "seed {seed}");
            held.truncate(rng.usize(..4));
            held.extend(got);
            assets.trim(rng.usize(..8));
        }
        drop(held);
        assets.trim(0);
        assert_eq!(assets.stats().size, 0);
    }
}

#[test]
fn one_load_tries_each_dependency_once_and_reports_the_cause() {
    for side_by_side in [false, true] {
        let runs = Arc::new(AtomicUsize::new(0));
        let count = runs.clone();
        let assets = AssetCache::<(u32, u32), (), ()>::new(move |&(level, _), needs| {
            count.fetch_add(1, SeqCst);
            let next = [(level + 1, 0), (level + 1, 1)];
            match level {
                16 => Err(needs.fail(())),
                _ if side_by_side => needs.load_all(&next).map(drop),
                _ => needs.load(&next[0]).and(needs.load(&next[1])).map(drop),
            }
        });
        for tries in 1..=2 {
            let error = assets.load(&(0, 0)).unwrap_err();
            assert!(matches!(error, LoadError::Failed { key: (16, _), .. }), "{error:?}");
            assert_eq!(runs.load(SeqCst), 33 * tries);
        }
    }
}

#[test]
fn a_later_asker_is_told_which_key_has_failed() {
    let assets = AssetCache::<u8, String, &str>::new(|&key, needs| match key {
        0 => Err(needs.fail("missing")),
        _ => Ok([(); 2].map(|()| needs.load(&0).unwrap_err().to_string()).join("; ")),
    });
    let errors = "could not load 0: missing; 0 has already failed during this load";
    assert_eq!(*assets.load(&1).unwrap(), errors);
}

#[test]
fn failures_and_refused_inserts_leave_nothing_behind() {
    let assets = AssetCache::<u32, (), ()>::new(|&key, needs| match key % 2 {
        0 => Err(needs.fail(())),
        _ => needs.load(&(key + 1)).map(drop).or(Ok(())),
    });
    let _survivor = assets.load(&1);
    let ((), failures) = bytes_kept(|| (1..5000).for_each(|key| drop(assets.load(&(2 * key)))));
    let ((), refusals) = bytes_kept(|| (1..5000).for_each(|_| drop(assets.insert(1, (), []))));
    let ((), survivors) = bytes_kept(|| (1..5000).for_each(|key| drop(assets.load(&key))));
    let (_, freed) = bytes_kept(|| (assets.trim(0), assets.stats()));
    assert!([failures, refusals, survivors + freed].iter().all(|&bytes| bytes < 4096));
}

#[test]
fn a_loader_thread_has_stack_for_the_longest_chain_of_loaders_with_buffers() {
    for side_by_side in [false, true] {
        let assets = AssetCache::<u32, u8>::new(move |&key, needs| {
            let mut buffer = [0_u8; if usize::BITS > 32 { 64 << 10 } else { 16 << 10 }];
            black_box(&mut buffer);
            match side_by_side {
                true => drop(needs.load_all(&[key + 1])?),
                false => drop(needs.load(&(key + 1))?),
            }
            Ok(black_box(&buffer)[0])
        });
        let error = block_on(assets.request(&0)).unwrap_err();
        assert!(matches!(*error, LoadError::TooDeep { .. }), "{error}");
    }
}

// Promise: Each request ends exactly once.
/// The load stops at `w`, by when it has read `d`.
#[test]
fn a_request_does_not_share_the_failure_of_a_load_whose_dependency_was_invalidated() {
    let (disk, gate) = (Disk::with("adw! d w"), Gate::default());
    let theirs = gate.clone();
    let assets = disk.cache(false, move |need| _ = (need == 'w').then(|| theirs.pass()));
    let first = assets.request(&'a');
    gate.wait_for(1);
    let second = assets.request(&'a');
    assets.invalidate(&'d');
    gate.open();
    let [first, second] = [first, second].map(|request| block_on(request).unwrap_err());
    assert_eq!((Arc::ptr_eq(&first, &second), gate.arrivals()), (false, 2));
}
