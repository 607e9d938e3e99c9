//! The two schedulers that all pools share.

use super::guest::Kind;
use super::scheduler::Scheduler;
use crate::sync::global;
use std::sync::Arc;
use std::time::Duration;

/// How long a thread outlasts its last booking, so that a pool which keeps emptying does not keep
/// starting threads.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Schedulers {
    pub(super) upkeep: Arc<Scheduler>,
    /// Timers have their own, since they must not wait behind a user's destructor.
    pub(super) timers: Arc<Scheduler>,
}

global! {
    pub(super) fn schedulers() -> Schedulers = Schedulers {
        upkeep: Scheduler::new(Kind::Upkeep, LINGER),
        timers: Scheduler::new(Kind::Timer, LINGER),
    };
}
