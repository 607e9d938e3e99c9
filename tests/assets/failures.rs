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

#[test]
fn mending_whatever_made_a_dependency_fail_reloads_the_survivor() {
    let cases = [
        ("LO Os", "s", "LO?", "LOs"),
        ("LO Om mt", "t", "LO?", "LOmt"),
        ("LO Om m!", "m", "LO?", "LOm"),
        ("LO Om mt t*", "t", "LO?", "LOmt"),
        ("LO Om mt tm", "t", "LO?", "LOmt"),
        ("LOP Om Pm mt", "t", "LO?P?", "LOmtPmt"),
    ];
    for (files, mended, before, after) in cases {
        let disk = Disk::with(files);
        let assets = disk.cache(files.contains('*'), |_| ());
        let level = assets.load(&'L').unwrap();
        assert_eq!((level.as_str(), assets.invalidate(&'x')), (before, 0), "{files}");
        disk.save(mended);
        assert_eq!(assets.invalidate(&mended.parse().unwrap()), assets.stats().size, "{files}");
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
            let mut buffer = [0_u8; 64 << 10];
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
