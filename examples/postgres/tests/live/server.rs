//! The throwaway server that `.ci/postgres` starts.

use crate::manager::Postgres;
use magpool::{ManagedPool, ManagedPoolBuilder};
use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, MutexGuard};
use tokio_postgres::{Client, NoTls};

pub type Backends = BTreeSet<i32>;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// One test at a time has it, since some restart it.
pub struct Server {
    folder: String,
    /// The `application_name` of this test's pool.
    name: &'static str,
    _turn: MutexGuard<'static, ()>,
}

impl Server {
    pub async fn lock(name: &'static str) -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let folder = std::env::var("MAGPOOL_POSTGRES").expect("run these tests with .ci/postgres");
        Self { folder, name, _turn: TURN.lock().await }
    }

    pub fn address(&self, name: &str) -> String {
        format!("host='{}' user=postgres application_name={name}", self.folder)
    }

    pub fn builder(&self) -> ManagedPoolBuilder<Postgres> {
        ManagedPool::builder(Postgres(self.address(self.name).parse().unwrap()))
    }

    pub fn pg_ctl(&self, arguments: &[&str]) {
        let status = Command::new(format!("{}/pg_ctl", self.folder)).args(arguments).status();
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
