use crate::server::{BRIEF, Conn, Server, panic_holding, servers};
use bb8::{Builder, CustomizeConnection, ErrorSink, ManageConnection, RunError};
use futures::future::{BoxFuture, FutureExt};
use magpool::{Bb8, ManagedPool, ManagedPoolBuilder, Manager, TakeError};
use std::io;
use std::time::Duration;
use tokio::time::{sleep, timeout};

impl ManageConnection for Server {
    type Connection = Conn;
    type Error = io::Error;

    async fn connect(&self) -> io::Result<Conn> {
        self.ready().await.open()
    }

    async fn is_valid(&self, conn: &mut Conn) -> io::Result<()> {
        self.ready().await.ping(conn)
    }

    fn has_broken(&self, conn: &mut Conn) -> bool {
        conn.broken
    }
}

impl ErrorSink<io::Error> for Server {
    fn sink(&self, error: io::Error) {
        self.note(error);
    }

    fn boxed_clone(&self) -> Box<dyn ErrorSink<io::Error>> {
        Box::new(self.clone())
    }
}

impl CustomizeConnection<Conn, io::Error> for Server {
    fn on_acquire<'a>(&'a self, conn: &'a mut Conn) -> BoxFuture<'a, io::Result<()>> {
        conn.id += 100;
        async { Ok(()) }.boxed()
    }
}

fn builder(server: &Server) -> ManagedPoolBuilder<Bb8<Server>> {
    ManagedPool::builder(Bb8(server.clone()))
}

/// Waits for a pool's own task.
async fn eventually(done: impl Fn() -> bool) {
    let wait = async {
        while !done() {
            sleep(BRIEF).await;
        }
    };
    timeout(Duration::from_secs(60), wait).await.expect("the task never did it");
}

#[tokio::test]
async fn defaults() {
    let [a, b] = servers();
    let (theirs, ours) = (Builder::new().build(a).await.unwrap(), builder(&b).build());
    let (config, minutes) = (theirs.config(), |n: u64| Some(Duration::from_secs(60 * n)));
    assert_eq!((config.max_size, config.min_idle), (10, None));
    assert_eq!((config.max_lifetime, config.idle_timeout), (minutes(30), minutes(10)));
    assert_eq!((config.connection_timeout.as_secs(), config.retry_connection), (30, true));
    assert_eq!(ours.max_size(), Some(16));

    drop([theirs.get().await, theirs.get().await]);
    drop([ours.take().await, ours.take().await]);
    assert_eq!((theirs.get_owned().await.unwrap().id, ours.take().await.unwrap().id), (1, 2));
}

#[tokio::test]
async fn only_bb8_retries_a_first_connect_and_checks_a_new_connection() {
    let [a, b] = servers();
    let theirs = Builder::new().error_sink(Box::new(a.clone())).build_unchecked(a.clone());
    let sink = b.clone();
    let ours = builder(&b).on_create_error(move |error| sink.note(error)).build();
    (a.state().refusals, b.state().refusals) = (1, 1);
    assert!(matches!(ours.take().await, Err(TakeError::Create(_))));
    (theirs.get().await.unwrap().stale, ours.take().await.unwrap().stale) = (true, true);
    assert_eq!([a.log(), b.log()], ["refused, ping 1", "could not create an object: refused"]);

    (theirs.get().await.unwrap().broken, ours.take().await.unwrap().broken) = (true, true);
    assert_eq!([a.log(), b.log()], ["ping 1, stale, ping 2", "ping 1"]);
    assert_eq!((theirs.state().connections, ours.stats().size), (0, 0));
}

/// Customizes in `create`, and has no `check`.
struct Custom(Server);

impl Manager for Custom {
    type Object = Conn;
    type Error = io::Error;

    async fn create(&self) -> io::Result<Conn> {
        let conn = self.0.connect().await?;
        Ok(Conn { id: conn.id + 100, ..conn })
    }
}

