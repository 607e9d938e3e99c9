//! The example's manager, against a real server. `.ci/postgres` runs these.

#[path = "../../src/manager.rs"]
mod manager;
mod server;

use magpool::{Managed, ManagedPool, TakeError};
use manager::Postgres;
use server::{Backends, Frozen, PATIENCE, Server};
use std::process::Command;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

type Pool = ManagedPool<Postgres>;

async fn take(pool: &Pool) -> Managed<Postgres> {
    timeout(PATIENCE, pool.take()).await.unwrap().unwrap()
}

async fn backend_of(connection: &Managed<Postgres>) -> i32 {
    connection.client.query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0)
}

/// Holds so many connections at once, and runs a query on each.
async fn use_all(pool: &Pool, count: usize) -> Backends {
    let (mut held, mut backends) = (Vec::new(), Backends::new());
    for _ in 0..count {
        let connection = take(pool).await;
        backends.insert(backend_of(&connection).await);
        held.push(connection);
    }
    backends
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_tasks_never_have_more_than_eight_backends() {
    let server = Server::lock("crowd").await;
    let (pool, admin) = (server.builder().max_size(8).build(), server.admin().await);
    let task = |pool: Pool| async move {
        for _ in 0..5 {
            take(&pool).await.client.batch_execute("SELECT pg_sleep(0.005)").await.unwrap();
        }
    };
    let mut tasks: JoinSet<_> = (0..200).map(|_| task(pool.clone())).collect();

    let mut seen = Backends::new();
    while !tasks.is_empty() {
        seen.extend(server.backends(&admin).await);
        tasks.try_join_next().transpose().unwrap();
    }
    assert_eq!((seen.len(), pool.stats().created), (8, 8));
}

#[tokio::test]
async fn takes_work_after_the_idle_backends_are_terminated() {
    let server = Server::lock("terminated").await;
    let (pool, admin) = (server.builder().max_size(8).build(), server.admin().await);
    let old = use_all(&pool, 8).await;
    for backend in &old {
        admin.execute("SELECT pg_terminate_backend($1)", &[backend]).await.unwrap();
    }
    server.wait_for_backends(Backends::is_empty).await;
    assert!(use_all(&pool, 8).await.is_disjoint(&old));
    assert_eq!(pool.stats().destroyed, 8);
}

#[tokio::test]
async fn takes_work_after_a_restart() {
    let server = Server::lock("restarted").await;
    let pool = server.builder().max_size(8).build();
    let old = use_all(&pool, 8).await;
    // This blocks the runtime, so only a check's round trip can tell that the sockets are dead.
    server.pg_ctl(&["restart"]);
    assert!(use_all(&pool, 8).await.is_disjoint(&old));
    assert_eq!(pool.stats().destroyed, 8);
}

#[tokio::test]
async fn takes_fail_while_the_server_is_down_and_lose_no_place() {
    let server = Server::lock("down").await;
    let pool = server.builder().max_size(2).build();
    let (held, _) = (take(&pool).await, take(&pool).await);
    server.pg_ctl(&["stop"]);
    let takes = (0..20).map(|_| pool.clone()).map(|pool| async move { pool.take().await.err() });
    let errors = timeout(PATIENCE, takes.collect::<JoinSet<_>>().join_all()).await;
    server.pg_ctl(&["start"]);

    assert!(errors.unwrap().iter().all(|error| matches!(error, Some(TakeError::Create(_)))));
    assert!(held.client.batch_execute("SELECT 1").await.is_err());
    drop(held);
    assert_eq!(pool.stats().size, 0);
    assert_eq!(use_all(&pool, 2).await.len(), 2);
}

#[tokio::test]
async fn a_connection_that_hangs_costs_one_take() {
    let server = Server::lock("hung").await;
    let pool = server.builder().max_size(1).build();
    let hung = backend_of(&take(&pool).await).await;
    let _frozen = Frozen::new(hung);

    assert!(timeout(Duration::from_millis(200), pool.take()).await.is_err());
    for _ in 0..19 {
        assert_ne!(backend_of(&take(&pool).await).await, hung);
    }
    assert_eq!((pool.stats().created, pool.stats().destroyed), (2, 1));
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 1);
}

#[tokio::test]
async fn max_lifetime_turns_connections_over_and_maintain_keeps_min_idle() {
    let (server, lifetime) = (Server::lock("ageing").await, Duration::from_millis(300));
    let pool = server.builder().max_size(8).min_idle(3).max_lifetime(lifetime).build();
    assert_eq!(pool.maintain().await.unwrap(), 3);
    let first = server.wait_for_backends(|now| now.len() == 3).await;

    sleep(lifetime).await;
    assert_eq!((pool.maintain().await.unwrap(), pool.stats().idle), (3, 3));
    let second = server.wait_for_backends(|now| now.len() == 3 && now.is_disjoint(&first)).await;

    sleep(lifetime).await;
    assert!(use_all(&pool, 1).await.is_disjoint(&second));
    server.wait_for_backends(|now| now.len() == 1).await;
}

#[tokio::test]
async fn idle_timeout_ends_the_backends_of_a_burst() {
    let (server, period) = (Server::lock("burst").await, Duration::from_millis(50));
    let pool = server.builder().min_idle(2).idle_timeout(period).build();
    let burst = use_all(&pool, 20).await;
    for _ in 0..3 {
        assert_eq!(pool.maintain().await.unwrap(), 0);
        sleep(period).await;
    }
    assert!(server.wait_for_backends(|now| now.len() == 2).await.is_subset(&burst));
}

#[tokio::test]
async fn close_and_drained_leave_no_backend() {
    let server = Server::lock("closed").await;
    let pool = server.builder().max_size(8).build();
    use_all(&pool, 8).await;
    let held = take(&pool).await;

    pool.close();
    assert!(matches!(pool.take().await, Err(TakeError::Closed)));
    let last = Backends::from([backend_of(&held).await]);
    server.wait_for_backends(|now| *now == last).await;
    assert!(timeout(Duration::from_millis(20), pool.drained()).await.is_err());

    drop(held);
    timeout(PATIENCE, pool.drained()).await.unwrap();
    server.wait_for_backends(Backends::is_empty).await;
}

#[tokio::test]
async fn the_program_runs_and_names_a_wrong_user() {
    let server = Server::lock("program").await;
    let program = env!("CARGO_BIN_EXE_magpool-postgres-example");
    let run = |address: String| Command::new(program).arg(address).output().unwrap();

    let output = run(server.address("program"));
    assert!(output.status.success(), "{output:?}");
    assert!(output.stdout.starts_with(b"200 queries ran on 8 connections"), "{output:?}");

    let output = run(server.address("program") + " user=stranger");
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("stranger"), "{output:?}");
}
