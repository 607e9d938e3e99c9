//! Destroying idle objects: trim, retain and expiry.
//!
//! Each takes one object out of the cache at a time, so that a take meanwhile still finds the rest. Each
//! finishes its work even if user code panics, and then resumes the first panic.

use super::core::{Core, Node};
use crate::common::unwind::Deferred;
use crate::raw::cache::Age;
use crate::upkeep::{Clock, Progress, earlier};
use std::cell::RefCell;
use std::iter;
use std::time::Duration;

/// With a `sweep_limit`, a sweep looks at up to this many objects for each that it may destroy. A look
/// costs a fraction of a destruction, so the limit still bounds the sweep's time.
const LOOKS_PER_OBJECT: usize = 8;

/// No one is told when an object that is past `max_lifetime` returns, so the upkeep thread looks for it
/// this often. Each look is at all the idle objects.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub(super) fn trim<T>(core: &Core<T>, keep: usize) -> usize {
    core.upkeep().passes.run(|panics| {
        let (surplus, ages) = (core.idle().saturating_sub(keep), [Age::Stale, Age::Fresh]);
        let mut destroyed = destroy(core, &ages, surplus, panics);
        if destroyed < surplus {
            gather(core, panics);
            destroyed += destroy(core, &ages, surplus - destroyed, panics);
        }
        core.cache().shrink();
        destroyed
    })
}

pub(crate) fn retain<T>(core: &Core<T>, mut keep: impl FnMut(&T) -> bool) -> usize {
    let test = (|node: &Node<T>| keep(&node.value), true);
    core.upkeep().passes.run(|panics| sift(core, usize::MAX, test, Node::destroy_deferring, panics))
}

/// Destroys up to `limit` idle objects: those that are too old, and then those that have gone unused.
pub(crate) fn sweep<T>(core: &Core<T>, clock: Clock, limit: usize) -> usize {
    core.upkeep().passes.run(|panics| {
        let mut left = limit;
        if let Some(now) = core.objects().any_too_old(|| clock.now()) {
            let is_young = |node: &Node<T>| !node.is_too_old(|| now);
            left -= sift(core, left, (is_young, false), Node::expire, panics);
        }
        core.upkeep().period.sweep(clock, || {
            let surplus = core.idle().saturating_sub(core.keep_at_least());
            let is_cut_short = surplus > left;
            let stale = remove(core, &[Age::Stale]).take(surplus.min(left));
            left -= stale.map(|node| node.expire(panics)).count();
            if is_cut_short && core.cache().has_stale() {
                return Progress::Unfinished;
            }
            core.cache().begin_period();
            core.cache().shrink();
            panics.run(|| core.settle_if_suspended());
            Progress::Finished
        });
        limit - left
    })
}

/// How long the upkeep thread waits after a sweep.
pub(crate) fn next_sweep<T>(core: &Core<T>) -> Option<Duration> {
    let lifetime = core.objects().lifetime_left();
    let lifetime = lifetime.map(|left| if left.is_zero() { LOOK_AGAIN } else { left });
    earlier(core.upkeep().period.time_left(), lifetime).filter(|_| core.can_expire())
}

/// Destroys up to `most` of the depot's objects of these ages, and says how many.
fn destroy<T>(core: &Core<T>, ages: &[Age], most: usize, panics: &mut Deferred) -> usize {
    remove(core, ages).take(most).map(|node| node.destroy_deferring(panics)).count()
}

fn remove<T>(core: &Core<T>, ages: &[Age]) -> impl Iterator<Item = Node<T>> {
    iter::from_fn(|| core.cache().remove(ages))
}

fn gather<T>(core: &Core<T>, panics: &mut Deferred) {
    core.cache().gather();
    panics.run(|| core.settle_if_suspended());
}

/// Destroys up to `most` idle objects that fail the test, or on which it panics, and says how many.
fn sift<T>(
    core: &Core<T>,
    most: usize,
    (mut keep, is_user_code): (impl FnMut(&Node<T>) -> bool, bool),
    destroy: fn(Node<T>, &mut Deferred),
    panics: &mut Deferred,
) -> usize {
    gather(core, panics);
    let (panics, mut destroyed) = (RefCell::new(panics), 0);
    for age in [Age::Stale, Age::Fresh] {
        let looks = if destroyed < most { most.saturating_mul(LOOKS_PER_OBJECT) } else { 0 };
        let test = |node: &_| panics.borrow_mut().run(|| keep(node)) == Some(true);
        core.cache().sift((age, looks), (test, is_user_code), |failed| {
            destroyed += usize::from(failed.is_some());
            match failed {
                Some(node) => destroy(node, &mut panics.borrow_mut()),
                None => _ = panics.borrow_mut().run(|| core.settle_if_suspended()),
            }
            destroyed < most
        });
    }
    core.cache().shrink();
    destroyed
}
