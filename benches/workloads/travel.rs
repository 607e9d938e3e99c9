//! Objects that one thread takes and writes, and another reads and returns.

use super::contenders::{Contender, Magpool, MagpoolPrewarmed, Opool};
use super::drivers::{IN_FLIGHT, race, relay_to};
use super::{Entrant, Role, entrant};
use std::hint::black_box;
use std::ops::DerefMut;
use std::time::Duration;

const CHANNEL: usize = 256;

#[inline(always)]
fn written<G: DerefMut<Target = Vec<u8>>>(mut buffer: G) -> G {
    buffer.extend_from_slice(&[1; 32]);
    buffer
}

#[inline(always)]
fn read(buffer: impl DerefMut<Target = Vec<u8>>) {
    black_box(buffer[0]);
}

fn lists<C>(len: usize, ops: u64) -> Duration
where
    C: for<'a> Contender<Guard<'a>: DerefMut<Target = Vec<u8>>>,
{
    let pool = &C::new(IN_FLIGHT * len);
    let fill = |list: &mut Vec<_>| list.extend((0..len).map(|_| written(pool.take())));
    relay_to(len, ops, || fill, |list| list.drain(..).for_each(read))
}

fn channel<C>(ops: u64) -> Duration
where
    C: for<'a> Contender<Guard<'a>: DerefMut<Target = Vec<u8>>>,
{
    // Each thread holds one more.
    let pool = &C::new(CHANNEL + 2);
    let (sender, receiver) = &crossbeam::channel::bounded(CHANNEL);
    // A step of either thread is half of an object's trip.
    race(2, 2 * ops, 1, |side| {
        move || match side {
            0 => assert!(sender.send(written(pool.take())).is_ok()),
            _ => read(receiver.recv().expect("the sender lives")),
        }
    })
}

pub fn all() -> Vec<(String, Vec<Entrant>)> {
    fn duel(
        ours: impl Fn(u64) -> Duration + 'static,
        opool: impl Fn(u64) -> Duration + 'static,
    ) -> Vec<Entrant> {
        vec![entrant("magpool", Role::Ours, ours), entrant("opool", Role::Peer, opool)]
    }
    let mut rows = Vec::new();
    for len in [8, 64, 500] {
        let opool = move |ops| lists::<Opool>(len, ops);
        rows.push((format!("lists of {len}"), duel(move |ops| lists::<Magpool>(len, ops), opool)));
        let prewarmed = move |ops| lists::<MagpoolPrewarmed>(len, ops);
        rows.push((format!("lists of {len}, prewarmed"), duel(prewarmed, opool)));
    }
    rows.push(("single objects over a channel".into(), duel(channel::<Magpool>, channel::<Opool>)));
    rows
}
