//! The loaded assets.
//!
//! Nothing here unloads one: the caller gets the cache's reference, and drops it under no lock.

use super::journal::{ByKey, Event, Journal, LoadId, Role, shrink};
use super::reference::{Asset, Loaded};
use super::timeline::Timeline;
use super::traces::Traces;
use super::usage::{Ids, Usage};
use crate::stats::Stats;
use crate::sync::Arc;
use std::borrow::Borrow;
use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;
use std::mem;
use std::time::Duration;

/// An asset with its key, as the cache holds it.
pub(super) type Shelved<K, T> = (K, Arc<Loaded<T>>);

pub(super) struct Shelf<K, T> {
    by_key: ByKey<K, Arc<Loaded<T>>>,
    /// The same assets.
    by_id: BTreeMap<LoadId, Shelved<K, T>>,
    traces: Traces<K>,
    /// Also has the outdated assets and traces, and the assets that are unloading.
    usage: Usage,
    journal: Arc<Journal>,
    pub(super) timeline: Timeline,
    pub(super) totals: Stats,
}

/// Unused assets unload while any of these is broken.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// No last use is before this tick.
    pub(super) expired_before: u64,
    pub(super) idle: usize,
    pub(super) idle_weight: u128,
}

impl<K, T> Shelf<K, T> {
    pub(super) fn new(journal: Arc<Journal>) -> Self {
        let (by_key, by_id, usage, timeline, totals) = Default::default();
        Self { by_key, by_id, traces: Traces::new(), usage, journal, timeline, totals }
    }

    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    /// How long it is until the next asset expires. `None` if all are in use.
    pub(super) fn time_left(&self, timeout: Duration) -> Option<Duration> {
        self.usage.longest_unused().map(|(_, used)| self.timeline.time_left(used, timeout))
    }

    /// Lets go of all assets. They come newest first, so that no unload sets off another.
    pub(super) fn clear(&mut self) -> impl Iterator<Item = Shelved<K, T>> + use<K, T> {
        self.by_key.clear();
        mem::take(&mut self.by_id).into_values().rev()
    }

    /// Whether no invalidation has reached this asset or trace.
    pub(super) fn is_current(&self, id: LoadId) -> bool {
        self.by_id.contains_key(&id) || self.traces.keys.contains_key(&id)
    }
}

impl<K: Hash + Eq + Clone, T> Shelf<K, T> {
    fn observe(&mut self, id: LoadId) {
        if let Some((_, loaded)) = self.by_id.get(&id) {
            self.usage.observe(id, &loaded.holders.sight(), || self.journal.tick());
        }
    }

    /// Takes in up to that many of the journal's events.
    pub(super) fn settle(&mut self, events: usize) {
        for event in self.journal.take_events(events) {
            match event {
                Event::Changed(id) => {
                    self.by_id.get(&id).inspect(|(_, loaded)| loaded.holders.reopen());
                    self.observe(id);
                }
                Event::Gone(id, tick) => {
                    self.totals.destroyed += u64::from(self.usage.counts(id));
                    self.traces.remove(id);
                    self.usage.remove(id, tick).into_iter().for_each(|id| self.observe(id));
                }
            }
        }
    }

    pub(super) fn stats(&mut self) -> Stats {
        self.settle(usize::MAX);
        let size = self.totals.created + self.totals.attached - self.totals.destroyed;
        Stats { size: size as usize, ..self.totals }.with_idle(self.usage.idle)
    }

