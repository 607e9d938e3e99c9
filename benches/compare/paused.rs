//! How often a thread that is paused at a random instruction holds up another.

use crate::workloads::contenders::{Contender, Locked, Opool, Regex, buffer};
use magpool::{BufferPool, Pool, PoolBuilder};
use std::hint::black_box;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

const PAUSES: usize = 400;
/// Hundreds of times what the bystander's work takes.
const LATE: Duration = Duration::from_millis(40);
const HELD: usize = 600;
const STOCK: usize = 4000;

/// Odd while the thread should stay paused.
static TURN: AtomicUsize = AtomicUsize::new(0);

extern "C" fn pause(_signal: i32) {
    let turn = TURN.fetch_add(1, SeqCst) + 1;
    while TURN.load(SeqCst) == turn {
        thread::sleep(Duration::from_micros(50));
    }
}

/// The percentage of pauses in `paused` that kept `bystander` from finishing.
fn hold_ups<P: Send + Sync + 'static>(pool: P, paused: fn(&P), bystander: fn(&P)) -> f64 {
    let shared = Arc::new((pool, AtomicBool::new(false)));
    let looping = thread::spawn({
        let shared = Arc::clone(&shared);
        move || {
            while !shared.1.load(SeqCst) {
                paused(&shared.0);
            }
        }
    });
    let (pool, is_over) = &*shared;
    let late = thread::scope(|scope| {
        let ((go, rounds), (report, reports)) = (mpsc::channel(), mpsc::channel());
        scope.spawn(move || {
            for () in rounds {
                bystander(pool);
                report.send(()).unwrap();
            }
        });
        // A thread's first use may wait.
        for _ in 0..20 {
            go.send(()).unwrap();
            reports.recv().unwrap();
        }
        let (mut rng, mut late) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..PAUSES {
            thread::sleep(Duration::from_micros(rng.u64(200..700)));
            // SAFETY: the thread has not been joined.
            assert_eq!(unsafe { libc::pthread_kill(looping.as_pthread_t(), libc::SIGUSR1) }, 0);
            while TURN.load(SeqCst).is_multiple_of(2) {
                thread::yield_now();
            }
            go.send(()).unwrap();
            let is_late = reports.recv_timeout(LATE).is_err();
            TURN.fetch_add(1, SeqCst);
            if is_late {
                late += 1;
                reports.recv().unwrap();
            }
        }
        late
    });
    is_over.store(true, SeqCst);
    looping.join().unwrap();
    100.0 * f64::from(late) / PAUSES as f64
}

/// It keeps the guards on the stack, so that the allocator's locks are not measured.
fn hold<G>(count: usize, take: &impl Fn() -> G) {
    if count > 0 {
        let mut guard = take();
        hold(count - 1, take);
        black_box(&mut guard);
    }
}

type Ours = Pool<Vec<u8>>;

fn stocked() -> PoolBuilder<Vec<u8>> {
    Pool::builder(buffer, Vec::clear).prewarm(STOCK)
}

fn hold_many(pool: &Ours) {
    hold(HELD, &|| pool.take());
}

fn peer<C: Contender + Send>() -> f64 {
    let pool = C::new(STOCK);
    hold(2 * HELD, &|| pool.take());
    let work = |pool: &C| hold(HELD, &|| pool.take());
    hold_ups(pool, work, work)
}

fn buffers() -> f64 {
    let bytes = STOCK << 10;
    let pool = BufferPool::<u8>::builder().max_bytes(bytes).max_idle_bytes(2 * bytes).build();
    hold(STOCK, &|| pool.take(1024));
    let work = |pool: &BufferPool<u8>| hold(HELD, &|| pool.take(1024));
    hold_ups(pool, work, work)
}

/// The paused thread takes what the bystander returns. There are too few objects to fill a batch, so it steals them.
fn hand_off() -> f64 {
    type Line = (Ours, crossbeam::queue::ArrayQueue<magpool::OwnedPooled<Vec<u8>>>);
    let pool = Pool::builder(buffer, Vec::clear).max_size(64).prewarm(64).build();
    let pass_on = |(pool, queue): &Line| {
        // With the queue full, it goes on trying to steal.
        if let Some(object) = pool.take_idle() {
            _ = queue.push(magpool::Pooled::into_owned(object));
        }
    };
    let return_all = |(_, queue): &Line| (0..queue.len()).for_each(|_| drop(queue.pop()));
    hold_ups((pool, crossbeam::queue::ArrayQueue::new(64)), pass_on, return_all)
}

pub fn table() -> String {
    // SAFETY: the handler uses only an atomic and `nanosleep`.
    unsafe { libc::signal(libc::SIGUSR1, pause as *const () as libc::sighandler_t) };
    let both = |builder: PoolBuilder<_>| hold_ups(builder.build(), hold_many, hold_many);
    let beside = |builder: PoolBuilder<_>, paused| {
        hold_ups(builder.max_size(STOCK).build(), paused, hold_many)
    };
    let few = |pool: &Ours| hold(8, &|| pool.take());
    let small = Pool::builder(buffer, Vec::clear).max_size(64).build();
    let trim = |pool: &Ours| {
        pool.trim(STOCK - 2 * HELD);
        pool.prewarm(STOCK - HELD).expect("it is open");
    };
    let expiring = stocked().idle_timeout(Duration::ZERO).keep_at_least(STOCK).manual_sweep();
    let rows = [
        ("No cap", both(stocked())),
        ("`max_size`", both(stocked().max_size(STOCK))),
        ("`max_idle`, far from full", both(stocked().max_idle(2 * STOCK))),
        ("`max_size(64)`, and each holds 8", hold_ups(small, few, few)),
        ("`max_size`, and the paused thread reads `stats`", beside(stocked(), |it| _ = it.stats())),
        ("`max_size`, and it trims and prewarms", beside(stocked(), trim)),
        ("`max_size`, and it sweeps", beside(expiring, |pool| _ = pool.sweep())),
        ("`max_size`, and it steals what the other returns", hand_off()),
        ("`BufferPool`, under both caps", buffers()),
        ("opool", peer::<Opool>()),
        ("regex-automata", peer::<Regex>()),
        ("A `Mutex` around a `Vec`", peer::<Locked>()),
    ];
    let rows = rows.map(|(name, share)| format!("| {name} | {share:.1}% |\n"));
    format!("| Pool | Held up |\n|---|--:|\n{}", rows.concat())
}
