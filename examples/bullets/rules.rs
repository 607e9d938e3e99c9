//! The game itself, which knows nothing of pools. It uses integers, so that results are exact.

/// Enemies stand in a row along this line, in every other lane.
const ENEMY_LINE: i32 = 3000;
const LANES: usize = 64;
const LANE_WIDTH: i32 = 128;
const TRAIL: usize = 4;

pub trait Game {
    fn fire(&mut self, shots: impl Iterator<Item = Shot>);
    /// Moves the bullets, and then delivers the hit messages of the frame before.
    fn advance(&mut self, score: &mut Score);
    fn in_flight(&self) -> usize;
}

#[derive(Debug, Default, PartialEq)]
pub struct Score {
    pub hits: u64,
    pub damage: u64,
    /// Messages whose bullet was gone by the time that they arrived.
    pub stale: u64,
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

pub struct Shot {
    x: i32,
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
            x: rng.i32(0..8) * 1024,
            velocity: (rng.i32(-20..=20), rng.i32(40..70)),
            frames: rng.u32(30..90),
        })
    }
}

#[derive(Clone)]
pub struct Bullet {
    position: (i32, i32),
    velocity: (i32, i32),
    frames_left: u32,
    /// Its last few places. This allocation is what makes a bullet worth reusing.
    trail: Vec<i32>,
}

pub enum Fate {
    Flying,
    /// It is touching an enemy, and flies on until the message arrives.
    Hit,
    Spent,
}

impl Bullet {
    pub fn prototype() -> Self {
        Self { position: (0, 0), velocity: (0, 0), frames_left: 0, trail: vec![0; TRAIL] }
    }

    /// Becomes a copy of the prototype again, and keeps its allocation.
    pub fn restore(&mut self, prototype: &Self) {
        let mut trail = std::mem::take(&mut self.trail);
        trail.clone_from(&prototype.trail);
        *self = Self { trail, ..*prototype };
    }

    pub fn aim(&mut self, shot: Shot) {
        (self.position.0, self.velocity, self.frames_left) = (shot.x, shot.velocity, shot.frames);
    }

    /// `scratch` gives an empty list, which only a bullet among the enemies needs.
    pub fn fly<S: AsMut<Vec<usize>>>(&mut self, scratch: impl FnOnce() -> S) -> Fate {
        self.trail[self.frames_left as usize % TRAIL] = self.position.0;
        self.position = (self.position.0 + self.velocity.0, self.position.1 + self.velocity.1);
        self.frames_left -= 1;
        if self.frames_left == 0 {
            return Fate::Spent;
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
