//! The concurrent map behind keyed pools and the registry. A lookup writes no shared memory.

use std::borrow::Borrow;
use std::cell::Cell;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{ptr, thread};

type Table<K, V> = papaya::HashMap<K, Arc<V>>;
type Pin<K, V> = fn(&Table<K, V>, &mut dyn FnMut(Guard<'_>));

pub(crate) struct Map<K, V> {
    table: Table<K, V>,
    /// papaya numbers threads in a static, so two copies of it would give two threads one guard's
    /// state. So every guard is made and dropped by the copy of the crate that made the map.
    pin_at_home: Pin<K, V>,
    home: &'static u8,
}

/// Its address tells the copies of the crate apart.
static THIS_COPY: u8 = 0;

enum Guard<'a> {
    Local(&'a papaya::LocalGuard<'a>),
    /// Not to be written through.
    Exiting(&'a papaya::OwnedGuard<'a>),
}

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

fn pin<K, V>(table: &Table<K, V>, f: &mut dyn FnMut(Guard<'_>)) {
    if PHASE.get() == Phase::New {
        // This panics if the thread is exiting, and some other crate has used papaya on it.
        let pinned = catch_unwind(AssertUnwindSafe(|| drop(table.guard()))).is_ok();
        let watched = pinned && WATCH.try_with(|_| ()).is_ok();
        PHASE.set(if watched { Phase::Running } else { Phase::Exiting });
    }
    match PHASE.get() {
        Phase::Running => f(Guard::Local(&table.guard())),
        _ => f(Guard::Exiting(&table.owned_guard())),
    }
}

impl<K: Hash + Eq, V> Map<K, V> {
    pub(crate) fn new() -> Self {
        Self { table: Table::new(), pin_at_home: pin, home: &THIS_COPY }
    }

    #[inline]
    fn pinned<R>(&self, f: impl FnOnce(Guard<'_>) -> R) -> R {
        if ptr::eq(self.home, &THIS_COPY) && PHASE.get() == Phase::Running {
            return f(Guard::Local(&self.table.guard()));
        }
        let (mut f, mut result) = (Some(f), None);
        (self.pin_at_home)(&self.table, &mut |guard| result = f.take().map(|f| f(guard)));
        result.expect("`pin` calls it once")
    }

    /// Calls `f`, under no lock, on the key's value.
    #[inline]
    pub(crate) fn with<Q, R>(&self, key: &Q, f: impl FnOnce(&Arc<V>) -> R) -> Option<R>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.pinned(|guard| {
            let value = match guard {
                Guard::Local(guard) => self.table.get(key, guard),
                Guard::Exiting(guard) => self.table.get(key, guard),
            };
            value.map(f)
        })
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
        let insert = |guard: Guard<'_>| {
            let Guard::Local(guard) = guard else { return None };
            while let Err(taken) = self.table.try_insert(key.clone(), Arc::clone(value), guard) {
                if !dead(taken.current) {
                    return Some(Err(Arc::clone(taken.current)));
                }
                let _ = self.table.remove_if(key, |_, current| dead(current), guard);
            }
            Some(Ok(()))
        };
        self.pinned(insert).unwrap_or_else(|| {
            let result = thread::scope(|scope| scope.spawn(|| self.pinned(insert)).join());
            result
                .unwrap_or_else(|panic| resume_unwind(panic))
                .expect("a new thread is not exiting")
        })
    }

    /// Removes the key if its value is `dead`. Late in a thread's exit it leaves that to others.
    pub(crate) fn remove_if(&self, key: &K, dead: fn(&V) -> bool) {
        self.pinned(|guard| {
            if let Guard::Local(guard) = guard {
                let _ = self.table.remove_if(key, |_, current| dead(current), guard);
            }
        });
    }

    pub(crate) fn values(&self) -> Vec<Arc<V>> {
        self.pinned(|guard| match guard {
            Guard::Local(guard) => self.table.values(guard).cloned().collect(),
            Guard::Exiting(guard) => self.table.values(guard).cloned().collect(),
        })
    }
}
