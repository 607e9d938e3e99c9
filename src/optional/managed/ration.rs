//! How many hung checks the pool may end.
//!
//! A check often hangs because its connection is still busy with a query that the last holder gave up on. The
//! server keeps that session until the query ends, even after the connection has been dropped. So a pool that
//! replaced all such connections at each `check_timeout` would soon fill a server that has a locked table.
//!
//! Each check that is ended adds one period to a debt, which time pays off. None may be ended that would take the
//! debt past one period for each of the pool's places.

use crate::upkeep::Moment;
use std::time::Duration;

/// A period is this many `check_timeout`s, so by default a server gains two sessions a minute.
const TIMEOUTS_IN_A_PERIOD: u32 = 6;
/// Even a pool of one can replace this many at once, which any server has room for.
const LEAST_AT_ONCE: usize = 8;

pub(super) struct Ration {
    period: Duration,
    debt: Duration,
    /// When the debt was that large.
    as_of: Moment,
}

impl Ration {
    pub(super) fn new(check_timeout: Duration) -> Self {
        let period = check_timeout.saturating_mul(TIMEOUTS_IN_A_PERIOD);
        Self { period, debt: Duration::ZERO, as_of: Moment::now() }
    }

    /// How long it is until a check may be ended.
    pub(super) fn wait(&self, max_size: usize, now: Moment) -> Duration {
        let debt_with_another = self.debt_at(max_size, now).saturating_add(self.period);
        debt_with_another.saturating_sub(self.most_debt(max_size))
    }

    /// Counts a check as ended, if one may be.
    pub(super) fn spend(&mut self, max_size: usize, now: Moment) -> bool {
        if !self.wait(max_size, now).is_zero() {
            return false;
        }
        self.debt = self.debt_at(max_size, now).saturating_add(self.period);
        self.as_of = now;
        true
    }

    /// For a pool that has changed its server.
    pub(super) fn forgive(&mut self) {
        self.debt = Duration::ZERO;
    }

    fn debt_at(&self, max_size: usize, now: Moment) -> Duration {
        // The cap may have been lowered since.
        self.debt.min(self.most_debt(max_size)).saturating_sub(now.since(self.as_of))
    }

    fn most_debt(&self, max_size: usize) -> Duration {
        let at_once = u32::try_from(max_size.max(LEAST_AT_ONCE)).unwrap_or(u32::MAX);
        self.period.saturating_mul(at_once)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many checks can be ended at each of these seconds, with a `check_timeout` of 5 seconds.
    fn ended<const N: usize>(steps: [(u64, usize); N]) -> [usize; N] {
        let mut ration = Ration::new(Duration::from_secs(5));
        let start = Moment::now();
        steps.map(|(seconds, max_size)| {
            let now = start.plus(Duration::from_secs(seconds)).unwrap();
            (0..1000).filter(|_| ration.spend(max_size, now)).count()
        })
    }

    #[test]
    fn a_pool_may_end_its_size_at_once_and_then_one_in_each_period() {
        let seconds = [0, 29, 30, 59, 120, 100_000];
        assert_eq!(ended(seconds.map(|at| (at, 16))), [16, 0, 1, 0, 3, 16]);
        assert_eq!(ended(seconds.map(|at| (at, 1))), [8, 0, 1, 0, 3, 8]);
    }

    #[test]
    fn a_lowered_cap_leaves_no_debt_of_the_old_one() {
        assert_eq!(ended([(0, usize::MAX), (29, 10), (30, 10)]), [1000, 0, 1]);
    }
}
