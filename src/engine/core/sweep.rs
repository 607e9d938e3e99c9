//! Destroying idle objects: trim, retain and expiry.
//!
//! Each takes one object out of the cache at a time, so that a take meanwhile still finds the rest. Each
//! finishes its work even if user code panics, and then resumes the first panic.

use super::{Core, Node};
use crate::common::unwind::Deferred;
use crate::engine::cache::{Age, Tester};
use crate::upkeep::{Clock, Progress, earlier};
use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Duration;

/// With a `sweep_limit`, a sweep looks at up to this many objects for each that it may destroy. A look
/// costs a fraction of a destruction, so the limit still bounds the sweep's time.
const LOOKS_PER_OBJECT: usize = 8;

/// No one is told when an object that is past `max_lifetime` returns, so the upkeep thread looks for it
/// this often. Each look is at all the idle objects.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

/// How an object ends, which decides how it is counted.
type End = fn(Node, &mut Deferred);

/// Destroys idle objects until `keep` are left, and says how many it destroyed.
pub(crate) fn trim(core: &Core, keep: usize) -> usize {
    core.upkeep().passes.run(|panics| {
        let (surplus, ages) = (core.idle().saturating_sub(keep), [Age::Stale, Age::Fresh]);
        // The depot comes first, since that disturbs no thread.
        let mut destroyed = end_in_depot(core, &ages, surplus, Node::destroy_deferring, panics);
        if destroyed < surplus {
            gather(core, panics);
            let left = surplus - destroyed;
            destroyed += end_in_depot(core, &ages, left, Node::destroy_deferring, panics);
        }
        core.cache().shrink();
        destroyed
    })
}

/// Destroys the idle objects that fail the test, and says how many.
pub(crate) fn retain(core: &Core, keep: &mut dyn FnMut(&Node) -> bool) -> usize {
    let pass = |panics: &mut _| {
        sift(core, usize::MAX, Tester::User, keep, Node::destroy_deferring, panics)
    };
    core.upkeep().passes.run(pass)
}

/// Has the upkeep thread sweep the pool.
pub(crate) fn start(core: &Core) {
    core.upkeep().start(core, sweep, next_sweep);
}

/// Destroys up to `limit` idle objects: those that are too old, and then those that have gone unused.
pub(crate) fn sweep(core: &Core, clock: Clock, limit: usize) -> usize {
    core.upkeep().passes.run(|panics| {
        let mut left = limit;
        if let Some(now) = core.objects().any_too_old(|| clock.now()) {
            let mut is_young = |node: &Node| !node.is_too_old(|| now);
            left -= sift(core, left, Tester::Crate, &mut is_young, Node::expire, panics);
        }
        core.upkeep().period.sweep(clock, || {
            let surplus = core.idle().saturating_sub(core.keep_at_least());
            let is_cut_short = surplus > left;
            left -= end_in_depot(core, &[Age::Stale], surplus.min(left), Node::expire, panics);
            if is_cut_short && core.cache().has_stale() {
                return Progress::Unfinished;
            }
            core.cache().begin_period();
            core.cache().shrink();
            panics.run(|| core.serve_if_suspended());
            Progress::Finished
        });
        limit - left
    })
}

/// How long the upkeep thread waits after a sweep.
pub(crate) fn next_sweep(core: &Core) -> Option<Duration> {
    let lifetime = core.objects().lifetime_left();
    let lifetime = lifetime.map(|left| if left.is_zero() { LOOK_AGAIN } else { left });
    earlier(core.upkeep().period.time_left(), lifetime).filter(|_| core.can_expire())
}

/// Ends up to `most` of the depot's objects of these ages, and says how many.
fn end_in_depot(core: &Core, ages: &[Age], most: usize, end: End, panics: &mut Deferred) -> usize {
    for ended in 0..most {
        let Some(node) = core.cache().remove(ages) else { return ended };
        end(node, panics);
    }
    most
}

fn gather(core: &Core, panics: &mut Deferred) {
    core.cache().gather();
    panics.run(|| core.serve_if_suspended());
}

/// Ends up to `most` idle objects that fail the test, or on which it panics, and says how many.
fn sift(
    core: &Core,
    most: usize,
    tester: Tester,
    keep: &mut dyn FnMut(&Node) -> bool,
    end: End,
    panics: &mut Deferred,
) -> usize {
    gather(core, panics);
    // Both closures below need it, and they run in turn.
    let panics = RefCell::new(panics);
    let mut ended = 0;
    for age in [Age::Stale, Age::Fresh] {
        if ended == most {
            break;
        }
        let test = |node: &Node| panics.borrow_mut().run(|| keep(node)) == Some(true);
        let after_test = |failed| {
            let mut panics = panics.borrow_mut();
            if let Some(node) = failed {
                ended += 1;
                end(node, &mut panics);
            } else {
                // The object is back in the cache, and a take may have missed it meanwhile.
                panics.run(|| core.serve_if_suspended());
            }
            if ended < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        core.cache().sift(age, most.saturating_mul(LOOKS_PER_OBJECT), tester, test, after_test);
    }
    core.cache().shrink();
    ended
}
