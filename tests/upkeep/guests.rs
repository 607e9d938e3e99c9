//! What the crate's threads do to the process around them. Each test gets a process.

use crate::common::*;
use crate::process::{baseline, in_own_process, threads};
use crate::{SHORT, Settings, TIMED, Units, eventually, every_kind};
use futures::executor::block_on;
use magpool::{AssetCache, BufferPool, KeyedPool, ManagedPool, Manager, Pool, Registry};
use std::any::Any;
use std::convert::Infallible;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Waker};
use std::time::Duration;
use std::{mem, ptr, thread};

const HOUR: Duration = Duration::from_secs(3600);

type Hook = Box<dyn Fn() + Send + Sync>;

/// Starts a thread that runs the hook, and gives what keeps that thread.
type Starter = fn(Hook) -> Box<dyn Any>;

pub const STARTERS: [(&str, Starter); 4] = [
    ("magpool-upkeep", |hook| {
        let builder = Pool::builder(|| 0, |_| ()).on_destroy(move |_| hook());
        Box::new(builder.idle_timeout(SHORT).prewarm(1).build())
    }),
    ("magpool-timer", |hook| {
        let builder = ManagedPool::builder(Units).max_size(1).wait_timeout(SHORT);
        let pool = builder.manual_sweep().build();
        let (held, same) = (block_on(pool.take()).unwrap(), pool.clone());
        let mut take = Box::pin(async move { same.take().await.map(drop) });
        let waker = Waker::from(Arc::new(OnWake(hook)));
        assert!(take.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        Box::new((take, pool, held))
    }),
    ("magpool-sweeper", |hook| {
        let builder = Pool::builder(|| 0, |_| ()).on_destroy(move |_| hook());
        let registry = Registry::new();
        registry
            .insert("pool", builder.idle_timeout(SHORT).manual_sweep().prewarm(1).build())
            .unwrap();
        Box::new((registry.spawn_sweeper(SHORT).unwrap(), registry))
    }),
    ("magpool-loader", |hook| {
        let cache = AssetCache::<u8, ()>::new(move |_, _| {
            hook();
            Ok(())
        });
        block_on(cache.request(&0)).unwrap();
        Box::new(cache)
    }),
];

/// What the probe gives on the thread of that name, and what keeps that thread.
fn run_on<R: Send + 'static>(
    (name, start): (&str, Starter),
    probe: impl Fn() -> R + Send + Sync + 'static,
) -> (R, Box<dyn Any>) {
    let (send, results) = mpsc::channel();
    let owner = start(Box::new(move || {
        _ = send.send((thread::current().name().map(str::to_owned), probe()));
    }));
    let (ran_on, result) = results.recv().unwrap();
    assert_eq!(ran_on.as_deref(), Some(name));
    (result, owner)
}

fn blocked_signals() -> Vec<i32> {
    // SAFETY: a set is plain numbers, and the first call only writes this one.
    unsafe {
        let mut set = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &raw mut set);
        (1..32).filter(|&signal| libc::sigismember(&raw const set, signal) == 1).collect()
    }
}

// Promise: They take none of your signals.
#[test]
fn they_block_every_signal_but_those_of_a_fault() {
    in_own_process(|| {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGSTOP, SIGSYS, SIGTRAP};
        let open = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGKILL, SIGSTOP];
        let own = blocked_signals();
        for starter in STARTERS {
            let (mut blocked, _owner) = run_on(starter, blocked_signals);
            // ThreadSanitizer keeps these for itself, and qemu does not know that two cannot be blocked.
            let is_sure =
                |signal: &i32| ![libc::SIGABRT, libc::SIGPIPE, SIGKILL, SIGSTOP].contains(signal);
            blocked.retain(is_sure);
            let expected: Vec<_> =
                (1..32).filter(|signal| !open.contains(signal)).filter(is_sure).collect();
            assert_eq!(blocked, expected, "{}", starter.0);
            assert_eq!(blocked_signals(), own);
        }
    });
}

/// The calling thread's cores, policy and niceness.
fn placement() -> (Vec<usize>, i32, i32) {
    // SAFETY: a set is plain numbers, and the calls write only this one.
    unsafe {
        let mut set = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &raw mut set), 0);
        let cores = (0..8 * size_of_val(&set)).filter(|&core| libc::CPU_ISSET(core, &set));
        (cores.collect(), libc::sched_getscheduler(0), libc::getpriority(libc::PRIO_PROCESS, 0))
    }
}

