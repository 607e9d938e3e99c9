//! A take that its thread's front could not serve.

use super::core::{self, Core, Evict, Grant, Key, Object, Permit, Refusal, State};
use super::item::{Hashed, Item};
use super::shard::Record;
use crate::common::error::TakeError;
use crate::common::stats::Counts;
use crate::common::unwind::Deferred;
use crate::raw::wait::{Queue, Supply};
use crate::sync::{Arc, AtomicUsize, MutexGuard};
use std::borrow::Borrow;
use std::hash::Hash;

pub(super) fn named<K: Borrow<Q>, Q: Eq + ?Sized, T>(name: &Q) -> impl Fn(&Key<K, T>) -> bool {
    move |key| key.name.borrow() == name
}

/// Runs the checks and hooks of a take. If the object fails them, it is destroyed, and its permit is the error.
#[inline(always)]
pub(super) fn check_out<K, T>(
    core: &Core<K, T>,
    object: Object<K, T>,
) -> Result<Object<K, T>, Permit<K, T>> {
    #[inline(never)]
    fn out_of_line<K, T>(object: Object<K, T>) -> Result<Object<K, T>, Permit<K, T>> {
        if object.permit().is_removed() {
            Err(object.destroy_for_permit(None))
        } else {
            object.check_out()
        }
    }
    if core.objects.has_checks || object.permit().is_removed() {
        out_of_line(object)
    } else {
        Ok(object)
    }
}

/// Whether neither a waiter nor a `remove` has a prior claim to the object.
#[inline]
fn is_free<K, T>(core: &Core<K, T>, record: &Record<Key<K, T>>, object: &Object<K, T>) -> bool {
    !record.is_wanted && !core.is_wanted() && !object.permit().is_removed()
}

/// Keeps its key in its shard, so that it can be asked for again without its name.
pub(super) struct Take<K, T>(Arc<Key<K, T>>);

/// How the first look at a key's shard came out.
pub(super) enum Look<K, T> {
    Idle(Object<K, T>),
    Missed(Take<K, T>),
}

/// Whether a look may take an idle object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Take,
    Add,
}

/// `None` if the key is unknown, and `own` does not give its name.
#[inline]
pub(super) fn look<K: Borrow<Q>, Q: Hash + Eq + ?Sized, T>(
    core: &Arc<Core<K, T>>,
    (name, own): (&Q, impl FnOnce(&Q) -> Option<K>),
    purpose: Purpose,
) -> Option<Look<K, T>> {
    let hash = core.store.strong_hash(name);
    let mut shard = core.store.lock(hash);
    // A stale object comes after any in a front, so that the load uses no more than it needs.
    let allow = |record: &_, object: &_, is_stale| {
        purpose == Purpose::Take
            && is_free(core, record, object)
            && !(is_stale && core.store.has_fronts())
    };
    let record = match shard.take(hash, named(name), allow) {
        Ok(object) => return Some(Look::Idle(object)),
        Err(Some(record)) => record,
        Err(None) => shard.add(Arc::new(Key {
            name: own(name)?,
            core: Arc::clone(core),
            generation: AtomicUsize::new(0),
            hashes: core.store.hashes(hash, name),
            counts: Counts::new(),
        })),
    };
    record.takes += 1;
    Some(Look::Missed(Take(Arc::clone(&record.key))))
}

impl<K, T> Take<K, T> {
    pub(super) fn id(&self) -> usize {
        self.0.id()
    }

    /// An idle object from anywhere, unless a waiter has a prior claim. No check has run.
    pub(super) fn find_object(&self) -> Option<Object<K, T>> {
        let (key, core) = (&*self.0, &*self.0.core);
        if core.store.has_fronts() && key.shard().of(key).size > 0 {
            core.store.steal(key);
        }
        // The flag may have been set only for another take's look, which the lock outwaits.
        let _state = core.is_wanted().then(|| core.lock());
        key.shard().take_of(key, |record, object| is_free(core, record, object))
    }

    /// A permit for an object that could be idle now.
    pub(super) fn reserve_idle(&self, evict: Evict) -> Result<Permit<K, T>, Refusal> {
        let (key, core) = (&self.0, &*self.0.core);
        let (mut state, mut shard) = (core.lock(), key.shard());
        if core.is_closed() {
            return Err(Refusal::Closed);
        } else if shard.of(key).idle() >= core.caps.idle_per_key {
            return Err(Refusal::IdlePerKey);
        }
        let evict = if core.is_wanted() { Evict::None } else { evict };
        let reserved = core.reserve(&mut state, shard, key, evict);
        drop(state);
        match reserved? {
            Grant::Permit(permit, victim) => Ok(permit.prepare(victim)),
            Grant::Object(_) => unreachable!("its own key is spared"),
        }
    }
}

/// An object that has passed its checks, or else a permit to make one. The take keeps its place under the caps
/// throughout, so it never has to wait again.
#[inline]
pub(super) fn finish<K, T>(
    core: &Core<K, T>,
    grant: Grant<K, T>,
) -> Result<Object<K, T>, Permit<K, T>> {
    let mut object = match grant {
        Grant::Object(object) => object,
        Grant::Permit(permit, victim) => return Err(permit.prepare(victim)),
    };
    loop {
        match check_out(core, object) {
            Ok(object) => return Ok(object),
            Err(permit) => object = permit.trade().map_err(|permit| permit.prepare(None))?,
        }
    }
}

impl<K, T> Supply for Take<K, T> {
    type Ask = usize;
    type Grant = Grant<K, T>;
    type State = State<K, T>;

    fn lock(&self) -> MutexGuard<'_, State<K, T>> {
        self.0.core.lock()
    }

    fn queue(state: &mut State<K, T>) -> &mut Queue<usize, Grant<K, T>> {
        &mut state.takers
    }

    fn unlock(&self, state: MutexGuard<'_, State<K, T>>) {
        self.0.core.unlock(state, &self.0);
    }

    fn find(&self, _: usize) -> Option<Grant<K, T>> {
        self.0.core.store.has_fronts().then(|| self.find_object().map(Grant::Object))?
    }

    fn claim(
        &self,
        state: &mut State<K, T>,
        _: usize,
        _: bool,
    ) -> Result<Option<Grant<K, T>>, TakeError> {
        let (key, core) = (&self.0, &*self.0.core);
        if core.is_closed() {
            return Err(TakeError::Closed);
        }
        Ok(Core::is_next(state, key).then(|| core.supply(state, key).ok()).flatten())
    }

    fn will_do(key: usize, grant: &Grant<K, T>) -> bool {
        match grant {
            Grant::Object(object) => object.key().id() == key,
            Grant::Permit(permit, _) => permit.key.id() == key,
        }
    }

    fn give_back(&self, grant: Grant<K, T>) {
        let (permit, object) = match grant {
            Grant::Object(object) => (None, Some(object)),
            Grant::Permit(permit, victim) => (Some(permit), victim),
        };
        Deferred::scope(|panics| {
            panics.run(|| drop(permit));
            panics.run(|| object.map(core::shelve_or_destroy));
        });
    }

    fn line(key: usize) -> usize {
        key
    }
}

impl<K, T> Drop for Take<K, T> {
    fn drop(&mut self) {
        self.0.shard().release(&self.0, |record| &mut record.takes);
    }
}
