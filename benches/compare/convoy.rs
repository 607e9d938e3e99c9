//! What one short exhaustion does to a pool that many more threads share than it has objects.

use crate::Samples;
use crate::tables::spread;
use crate::workloads::contenders::{Contender, MagpoolCapped, MagpoolStrict, MutexCondvar};
use std::sync::{OnceLock, RwLock};
use std::thread;
use std::time::{Duration, Instant};

const THREADS: usize = 256;
const CAP: usize = 64;
const STALL: Duration = Duration::from_millis(30);
const WINDOW: Duration = Duration::from_secs(1);
const ROUNDS: usize = 7;

struct Run {
    /// Millions of takes a second, after the stall.
    rate: f64,
    /// The longest take that began after the stall, in milliseconds.
    longest: f64,
}

/// Holds every object until all the threads have waited for `STALL`, and then lets them loose.
fn run<C: Contender>() -> Run {
    let (pool, end, starting) = (C::new(CAP), OnceLock::<Instant>::new(), RwLock::new(()));
    let work = || {
        drop(starting.read());
        drop(pool.take());
        let (end, mut takes, mut longest) = (*end.wait(), 0_u64, Duration::ZERO);
        loop {
            let asked = Instant::now();
            let mut held = pool.take();
            let served = Instant::now();
            C::touch(&mut held);
            longest = longest.max(served - asked);
            if served >= end {
                return (takes, longest);
            }
            takes += 1;
        }
    };
    let results: Vec<_> = thread::scope(|scope| {
        let all: Vec<_> = (0..CAP).map(|_| pool.take()).collect();
        let start = starting.write();
        let workers: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
        drop(start);
        thread::sleep(STALL);
        end.get_or_init(|| Instant::now() + WINDOW);
        drop(all);
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    let takes: u64 = results.iter().map(|result| result.0).sum();
    let longest = results.iter().map(|result| result.1).max().unwrap();
    Run { rate: takes as f64 / WINDOW.as_secs_f64() / 1e6, longest: longest.as_secs_f64() * 1e3 }
}

pub fn table() -> String {
    let field = [
        (MutexCondvar::NAME, run::<MutexCondvar> as fn() -> Run),
        (MagpoolCapped::NAME, run::<MagpoolCapped>),
        (MagpoolStrict::NAME, run::<MagpoolStrict>),
    ];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| field.map(|(_, run)| run())).collect();
    let mut table =
        "| Pool | Million takes a second | Ratio | Longest wait, ms |\n|---|---|---|---|\n"
            .to_owned();
    for (index, (name, _)) in field.iter().enumerate() {
        let column = |decimals, figure: fn(&Run, &Run) -> f64| {
            let figures = rounds.iter().map(|round| figure(&round[index], &round[0]));
            spread(&Samples(figures.collect()), decimals)
        };
        table += &format!(
            "| {name} | {} | {} | {} |\n",
            column(2, |run, _| run.rate),
            column(2, |run, peer| run.rate / peer.rate),
            column(0, |run, _| run.longest),
        );
    }
    table
}