// Promise: On Linux they have the main thread's cores and a normal priority.
#[test]
fn they_take_neither_a_workers_core_nor_its_priority() {
    in_own_process(|| {
        let (cores, policy, niceness) = placement();
        // SAFETY: a set is plain numbers, and the calls only read what they are given.
        unsafe {
            let mut set = mem::zeroed();
            libc::CPU_SET(cores[0], &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &raw const set), 0);
            let priority = |sched_priority| libc::sched_param { sched_priority };
            assert_eq!(libc::sched_setscheduler(0, libc::SCHED_BATCH, &priority(0)), 0);
            // These two need privileges.
            libc::setpriority(libc::PRIO_PROCESS, 0, -5);
            libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority(10));
        }
        let (workers, normal) = (placement(), (cores, policy, niceness.max(0)));
        for starter in STARTERS {
            assert_eq!(run_on(starter, placement).0, normal, "{}", starter.0);
            assert_eq!(placement(), workers);
        }
    });
}

// Promise: On Linux they have the main thread's cores and a normal priority.
#[test]
fn they_run_below_normal_priority_if_the_main_thread_does() {
    in_own_process(|| {
        let (cores, ..) = placement();
        let (main, lowest) = (std::process::id(), 19);
        // SAFETY: the calls only read what they are given.
        unsafe {
            let priority = libc::sched_param { sched_priority: 0 };
            assert_eq!(
                libc::sched_setscheduler(main.cast_signed(), libc::SCHED_BATCH, &priority),
                0
            );
            assert_eq!(libc::setpriority(libc::PRIO_PROCESS, main, lowest), 0);
        }
        let low = (cores, libc::SCHED_BATCH, lowest);
        for starter in STARTERS {
            assert_eq!(run_on(starter, placement).0, low, "{}", starter.0);
        }
    });
}

/// Gives a flag that the calling thread sets as it exits, which it takes its time over.
fn flag_at_exit() -> Arc<AtomicBool> {
    struct SetOnDrop(Arc<AtomicBool>);

    impl Drop for SetOnDrop {
        fn drop(&mut self) {
            thread::sleep(SHORT);
            self.0.store(true, SeqCst);
        }
    }

    thread_local!(static FLAG: SetOnDrop = SetOnDrop(Arc::default()));
    FLAG.with(|flag| Arc::clone(&flag.0))
}

// Promise: Dropping the last pool that needs a thread ends that thread and joins it.
#[test]
fn the_drop_of_its_last_owner_joins_each_thread() {
    in_own_process(|| {
        for starter in STARTERS {
            let (has_exited, owner) = run_on(starter, flag_at_exit);
            drop(owner);
            assert!(has_exited.load(SeqCst), "{}", starter.0);
        }
    });
}

#[test]
fn the_upkeep_thread_stays_for_each_kind_of_pool_and_goes_with_it() {
    in_own_process(|| {
        for subject in every_kind(Settings { timeout: HOUR, ..TIMED }) {
            let name = subject.name;
            (subject.burst)(1);
            let (has_exited, witness) = run_on(STARTERS[0], flag_at_exit);
            drop(witness);
            assert!(!has_exited.load(SeqCst), "{name}");
            drop(subject);
            assert!(has_exited.load(SeqCst), "{name}");
        }
    });
}

#[test]
fn a_managed_pools_drop_joins_the_timer_thread_although_its_run_is_still_there() {
    in_own_process(|| {
        let pool = ManagedPool::builder(Units).build();
        let _run = pending(pool.run());
        let (has_exited, witness) = run_on(STARTERS[1], flag_at_exit);
        drop((witness, pool));
        assert!(has_exited.load(SeqCst));
    });
}

#[test]
fn close_ends_the_threads_although_objects_are_in_use() {
    in_own_process(|| {
        let before = baseline();
        let pool = Pool::builder(|| 0, |_| ()).idle_timeout(HOUR).build();
        let buffers = BufferPool::<u8>::builder().idle_timeout(HOUR).build();
        let keyed = KeyedPool::builder(|()| ()).idle_timeout(HOUR).build();
        let assets = AssetCache::<u8, ()>::builder(|_, _| Ok(())).idle_timeout(HOUR).build();
        let managed = ManagedPool::builder(Units).max_size(1).wait_timeout(HOUR).build();
        let _held =
            (pool.take(), buffers.take(1), keyed.take_with(&0, || ()), block_on(managed.take()));
        drop(block_on(assets.request(&0)));
        let _waiter = pending(managed.take());
        assert_eq!(threads(), before + 3);
        pool.close();
        buffers.close();
        keyed.close();
        assets.close();
        managed.close();
        eventually(|| threads() == before);
    });
}

#[test]
fn a_thread_can_drop_its_own_owner() {
    in_own_process(|| {
        let before = baseline();
        let slot = Arc::new(Mutex::new(None::<Box<dyn Send>>));
        let same = Arc::clone(&slot);
        let drop_owner = move || drop(same.lock().unwrap().take());
        let hook = drop_owner.clone();

        let builder = Pool::builder(|| 0, |_| ()).on_destroy(move |_| hook());
        *slot.lock().unwrap() = Some(Box::new(builder.idle_timeout(SHORT).prewarm(1).build()));
        eventually(|| slot.lock().unwrap().is_none() && threads() == before);

        let cache = AssetCache::<u8, ()>::new(move |_, _| {
            drop_owner();
            Ok(())
        });
        let mut owner = slot.lock().unwrap();
        drop(cache.request(&0));
        *owner = Some(Box::new(cache));
        drop(owner);
        eventually(|| slot.lock().unwrap().is_none() && threads() == before);
    });
}

