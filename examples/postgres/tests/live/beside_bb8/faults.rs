//! Faults of the server and the network, met by bb8 and magpool at the same time, each with its default settings.

use super::either::{Driver, Pool};
use super::proxy::Proxy;
use crate::server::{PATIENCE, SECOND, Server};
use magpool::{Bb8, ManagedPool};
use std::fmt::Debug;
use std::time::{Duration, Instant};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{sleep, sleep_until};

const NAMES: [&str; 2] = ["bb8", "magpool"];

/// A pool, and its own network.
struct Side {
    name: &'static str,
    pool: Pool,
    proxy: Proxy,
}

impl Side {
    async fn new(name: &'static str) -> Self {
        let proxy = Proxy::start().await;
        let driver = Driver::new(proxy.config(name), &Default::default(), Duration::ZERO);
        let pool = match name {
            "bb8" => Pool::Theirs(bb8::Pool::builder().build_unchecked(driver)),
            _ => Pool::Ours(ManagedPool::builder(Bb8(driver)).build()),
        };
        Self { name, pool, proxy }
    }

    /// Starts 32 clients, each of which sends the query again and again, and gives up on each after a second. One
    /// ends when it has an answer after `until`.
    fn clients(&self, query: &'static str, until: Instant) -> JoinSet<()> {
        let client = |pool: Pool| async move {
            while !(pool.serves(query, SECOND).await && Instant::now() >= until) {}
        };
        (0..32).map(|_| client(self.pool.clone())).collect()
    }

    /// How long a request takes, if it is served within that time.
    async fn time_a_request(&self, patience: Duration) -> Option<Duration> {
        let start = Instant::now();
        self.pool.serves("SELECT 1", patience).await.then(|| start.elapsed())
    }
}

/// Gives bb8's figure and magpool's.
async fn compare<R: Debug>(counted: &str, trial: impl AsyncFn(Side) -> R) -> (R, R) {
    let [theirs, ours] = NAMES.map(|name| async { trial(Side::new(name).await).await });
    let (theirs, ours) = tokio::join!(theirs, ours);
    println!("{counted}: bb8 {theirs:.2?}, magpool {ours:.2?}");
    (theirs, ours)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_is_locked_for_forty_seconds() {
    let server = Server::lock("locked").await;
    let locker = server.admin().await;
    locker.batch_execute("CREATE TABLE locked ()").await.unwrap();
    locker.batch_execute("BEGIN; LOCK TABLE locked").await.unwrap();
    let (theirs, ours) = compare("sessions", async |side| {
        let _clients = side.clients("SELECT FROM locked", Instant::now());
        sleep(40 * SECOND).await;
        // A session that waits for a lock does not end, so this counts all that there have been.
        let query = "SELECT FROM pg_stat_activity WHERE application_name = $1";
        server.admin().await.execute(query, &[&side.name]).await.unwrap()
    })
    .await;
    assert!(theirs >= 10 && (17..=34).contains(&ours));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_connect_hangs() {
    let _server = Server::lock("swallowed").await;
    let (_, ours) = compare("the next request", async |side| {
        side.proxy.silence(1);
        assert_eq!(side.time_a_request(SECOND / 2).await, None);
        side.time_a_request(5 * SECOND).await
    })
    .await;
    assert!(ours.is_some());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_network_is_dark_for_eight_seconds() {
    let _server = Server::lock("dark").await;
    let (_, ours) = compare("until service resumes", async |side| {
        let light_at = Instant::now() + 9 * SECOND;
        let mut clients = side.clients("SELECT pg_sleep(0.02)", light_at);
        sleep(SECOND).await;
        side.proxy.set_dark(true);
        sleep_until(light_at.into()).await;
        side.proxy.set_dark(false);
        let first = tokio::time::timeout(PATIENCE, clients.join_next()).await;
        first.ok().map(|_| light_at.elapsed())
    })
    .await;
    assert!(ours.is_some_and(|time| time <= 3 * SECOND));
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_idle_connections_have_gone_silent() {
    let _server = Server::lock("silent").await;
    let (_, ours) = compare("the first success", async |side| {
        let warm = |pool: Pool| async move { pool.serves("SELECT pg_sleep(1)", PATIENCE).await };
        let warmed = (0..10).map(|_| warm(side.pool.clone())).collect::<JoinSet<_>>().join_all();
        assert_eq!((warmed.await, side.proxy.accepted()), (vec![true; 10], 10));
        side.proxy.silence(10);
        side.time_a_request(10 * SECOND).await
    })
    .await;
    assert!(ours.is_some_and(|time| time <= 2 * SECOND));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_of_two_seconds_at_four_requests_a_second() {
    let server = Server::lock("restart").await;
    let sides = [Side::new(NAMES[0]).await, Side::new(NAMES[1]).await];
    let mut requests = [JoinSet::new(), JoinSet::new()];
    for number in 0..28 {
        // Between two requests, since no pool can save a query that is running.
        match number {
            8 => block_in_place(|| server.pg_ctl(&["stop"])),
            16 => block_in_place(|| server.pg_ctl(&["start"])),
            _ => {}
        }
        for (side, requests) in sides.iter().zip(&mut requests) {
            let pool = side.pool.clone();
            requests.spawn(async move { pool.serves("SELECT 1", PATIENCE).await });
        }
        sleep(SECOND / 4).await;
    }
    let [theirs, ours] = requests.map(|requests| async {
        requests.join_all().await.into_iter().filter(|is_served| !is_served).count()
    });
    let (theirs, ours) = tokio::join!(theirs, ours);
    println!("failed of 28: bb8 {theirs}, magpool {ours}");
    assert_eq!(ours, 0);
}
