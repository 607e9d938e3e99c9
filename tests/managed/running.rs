//! What a pool does with no take: in `run`, and on the upkeep thread.

use crate::common::{SECOND, pending, poll, ready, wait_until};
use crate::script::Answer::{self, Fail, Panic, Pass};
use crate::script::{BRIEF, Pool, Refused, Script, drive};
use futures::executor::block_on;
use magpool::TakeError;
use std::thread::{self, JoinHandle};
use std::time::Duration;

fn spawn_run(pool: &Pool) -> JoinHandle<()> {
    let run = pool.run();
    thread::spawn(|| block_on(run))
}

fn reply(script: &Script, id: usize, answer: Answer) {
    wait_until(|| script.reply(id, answer));
}

#[test]
fn run_keeps_min_idle_through_failures_panics_and_takes() {
    let script = Script::default();
    let pool = script.builder().min_idle(2).build();
    let run = spawn_run(&pool);
    wait_until(|| script.open() == [0, 1]);
    [Fail, Panic, Pass, Pass].into_iter().enumerate().for_each(|(id, it)| reply(&script, id, it));
    wait_until(|| pool.stats().idle == 2);

    let _held = script.hold(&pool, 1);
    reply(&script, 4, Pass);
    wait_until(|| pool.stats().idle == 2);
    assert_eq!((pool.stats().size, script.census.created()), (3, 5));
    pool.close();
    run.join().unwrap();
}

#[test]
fn run_finishes_the_calls_that_takes_have_left() {
    let script = Script::default();
    let pool = script.pool(4);
    let run = spawn_run(&pool);
    drop(script.hold(&pool, 2));
    drop([(); 3].map(|()| pending(pool.take())));
    [Fail, Pass, Pass].into_iter().enumerate().for_each(|(id, it)| reply(&script, id, it));
    wait_until(|| (pool.stats().idle, pool.stats().size) == (2, 2));
    drop(pool);
    run.join().unwrap();
    assert_eq!(script.census.alive(), 0, "run must not keep the pool open");
}

#[test]
fn calls_that_hang_with_no_take_are_ended_at_their_limits() {
    for has_run in [false, true] {
        let script = Script::default();
        let pool = script.builder().create_timeout(BRIEF).check_timeout(BRIEF);
        let pool = pool.idle_timeout(Duration::MAX).build();
        let _run = has_run.then(|| spawn_run(&pool));
        drop(script.hold(&pool, 1));
        drop([(); 2].map(|()| pending(pool.take())));
        wait_until(|| pool.stats().size == 0);
        assert_eq!((pool.stats().create_failures, pool.stats().check_failures), (1, 1));
        assert_eq!(script.census.alive(), 0);
    }
}

#[test]
fn a_call_that_only_lacked_a_poll_is_no_failure_when_its_limit_ends_it() {
    let script = Script::default();
    let pool = script.builder().create_timeout(SECOND).build();
    drop(pending(pool.take()));
    script.pass([0]);
    wait_until(|| pool.stats().size == 0);
    assert_eq!((script.census.alive(), pool.stats().create_failures), (0, 0));
}

#[test]
fn expiry_does_not_wait_for_a_run_that_no_one_polls() {
    let script = Script::default();
    let pool = script.builder().idle_timeout(BRIEF).build();
    let _run = pending(pool.run());
    drop(script.hold(&pool, 1));
    wait_until(|| pool.stats().expired == 1);
}

#[test]
fn with_manual_sweep_objects_expire_in_the_users_run() {
    let script = Script::default();
    let pool = script.builder().idle_timeout(BRIEF).manual_sweep().build();
    drop(script.hold(&pool, 1));
    let _run = spawn_run(&pool);
    wait_until(|| pool.stats().expired == 1);
}

