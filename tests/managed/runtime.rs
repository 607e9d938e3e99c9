//! Managed pools on real executors.

use crate::common::{self, Boom, Census, Object, SECOND, boom};
use crate::script::BRIEF;
use magpool::{Managed, ManagedPool, Manager, TakeError};
use std::cell::Cell;
use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Poll;
use tokio::task::{JoinSet, yield_now};

/// Fails, hangs or panics in about one call of five.
struct Flaky(Census, Mutex<fastrand::Rng>);

impl Flaky {
    async fn works(&self) -> bool {
        yield_now().await;
        let roll = self.1.lock().unwrap().u8(..20);
        match roll {
            0 => boom(),
            1 => pending().await,
            _ => roll > 3,
        }
    }
}

impl Manager for Flaky {
    type Object = Object;
    type Error = ();

    async fn create(&self) -> Result<Object, ()> {
        let object = self.0.object();
        self.works().await.then_some(object).ok_or(())
    }

    async fn check(&self, object: &mut Object) -> bool {
        object.clean();
        self.works().await
    }
}

/// Gives up on the future after so many turns of the executor.
async fn within<F: Future>(turns: usize, future: F) -> Option<F::Output> {
    tokio::select! {
        output = future => Some(output),
        () = async { for _ in 0..turns { yield_now().await } } => None,
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_flaky_manager_and_impatient_tasks_never_break_the_cap() {
    let census = Census::default();
    let manager = Flaky(census.clone(), Mutex::new(fastrand::Rng::with_seed(1)));
    let pool = ManagedPool::builder(manager).max_size(8).min_idle(2);
    let pool = pool.create_timeout(BRIEF / 10).check_timeout(BRIEF / 10).build();
    let job = |pool: ManagedPool<Flaky>, number: usize| async move {
        if number.is_multiple_of(16) {
            pool.set_max_size(8 - number / 16 % 4).unwrap();
            within(8, pool.maintain()).await;
        }
        let mut held = within(number % 64, pool.take()).await?.ok()?;
        held.work();
        yield_now().await;
        Some(())
    };

    let (mut tasks, mut served) = (JoinSet::new(), 0);
    for number in 0..10_000 {
        tasks.spawn(job(pool.clone(), number));
        while tasks.len() > 64 || (number == 9_999 && !tasks.is_empty()) {
            match tasks.join_next().await.unwrap() {
                Ok(done) => served += usize::from(done.is_some()),
                Err(error) => assert!(error.into_panic().is::<Boom>()),
            }
        }
    }
    let stats = pool.stats();
    assert!(served > 0 && stats.timeouts > 0 && stats.destroyed > 0, "{served} {stats:?}");
    pool.close();
    tokio::time::timeout(60 * SECOND, pool.drained()).await.unwrap();
    assert_eq!((census.alive(), pool.stats().size, stats.waiting), (0, 0, 0));
    assert!(census.peak() <= 8);
}

/// Has only the required method, with a large future, and objects that are not `Sync`.
struct Counters;

impl Manager for Counters {
    type Object = Cell<usize>;
    type Error = Infallible;

    async fn create(&self) -> Result<Cell<usize>, Infallible> {
        let handshake = [0_u8; 16_384];
        yield_now().await;
        Ok(Cell::new(std::hint::black_box(&handshake)[0].into()))
    }
}

/// Generic, so that it compiles only if the futures are `Send` for every manager.
fn spawn_user<M: Manager>(tasks: &mut JoinSet<()>, pool: ManagedPool<M>, work: fn(&M::Object)) {
    tasks.spawn(async move {
        assert!(pool.maintain().await.is_ok());
        let taken = pool.take().await;
        yield_now().await;
        match taken {
            Ok(held) => work(&held),
            Err(_) => pool.drained().await,
        }
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn twenty_thousand_tasks_share_one_object() {
    let pool = ManagedPool::builder(Counters).max_size(1).wait_timeout(600 * SECOND).build();
    let (held, mut tasks) = (pool.take().await.unwrap(), JoinSet::new());
    (0..20_000).for_each(|_| spawn_user(&mut tasks, pool.clone(), |n| n.set(n.get() + 1)));
    let run = async {
        while pool.stats().waiting < 20_000 {
            yield_now().await;
        }
        drop(held);
        tasks.join_all().await;
    };
    tokio::time::timeout(120 * SECOND, run).await.unwrap();
    assert_eq!(Managed::detach(pool.take().await.unwrap()).get(), 20_000);
}

/// Its connects never end, and wake themselves at each poll.
#[derive(Default)]
struct Restless(AtomicUsize);

impl Manager for Restless {
    type Object = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        poll_fn(|context| {
            self.0.fetch_add(1, SeqCst);
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }
}

#[test]
fn a_call_that_was_left_and_keeps_waking_itself_costs_each_poll_the_same() {
    let pool = ManagedPool::builder(Restless::default()).max_size(1).build();
    drop(common::pending(pool.take()));
    let mut waiter = Box::pin(pool.take());
    (0..8).for_each(|_| assert!(common::poll(&mut waiter).is_pending()));
    assert_eq!(pool.manager().0.load(SeqCst), 1 + 2 * 8);
}

tokio::task_local!(static TENANT: &'static str);

/// Prepares each connection for the task that calls it, and then waits for tokio's timer.
struct Tenants;

impl Manager for Tenants {
    type Object = &'static str;
    type Error = Infallible;

    async fn create(&self) -> Result<&'static str, Infallible> {
        let mut connection = "";
        self.check(&mut connection).await;
        Ok(connection)
    }

    async fn check(&self, connection: &mut &'static str) -> bool {
        *connection = TENANT.get();
        tokio::time::sleep(BRIEF).await;
        true
    }
}

#[tokio::test]
async fn a_take_gets_no_connection_that_was_prepared_for_another() {
    let pool = ManagedPool::builder(Tenants).max_size(1).build();
    // The first leaves a connect, and the second a check.
    for _ in 0..2 {
        drop(common::pending(TENANT.scope("early", pool.take())));
        assert_eq!(*TENANT.scope("late", pool.take()).await.unwrap(), "late");
    }
    assert_eq!(pool.stats().created, 1);
}

#[test]
fn a_connect_whose_runtime_rests_or_has_gone_harms_no_take() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for has_gone in [false, true] {
        let (pool, first) = (ManagedPool::builder(Tenants).build(), runtime());
        first.block_on(async { drop(common::pending(TENANT.scope("early", pool.take()))) });
        let _first = Some(first).filter(|_| !has_gone);
        assert_eq!(*runtime().block_on(TENANT.scope("late", pool.take())).unwrap(), "late");
    }
}

#[test]
fn it_needs_no_runtime_and_its_future_and_guard_are_small() {
    let pool = ManagedPool::builder(Counters).build();
    assert!(size_of_val(&pool.take()) < 512);
    let held = futures::executor::block_on(pool.take());
    assert_eq!(size_of::<Option<Managed<Counters>>>(), size_of::<usize>());
    assert_eq!(format!("{held:?}"), "Ok(Cell { value: 0 })");

    pool.close();
    assert!(format!("{pool:?}").contains("closed: true"));
    assert_eq!(futures::executor::block_on(pool.take()).unwrap_err(), TakeError::Closed);
}
