//! Runs 200 queries at once over pooled PostgreSQL connections, with bb8's driver.
//!
//! In this folder: `cargo run -- "host=localhost user=postgres"`, or with a `postgresql://` URL.

use bb8_postgres::PostgresConnectionManager;
use magpool::{Bb8, ManagedPool};
use std::collections::HashSet;
use std::error::Error;
use tokio::task::JoinSet;
use tokio_postgres::NoTls;

type Pool = ManagedPool<Bb8<PostgresConnectionManager<NoTls>>>;
type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

const QUERIES: usize = 200;

/// Stands for a request's handler. Gives the id of the server process that ran its query.
async fn query(pool: Pool) -> Fallible<i32> {
    let client = pool.take().await?;
    Ok(client.query_one("SELECT pg_backend_pid(), pg_sleep(0.01)", &[]).await?.get(0))
}

#[tokio::main]
async fn main() -> Fallible<()> {
    let server = std::env::args().nth(1).ok_or("give a connection string: host=.. user=..")?;
    let driver = PostgresConnectionManager::new_from_stringlike(server, NoTls)?;
    let pool = ManagedPool::builder(Bb8(driver)).max_size(8).min_idle(2).build();
    // Of many takes at once, most would get `Unavailable` for a wrong password. This gets the server's own words.
    pool.maintain().await?;

    let mut queries: JoinSet<_> = (0..QUERIES).map(|_| query(pool.clone())).collect();
    let mut backends = HashSet::new();
    while let Some(backend) = queries.join_next().await {
        backends.insert(backend??);
    }
    println!("{QUERIES} queries ran on {} connections", backends.len());
    println!("{} waited, for {:.1?} in all", pool.stats().waits, pool.stats().wait_time);

    pool.close();
    pool.drained().await;
    Ok(())
}
