//! What each run of the loader has read, which decides what an invalidation outdates.
//!
//! That is more than the dependencies that are loaded. An asset that survives a failure, say with a
//! placeholder, must load afresh once the fault is mended, and the fault may lie in anything that the failed
//! load had read. So a run's record stays for as long as another has read it, whether it failed, or its asset has
//! unloaded. A record keeps no asset loaded.
//!
//! A run can read only while it is going, and only runs that have ended. So there are no cycles, and counting
//! the readers frees every record.

use super::journal::{ByKey, Ids, LoadId, shrink};
use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::mem;

/// One run of the loader, or one insert.
pub(super) type SourceId = u64;

/// What this reads goes unnoted, and whoever reads it is outdated.
pub(super) const NO_SOURCE: SourceId = 0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Running,
    Shelved(LoadId),
    Failed,
    Gone,
}

struct Source<K> {
    key: K,
    /// The outermost load that it is a part of.
    root: SourceId,
    stage: Stage,
    is_outdated: bool,
    inputs: Ids,
    readers: Ids,
}

pub(super) struct Sources<K> {
    all: BTreeMap<SourceId, Source<K>>,
    /// Each key's sources, with their roots first. It leaves out the shelved ones, which the shelf can find, since
    /// a second large table would double the cost of a load.
    by_key: ByKey<K, BTreeSet<(SourceId, SourceId)>>,
    last: SourceId,
}

impl<K> Sources<K> {
    pub(super) fn new() -> Self {
        Self { all: BTreeMap::new(), by_key: ByKey::default(), last: NO_SOURCE }
    }
}

impl<K: Hash + Eq + Clone> Sources<K> {
    pub(super) fn begin(&mut self, key: &K, asker: Option<SourceId>) -> SourceId {
        self.last += 1;
        let (id, key, (inputs, readers)) = (self.last, key.clone(), Default::default());
        let root = asker.and_then(|asker| self.all.get(&asker)).map_or(id, |asker| asker.root);
        let stage = Stage::Running;
        self.all.insert(id, Source { key, root, stage, is_outdated: false, inputs, readers });
        self.list(id);
        id
    }

    /// Whether it is there, and no invalidation has reached it.
    pub(super) fn is_current(&self, id: SourceId) -> bool {
        self.all.get(&id).is_some_and(|source| !source.is_outdated)
    }

    /// Notes that the reader has read the input. It does nothing if the reader has ended.
    pub(super) fn link(&mut self, reader: SourceId, input: SourceId) {
        let is_outdated = !self.is_current(input);
        if let Some(source) = self.all.get_mut(&reader).filter(|it| it.stage == Stage::Running) {
            source.is_outdated |= is_outdated;
            source.inputs.insert(input);
            self.all.entry(input).and_modify(|input| _ = input.readers.insert(reader));
        }
    }

    /// Moves the source on to a later stage, and frees the records that no one needs any more.
    pub(super) fn advance(&mut self, id: SourceId, stage: Stage) {
        self.all.entry(id).and_modify(|source| source.stage = stage);
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            let Some(source) = self.all.get(&id) else { continue };
            match source.stage {
                Stage::Running => {}
                Stage::Shelved(_) => self.unlist(id),
                _ if source.readers.is_empty() => {
                    self.unlist(id);
                    let inputs = self.all.remove(&id).map(|it| it.inputs).unwrap_or_default();
                    self.unlink(id, &inputs);
                    pending.extend(inputs);
                }
                _ => self.list(id),
            }
        }
    }

    fn list(&mut self, id: SourceId) {
        let Source { key, root, .. } = &self.all[&id];
        self.by_key.entry(key.clone()).or_default().insert((*root, id));
    }

    fn unlist(&mut self, id: SourceId) {
        let Source { key, root, .. } = &self.all[&id];
        if self.by_key.get_mut(key).is_some_and(|ids| ids.remove(&(*root, id)) && ids.is_empty()) {
            self.by_key.remove(key);
            shrink(&mut self.by_key);
        }
    }

    fn unlink(&mut self, reader: SourceId, inputs: &Ids) {
        for &input in inputs {
            self.all.entry(input).and_modify(|input| _ = input.readers.remove(&reader));
        }
    }

    /// Notes that the reader has asked for the key in vain, with no run of its own. If that is because of
    /// a `running` one, as in a cycle, the reader depends on all that this has read so far.
    pub(super) fn refuse(&mut self, reader: SourceId, key: &K, running: Option<SourceId>) {
        let so_far = self.begin(key, None);
        if let Some(running) = running
            && let Some(source) = self.all.get_mut(&running)
        {
            // They move rather than being copied, or many cycles through one load would cost their square.
            let (inputs, is_outdated) = (mem::take(&mut source.inputs), source.is_outdated);
            self.all.entry(so_far).and_modify(|source| source.is_outdated = is_outdated);
            self.unlink(running, &inputs);
            inputs.into_iter().for_each(|input| self.link(so_far, input));
            self.link(running, so_far);
        }
        self.link(reader, so_far);
        self.advance(so_far, Stage::Gone);
    }

    /// A run for the key that has failed within the asker's outermost load, and would fail again.
    pub(super) fn failure(&self, key: &K, asker: SourceId) -> Option<SourceId> {
        let root = self.all.get(&asker)?.root;
        let &(_, last) = self.by_key.get(key)?.range((root, 0)..(root + 1, 0)).next_back()?;
        (self.all[&last].stage == Stage::Failed && self.is_current(last)).then_some(last)
    }

    /// Outdates the key's sources, the shelved one included, and all that have read them. Gives those of
    /// their assets that are shelved.
    pub(super) fn invalidate<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, shelved: SourceId) -> Ids
    where
        K: Borrow<Q>,
    {
        let mut pending: Vec<_> =
            self.by_key.get(key).into_iter().flatten().map(|it| it.1).chain([shelved]).collect();
        let mut assets = Ids::new();
        while let Some(id) = pending.pop() {
            let Some(source) = self.all.get_mut(&id).filter(|it| !it.is_outdated) else { continue };
            source.is_outdated = true;
            pending.extend(&source.readers);
            if let Stage::Shelved(asset) = source.stage {
                assets.insert(asset);
            }
        }
        assets
    }
}
