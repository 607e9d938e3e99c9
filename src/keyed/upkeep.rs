//! Shrinking, watching and closing a keyed pool.
//!
//! Each destroys one object at a time, under no lock. It finishes its work even if user code panics,
//! and then resumes the first panic.

use super::KeyedPool;
use super::item::{self, Object};
use super::magazine::Search;
use super::take::named;
use crate::stats::Stats;
use crate::sync::Arc;
use crate::unwind::Deferred;
use crate::upkeep::Clock;
use std::borrow::Borrow;
use std::hash::Hash;
use std::time::Instant;
use std::{iter, ptr};

fn destroy_all<K, T>(objects: impl Iterator<Item = Object<K, T>>, panics: &mut Deferred) -> usize {
    objects.map(|object| object.destroy_deferring(panics)).count()
}

/// Upkeep. Each of these reaches the magazines of all threads, whether running, parked or dead.
impl<K: Hash + Eq, T> KeyedPool<K, T> {
    /// How many keys have an object or a vacant entry.
    pub fn key_count(&self) -> usize {
        self.index.shards().map(|shard| shard.lock().key_count()).sum()
    }

    /// The keys that have an object or a vacant entry, in no set order.
    pub fn keys(&self) -> Vec<K>
    where
        K: Clone,
    {
        let mut keys = Vec::new();
        for shard in self.index.shards() {
            keys.extend(shard.lock().keys().map(|key| key.name.clone()));
        }
        keys
    }

    /// The counts of all keys together, those that have gone included.
    pub fn stats(&self) -> Stats {
        self.core.stats().with_idle(self.index.idle())
    }

    /// The counts of one key, if it has an object or a vacant entry. Its totals go with its last.
    ///
    /// ```
    /// let monsters = magpool::KeyedPool::<String, u32>::new(|_| ());
    /// let _orc = monsters.take_with("orc", || 100)?;
    /// assert_eq!(monsters.stats_of("orc").map(|stats| stats.in_use), Some(1));
    /// assert_eq!(monsters.stats_of("troll"), None);
    /// # Ok::<(), magpool::TakeError>(())
    /// ```
    pub fn stats_of<Q>(&self, key: &Q) -> Option<Stats>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.index.hashes(key).strong;
        let mut shard = self.index.lock(hash);
        let (record, shelf) = shard.find(hash, named(key))?;
        let idle = record.idle(shelf);
        Some(record.key.counts.stats(record.size, idle, Stats::default()))
    }

    /// Destroys the key's idle objects, and says how many. Those in use are destroyed as they return,
    /// as are those that its vacant entries are yet to get, and count towards the caps until then.
    /// The key can be used afresh at once.
    ///
    /// ```
    /// let monsters = magpool::KeyedPool::<String, u32>::new(|_| ());
    /// monsters.prewarm("orc", 3, || 100);
    /// let fighting = monsters.take_idle("orc");
    /// assert_eq!(monsters.remove("orc"), 2);
    /// drop(fighting);
    /// assert_eq!(monsters.key_count(), 0);
    /// ```
    pub fn remove<Q>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let hash = self.index.hashes(key).strong;
        let mut shard = self.index.lock(hash);
        let Some((record, shelf)) = shard.find(hash, named(key)) else { return 0 };
        record.withdraw_all(shelf);
        record.generation = record.generation.wrapping_add(1);
        let (key, idle) = (Arc::clone(&record.key), record.idle(shelf));
        drop(shard);
        let oldest = || {
            let mut shard = self.index.lock(hash);
            let (record, shelf) = shard.find(hash, |other| ptr::eq(other, &*key))?;
            record.take_oldest(shelf)
        };
        let mut old = iter::from_fn(oldest).take(idle).fuse();
        let destroyed = self.passes.run(|panics| destroy_all(&mut old, panics));
        // Unlike other passes, this must happen even if hooks have nested it too deep. Then all come out
        // before any is destroyed, as in `close`.
        let rest: Vec<_> = old.collect();
        destroyed + Deferred::scope(|panics| destroy_all(rest.into_iter(), panics))
    }

    /// Destroys the idle objects that fail the test, and says how many.
    ///
    /// With other threads quiet, it tests each once. Under `lazy_reset` it sees them before their
    /// reset. A test does not count as a use.
    ///
    /// ```
    /// let prefabs = magpool::KeyedPool::<String, u32>::new(|_| ());
    /// prefabs.prewarm("cave/bat", 2, || 10);
    /// prefabs.prewarm("town/guard", 3, || 100);
    /// assert_eq!(prefabs.retain(|key, _| key.starts_with("town/")), 2);
    /// assert_eq!(prefabs.keys(), ["town/guard"]);
    /// ```
    pub fn retain(&self, mut keep: impl FnMut(&K, &T) -> bool) -> usize {
        self.passes.run(|panics| {
            let mut destroyed = 0;
            for shard in self.index.shards() {
                shard.lock().gather(Search::Patient);
                let shelved = shard.lock().shelved();
                for (object, stamp) in iter::from_fn(|| shard.lock().take_oldest()).take(shelved) {
                    let item = &object.value;
                    let rejected = match panics.run(|| keep(item.permit.key(), &item.value)) {
                        Some(true) => item::shelve(object, Some(stamp)).err().map(|(o, _)| o),
                        _ => Some(object),
                    };
                    destroyed += destroy_all(rejected.into_iter(), panics);
                }
                shard.lock().rebuild();
            }
            destroyed
        })
    }

    /// Destroys idle objects, of any keys, until `keep` are left in all. Says how many. They go
    /// about in the order of their last use.
    pub fn trim(&self, keep: usize) -> usize {
        let surplus = self.index.idle().saturating_sub(keep);
        let victims = iter::from_fn(|| self.index.evict(None, || ()).ok()).take(surplus);
        self.passes.run(|panics| {
            let destroyed = destroy_all(victims, panics);
            self.index.shrink_bookkeeping();
            destroyed
        })
    }

    /// Does for each key what [`Pool::sweep`](crate::Pool::sweep) does. All keys share one period,
    /// and its end looks only at what expires and at the keys that are hot.
    pub fn sweep(&self) -> usize {
        self.sweep_by(Clock::System)
    }

    /// Like [`sweep`](Self::sweep), on the caller's clock.
    pub fn sweep_at(&self, now: Instant) -> usize {
        self.sweep_by(Clock::At(now))
    }

    pub(crate) fn sweep_by(&self, clock: Clock) -> usize {
        self.period.sweep_all(clock, |panics| {
            let mut destroyed = 0;
            for shard in self.index.shards() {
                destroyed += destroy_all(iter::from_fn(|| shard.lock().take_stale()), panics);
                shard.lock().age();
            }
            self.index.shrink_bookkeeping();
            destroyed
        })
    }

    /// Closes the pool, as dropping it does. Idle objects are destroyed now, and the others as they
    /// return. Later takes get [`Closed`](crate::TakeError::Closed), and `put` is refused.
    pub fn close(&self) {
        self.index.mark_closed();
        // A magazine accepts nothing after this, since no take gets past a shard.
        self.index.shards().for_each(|shard| shard.lock().gather(Search::Exact));
        // All come out before any is destroyed, so a hook that closes the pool again finds nothing to do.
        let shards = self.index.shards();
        let idle = shards.flat_map(|shard| iter::from_fn(|| Some(shard.lock().take_oldest()?.0)));
        Deferred::scope(|panics| destroy_all(idle.collect::<Vec<_>>().into_iter(), panics));
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.index.is_closed()
    }
}
