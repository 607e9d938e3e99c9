//! What each run of the loader has read, which decides what an invalidation outdates.
//!
//! That is more than the dependencies that are loaded. An asset that survives a failure, say with a
//! placeholder, must load afresh once the fault is mended, and the fault may lie in anything that the failed
//! load had read. So a run's record stays for as long as another has read it, whether it failed, or its asset has
//! unloaded. A record keeps no asset loaded.
//!
//! A run can read only while it is going, and only runs that have ended. So there are no cycles, and counting
//! the readers frees every record.
//!
//! That history could grow for ever: an asset has survived a failure, which had read an earlier asset, which had
//! survived a failure, and so on. So a history with too many such *layers* is replaced by a list of its keys.

use super::journal::{ByKey, Ids, LoadId, shrink};
use crate::sync::RandomState;
use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;
use std::mem;

/// One run of the loader, or one insert.
pub(super) type SourceId = u64;

/// Stands for a run that has no record. As a reader, it has nothing noted. As an input, it outdates its reader.
pub(super) const NO_SOURCE: SourceId = 0;

/// Far more than the fallbacks that one load nests, and still only a few kilobytes of history. It is even.
const MOST_LAYERS: u8 = 32;

/// A history with more keys than this is not listed either. Any invalidation then outdates its asset, which costs
/// one needless load.
const MOST_KEYS: usize = 256;

/// A branch gives up after so many of its loads were refused as too deep. A single chain is refused once. But one that
/// forks at each step would go on until it had tried every path.
const MOST_TOO_DEEP: u16 = 256;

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
    /// The root's own dependency that it is a part of.
    branch: SourceId,
    /// How many runs it is inside, on any threads, itself included.
    depth: u16,
    /// For a branch: how many loads within it were refused as too deep.
    too_deep: u16,
    /// How often success and failure alternate along the longest path through its inputs. It is odd after a failure.
    layers: u8,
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
    /// Those whose history was too large to keep, and so could have any key in it.
    forgetful: Ids,
    last: SourceId,
}

impl<K> Sources<K> {
    pub(super) fn new() -> Self {
        Self {
            all: BTreeMap::new(),
            by_key: ByKey::default(),
            forgetful: Ids::new(),
            last: NO_SOURCE,
        }
    }
}

impl<K: Hash + Eq + Clone> Sources<K> {
    pub(super) fn begin(&mut self, key: &K, asker: Option<SourceId>) -> SourceId {
        self.last += 1;
        let id = self.last;
        let (root, branch, depth) = match asker.and_then(|asker| self.all.get(&asker)) {
            None => (id, NO_SOURCE, 1),
            Some(asker) if asker.branch == NO_SOURCE => (asker.root, id, asker.depth + 1),
            Some(asker) => (asker.root, asker.branch, asker.depth + 1),
        };
        let source = Source {
            key: key.clone(),
            root,
            branch,
            depth,
            too_deep: 0,
            layers: 0,
            stage: Stage::Running,
            is_outdated: false,
            inputs: Ids::new(),
            readers: Ids::new(),
        };
        self.all.insert(id, source);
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
        let layers = self.all.get(&input).map_or(0, |input| input.layers);
        if let Some(source) = self.all.get_mut(&reader)
            && source.stage == Stage::Running
        {
            source.is_outdated |= is_outdated;
            source.layers = source.layers.max(layers);
            source.inputs.insert(input);
            if let Some(input) = self.all.get_mut(&input) {
                input.readers.insert(reader);
            }
        }
    }

    /// Moves the source on to a later stage, and frees the records that no one needs any more.
    pub(super) fn advance(&mut self, id: SourceId, stage: Stage) {
        match stage {
            Stage::Shelved(_) => self.end_layer(id),
            Stage::Failed => {
                // The root remembers it for `failure`, even if its asker's history is shortened.
                if let Some(source) = self.all.get(&id)
                    && source.root != id
                {
                    self.link(source.root, id);
                }
            }
            Stage::Running | Stage::Gone => {}
        }
        if let Some(source) = self.all.get_mut(&id) {
            source.stage = stage;
        }
        self.tidy(vec![id]);
    }

    /// Brings the lists up to date for these sources, and frees those that have ended and have no reader.
    fn tidy(&mut self, mut pending: Vec<SourceId>) {
        while let Some(id) = pending.pop() {
            let Some(source) = self.all.get(&id) else { continue };
            match source.stage {
                Stage::Running => {}
                Stage::Shelved(_) => self.unlist(id),
                _ if source.readers.is_empty() => {
                    self.unlist(id);
                    self.forgetful.remove(&id);
                    let inputs = self.all.remove(&id).map(|it| it.inputs).unwrap_or_default();
                    self.unlink(id, &inputs);
                    pending.extend(inputs);
                }
                _ => self.list(id),
            }
        }
    }

