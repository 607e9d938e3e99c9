//! Freeing idle buffers: trim and expiry. Each finishes its work even if a waker panics.

use super::core::{BlockClass, Core, State};
use crate::common::unwind::Deferred;
use crate::engine::cache::Age;
use crate::engine::wait::Supply;
use crate::upkeep::{Clock, Progress};
use std::time::Duration;

/// Frees up to `most` of the depot's buffers of these ages, and says how many.
fn destroy(
    core: &Core,
    class: &BlockClass,
    ages: &[Age],
    most: usize,
    panics: &mut Deferred,
) -> usize {
    // Under the lock, so that no take is refused for the bytes of a buffer that is on its way out.
    let free_one = |state: &mut State| {
        let Some(block) = class.cache.remove(ages) else { return false };
        drop(block);
        state.ledger.destroy(class.bytes);
        true
    };
    for freed in 0..most {
        // A waker can panic only after a buffer has gone.
        let has_freed_one = panics.run(|| core.change(free_one)).unwrap_or(true);
        if !has_freed_one {
            return freed;
        }
    }
    most
}

pub(super) fn trim(core: &Core, keep: usize) -> usize {
    let surplus = core.stats().idle.saturating_sub(keep);
    Deferred::scope(|panics| {
        let mut left = surplus;
        for class in core.classes().iter() {
            if left > 0 {
                class.cache.gather();
                panics.run(|| core.serve_if_suspended(class));
                left -= destroy(core, class, &[Age::Stale, Age::Fresh], left, panics);
            }
            class.cache.shrink();
        }
        surplus - left
    })
}

pub(super) fn sweep(core: &Core, clock: Clock, limit: usize) -> usize {
    let mut left = limit;
    Deferred::scope(|panics| {
        core.upkeep().period.sweep(clock, || {
            let progress = end_period(core, &mut left, panics);
            core.lock().ledger.counts.expired += (limit - left) as u64;
            progress
        });
    });
    limit - left
}

/// Frees the buffers that have gone unused since the last call, while `left` lasts, and ages the rest.
pub(super) fn end_period(core: &Core, left: &mut usize, panics: &mut Deferred) -> Progress {
    for class in core.classes().iter() {
        *left -= destroy(core, class, &[Age::Stale], *left, panics);
        if *left == 0 && class.cache.has_stale() {
            return Progress::Unfinished;
        }
    }
    for class in core.classes().iter() {
        class.cache.begin_period();
        class.cache.shrink();
        panics.run(|| core.serve_if_suspended(class));
    }
    Progress::Finished
}

/// How long the upkeep thread waits after a sweep.
pub(super) fn next_sweep(core: &Core) -> Option<Duration> {
    core.upkeep().period.time_left().filter(|_| core.lock().can_expire)
}
