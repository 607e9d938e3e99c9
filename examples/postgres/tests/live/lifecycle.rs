//! The example's pool, from its first connect to its close.

use crate::server::{Backends, Frozen, PATIENCE, Postgres, Server};
use magpool::{Managed, ManagedPool, TakeError};
use std::process::Command;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

type Pool = ManagedPool<Postgres>;

async fn take(pool: &Pool) -> Managed<Postgres> {
    timeout(PATIENCE, pool.take()).await.unwrap().unwrap()
}

async fn backend_of(connection: &Managed<Postgres>) -> i32 {
    connection.query_one("SELECT pg_backend_pid()", &[]).await.unwrap().get(0)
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
            take(&pool).await.batch_execute("SELECT pg_sleep(0.005)").await.unwrap();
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
    let pool = server.builder().max_size(2).wait_timeout(Duration::from_secs(2)).build();
    let (held, _) = (take(&pool).await, take(&pool).await);
    server.pg_ctl(&["stop"]);
    let is_dead = held.batch_execute("SELECT 1").await.is_err();
    drop(held);
    let takes = (0..20).map(|_| pool.clone()).map(|pool| async move { pool.take().await.err() });
    let errors = takes.collect::<JoinSet<_>>().join_all().await;
    server.pg_ctl(&["start"]);

    assert!(is_dead && errors.iter().all(Option::is_some));
    assert!(errors.iter().any(|error| matches!(error, Some(TakeError::Create(_)))));
    assert_eq!(use_all(&pool, 2).await.len(), 2);
    assert_eq!((pool.stats().size, pool.stats().destroyed), (2, 2));
}

#[tokio::test]
async fn a_connection_that_hangs_is_replaced_and_fails_no_take() {
    let server = Server::lock("hung").await;
    let pool = server.builder().max_size(1).check_timeout(Duration::from_secs(1)).build();
    let hung = backend_of(&take(&pool).await).await;
    let frozen = Frozen::new(hung);

    for _ in 0..20 {
        assert_ne!(backend_of(&take(&pool).await).await, hung);
    }
    assert_eq!((pool.stats().created, pool.stats().check_failures), (2, 1));
    drop(frozen);
    server.wait_for_backends(|now| !now.contains(&hung)).await;
}

#[tokio::test]
async fn the_pool_keeps_min_idle_by_itself_as_lifetimes_end() {
    let (server, lifetime) = (Server::lock("ageing").await, Duration::from_secs(1));
    let pool = server.builder().min_idle(3).max_lifetime(lifetime).build();
    let first = server.wait_for_backends(|now| now.len() == 3).await;
    server.wait_for_backends(|now| now.len() == 3 && now.is_disjoint(&first)).await;
    assert!(pool.stats().expired >= 3);

    drop(pool);
    server.wait_for_backends(Backends::is_empty).await;
}

#[tokio::test]
async fn idle_timeout_ends_the_backends_of_a_burst() {
    let (server, period) = (Server::lock("burst").await, Duration::from_millis(50));
    let pool = server.builder().min_idle(2).idle_timeout(period).build();
    use_all(&pool, 16).await;
    let kept = server.wait_for_backends(|now| now.len() == 2).await;
    sleep(6 * period).await;
    assert_eq!(server.backends(&server.admin().await).await, kept);
}

#[tokio::test]
async fn retire_all_replaces_idle_connections_at_once_and_others_at_their_return() {
    let server = Server::lock("retired").await;
    let pool = server.builder().build();
    let old = use_all(&pool, 4).await;
    let held = take(&pool).await;
    pool.retire_all();
    let last = Backends::from([backend_of(&held).await]);
    server.wait_for_backends(|now| *now == last).await;
    drop(held);
    assert!(use_all(&pool, 4).await.is_disjoint(&old));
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
async fn the_program_runs_and_names_a_wrong_password_at_once() {
    let server = Server::lock("program").await;
    let role = "CREATE ROLE guarded LOGIN PASSWORD 'right'";
    server.admin().await.batch_execute(role).await.unwrap();
    let run = |password: &str| {
        let login = format!(" dbname=postgres user=guarded password={password}");
        let mut program = Command::new(env!("CARGO_BIN_EXE_magpool-postgres-example"));
        program.arg(server.address("program") + &login).output().unwrap()
    };

    let output = run("right");
    assert!(output.status.success(), "{output:?}");
    assert!(output.stdout.starts_with(b"200 queries ran on 8 connections"), "{output:?}");

    let (start, output) = (Instant::now(), run("wrong"));
    assert!(!output.status.success() && start.elapsed() < Duration::from_secs(15));
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("password authentication failed"), "{message}");
}
