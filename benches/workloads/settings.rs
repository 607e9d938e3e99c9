//! What each setting adds to a warm take and return, on one thread. The peer is a pool without it.

use super::contenders::buffer;
use super::drivers::race;
use super::{Entrant, Role, entrant};
use magpool::{Pool, PoolBuilder};
use std::hint::black_box;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

type Setting = fn(PoolBuilder<Vec<u8>>) -> PoolBuilder<Vec<u8>>;

const HOUR: Duration = Duration::from_secs(3600);
const SWEEP_EVERY: Duration = Duration::from_millis(1);

const SETTINGS: [(&str, Setting); 6] = [
    ("`max_size`", |pool| pool.max_size(64)),
    ("`max_idle`", |pool| pool.max_idle(64)),
    ("`idle_timeout`, within a period", |pool| pool.idle_timeout(HOUR)),
    ("`idle_timeout`, and each sweep ends a period", |pool| pool.idle_timeout(SWEEP_EVERY / 2)),
    ("`validate`", |pool| pool.validate(|_| true)),
    ("`max_lifetime`", |pool| pool.max_lifetime(HOUR)),
];

/// Every pool runs the same instructions, while another thread sweeps it.
#[inline(never)]
fn cycle(setting: Setting, ops: u64) -> Duration {
    let pool = &setting(Pool::builder(buffer, Vec::clear)).build();
    thread::scope(|scope| {
        let (_running, stopped) = mpsc::channel::<()>();
        scope.spawn(move || {
            while stopped.recv_timeout(SWEEP_EVERY) == Err(RecvTimeoutError::Timeout) {
                pool.sweep();
            }
        });
        race(1, ops, 1, |_| move || _ = black_box(&mut *pool.take()))
    })
}

pub fn all() -> impl Iterator<Item = (String, Vec<Entrant>)> {
    SETTINGS.into_iter().map(|(name, setting)| {
        let with = entrant("magpool", Role::Ours, move |ops| cycle(setting, ops));
        let without = entrant("no setting", Role::Peer, |ops| cycle(|pool| pool, ops));
        (format!("with {name}"), vec![with, without])
    })
}
