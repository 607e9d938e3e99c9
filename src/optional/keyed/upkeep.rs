//! Destroying idle objects: remove, retain, trim and expiry.
//!
//! Each takes one object out at a time, and destroys it under no lock. It finishes its work even if user code
//! panics, and then resumes the first panic.

use super::core::{self, Core, Key, Object};
use super::front::{ALL, Visit};
use super::shard::{Recency, Shard};
use crate::common::unwind::Deferred;
use crate::sync::{Arc, Mutex, Relaxed};
use crate::upkeep::{Clock, Progress};
use std::iter;
use std::time::Duration;

/// Removes the object that `pick` names. It locks for only that one.
fn remove_one(
    shard: &Mutex<Shard<Object>>,
    pick: impl FnOnce(&mut Shard<Object>) -> Option<Recency>,
) -> Option<(Recency, Object)> {
    let mut shard = shard.lock();
    let turn = pick(&mut shard)?;
    Some((turn, shard.remove(turn)?))
}

pub(super) fn remove(core: &Core, key: &Key) -> usize {
    // From here on no take lends an old object, and no return keeps one.
    key.generation.fetch_add(1, Relaxed);
    core.store.gather(Visit { only: Some(key.hashes.quick), is_exact: true });
    let remove_old = || {
        let mut shard = key.shard();
        let turn = shard.oldest_of(key, |object| object.permit().is_removed())?;
        shard.remove(turn)
    };
    let mut old = iter::from_fn(remove_old).fuse();
    let destroyed = core.upkeep.passes.run(|panics| destroy_all(&mut old, panics));
    // Unlike other passes, this must happen even if hooks have nested it too deep. Then all come out
    // before any is destroyed, as in `close`.
    let rest: Vec<_> = old.collect();
    destroyed + Deferred::scope(|panics| destroy_all(rest.into_iter(), panics))
}

/// Says how many there were.
fn destroy_all(objects: impl Iterator<Item = Object>, panics: &mut Deferred) -> usize {
    let mut destroyed = 0;
    for object in objects {
        object.destroy_deferring(panics);
        destroyed += 1;
    }
    destroyed
}

pub(super) fn retain(core: &Core, keep: &mut dyn FnMut(&Object) -> bool) -> usize {
    core.upkeep.passes.run(|panics| {
        core.store.gather(ALL);
        let mut destroyed = 0;
        for shard in core.store.shards() {
            // Objects that return meanwhile come after `last`, and are not tested.
            let last = shard.lock().newest();
            let mut from = (0, 0);
            while let Some((turn, object)) =
                remove_one(shard, |shard| shard.next(from).filter(|&turn| Some(turn) <= last))
            {
                from = (turn.0, turn.1 + 1);
                let is_kept = panics.run(|| keep(&object)) == Some(true);
                let rejected = if is_kept { put_back(object, turn, panics) } else { Some(object) };
                if let Some(object) = rejected {
                    object.destroy_deferring(panics);
                    destroyed += 1;
                }
            }
        }
        destroyed
    })
}

/// Gives the object back if the pool no longer has a place for it.
fn put_back(object: Object, turn: Recency, panics: &mut Deferred) -> Option<Object> {
    match panics.run(|| core::shelve(object, Some(turn))) {
        Some(Err((refused, _))) => Some(refused),
        // A panic comes from a waker, and so after the object is back.
        Some(Ok(())) | None => None,
    }
}

pub(super) fn trim(core: &Core, keep: usize) -> usize {
    core.upkeep.passes.run(|panics| {
        let surplus = core.store.len().saturating_sub(keep);
        core.store.gather(ALL);
        destroy_all(iter::from_fn(|| core.store.evict(None)).take(surplus), panics)
    })
}

/// Has the upkeep thread sweep the pool.
pub(super) fn start(core: &Arc<Core>) {
    core.upkeep.start(core, sweep, next_sweep);
}

pub(super) fn sweep(core: &Arc<Core>, clock: Clock, limit: usize) -> usize {
    core.upkeep.passes.run(|panics| {
        let mut left = limit;
        core.upkeep.period.sweep(clock, || {
            for shard in core.store.shards() {
                while left > 0
                    && let Some((_, object)) = remove_one(shard, Shard::oldest_stale)
                {
                    object.expire(panics);
                    left -= 1;
                }
                if left == 0 && shard.lock().oldest_stale().is_some() {
                    return Progress::Unfinished;
                }
            }
            core.store.gather(ALL);
            for shard in core.store.shards() {
                shard.lock().age();
            }
            Progress::Finished
        });
        limit - left
    })
}

/// How long the upkeep thread waits after a sweep.
fn next_sweep(core: &Arc<Core>) -> Option<Duration> {
    core.upkeep.period.time_left().filter(|_| core.lock().size > 0)
}
