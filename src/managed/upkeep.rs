//! What a managed pool does between takes: it polls parked jobs, sweeps, and makes up `min_idle`.

use super::alarm::Alarm;
use super::backlog::{Jobs, Role, Turn};
use super::job::{Job, Step};
use super::manager::Manager;
use super::shared::{Error, Node, Shared};
use crate::cache::Destination;
use crate::error::TakeError;
use crate::pool;
use crate::unwind::{self, Deferred};
use crate::upkeep::{Clock, HAS_TIMERS, Moment, earlier};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

/// A warm take tells no one, so `run` looks this often for a pool that has fallen below `min_idle`.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// As for the upkeep thread: each sweep can disturb every thread that uses the pool.
const SHORTEST_REST: Duration = Duration::from_millis(100);

/// Destroys what has expired, parked jobs included, and says how many idle objects that was.
pub(super) fn sweep<M: Manager>(shared: &Shared<M>, clock: Clock, limit: usize) -> usize {
    Deferred::scope(|panics| {
        if HAS_TIMERS && shared.backlog.has_parked() {
            let now = Moment::now();
            let expired = shared.backlog.remove(|job| job.expires_at().is_some_and(|at| at <= now));
            expired.into_iter().for_each(|job| _ = panics.run(|| job.expire()));
        }
        panics.run(|| pool::sweep(&shared.core, clock, limit)).unwrap_or(0)
    })
}

/// Has the upkeep thread sweep the pool whenever no `run` does.
pub(super) fn start<M: Manager>(shared: &Arc<Shared<M>>) {
    shared.core.upkeep().start(
        shared,
        |shared, clock, limit| if is_run(shared) { 0 } else { sweep(shared, clock, limit) },
        |shared| {
            let job = shared.backlog.next_expiry().map(|at| at.since(Moment::now()));
            earlier(job, pool::next_sweep(&shared.core)).filter(|_| !is_run(shared))
        },
    );
}

fn is_run<M: Manager>(shared: &Shared<M>) -> bool {
    !shared.backlog.runners.is_empty()
}

/// Makes an object idle, or ends a call, for someone who has no use for it. Gives a job that is still pending.
fn settle<M: Manager>(shared: &Shared<M>, step: Step<M>, made: &mut usize) -> Option<Box<Job<M>>> {
    match step {
        Step::Pending(job) => return Some(job),
        Step::Done { node, dial, .. } => {
            *made += usize::from(dial.is_some());
            shared.core.store(node, Destination::Depot).unwrap_or_else(Node::destroy);
        }
        ended => drop(ended),
    }
    None
}

/// Polls a job that has no owner, and parks it if it is still pending.
fn tend<M: Manager>(shared: &Shared<M>, job: Box<Job<M>>, made: &mut usize) {
    shared.backlog.park(shared, settle(shared, job.attend(Waker::noop()), made));
}

/// Polls the parked jobs that need it, and says how many new objects that has given.
fn tend_parked<M: Manager>(shared: &Shared<M>, panics: &mut Deferred) -> usize {
    let (now, mut made) = (Moment::now(), 0);
    for job in shared.backlog.remove(|job| job.needs_poll(now)) {
        panics.run(|| tend(shared, job, &mut made));
    }
    made
}

pub(super) async fn maintain<M: Manager>(shared: &Arc<Shared<M>>) -> Result<usize, Error<M>> {
    spawn_run(shared);
    let made = Deferred::scope(|panics| tend_parked(shared, panics));
    pool::sweep(&shared.core, Clock::System, usize::MAX);
    let missing = shared.settings.min_idle.saturating_sub(shared.core.idle());
    let mut fill =
        Fill { shared, most: made + missing, made, jobs: Jobs::new(), at_gate: None, error: None };
    poll_fn(|context| fill.poll(context.waker())).await
}

/// One call of `maintain`. Its connects are its own, so that it can report their errors.
struct Fill<'a, M: Manager> {
    shared: &'a Arc<Shared<M>>,
    /// Set at the start, so that it does not chase takes.
    most: usize,
    made: usize,
    jobs: Jobs<M>,
    at_gate: Option<Alarm>,
    error: Option<Error<M>>,
}