#[tokio::test]
async fn settings_move_into_the_manager() {
    let [a, b] = servers();
    let theirs = Builder::new().test_on_check_out(false).connection_customizer(Box::new(a.clone()));
    let (theirs, ours) = (theirs.build_unchecked(a), ManagedPool::builder(Custom(b)).build());
    (theirs.get().await.unwrap().stale, ours.take().await.unwrap().stale) = (true, true);
    assert_eq!((theirs.get().await.unwrap().id, ours.take().await.unwrap().id), (101, 101));

    let dedicated = [theirs.dedicated_connection().await, ours.manager().create().await];
    assert_eq!(dedicated.map(|conn| conn.unwrap().id), [102, 102]);
    assert_eq!((theirs.state().connections, ours.stats().size), (1, 1));
}

#[tokio::test]
async fn both_keep_min_idle_by_themselves_through_a_failure() {
    let [a, b] = servers();
    (a.state().refusals, b.state().refusals) = (1, 1);
    let (theirs, ours) =
        (Builder::new().min_idle(1).build_unchecked(a), builder(&b).min_idle(1).build());
    let is_filled = || (theirs.state().idle_connections, ours.stats().idle) == (1, 1);
    eventually(is_filled).await;
    let _held = (theirs.get().await.unwrap(), ours.take().await.unwrap());
    eventually(is_filled).await;
}

#[tokio::test]
async fn only_bb8_lends_a_connection_past_its_lifetime() {
    let [a, b] = servers();
    let theirs =
        Builder::new().min_idle(1).max_lifetime(BRIEF).reaper_rate(Duration::from_secs(3600));
    let ours = builder(&b).min_idle(1).max_lifetime(BRIEF).manual_sweep().build();
    let theirs = theirs.build(a).await.unwrap();
    assert_eq!((theirs.state().idle_connections, ours.maintain().await.unwrap()), (1, 1));
    sleep(2 * BRIEF).await;
    assert_eq!((theirs.get().await.unwrap().id, ours.take().await.unwrap().id), (1, 2));
    assert_eq!(theirs.state().statistics.connections_closed_max_lifetime, 1);
}

#[tokio::test]
async fn only_magpools_idle_timeout_spares_min_idle() {
    let [a, b] = servers();
    let theirs =
        Builder::new().min_idle(1).idle_timeout(BRIEF).reaper_rate(BRIEF).build_unchecked(a);
    eventually(|| theirs.state().statistics.connections_closed_idle_timeout > 0).await;

    let ours = builder(&b).min_idle(1).idle_timeout(BRIEF).build();
    drop([ours.take().await, ours.take().await]);
    eventually(|| ours.stats().idle == 1).await;
    sleep(300 * BRIEF).await;
    assert_eq!((ours.stats().idle, ours.stats().expired), (1, 1));
}

#[tokio::test]
async fn connection_timeout_and_wait_timeout_cover_the_wait_and_the_connect() {
    let [a, b] = servers();
    let theirs = Builder::new().max_size(1).min_idle(1).connection_timeout(BRIEF);
    let theirs = theirs.build(a.clone()).await.unwrap();
    let ours = builder(&b).max_size(1).wait_timeout(BRIEF).build();
    let mut held = (theirs.get().await.unwrap(), ours.take().await.unwrap());
    let both_time_out = async || {
        assert!(matches!(theirs.get().await, Err(RunError::TimedOut)));
        assert!(matches!(ours.take().await, Err(TakeError::TimedOut)));
    };
    both_time_out().await;

    (a.state().stalled, b.state().stalled, held.0.broken, held.1.broken) = (true, true, true, true);
    drop(held);
    both_time_out().await;
}

#[tokio::test]
async fn only_bb8_reuses_a_connection_whose_holder_panicked() {
    let [a, b] = servers();
    let (theirs, ours) = (Builder::new().build_unchecked(a), builder(&b).build());
    panic_holding((theirs.get().await.unwrap(), ours.take().await.unwrap()));
    assert_eq!((theirs.get().await.unwrap().id, ours.take().await.unwrap().id), (1, 2));
}
