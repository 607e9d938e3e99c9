//! Making a [`ManagedPool`]: its settings.

use super::calls::{self, ErrorHook};
use super::check::Slot;
use super::connect::{Create, Factory};
use super::holders::Holders;
use super::manager::Manager;
use super::run::notice_runtime;
use super::shared::Shared;
use super::supplier::{OnError, Settings, Supplier};
use super::{ManagedPool, Owner};
use crate::common::error::{BuildError, TakeError};
use crate::engine::core::{Limits, Permit};
use crate::sync;
use crate::typed::{HooksBuilder, TypedCore};
use crate::upkeep::HAS_TIMERS;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

impl<M: Manager> ManagedPool<M> {
    /// Gives a [`ManagedPoolBuilder`] for a pool of the manager's objects.
    pub fn builder(manager: M) -> ManagedPoolBuilder<M> {
        ManagedPoolBuilder { manager, plan: Plan::new(), invariance: PhantomData }
    }
}

/// Sets the cap, timeouts and expiry of a [`ManagedPool`]. Get one from [`ManagedPool::builder`].
///
/// The defaults suit a database. `Duration::MAX` turns a time off.
///
/// | Setting | Default |
/// |---|---|
/// | [`max_size`](Self::max_size) | 16, or `min_idle` if that is larger |
/// | [`min_idle`](Self::min_idle) | 0 |
/// | [`wait_timeout`](Self::wait_timeout) | 30 seconds |
/// | [`create_timeout`](Self::create_timeout) | 30 seconds |
/// | [`check_timeout`](Self::check_timeout) | 5 seconds |
/// | [`idle_timeout`](Self::idle_timeout) | 10 minutes |
/// | [`max_lifetime`](Self::max_lifetime) | none |
///
/// ```
#[doc = include_str!("example.md")]
/// let pool = ManagedPool::builder(Sessions)
///     .max_size(8)
///     .min_idle(2)
///     .wait_timeout(Duration::from_secs(5))
///     .max_lifetime(Duration::from_secs(1800))
///     .build();
/// assert_eq!(pool.max_size(), Some(8));
/// # Ok(()) }
/// ```
#[must_use]
pub struct ManagedPoolBuilder<M: Manager> {
    manager: M,
    plan: Plan,
    /// Keeps `M` from changing to another type after a hook has been made for it.
    invariance: PhantomData<fn(M) -> M>,
}

impl<M: Manager> ManagedPoolBuilder<M> {
    /// Caps the objects that exist: idle, in use, being made, checked or destroyed. Takes at the cap
    /// are served in arrival order. `usize::MAX` is no cap.
    pub fn max_size(mut self, objects: usize) -> Self {
        self.plan.max_size = Some(objects);
        self
    }

    /// Keeps this many objects idle and ready, as far as `max_size` allows. `idle_timeout` leaves
    /// that many alone.
    ///
    /// It is [`run`](ManagedPool::run) that makes them, so turn on the feature `tokio` or spawn
    /// that yourself. [`maintain`](ManagedPool::maintain) makes them once.
    pub fn min_idle(mut self, objects: usize) -> Self {
        self.plan.settings.min_idle = objects;
        self
    }

    /// Limits a whole [`take`](ManagedPool::take): its wait, its checks and its connects. A take can
    /// overrun it by a few percent.
    pub fn wait_timeout(mut self, timeout: Duration) -> Self {
        self.plan.settings.wait_timeout = timeout;
        self
    }

    /// Ends a [`create`](Manager::create) that has lasted this long. It counts as a failure, with the error
    /// [`TimedOut`](TakeError::TimedOut).
    pub fn create_timeout(mut self, timeout: Duration) -> Self {
        self.plan.settings.create_timeout = timeout;
        self
    }

    /// Ends a [`check`](Manager::check) that has lasted this long, and destroys its object.
    ///
    /// If the check makes a round trip, this replaces a connection that hangs, or that is still
    /// busy with a query that its last holder gave up on. The server may keep such a session, so the
    /// pool ends at most `max_size` at once (or 8, if that is more), and then one in each six of
    /// these timeouts. The others keep their places until their turn, and their takes move on.
    pub fn check_timeout(mut self, timeout: Duration) -> Self {
        self.plan.settings.check_timeout = timeout;
        self
    }

    /// Retires objects at this age, or up to a tenth earlier, at random, so that those that were made together
    /// do not go together. A take that meets one destroys it unchecked, and so does a sweep if it is idle.
    /// Each take then reads the clock before its check, and again if that check has had to wait.
    pub fn max_lifetime(mut self, age: Duration) -> Self {
        self.plan.max_lifetime = Some(age);
        self
    }

