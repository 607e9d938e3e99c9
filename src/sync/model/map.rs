//! A stand-in for the concurrent map. Its lock orders more than the real map does, so models check
//! what the crate does around the map, and not the map.

use crate::sync::{Arc, Mutex};
use std::borrow::Borrow;
use std::collections::hash_map::{DefaultHasher, HashMap};
use std::hash::{BuildHasherDefault, Hash};

/// The hasher is unseeded because loom needs each run to iterate in the same order.
pub(crate) struct Map<K, V>(Mutex<HashMap<K, Arc<V>, BuildHasherDefault<DefaultHasher>>>);

impl<K: Hash + Eq, V> Map<K, V> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(HashMap::default()))
    }

    pub(crate) fn with<Q, R>(&self, key: &Q, f: impl FnOnce(&Arc<V>) -> R) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let value = self.0.lock().get(key).cloned();
        value.as_ref().map(f)
    }

    pub(crate) fn try_insert(
        &self,
        key: &K,
        value: &Arc<V>,
        dead: fn(&V) -> bool,
    ) -> Result<(), Arc<V>>
    where
        K: Clone,
    {
        let mut map = self.0.lock();
        match map.get(key).filter(|current| !dead(current)) {
            Some(current) => Err(Arc::clone(current)),
            None => {
                map.insert(key.clone(), Arc::clone(value));
                Ok(())
            }
        }
    }

    pub(crate) fn remove_if(&self, key: &K, dead: fn(&V) -> bool) {
        let mut map = self.0.lock();
        if map.get(key).is_some_and(|current| dead(current)) {
            map.remove(key);
        }
    }

    pub(crate) fn values(&self) -> Vec<Arc<V>> {
        self.0.lock().values().cloned().collect()
    }
}
