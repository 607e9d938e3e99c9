//! The loaded assets, and which of them are unused.

use super::reference::{Asset, Hold, LoadId, Loaded, Users};
use crate::Stats;
use crate::period::Clock;
use crate::sync::Arc;
use crate::unwind::Deferred;
use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::{Duration, Instant};

pub(super) struct Shelf<K, T> {
    ids: HashMap<K, LoadId>,
    /// By id, so that going backwards meets each asset before its dependencies.
    entries: BTreeMap<LoadId, Entry<K, T>>,
    /// The dependencies of each asset that is off the shelf, and still unloading.
    unloading: HashMap<K, Vec<LoadId>>,
    /// A logical clock, which orders uses.
    tick: u64,
    /// The latest time that a sweep has been given.
    latest: Option<Instant>,
    pub(super) totals: Stats,
}

struct Entry<K, T> {
    key: K,
    users: Users<T>,
    /// The tick of the last known use, its dependents' uses included.
    used: u64,
    /// When a sweep first found it unused, and the `used` that it had then.
    idle: Option<(Instant, u64)>,
}

/// An asset that was unused when it was last surveyed. Sorts dependents before dependencies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Unused {
    used: u64,
    id: Reverse<LoadId>,
}

impl<K, T> Entry<K, T> {
    /// Whether nothing else refers to the asset. Under the cache's lock, that stays so.
    fn is_unreferenced(&mut self) -> bool {
        Arc::get_mut(&mut self.users).and_then(Arc::get_mut).is_some()
    }
}

impl<K, T> Shelf<K, T> {
    pub(super) fn new() -> Self {
        Self {
            ids: HashMap::new(),
            entries: BTreeMap::new(),
            unloading: HashMap::new(),
            tick: 0,
            latest: None,
            totals: Stats::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Brings each `used` up to date, and gives the assets that are not in use.
    fn survey(&mut self) -> impl Iterator<Item = (Unused, &mut Entry<K, T>)> {
        self.tick += 1;
        let now = self.tick;
        let mut dependents_used: HashMap<_, _> =
            self.unloading.values().flatten().map(|&id| (id, 0)).collect();
        self.entries.iter_mut().rev().filter_map(move |(&id, entry)| {
            let inherited = dependents_used.remove(&id);
            // With no dependent on the shelf, any reference at all is a use: that of a loader at
            // work, or a clone that has outlived the dependent it came from.
            let in_use = match inherited {
                Some(_) => Arc::strong_count(&entry.users) > 1,
                None => !entry.is_unreferenced(),
            };
            entry.used = if in_use { now } else { entry.used.max(inherited.unwrap_or(0)) };
            for dependency in &entry.users.dependencies {
                let used = dependents_used.entry(dependency.id).or_insert(0);
                *used = entry.used.max(*used);
            }
            (entry.used != now).then_some((Unused { used: entry.used, id: Reverse(id) }, entry))
        })
    }

    /// The unused assets, longest unused first.
    pub(super) fn unused(&mut self) -> Vec<Unused> {
        let mut unused: Vec<_> = self.survey().map(|(unused, _)| unused).collect();
        unused.sort_unstable();
        unused
    }

    /// Starts the idle time of newly unused assets. Gives those whose time is up, dependents first.
    pub(super) fn expired(&mut self, clock: Clock, timeout: Duration) -> Vec<Unused> {
        let latest = self.latest;
        let unused: Vec<_> = self.survey().collect();
        // Read after the survey, so that no idle time starts before the use has ended.
        let now = clock.now();
        let now = latest.map_or(now, |latest| latest.max(now));
        let is_due = |(unused, entry): (Unused, &mut Entry<K, T>)| {
            entry.idle.take_if(|&mut (_, used)| used != unused.used);
            let &mut (since, _) = entry.idle.get_or_insert((now, unused.used));
            (now - since >= timeout).then_some(unused)
        };
        let expired = unused.into_iter().filter_map(is_due).collect();
        self.latest = Some(now);
        expired
    }

    pub(super) fn stats(&mut self) -> Stats {
        let (size, idle) = (self.len(), self.survey().count());
        Stats { size, idle, in_use: size - idle, ..self.totals }
    }
}

impl<K: Hash + Eq, T> Shelf<K, T> {
    pub(super) fn job_ended(&mut self, key: &K) {
        self.unloading.remove(key);
    }
}

impl<K: Hash + Eq + Clone, T> Shelf<K, T> {
    pub(super) fn contains(&self, key: &K) -> bool {
        self.ids.contains_key(key)
    }

    pub(super) fn get<Q>(&mut self, key: &Q) -> Option<Asset<T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let entry = self.entries.get_mut(self.ids.get(key)?)?;
        self.tick += 1;
        entry.used = self.tick;
        Some(Asset(Hold::User(Arc::clone(&entry.users))))
    }

    pub(super) fn insert(&mut self, key: K, loaded: Loaded<T>) -> Asset<T> {
        let id = loaded.id;
        let users = Arc::new(Arc::new(loaded));
        self.tick += 1;
        self.ids.insert(key.clone(), id);
        self.entries
            .insert(id, Entry { key, users: Arc::clone(&users), used: self.tick, idle: None });
        Asset(Hold::User(users))
    }

    /// Gives the asset's last reference, unless it has been used since the survey.
    pub(super) fn remove(&mut self, unused: Unused) -> Option<(K, Asset<T>)> {
        let entry = self.entries.get_mut(&unused.id.0)?;
        if entry.used != unused.used || !entry.is_unreferenced() {
            return None;
        }
        let Entry { key, users, .. } = self.entries.remove(&unused.id.0)?;
        self.ids.remove::<K>(&key);
        self.unloading
            .insert(key.clone(), users.dependencies.iter().map(|loaded| loaded.id).collect());
        self.totals.destroyed += 1;
        Some((key, Asset(Hold::User(users))))
    }
}

impl<K, T> Drop for Shelf<K, T> {
    /// Newest first, so that no unload sets off another.
    fn drop(&mut self) {
        Deferred::scope(|panics| {
            while let Some(entry) = self.entries.pop_last() {
                panics.run(|| drop(entry));
            }
        });
    }
}