#[test]
fn a_caches_drop_waits_neither_for_a_load_nor_for_ever_for_a_callback() {
    let (gate, (began, has_begun)) = (Arc::new(Mutex::new(())), mpsc::channel());
    let (closed, same) = (gate.lock().unwrap(), Arc::clone(&gate));
    let block = move || {
        began.send(()).unwrap();
        drop(same.lock());
    };
    let (in_load, (go, may_go)) = (block.clone(), mpsc::channel());
    let may_go = Mutex::new(may_go);
    let cache = AssetCache::<u8, ()>::new(move |&key, _| {
        match key {
            0 => in_load(),
            _ => may_go.lock().unwrap().recv().unwrap(),
        }
        Ok(())
    });
    let _request = cache.request(&0);
    cache.request(&1).then(move |_| block());
    go.send(()).unwrap();
    assert_eq!(has_begun.iter().take(2).count(), 2);
    drop(cache);
    drop(closed);
}

fn stack_size() -> usize {
    // SAFETY: the attributes are plain numbers, which the first call fills in and the last one frees.
    unsafe {
        let (mut attributes, mut size) = (mem::zeroed(), 0);
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &raw mut attributes), 0);
        assert_eq!(libc::pthread_attr_getstacksize(&raw const attributes, &raw mut size), 0);
        libc::pthread_attr_destroy(&raw mut attributes);
        size
    }
}

#[test]
fn their_stacks_have_eight_mib_and_sixteen_times_the_largest_object() {
    const OBJECT: usize = 5 << 20;
    in_own_process(|| {
        let all_have = |bytes| {
            for starter in STARTERS {
                assert!(run_on(starter, stack_size).0 >= bytes, "{}", starter.0);
            }
        };
        all_have(8 << 20);
        let _pool = Pool::<[u8; OBJECT]>::new(|| unreachable!(), |_| ());
        all_have(16 * OBJECT);
    });
}

const LARGE: usize = 4 << 20;
type Large = [u8; LARGE];

struct Larges;

impl Manager for Larges {
    type Object = Large;
    type Error = Infallible;

    async fn create(&self) -> Result<Large, Infallible> {
        Ok([0; LARGE])
    }
}

#[test]
fn their_stacks_have_room_for_large_objects() {
    fn consume(object: Large) {
        black_box(&object);
    }
    let test = || {
        // The thread is running already, on a stack for small objects.
        let _small = Pool::builder(|| 0, |_| ()).idle_timeout(HOUR).prewarm(1).build();
        let builder = || Pool::builder(|| [0; LARGE], |_| ()).on_destroy(consume).prewarm(1);
        let pool = builder().idle_timeout(SHORT).build();
        let keyed =
            KeyedPool::builder(|_| ()).on_destroy(|_, it| consume(it)).idle_timeout(SHORT).build();
        keyed.prewarm(&0, 1, || [0; LARGE]);
        let assets = AssetCache::<u8, Large>::builder(|_, _| Ok([0; LARGE]));
        let assets = assets.on_unload(|_, it| consume(it)).idle_timeout(SHORT).build();
        drop(block_on(assets.request(&0)));
        let registry = Registry::new();
        let swept =
            registry.insert("pool", builder().idle_timeout(SHORT).manual_sweep().build()).unwrap();
        let _sweeper = registry.spawn_sweeper(SHORT).unwrap();
        eventually(|| {
            [pool.stats(), keyed.stats(), assets.stats(), swept.stats()]
                .iter()
                .all(|it| it.expired == 1)
        });

        let managed = ManagedPool::builder(Larges).idle_timeout(SHORT).build();
        drop(block_on(managed.take()));
        eventually(|| managed.stats().expired == 1);
    };
    in_own_process(|| {
        thread::Builder::new().stack_size(128 * LARGE).spawn(test).unwrap().join().unwrap()
    });
}

#[test]
fn a_thread_that_has_ended_keeps_no_stack_although_its_owner_lives_on() {
    in_own_process(|| {
        let (before, mappings) =
            (baseline(), || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count());
        let used_cache = |_| {
            let cache = AssetCache::<u8, ()>::new(|_, _| Ok(()));
            block_on(cache.request(&0)).unwrap();
            cache.close();
            eventually(|| threads() == before);
            cache
        };
        let _first: Vec<_> = (0..10).map(used_cache).collect();
        let at_first = mappings();
        let _more: Vec<_> = (0..100).map(used_cache).collect();
        assert!(mappings() < at_first + 100, "{at_first} became {}", mappings());
    });
}
