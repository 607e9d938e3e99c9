//! The loaded assets.
//!
//! Nothing here unloads one: the caller gets the cache's reference, and drops it under no lock.

use super::journal::{ById, Event, Holders, Journal, LoadId, Role, shrink};
use super::reference::{Asset, Draft, Loaded};
use super::timeline::Timeline;
use super::usage::Usage;
use crate::stats::Stats;
use crate::sync::Arc;
use crate::upkeep::Clock;
use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::mem;
use std::time::Duration;

pub(super) struct Shelf<K, T> {
    by_key: HashMap<K, Arc<Loaded<T>>>,
    /// The same assets.
    by_id: ById<(K, Arc<Loaded<T>>)>,
    /// The outdated assets that have not gone yet. They count as in use.
    outdated: BTreeSet<LoadId>,
    /// Also has the outdated assets, and those that are unloading.
    usage: Usage,
    journal: Arc<Journal>,
    last_id: LoadId,
    timeline: Timeline,
    pub(super) totals: Stats,
}

/// What decides whether the next asset unloads.
pub(super) struct Outlook {
    pub(super) idle: usize,
    pub(super) idle_weight: u128,
    /// The tick of its last use.
    pub(super) used: u64,
}

impl<K, T> Shelf<K, T> {
    pub(super) fn new(journal: Arc<Journal>) -> Self {
        Self {
            by_key: HashMap::new(),
            by_id: ById::default(),
            outdated: BTreeSet::new(),
            usage: Usage::default(),
            journal,
            last_id: 0,
            timeline: Timeline::default(),
            totals: Stats::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    fn observe(&mut self, id: LoadId) {
        if let Some((_, loaded)) = self.by_id.get(&id) {
            self.usage.observe(id, &loaded.holders.sight(), || self.journal.tick());
        }
    }

    /// Brings the usage up to date with the journal.
    fn settle(&mut self) {
        self.settle_some(usize::MAX);
    }

    fn settle_some(&mut self, events: usize) {
        for event in self.journal.take_events(events) {
            match event {
                Event::Changed(id) => {
                    self.by_id.get(&id).inspect(|(_, loaded)| loaded.holders.reopen());
                    self.observe(id);
                }
                Event::Gone(id, tick) => {
                    self.totals.destroyed += u64::from(self.outdated.remove(&id));
                    let dependencies = self.usage.remove(id, tick);
                    dependencies.into_iter().for_each(|dependency| self.observe(dependency));
                }
            }
        }
    }

    pub(super) fn stats(&mut self) -> Stats {
        self.settle();
        Stats { size: self.len() + self.outdated.len(), ..self.totals }.with_idle(self.usage.idle)
    }

    /// Begins a sweep, and takes in up to that many events. Gives the tick before which a last use has
    /// outstayed the timeout.
    pub(super) fn begin_sweep(
        &mut self,
        events: usize,
        clock: Clock,
        timeout: Option<Duration>,
    ) -> u64 {
        self.settle_some(events);
        // The tick is read before the clock, so that no idle time starts before the use has ended.
        timeout.map_or(0, |timeout| self.timeline.advance(self.journal.now(), clock.now(), timeout))
    }

    /// How long it is until the next asset expires. `None` if all are in use.
    pub(super) fn time_left(&self, timeout: Duration) -> Option<Duration> {
        self.usage.longest_unused().map(|(_, used)| self.timeline.time_left(used, timeout))
    }

    /// Lets go of all assets. They come newest first, so that no unload sets off another.
    pub(super) fn clear(&mut self) -> impl Iterator<Item = (K, Arc<Loaded<T>>)> + use<K, T> {
        self.by_key.clear();
        let mut all: Vec<_> = mem::take(&mut self.by_id).into_iter().collect();
        all.sort_unstable_by_key(|(id, _)| *id);
        all.into_iter().rev().map(|(_, asset)| asset)
    }

    fn is_own(&self, asset: &Asset<T>) -> bool {
        Arc::ptr_eq(&asset.loaded.holders.journal, &self.journal)
    }
}

/// Where a new asset goes.
pub(super) enum Destination<K> {
    /// Under the key, unless one of its dependencies is outdated. The two copies are equal.
    Shelf([K; 2]),
    /// To its first holder alone.
    Outdated,
}

impl<K: Hash + Eq, T> Shelf<K, T> {
    pub(super) fn contains(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub(super) fn get<Q>(&self, key: &Q) -> Option<Asset<T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.by_key.get(key).map(|loaded| Asset::new(loaded, Role::User))
    }

    /// Adds the asset, and gives the first reference to it.
    pub(super) fn add(&mut self, mut draft: Draft<T>, to: Destination<K>) -> Asset<T> {
        self.last_id += 1;
        let (id, mut own, mut is_current) = (self.last_id, Vec::new(), true);
        // To another cache's asset, this one is a user like any other.
        for asset in draft.dependencies.iter_mut().filter(|asset| self.is_own(asset)) {
            *asset = Asset::new(&asset.loaded, Role::Dependent);
            own.push(asset.loaded.holders.id);
            is_current &= !Asset::is_outdated(asset);
        }
        self.usage.add(id, draft.weight, own);
        let loaded = Arc::new(Loaded::new(draft, Holders::new(id, Arc::clone(&self.journal))));
        let asset = Asset::new(&loaded, Role::User);
        match to {
            Destination::Shelf([key, copy]) if is_current => {
                self.by_id.insert(id, (copy, Arc::clone(&loaded)));
                self.by_key.insert(key, loaded);
            }
            _ => {
                self.outdate(&loaded);
                // Each such asset leaves an event, so they could pile up in a cache with no upkeep.
                self.settle();
            }
        }
        asset
    }

    fn outdate(&mut self, loaded: &Loaded<T>) {
        loaded.outdate();
        self.outdated.insert(loaded.holders.id);
        self.usage.outdate(loaded.holders.id);
    }

    fn remove(&mut self, id: LoadId) -> Option<(K, Arc<Loaded<T>>)> {
        self.by_key.remove(&self.by_id.get(&id)?.0);
        shrink(&mut self.by_key);
        shrink(&mut self.by_id);
        self.by_id.remove(&id)
    }

    /// Lets go of the asset that has been unused for longest, if it is `due`. It has no holder.
    /// It first takes in up to that many events.
    pub(super) fn evict(
        &mut self,
        events: usize,
        due: impl Fn(Outlook, &mut Stats) -> bool,
    ) -> Option<(K, Arc<Loaded<T>>)> {
        self.settle_some(events);
        loop {
            let next @ (id, used) = self.usage.longest_unused()?;
            // Its latest event may still be on its way to the journal.
            self.observe(id);
            if self.usage.longest_unused() == Some(next) {
                let Usage { idle, idle_weight, .. } = self.usage;
                let is_due = due(Outlook { idle, idle_weight, used }, &mut self.totals);
                let evicted = is_due.then(|| self.remove(id))??;
                self.usage.begin_unload(id);
                self.totals.destroyed += 1;
                return Some(evicted);
            }
        }
    }

    /// Outdates the key's asset and all that depend on it, and lets go of them, dependents first.
    pub(super) fn invalidate<Q>(&mut self, key: &Q, into: &mut Vec<Arc<Loaded<T>>>)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.settle();
        let Some(loaded) = self.by_key.get(key) else { return };
        for id in self.usage.with_dependents(loaded.holders.id) {
            if let Some((_, loaded)) = self.remove(id) {
                self.outdate(&loaded);
                into.push(loaded);
            }
        }
    }
}
