//! bb8 and magpool behind one interface, with the same driver.

use bb8::ManageConnection;
use bb8_postgres::PostgresConnectionManager;
use magpool::{Bb8, ManagedPool};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, Config, Error, NoTls};

/// bb8-postgres, with a count of its connects, and a delay before each.
pub struct Driver {
    inner: PostgresConnectionManager<NoTls>,
    dials: Arc<AtomicUsize>,
    delay: Duration,
}

impl Driver {
    pub fn new(config: Config, dials: &Arc<AtomicUsize>, delay: Duration) -> Self {
        let inner = PostgresConnectionManager::new(config, NoTls);
        Self { inner, dials: Arc::clone(dials), delay }
    }
}

impl ManageConnection for Driver {
    type Connection = Client;
    type Error = Error;

    async fn connect(&self) -> Result<Client, Error> {
        self.dials.fetch_add(1, Relaxed);
        sleep(self.delay).await;
        self.inner.connect().await
    }

    async fn is_valid(&self, client: &mut Client) -> Result<(), Error> {
        self.inner.is_valid(client).await
    }

    fn has_broken(&self, client: &mut Client) -> bool {
        self.inner.has_broken(client)
    }
}

#[derive(Clone)]
pub enum Pool {
    Theirs(bb8::Pool<Driver>),
    Ours(ManagedPool<Bb8<Driver>>),
}

impl Pool {
    /// Says whether a client with this much patience gets a connection and an answer.
    pub async fn serves(&self, query: &str, patience: Duration) -> bool {
        timeout(patience, self.query(query)).await == Ok(Some(()))
    }

    async fn query(&self, query: &str) -> Option<()> {
        match self {
            Self::Theirs(pool) => pool.get().await.ok()?.batch_execute(query).await.ok(),
            Self::Ours(pool) => pool.take().await.ok()?.batch_execute(query).await.ok(),
        }
    }
}
