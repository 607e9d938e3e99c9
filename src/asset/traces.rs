//! What failed loads had tried to read.
//!
//! An asset that survives a dependency's failure, say with a placeholder, must load afresh once that is
//! mended. So a failed load leaves a *trace*: a stand-in with no value, which its askers hold as they would
//! any dependency. The trace lists the failed key and every key beneath it, since the fault may lie in any of
//! those. It keeps none of them loaded.

use super::journal::{ByKey, LoadId, shrink};
use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;

/// The traces that no invalidation has reached.
pub(super) struct Traces<K> {
    pub(super) keys: BTreeMap<LoadId, HashSet<K>>,
    by_key: ByKey<K, BTreeSet<LoadId>>,
}

impl<K> Traces<K> {
    pub(super) fn new() -> Self {
        Self { keys: BTreeMap::new(), by_key: ByKey::default() }
    }
}

impl<K: Hash + Eq + Clone> Traces<K> {
    pub(super) fn add(&mut self, id: LoadId, keys: HashSet<K>) {
        for key in &*self.keys.entry(id).or_insert(keys) {
            self.by_key.entry(key.clone()).or_default().insert(id);
        }
    }

    pub(super) fn remove(&mut self, id: LoadId) {
        for key in self.keys.remove(&id).into_iter().flatten() {
            if self.by_key.get_mut(&key).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
                self.by_key.remove(&key);
            }
        }
        shrink(&mut self.by_key);
    }

    pub(super) fn that_list<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> BTreeSet<LoadId>
    where
        K: Borrow<Q>,
    {
        self.by_key.get(key).cloned().unwrap_or_default()
    }
}
