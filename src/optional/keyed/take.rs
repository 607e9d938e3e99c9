//! A take that its thread's front could not serve.

use super::core::{self, Core, Evict, Grant, Key, Name, Object, Permit, Refusal, State};
use super::item::{Hashed, Hashes, Item};
use super::shard::Record;
use crate::common::error::TakeError;
use crate::common::unwind::Deferred;
use crate::engine::wait::{self, Caller, Queue, Supply, Ticket};
use crate::sync::{Arc, MutexGuard};
use std::future::poll_fn;
use std::time::Duration;

/// Runs the checks and hooks of a take. If the object fails them, it is destroyed, and its permit is the error.
#[inline(always)]
pub(super) fn check_out(core: &Core, object: Object) -> Result<Object, Permit> {
    #[inline(never)]
    fn out_of_line(object: Object) -> Result<Object, Permit> {
        if object.permit().is_removed() {
            Err(object.destroy_for_permit(None))
        } else {
            object.check_out()
        }
    }
    if core.objects.has_checks() || object.permit().is_removed() {
        out_of_line(object)
    } else {
        Ok(object)
    }
}

/// Whether neither a waiter nor a `remove` has a prior claim to the object.
#[inline]
fn is_free(core: &Core, record: &Record<Key>, object: &Object) -> bool {
    !record.is_wanted && !core.is_wanted() && !object.permit().is_removed()
}

/// Keeps its key in its shard, so that it can be asked for again without its name.
pub(super) struct Take(Arc<Key>);

/// How the first look at a key's shard came out.
pub(super) enum Look {
    Idle(Object),
    Missed(Take),
}

/// Whether a look may take an idle object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Take,
    Add,
}

/// Looks for the key with this strong hash that passes `is_key`. If there is none, `new_key` may give its name and
/// its quick hash, and otherwise this gives `None`.
///
/// # Safety
///
/// That name has the type of the pool's keys.
#[inline]
pub(super) unsafe fn look(
    core: &Arc<Core>,
    purpose: Purpose,
    hash: u64,
    is_key: impl Fn(&Key) -> bool,
    new_key: impl FnOnce() -> Option<(Name, u64)>,
) -> Option<Look> {
    let mut shard = core.store.lock(hash);
    let allow = |record: &_, object: &_, is_stale| {
        // A stale object comes after any in a front, so that the load uses no more than it needs.
        let must_wait_its_turn = is_stale && core.store.has_fronts();
        purpose == Purpose::Take && is_free(core, record, object) && !must_wait_its_turn
    };
    let record = match shard.take(hash, is_key, allow) {
        Ok(object) => return Some(Look::Idle(object)),
        Err(Some(record)) => record,
        Err(None) => {
            let (name, quick) = new_key()?;
            // SAFETY: as the caller promises.
            shard.add(Arc::new(unsafe { Key::new(core, name, Hashes { strong: hash, quick }) }))
        }
    };
    record.takes += 1;
    Some(Look::Missed(Take(Arc::clone(&record.key))))
}

impl Take {
    /// Waits for an object or a permit. With no timeout, it does not wait at all.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> Result<Grant, TakeError> {
        let mut ticket = Ticket::new(self, self.0.id());
        match timeout {
            Some(timeout) => wait::block_on(timeout, |caller| ticket.poll(caller)),
            None => wait::try_now(|caller| ticket.poll(caller)),
        }
    }

    /// Like `wait`, as a task.
    pub(super) async fn wait_async(&self) -> Result<Grant, TakeError> {
        let mut ticket = Ticket::new(self, self.0.id());
        poll_fn(|context| ticket.poll(Caller::Task(context.waker()))).await
    }

    /// An idle object from anywhere, unless a waiter has a prior claim. No check has run.
    pub(super) fn find_object(&self) -> Option<Object> {
        let (key, core) = (&*self.0, self.0.core());
        if core.store.has_fronts() && key.shard().of(key).size > 0 {
            core.store.steal(key);
        }
        // The flag may have been set only for another take's look, which the lock outwaits.
        let _state = if core.is_wanted() { Some(core.lock()) } else { None };
        key.shard().take_of(key, |record, object| is_free(core, record, object))
    }

    /// A permit for an object that could be idle now.
    pub(super) fn reserve_idle(&self, evict: Evict) -> Result<Permit, Refusal> {
        let (key, core) = (&self.0, self.0.core());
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
pub(super) fn finish(core: &Core, grant: Grant) -> Result<Object, Permit> {
    let mut object = match grant {
        Grant::Object(object) => object,
        Grant::Permit(permit, victim) => return Err(permit.prepare(victim)),
    };
    loop {
        match check_out(core, object) {
            Ok(object) => return Ok(object),
            Err(permit) => match permit.trade() {
                Ok(another) => object = another,
                Err(permit) => return Err(permit.prepare(None)),
            },
        }
    }
}

impl Supply for Take {
    type Ask = usize;
    type Grant = Grant;
    type State = State;

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.core().lock()
    }

    fn queue(state: &mut State) -> &mut Queue<usize, Grant> {
        &mut state.takers
    }

    fn unlock(&self, state: MutexGuard<'_, State>) {
        self.0.core().unlock(state, &self.0);
    }

    fn find(&self, _: usize) -> Option<Grant> {
        if self.0.core().store.has_fronts() { self.find_object().map(Grant::Object) } else { None }
    }

    fn claim(&self, state: &mut State, _: usize, _: bool) -> Result<Option<Grant>, TakeError> {
        let (key, core) = (&self.0, self.0.core());
        if core.is_closed() {
            return Err(TakeError::Closed);
        }
        if !Core::is_next(state, key) {
            return Ok(None);
        }
        Ok(core.supply(state, key).ok())
    }

    fn will_do(key: usize, grant: &Grant) -> bool {
        match grant {
            Grant::Object(object) => object.key().id() == key,
            Grant::Permit(permit, _) => permit.key().id() == key,
        }
    }

    fn give_back(&self, grant: Grant) {
        let (permit, object) = match grant {
            Grant::Object(object) => (None, Some(object)),
            Grant::Permit(permit, victim) => (Some(permit), victim),
        };
        Deferred::scope(|panics| {
            panics.run(|| drop(permit));
            if let Some(object) = object {
                panics.run(|| core::shelve_or_destroy(object));
            }
        });
    }

    fn line(key: usize) -> usize {
        key
    }
}

impl Drop for Take {
    fn drop(&mut self) {
        self.0.shard().release(&self.0, |record| &mut record.takes);
    }
}
