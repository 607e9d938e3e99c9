//! Runs 200 queries at once over 8 pooled PostgreSQL connections.
//!
//! In this folder: `cargo run -- "host=localhost user=postgres"`, or with a `postgresql://` URL.

mod manager;

use magpool::ManagedPool;
use manager::Postgres;
use std::collections::HashSet;
use std::error::Error;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

type Pool = ManagedPool<Postgres>;
type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

const QUERIES: usize = 200;
const PATIENCE: Duration = Duration::from_secs(10);

/// Stands for a request's handler. Gives the id of the server process that ran its query.
async fn query(pool: Pool) -> Fallible<i32> {
    // A take that has waited its longest still has half its time for a check or a connect.
    let connection = timeout(PATIENCE, pool.take_until(sleep(PATIENCE / 2))).await??;
    let row = connection.client.query_one("SELECT pg_backend_pid(), pg_sleep(0.01)", &[]).await?;
    Ok(row.get(0))
}

async fn keep_up(pool: Pool) {
    while !pool.is_closed() {
        // Otherwise connections that the server has ended would count towards `min_idle`.
        pool.retain(|connection| !connection.client.is_closed());
        match timeout(PATIENCE, pool.maintain()).await {
            Ok(Ok(_)) => {}
            Ok(Err(error)) => eprintln!("upkeep: {error}"),
            Err(error) => eprintln!("upkeep: {error}"),
        }
        sleep(Duration::from_secs(5)).await;
    }
}

#[tokio::main]
async fn main() -> Fallible<()> {
    let server = std::env::args().nth(1).ok_or("give a connection string: host=.. user=..")?;
    let pool = ManagedPool::builder(Postgres(server.parse()?))
        .max_size(8)
        .min_idle(2)
        .max_lifetime(Duration::from_secs(1800))
        .idle_timeout(Duration::from_secs(600))
        .try_build()?;
    // Reports a wrong address or password now, and not at the first request.
    timeout(PATIENCE, pool.maintain()).await??;
    let upkeep = tokio::spawn(keep_up(pool.clone()));

    let queries: JoinSet<_> = (0..QUERIES).map(|_| query(pool.clone())).collect();
    let backends: HashSet<_> = queries.join_all().await.into_iter().collect::<Fallible<_>>()?;
    println!("{QUERIES} queries ran on {} connections", backends.len());
    println!("{} waited, for {:.1?} in all", pool.stats().waits, pool.stats().wait_time);

    upkeep.abort();
    pool.close();
    Ok(timeout(PATIENCE, pool.drained()).await?)
}
