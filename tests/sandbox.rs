//! Pools in a sandbox that forbids `membarrier`, or threads. Each test gets a process, which remembers a refusal.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod common;

use common::*;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};
use libc::{ENOSYS, EPERM, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS};
use magpool::TakeError;
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{env, thread};

/// The last is a sandbox that makes no call, and says that it has.
const ANSWERS: [u32; 3] =
    [SECCOMP_RET_ERRNO | EPERM as u32, SECCOMP_RET_ERRNO | ENOSYS as u32, SECCOMP_RET_ERRNO];

/// Whether a warm magazine is private, and so beyond a thread that is denied the call.
const IS_PRIVATE: bool = cfg!(feature = "membarrier");

/// From now on, this is how the call ends if this thread or one that it starts makes it.
fn sandbox(answer: u32) {
    forbid(libc::SYS_membarrier, answer);
}

fn forbid_threads(answer: u32) {
    [libc::SYS_clone, libc::SYS_clone3].into_iter().for_each(|call| forbid(call, answer));
}

fn forbid(call: libc::c_long, answer: u32) {
    let step = |code: u32, k, skip| sock_filter { code: code as u16, jt: 0, jf: skip, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, call as u32, 1),
        step(BPF_RET, answer, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, none) = (libc::c_ulong::from(libc::SECCOMP_MODE_FILTER), 0_u64);
    // SAFETY: the first call takes integers, and the second copies `program`, which is valid.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, none, none, none), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }
}

/// Runs the calling test in a new process for each answer.
fn for_each_answer(answers: &[u32], test: impl FnOnce(u32)) {
    if let Ok(answer) = env::var("MAGPOOL_SANDBOX") {
        return test(answer.parse().unwrap());
    }
    for answer in answers {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap()]);
        let output = child.env("MAGPOOL_SANDBOX", answer.to_string()).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains(" 1 passed"), "{answer:x}: {output:?}");
    }
}

/// Runs `warm` on another thread, and `then` on this one in a sandbox. `then` can have the other thread
/// run `again`, and goes on once it has.
fn beside_owner<R>(
    answer: u32,
    (warm, again): (impl FnOnce() + Send, impl Fn() + Send),
    then: impl FnOnce(&dyn Fn()) -> R,
) -> R {
    thread::scope(|scope| {
        let ((ask, asked), (done, is_done)) = (mpsc::channel(), mpsc::channel());
        let owner = scope.spawn(move || {
            warm();
            done.send(()).unwrap();
            for () in asked {
                again();
                done.send(()).unwrap();
            }
        });
        is_done.recv().unwrap();
        sandbox(answer);
        let result = then(&|| (ask.send(()).unwrap(), is_done.recv().unwrap()).1);
        drop(ask);
        owner.join().unwrap();
        result
    })
}

#[test]
fn in_a_sandbox_that_kills_pools_that_were_told_never_make_the_call() {
    for_each_answer(&[SECCOMP_RET_KILL_PROCESS], |answer| {
        assert!(magpool::avoid_membarrier());
        sandbox(answer);
        let pool = Census::default().builder().build();
        with_parked_thread(|| warm(&pool), || assert_eq!(pool.trim(0), 1));

        #[cfg(feature = "keyed")]
        {
            let keyed = magpool::KeyedPool::<usize, ()>::new(|()| ());
            (0..500).for_each(|key| drop(keyed.take_with(&key, || ())));
            assert_eq!(keyed.trim(0), 500);
        }
        assert!(magpool::avoid_membarrier());
    });
}

#[test]
fn in_a_sandbox_from_the_start_every_magazine_is_in_reach() {
    for_each_answer(&ANSWERS, |answer| {
        sandbox(answer);
        let pool = Census::default().builder().build();
        with_parked_thread(|| warm(&pool), || assert_eq!(pool.trim(0), 1));
    });
}

#[test]
fn in_a_sandbox_a_trim_reaches_a_private_magazine_after_its_next_use_and_ever_after() {
    for_each_answer(&ANSWERS, |answer| {
        let pool = Census::default().builder().build();
        beside_owner(answer, (|| warm(&pool), || warm(&pool)), |use_again| {
            assert_eq!(pool.trim(0), usize::from(!IS_PRIVATE));
            for _ in 0..3 {
                use_again();
                assert_eq!((pool.trim(0), pool.stats().size), (1, 0));
            }
        });
    });
}

#[test]
fn in_a_sandbox_the_owners_next_take_serves_a_waiter_first() {
    for_each_answer(&ANSWERS[..usize::from(IS_PRIVATE)], |answer| {
        let pool = Census::default().builder().max_size(1).build();
        let again = || assert_eq!(pool.try_take().unwrap_err(), TakeError::Exhausted);
        beside_owner(answer, (|| warm(&pool), again), |use_again| {
            let mut waiter = pending(pool.take_async());
            use_again();
            assert_eq!(ready(&mut waiter).unwrap().id, 0);
        });
    });
}

#[test]
fn in_a_sandbox_the_owners_next_return_serves_a_waiter() {
    for_each_answer(&ANSWERS[..1], |answer| {
        let pool = Census::default().builder().max_size(1).build();
        warm(&pool);
        let held = pool.take();
        let mut waiter = on_dead_thread(|| (sandbox(answer), pending(pool.take_async())).1);
        drop(held);
        assert_eq!(ready(&mut waiter).unwrap().id, 0);
    });
}

