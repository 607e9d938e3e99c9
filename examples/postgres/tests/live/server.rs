//! The throwaway PostgreSQL server that `.ci/postgres` starts.

use bb8_postgres::PostgresConnectionManager;
use magpool::{Bb8, ManagedPool, ManagedPoolBuilder};
use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, MutexGuard};
use tokio_postgres::{Client, Config, NoTls};

pub type Postgres = Bb8<PostgresConnectionManager<NoTls>>;
pub type Backends = BTreeSet<i32>;

pub const SECOND: Duration = Duration::from_secs(1);
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Where the servers have their sockets.
pub fn folder() -> String {
    std::env::var("MAGPOOL_POSTGRES").expect("run these tests with .ci/postgres")
}

/// One test at a time has it, since some restart it.
pub struct Server {
    /// The `application_name` of this test's pool.
    name: &'static str,
    _turn: MutexGuard<'static, ()>,
}

impl Server {
    pub async fn lock(name: &'static str) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let server = Self { name, _turn: TURN.lock().await };
        server.end_all_sessions().await;
        server
    }

    /// Leftovers would count against the server's limit of 100.
    pub async fn end_all_sessions(&self) {
        let query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
            WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
        let admin = self.admin().await;
        while admin.execute(query, &[]).await.unwrap() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn address(&self, name: &str) -> String {
        format!("host='{}' user=postgres application_name={name}", folder())
    }

    pub fn config(&self) -> Config {
        self.address(self.name).parse().unwrap()
    }

    pub fn builder(&self) -> ManagedPoolBuilder<Postgres> {
        ManagedPool::builder(Bb8(PostgresConnectionManager::new(self.config(), NoTls)))
    }

    pub fn pg_ctl(&self, arguments: &[&str]) {
        let status = Command::new(format!("{}/pg_ctl", folder())).args(arguments).status();
        assert!(status.unwrap().success(), "pg_ctl {arguments:?} failed");
    }

    /// A connection from outside the pool.
    pub async fn admin(&self) -> Client {
        let (client, socket) =
            tokio_postgres::connect(&self.address("admin"), NoTls).await.unwrap();
        tokio::spawn(socket);
        client
    }

    /// The server's processes for the pool's connections.
    pub async fn backends(&self, admin: &Client) -> Backends {
        let query = "SELECT pid FROM pg_stat_activity WHERE application_name = $1";
        admin.query(query, &[&self.name]).await.unwrap().iter().map(|row| row.get(0)).collect()
    }

    /// A backend ends a moment after its socket has closed.
    pub async fn wait_for_backends(&self, wanted: impl Fn(&Backends) -> bool) -> Backends {
        let (admin, start) = (self.admin().await, Instant::now());
        loop {
            let backends = self.backends(&admin).await;
            if wanted(&backends) {
                return backends;
            }
            assert!(start.elapsed() < PATIENCE, "the backends are still {backends:?}");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

/// Stops one of the server's backends until it drops. The socket stays open, and nothing answers.
pub struct Frozen(i32);

impl Frozen {
    pub fn new(backend: i32) -> Self {
        signal("STOP", backend);
        Self(backend)
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        signal("CONT", self.0);
    }
}

fn signal(name: &str, process: i32) {
    let status = Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status();
    assert!(status.unwrap().success());
}
