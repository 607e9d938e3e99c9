//! Finding a key's idle object, or capacity for a new one.

use super::KeyedPool;
use super::guard::{KeyedEntry, KeyedPooled, KeyedVacantEntry};
use super::item::{Home, Item, Key, KeyPermit, Object, Vacancy};
use super::magazine::Search;
use super::record::Hashes;
use super::shard::Shard;
use crate::error::TakeError;
use crate::pool::Permit;
use crate::stats::Counts;
use crate::sync::Arc;
use std::borrow::Borrow;
use std::hash::Hash;

type KeyShard<K, T> = Shard<Key<K, T>, Object<K, T>>;

pub(super) fn named<K: Borrow<Q>, Q: Eq + ?Sized, T>(name: &Q) -> impl Fn(&Key<K, T>) -> bool {
    move |key| key.name.borrow() == name
}

impl<K: Hash + Eq, T> KeyedPool<K, T> {
    /// An object from this thread's magazine, with its checks run.
    #[inline(always)]
    pub(super) fn take_warm<Q>(&self, name: &Q) -> Option<Object<K, T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let object = self.index.take_local(name, named(name))?;
        if self.core.objects().has_checks { self.check_out(object).ok() } else { Some(object) }
    }

    #[inline(never)]
    fn check_out(&self, object: Object<K, T>) -> Result<Object<K, T>, Permit<Item<K, T>>> {
        object.check_out()
    }

    /// An idle object from anywhere, with its checks run.
    #[inline(never)]
    pub(super) fn take_cold<Q>(&self, name: &Q) -> Option<Object<K, T>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.index.hashes(name).strong;
        let next = || {
            let mut shard = self.index.lock(hash);
            let (record, shelf) = shard.find(hash, named(name))?;
            let mut searches = [Search::Quick, Search::Patient].into_iter();
            let find = || searches.find_map(|search| record.take(shelf, search));
            let object = (!self.index.is_closed()).then(find)??;
            Some(self.lend(&mut shard, object))
        };
        std::iter::from_fn(next).find_map(|object| self.check_out(object).ok())
    }

    fn home(&self, shard: &mut KeyShard<K, T>, key: &Key<K, T>) -> Home<K, T> {
        let rack = |wanted| self.index.rack(wanted);
        shard.lend((key.hashes.strong, key), self.index.limits.max_idle, rack)
    }

    fn lend(&self, shard: &mut KeyShard<K, T>, mut object: Object<K, T>) -> Object<K, T> {
        object.value.home = self.home(shard, &object.value.permit.key);
        object
    }

    /// An idle object from anywhere, or else a vacant entry.
    #[inline(never)]
    pub(super) fn enter<Q>(&self, name: &Q) -> Result<KeyedEntry<K, T>, TakeError>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        let hashes = self.index.hashes(name);
        // The capacity of an object that this take has destroyed.
        let mut freed = None;
        loop {
            let mut shard = self.index.lock(hashes.strong);
            // Declared after the lock, so that no one sees this hold both capacity and an object.
            let spare = freed.take();
            if self.index.is_closed() {
                return Err(TakeError::Closed);
            }
            if let Some((record, shelf)) = shard.find(hashes.strong, named(name)) {
                let is_full = record.size >= self.index.limits.max_size;
                let quick = record.take(shelf, Search::Quick);
                let found = quick.or_else(|| is_full.then(|| record.take(shelf, Search::Exact))?);
                if let Some(object) = found {
                    let object = self.lend(&mut shard, object);
                    drop((spare, shard));
                    match self.check_out(object) {
                        Ok(object) => return Ok(KeyedEntry::Idle(KeyedPooled::new(object))),
                        Err(permit) => freed = Some(permit),
                    }
                    continue;
                }
                if is_full {
                    return Err(TakeError::Exhausted);
                }
            }
            if let Some(permit) = spare.or_else(|| self.core.reserve()) {
                let mut vacancy = self.vacancy(&mut shard, (hashes, name), permit);
                vacancy.home = self.home(&mut shard, &vacancy.key_permit.key);
                return Ok(KeyedEntry::Vacant(KeyedVacantEntry(vacancy)));
            }
            drop(shard);
            freed = Some(self.make_room(None).ok_or(TakeError::Exhausted)?);
        }
    }

    /// The key must be below its `max_size`.
    pub(super) fn vacancy<Q>(
        &self,
        shard: &mut KeyShard<K, T>,
        (hashes, name): (Hashes, &Q),
        permit: Permit<Item<K, T>>,
    ) -> Vacancy<K, T>
    where
        K: Borrow<Q>,
        Q: Eq + ToOwned<Owned = K> + ?Sized,
    {
        let index = &self.index;
        let new = || Key {
            hashes,
            name: name.to_owned(),
            index: Arc::clone(index),
            counts: Counts::new(),
        };
        let key_permit = KeyPermit::new(shard.grow(hashes, named(name), new));
        Vacancy { key_permit, permit, home: None }
    }

    /// Destroys an idle object, and gives its capacity. `None` means that all of `max_size` is in use,
    /// or idle under the spared key. The caller must hold no capacity, or it would tie up two.
    pub(super) fn make_room(&self, spared: Option<&Key<K, T>>) -> Option<Permit<Item<K, T>>> {
        let spared = spared.map(|key| (key.hashes.strong, key));
        match self.index.evict(spared, || self.core.reserve()) {
            Ok(victim) => Some(victim.destroy_for_permit(None)),
            Err(permit) => permit,
        }
    }
}