    /// Notes that the source has failed, or has read an asset that it does not hold. It comes before any link to it.
    pub(super) fn note_failure(&mut self, id: SourceId) {
        if let Some(source) = self.all.get_mut(&id) {
            source.layers |= 1;
        }
    }

    /// For a run that has succeeded and is current, so that all its history is there. It replaces the inputs that
    /// would give it too many layers.
    fn end_layer(&mut self, id: SourceId) {
        let Some(source) = self.all.get(&id).filter(|it| it.layers % 2 == 1) else { return };
        if source.layers > MOST_LAYERS {
            let is_deep = |input: &SourceId| self.all[input].layers >= MOST_LAYERS;
            let (deep, rest): (Ids, Ids) = source.inputs.iter().copied().partition(is_deep);
            let layers = rest.iter().map(|input| self.all[input].layers).max().unwrap_or(0) | 1;
            let keys = self.keys_beneath(&deep);

            self.unlink(id, &deep);
            if let Some(source) = self.all.get_mut(&id) {
                source.inputs = rest;
                source.layers = layers;
            }
            self.tidy(deep.into_iter().collect());
            if let Some(keys) = keys {
                for key in &keys {
                    self.refuse(id, key, None);
                }
            } else {
                self.forgetful.insert(id);
            }
        }
        if let Some(source) = self.all.get_mut(&id) {
            source.layers = source.layers.next_multiple_of(2);
        }
    }

    /// The keys of these sources, and of all that they have read. `None` if those are too many, or not known.
    fn keys_beneath(&self, sources: &Ids) -> Option<HashSet<K, RandomState>> {
        let (mut keys, mut seen) = (HashSet::default(), sources.clone());
        let mut pending: Vec<_> = sources.iter().copied().collect();
        while let Some(id) = pending.pop() {
            let source = &self.all[&id];
            keys.insert(source.key.clone());
            if keys.len() > MOST_KEYS || self.forgetful.contains(&id) {
                return None;
            }
            for &input in &source.inputs {
                if seen.insert(input) {
                    pending.push(input);
                }
            }
        }
        Some(keys)
    }

    /// Whether a run that the asker began would be too deep, or in a branch that has given up.
    pub(super) fn is_too_deep(&self, asker: SourceId, limit: usize) -> bool {
        let Some(asker) = self.all.get(&asker) else { return false };
        let has_given_up =
            self.all.get(&asker.branch).is_some_and(|it| it.too_deep >= MOST_TOO_DEEP);
        has_given_up || usize::from(asker.depth) >= limit
    }

    pub(super) fn count_too_deep(&mut self, asker: SourceId) {
        let branch = self.all.get(&asker).map_or(NO_SOURCE, |asker| asker.branch);
        if let Some(branch) = self.all.get_mut(&branch) {
            branch.too_deep = branch.too_deep.saturating_add(1);
        }
    }

    fn list(&mut self, id: SourceId) {
        let Source { key, root, .. } = &self.all[&id];
        self.by_key.entry(key.clone()).or_default().insert((*root, id));
    }

    fn unlist(&mut self, id: SourceId) {
        let Source { key, root, .. } = &self.all[&id];
        let Some(ids) = self.by_key.get_mut(key) else { return };
        let was_listed = ids.remove(&(*root, id));
        if was_listed && ids.is_empty() {
            self.by_key.remove(key);
            shrink(&mut self.by_key);
        }
    }

    fn unlink(&mut self, reader: SourceId, inputs: &Ids) {
        for &input in inputs {
            if let Some(input) = self.all.get_mut(&input) {
                input.readers.remove(&reader);
            }
        }
    }

    /// Notes that the reader has asked for the key in vain, with no run of its own. If that is because of
    /// a `running` one, as in a cycle, the reader depends on all that this has read so far.
    pub(super) fn refuse(&mut self, reader: SourceId, key: &K, running: Option<SourceId>) {
        // A record that stands in for the run which the reader did not get.
        let so_far = self.begin(key, None);
        if let Some(running) = running
            && let Some(source) = self.all.get_mut(&running)
        {
            // They move rather than being copied, or many cycles through one load would cost their square.
            let inputs = mem::take(&mut source.inputs);
            let is_outdated = source.is_outdated;
            if let Some(source) = self.all.get_mut(&so_far) {
                source.is_outdated = is_outdated;
            }
            self.unlink(running, &inputs);
            for input in inputs {
                self.link(so_far, input);
            }
            self.link(running, so_far);
        }
        self.note_failure(so_far);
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
        pending.extend(mem::take(&mut self.forgetful));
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
