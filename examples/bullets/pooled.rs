//! The game on magpool.

use crate::rules::{Bullet, Fate, Game, Score, Shot};
use magpool::{FramePool, Handle, Pool, RefMut};
use std::sync::Mutex;

pub struct Pooled {
    bullets: Pool<Bullet>,
    scratch: FramePool<Vec<usize>>,
    sent: Mutex<Vec<Handle<Bullet>>>,
    arriving: Vec<Handle<Bullet>>,
}

impl Pooled {
    pub fn new() -> Self {
        let (original, copy) = (Bullet::prototype(), Bullet::prototype());
        let bullets = Pool::new(move || original.clone(), move |bullet| bullet.restore(&copy));
        Self {
            bullets,
            scratch: FramePool::default(),
            sent: Mutex::default(),
            arriving: Vec::new(),
        }
    }
}

impl Game for Pooled {
    fn fire(&mut self, shots: impl Iterator<Item = Shot>) {
        for shot in shots {
            let mut bullet = self.bullets.take();
            bullet.aim(shot);
            // The pool keeps the work list, so no one needs to store the handle.
            let _ = magpool::Pooled::into_handle(bullet);
        }
    }

    fn advance(&mut self, score: &mut Score) {
        self.bullets.live_mut().par_retain(|handle, bullet| {
            let fate = bullet.fly(|| self.scratch.take());
            if let Fate::Hit = fate {
                self.sent.lock().unwrap().push(handle);
            }
            !matches!(fate, Fate::Spent)
        });
        self.scratch.reset();
        for handle in self.arriving.drain(..) {
            score.record(self.bullets.get_mut(handle).map(RefMut::into_pooled).as_deref().ok());
        }
        std::mem::swap(&mut self.arriving, self.sent.get_mut().unwrap());
    }

    fn in_flight(&self) -> usize {
        self.bullets.stats().in_use
    }
}
