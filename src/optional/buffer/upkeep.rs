//! Freeing idle buffers: trim and expiry. Each finishes its work even if a waker panics.

use super::core::{BlockClass, Core, State};
use crate::common::unwind::Deferred;
use crate::raw::cache::Age;
use crate::raw::wait::Supply;
use crate::upkeep::{Clock, Progress};
use std::iter;
use std::time::Duration;

/// Frees up to `most` of the depot's buffers of these ages, and says how many.
fn destroy<T>(
    core: &Core<T>,
    class: &BlockClass<T>,
    (ages, most): (&[Age], usize),
    panics: &mut Deferred,
) -> usize {
    // Under the lock, so that no take is refused for the bytes of a buffer that is on its way out.
    let free =
        |state: &mut State<T>| class.cache.remove(ages).map(|_| state.ledger.destroy(class.bytes));
    // A waker can panic only after a buffer has gone.
    iter::from_fn(|| panics.run(|| core.change(free)).unwrap_or(Some(()))).take(most).count()
}

pub(super) fn trim<T>(core: &Core<T>, keep: usize) -> usize {
    let surplus = core.stats().idle.saturating_sub(keep);
    Deferred::scope(|panics| {
        let mut left = surplus;
        for class in core.classes().iter() {
            if left > 0 {
                class.cache.gather();
                panics.run(|| core.settle_if_suspended(class));
                left -= destroy(core, class, (&[Age::Stale, Age::Fresh], left), panics);
            }
            class.cache.shrink();
        }
        surplus - left
    })
}

pub(super) fn sweep<T>(core: &Core<T>, clock: Clock, limit: usize) -> usize {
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
pub(super) fn end_period<T>(core: &Core<T>, left: &mut usize, panics: &mut Deferred) -> Progress {
    for class in core.classes().iter() {
        *left -= destroy(core, class, (&[Age::Stale], *left), panics);
        if *left == 0 && class.cache.has_stale() {
            return Progress::Unfinished;
        }
    }
    for class in core.classes().iter() {
        class.cache.begin_period();
        class.cache.shrink();
        panics.run(|| core.settle_if_suspended(class));
    }
    Progress::Finished
}

/// How long the upkeep thread waits after a sweep.
pub(super) fn next_sweep<T>(core: &Core<T>) -> Option<Duration> {
    core.upkeep().period.time_left().filter(|_| core.lock().can_expire)
}
