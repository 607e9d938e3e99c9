//! The time of single operations, with more threads than cores.

use crate::Samples;
use crate::workloads::contenders::*;
use crate::workloads::drivers::{race, take_and_return};
use std::sync::Mutex;
use std::time::Instant;

const THREADS: usize = 8;
const OPS: usize = 500_000;
const ROUNDS: usize = 5;
const SHARES: [f64; 4] = [0.5, 0.99, 0.999, 0.9999];

fn quantiles<C: Contender>() -> [f64; 4] {
    let pool = &C::new(THREADS);
    let logs: Vec<_> = (0..THREADS).map(|_| Mutex::new(Vec::with_capacity(2 * OPS))).collect();
    race(THREADS, (THREADS * OPS) as u64, 1, |thread| {
        let mut log = logs[thread].lock().unwrap();
        move || {
            let start = Instant::now();
            take_and_return(pool);
            log.push(start.elapsed().as_nanos() as u32);
        }
    });
    let after_warm_up =
        |log: Mutex<Vec<u32>>| log.into_inner().unwrap().into_iter().rev().take(OPS);
    let mut times: Vec<_> = logs.into_iter().flat_map(after_warm_up).collect();
    times.sort_unstable();
    SHARES.map(|share| f64::from(times[(times.len() as f64 * share) as usize]))
}

pub fn table() -> String {
    macro_rules! field {
        ($($contender:ty),+) => { [$((<$contender>::NAME, quantiles::<$contender> as fn() -> [f64; 4])),+] };
    }
    let field =
        field!(Magpool, Opool, Linear, Spin, Locked, ObjectPool, Swimmer, Regex, System, Mimalloc);
    let rounds: Vec<_> = (0..ROUNDS).map(|_| field.map(|(_, run)| run())).collect();
    let mut table = "| ns | 50% | 99% | 99.9% | 99.99% |\n|---|--:|--:|--:|--:|\n".to_owned();
    for (index, (name, _)) in field.iter().enumerate() {
        let median = |column: usize| {
            Samples(rounds.iter().map(|round| round[index][column]).collect()).median()
        };
        table += &format!(
            "| {name} | {} | {} | {} | {} |\n",
            median(0),
            median(1),
            median(2),
            median(3)
        );
    }
    table
}
