//! The game on magpool. It uses the pool only through `&mut`, so its handles replay.

use crate::rules::{Bullet, Events, Game, Score, Shot};
use magpool::{FramePool, Handle, Pool};

pub struct Pooled {
    pub bullets: Pool<Bullet>,
    fired: u32,
    scratch: FramePool<Vec<usize>>,
    events: Events<Handle<Bullet>>,
    arriving: Vec<Handle<Bullet>>,
}

impl Pooled {
    pub fn new() -> Self {
        let (original, copy) = (Bullet::prototype(), Bullet::prototype());
        let bullets = Pool::new(move || original.clone(), move |bullet| bullet.restore(&copy));
        let (scratch, events) = (FramePool::default(), Events::new());
        Self { bullets, fired: 0, scratch, events, arriving: Vec::new() }
    }
}

/// The pool keeps the work list, so no one needs to store the handle.
fn spawn(bullets: &mut Pool<Bullet>, fired: &mut u32, shot: Shot) {
    let (_handle, bullet) = bullets.spawn().expect("the pool has no cap");
    *fired += 1;
    bullet.aim(*fired, shot);
}

impl Game for Pooled {
    fn fire(&mut self, shots: impl Iterator<Item = Shot>) {
        shots.for_each(|shot| spawn(&mut self.bullets, &mut self.fired, shot));
    }

    fn advance(&mut self, score: &mut Score) {
        self.bullets.live_mut().par_retain(|handle, bullet| {
            let fate = bullet.fly(|| self.scratch.take());
            self.events.note(fate, bullet, handle)
        });
        self.scratch.reset();

        for pair in self.events.take_collisions() {
            let mut live = self.bullets.live_mut();
            let [first, second] = live.get_disjoint_mut(pair).expect("both are in flight");
            let splinter = first.collide(second);
            live.release(pair[1]);
            spawn(&mut self.bullets, &mut self.fired, splinter);
            score.collisions += 1;
        }

        let mut live = self.bullets.live_mut();
        for handle in self.arriving.drain(..) {
            score.record(live.get(handle));
            live.release(handle);
        }
        self.arriving.extend(self.events.take_hits().map(|(_, handle)| handle));
    }

    fn in_flight(&self) -> usize {
        self.bullets.stats().in_use
    }
}
