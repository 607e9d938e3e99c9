//! The same game with no pool: bullets in a `Vec`. Within a frame it finds one again by its index, and
//! later by its serial number.

use crate::rules::{Bullet, Events, Game, Score, Shot};
use rayon::prelude::*;

pub struct Plain {
    /// In order of serial number. `None` is a bullet that has gone during this frame.
    bullets: Vec<(u32, Option<Bullet>)>,
    fired: u32,
    prototype: Bullet,
    events: Events<usize>,
    arriving: Vec<u32>,
}

impl Plain {
    pub fn new() -> Self {
        let (prototype, events) = (Bullet::prototype(), Events::new());
        Self { bullets: Vec::new(), fired: 0, prototype, events, arriving: Vec::new() }
    }
}

fn spawn(prototype: &Bullet, fired: &mut u32, shot: Shot) -> (u32, Option<Bullet>) {
    let mut bullet = prototype.clone();
    *fired += 1;
    bullet.aim(*fired, shot);
    (*fired, Some(bullet))
}

impl Game for Plain {
    fn fire(&mut self, shots: impl Iterator<Item = Shot>) {
        self.bullets.extend(shots.map(|shot| spawn(&self.prototype, &mut self.fired, shot)));
    }

    fn advance(&mut self, score: &mut Score) {
        self.bullets.par_iter_mut().enumerate().for_each(|(index, (_, place))| {
            place.take_if(|bullet| !self.events.note(bullet.fly(Vec::new), bullet, index));
        });

        for pair in self.events.take_collisions() {
            let Ok([(_, Some(first)), (_, Some(second))]) = self.bullets.get_disjoint_mut(pair)
            else {
                unreachable!("both are in flight")
            };
            let splinter = first.collide(second);
            self.bullets[pair[1]].1 = None;
            self.bullets.push(spawn(&self.prototype, &mut self.fired, splinter));
            score.collisions += 1;
        }

        for serial in self.arriving.drain(..) {
            let found = self.bullets.binary_search_by_key(&serial, |&(serial, _)| serial).ok();
            score.record(found.and_then(|at| self.bullets[at].1.take()).as_ref());
        }
        self.arriving.extend(self.events.take_hits().map(|(serial, _)| serial));
        self.bullets.retain(|(_, place)| place.is_some());
    }

    fn in_flight(&self) -> usize {
        self.bullets.len()
    }
}
