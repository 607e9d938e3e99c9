//! One key's pool, and the claims that keep it in the index.

use super::builder::Settings;
use super::capacity::{Capacity, Unit};
use crate::engine::Engine;
use crate::stats::Counts;
use crate::sync::{Arc, AtomicUsize, Map, Relaxed};
use crate::{NoFactory, Pool};
use crossbeam::utils::CachePadded;
use std::borrow::Borrow;
use std::hash::Hash;

/// What all keys share. Objects hold it alive, so guards can outlive the `KeyedPool`.
pub(super) struct Shared<K: Hash + Eq, T> {
    pub(super) keys: Map<K, Bucket<K, T>>,
    pub(super) settings: Settings<K, T>,
    pub(super) capacity: Capacity<K>,
    pub(super) counts: CachePadded<Counts>,
}

pub(super) struct Bucket<K: Hash + Eq, T> {
    pub(super) key: K,
    /// The number of [`Claim`]s. Once zero it stays so, and the bucket leaves the index.
    claims: AtomicUsize,
    pool: Pool<Item<K, T>, NoFactory>,
}

impl<K: Hash + Eq, T> Shared<K, T> {
    /// The live buckets. It removes any dead one that an exiting thread had to leave.
    pub(super) fn buckets(&self) -> impl Iterator<Item = Arc<Bucket<K, T>>> {
        self.keys.values().into_iter().filter(|bucket| {
            let dead = bucket.is_dead();
            if dead {
                self.keys.remove_if(&bucket.key, Bucket::is_dead);
            }
            !dead
        })
    }
}

impl<K: Hash + Eq, T> Bucket<K, T> {
    fn is_dead(&self) -> bool {
        self.claims.load(Relaxed) == 0
    }

    #[inline]
    pub(super) fn engine(&self) -> &Arc<Engine<Item<K, T>>> {
        self.pool.engine()
    }
}

/// An object as its key's pool holds it. The value drops first, and then frees its capacity.
pub(super) struct Item<K: Hash + Eq, T> {
    pub(super) value: T,
    pub(super) unit: Unit<K, T>,
}

/// Keeps a key in the index. Each object holds one for life, so a return always finds its key.
pub(super) struct Claim<K: Hash + Eq, T> {
    pub(super) shared: Arc<Shared<K, T>>,
    pub(super) bucket: Arc<Bucket<K, T>>,
}

impl<K, T> Claim<K, T>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    T: Send + 'static,
{
    /// Claims the key's bucket, and adds one if there is none.
    pub(super) fn on<Q>(shared: &Arc<Shared<K, T>>, key: &Q) -> Self
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let bucket = loop {
            let join = |claims| (claims > 0).then(|| claims + 1);
            if let Some(bucket) = shared.keys.with(key, Arc::clone)
                && bucket.claims.fetch_update(Relaxed, Relaxed, join).is_ok()
            {
                break bucket;
            }
            let pool = shared.settings.pool_for_key();
            let bucket =
                Arc::new(Bucket { key: key.to_owned(), claims: AtomicUsize::new(1), pool });
            if shared.keys.try_insert(&bucket.key, &bucket, Bucket::is_dead).is_ok() {
                break bucket;
            }
        };
        Self { shared: Arc::clone(shared), bucket }
    }
}

impl<K: Hash + Eq, T> Drop for Claim<K, T> {
    fn drop(&mut self) {
        // Relaxed: the count guards no data. A bucket with no claims has no objects.
        if self.bucket.claims.fetch_sub(1, Relaxed) == 1 {
            self.shared.keys.remove_if(&self.bucket.key, Bucket::is_dead);
        }
    }
}
