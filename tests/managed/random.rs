//! Seeded random operations on many takes at once. Only tasks that have been woken are polled, so that a lost
//! wake-up shows.

use crate::common::{booms, counting_waker, wait_until};
use crate::script::Answer::{Fail, Panic, Pass};
use crate::script::{Guard, Pool, Script};
use magpool::{Managed, TakeError};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

const MOST: usize = 7;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Take,
    Maintain,
    Run,
}

struct Task<'a> {
    kind: Kind,
    future: Pin<Box<dyn Future<Output = Option<Guard>> + 'a>>,
    waker: (Waker, Arc<AtomicUsize>),
}

struct World<'a> {
    pool: &'a Pool,
    tasks: Vec<Task<'a>>,
    held: Vec<Guard>,
    /// Objects from before the last `retire_all` have lower ids.
    first_id: usize,
    /// If not, no connect fails, and so the pool never pauses.
    has_outages: bool,
}

impl World<'_> {
    fn spawn(&mut self, kind: Kind) {
        let pool = self.pool;
        let future = Box::pin(async move {
            match kind {
                Kind::Take => match pool.take().await {
                    Ok(guard) => return Some(guard),
                    Err(TakeError::Closed) => assert!(pool.is_closed()),
                    Err(error) => {
                        assert!(matches!(error, TakeError::Create(_) | TakeError::Unavailable))
                    }
                },
                Kind::Maintain => _ = pool.maintain().await,
                Kind::Run => pool.run().await,
            }
            None
        });
        let waker = counting_waker();
        waker.0.wake_by_ref();
        self.tasks.push(Task { kind, future, waker });
    }

    fn woken(&self) -> Option<usize> {
        self.tasks.iter().position(|task| task.waker.1.load(SeqCst) > 0)
    }

    fn poll(&mut self, index: usize) {
        let (task, mut output) = (&mut self.tasks[index], Poll::Pending);
        task.waker.1.store(0, SeqCst);
        let context = &mut Context::from_waker(&task.waker.0);
        if booms(|| output = task.future.as_mut().poll(context)) || output.is_ready() {
            self.tasks.remove(index);
        }
        if let Poll::Ready(Some(guard)) = output {
            assert!(guard.id >= self.first_id, "a retired object was lent");
            self.held.push(guard);
        }
    }

    fn settle(&mut self) {
        for polls in 0.. {
            let Some(index) = self.woken() else { break };
            assert!(polls < 10_000, "tasks wake each other without end");
            self.poll(index);
        }
        let (script, stats) = (self.pool.manager(), self.pool.stats());
        let calls = script.open().len();
        assert_eq!(script.census.alive(), stats.idle + self.held.len() + calls);
        assert!(script.census.alive() <= stats.size && script.census.peak() <= MOST);
        assert!(stats.waiting == 0 || stats.idle == 0, "{stats:?}");
        if !self.has_outages {
            assert_eq!(stats.size, script.census.alive());
            let is_full = Some(stats.size) >= self.pool.max_size();
            assert!(is_full || calls >= stats.waiting, "a take waits beside a free place");
            let is_unread = |id| !script.unanswered().contains(&id);
            assert!(
                stats.waiting == 0 || !script.open().into_iter().any(is_unread),
                "a take waits beside an answer"
            );
        }
    }

    fn step(&mut self, rng: &mut fastrand::Rng) {
        let script = self.pool.manager();
        let (task, guard) = (rng.choice(0..self.tasks.len()), rng.choice(0..self.held.len()));
        match (rng.u8(..50), task, guard) {
            (0..12, ..) => self.spawn(Kind::Take),
            (12..27, ..) => {
                let Some(id) = rng.choice(script.unanswered()) else { return };
                let answer = rng.choice([Pass, Pass, Pass, Pass, Fail, Fail, Panic]).unwrap();
                let may_fail = script.is_checking(id) || (self.has_outages && rng.bool());
                script.reply(id, if may_fail { answer } else { Pass });
            }
            (27..34, Some(task), _) => drop(self.tasks.remove(task)),
            (34..42, _, Some(guard)) => self.held.swap_remove(guard).dirty = rng.u8(..4) == 0,
            (42, _, Some(guard)) => Managed::discard(self.held.swap_remove(guard)),
            (43, _, Some(guard)) => drop(Managed::detach(self.held.swap_remove(guard))),
            (44, ..) => self.pool.set_max_size(rng.usize(1..=MOST)).unwrap(),
            (45, ..) => _ = self.pool.retain(|_| rng.bool()),
            (46, ..) => self.spawn(Kind::Maintain),
            (47, ..) if rng.u8(..4) == 0 => self.spawn(Kind::Run),
            (48, ..) if rng.bool() => {
                self.pool.retire_all();
                self.first_id = script.census.created();
            }
            (49, Some(task), _) => self.poll(task),
            _ => {}
        }
    }

    /// Once the server answers every call, and every object returns, all must be served.
    fn finish(&mut self) {
        let script = self.pool.manager();
        while self.tasks.iter().any(|task| task.kind != Kind::Run) {
            self.held.clear();
            script.unanswered().into_iter().for_each(|id| _ = script.reply(id, Pass));
            assert!(self.has_outages || self.woken().is_some(), "a wake-up was lost");
            wait_until(|| self.woken().is_some());
            self.settle();
        }
    }
}

#[test]
fn no_object_place_future_or_wake_up_is_lost() {
    for seed in 0..600 {
        println!("seed {seed}");
        let (script, mut rng) = (Script::default(), fastrand::Rng::with_seed(seed));
        let pool = script.builder().max_size(4).min_idle(rng.usize(..3));
        let pool = pool.check_timeout(Duration::MAX).manual_sweep().build();
        let (tasks, held) = Default::default();
        let mut world = World { pool: &pool, tasks, held, first_id: 0, has_outages: seed % 6 == 0 };
        for _ in 0..rng.usize(..300) {
            // Several steps can pass before a woken task runs.
            (0..rng.usize(1..4)).for_each(|_| world.step(&mut rng));
            world.settle();
        }
        if rng.u8(..4) == 0 {
            pool.close();
        }
        world.finish();
        drop(world);
        script.open().into_iter().for_each(|id| _ = script.reply(id, Pass));
        script.audit(&pool);
    }
}
