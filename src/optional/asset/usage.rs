//! Which assets are in use, and in what order the others would unload.
//!
//! Only an asset with no dependent can unload, so only those are kept in order. When one goes, its
//! dependencies inherit its last use.

use super::journal::{Holders, Ids, LoadId};
use crate::common::steps::step;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Sorts the longest unused first, and of two that were used together, the one loaded later.
type Rank = (u64, Reverse<LoadId>);

#[derive(Default)]
pub(super) struct Usage {
    nodes: BTreeMap<LoadId, Node>,
    /// The assets that could unload now.
    leaves: BTreeSet<Rank>,
    pub(super) idle: usize,
    pub(super) idle_weight: u128,
}

#[derive(Default)]
struct Node {
    weight: usize,
    dependencies: Ids,
    dependents: Ids,
    dependents_in_use: usize,
    /// Whether it is in use by itself, and not only through a dependent.
    is_held: bool,
    is_unloading: bool,
    /// The tick of its last use, those of its dependents that have gone included.
    used: u64,
}

impl Node {
    fn is_in_use(&self) -> bool {
        self.is_held || self.dependents_in_use > 0
    }

    fn is_idle(&self) -> bool {
        !self.is_in_use() && !self.is_unloading
    }

    fn rank(&self, id: LoadId) -> Option<Rank> {
        (self.is_idle() && self.dependents.is_empty()).then_some((self.used, Reverse(id)))
    }
}

impl Usage {
    /// Changes the node, if it is still there, and then all that follows from it.
    fn update(&mut self, id: LoadId, change: impl FnOnce(&mut Node)) {
        let mut pending = Vec::new();
        self.update_one(id, change, &mut pending);
        while let Some((id, difference)) = pending.pop() {
            let count = |node: &mut Node| {
                node.dependents_in_use = node.dependents_in_use.wrapping_add_signed(difference);
            };
            self.update_one(id, count, &mut pending);
        }
    }

    /// Changes one node. If it comes into use or goes out of use, `pending` gets each of its dependencies, with what
    /// to add to that one's `dependents_in_use`.
    fn update_one(
        &mut self,
        id: LoadId,
        change: impl FnOnce(&mut Node),
        pending: &mut Vec<(LoadId, isize)>,
    ) {
        step();
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let (was_in_use, was_idle, old_rank) = (node.is_in_use(), node.is_idle(), node.rank(id));
        change(node);
        if old_rank != node.rank(id) {
            if let Some(rank) = old_rank {
                self.leaves.remove(&rank);
            }
            if let Some(rank) = node.rank(id) {
                self.leaves.insert(rank);
            }
        }
        let weight = node.weight as u128;
        if node.is_idle() && !was_idle {
            self.idle += 1;
            self.idle_weight += weight;
        } else if was_idle && !node.is_idle() {
            self.idle -= 1;
            self.idle_weight -= weight;
        }
        if node.is_in_use() != was_in_use {
            let difference = if was_in_use { -1 } else { 1 };
            pending.extend(node.dependencies.iter().map(|&dependency| (dependency, difference)));
        }
    }

    /// Adds an asset that is in use.
    pub(super) fn add(&mut self, id: LoadId, weight: usize, dependencies: Ids) {
        for &dependency in &dependencies {
            self.update(dependency, |node| {
                node.dependents.insert(id);
                node.dependents_in_use += 1;
            });
        }
        self.nodes.insert(id, Node { weight, dependencies, is_held: true, ..Node::default() });
    }

    /// Looks at the asset's holders.
    pub(super) fn observe(&mut self, holders: &Holders) {
        self.update(holders.id, |node| {
            let is_held = holders.is_held(!node.dependents.is_empty());
            let used = holders.used();
            if used > node.used {
                node.used = used;
            } else if node.is_held && !is_held {
                node.used = holders.journal.tick();
            }
            node.is_held = is_held;
        });
    }

    /// The asset is neither idle nor in use from now on, and must not be observed.
    pub(super) fn begin_unload(&mut self, id: LoadId) {
        self.update(id, |node| node.is_unloading = true);
    }

    /// The asset is in use until it has gone, and must not be observed.
    pub(super) fn outdate(&mut self, id: LoadId) {
        self.update(id, |node| node.is_held = true);
    }

    pub(super) fn is_in_use(&self, id: LoadId) -> bool {
        self.nodes.get(&id).is_some_and(Node::is_in_use)
    }

    /// Removes an asset that has gone, and gives its dependencies, which now need observing.
    pub(super) fn remove(&mut self, id: LoadId, tick: u64) -> Ids {
        self.update(id, |node| {
            if node.is_in_use() {
                node.used = tick;
            }
            // A dependent whose last reference to this has dropped may have yet to say that it has gone.
            node.dependents_in_use = 0;
            node.is_held = false;
            node.is_unloading = true;
        });
        let gone = self.nodes.remove(&id).unwrap_or_default();
        for &dependency in &gone.dependencies {
            self.update(dependency, |node| {
                node.dependents.remove(&id);
                node.used = node.used.max(gone.used);
            });
        }
        gone.dependencies
    }

    /// The next asset to unload, and the tick of its last use.
    pub(super) fn longest_unused(&self) -> Option<(LoadId, u64)> {
        self.leaves.first().map(|&(used, Reverse(id))| (id, used))
    }
}
