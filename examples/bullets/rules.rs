//! The game itself, which knows nothing of pools. It uses integers, so that results are exact.

use crossbeam::utils::CachePadded;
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

#[derive(Debug, Default, Hash, PartialEq)]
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

/// A list that jobs add to side by side. Each worker has a part of its own, so they do not contend.
struct Notes<V> {
    parts: [CachePadded<Mutex<Keyed<V>>>; 8],
    all: Keyed<V>,
}

type Keyed<V> = Vec<(u64, V)>;

impl<V> Notes<V> {
    fn new() -> Self {
        Self { parts: Default::default(), all: Vec::new() }
    }

    fn push(&self, key: u64, value: V) {
        let worker = rayon::current_thread_index().unwrap_or(0);
        self.parts[worker % self.parts.len()].lock().unwrap().push((key, value));
    }

    /// Sorted by key. In the order of their arrival, the releases would depend on timing, and so would
    /// all later ids.
    fn take(&mut self) -> &[(u64, V)] {
        self.all.clear();
        self.parts.iter_mut().for_each(|part| self.all.append(part.get_mut().unwrap()));
        self.all.sort_unstable_by_key(|&(key, _)| key);
        &self.all
    }
}

/// What the jobs of one frame have found. `Id` is how a game finds a bullet again.
pub struct Events<Id> {
    /// By serial number.
    hits: Notes<Id>,
    /// By cell, and below that by serial number.
    crossings: Notes<Id>,
}

impl<Id: Copy> Events<Id> {
    pub fn new() -> Self {
        Self { hits: Notes::new(), crossings: Notes::new() }
    }

    /// Says whether the bullet flies on.
    #[inline]
    pub fn note(&self, fate: Fate, bullet: &Bullet, id: Id) -> bool {
        let serial = u64::from(bullet.serial);
        match fate {
            Fate::Hit => self.hits.push(serial, id),
            Fate::Crossing(cell) => self.crossings.push((cell as u64) << 32 | serial, id),
            Fate::Flying | Fate::Spent => {}
        }
        fate != Fate::Spent
    }

    /// Each pair that has met. No bullet is in two.
    pub fn take_collisions(&mut self) -> impl Iterator<Item = [Id; 2]> {
        let cells = self.crossings.take().chunk_by(|a, b| a.0 >> 32 == b.0 >> 32);
        cells.flat_map(|cell| cell.chunks_exact(2)).map(|two| [two[0].1, two[1].1])
    }

    /// The serial number and id of each bullet that has hit an enemy.
    pub fn take_hits(&mut self) -> impl Iterator<Item = (u32, Id)> {
        self.hits.take().iter().map(|&(serial, id)| (serial as u32, id))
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

#[derive(Hash)]
pub struct Bullet {
    /// Counts up as bullets are fired.
    pub serial: u32,
    position: (i32, i32),
    velocity: (i32, i32),
    frames_left: u32,
    /// Its last few places. This allocation is what makes a bullet worth reusing.
    trail: Vec<i32>,
}

impl Clone for Bullet {
    #[inline]
    fn clone(&self) -> Self {
        Self { trail: self.trail.clone(), ..*self }
    }

    /// Keeps the trail's allocation, which a derived `Clone` would not. Both a reset and a snapshot use it.
    #[inline]
    fn clone_from(&mut self, source: &Self) {
        let mut trail = std::mem::take(&mut self.trail);
        trail.clone_from(&source.trail);
        *self = Self { trail, ..*source };
    }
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
