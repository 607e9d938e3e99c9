//! All that a registry holds, and the passes over it.

use super::by_type::ByType;
use super::member::{Member, Rank, Upkeep};
use crate::common::unwind::Deferred;
use crate::sync::Mutex;
use crate::upkeep::Clock;
use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Members {
    /// Any thread reads it with no lock, but adds to it only under `locked`.
    by_type: ByType,
    locked: Mutex<Locked>,
}

#[derive(Default)]
struct Locked {
    by_name: BTreeMap<String, Arc<Member>>,
    /// By rank, and then in the order of their arrival. A pass holds a clone, so that it runs under no lock.
    all: Arc<Vec<Arc<Member>>>,
}

/// What a member is found by.
pub(super) enum Label<'a> {
    Type(TypeId),
    Name(&'a str),
}

/// Runs `f` on each member, and adds up its answers. It reaches every member even if one panics.
fn sum(members: &[Arc<Member>], panics: &mut Deferred, f: impl Fn(&dyn Upkeep) -> usize) -> usize {
    let mut total = 0;
    for member in members {
        if let Some(count) = panics.run(|| f(member.upkeep())) {
            total += count;
        }
    }
    total
}

/// Runs `f` on each member, and again while that frees something: what one destroys can leave unused
/// what another holds. Passes end once the members stop shrinking, so a busy program cannot prolong them.
fn repeat(
    members: &[Arc<Member>],
    panics: &mut Deferred,
    f: impl Fn(&dyn Upkeep) -> usize,
) -> usize {
    let mut freed = 0;
    let mut size_before = usize::MAX;
    loop {
        let mut is_settled = true;
        for member in members {
            let count = panics.run(|| f(member.upkeep()));
            freed += count.unwrap_or(0);
            is_settled &= count == Some(0);
        }
        if is_settled {
            return freed;
        }
        let size = sum(members, panics, |pool| pool.stats().size);
        if size >= size_before {
            return freed;
        }
        size_before = size;
    }
}

impl Members {
    pub(super) fn new() -> Self {
        Self { by_type: ByType::new(), locked: Mutex::new(Locked::default()) }
    }

    #[inline]
    pub(super) fn of_type(&self, id: TypeId) -> Option<&Arc<Member>> {
        self.by_type.get(id)
    }

    pub(super) fn with_name<R>(&self, name: &str, f: impl FnOnce(&Member) -> R) -> Option<R> {
        self.locked.lock().by_name.get(name).map(|member| f(member))
    }

    /// Adds the member, unless its label is taken. The error is the member that has the label.
    pub(super) fn add(&self, label: Label<'_>, member: Member) -> Result<(), Arc<Member>> {
        let (member, locked) = (Arc::new(member), &mut *self.locked.lock());
        let other = match label {
            Label::Type(id) => self.by_type.get(id),
            Label::Name(name) => locked.by_name.get(name),
        };
        if let Some(other) = other {
            return Err(Arc::clone(other));
        }
        match label {
            Label::Type(id) => self.by_type.add(id, &member),
            Label::Name(name) => {
                locked.by_name.insert(name.to_owned(), Arc::clone(&member));
            }
        }
        let all = Arc::make_mut(&mut locked.all);
        let at = all.partition_point(|other| other.upkeep().rank() <= member.upkeep().rank());
        all.insert(at, member);
        Ok(())
    }

    /// Gives the member to the caller, so that its pool drops under no lock.
    pub(super) fn remove(&self, name: &str) -> Option<Arc<Member>> {
        let mut locked = self.locked.lock();
        let member = locked.by_name.remove(name)?;
        Arc::make_mut(&mut locked.all).retain(|other| !Arc::ptr_eq(other, &member));
        Some(member)
    }

    pub(super) fn all(&self) -> Arc<Vec<Arc<Member>>> {
        Arc::clone(&self.locked.lock().all)
    }

    /// A pool is swept once, since a second sweep could end a second period. So is a cache with a
    /// `sweep_limit`.
    pub(super) fn sweep(&self, clock: Clock) -> usize {
        let all = self.all();
        let sweep = |pool: &dyn Upkeep| pool.sweep_by(clock);
        let (once, again) =
            all.split_at(all.partition_point(|it| it.upkeep().rank() < Rank::Cache));
        Deferred::scope(|panics| {
            let from_pools = sum(once, panics, sweep);
            let from_caches = repeat(again, panics, sweep);
            from_pools + from_caches
        })
    }

    pub(super) fn trim(&self, keep: usize) -> usize {
        let all = self.all();
        Deferred::scope(|panics| repeat(&all, panics, |pool| pool.trim(keep)))
    }
}
