//! The concurrent map behind keyed pools and the registry. A lookup writes no shared memory.

use std::borrow::Borrow;
use std::cell::Cell;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;

pub(crate) struct Map<K, V>(papaya::HashMap<K, Arc<V>>);

/// papaya panics if it needs its thread-local after that has been destroyed. `WATCH` is registered
/// right after it, and so destroyed first. From then on the thread reads through papaya's slower
/// guard, which needs no thread-local, and does not write.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    New,
    Running,
    Exiting,
}

struct Watch;

impl Drop for Watch {
    fn drop(&mut self) {
        PHASE.set(Phase::Exiting);
    }
}

thread_local! {
    static PHASE: Cell<Phase> = const { Cell::new(Phase::New) };
    static WATCH: Watch = const { Watch };
}

/// Runs `$body` with `$map` pinned by whichever guard this thread can use.
macro_rules! pinned {
    ($self:ident, |$map:ident| $body:expr) => {
        if $self.can_pin() {
            let $map = $self.0.pin();
            $body
        } else {
            let $map = $self.0.pin_owned();
            $body
        }
    };
}

impl<K: Hash + Eq, V> Map<K, V> {
    pub(crate) fn new() -> Self {
        Self(papaya::HashMap::new())
    }

    #[inline]
    fn can_pin(&self) -> bool {
        PHASE.get() == Phase::Running || self.start_watching()
    }

    #[cold]
    fn start_watching(&self) -> bool {
        if PHASE.get() == Phase::New {
            // This panics if the thread is exiting, and some other crate has used papaya on it.
            let pinned = catch_unwind(AssertUnwindSafe(|| drop(self.0.guard()))).is_ok();
            PHASE.set(if pinned && WATCH.try_with(|_| ()).is_ok() {
                Phase::Running
            } else {
                Phase::Exiting
            });
        }
        PHASE.get() == Phase::Running
    }

    /// Calls `f`, under no lock, on the key's value.
    #[inline]
    pub(crate) fn with<Q, R>(&self, key: &Q, f: impl FnOnce(&Arc<V>) -> R) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        pinned!(self, |map| map.get(key).map(f))
    }

    /// Inserts `value`, unless the key has one that is not `dead`, which is then the error. Keeps no
    /// clone on failure.
    pub(crate) fn try_insert(
        &self,
        key: &K,
        value: &Arc<V>,
        dead: fn(&V) -> bool,
    ) -> Result<(), Arc<V>>
    where
        K: Clone + Send + Sync,
        V: Send + Sync,
    {
        let insert = || {
            let map = self.0.pin();
            loop {
                let Err(taken) = map.try_insert(key.clone(), Arc::clone(value)) else {
                    return Ok(());
                };
                if !dead(taken.current) {
                    return Err(Arc::clone(taken.current));
                }
                let _ = map.remove_if(key, |_, current| dead(current));
            }
        };
        if self.can_pin() {
            return insert();
        }
        thread::scope(|scope| scope.spawn(insert).join())
            .unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Removes the key if its value is `dead`. Late in a thread's exit it leaves that to others.
    pub(crate) fn remove_if(&self, key: &K, dead: fn(&V) -> bool) {
        if self.can_pin() {
            let _ = self.0.pin().remove_if(key, |_, current| dead(current));
        }
    }

    pub(crate) fn values(&self) -> Vec<Arc<V>> {
        pinned!(self, |map| map.values().cloned().collect())
    }
}
