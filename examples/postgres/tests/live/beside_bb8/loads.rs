//! Loads that go wrong in production, put through magpool and then bb8.

use super::either::{Driver, Pool};
use crate::server::{PATIENCE, SECOND, Server};
use magpool::{Bb8, ManagedPool};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::task::{JoinSet, block_in_place};
use tokio::time::sleep;

#[derive(Clone, Copy)]
struct Load {
    /// `None` leaves each pool its default.
    max_size: Option<u32>,
    user: &'static str,
    connect_delay: Duration,
    /// Each sends one query after another, for as long as the load `lasts`.
    clients: usize,
    query: &'static str,
    /// How long a client waits for a connection and an answer.
    patience: Duration,
    lasts: Duration,
    /// The server is down for the load's second second.
    has_outage: bool,
}

const USUAL: Load = Load {
    max_size: Some(10),
    user: "postgres",
    connect_delay: Duration::ZERO,
    clients: 32,
    query: "SELECT pg_sleep(0.02)",
    patience: PATIENCE,
    lasts: Duration::from_secs(2),
    has_outage: false,
};

#[derive(Debug, Default)]
struct Outcome {
    served: usize,
    failed: usize,
    dials: usize,
    /// The most that the server had at once.
    backends: usize,
}

impl Load {
    /// Gives bb8's outcome, magpool's, and magpool's own counts.
    async fn compare(self, server: &Server) -> (Outcome, Outcome, magpool::Stats) {
        let mut config = server.config();
        config.user(self.user).dbname("postgres");
        let dials = Arc::new(AtomicUsize::new(0));
        let driver = || Driver::new(config.clone(), &dials, self.connect_delay);
        let (mut theirs, mut ours) = (bb8::Pool::builder(), ManagedPool::builder(Bb8(driver())));
        if let Some(size) = self.max_size {
            (theirs, ours) = (theirs.max_size(size), ours.max_size(size as usize));
        }

        // magpool is first, since bb8's connects go on after their pool has been dropped.
        let pool = ours.build();
        let ours = self.apply(server, Pool::Ours(pool.clone()), &dials).await;
        let stats = pool.stats();
        drop(pool);
        let theirs = Pool::Theirs(theirs.build_unchecked(driver()));
        let theirs = self.apply(server, theirs, &dials).await;
        println!("    bb8: {theirs:?}\nmagpool: {ours:?}");
        (theirs, ours, stats)
    }

    async fn apply(self, server: &Server, pool: Pool, dials: &AtomicUsize) -> Outcome {
        server.end_all_sessions().await;
        let start = Instant::now();
        let client = move |pool: Pool| async move {
            let mut answers = Vec::new();
            while start.elapsed() < self.lasts {
                answers.push(pool.serves(self.query, self.patience).await);
            }
            answers
        };
        let mut clients: JoinSet<_> = (0..self.clients).map(|_| client(pool.clone())).collect();
        if self.has_outage {
            sleep(SECOND).await;
            block_in_place(|| server.pg_ctl(&["stop"]));
            sleep(SECOND).await;
            block_in_place(|| server.pg_ctl(&["start"]));
        }

        let (admin, mut outcome) = (server.admin().await, Outcome::default());
        while !clients.is_empty() {
            outcome.backends = outcome.backends.max(server.backends(&admin).await.len());
            sleep(SECOND / 100).await;
            while let Some(answers) = clients.try_join_next() {
                for is_served in answers.unwrap() {
                    *if is_served { &mut outcome.served } else { &mut outcome.failed } += 1;
                }
            }
        }
        Outcome { dials: dials.swap(0, Relaxed), ..outcome }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_clients_with_default_settings() {
    let server = Server::lock("defaults").await;
    let (theirs, ours, _) = Load { max_size: None, clients: 200, ..USUAL }.compare(&server).await;
    assert_eq!((theirs.failed, ours.failed), (0, 0));
    assert_eq!((theirs.backends, ours.backends, ours.dials), (10, 16, 16));
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_abandon_slow_queries() {
    let server = Server::lock("abandoned").await;
    let load = Load { query: "SELECT pg_sleep(60)", patience: SECOND / 10, ..USUAL };
    let (theirs, ours, _) = Load { lasts: 3 * SECOND, ..load }.compare(&server).await;
    assert!(theirs.backends >= 10);
    assert_eq!((ours.backends, ours.dials), (10, 10));

    // After `check_timeout`, the pool gives up on the ten, and opens ten more.
    let (_, ours, stats) = Load { lasts: 8 * SECOND, ..load }.compare(&server).await;
    assert_eq!((ours.backends, stats.check_failures), (20, 10));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connect_takes_longer_than_the_clients_wait() {
    let server = Server::lock("slow").await;
    let load = Load { connect_delay: SECOND * 6 / 5, patience: SECOND, lasts: 4 * SECOND, ..USUAL };
    let (theirs, ours, _) = Load { clients: 8, ..load }.compare(&server).await;
    // Each client's first query is lost, and no other.
    assert_eq!((theirs.failed, ours.failed), (8, 8));
    assert!(ours.served > 0 && ours.dials <= 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_server_refuses_a_tenth_connection() {
    let server = Server::lock("refused").await;
    let role = "CREATE ROLE limited LOGIN CONNECTION LIMIT 9";
    server.admin().await.batch_execute(role).await.unwrap();
    let (theirs, ours, stats) = Load { user: "limited", ..USUAL }.compare(&server).await;
    assert_eq!((theirs.failed, ours.failed, stats.created), (0, 0, 9));
    assert!((1..30).contains(&stats.create_failures), "{stats:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_of_one_second() {
    let server = Server::lock("outage").await;
    let load = Load { has_outage: true, lasts: 4 * SECOND, ..USUAL };
    let (theirs, ours, stats) = load.compare(&server).await;
    // The ten queries that were running are lost. There are ten connects at the start, ten that find the server
    // down, about eight probes, and ten more. The limits allow for a server that is slow to start.
    assert!(theirs.failed <= 12 && ours.failed <= 12 && ours.dials <= 44);
    assert!(stats.create_failures > 0 && stats.size == 10, "{stats:?}");
}
