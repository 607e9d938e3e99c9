//! The loaded assets.
//!
//! Nothing here unloads one: the caller gets the cache's reference, and drops it under no lock.

use super::journal::{ByKey, Event, HolderKind, Ids, Journal, LoadId, shrink};
use super::reference::{Asset, Loaded};
use super::sources::{NO_SOURCE, SourceId, Sources, Stage};
use super::timeline::Timeline;
use super::usage::Usage;
use crate::common::stats::Stats;
use crate::sync::Arc;
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::mem;
use std::time::Duration;

/// An asset with its key, as the cache holds it.
pub(super) type Shelved<K, T> = (K, Arc<Loaded<T>>);

pub(super) struct Shelf<K, T> {
    by_key: ByKey<K, Arc<Loaded<T>>>,
    /// The same assets.
    by_id: BTreeMap<LoadId, (Shelved<K, T>, SourceId)>,
    pub(super) sources: Sources<K>,
    /// Also has the outdated assets, and those that are unloading.
    usage: Usage,
    journal: Arc<Journal>,
    pub(super) timeline: Timeline,
    pub(super) totals: Stats,
}

/// Limits on the unused assets. They unload, the longest unused first, while any limit is exceeded.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// An asset has expired if its last use is before this tick.
    pub(super) expired_before: u64,
    pub(super) idle: usize,
    pub(super) idle_weight: u128,
}

impl<K, T> Shelf<K, T> {
    pub(super) fn new(journal: Arc<Journal>) -> Self {
        Self {
            by_key: ByKey::default(),
            by_id: BTreeMap::new(),
            sources: Sources::new(),
            usage: Usage::default(),
            journal,
            timeline: Timeline::default(),
            totals: Stats::default(),
        }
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
        for &id in self.by_id.keys() {
            self.usage.outdate(id);
        }
        mem::take(&mut self.by_id).into_values().rev().map(|(shelved, _)| shelved)
    }
}

impl<K: Hash + Eq + Clone, T> Shelf<K, T> {
    /// Brings the asset's usage up to date with its holders, if it is on the shelf.
    fn observe(&mut self, id: LoadId) {
        if let Some(((_, loaded), _)) = self.by_id.get(&id) {
            self.usage.observe(&loaded.holders);
        }
    }

    /// Takes in up to that many of the journal's events.
    pub(super) fn apply_events(&mut self, events: usize) {
        for event in self.journal.take_events(events) {
            match event {
                Event::Changed(id) => {
                    if let Some(((_, loaded), _)) = self.by_id.get(&id) {
                        loaded.holders.reopen();
                    }
                    self.observe(id);
                }
                Event::Gone(id, tick) => {
                    // Only an outdated asset goes while it is in use. The others were counted as they left.
                    self.totals.destroyed += u64::from(self.usage.is_in_use(id));
                    let dependencies = self.usage.remove(id, tick);
                    for dependency in dependencies {
                        self.observe(dependency);
                    }
                }
            }
        }
    }

    pub(super) fn stats(&mut self) -> Stats {
        self.apply_events(usize::MAX);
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
        let loaded = self.by_key.get(key)?;
        Some(Asset::new(loaded, HolderKind::User))
    }

    /// Notes that the reader has read the asset.
    pub(super) fn link(&mut self, reader: SourceId, asset: &Asset<T>) {
        self.sources.link(reader, self.source_of(&asset.loaded));
    }

    /// The run that made the asset, or `NO_SOURCE` if the asset has left the shelf.
    fn source_of(&self, loaded: &Loaded<T>) -> SourceId {
        self.by_id.get(&loaded.holders.id).map_or(NO_SOURCE, |(_, source)| *source)
    }

    /// Adds the asset that a source has made, and gives the first reference to it. It is outdated from the start
    /// if it comes with no key, or if its source is.
    pub(super) fn add(
        &mut self,
        loaded: &Arc<Loaded<T>>,
        key: Option<&K>,
        from: SourceId,
    ) -> Asset<T> {
        let own = loaded.dependencies.iter().filter(|asset| asset.is_from(&self.journal));
        let id = loaded.holders.id;
        let ids: Ids = own.map(|asset| asset.loaded.holders.id).collect();
        // The key's `Clone` can panic, so it runs before anything changes.
        let keys = match key {
            Some(key) if self.sources.is_current(from) => Some((key.clone(), key.clone())),
            _ => None,
        };
        self.usage.add(id, loaded.weight, ids.clone());
        // Until now their references had no dependent to show for them, and so looked like a use.
        for dependency in ids {
            self.observe(dependency);
        }
        if let Some((key, copy)) = keys {
            self.by_id.insert(id, ((copy, Arc::clone(loaded)), from));
            self.by_key.insert(key, Arc::clone(loaded));
            self.sources.advance(from, Stage::Shelved(id));
        } else {
            loaded.outdate();
            self.sources.advance(from, Stage::Gone);
            // Each such asset leaves an event, so they could pile up in a cache with no upkeep.
            self.apply_events(usize::MAX);
        }
        Asset::new(loaded, HolderKind::User)
    }

    fn remove(&mut self, id: LoadId) -> Option<Shelved<K, T>> {
        let ((key, _), source) = self.by_id.get(&id)?;
        self.sources.advance(*source, Stage::Gone);
        self.by_key.remove(key);
        shrink(&mut self.by_key);
        let (shelved, _) = self.by_id.remove(&id)?;
        Some(shelved)
    }

    /// Lets go of the asset that has been unused for longest, if the bounds call for that. It has no holder.
    pub(super) fn evict(&mut self, bounds: Bounds) -> Option<Shelved<K, T>> {
        loop {
            let next @ (id, used) = self.usage.longest_unused()?;
            // Its latest event may still be on its way to the journal.
            self.observe(id);
            if self.usage.longest_unused() == Some(next) {
                let Usage { idle, idle_weight, .. } = self.usage;
                let has_expired = used < bounds.expired_before;
                let is_due = has_expired || idle > bounds.idle || idle_weight > bounds.idle_weight;
                if !is_due {
                    return None;
                }
                let evicted = self.remove(id)?;
                self.usage.begin_unload(id);
                self.totals.destroyed += 1;
                self.totals.expired += u64::from(has_expired);
                return Some(evicted);
            }
        }
    }

    /// Outdates all that has read the key. Moves those assets to `into`, dependents first. Gives an entry for
    /// each of them, in the same order: its key if it is unused, and else `None`.
    pub(super) fn invalidate<Q>(
        &mut self,
        key: &Q,
        into: &mut Vec<Arc<Loaded<T>>>,
    ) -> Vec<Option<K>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.apply_events(usize::MAX);
        let shelved = self.by_key.get(key).map_or(NO_SOURCE, |loaded| self.source_of(loaded));
        let stale = self.sources.invalidate(key, shelved);
        let mut keys = Vec::new();
        let unused: Ids = stale.iter().copied().filter(|&id| !self.usage.is_in_use(id)).collect();
        for id in stale.into_iter().rev() {
            if let Some((key, loaded)) = self.remove(id) {
                loaded.outdate();
                self.usage.outdate(id);
                into.push(loaded);
                keys.push(unused.contains(&id).then_some(key));
            }
        }
        keys
    }
}
