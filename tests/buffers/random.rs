//! Seeded random use, with both caps checked against what the allocator has handed out.

use crate::allocator::{AtOnce, InTurn, Meter};
use crate::bytes;
use crate::common::{on_dead_thread, on_threads};
use fastrand::Rng;
use magpool::{Buffer, BufferPool, TakeError};
use std::sync::{Barrier, Mutex};
use std::time::Duration;

/// Each doubling is about as likely as any other.
fn length(rng: &mut Rng, doublings: u32) -> usize {
    let most = 1 << rng.u32(..=doublings);
    rng.usize(..=most)
}

struct Run {
    rng: Rng,
    pool: BufferPool<InTurn>,
    max_bytes: usize,
    max_idle_bytes: usize,
    /// Each with the bytes that it is counted with, and that it was lent with.
    held: Vec<(Buffer<InTurn>, usize, usize)>,
    exhausted: usize,
    refused: usize,
}

const UNIT: usize = size_of::<InTurn>();

impl Run {
    fn lent(&self) -> usize {
        self.held.iter().map(|(_, lent, _)| lent).sum()
    }

    /// The bytes of a new buffer for this length: three significant bits, or all that the cap allows.
    fn rounded(&self, len: usize) -> usize {
        let step = (len.next_power_of_two() / 8).max(1);
        len.max(1).next_multiple_of(step).min(self.max_bytes / UNIT) * UNIT
    }

    fn grow(&mut self, at: usize) {
        let len = length(&mut self.rng, 7);
        let (needed, others) = (self.rounded(len), self.lent() - self.held[at].1);
        let (buffer, lent, _) = &mut self.held[at];
        let has_room = len <= buffer.capacity();
        match Buffer::grow(buffer, len) {
            Ok(()) if has_room => {}
            Ok(()) => *lent = needed,
            Err(TakeError::TooLarge) => assert!(len * UNIT > self.max_bytes),
            Err(_) => assert!(others + needed > self.max_bytes),
        }
    }

    fn take(&mut self) {
        let len = length(&mut self.rng, 7);
        let needed = self.rounded(len);
        match self.pool.try_take(len) {
            Ok(buffer) => {
                let capacity = buffer.capacity();
                assert!((len..2 * len.max(1)).contains(&capacity), "{capacity} for {len}");
                self.held.push((buffer, capacity * UNIT, capacity * UNIT));
            }
            Err(TakeError::TooLarge) => assert!(len * UNIT > self.max_bytes),
            Err(error) => {
                assert_eq!(error, TakeError::Exhausted);
                assert!(self.lent() + needed > self.max_bytes);
                self.exhausted += 1;
            }
        }
    }

    fn give_back(&mut self, at: usize) {
        let ((buffer, lent, taken), (idle, total)) = (self.held.swap_remove(at), bytes(&self.pool));
        let size = buffer.capacity() * UNIT;
        let has_changed = size != taken || size != lent || size == 0;
        let fits = idle + size <= self.max_idle_bytes && total - lent + size <= self.max_bytes;
        drop(buffer);
        // One that has changed may be freed although it fits.
        let kept = self.pool.idle_bytes() - idle;
        assert!(
            kept == if fits { size } else { 0 } || kept == 0 && has_changed,
            "{kept} of {size}"
        );
        self.refused += usize::from(!fits);
    }

    fn step(&mut self) {
        let at = self.rng.choice(0..self.held.len());
        match (self.rng.u8(..100), at) {
            (0..40, Some(at)) => self.give_back(at),
            (40..46, Some(at)) => self.held[at].0.reserve_exact(length(&mut self.rng, 7)),
            (46..50, Some(at)) => self.held[at].0.shrink_to(length(&mut self.rng, 4)),
            (50..52, Some(at)) => drop(Buffer::into_vec(self.held.swap_remove(at).0)),
            (52, _) => _ = self.pool.trim(self.rng.usize(..8)),
            (53, _) => _ = self.pool.sweep(),
            (54, _) => (0..self.held.len()).for_each(|_| self.give_back(0)),
            (55..60, Some(at)) => self.grow(at),
            _ => self.take(),
        }
        let in_use: usize = self.held.iter().map(|(buffer, ..)| buffer.capacity() * UNIT).sum();
        let idle = Meter::of::<InTurn>().live() - in_use;
        assert_eq!(bytes(&self.pool), (idle, idle + self.lent()));
        assert!(idle <= self.max_idle_bytes && idle + self.lent() <= self.max_bytes);

        let stats = self.pool.stats();
        assert_eq!(stats.in_use, self.held.len());
        assert_eq!(stats.size as u64, stats.created - stats.destroyed - stats.detached);
    }
}