impl<M: Manager> Fill<'_, M> {
    fn poll(&mut self, waker: &Waker) -> Poll<Result<usize, Error<M>>> {
        let shared = self.shared;
        for _ in 0..self.jobs.len() {
            self.jobs.pop_front().into_iter().for_each(|job| self.attend(job, waker));
        }
        while self.error.is_none() && self.made + self.jobs.len() < self.most {
            let turn = || shared.backlog.turn(shared, Role::Maintain, &mut None);
            match shared.backlog.wait_for_turn(&mut self.at_gate, waker, turn) {
                Turn::Go(job) => self.attend(job, waker),
                Turn::Wait(_) => return Poll::Pending,
                Turn::Stop => break,
            }
        }
        if !self.jobs.is_empty() {
            return Poll::Pending;
        }
        let error = shared.core.is_closed().then_some(TakeError::Closed).or(self.error.take());
        Poll::Ready(error.map_or(Ok(self.made), Err))
    }

    fn attend(&mut self, job: Box<Job<M>>, waker: &Waker) {
        match job.attend(waker) {
            Step::Failed(_, error, _) => self.error = self.error.take().or(error),
            step => self.jobs.extend(settle(self.shared, step, &mut self.made)),
        }
    }
}

impl<M: Manager> Drop for Fill<'_, M> {
    fn drop(&mut self) {
        self.shared.backlog.park(self.shared, self.jobs.drain(..));
    }
}

/// With the feature `tokio`, and inside a runtime, spawns `run` unless the pool has one.
pub(super) fn spawn_run<M: Manager>(shared: &Arc<Shared<M>>) {
    #[cfg(feature = "tokio")]
    if HAS_TIMERS
        && !shared.settings.expiry.is_manual
        && !is_run(shared)
        && let Ok(runtime) = tokio::runtime::Handle::try_current()
    {
        runtime.spawn(run(shared, false));
    }
    let _ = shared;
}

/// One that the user has not asked for leaves the sweeps to a user who does them.
pub(super) fn run<M: Manager>(
    shared: &Arc<Shared<M>>,
    is_users: bool,
) -> impl Future<Output = ()> + Send + use<M> {
    let alarm = Some(Alarm::new(&shared.backlog.runners));
    let mut run = Run { shared: Arc::clone(shared), alarm, is_users, round_at: None };
    poll_fn(move |context| run.poll(context.waker()))
}

/// It owns no job between polls, so takes can adopt any of them.
struct Run<M: Manager> {
    shared: Arc<Shared<M>>,
    /// `None` only as it drops.
    alarm: Option<Alarm>,
    is_users: bool,
    /// When it next sweeps.
    round_at: Option<Moment>,
}

impl<M: Manager> Run<M> {
    fn poll(&mut self, waker: &Waker) -> Poll<()> {
        let (shared, now) = (&self.shared, Moment::now());
        let alarm = self.alarm.as_ref().expect("it has not dropped");
        alarm.reset();
        if shared.core.is_closed() {
            return Poll::Ready(());
        }
        // The panic hook has reported any panic, and the pool must not lose its upkeep by it.
        if self.round_at.is_none_or(|at| at <= now) {
            let sweeps = self.is_users || !shared.core.upkeep().is_taken_over();
            if sweeps {
                unwind::ignore(|| _ = pool::sweep(&shared.core, Clock::System, usize::MAX));
            }
            let rest = pool::next_sweep(&shared.core).filter(|_| sweeps).unwrap_or(LONGEST_REST);
            self.round_at =
                now.plus(rest.clamp(SHORTEST_REST, LONGEST_REST)).filter(|_| HAS_TIMERS);
        }
        let mut resume_at = None;
        unwind::ignore(|| _ = Deferred::scope(|panics| tend_parked(shared, panics)));
        unwind::ignore(|| resume_at = fill(shared));
        alarm.try_set(waker, earlier(self.round_at, resume_at));
        Poll::Pending
    }
}

/// Begins the connects that `min_idle` calls for and the gate allows. Gives the end of a pause that holds it up.
fn fill<M: Manager>(shared: &Arc<Shared<M>>) -> Option<Moment> {
    // Bounded, so that it does not chase takes. The last turn only learns of a pause.
    for _ in 0..=shared.settings.min_idle {
        match shared.backlog.turn(shared, Role::Parked, &mut None) {
            Turn::Go(job) => tend(shared, job, &mut 0),
            Turn::Wait(until) => return until,
            Turn::Stop => break,
        }
    }
    None
}

impl<M: Manager> Drop for Run<M> {
    fn drop(&mut self) {
        self.alarm = None;
        self.shared.core.upkeep().hurry();
    }
}