    pub(super) fn contains(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub(super) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Asset<T>>
    where
        K: Borrow<Q>,
    {
        self.by_key.get(key).map(|loaded| Asset::new(loaded, Role::User))
    }

    /// The ids of those that are this cache's, and whether all of them are current.
    fn own(&self, assets: &[Asset<T>]) -> (Ids, bool) {
        let ids: Ids = assets.iter().filter_map(|asset| asset.id_in(&self.journal)).collect();
        let are_current = ids.iter().all(|&id| self.is_current(id));
        (ids, are_current)
    }

    /// Adds the asset, and gives the first reference to it. It is outdated from the start if it comes with no
    /// key, or if a dependency is outdated.
    pub(super) fn add(&mut self, loaded: &Arc<Loaded<T>>, key: Option<&K>) -> Asset<T> {
        let (id, (dependencies, are_current)) = (loaded.holders.id, self.own(&loaded.dependencies));
        let keys = key.filter(|_| are_current).map(|key| (key.clone(), key.clone()));
        self.usage.add(id, loaded.weight, dependencies.clone());
        // Until now their references had no dependent to show for them, and so looked like a use.
        dependencies.into_iter().for_each(|dependency| self.observe(dependency));
        if let Some((key, copy)) = keys {
            self.by_id.insert(id, (copy, Arc::clone(loaded)));
            self.by_key.insert(key, Arc::clone(loaded));
        } else {
            loaded.outdate();
            // Each such asset leaves an event, so they could pile up in a cache with no upkeep.
            self.settle(usize::MAX);
        }
        Asset::new(loaded, Role::User)
    }

    /// Makes the trace of a load that has failed while it held these. It is outdated as in `add`.
    pub(super) fn add_trace(&mut self, keys: Option<&[K]>, held: &[Asset<T>]) -> Asset<T> {
        // As in `add`.
        self.settle(usize::MAX);
        let trace = Arc::new(Loaded::new(&self.journal, None, &[]));
        let (id, (held, are_current)) = (trace.holders.id, self.own(held));
        self.usage.add(id, 0, Ids::new());
        self.usage.hide(id);
        if let Some(keys) = keys.filter(|_| are_current) {
            let mut keys: HashSet<K> = keys.iter().cloned().collect();
            for id in self.usage.with_dependencies(held) {
                keys.extend(self.by_id.get(&id).map(|(key, _)| key.clone()));
                keys.extend(self.traces.keys.get(&id).into_iter().flatten().cloned());
            }
            self.traces.add(id, keys);
        }
        Asset::new(&trace, Role::Dependent)
    }

    fn remove(&mut self, id: LoadId) -> Option<Shelved<K, T>> {
        self.by_key.remove(&self.by_id.get(&id)?.0);
        shrink(&mut self.by_key);
        self.by_id.remove(&id)
    }

    /// Lets go of the asset that has been unused for longest, if the bounds call for that. It has no holder.
    pub(super) fn evict(&mut self, bounds: Bounds) -> Option<Shelved<K, T>> {
        loop {
            let next @ (id, used) = self.usage.longest_unused()?;
            // Its latest event may still be on its way to the journal.
            self.observe(id);
            if self.usage.longest_unused() == Some(next) {
                let (Usage { idle, idle_weight, .. }, has_expired) =
                    (&self.usage, used < bounds.expired_before);
                let is_due =
                    has_expired || *idle > bounds.idle || *idle_weight > bounds.idle_weight;
                let evicted = is_due.then(|| self.remove(id))??;
                self.usage.hide(id);
                self.totals.destroyed += 1;
                self.totals.expired += u64::from(has_expired);
                return Some(evicted);
            }
        }
    }

    /// Outdates the key's asset, the traces that list the key, and all that depend on those. Lets go of the
    /// assets, dependents first, and gives their keys.
    pub(super) fn invalidate<Q>(&mut self, key: &Q, into: &mut Vec<Arc<Loaded<T>>>) -> Vec<K>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.settle(usize::MAX);
        let (mut stale, mut keys) = (self.traces.that_list(key), Vec::new());
        stale.extend(self.by_key.get(key).map(|loaded| loaded.holders.id));
        for id in self.usage.with_dependents(stale).into_iter().rev() {
            self.traces.remove(id);
            if let Some((key, loaded)) = self.remove(id) {
                loaded.outdate();
                self.usage.outdate(id);
                into.push(loaded);
                keys.push(key);
            }
        }
        keys
    }
}
