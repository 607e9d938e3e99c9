//! Those who wait for a closed pool's last object to go.

use crate::common::error::TakeError;
use crate::common::unwind::Deferred;
use crate::engine::wait::{Caller, Wake};
use crate::sync::Mutex;
use std::collections::BTreeMap;
use std::mem;
use std::task::Poll;
use std::time::{Duration, Instant};

/// Far longer than a processor takes to make a store visible to the others.
const GRACE: Duration = Duration::from_millis(1);

pub(super) struct Watchers(Mutex<State>);

#[derive(Default)]
struct State {
    wakes: BTreeMap<u64, Wake>,
    watches: u64,
}

impl Watchers {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State::default()))
    }

    /// Has them all look again.
    pub(super) fn wake_all(&self, panics: &mut Deferred) {
        let wakes = mem::take(&mut self.0.lock().wakes);
        for wake in wakes.into_values() {
            panics.run(|| wake.wake());
        }
    }

    pub(super) fn watch(&self) -> Watch<'_> {
        let mut state = self.0.lock();
        state.watches += 1;
        Watch { watchers: self, number: state.watches, closed_since: None }
    }
}

/// One wait for the pool to drain.
pub(super) struct Watch<'a> {
    watchers: &'a Watchers,
    number: u64,
    closed_since: Option<Instant>,
}

impl Watch<'_> {
    /// `is_drained` must take the pool's lock. Whoever drains or closes the pool under that then finds this wait.
    ///
    /// Where returns do not fence, one can miss the close while the close misses its object. `may_miss`
    /// says whether that can have happened by now. If so, this calls `look_again` after a grace, and keeps
    /// its caller awake until then.
    pub(super) fn poll(
        &mut self,
        caller: Caller<'_>,
        is_drained: impl FnOnce() -> bool,
        may_miss: impl FnOnce() -> bool,
        look_again: impl FnOnce(),
    ) -> Poll<Result<(), TakeError>> {
        // A waker is user code, so it is cloned and dropped outside the lock.
        let wake = caller.to_wake();
        let mut state = self.watchers.0.lock();
        let old = match wake {
            Some(wake) => state.wakes.insert(self.number, wake),
            None => None,
        };
        drop(state);
        drop(old);
        if is_drained() {
            return Poll::Ready(Ok(()));
        }
        if may_miss() {
            let closed_since = *self.closed_since.get_or_insert_with(Instant::now);
            if closed_since.elapsed() >= GRACE {
                look_again();
            } else if let Some(wake) = caller.to_wake() {
                wake.wake();
            }
        }
        Poll::Pending
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let wake = self.watchers.0.lock().wakes.remove(&self.number);
        drop(wake);
    }
}
