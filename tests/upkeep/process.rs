//! When the thread exists. Each test gets a process.

use crate::common::*;
use crate::{SHORT, Settings, TIMED, eventually, every_kind, outlast_a_visit};
use magpool::{BufferPool, KeyedPool, ManagedPool, Pool};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

const MIB: usize = 1 << 20;

pub fn in_own_process(test: impl FnOnce()) {
    if env::var_os("MAGPOOL_OWN_PROCESS").is_some() {
        return test();
    }
    // The host cannot start a program for another CPU by itself.
    let emulator = env::var_os("MAGPOOL_EMULATOR");
    let mut words = emulator.into_iter().chain([env::current_exe().unwrap().into()]);
    let mut child = Command::new(words.next().unwrap());
    child.args(words).args(["--exact", thread::current().name().unwrap()]);
    let output = child.env("MAGPOOL_OWN_PROCESS", "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{output:?}");
}

/// A new thread counts at once, though it has yet to name itself.
pub fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// The count with no upkeep thread. A sanitizer starts a thread of its own along with the first.
pub fn baseline() -> usize {
    on_dead_thread(|| ());
    thread::sleep(SHORT);
    threads()
}

#[test]
fn the_thread_exists_only_while_something_can_expire() {
    in_own_process(|| {
        let before = baseline();
        let hour = Settings { timeout: 3600 * SECOND, ..TIMED };
        let (subjects, brief) = (every_kind(hour), every_kind(TIMED));
        let manual = every_kind(Settings { is_manual: true, ..TIMED });
        manual.iter().for_each(|subject| (subject.burst)(10));
        let builder = || Pool::builder(|| 0, |_| ()).prewarm(2);
        let _others = [builder().build(), builder().idle_timeout(SHORT).keep_at_least(2).build()];
        let (keyed, buffers) = (KeyedPool::new(|()| ()), BufferPool::<u8>::new());
        drop((keyed.take_with(&0, || ()), buffers.take(MIB / 2), buffers.take(MIB / 4)));
        let endless = BufferPool::<u8>::builder().idle_timeout(Duration::MAX).build();
        drop(endless.take(MIB));
        subjects.iter().for_each(|subject| assert_eq!(subject.stats().size, 0));
        assert_eq!(threads(), before);

        let ends: [&dyn Fn(); 2] =
            [&|| brief.iter().for_each(|subject| (subject.burst)(10)), &|| {
                subjects.iter().for_each(|subject| (subject.burst)(10));
                outlast_a_visit();
                subjects.iter().for_each(|subject| assert_eq!(subject.registry.trim(0), 10));
            }];
        for fill_and_empty in ends {
            fill_and_empty();
            assert_eq!(threads(), before + 1);
            eventually(|| threads() == before);
        }
    });
}

#[test]
fn one_timer_thread_serves_all_managed_pools_and_only_while_a_take_is_pending() {
    in_own_process(|| {
        let before = baseline();
        let builder = || ManagedPool::builder(crate::Units).max_size(1).wait_timeout(SECOND);
        let pools = [(); 50].map(|()| builder().idle_timeout(Duration::MAX).build());
        let _held = pools.each_ref().map(|pool| ready(&mut Box::pin(pool.take())).unwrap());
        eventually(|| threads() == before);

        let takes = pools.each_ref().map(|pool| pending(pool.take()));
        assert_eq!(threads(), before + 1);
        drop(takes);
        eventually(|| threads() == before);
    });
}

#[test]
fn a_default_buffer_pool_gives_a_burst_back_under_a_small_load_even_after_a_sweep() {
    in_own_process(|| {
        let (before, pool) = (baseline(), BufferPool::<u8>::new());
        pool.sweep();
        drop((0..64).map(|_| pool.take(MIB)).collect::<Vec<_>>());
        eventually(|| (drop(pool.take(4096)), threads() == before).1);
        assert_eq!((pool.idle_bytes(), pool.stats().created), (4096, 65));
    });
}