#[test]
fn on_one_thread_at_a_time_every_figure_is_exact() {
    let (mut exhausted, mut refused) = (0, 0);
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut cap = || Some(1 + UNIT * length(&mut rng, 10)).filter(|_| rng.u8(..4) > 0);
        let (max, max_idle) = (cap(), cap());
        let mut builder = BufferPool::builder().idle_timeout(Duration::ZERO).manual_sweep();
        builder = max.into_iter().fold(builder, |builder, max| builder.max_bytes(max));
        builder = max_idle.into_iter().fold(builder, |builder, max| builder.max_idle_bytes(max));
        let [max_bytes, max_idle_bytes] = [max, max_idle].map(|cap| cap.unwrap_or(usize::MAX));
        let (pool, held) = (builder.build(), Vec::new());
        let mut run = Run { rng, pool, max_bytes, max_idle_bytes, held, exhausted, refused };
        for _ in 0..5 {
            (0..100).for_each(|_| run.step());
            on_dead_thread(|| (0..100).for_each(|_| run.step()));
        }
        (exhausted, refused) = (run.exhausted, run.refused);
        drop(run);
        assert_eq!(Meter::of::<InTurn>().live(), 0, "seed {seed}");
    }
    assert!(exhausted > 500 && refused > 1000, "{exhausted} {refused}");
}

// Promise: No take passes `max_bytes`, and no return `max_idle_bytes`.
#[test]
fn on_many_threads_at_once_neither_cap_is_passed() {
    const THREADS: usize = 8;
    let (meter, unit) = (Meter::of::<AtOnce>(), size_of::<AtOnce>());
    for (seed, max, max_idle) in [(1, 64, 64), (2, 100, 30), (3, 400, 100), (4, 2000, 2000)] {
        let (max, max_idle) = (max * unit, max_idle * unit);
        let builder = BufferPool::<AtOnce>::builder().max_bytes(max).max_idle_bytes(max_idle);
        let pool = builder.idle_timeout(Duration::ZERO).manual_sweep().build();
        let (passed, step) = (Mutex::new(Vec::new()), Barrier::new(THREADS));
        let work = |rng: &mut Rng| match rng.u8(..100) {
            0 => _ = pool.trim(rng.usize(..8)),
            1 => _ = pool.sweep(),
            2..10 => drop(pool.take_timeout(length(rng, 6), Duration::from_micros(rng.u64(..50)))),
            10..30 => passed.lock().unwrap().extend(pool.try_take(length(rng, 6))),
            30..40 => drop(std::mem::take(&mut *passed.lock().unwrap())),
            _ => drop(pool.try_take(length(rng, 6))),
        };
        let idle = on_threads(THREADS, |index| {
            let mut rng = Rng::with_seed(seed * 100 + index as u64);
            let round = |_| {
                (0..200).for_each(|_| work(&mut rng));
                step.wait();
                passed.lock().unwrap().clear();
                // With nothing set aside, a wait that never ends would be the pool's fault.
                (0..50).for_each(|_| drop(pool.take(length(&mut rng, 6))));
                step.wait();
                let figures = (meter.live(), bytes(&pool));
                step.wait();
                figures
            };
            (0..20).map(round).collect::<Vec<_>>()
        });
        for (live, counted) in idle.concat() {
            assert!(live <= max_idle && counted == (live, live), "{live} {counted:?}");
        }
        drop(pool);
        let peak = meter.take_peak();
        assert!((64 * unit..=max).contains(&peak) && meter.live() == 0, "{peak} of {max}");
    }
}
