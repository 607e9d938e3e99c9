//! Those who wait for a closed pool's last object to go.

use crate::error::TakeError;
use crate::sync::{Mutex, MutexGuard};
use crate::unwind::Deferred;
use crate::wait::{Caller, Queue, Supply, Ticket};
use std::task::Poll;
use std::time::{Duration, Instant};

/// Far longer than a core takes to make a store visible to the others.
const GRACE: Duration = Duration::from_millis(1);

pub(super) struct Watchers(Mutex<State>);

pub(super) struct State {
    is_drained: bool,
    queue: Queue<(), ()>,
}

impl Watchers {
    pub(super) fn new() -> Self {
        Self(Mutex::new(State { is_drained: false, queue: Queue::new(Some(Duration::ZERO)) }))
    }

    /// Has them all look again.
    pub(super) fn wake_all(&self, is_drained: bool, panics: &mut Deferred) {
        let mut state = self.0.lock();
        state.is_drained |= is_drained;
        state.queue.dismiss_all();
        let woken = state.queue.take_woken();
        drop(state);
        woken.wake(panics);
    }

    /// A function to poll until the pool has drained.
    ///
    /// Where returns do not fence, one can miss the close while the close misses its object. `may_miss`
    /// says whether that can have happened by now. If so, this calls `look_again` after a grace, and keeps
    /// its caller awake until then.
    pub(super) fn watch(
        &self,
        may_miss: impl Fn() -> bool,
        look_again: impl Fn(),
    ) -> impl FnMut(Caller<'_>) -> Poll<Result<(), TakeError>> {
        let (mut ticket, mut since) = (Ticket::new(self, ()), None);
        move |caller| {
            let mut polled = ticket.poll(caller);
            while let Poll::Ready(Err(_dismissed)) = polled {
                polled = ticket.poll(caller);
            }
            if polled.is_pending() && may_miss() {
                if since.get_or_insert_with(Instant::now).elapsed() >= GRACE {
                    look_again();
                } else if let Some(wake) = caller.wake() {
                    wake.wake();
                }
            }
            polled
        }
    }
}

impl Supply for Watchers {
    type Ask = ();
    type Grant = ();
    type State = State;

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    fn queue(state: &mut State) -> &mut Queue<(), ()> {
        &mut state.queue
    }

    fn unlock(&self, _: MutexGuard<'_, State>) {}

    fn claim(&self, state: &mut State, (): (), _: bool) -> Result<Option<()>, TakeError> {
        Ok(state.is_drained.then_some(()))
    }

    fn will_do((): (), (): &()) -> bool {
        false
    }

    fn give_back(&self, (): ()) {}
}
