use crate::server::{BRIEF, Conn, Server, panic_holding, servers};
use deadpool::managed::{self, Hook, Metrics, Object, PoolError, RecycleResult, TimeoutType};
use futures::FutureExt;
use magpool::{
    Deadpool, Managed, ManagedPool, ManagedPoolBuilder, Manager, ResizeError, TakeError,
};
use std::time::Duration;
use std::{future, io, pin::pin, thread};
use tokio::time::sleep;

impl managed::Manager for Server {
    type Type = Conn;
    type Error = io::Error;

    async fn create(&self) -> io::Result<Conn> {
        self.ready().await.open()
    }

    async fn recycle(&self, conn: &mut Conn, metrics: &Metrics) -> RecycleResult<io::Error> {
        assert!(metrics.recycled.is_none_or(|at| at >= metrics.created));
        assert_eq!(metrics.recycled.is_some(), metrics.recycle_count > 0);
        conn.recycles = metrics.recycle_count;
        Ok(self.ready().await.ping(conn)?)
    }

    fn detach(&self, conn: &mut Conn) {
        self.note(format!("detach {}", conn.id));
    }
}

fn builder(server: &Server) -> managed::PoolBuilder<Server> {
    managed::Pool::builder(server.clone()).runtime(deadpool::Runtime::Tokio1)
}

fn adapted(server: &Server) -> ManagedPoolBuilder<Deadpool<Server>> {
    ManagedPool::builder(Deadpool(server.clone()))
}

fn pools(n: usize) -> (managed::Pool<Server>, ManagedPool<Deadpool<Server>>) {
    let [a, b] = servers();
    (builder(&a).max_size(n).build().unwrap(), adapted(&b).max_size(n).try_build().unwrap())
}

#[tokio::test]
async fn defaults() {
    let [a, b] = servers();
    let (theirs, ours) = (builder(&a).build().unwrap(), adapted(&b).build());
    let cpus = thread::available_parallelism().unwrap().get();
    assert_eq!((theirs.status().max_size, ours.max_size()), (2 * cpus, Some(16)));
    assert_eq!((theirs.timeouts().wait, ours.maintain().await.unwrap()), (None, 0));

    (a.state().refusals, b.state().refusals) = (1, 1);
    assert!(matches!(theirs.get().await, Err(PoolError::Backend(_))));
    assert!(matches!(ours.take().await, Err(TakeError::Create(_))));

    drop([theirs.get().await, theirs.get().await]);
    drop([ours.take().await, ours.take().await]);
    assert_eq!((theirs.get().await.unwrap().id, ours.take().await.unwrap().id), (1, 2));
}

#[tokio::test]
async fn only_a_reused_object_is_checked_and_each_that_goes_is_detached() {
    let (theirs, ours) = pools(1);
    (theirs.get().await.unwrap().stale, ours.take().await.unwrap().stale) = (true, true);
    let (a, b) = (theirs.get().await.unwrap(), ours.take().await.unwrap());
    assert_eq!((Object::take(a).id, Managed::detach(b).id), (2, 2));
    assert_eq!([theirs.manager().log(), ours.manager().0.log()], ["ping 1, detach 1, detach 2"; 2]);
    assert_eq!((theirs.status().size, ours.stats().size), (0, 0));
}

#[tokio::test]
async fn recycle_gets_the_same_metrics() {
    let (theirs, ours) = pools(1);
    for recycles in [0, 0, 1, 2] {
        let (a, b) = (theirs.get().await.unwrap(), ours.take().await.unwrap());
        assert_eq!([a.recycles, b.recycles], [recycles; 2]);
    }
}

/// deadpool's three hooks, as a manager's own code.
struct Hooked(Deadpool<Server>);

impl Manager for Hooked {
    type Object = Conn;
    type Error = io::Error;

    async fn create(&self) -> io::Result<Conn> {
        self.0.create().await.inspect(|_| self.0.0.note("made"))
    }

    async fn check(&self, conn: &mut Conn) -> bool {
        self.0.0.note("before");
        self.0.check(conn).await.then(|| self.0.0.note("after")).is_some()
    }
}

