//! Destroying idle objects: remove, retain, trim and expiry.
//!
//! Each takes one object out at a time, and destroys it under no lock. It finishes its work even if user code
//! panics, and then resumes the first panic.

use super::core::{self, Core, Key, Object};
use super::front::{ALL, Visit};
use super::item::Item;
use super::shard::{Shard, Turn};
use crate::common::unwind::Deferred;
use crate::sync::{Arc, Mutex, Relaxed};
use crate::upkeep::{Clock, Progress};
use std::iter;
use std::time::Duration;

fn destroy<K, T>(objects: impl Iterator<Item = Object<K, T>>, panics: &mut Deferred) -> usize {
    objects.map(|object| object.destroy_deferring(panics)).count()
}

/// Removes the objects that `next` picks, and locks anew for each.
fn drain<N: Item>(
    shard: &Mutex<Shard<N>>,
    mut next: impl FnMut(&mut Shard<N>) -> Option<Turn>,
) -> impl Iterator<Item = (Turn, N)> {
    iter::from_fn(move || {
        let mut shard = shard.lock();
        next(&mut shard).and_then(|turn| Some((turn, shard.remove(turn)?)))
    })
}

pub(super) fn remove<K, T>(core: &Core<K, T>, key: &Key<K, T>) -> usize {
    // From here on no take lends an old object, and no return keeps one.
    key.generation.fetch_add(1, Relaxed);
    core.store.gather(Visit { only: Some(key.hashes.quick), is_exact: true });
    let mut old = iter::from_fn(|| {
        let mut shard = key.shard();
        shard
            .oldest_of(key, |object| object.permit().is_removed())
            .and_then(|turn| shard.remove(turn))
    })
    .fuse();
    let destroyed = core.upkeep.passes.run(|panics| destroy(&mut old, panics));
    // Unlike other passes, this must happen even if hooks have nested it too deep. Then all come out
    // before any is destroyed, as in `close`.
    let rest: Vec<_> = old.collect();
    destroyed + Deferred::scope(|panics| destroy(rest.into_iter(), panics))
}

pub(super) fn retain<K, T>(core: &Core<K, T>, mut keep: impl FnMut(&K, &T) -> bool) -> usize {
    core.upkeep.passes.run(|panics| {
        core.store.gather(ALL);
        let mut destroyed = 0;
        for shard in core.store.shards() {
            let (mut from, last) = ((0, 0), shard.lock().newest());
            let next = |shard: &mut Shard<_>| {
                let turn = shard.next(from).filter(|&turn| Some(turn) <= last)?;
                from = (turn.0, turn.1 + 1);
                Some(turn)
            };
            for (turn, object) in drain(shard, next) {
                let rejected = match panics.run(|| keep(&object.key().name, &object.value)) {
                    Some(true) => panics
                        .run(|| core::shelve(object, Some(turn)).err())
                        .flatten()
                        .map(|it| it.0),
                    _ => Some(object),
                };
                destroyed += destroy(rejected.into_iter(), panics);
            }
        }
        destroyed
    })
}

pub(super) fn trim<K, T>(core: &Core<K, T>, keep: usize) -> usize {
    core.upkeep.passes.run(|panics| {
        let surplus = core.store.len().saturating_sub(keep);
        core.store.gather(ALL);
        destroy(iter::from_fn(|| core.store.evict(None)).take(surplus), panics)
    })
}

pub(super) fn sweep<K, T>(core: &Arc<Core<K, T>>, clock: Clock, limit: usize) -> usize {
    core.upkeep.passes.run(|panics| {
        let mut left = limit;
        core.upkeep.period.sweep(clock, || {
            for shard in core.store.shards() {
                let stale = drain(shard, Shard::oldest_stale).take(left);
                left -= stale.map(|(_, object)| object.expire(panics)).count();
                if left == 0 && shard.lock().oldest_stale().is_some() {
                    return Progress::Unfinished;
                }
            }
            core.store.gather(ALL);
            core.store.shards().for_each(|shard| shard.lock().age());
            Progress::Finished
        });
        limit - left
    })
}

/// How long the upkeep thread waits after a sweep.
pub(super) fn next_sweep<K, T>(core: &Arc<Core<K, T>>) -> Option<Duration> {
    core.upkeep.period.time_left().filter(|_| core.lock().size > 0)
}
