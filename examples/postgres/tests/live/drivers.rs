//! Drivers that were written for deadpool, bb8 and r2d2, unchanged.

use crate::server::{Backends, Server, folder};
use bb8_redis::{RedisConnectionManager, redis};
use magpool::{Bb8, Deadpool, Managed, ManagedPool, Pool, TakeError};
use r2d2_sqlite::SqliteConnectionManager;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio_postgres::NoTls;

#[tokio::test]
async fn deadpool_postgres_keeps_its_statement_caches_and_drops_dead_connections() {
    let server = Server::lock("deadpool").await;
    let driver = deadpool_postgres::Manager::new(server.config(), NoTls);
    let pool = ManagedPool::builder(Deadpool(driver)).max_size(2).build();
    let (kept, detached) = (pool.take().await.unwrap(), pool.take().await.unwrap());
    for client in [&kept, &detached] {
        client.prepare_cached("SELECT 1").await.unwrap();
    }

    // The driver forgets a connection only if the pool calls its `detach`.
    let detached = Managed::detach(detached);
    pool.manager().0.statement_caches.clear();
    assert_eq!((kept.statement_cache.size(), detached.statement_cache.size()), (0, 1));

    server.end_all_sessions().await;
    while !kept.is_closed() {
        tokio::task::yield_now().await;
    }
    drop(kept);
    let mut client = pool.take().await.unwrap();
    client.transaction().await.unwrap().commit().await.unwrap();
    assert_eq!((pool.stats().created, pool.stats().check_failures), (3, 1));
    drop((client, pool));
    server.wait_for_backends(Backends::is_empty).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn bb8_redis_loses_no_command_and_outlives_its_connections() {
    let driver = RedisConnectionManager::new(format!("redis+unix://{}/redis", folder())).unwrap();
    let pool = ManagedPool::builder(Bb8(driver)).max_size(4).build();
    let count = async |pool: ManagedPool<Bb8<RedisConnectionManager>>| -> usize {
        let mut connection = pool.take().await.unwrap();
        redis::cmd("INCR").arg("visits").query_async(&mut *connection).await.unwrap()
    };
    (0..500).map(|_| count(pool.clone())).collect::<JoinSet<_>>().join_all().await;
    let opened = pool.stats().size;
    assert!(opened <= 4 && pool.stats().destroyed == 0, "{pool:?}");

    let mut killer = Managed::detach(pool.take().await.unwrap());
    let kill = redis::cmd("CLIENT").arg(&["KILL", "TYPE", "normal"]).clone();
    assert!(kill.query_async::<usize>(&mut killer).await.unwrap() > 0);
    assert_eq!(count(pool.clone()).await, 501);
    assert!(pool.stats().check_failures > 0, "{pool:?}");
}

#[test]
fn r2d2_sqlite_serves_more_threads_than_it_has_connections() {
    let driver = SqliteConnectionManager::file(format!("{}/sqlite", folder()));
    let driver = driver.with_init(|it| it.busy_timeout(Duration::from_secs(60)));
    let pool = Pool::r2d2_builder(driver).max_size(3).try_build().unwrap();
    let take = || pool.take_timeout(Duration::from_secs(60)).unwrap();
    take().execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE visits (n)").unwrap();
    std::thread::scope(|scope| {
        for n in 0..32 {
            scope.spawn(move || take().execute("INSERT INTO visits VALUES (?)", [n]).unwrap());
        }
    });
    assert_eq!(take().query_row("SELECT sum(n) FROM visits", [], |row| row.get(0)), Ok(496));
    assert!(pool.stats().created <= 3);

    let absent = SqliteConnectionManager::file(format!("{}/absent/sqlite", folder()));
    let pool = Pool::r2d2_builder(absent).try_build().unwrap();
    assert!(matches!(pool.try_take(), Err(TakeError::Create(_))));
}
