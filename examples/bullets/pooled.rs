//! The game on magpool. It can take a snapshot of itself, and roll back to that.

use crate::rules::{Bullet, Events, Game, Score, Shot};
use magpool::{EntityId, EntityPool, FramePool};

pub struct Pooled {
    pub bullets: EntityPool<Bullet>,
    fired: u32,
    arriving: Vec<EntityId<Bullet>>,
    // These two are empty between frames, so a snapshot leaves them out.
    scratch: FramePool<Vec<usize>>,
    events: Events<EntityId<Bullet>>,
}

impl Pooled {
    pub fn new() -> Self {
        let (original, copy) = (Bullet::prototype(), Bullet::prototype());
        let bullets =
            EntityPool::new(move || original.clone(), move |bullet| bullet.clone_from(&copy));
        let (scratch, events) = (FramePool::default(), Events::new());
        Self { bullets, fired: 0, scratch, events, arriving: Vec::new() }
    }

    /// Makes this game the same as the other. That is a snapshot one way round, and a rollback the other.
    pub fn copy_from(&mut self, other: &Self) {
        self.bullets.clone_from(&other.bullets);
        self.fired = other.fired;
        self.arriving.clone_from(&other.arriving);
    }
}

/// The pool keeps the work list, so no one needs to store the id.
fn spawn(bullets: &mut EntityPool<Bullet>, fired: &mut u32, shot: Shot) {
    let (_id, bullet) = bullets.spawn().expect("the pool has no cap");
    *fired += 1;
    bullet.aim(*fired, shot);
}

impl Game for Pooled {
    fn fire(&mut self, shots: impl Iterator<Item = Shot>) {
        shots.for_each(|shot| spawn(&mut self.bullets, &mut self.fired, shot));
    }

    fn advance(&mut self, score: &mut Score) {
        self.bullets.par_retain(|id, bullet| {
            let fate = bullet.fly(|| self.scratch.take());
            self.events.note(fate, bullet, id)
        });
        self.scratch.reset();

        for pair in self.events.take_collisions() {
            let [first, second] = self.bullets.get_disjoint_mut(pair).expect("both are in flight");
            let splinter = first.collide(second);
            self.bullets.release(pair[1]);
            spawn(&mut self.bullets, &mut self.fired, splinter);
            score.collisions += 1;
        }

        for id in self.arriving.drain(..) {
            score.record(self.bullets.get(id));
            self.bullets.release(id);
        }
        self.arriving.extend(self.events.take_hits().map(|(_, id)| id));
    }

    fn in_flight(&self) -> usize {
        self.bullets.len()
    }
}
