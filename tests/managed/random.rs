//! Seeded random operations on many takes at once.

use crate::common::{booms, counting_waker};
use crate::script::Answer::{self, Fail, Panic, Pass};
use crate::script::{Guard, Pool, Script, Taken};
use magpool::Managed;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};

struct Task<'a> {
    take: Pin<Box<dyn Future<Output = Taken> + 'a>>,
    waker: (Waker, Arc<AtomicUsize>),
    has_called: bool,
}

struct World<'a> {
    pool: &'a Pool,
    /// In arrival order.
    tasks: Vec<Task<'a>>,
    held: Vec<Guard>,
}

impl World<'_> {
    fn poll(&mut self, index: usize, answers: &[Answer]) {
        let (script, task) = (self.pool.manager(), &mut self.tasks[index]);
        let mut output = Poll::Pending;
        task.waker.1.store(0, SeqCst);
        script.prepare(answers);
        let context = &mut Context::from_waker(&task.waker.0);
        let panicked = booms(|| output = task.take.as_mut().poll(context));
        script.prepare(&[]);

        let calls = script.calls.take();
        task.has_called |= !calls.is_empty();
        if calls.contains("create") {
            assert!(script.census.alive() <= self.pool.max_size().unwrap());
        }
        if panicked || output.is_ready() {
            self.tasks.remove(index);
        }
        if let Poll::Ready(Ok(guard)) = output {
            self.held.push(guard);
        }
    }

    /// Polls only the tasks that have been woken, so that a lost wake-up shows.
    fn settle(&mut self) {
        while let Some(index) = self.tasks.iter().position(|task| task.waker.1.load(SeqCst) > 0) {
            self.poll(index, &[]);
        }
        let stats = self.pool.stats();
        assert_eq!(stats.size, self.pool.manager().census.alive());
        assert_eq!(stats.in_use + stats.waiting, self.held.len() + self.tasks.len());
        if stats.waiting > 0 {
            assert!(stats.idle == 0 && Some(stats.size) >= self.pool.max_size(), "{stats:?}");
        }
        assert!(self.tasks.is_sorted_by_key(|task| !task.has_called), "a take was overtaken");
    }

    fn step(&mut self, rng: &mut fastrand::Rng) {
        let (task, guard) = (rng.choice(0..self.tasks.len()), rng.choice(0..self.held.len()));
        match (rng.u8(..20), task, guard) {
            (0..5, ..) => {
                let take = Box::pin(self.pool.take());
                self.tasks.push(Task { take, waker: counting_waker(), has_called: false });
                self.poll(self.tasks.len() - 1, &[]);
            }
            (5..12, Some(task), _) => {
                let answer = rng.choice([Pass, Pass, Pass, Fail, Fail, Panic]);
                self.poll(task.min(rng.usize(..6)), answer.as_slice());
            }
            (12, Some(task), _) => drop(self.tasks.remove(task)),
            (13..16, _, Some(guard)) => self.held.swap_remove(guard).dirty = rng.u8(..4) == 0,
            (16, _, Some(guard)) => Managed::discard(self.held.swap_remove(guard)),
            (17, _, Some(guard)) => drop(Managed::detach(self.held.swap_remove(guard))),
            (18, ..) => self.pool.set_max_size(rng.usize(1..8)).unwrap(),
            (19, ..) => _ = self.pool.retain(|_| rng.bool()),
            _ => {}
        }
    }
}

#[test]
fn no_object_place_turn_or_wake_up_is_lost() {
    for seed in 0..200 {
        let (script, mut rng) = (Script::default(), fastrand::Rng::with_seed(seed));
        let pool = script.pool(4);
        let mut world = World { pool: &pool, tasks: Vec::new(), held: Vec::new() };
        for step in 0..300 {
            if step == 280 && seed % 2 == 0 {
                pool.close();
            }
            world.step(&mut rng);
            world.settle();
        }
        drop(world);
        script.audit(&pool);
    }
}