#[tokio::test]
async fn hooks_move_into_the_manager_and_timeouts_stay() {
    let [a, b] = servers();
    let hook = |event| {
        let server = a.clone();
        Hook::sync_fn(move |_, _| {
            server.note(event);
            Ok(())
        })
    };
    let theirs = builder(&a).post_create(hook("made")).pre_recycle(hook("before"));
    let theirs = theirs.post_recycle(hook("after")).create_timeout(Some(BRIEF));
    let theirs = theirs.recycle_timeout(Some(BRIEF)).build().unwrap();
    let ours = ManagedPool::builder(Hooked(Deadpool(b.clone())));
    let ours = ours.create_timeout(BRIEF).check_timeout(BRIEF).build();
    for _ in 0..2 {
        assert!(theirs.get().await.is_ok() && ours.take().await.is_ok());
    }
    assert_eq!([a.log(), b.log()], ["made, before, ping 1, after"; 2]);

    (a.state().stalled, b.state().stalled) = (true, true);
    assert!(matches!(theirs.get().await, Err(PoolError::Timeout(TimeoutType::Create))));
    assert!(matches!(ours.take().await, Err(TakeError::TimedOut)));
    assert_eq!((theirs.status().size, ours.stats().size), (0, 0));
}

#[tokio::test]
async fn a_wait_timeout_bounds_only_the_wait() {
    for wait in [BRIEF, Duration::ZERO] {
        let [a, b] = servers();
        let theirs = builder(&a).max_size(1).wait_timeout(Some(wait)).build().unwrap();
        let ours = adapted(&b).max_size(1).build();
        let timer = || match wait {
            Duration::ZERO => future::ready(()).left_future(),
            _ => sleep(wait).right_future(),
        };
        let _held = (theirs.get().await.unwrap(), ours.take_until(timer()).await.unwrap());
        assert!(matches!(theirs.get().await, Err(PoolError::Timeout(TimeoutType::Wait))));
        assert!(matches!(ours.take_until(timer()).await, Err(TakeError::TimedOut)));
    }
}

#[tokio::test]
async fn resizing_and_retaining() {
    let (theirs, ours) = pools(3);
    drop([theirs.get().await, theirs.get().await, theirs.get().await]);
    drop([ours.take().await, ours.take().await, ours.take().await]);
    assert_eq!(theirs.retain(|conn, _| conn.id != 2).removed[0].id, 2);
    assert_eq!((ours.retain(|conn| conn.id != 2), ours.stats().destroyed), (1, 1));
    theirs.resize(1);
    ours.set_max_size(1).unwrap();
    assert_eq!((theirs.status().available, ours.stats().idle), (1, 1));

    theirs.resize(0);
    assert_eq!((theirs.status().max_size, ours.set_max_size(0)), (0, Err(ResizeError::Zero)));
    let server = Server::default();
    assert!(builder(&server).max_size(0).build().is_ok());
    assert!(adapted(&server).max_size(0).try_build().is_err());
}

#[tokio::test]
async fn a_take_in_create_or_check_counts_differently_and_fails_at_close() {
    for (in_check, their_counts) in [(false, (0, 1)), (true, (1, 0))] {
        let (theirs, ours) = pools(1);
        if in_check {
            drop((theirs.get().await, ours.take().await));
        }
        let stall =
            |on| (theirs.manager().state().stalled, ours.manager().0.state().stalled) = (on, on);
        stall(true);
        let (mut a, mut b) = (pin!(theirs.get()), pin!(ours.take()));
        assert!((&mut a).now_or_never().is_none() && (&mut b).now_or_never().is_none());
        assert_eq!((theirs.status().size, theirs.status().waiting), their_counts);
        assert_eq!((ours.stats().size, ours.stats().waiting), (1, usize::from(!in_check)));

        theirs.close();
        ours.close();
        assert!(matches!(b.await, Err(TakeError::Closed)));
        stall(false);
        assert!(a.await.is_ok());
        assert!(matches!(theirs.get().await, Err(PoolError::Closed)));
    }
}

#[tokio::test]
async fn only_deadpool_reuses_an_object_whose_holder_panicked() {
    let (theirs, ours) = pools(1);
    panic_holding((theirs.get().await.unwrap(), ours.take().await.unwrap()));
    assert_eq!((theirs.get().await.unwrap().id, ours.take().await.unwrap().id), (1, 2));
}
