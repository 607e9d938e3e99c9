//! The game itself, which knows nothing of pools. It uses integers, so that results are exact.

use std::sync::Mutex;

/// Enemies stand in a row along this line, in every other lane.
const ENEMY_LINE: i32 = 3000;
/// Bullets that cross this line in the same frame and the same cell collide.
const CLASH_LINE: i32 = 1500;
const CELL_WIDTH: i32 = 4;
const LANES: usize = 64;
const LANE_WIDTH: i32 = 128;
const TRAIL: usize = 4;

pub trait Game {
    fn fire(&mut self, shots: impl Iterator<Item = Shot>);
    /// Moves the bullets, settles their collisions, and then delivers the hit messages of the frame before.
    fn advance(&mut self, score: &mut Score);
    fn in_flight(&self) -> usize;
}

#[derive(Debug, Default, PartialEq)]
pub struct Score {
    pub hits: u64,
    pub damage: u64,
    /// Messages whose bullet was gone by the time that they arrived.
    pub stale: u64,
    pub collisions: u64,
}

impl Score {
    pub fn record(&mut self, bullet: Option<&Bullet>) {
        match bullet {
            Some(bullet) => {
                self.hits += 1;
                self.damage +=
                    bullet.trail.iter().map(|&x| u64::from(x.unsigned_abs() % 7)).sum::<u64>();
            }
            None => self.stale += 1,
        }
    }
}

/// What the jobs of one frame have found. `Id` is how a game finds a bullet again.
///
/// Jobs add to the lists in any order, so each is sorted by serial number before it is used. Otherwise
/// the order of the releases would depend on timing, and so would the handles.
pub struct Events<Id> {
    hits: Mutex<Vec<(u32, Id)>>,
    crossings: Mutex<Vec<(i32, u32, Id)>>,
}

impl<Id: Copy> Events<Id> {
    pub fn new() -> Self {
        Self { hits: Mutex::default(), crossings: Mutex::default() }
    }

    /// Says whether the bullet flies on.
    #[inline]
    pub fn note(&self, fate: Fate, bullet: &Bullet, id: Id) -> bool {
        match fate {
            Fate::Hit => self.hits.lock().unwrap().push((bullet.serial, id)),
            Fate::Crossing(cell) => self.crossings.lock().unwrap().push((cell, bullet.serial, id)),
            Fate::Flying | Fate::Spent => {}
        }
        fate != Fate::Spent
    }

    /// Gives `collide` each pair that has met. No bullet is in two.
    pub fn take_collisions(&mut self, mut collide: impl FnMut([Id; 2])) {
        let crossings = self.crossings.get_mut().unwrap();
        crossings.sort_unstable_by_key(|&(cell, serial, _)| (cell, serial));
        let cells = crossings.chunk_by(|a, b| a.0 == b.0);
        cells.flat_map(|cell| cell.chunks_exact(2)).for_each(|two| collide([two[0].2, two[1].2]));
        crossings.clear();
    }

    /// The serial number and id of each bullet that has hit an enemy.
    pub fn take_hits(&mut self) -> impl Iterator<Item = (u32, Id)> {
        let hits = self.hits.get_mut().unwrap();
        hits.sort_unstable_by_key(|&(serial, _)| serial);
        hits.drain(..)
    }
}

pub struct Shot {
    position: (i32, i32),
    velocity: (i32, i32),
    frames: u32,
}

/// What the emitters fire, one after another.
pub struct Volley(fastrand::Rng);

impl Volley {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }
}

impl Iterator for Volley {
    type Item = Shot;

    fn next(&mut self) -> Option<Shot> {
        let rng = &mut self.0;
        Some(Shot {
            position: (rng.i32(0..8) * 1024, 0),
            velocity: (rng.i32(-20..=20), rng.i32(40..70)),
            frames: rng.u32(30..90),
        })
    }
}

#[derive(Clone, Hash)]
pub struct Bullet {
    /// Counts up as bullets are fired.
    pub serial: u32,
    position: (i32, i32),
    velocity: (i32, i32),
    frames_left: u32,
    /// Its last few places. This allocation is what makes a bullet worth reusing.
    trail: Vec<i32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Flying,
    /// It has crossed the clash line, in this cell.
    Crossing(i32),
    /// It is touching an enemy, and flies on until the message arrives.
    Hit,
    Spent,
}

impl Bullet {
    pub fn prototype() -> Self {
        Self {
            serial: 0,
            position: (0, 0),
            velocity: (0, 0),
            frames_left: 0,
            trail: vec![0; TRAIL],
        }
    }

    /// Becomes a copy of the prototype again, and keeps its allocation.
    pub fn restore(&mut self, prototype: &Self) {
        let mut trail = std::mem::take(&mut self.trail);
        trail.clone_from(&prototype.trail);
        *self = Self { trail, ..*prototype };
    }

    pub fn aim(&mut self, serial: u32, shot: Shot) {
        (self.serial, self.frames_left) = (serial, shot.frames);
        (self.position, self.velocity) = (shot.position, shot.velocity);
    }

    /// This one is deflected. The other shatters, and a splinter of it flies on.
    pub fn collide(&mut self, other: &mut Self) -> Shot {
        std::mem::swap(&mut self.velocity.0, &mut other.velocity.0);
        Shot { position: other.position, velocity: other.velocity, frames: other.frames_left }
    }

    /// `scratch` gives an empty list, which only a bullet among the enemies needs.
    #[inline]
    pub fn fly<S: AsMut<Vec<usize>>>(&mut self, scratch: impl FnOnce() -> S) -> Fate {
        self.trail[self.frames_left as usize % TRAIL] = self.position.0;
        self.position = (self.position.0 + self.velocity.0, self.position.1 + self.velocity.1);
        self.frames_left -= 1;
        if self.frames_left == 0 {
            return Fate::Spent;
        }
        if (CLASH_LINE..CLASH_LINE + self.velocity.1).contains(&self.position.1) {
            return Fate::Crossing(self.position.0.div_euclid(CELL_WIDTH));
        }
        if !(ENEMY_LINE..ENEMY_LINE + 100).contains(&self.position.1) {
            return Fate::Flying;
        }
        let mut scratch = scratch();
        let lanes = scratch.as_mut();
        lanes.extend(
            self.trail.iter().map(|x| x.div_euclid(LANE_WIDTH).rem_euclid(LANES as i32) as usize),
        );
        lanes.dedup();
        if lanes.iter().all(|lane| lane.is_multiple_of(2)) { Fate::Hit } else { Fate::Flying }
    }
}