#[test]
fn in_a_sandbox_the_owners_exit_serves_a_waiter() {
    for_each_answer(&ANSWERS[..usize::from(IS_PRIVATE)], |answer| {
        let pool = Census::default().builder().max_size(1).build();
        let wait = |_: &dyn Fn()| pending(pool.take_async());
        let mut waiter = beside_owner(answer, (|| warm(&pool), || ()), wait);
        assert_eq!(ready(&mut waiter).unwrap().id, 0);
    });
}

#[test]
fn in_a_sandbox_the_owners_exit_destroys_what_the_pools_drop_could_not_reach() {
    for_each_answer(&ANSWERS[..1], |answer| {
        let census = Census::default();
        let pool = Arc::new(census.builder().build());
        let theirs = Arc::clone(&pool);
        beside_owner(answer, (move || warm(&theirs), || ()), |_| {
            drop(pool);
            assert_eq!(census.alive(), usize::from(IS_PRIVATE));
        });
        assert_eq!(census.alive(), 0);
    });
}

#[cfg(feature = "buffers")]
#[test]
fn in_a_sandbox_a_waiter_for_bytes_is_served_by_the_owners_next_take() {
    for_each_answer(&ANSWERS[..usize::from(IS_PRIVATE)], |answer| {
        let pool = magpool::BufferPool::<u8>::builder().max_bytes(1024).build();
        let warm = || (0..WARM).for_each(|_| drop(pool.take(64)));
        beside_owner(answer, (warm, || assert!(pool.try_take(64).is_err())), |use_again| {
            let mut waiter = pending(pool.take_async(1024));
            use_again();
            assert_eq!(ready(&mut waiter).unwrap().capacity(), 1024);
        });
    });
}

#[cfg(feature = "buffers")]
#[test]
fn in_a_sandbox_a_waiter_for_bytes_is_served_by_the_owners_exit() {
    for_each_answer(&ANSWERS[..usize::from(IS_PRIVATE)], |answer| {
        let pool = magpool::BufferPool::<u8>::builder().max_bytes(1024).build();
        let warm = || (0..WARM).for_each(|_| drop(pool.take(64)));
        let mut waiter = beside_owner(answer, (warm, || ()), |_| pending(pool.take_async(1024)));
        assert_eq!(ready(&mut waiter).unwrap().capacity(), 1024);
    });
}

#[test]
fn a_timed_pool_in_a_sandbox_with_no_threads_works_as_a_manual_one() {
    for_each_answer(&[SECCOMP_RET_ERRNO | libc::EAGAIN as u32], |answer| {
        let census = Census::default();
        let pools = [(); 2].map(|()| census.builder().idle_timeout(Duration::ZERO).build());
        on_dead_thread(|| {
            forbid_threads(answer);
            pools.iter().for_each(|pool| burst(pool, 1000));
            thread::sleep(SECOND * 3 / 2);
            assert_eq!((pools[0].sweep() + pools[0].sweep(), census.alive()), (1000, 1000));
        });
        wait_until(|| pools[1].stats().size == 0);
    });
}

#[cfg(feature = "managed")]
mod managed {
    use super::*;
    use futures::executor::block_on;
    use magpool::{ManagedPool, Manager};
    use std::future;
    use std::time::Instant;

    /// Every check hangs, and so does every connect if this is true.
    struct Hung(bool);

    impl Manager for Hung {
        type Object = ();
        type Error = ();

        async fn create(&self) -> Result<(), ()> {
            if self.0 { future::pending().await } else { Ok(()) }
        }

        async fn check(&self, (): &mut ()) -> bool {
            future::pending().await
        }
    }

    #[test]
    fn a_managed_take_in_a_sandbox_with_no_threads_still_times_out() {
        for_each_answer(&[SECCOMP_RET_ERRNO | libc::EAGAIN as u32], |answer| {
            let (send, results) = mpsc::channel();
            thread::spawn(move || {
                forbid_threads(answer);
                let [connecting, full, checking] = [true, false, false].map(|hangs| {
                    ManagedPool::builder(Hung(hangs)).max_size(1).wait_timeout(SECOND / 50).build()
                });
                let _held = block_on(full.take()).unwrap();
                drop(block_on(checking.take()).unwrap());
                send.send([connecting, full, checking].map(|pool| block_on(pool.take()).err()))
            });
            assert_eq!(results.recv_timeout(60 * SECOND), Ok([Some(TakeError::TimedOut); 3]));
        });
    }

    #[test]
    fn a_managed_take_that_began_in_a_sandbox_keeps_its_deadline_once_a_thread_can_start() {
        for_each_answer(&[SECCOMP_RET_ERRNO | libc::EAGAIN as u32], |answer| {
            let pool =
                ManagedPool::builder(Hung(false)).max_size(1).wait_timeout(4 * SECOND).build();
            let _held = block_on(pool.take()).unwrap();
            let waiter = on_dead_thread(|| {
                forbid_threads(answer);
                pending(pool.take())
            });
            thread::sleep(SECOND * 7 / 2);
            let moved_at = Instant::now();
            assert_eq!(block_on(waiter).err(), Some(TakeError::TimedOut));
            assert!(moved_at.elapsed() < 4 * SECOND, "its time has begun again");
        });
    }
}

#[test]
fn in_a_sandbox_a_thread_sets_no_core_or_priority_that_it_has_already() {
    for_each_answer(&[SECCOMP_RET_KILL_PROCESS], |answer| {
        // SAFETY: the call takes only integers.
        let is_raised = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) } < 0;
        forbid(libc::SYS_sched_setaffinity, answer);
        forbid(libc::SYS_sched_setscheduler, answer);
        if !is_raised {
            forbid(libc::SYS_setpriority, answer);
        }
        let pool = Census::default().builder().idle_timeout(SECOND / 100).prewarm(1).build();
        wait_until(|| pool.stats().size == 0);
    });
}
