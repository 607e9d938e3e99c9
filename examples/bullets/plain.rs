//! The same game with no pool: bullets in a `Vec`, found again by serial number.

use crate::rules::{Bullet, Fate, Game, Score, Shot};
use rayon::prelude::*;
use std::sync::Mutex;

#[derive(Default)]
pub struct Plain {
    /// In order of serial number. `None` is a bullet that has gone during this frame.
    bullets: Vec<(u64, Option<Bullet>)>,
    fired: u64,
    arriving: Vec<u64>,
}

impl Game for Plain {
    fn fire(&mut self, shots: impl Iterator<Item = Shot>) {
        let prototype = Bullet::prototype();
        for shot in shots {
            let mut bullet = prototype.clone();
            bullet.aim(shot);
            self.fired += 1;
            self.bullets.push((self.fired, Some(bullet)));
        }
    }

    fn advance(&mut self, score: &mut Score) {
        let sent = Mutex::new(Vec::new());
        self.bullets.par_iter_mut().for_each(|(serial, place)| {
            match place.as_mut().map(|bullet| bullet.fly(Vec::new)) {
                Some(Fate::Hit) => sent.lock().unwrap().push(*serial),
                Some(Fate::Spent) => *place = None,
                Some(Fate::Flying) | None => {}
            }
        });
        for serial in std::mem::replace(&mut self.arriving, sent.into_inner().unwrap()) {
            let found = self.bullets.binary_search_by_key(&serial, |&(serial, _)| serial).ok();
            score.record(found.and_then(|at| self.bullets[at].1.take()).as_ref());
        }
        self.bullets.retain(|(_, place)| place.is_some());
    }

    fn in_flight(&self) -> usize {
        self.bullets.len()
    }
}