    /// Destroys the objects that have not been needed for this long, as in
    /// [a `Pool`](crate::PoolBuilder::idle_timeout).
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.plan.settings.expiry.set_timeout(timeout);
        self
    }

    /// Keeps the upkeep thread away, and the pool from spawning its own `run`. Idle objects then expire only
    /// in your calls of [`run`](ManagedPool::run), [`maintain`](ManagedPool::maintain) and
    /// [`sweep`](ManagedPool::sweep).
    pub fn manual_sweep(mut self) -> Self {
        self.plan.settings.expiry.is_manual = true;
        self
    }

    /// Calls the hook for each connect that fails. Use it to log an outage, since most such errors
    /// reach no take.
    ///
    /// The error is [`Create`](TakeError::Create), or [`TimedOut`](TakeError::TimedOut) after
    /// `create_timeout`.
    ///
    /// ```
    #[doc = include_str!("example.md")]
    /// let pool = ManagedPool::builder(Sessions)
    ///     .on_create_error(|error| eprintln!("database: {error:?}"))
    ///     .build();
    /// # Ok(()) }
    /// ```
    pub fn on_create_error(
        mut self,
        hook: impl Fn(&TakeError<M::Error>) + Send + Sync + 'static,
    ) -> Self {
        self.plan.on_create_error = Some(Box::new(ErrorHook(hook, PhantomData)));
        self
    }

    /// Has the pool note where and when each guard was taken, for [`holders`](ManagedPool::holders). Each take
    /// and return then locks a list, and each take reads the clock.
    pub fn track_holders(mut self) -> Self {
        self.plan.tracks_holders = true;
        self
    }

    /// Builds the pool, which begins empty. It needs no executor.
    ///
    /// # Errors
    ///
    /// If `max_size`, `create_timeout` or `check_timeout` is zero, or `min_idle` is above `max_size`.
    pub fn try_build(self) -> Result<ManagedPool<M>, BuildError> {
        let manager = Arc::new(self.manager);
        let create = calls::create(Arc::clone(&manager));
        // SAFETY: all three are for `M`.
        let shared = unsafe { self.plan.build(calls::hooks::<M>(), create) }?;
        Ok(ManagedPool(sync::Arc::new(Owner { shared, manager, invariance: PhantomData })))
    }

    /// Builds the pool.
    ///
    /// # Panics
    ///
    /// Where [`try_build`](Self::try_build) gives an error.
    #[track_caller]
    pub fn build(self) -> ManagedPool<M> {
        BuildError::or_panic(self.try_build())
    }
}

impl<M: Manager> fmt::Debug for ManagedPoolBuilder<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManagedPoolBuilder")
            .field("max_size", &self.plan.max_size)
            .field("max_lifetime", &self.plan.max_lifetime)
            .field("settings", &self.plan.settings)
            .finish_non_exhaustive()
    }
}

/// A builder without its manager.
struct Plan {
    max_size: Option<usize>,
    max_lifetime: Option<Duration>,
    settings: Settings,
    on_create_error: Option<Box<dyn OnError>>,
    tracks_holders: bool,
}

impl Plan {
    fn new() -> Self {
        let settings = Settings {
            min_idle: 0,
            wait_timeout: Duration::from_secs(30),
            create_timeout: Duration::from_secs(30),
            check_timeout: Duration::from_secs(5),
            expiry: Limits::for_connections().expiry,
        };
        Self {
            max_size: None,
            max_lifetime: None,
            settings,
            on_create_error: None,
            tracks_holders: false,
        }
    }

    /// # Safety
    ///
    /// The hooks, `create` and its own `on_create_error` are all for one manager.
    unsafe fn build(
        self,
        hooks: HooksBuilder<Slot, Permit>,
        create: Create,
    ) -> Result<Arc<Shared>, BuildError> {
        let Self { max_size, max_lifetime, mut settings, on_create_error, tracks_holders } = self;
        let default_max_size = Limits::for_connections().max_size.max(Some(settings.min_idle));
        let max_size = max_size.or(default_max_size);
        BuildError::check_cap("max_size", max_size)?;
        BuildError::check_cap("create_timeout", settings.create_timeout.is_zero().then_some(0))?;
        BuildError::check_cap("check_timeout", settings.check_timeout.is_zero().then_some(0))?;
        BuildError::check_fits(("min_idle", settings.min_idle), ("max_size", max_size))?;
        if !HAS_TIMERS {
            settings.wait_timeout = Duration::MAX;
            settings.create_timeout = Duration::MAX;
            settings.check_timeout = Duration::MAX;
        }

        let limits = Limits {
            max_size,
            max_lifetime,
            lifetime_spread: max_lifetime.unwrap_or_default() / 10,
            keep_at_least: settings.min_idle,
            expiry: settings.expiry,
            ..Limits::default()
        };
        let core = TypedCore::new(hooks, limits, true);
        let supplier = Supplier::new(settings, on_create_error);
        let holders = if tracks_holders { Some(Holders::new()) } else { None };
        // SAFETY: as the caller promises.
        let factory = unsafe { Factory::new(create, core, supplier) };
        let shared = Arc::new(Shared::new(factory, holders));

        let calls_can_time_out =
            settings.create_timeout.min(settings.check_timeout) != Duration::MAX;
        if limits.is_timed() || calls_can_time_out {
            shared.core.upkeep().start(
                &shared,
                |shared, clock, limit| shared.sweep(clock, limit),
                |shared| shared.next_sweep(),
            );
        }
        notice_runtime(&shared);
        Ok(shared)
    }
}