#[test]
fn maintain_gets_an_error_of_its_own_although_run_is_connecting_too() {
    let script = Script::default();
    let pool = script.builder().max_size(2).min_idle(2).build();
    let mut run = pending(pool.run());
    let maintain = pending(pool.maintain());
    assert_eq!(script.open(), [0, 1], "they share the work");
    (0..2).for_each(|id| reply(&script, id, Fail));
    for _ in 0..3 {
        assert!(poll(&mut run).is_pending());
        thread::sleep(BRIEF);
    }
    script.prepare(&[Fail]);
    assert_eq!(drive(maintain), Err(TakeError::Create(Refused)));
}

#[test]
fn run_ends_at_a_close_and_so_do_its_connects() {
    let script = Script::default();
    let pool = script.builder().min_idle(3).build();
    let mut run = pending(pool.run());
    assert_eq!(script.open().len(), 3);
    pool.close();
    script.audit(&pool);
    ready(&mut run);
}

#[cfg(feature = "tokio")]
mod on_tokio {
    use super::*;
    use magpool::{ManagedPool, Manager};
    use std::convert::Infallible;
    use std::sync::mpsc;
    use tokio::runtime::{Builder, Handle, Runtime};

    fn runtime() -> Runtime {
        Builder::new_multi_thread().worker_threads(1).build().unwrap()
    }

    #[test]
    fn a_pool_that_is_built_or_first_used_in_a_runtime_runs_itself() {
        for is_built_there in [true, false] {
            let (script, runtime) = (Script::default(), runtime());
            let early = is_built_there.then(|| runtime.enter());
            let pool = script.builder().min_idle(2).build();
            let late = runtime.enter();
            let held = script.hold(&pool, usize::from(!is_built_there));
            drop((late, early));
            (held.len()..held.len() + 2).for_each(|id| reply(&script, id, Pass));
            wait_until(|| pool.stats().idle == 2);
            assert_eq!(runtime.metrics().num_alive_tasks(), 1);
            drop(pool);
            wait_until(|| runtime.metrics().num_alive_tasks() == 0);
        }
    }

    #[test]
    fn a_run_that_has_died_with_its_runtime_is_spawned_again_even_by_a_warm_take() {
        let (script, first) = (Script::default(), runtime());
        let pool = first.block_on(async { script.builder().min_idle(1).build() });
        reply(&script, 0, Pass);
        wait_until(|| pool.stats().idle == 1);
        drop(script.hold(&pool, 1));
        drop(first);

        let second = runtime();
        let _inside = second.enter();
        let _held = script.hold(&pool, 1);
        assert_eq!(second.metrics().num_alive_tasks(), 1);
        wait_until(|| script.open().len() == 1);
    }

    /// Its objects say whether they were dropped in a runtime's context.
    struct Witnesses(mpsc::Sender<bool>);

    impl Manager for Witnesses {
        type Object = ();
        type Error = Infallible;

        async fn create(&self) -> Result<(), Infallible> {
            Ok(())
        }

        fn on_remove(&self, (): &mut ()) {
            self.0.send(Handle::try_current().is_ok()).unwrap();
        }
    }

    #[test]
    fn objects_expire_in_the_context_of_a_runtime_that_rests_or_has_gone() {
        for has_gone in [false, true] {
            let (send, had_context) = mpsc::channel();
            let pool = ManagedPool::builder(Witnesses(send)).idle_timeout(BRIEF).build();
            let resting = Builder::new_current_thread().build().unwrap();
            drop(resting.block_on(pool.take()));
            let _resting = Some(resting).filter(|_| !has_gone);
            assert_eq!(had_context.recv_timeout(60 * SECOND), Ok(true));
        }
    }

    #[test]
    fn manual_sweep_spawns_nothing() {
        let (script, runtime) = (Script::default(), runtime());
        let _inside = runtime.enter();
        let pool = script.builder().min_idle(2).manual_sweep().build();
        let _held = script.hold(&pool, 1);
        assert_eq!(runtime.metrics().num_alive_tasks(), 0);
    }
}
